//go:build servers

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/status"
	"millrace/internal/testenv"
)

// picker stands before Elasticsearch. While it is refusing, it answers one document of a bulk with
// 429 inside a 200, and a bulk of that document alone with 429 as a whole every other time.
type picker struct {
	refusing      atomic.Bool
	inside, whole atomic.Int64
	// lastAt is when it last refused, in Unix milliseconds. backedOff says that a retry has waited ten times as long as the first does.
	lastAt    atomic.Int64
	backedOff atomic.Bool
}

func (p *posts) behindPicker(id string) *picker {
	address, err := url.Parse(p.search.URL)
	must(p.t, err)
	k, forward := &picker{}, httputil.NewSingleHostReverseProxy(address)
	const refusal = `{"error": {"type": "es_rejected_execution_exception", "reason": "queue is full"}, "status": 429}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		// No document here is deleted, so each takes two lines.
		pairs := slices.Collect(slices.Chunk(slices.Collect(bytes.Lines(body)), 2))
		at := slices.IndexFunc(pairs, func(pair [][]byte) bool { return bytes.Contains(pair[0], []byte(`"`+id+`"`)) })
		if !k.refusing.Load() || at < 0 || !strings.HasSuffix(r.URL.Path, "/_bulk") {
			r.Body = io.NopCloser(bytes.NewReader(body))
			forward.ServeHTTP(w, r)
			return
		}
		now := time.Now().UnixMilli()
		if last := k.lastAt.Swap(now); last != 0 && now-last > 1000 {
			k.backedOff.Store(true)
		}
		if len(pairs) == 1 && k.inside.Load() > k.whole.Load() {
			k.whole.Add(1)
			http.Error(w, refusal, http.StatusTooManyRequests)
			return
		}
		var answer struct {
			Errors bool              `json:"errors"`
			Items  []json.RawMessage `json:"items"`
		}
		if rest := slices.Concat(slices.Concat(slices.Delete(pairs, at, at+1)...)...); len(rest) > 0 {
			// Asked without the request's filter, the server describes every item.
			r.Body, r.ContentLength, r.URL.RawQuery = io.NopCloser(bytes.NewReader(rest)), int64(len(rest)), "require_alias=true"
			r.Header.Del("Accept-Encoding")
			reply := httptest.NewRecorder()
			if forward.ServeHTTP(reply, r); json.Unmarshal(reply.Body.Bytes(), &answer) != nil || len(answer.Items) < at {
				http.Error(w, reply.Body.String(), http.StatusBadGateway)
				return
			}
		}
		k.inside.Add(1)
		answer.Errors, answer.Items = true, slices.Insert(answer.Items, at, json.RawMessage(`{"index": `+refusal+`}`))
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}))
	p.t.Cleanup(server.Close)
	p.searchURL = server.URL
	return k
}

// noticeOf finds the first record of a key in the index's topic.
func (p *posts) noticeOf(key string) (notice *kgo.Record) {
	p.t.Helper()
	testenv.Eventually(p.t, "the notice of "+key, func() bool {
		records := shopTopics{project: p.project, broker: p.broker}.records(p.index)
		if at := slices.IndexFunc(records, func(r *kgo.Record) bool { return string(r.Key) == key }); at >= 0 {
			notice = records[at]
		}
		return notice != nil
	})
	return notice
}

func (p *posts) committed(partition int32) int64 {
	p.t.Helper()
	offsets, err := p.broker.Admin.FetchOffsets(p.t.Context(), p.index)
	must(p.t, err)
	at, _ := offsets.Lookup(p.index, partition)
	return at.At
}

// Hazards 38 and 43.
func TestAKeyThatIsPushedBackHoldsItsOffsetThroughARebalance(t *testing.T) {
	t.Parallel()
	p, held := newSharedPosts(t), postKey(7)
	k := p.behindPicker(held)
	p.indexOptions = "threads: {min: 4, max: 4}"
	p.save()
	first := p.startLive()
	k.refusing.Store(true)
	want := p.putMany(0, 20, "old").with(p.putMany(0, 20, "new"))
	notice, others := p.noticeOf(held), maps.Clone(want)
	delete(others, held)
	wantHeld := func() {
		t.Helper()
		inside, whole := k.inside.Load(), k.whole.Load()
		testenv.Eventually(t, "refusals of both kinds", func() bool { return k.inside.Load() > inside && k.whole.Load() > whole })
		p.comesToHold("every other key", others)
		if at := p.committed(notice.Partition); at > notice.Offset {
			t.Fatalf("the group is at %d, and the key at %d is not written", at, notice.Offset)
		}
	}
	wantHeld()
	testenv.Eventually(t, "retries to slow down", k.backedOff.Load)

	p.ask(0, "threads", "press", "--min", "2", "--max", "2")
	first.awaitIndex("fewer threads", func(x status.Index) bool { return x.Threads == 2 })
	other := p.elsewhere()
	second := other.startRole("index")
	second.awaitIndex("a partition", func(x status.Index) bool { return x.Partitions == 1 })
	first.terminate()
	second.awaitIndex("both partitions", func(x status.Index) bool { return x.Partitions == 2 })
	wantHeld()

	k.refusing.Store(false)
	p.comesToHold("all keys", want)
	second.awaitIndex("no lag and empty lists", func(x status.Index) bool { return x.LagRecords+x.Retrying+x.Dead == 0 })
}

// Hazard 42.
func TestTransactionMarkersLeaveNoLagAndNoThreads(t *testing.T) {
	t.Parallel()
	p, ctx := newSharedPosts(t), t.Context()
	g := p.behindGate()
	p.indexOptions = "batch: 1, threads: {min: 1, max: 2, lag_records: 1}"
	p.save()
	running, producer, want := p.startLive(), p.broker.Client(t, kgo.TransactionalID(p.index)), documents{}
	g.holding.Store(true)
	var committed, aborted []*kgo.Record
	for i := range 24 {
		key := postKey(i)
		p.hbase.Put(t, p.stored, key, testenv.HBaseCells{"d:title": "native"})
		want[key] = map[string]string{"id": key, "title": "native"}
		committed = append(committed, &kgo.Record{Topic: p.index, Partition: int32(i % 2), Key: []byte(key)})
		aborted = append(aborted, &kgo.Record{Topic: p.index, Partition: int32(i % 2), Key: fmt.Append(nil, "absent", i)})
	}
	for i, records := range [][]*kgo.Record{committed, aborted} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(ctx, records...).FirstErr())
		must(t, producer.EndTransaction(ctx, i == 0))
	}
	running.awaitIndex("a second thread", func(x status.Index) bool { return x.Threads == 2 })
	g.holding.Store(false)
	p.comesToHold("the committed keys", want)
	running.awaitIndex("no lag and one thread", func(x status.Index) bool { return x.LagRecords == 0 && x.Threads == 1 })
}

// Hazards 46 and 47.
func TestAnIndexOutlivesMovingRegionsAndAFrozenHBase(t *testing.T) {
	t.Parallel()
	// With the usual session, HBase would abort on waking.
	hbase := testenv.StartHBase(t, append([]string{
		"zookeeper.session.timeout.localHBaseCluster=300000", "hbase.zookeeper.property.maxSessionTimeout=300000",
	}, testenv.TwoRegionServers...)...)
	p := newPostsIn(t, hbase, testenv.SharedKafka(t), testenv.SharedElasticsearch(t))
	g := p.behindGate()
	p.indexOptions = "batch: 20"
	p.save()
	running, leaving := p.startLive(), p.elsewhere().startRole("index")
	leaving.awaitIndex("a partition", func(x status.Index) bool { return x.Partitions == 1 })
	// The keys wait in the topic, and their rows are read once the gate opens.
	queue := func(title string) documents {
		g.holding.Store(true)
		return p.putMany(0, 1000, title)
	}

	want := queue("first")
	hbase.Split(t, p.stored, postKey(500))
	hbase.Move(t, p.stored, postKey(750))
	g.holding.Store(false)
	p.comesToHold("the rows of both regions", want)

	next := queue("second")
	hbase.Pause(t)
	g.holding.Store(false)
	for _, worker := range []*process{running, leaving} {
		worker.awaitIndex("an error that names HBase", func(x status.Index) bool { return strings.Contains(x.Error, "HBase") })
	}
	if x := running.index(); x.LagRecords == 0 || x.Retrying+x.Dead > 0 || len(p.found()) != len(want) {
		t.Errorf("%d documents are left, and the index is %+v", len(p.found()), x)
	}
	leaving.terminate()
	hbase.Resume(t)
	p.comesToHold("the rows that waited", next)
}
