//go:build servers

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/testenv"
	"millrace/workers/dead"
)

var chaosOnOpenSearch = flag.Bool("opensearch", false, "run the test of writes through faults on OpenSearch instead")

const (
	chaosWriters = 4
	chaosKeys    = 20_000
	chaosBatch   = 100
	// Each writer has keys of its own, so the last acknowledged write of each is known.
	keysPerWriter = chaosKeys / chaosWriters
)

// writers put and delete through the gateway, up to an allowance that the test raises.
type writers struct {
	t                     *testing.T
	total                 int64
	allowed, begun, acked atomic.Int64
	running               sync.WaitGroup
	mu                    sync.Mutex
	want                  documents
	retries               atomic.Int64
}

func (p *posts) startWriters(total int64) *writers {
	w := &writers{t: p.t, total: total, want: documents{}}
	gateway := p.client(client.Options{RetryFor: 2 * time.Minute, OnRetry: func(error, time.Duration) { w.retries.Add(1) }})
	ctx, cancel := context.WithCancel(context.Background())
	p.t.Cleanup(func() { cancel(); w.running.Wait() })
	for number := range chaosWriters {
		w.running.Go(func() {
			random := rand.New(rand.NewPCG(5, uint64(number)))
			for sequence := w.begun.Add(chaosBatch); sequence <= total; sequence = w.begun.Add(chaosBatch) {
				for sequence > w.allowed.Load() && ctx.Err() == nil {
					time.Sleep(5 * time.Millisecond)
				}
				if err := w.writeBatch(ctx, gateway, random, number*keysPerWriter, sequence); err != nil {
					if ctx.Err() == nil {
						w.t.Error(err)
					}
					return
				}
			}
		})
	}
	return w
}

func (w *writers) writeBatch(ctx context.Context, gateway *client.Client, random *rand.Rand, firstKey int, sequence int64) error {
	changes := make([]client.Change, chaosBatch)
	for i := range changes {
		// A tenth go to a few hot keys, where a put often follows a delete at once.
		number := random.IntN(keysPerWriter)
		if random.IntN(10) == 0 {
			number %= 4
		}
		changes[i] = client.Change{Op: client.Delete, Key: postKey(firstKey + number)}
		if random.IntN(4) > 0 {
			row := map[string]string{"id": changes[i].Key, "title": fmt.Sprint(sequence, "/", i)}
			if random.IntN(2) == 0 {
				row["rank"] = fmt.Sprint(i)
			}
			changes[i].Op, changes[i].Row = client.Put, row
		}
	}
	results, err := gateway.Batch(ctx, postsTable, changes)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, change := range changes {
		if results[i].Err != nil {
			return results[i].Err
		}
		if delete(w.want, change.Key); change.Op == client.Put {
			w.want[change.Key] = change.Row.(map[string]string)
		}
	}
	w.acked.Add(chaosBatch)
	return nil
}

// through allows so many more fortieths of the writes, calls meanwhile when a part of them is done, and waits for the rest.
func (w *writers) through(fortieths int64, meanwhile func()) {
	w.t.Helper()
	count := w.total / 40 * fortieths
	end := w.allowed.Add(count)
	testenv.Eventually(w.t, "some writes", func() bool { return w.acked.Load() >= end-count*3/4 })
	meanwhile()
	testenv.Eventually(w.t, "the rest of the writes", func() bool { return w.acked.Load() >= end })
}

// pausable is a server that can be frozen.
type pausable interface {
	Pause(testing.TB)
	Resume(testing.TB)
}

func eventuallyLive(c *process) *process {
	c.project.t.Helper()
	testenv.Eventually(c.project.t, "the start of "+c.name, func() bool { return c.report().State == status.Live })
	return c
}

