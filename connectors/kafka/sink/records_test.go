//go:build servers

package sink

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/internal/testenv"
)

var sentAt = regexp.MustCompile(`\},"ts_ms":\d+`)

// lines shows records as a key and a value, with - for none, and without the time of sending.
func lines(records []*kgo.Record) (shown []string) {
	show := func(text []byte) string {
		if text == nil {
			return "-"
		}
		return sentAt.ReplaceAllString(string(text), `},"ts_ms":NOW`)
	}
	for _, record := range records {
		shown = append(shown, show(record.Key)+" "+show(record.Value))
	}
	return shown
}

func event(before, after, operation string) string {
	return `{"before":` + before + `,"after":` + after +
		`,"source":{"connector":"millrace","db":"shop","table":"items","ts_ms":1700000000000},"ts_ms":NOW,"op":"` + operation + `"}`
}

func TestWhatReadersSeeOfAKey(t *testing.T) {
	const key, first, second = `{"id":7} `, `{"id":7,"name":"a"}`, `{"id":7,"name":"b"}`
	for format, want := range map[kafka.Format][]string{
		kafka.JSON:     {key + first, key + second, key + "-"},
		kafka.Debezium: {key + event("null", first, "c"), key + event(first, second, "u"), key + event(second, "null", "d"), key + "-"},
	} {
		s := claimed(t, format, itemLayout)
		update := s.item(7, "b", 1)
		update.Before = []byte(first)
		s.apply(0, 1, s.item(7, "a", 1))
		s.apply(1, 2, update)
		s.apply(2, 3, connectors.Record{Key: update.Key, Before: update.Value, Weight: -1})
		equal(t, string(format), want, lines(s.consume()))
		equal(t, "policy", "compact", s.setting(s.config.Topic, "cleanup.policy"))
	}
}

func TestWhatReadersSeeOfABag(t *testing.T) {
	const value = `{"id":7,"name":"a"}`
	s := claimed(t, kafka.Debezium, unkeyed(false))
	s.apply(0, 1, s.item(7, "a", 2))
	s.apply(1, 2, s.item(7, "a", -1))
	created := "- " + event("null", value, "c")
	equal(t, "records", []string{created, created, "- " + event(value, "null", "d")}, lines(s.consume()))
	equal(t, "retention", "-1", s.setting(s.config.Topic, "retention.ms"))

	s.set(s.config.Topic, "cleanup.policy", "compact")
	wantSetup(t, s.Check(t.Context()), "no unique key", "cleanup.policy=delete")
}

func TestWhatReadersSeeOfAppends(t *testing.T) {
	broker := testenv.SharedKafka(t)
	for key, columns := range map[string][]int{"-": nil, `{"name":"a"}`: {1}} {
		config := configFor(broker, kafka.JSON)
		config.AppendKey = columns
		s := openTester(t, broker, config, unkeyed(true))
		s.claimAt(0)
		s.apply(0, 1, s.item(1, "a", 2), s.item(2, "a", 1))
		first, second := `{"id":1,"name":"a"}`, `{"id":2,"name":"a"}`
		equal(t, "records", []string{key + " " + first, key + " " + first, key + " " + second}, lines(s.consume()))
		equal(t, "rows", []string{first, first, second}, s.scan())
		if err := s.tryApply(1, 2, s.item(1, "a", -1)); !strings.Contains(fmt.Sprint(err), "cannot be taken back") {
			t.Errorf("a removal gave %v", err)
		}
	}
}

func TestKeysStayWhenTheTopicGrows(t *testing.T) {
	s := claimed(t, kafka.JSON, itemLayout)
	s.apply(0, 1, s.items(50, "a")...)
	s.broker.GrowTopic(t, s.config.Topic, 5)
	next := openTester(t, s.broker, s.config, itemLayout)
	must(next.Claim(t.Context(), 2))
	next.apply(1, 2, s.items(50, "b")...)
	records, partitionOf := s.consume(), newPartitionOf(3)
	for _, record := range records {
		equal(t, "the partition of "+string(record.Key), partitionOf(record.Key), record.Partition)
	}
	equal(t, "records", 100, len(records))
	equal(t, "rows", 50, strings.Count(strings.Join(next.scan(), ""), `"name":"b"`))
}

func TestRecordOverTheLimit(t *testing.T) {
	s := claimed(t, kafka.JSON, itemLayout)
	large := s.item(7, strings.Repeat("x", 2<<20), 1)
	wantSetup(t, s.tryApply(0, 1, s.item(1, "a", 1), large), `the key {"id":7}`, "--topic "+s.config.Topic, "max.message.bytes=")
	s.claimAt(0)
	equal(t, "records", 0, len(s.consume()))

	// The remedy takes effect at the next claim, up to the last byte that passes.
	const limit = 3 << 20
	s.set(s.config.Topic, "max.message.bytes", fmt.Sprint(limit))
	s.dropWriter()
	s.claimAt(0)
	s.apply(0, 1, s.item(7, strings.Repeat("x", limit-batchOverhead-len(`{"id":7}{"id":7,"name":""}`)), 1))
	equal(t, "rows", 1, len(s.scan()))

	// The broker's own refusal, after the limit is lowered, says the same.
	s.set(s.config.Topic, "max.message.bytes", "2000")
	var err error
	for next := uint64(2); err == nil; next++ {
		err = s.tryApply(next-1, next, large)
	}
	wantSetup(t, err, `the key {"id":7}`, "max.message.bytes=")
}

func TestScanOfMoreThanItsMemory(t *testing.T) {
	broker := testenv.SharedKafka(t)
	config := configFor(broker, kafka.JSON)
	config.Memory, config.Dir = 1<<20, t.TempDir()
	must(0, os.Mkdir(filepath.Join(config.Dir, scanDirPrefix+"left-by-a-kill"), 0o700))
	s := openTester(t, broker, config, itemLayout)
	s.claimAt(0)
	s.apply(0, 1, s.items(40_000, "old")...)
	changes := s.items(40_000, "new")
	for i := range changes[:10_000] {
		changes[i].Weight = -1
	}
	s.apply(1, 2, changes...)

	rows, spilled := 0, false
	for chunk, err := range s.Scan(t.Context(), nil) {
		must(0, err)
		spilled = spilled || len(must(filepath.Glob(filepath.Join(config.Dir, "*", "runs", "*")))) > 0
		for _, record := range chunk {
			if rows++; !bytes.Contains(record.Value, []byte("new")) {
				t.Fatalf("Scan gave %s", record.Value)
			}
		}
	}
	equal(t, "rows", 30_000, rows)
	equal(t, "sorted on disk", true, spilled)
	equal(t, "files left", 0, len(must(os.ReadDir(config.Dir))))
}
