//go:build servers

package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/internal/testenv"
)

func TestStreamResumesAndFindsNewPartitions(t *testing.T) {
	b := newBench(t, 2)
	source := b.open(Table{})
	b.send(0, 1, 2)
	b.send(1, 3)
	first := follow(t, source, connectors.ReadRequest{}).catchUp()
	b.broker.GrowTopic(t, b.topic, 3)
	b.send(2, 4)
	from := first.catchUp().stop()
	equal(t, "the first read", first.sortedRows(), added(1, 2, 3, 4))
	if last := first.last(); last.Mode != connectors.Exact || last.Partial {
		t.Errorf("the last batch is %+v", last)
	}

	b.broker.GrowTopic(t, b.topic, 4)
	b.send(3, 5)
	b.send(0, 6)
	equal(t, "the second", follow(t, source, connectors.ReadRequest{From: from}).catchUp().sortedRows(), added(5, 6))
}

func TestPartsOfTheRecordAreColumns(t *testing.T) {
	b := newBench(t, 2)
	source := b.open(Table{Columns: declare(t, "id int", "k text <key", "trace text <header:Trace-Id", "all json <headers",
		"p int <partition", "o bigint <offset", "at datetime(3) <timestamp")})
	record := b.record(1, `{"id":7}`)
	record.Key, record.Timestamp = []byte("ann"), time.Date(2024, 1, 31, 8, 0, 0, 123e6, time.UTC)
	record.Headers = []kgo.RecordHeader{{Key: "Trace-Id", Value: []byte("abc")}}
	b.broker.Produce(t, &kgo.Record{Topic: b.topic, Partition: 1}, record)
	equal(t, "the rows", follow(t, source, connectors.ReadRequest{}).catchUp().rows(),
		[]string{`+1|1|7|ann|abc|{"Trace-Id": "abc"}|2024-01-31 08:00:00.123`})
}

func TestStartIsPinnedByTheFirstBatch(t *testing.T) {
	b := newBench(t, 2)
	noon := time.Now().Add(-time.Hour)
	for i, partition := range []int{0, 1, 0, 0} {
		record := b.record(partition, fmt.Sprintf(`{"id":%d}`, i))
		record.Timestamp = noon.Add(time.Duration(i-2) * time.Minute)
		b.broker.Produce(t, record)
	}
	latest := b.open(Table{Start: Start{Latest: true}})
	first := follow(t, latest, connectors.ReadRequest{}).catchUp()
	first.stop()
	b.send(1, 4)
	resumed := follow(t, latest, connectors.ReadRequest{From: first.all()[0].Position}).catchUp()
	equal(t, "from latest", resumed.rows(), added(4))
	equal(t, "partial", resumed.last().Partial, true)
	equal(t, "from a time", follow(t, b.open(Table{Start: Start{At: noon}}), connectors.ReadRequest{}).catchUp().sortedRows(), added(2, 3, 4))
}

func TestBadRecordIsRejectedAndCanBeReadAgain(t *testing.T) {
	b := newBench(t, 1)
	source := b.open(Table{})
	b.broker.ProduceValues(t, b.topic, 0, `{"id":1}`, `{"id":`, `{"id":3}`, `{"id":4.5}`)
	read := follow(t, source, connectors.ReadRequest{}).catchUp()
	equal(t, "the rows", read.rows(), added(1, 3))
	rejected := read.rejected()
	if len(rejected) != 2 || rejected[0].ID != "0@1" || string(rejected[0].Value) != `{"id":` || !strings.Contains(rejected[1].Reason, "field id") {
		t.Fatalf("rejected %+v", rejected)
	}

	wider := b.open(Table{Columns: declare(t, "id double", "o bigint <offset")})
	changes, err := wider.Decode(t.Context(), readAll(wider), rejected[1], time.Time{})
	must(t, err)
	equal(t, "the replay", spell(readAll(wider), changes, time.UTC), []string{"+4.5|3"})

	skip := map[string]time.Time{"0@1": rejected[0].At, "0@2": rejected[0].At.Add(-time.Hour), "0@3": rejected[1].At}
	skipping := follow(t, wider, connectors.ReadRequest{Skip: skip}).catchUp()
	equal(t, "the rows with Skip", skipping.rows(), []string{"+1|0", "+3|2"})
	equal(t, "the rejected with Skip", len(skipping.rejected()), 0)
}