func TestTheIndexEqualsHBaseAfterWritesThroughFaults(t *testing.T) {
	// At full size it runs alone, since it loads the machine and the shared HBase.
	if testing.Short() {
		t.Parallel()
	}
	startSearch := testenv.StartElasticsearch
	if *chaosOnOpenSearch {
		startSearch = testenv.StartOpenSearch
	}
	p := newPosts(t, testenv.StartKafka(t), startSearch(t))
	// No sweep or comparison runs, and `wait` comes only after the check: notes and lists must do.
	p.indexOptions += ", threads: {min: 2, max: 8, lag_records: 2000}"
	p.save()
	places := []*posts{p.elsewhere(), p.elsewhere()}
	workers := []*process{places[0].startRole("index"), places[1].startRole("index")}
	gateway := p.startRole("gateway")
	p.wait()
	for _, worker := range workers {
		worker.awaitIndex("a partition for each worker", func(x status.Index) bool { return x.Partitions == 1 })
	}
	w, bad := p.startWriters(testenv.Size[int64](40_000, 200_000)), []string{}
	putBad := func() {
		key := fmt.Sprint("bad", len(bad))
		must(t, p.client().Put(t.Context(), postsTable, key, client.Row{"rank": "many"}))
		bad = append(bad, p.index+"/"+key)
	}
	replaceWorker := func(i int) {
		workers[i].Kill()
		workers[i] = places[i].startRole("index")
	}
	replaceGateway := func(env ...string) {
		gateway.Kill()
		gateway = p.startRole("gateway", env...)
	}
	// Writes must go on, with no failure, until a worker has noticed the pause.
	whilePaused := func(server pausable, meanwhile func()) {
		eventuallyLive(gateway)
		retries := w.retries.Load()
		w.through(5, func() { server.Pause(t); putBad() })
		if w.retries.Load() > retries {
			t.Errorf("writes failed while %T was paused", server)
		}
		workers[0].awaitIndex("the error", func(x status.Index) bool { return x.Error != "" })
		meanwhile()
		server.Resume(t)
	}

	w.through(3, putBad)
	w.through(3, func() { replaceWorker(0) })
	w.through(3, func() {
		replaceGateway("MILLRACE_KILL_AT=after-row-write@10")
		gateway.exits(killed)
		replaceGateway()
	})
	// The gateway dies with all that Kafka has not taken.
	whilePaused(p.broker, func() { replaceGateway() })
	w.through(3, func() { p.hbase.Split(t, p.stored, postKey(chaosKeys/2)) })
	whilePaused(p.redis, func() { replaceWorker(1) })
	w.through(3, func() { replaceGateway() })
	whilePaused(p.search, func() {})
	// A worker that was frozen wakes with rows that it read before others wrote newer ones.
	w.through(4, func() { must(t, workers[0].Signal(syscall.SIGSTOP)) })
	workers[1].awaitIndex("both partitions", func(x status.Index) bool { return x.Partitions == 2 })
	w.through(3, func() { must(t, workers[0].Signal(syscall.SIGCONT)) })
	w.through(3, func() { replaceWorker(1); replaceWorker(0) })
	if w.running.Wait(); w.acked.Load() != w.total {
		t.Fatalf("%d writes were acknowledged", w.acked.Load())
	}

	inHBase := documents{}
	for key, cells := range p.hbase.Rows(t, p.stored) {
		if !slices.Contains(bad, p.index+"/"+key) {
			inHBase[key] = map[string]string{"id": key}
			for name, value := range cells {
				inHBase[key][name[len("d:"):]] = value
			}
		}
	}
	if difference := cmp.Diff(w.want, inHBase); difference != "" {
		t.Fatalf("HBase (-acknowledged +stored):\n%.3000s", difference)
	}
	p.comesToHold("the index to equal HBase", w.want)
	workers[0].awaitIndex("the lists to settle", func(x status.Index) bool { return x.Retrying == 0 && x.Dead >= int64(len(bad)) })
	var page dead.Page
	must(t, json.Unmarshal([]byte(p.ask(0, "dead", "list", "press", "--json")), &page))
	var listed []string
	for _, entry := range page.Records {
		listed = append(listed, entry.ID)
	}
	if !slices.Equal(listed, bad) {
		t.Errorf("the dead list has %v, want %v", listed, bad)
	}
	contains(t, p.ask(3, "verify", "press"), fmt.Sprintf("rows, %d differing\n", len(bad)))
	t.Logf("%d documents after %d writes, of which %d batches were sent again", len(w.want), w.acked.Load(), w.retries.Load())
}
