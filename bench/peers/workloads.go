package main

import (
	"cmp"
	"slices"
	"strings"

	"millrace/bench/internal/shop"
)

// The parts of a race. Every race has the load.
const (
	partLoad    = "load"
	partBacklog = "backlog"
	partLatency = "latency"
)

// The sinks.
const (
	toRedis = iota
	toLake
	toTopic
)

// workload is a view of the shop in a sink, or Nexmark.
type workload struct {
	name, title string
	skewed      bool
	noteBytes   int
	// view is given unchanged to MySQL, millrace and Flink. Its first column is the key.
	view, key string
	// counter, unless empty, is the column that counts a row's orders. Otherwise each row is one.
	counter string
	// reads has a SELECT of the columns that the view needs, for each table.
	reads     []string
	sink      int
	memoryMiB int
	peers     []contender
	targets   []target
}

const (
	nexmarkName = "nexmark"
	ordersSQL   = "SELECT id, customer_id, product_id, qty, price, status, created_at, note FROM shop.orders"
)

var joinReads = []string{strings.Replace(ordersSQL, ", note", "", 1), "SELECT id, name, region FROM shop.customers", "SELECT * FROM shop.products"}

func cpuWithin(limit float64) []target {
	return []target{{partLoad, cpuPerRow, limit}, {partBacklog, cpuPerRow, limit}}
}

var workloads = []workload{{
	name: "join", title: "Join into Redis", view: shop.JoinSQL, key: "id", reads: joinReads, memoryMiB: 128,
	peers: []contender{"flink-heap+parallel", "flink-rocksdb+parallel", "flink-heap+prompt"},
	targets: append(cpuWithin(0.1),
		target{partLoad, peakMemory, 0.1}, target{partBacklog, peakMemory, 0.1},
		target{partLoad, secondsPerRow, 0.2}, target{partBacklog, secondsPerRow, 0.2}, target{partLatency, p99, 0.2}),
}, {
	name: "skew", title: "Skewed join with dimension updates", view: shop.JoinSQL, key: "id", reads: joinReads, skewed: true,
	peers: []contender{"flink-heap", "flink-heap+minibatch", "flink-rocksdb"}, targets: cpuWithin(0.2),
}, {
	name: "groups", title: "Grouped sums and distinct counts", key: "product_id", counter: "orders",
	view: "SELECT product_id, COUNT(*) AS orders, SUM(qty) AS units, SUM(qty * price) AS revenue, COUNT(DISTINCT customer_id) AS buyers" +
		" FROM shop.orders GROUP BY product_id",
	reads: []string{"SELECT id, customer_id, product_id, qty, price FROM shop.orders"},
	peers: []contender{"flink-heap+minibatch", "flink-rocksdb+minibatch"}, targets: cpuWithin(0.2),
}, {
	name: "lake", title: "Mirror into Iceberg", view: ordersSQL, key: "id", reads: []string{ordersSQL}, sink: toLake,
	// The job has next to no state, so the backend makes no difference.
	peers: []contender{"flink-heap"}, targets: cpuWithin(0.2),
}, {
	name: "topic", title: "Binlog to Kafka", view: ordersSQL, key: "id", reads: []string{ordersSQL}, sink: toTopic,
	peers: []contender{debezium}, targets: cpuWithin(0.1),
}, {
	name: "big", title: "Join with state ten times the budget", view: strings.Replace(shop.JoinSQL, " FROM", ", o.note FROM", 1), key: "id",
	reads: append([]string{ordersSQL}, joinReads[1:]...), noteBytes: 2800, memoryMiB: 128,
	peers: []contender{"flink-rocksdb"}, targets: cpuWithin(0.5),
}, {
	name: nexmarkName, title: "Nexmark",
	peers:   []contender{"flink-heap+minibatch", "flink-rocksdb+minibatch"},
	targets: []target{{meanOfParts, cpuPerRow, 1.0 / 3}, {worstOfParts, cpuPerRow, 1}, {worstOfParts, secondsPerRow, 1}},
}}

func workloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// contender is millrace, the floor, Debezium, or Flink with a state backend and options: flink-heap+minibatch.
type contender string

const (
	millrace contender = "millrace"
	floor    contender = "floor"
	debezium contender = "debezium"
)

// The backends and options of Flink.
const (
	onHeap    = "flink-heap"
	onRocksDB = "flink-rocksdb"
	miniBatch = "minibatch"
	parallel  = "parallel"
	prompt    = "prompt"
)

func (c contender) has(option string) bool {
	return slices.Contains(strings.Split(string(c), "+"), option)
}

func (c contender) isFlink() bool { return c.has(onHeap) != c.has(onRocksDB) }

func (c contender) isPeer() bool { return c != millrace && c != floor }

func (c contender) valid() bool {
	unknown := func(option string) bool {
		return !slices.Contains([]string{onHeap, onRocksDB, miniBatch, parallel, prompt}, option)
	}
	return !c.isPeer() || c == debezium || c.isFlink() && !slices.ContainsFunc(strings.Split(string(c), "+"), unknown)
}

// field returns who runs a workload.
func (s settings) field(w workload) (all []contender) {
	switch {
	case s.tune && w.sink != toTopic:
		for _, backend := range []string{onHeap, onRocksDB} {
			for _, options := range []string{"", "+" + miniBatch, "+" + parallel, "+" + miniBatch + "+" + parallel} {
				all = append(all, contender(backend+options))
			}
		}
		return all
	case s.contenders != nil:
		return slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool { return c.isPeer() && (c == debezium) != (w.sink == toTopic) })
	}
	return slices.Concat([]contender{millrace}, w.peers, []contender{floor})
}

func (s settings) budgetMiB(w workload) int { return cmp.Or(s.memoryMiB, w.memoryMiB, 256) }