func TestKeyedTableIsCopiedAndThenUpserted(t *testing.T) {
	b := newBench(t, 1)
	source := b.open(Table{Columns: declare(t, "name text", "id int"), Key: []string{"id"}})
	b.send(0, upTo(0, connectors.BatchChanges+10)...)
	first := follow(t, source, connectors.ReadRequest{}).catchUp()
	first.stop()
	midway := first.all()[slices.IndexFunc(first.all(), func(batch *connectors.Batch) bool { return len(batch.Changes) > 0 })]
	if midway.Mode != connectors.Overlay || midway.CaughtUp || midway.Behind == 0 || first.last().Mode != connectors.Upsert {
		t.Fatalf("midway the mode is %d with %d behind, and at last %d", midway.Mode, midway.Behind, first.last().Mode)
	}

	resumed := follow(t, source, connectors.ReadRequest{From: midway.Position}).catchUp()
	equal(t, "the mode of a resumed copy", resumed.all()[0].Mode, connectors.Overlay)

	b.broker.Produce(t, &kgo.Record{Topic: b.topic, Key: []byte("5")}, b.record(0, `{"id":6,"name":"bo"}`))
	live := follow(t, source, connectors.ReadRequest{From: first.last().Position}).catchUp()
	equal(t, "the mode after the copy", live.all()[0].Mode, connectors.Upsert)
	equal(t, "the changes", live.rows(), []string{"-5|NULL", "+6|bo"})
}

func TestTruncateStopsLiveViewsAndIsAppliedByANewCopy(t *testing.T) {
	b := newBench(t, 1)
	source := b.open(Table{Format: Debezium, Key: []string{"id"}})
	live := follow(t, source, connectors.ReadRequest{}).catchUp()
	b.broker.ProduceValues(t, b.topic, 0, `{"op":"c","after":{"id":1}}`, `{"op":"t"}`, `{"op":"c","after":{"id":3}}`)
	mentions(t, live.failure(), b.topic, "partition 0, offset 1", "TRUNCATE", "--resnapshot")
	equal(t, "before the stop", live.rows(), added(1))

	var copied []string
	again := follow(t, source, connectors.ReadRequest{}).catchUp()
	for _, batch := range again.all() {
		if batch.Clear != nil {
			copied = nil
		}
		copied = append(copied, spell(again.read, batch.Changes, time.UTC)...)
	}
	equal(t, "the new copy", copied, added(3))
}

func TestOnlyCommittedRecordsAreReadAndTheGroupsLagIsZero(t *testing.T) {
	const partitions = 8
	b := newBench(t, partitions)
	source, producer := b.open(Table{Group: "millrace." + b.topic}), b.transactional()
	for _, transaction := range []struct {
		ids []int
		end kgo.TransactionEndTry
	}{{upTo(100, 116), kgo.TryAbort}, {upTo(10, 34), kgo.TryCommit}, {upTo(200, 216), kgo.TryAbort}} {
		var records []*kgo.Record
		for _, id := range transaction.ids {
			records = append(records, b.record(id%partitions, fmt.Sprintf(`{"id":%d}`, id)))
		}
		b.begin(producer, records...)
		must(t, producer.EndTransaction(t.Context(), transaction.end))
	}
	var stored atomic.Value
	stored.Store(connectors.Position(""))
	read := follow(t, source, connectors.ReadRequest{
		Emit:   func(batch *connectors.Batch) error { stored.Store(batch.Position); return nil },
		Stored: func() connectors.Position { return stored.Load().(connectors.Position) },
	})
	testenv.Eventually(t, "the group to pass every marker", func() bool {
		committed, err := b.broker.Admin.FetchOffsets(t.Context(), source.table.Group)
		passed := 0
		committed.Each(func(at kadm.OffsetResponse) {
			if at.At == 2+3+2+3 {
				passed++
			}
		})
		return err == nil && passed == partitions
	})
	read.await("nothing behind", func(last *connectors.Batch) bool { return last.CaughtUp && last.Behind == 0 })
	equal(t, "the rows", read.sortedRows(), added(upTo(10, 34)...))
}

