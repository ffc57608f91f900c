//go:build servers

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"millrace/internal/testenv"
)

// farServers are those that only the long soak has.
type farServers struct {
	kafka                     *testenv.Kafka
	search                    *testenv.Search
	hbase                     *testenv.HBase
	s3                        *testenv.S3
	toSearch, toS3, toCatalog *throttle
	topic                     string
	// events counts those that the topic has been given.
	events int
}

func startFarServers(t *testing.T) *farServers {
	// A standalone HBase ends itself when its session with ZooKeeper does, by default after 10 s, which a freeze can last on a busy machine.
	hbase := testenv.StartHBase(t, "zookeeper.session.timeout.localHBaseCluster=30000")
	f := &farServers{kafka: testenv.StartKafka(t), search: testenv.StartElasticsearch(t), hbase: hbase, s3: testenv.SharedS3(t)}
	behind := func(url string) *throttle { return newThrottle(t, strings.TrimPrefix(url, "http://")) }
	f.toSearch, f.toS3, f.toCatalog, f.topic = behind(f.search.URL), behind(f.s3.Endpoint), behind(f.s3.CatalogURL), f.kafka.NewTopic(t, 2)
	f.produce(t)
	return f
}

// extend gives a topology a stream, and a sink on each server.
func (f *farServers) extend(topology, prefix string) string {
	connections := fmt.Sprintf(`  bus: {type: kafka, brokers: [%q], tables: {events: {topic: %s, columns: {n: bigint}}}}
  search: {type: elasticsearch, url: "http://%s"}
  wide: {type: hbase, zookeeper: %q}
  remote: {type: iceberg, url: "http://%s", endpoint: "http://%s", access_key: %s, secret_key: "${S3_SECRET}"}
views:
  counted: SELECT COUNT(*) AS n, SUM(n) AS total FROM bus.events
`, f.kafka.Addr, f.topic, f.toSearch.addr, f.hbase.ZooKeeper, f.toCatalog.addr, f.toS3.addr, testenv.S3AccessKey)
	return strings.Replace(topology, "views:\n", connections, 1) + strings.ReplaceAll(`  to_topic: {from: sales, to: bus, topic: NAME_sales}
  to_index: {from: shop.notes, to: search, index: NAME_notes}
  to_table: {from: shop.notes, to: wide, table: NAME_notes}
  to_bucket: {from: sales, to: remote, table: NAME.sales, commit: 2s, keep_snapshots: 20, partition_by: month(placed)}
  counted: {from: counted, to: cache, key: NAME-counted}
  events: {from: bus.events, to: lake, table: shop.events, commit: 2s, keep_snapshots: 20}
`, "NAME", prefix)
}

func (f *farServers) produce(t *testing.T) {
	for partition := range 2 {
		var values []string
		for range 10 {
			f.events++
			values = append(values, fmt.Sprintf(`{"n": %d}`, f.events))
		}
		f.kafka.ProduceValues(t, f.topic, partition, values...)
	}
}

// check has `verify` compare the sinks of tables, and wants each event once in those of the stream.
func (f *farServers) check(w *soakWorker) {
	t := w.t
	t.Helper()
	if printed := w.command(0, "verify", w.file()).stdout.String(); strings.Count(printed, " rows, no difference\n") != len(w.sinks)+4 {
		t.Fatalf("verify printed:\n%s", printed)
	}
	counted := w.cache.HGetAll(t.Context(), w.prefix+"-counted").Val()
	if counted["n"] != fmt.Sprint(f.events) || counted["total"] != fmt.Sprint(f.events*(f.events+1)/2) {
		t.Fatalf("%d events were counted as %v", f.events, counted)
	}
	events, distinct := w.readLake("shop.events"), map[string]bool{}
	for _, event := range events {
		distinct[event["n"]] = true
	}
	if len(events) != f.events || len(distinct) != f.events {
		t.Fatalf("%d events became %d rows, of which %d differ", f.events, len(events), len(distinct))
	}
}

// server can be killed, and can be made to answer nothing while its connections stay open.
type server interface {
	Kill()
	Start(testing.TB)
	Pause(testing.TB)
	Resume(testing.TB)
}

func (f *farServers) faults(s *soak) []fault {
	killed := func(x server) func() { return func() { s.outage(x.Kill, func() { x.Start(s.t) }) } }
	frozen := func(x server) func() {
		return func() {
			x.Pause(s.t)
			s.write(4 * time.Second)
			x.Resume(s.t)
		}
	}
	return []fault{
		{"Kafka killed", 1, killed(f.kafka)}, {"Kafka frozen", 2, frozen(f.kafka)},
		{"Elasticsearch killed", 1, killed(f.search)}, {"Elasticsearch cut off", 3, f.toSearch.cut},
		{"HBase killed", 1, killed(f.hbase)}, {"HBase frozen", 1, frozen(f.hbase)},
		{"S3 and its catalog restarted", 1, func() { s.outage(func() { f.s3.Stop(s.t) }, func() { f.s3.Start(s.t) }) }},
		{"S3 cut off", 3, f.toS3.cut}, {"REST catalog cut off", 3, f.toCatalog.cut},
	}
}
