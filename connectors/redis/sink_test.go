//go:build servers

package redis

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"millrace/connectors"
	"millrace/connectors/connectortest"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestContract(t *testing.T) {
	for name, config := range map[string]Config{
		"hash": {}, "json": {Format: "json"}, "hash with ttl": {TTL: time.Hour}, "json with ttl": {Format: "json", TTL: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			config.URL = testenv.SharedRedis(t).URL()
			testContract(t, config)
		})
	}
}

// contractPrefix starts every key of the suite, and has the characters that a glob would misread.
const contractPrefix = `item:[*\?]`

func testContract(t *testing.T, config Config) {
	planter := must(openDeployment(config.URL, ""))
	defer planter.Close()
	connectortest.Sink(t, connectortest.Subject{Single: true, NewStore: func(t *testing.T) connectortest.Store {
		prefix := contractPrefix + rand.Text()
		return connectortest.Store{
			Open: func(layout connectors.Layout) connectors.Sink {
				text := prefix
				for _, column := range layout.Key {
					text += ":{" + layout.Columns[column].Name + "}"
				}
				config.Key = must(ParseTemplate(text))
				return must(Open(config, layout))
			},
			Plant: func(connectors.Layout) { must(planter.client.HSet(t.Context(), prefix+":99", "a", "b").Result()) },
			Steward: func() (connectors.Steward, string) {
				return must(OpenSteward(config.URL)), must(ParseTemplate(prefix + ":{id}")).Family()
			},
		}
	}})
}

func epoch(n uint64) connectors.Cursor {
	if n == 0 {
		return connectors.Cursor{}
	}
	return connectors.Cursor{History: "h", Epoch: n}
}

// tester drives a sink whose keys are item:{id}.
type tester struct {
	*Sink
	t testing.TB
}

var itemLayout = connectors.Layout{
	Owner: "shop/items", Key: []int{0}, Zone: time.UTC,
	Columns: []row.Column{{Name: "id", Type: intType}, {Name: "name", Type: textType}},
}

func openTester(t testing.TB, config Config, layout connectors.Layout) tester {
	config.Key = must(ParseTemplate("item:{id}"))
	sink := must(Open(config, layout))
	t.Cleanup(func() { _ = sink.Close() })
	return tester{sink, t}
}

func claimed(t testing.TB, config Config, layout connectors.Layout) tester {
	s := openTester(t, config, layout)
	must(s.Claim(t.Context(), 1))
	return s
}

func (s tester) put(fields ...[]byte) connectors.Record {
	c := s.NewCodec()
	return connectors.Record{Key: must(c.AppendKey(nil, fields)), Value: must(c.AppendValue(nil, fields)), Weight: 1}
}

// items returns puts of the ids from 0 to count-1.
func (s tester) items(count int, name string) connectors.Chunk {
	chunk := make(connectors.Chunk, count)
	for id := range chunk {
		chunk[id] = s.put(intField(int64(id)), []byte(name))
	}
	return chunk
}

// then yields records, calls between, and yields its error or the rest.
func then(records connectors.Chunk, between func() error, rest ...connectors.Record) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		if yield(records, nil) {
			yield(rest, between())
		}
	}
}

func (s tester) tryApply(from, to uint64, records ...connectors.Record) error {
	return s.Apply(s.t.Context(), then(records, func() error { return nil }), epoch(from), epoch(to))
}

func (s tester) apply(from, to uint64, records ...connectors.Record) {
	s.t.Helper()
	if err := s.tryApply(from, to, records...); err != nil {
		s.t.Fatal(err)
	}
}

func (s tester) scan() map[string]map[string]string {
	shown := map[string]map[string]string{}
	for chunk, err := range s.Scan(s.t.Context(), nil) {
		for _, record := range must(chunk, err) {
			shown[s.NewCodec().ShowKey(record.Key)] = s.NewCodec().ShowValue(record.Value)
		}
	}
	return shown
}

func equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func TestWhatReadersSee(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client := server.Client(t)
	layout, fields := sample()

	hash := claimed(t, Config{URL: server.URL()}, layout)
	must(client.RPush(ctx, "item:1", "in the way").Result())
	must(client.Expire(ctx, "item:1", time.Hour).Result())
	hash.apply(0, 1, hash.put(fields...))
	equal(t, "the hash", sampleHash, must(client.HGetAll(ctx, "item:1").Result()))
	equal(t, "its life", neverExpires, must(client.PTTL(ctx, "item:1").Result()))

	text := claimed(t, Config{URL: server.URL(), Format: "json", TTL: time.Hour}, layout)
	text.apply(1, 2, text.put(fields...))
	equal(t, "the JSON", sampleJSON, must(client.Get(ctx, "item:1").Result()))
	if life := must(client.PTTL(ctx, "item:1").Result()); life <= 0 || life > time.Hour {
		t.Errorf("the key lives for %s", life)
	}
}

func TestWideRowsAndRowsOfNulls(t *testing.T) {
	server := testenv.StartRedis(t)
	layout := connectors.Layout{Owner: "shop/items", Key: []int{0}}
	var fields [][]byte
	for i := range 4096 {
		layout.Columns = append(layout.Columns, row.Column{Name: fmt.Sprint("c", i), Type: textType})
		fields = append(fields, []byte(strconv.Itoa(i)))
	}
	s := claimed(t, Config{URL: server.URL()}, layout)
	wide, nulls := s.put(fields...), s.put(make([][]byte, len(fields))...)
	s.apply(0, 1, wide, nulls)
	equal(t, "the row of NULLs", map[string]string{"_": ""}, must(server.Client(t).HGetAll(t.Context(), "item:%N").Result()))
	equal(t, "the scan", map[string]map[string]string{"item:0": s.format.ShowValue(wide.Value), "item:%N": {}}, s.scan())
}

func TestScanShowsTampering(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client := server.Client(t)
	tamper := func(commands ...[]any) {
		for _, command := range commands {
			must(client.Do(ctx, command...).Result())
		}
	}
	tamper([]any{"set", "item:1:stats", "another program's"}, []any{"set", "item:007", "another program's"})
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	s.apply(0, 1, s.items(4, "a")...)
	tamper([]any{"set", "item:0", "text"}, []any{"hset", "item:1", "extra", "x"}, []any{"expire", "item:2", 3600})
	equal(t, "hashes", map[string]map[string]string{
		"item:0": {faultField: "is of another Redis type"},
		"item:1": {"id": "1", "name": "a", "extra": "x"},
		"item:2": {"id": "2", "name": "a", faultField: "expires, though the sink has no ttl"},
		"item:3": {"id": "3", "name": "a"},
	}, s.scan())

	s = claimed(t, Config{URL: server.URL(), Format: "json", TTL: time.Hour}, itemLayout)
	s.apply(1, 2, s.items(3, "a")...)
	tamper([]any{"set", "item:0", "text", "keepttl"}, []any{"persist", "item:1"})
	equal(t, "JSON", map[string]map[string]string{
		"item:0": {faultField: `is not a JSON object: "text"`},
		"item:1": {"id": "1", "name": "a", faultField: "outlives the sink's ttl"},
		"item:2": {"id": "2", "name": "a"},
		"item:3": {faultField: "is of another Redis type"},
	}, s.scan())
}

func TestReaderNeverSeesHalfAnApply(t *testing.T) {
	const count = 3*blockRecords + 1
	server := testenv.StartRedis(t)
	client := server.Client(t)
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	s.apply(0, 1, s.items(count, "1")...)

	writing, stop := context.WithCancel(t.Context())
	var reader errgroup.Group
	reader.Go(func() error {
		for writing.Err() == nil {
			tx := client.TxPipeline()
			first, last := tx.HGet(t.Context(), "item:0", "name"), tx.HGet(t.Context(), fmt.Sprint("item:", count-1), "name")
			cursor := tx.HGet(t.Context(), s.recordKey, "cursor")
			if _, err := tx.Exec(t.Context()); err != nil {
				return err
			}
			if first.Val() != last.Val() || !strings.Contains(cursor.Val(), `"epoch":`+first.Val()+"}") {
				return fmt.Errorf("saw %s and %s at %s", first.Val(), last.Val(), cursor.Val())
			}
		}
		return nil
	})
	for n := uint64(2); n < 20; n++ {
		s.apply(n-1, n, s.items(count, fmt.Sprint(n))...)
	}
	stop()
	if err := reader.Wait(); err != nil {
		t.Error(err)
	}
}