func TestGroupIsToldOnlyOfWhatIsStored(t *testing.T) {
	b := newBench(t, 1)
	source := b.open(Table{Group: "millrace." + b.topic})
	b.send(0, 0, 1, 2)
	stored := head(t, source)
	b.send(0, 3, 4)
	follow(t, source, connectors.ReadRequest{Stored: func() connectors.Position { return stored }}).catchUp()
	testenv.Eventually(t, "a commit", func() bool {
		committed, _ := b.broker.Admin.FetchOffsets(t.Context(), source.table.Group)
		at, found := committed.Lookup(b.topic, 0)
		if found && at.At != 3 {
			t.Fatalf("committed %d", at.At)
		}
		return found
	})
}

func TestOpenTransactionIsReadOnceItCommits(t *testing.T) {
	b := newBench(t, 1)
	source, producer := b.open(Table{}), b.transactional()
	b.send(0, 1)
	b.begin(producer, b.record(0, `{"id":2}`))
	b.send(0, 3)
	read := follow(t, source, connectors.ReadRequest{}).catchUp()
	equal(t, "while it is open", read.rows(), added(1))
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	testenv.Eventually(t, "the commit", func() bool { return len(read.rows()) == 3 })
	equal(t, "once it is committed", read.rows(), added(1, 2, 3))
}

// Random producers, codecs, transactions and restarts: kgo's own consumer says what should be read.
func TestReadsWhatKgoReads(t *testing.T) {
	const partitions = 3
	b := newBench(t, partitions)
	random := rand.New(rand.NewPCG(4, 2))
	var producers []*kgo.Client
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		producers = append(producers, b.broker.Client(t, kgo.TransactionalID(fmt.Sprint(b.topic, "-", i)), kgo.TransactionTimeout(10*time.Minute), kgo.ProducerBatchCompression(codec)))
	}
	open, id := map[*kgo.Client]bool{}, 0
	for range 60 {
		producer := producers[random.IntN(len(producers))]
		if !open[producer] {
			must(t, producer.BeginTransaction())
		}
		var records []*kgo.Record
		for range 1 + random.IntN(400) {
			id++
			records = append(records, b.record(random.IntN(partitions), fmt.Sprintf(`{"id":%d,"padding":"%0*d"}`, id, random.IntN(3000), 0)))
		}
		must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		if open[producer] = random.IntN(2) == 0; !open[producer] {
			must(t, producer.EndTransaction(t.Context(), random.IntN(2) == 0))
		}
	}
	for _, producer := range producers {
		must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	}
	for partition := range partitions {
		b.send(partition, -1)
	}
	var want []string
	consumer := b.broker.Client(t, kgo.ConsumeTopics(b.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for ends := 0; ends < partitions; {
		fetches := consumer.PollFetches(t.Context())
		must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			if want = append(want, fmt.Sprintf("+%d|%d", record.Partition, record.Offset)); string(record.Value) == `{"id":-1}` {
				ends++
			}
		}
	}
	slices.Sort(want)

	source := b.open(Table{Columns: declare(t, "p int <partition", "o bigint <offset")})
	whole := follow(t, source, connectors.ReadRequest{}).catchUp()
	equal(t, "the records", whole.sortedRows(), want)
	var before []string
	for _, batch := range whole.all() {
		before = append(before, spell(whole.read, batch.Changes, time.UTC)...)
		rest := follow(t, b.open(source.table), connectors.ReadRequest{From: batch.Position}).catchUp()
		rest.stop()
		equal(t, "after "+string(batch.Position), slices.Sorted(slices.Values(append(rest.rows(), before...))), want)
	}
}