func TestAtomicBounds(t *testing.T) {
	server := testenv.StartRedis(t)
	client := server.Client(t)
	failure := errors.New("no more records")
	for _, c := range []struct {
		name        string
		from        uint64
		count, size int
		atomic      bool
	}{
		{"most records", 1, atomicRecords, 1, true},
		{"too many records", 1, atomicRecords + 1, 1, false},
		{"most bytes", 1, 31, 1 << 20, true},
		{"too many bytes", 1, 32, 1 << 20, false},
		{"first load", 0, blockRecords + 1, 1, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx := t.Context()
			must(client.FlushAll(ctx).Result())
			s := claimed(t, Config{URL: server.URL()}, itemLayout)
			s.apply(0, c.from)
			records := s.items(c.count, strings.Repeat("x", c.size))
			equal(t, "the error", true, errors.Is(s.Apply(ctx, then(records, func() error { return failure }), epoch(c.from), epoch(2)), failure))
			equal(t, "nothing is written", c.atomic, must(client.DBSize(ctx).Result()) == 1)
			equal(t, "the cursor", epoch(c.from), must(s.Claim(ctx, 1)))

			s.apply(c.from, 2, records...)
			equal(t, "keys", c.count+1, int(must(client.DBSize(ctx).Result())))
			equal(t, "the cursor", epoch(2), must(s.Cursor(ctx)))
		})
	}
}

func TestFencedWhileStreaming(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	old := claimed(t, Config{URL: server.URL()}, itemLayout)
	records := old.items(4*blockRecords, "a")
	takeOver := func() error {
		_, err := openTester(t, Config{URL: server.URL()}, itemLayout).Claim(ctx, 2)
		return err
	}
	err := old.Apply(ctx, then(records[:2*blockRecords], takeOver, records[2*blockRecords:]...), epoch(0), epoch(1))
	if _, fenced := errors.AsType[*connectors.FencedError](err); !fenced {
		t.Fatalf("got %v", err)
	}
	if keys := len(old.scan()); keys > blockRecords {
		t.Errorf("%d keys were written, though only one block was sent before the claim", keys)
	}
	equal(t, "the cursor", epoch(0), must(old.Cursor(ctx)))
}

// A restart from an old dump, or a call that was given up on, changes rows but not the cursor.
func TestRecordRolledBackUnderOneCursor(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client := server.Client(t)
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	dump := must(client.Dump(ctx, s.recordKey).Result())
	s.apply(0, 0, s.items(1, "a")...)
	must(client.RestoreReplace(ctx, s.recordKey, 0, dump).Result())
	equal(t, "ErrCursorMoved", true, errors.Is(s.tryApply(0, 1), connectors.ErrCursorMoved))
}

func TestStoredRecordV1(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client := server.Client(t)
	var fixture map[string]map[string]string
	must(0, json.Unmarshal(must(os.ReadFile("testdata/record-v1.json")), &fixture))
	for key, fields := range fixture {
		must(client.HSet(ctx, key, fields).Result())
	}
	want := connectors.Cursor{
		History: "h", Epoch: 42, Plan: "p", Shard: 1, Through: time.Date(2024, 1, 31, 8, 0, 0, 0, time.UTC),
		Positions: map[string]connectors.Position{"shop": "binlog.000002:157"},
	}
	s := openTester(t, Config{URL: server.URL()}, itemLayout)
	equal(t, "the cursor", want, must(s.Claim(ctx, 7)))
	equal(t, "the record after the same claim", fixture[s.recordKey], must(client.HGetAll(ctx, s.recordKey).Result()))

	must(0, s.Apply(ctx, then(nil, func() error { return nil }), want, want))
	written := must(client.HGetAll(ctx, s.recordKey).Result())
	written["stamp"] = fixture[s.recordKey]["stamp"]
	equal(t, "the record as written today", fixture[s.recordKey], written)

	for _, damage := range [][]any{{"hset", s.recordKey, "cursor", "?"}, {"set", s.recordKey, "?"}} {
		must(client.Do(ctx, damage...).Result())
		_, err := s.Claim(ctx, 8)
		wantSetup(t, err, "run DEL")
	}
}

func wantSetup(t *testing.T, err error, parts ...string) {
	t.Helper()
	_, isSetup := errors.AsType[*connectors.SetupError](err)
	if !isSetup || connectors.IsRetry(err) || strings.Contains(err.Error(), "hunter2") ||
		slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Fatalf("got %v, want a SetupError with %q and no password", err, parts)
	}
}