func TestBatchesEndAtStops(t *testing.T) {
	b := newBench(t, 2)
	source := b.open(Table{Start: Start{Latest: true}})
	b.send(0, upTo(10, 20)...)
	b.send(1, upTo(20, 30)...)
	at, err := parsePosition(head(t, source))
	must(t, err)
	stop := func(offsets ...int64) connectors.Position {
		return position{topic: at.topic, next: placesAt(offsets)}.encode()
	}
	replaced := position{topic: topicID{1}, next: placesAt([]int64{99})}.encode()
	stops := []connectors.Position{stop(7, 3), stop(2), replaced, stop(7, 8)}

	read := follow(t, source, connectors.ReadRequest{Stops: stops}).catchUp()
	var rows []string
	atStops := map[connectors.Position][]string{}
	for _, batch := range read.all() {
		rows = append(rows, spell(read.read, batch.Changes, time.UTC)...)
		for _, stop := range stops {
			if source.Reached(batch.Position, stop) && source.Reached(stop, batch.Position) {
				atStops[stop] = slices.Sorted(slices.Values(rows))
			}
		}
	}
	equal(t, "the rows at each stop", atStops, map[connectors.Position][]string{
		stop(2):    nil,
		stop(7, 3): added(append(upTo(12, 17), upTo(20, 23)...)...),
		stop(7, 8): added(append(upTo(12, 17), upTo(20, 28)...)...),
	})
	equal(t, "all rows", read.sortedRows(), added(upTo(12, 30)...))
	equal(t, "a stop in a replaced topic is reached", source.Reached(read.last().Position, replaced), true)
}

func TestLagIsTrueInABacklogAndOnAnIdleTopic(t *testing.T) {
	b := newBench(t, 2)
	yesterday := time.Now().Add(-24 * time.Hour).Truncate(time.Millisecond)
	var records []*kgo.Record
	for range 2 * connectors.BatchChanges {
		records = append(records, b.record(0, "{}"))
		records[len(records)-1].Timestamp = yesterday
	}
	b.broker.Produce(t, records...)
	read := follow(t, b.open(Table{}), connectors.ReadRequest{}).catchUp()
	for _, batch := range read.all() {
		if len(batch.Changes) > 0 && !batch.Oldest.Equal(yesterday) || batch.Behind > 0 && (batch.CaughtUp || batch.Through.After(yesterday)) {
			t.Errorf("with %d behind: oldest %v, through %v, caught up %v", batch.Behind, batch.Oldest, batch.Through, batch.CaughtUp)
		}
	}
	idleSince := time.Now()
	read.await("an idle topic's time to move", func(last *connectors.Batch) bool { return last.CaughtUp && last.Through.After(idleSince) })

	backdated := b.record(1, "{}")
	backdated.Timestamp = yesterday
	before := len(read.all())
	b.broker.Produce(t, backdated)
	for _, batch := range read.catchUp().all()[before:] {
		if len(batch.Changes) > 0 && batch.Oldest.Before(idleSince) {
			t.Errorf("a backdated record counts from %v", batch.Oldest)
		}
	}
}

func TestBacklogOfManyFetchesIsReadWithoutATick(t *testing.T) {
	b := newBench(t, 4)
	var records []*kgo.Record
	for id := range 8000 {
		records = append(records, b.record(id%4, fmt.Sprintf(`{"id":%d,"padding":"%04000d"}`, id, 0)))
	}
	must(t, b.broker.Client(t, kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(t.Context(), records...).FirstErr())
	source, errAtEnd := b.open(Table{}), errors.New("at the end")
	end := head(t, source)
	r := source.newReader(connectors.ReadRequest{Tables: []connectors.TableRead{readAll(source)}, Emit: func(batch *connectors.Batch) error {
		if source.Reached(batch.Position, end) {
			return errAtEnd
		}
		return nil
	}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer r.helpers.Wait()
	defer cancel()
	must(t, r.begin(ctx))
	if err := r.run(ctx, nil); !errors.Is(err, errAtEnd) {
		t.Errorf("the reader stood still at %s: %v", r.emitted, err)
	}
}

func TestRecordLargerThanAFetchIsRead(t *testing.T) {
	b := newBench(t, 2, "max.message.bytes=20000000")
	producer := b.broker.Client(t, kgo.ProducerBatchMaxBytes(20_000_000), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for id := range 4 {
		must(t, producer.ProduceSync(t.Context(), b.record(id%2, fmt.Sprintf(`{"id":%d,"padding":"%s"}`, id, strings.Repeat("x", fetchMemory/2)))).FirstErr())
	}
	equal(t, "the rows", follow(t, b.open(Table{}), connectors.ReadRequest{}).catchUp().sortedRows(), added(0, 1, 2, 3))
}
