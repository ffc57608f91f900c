//go:build servers

package e2e

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testenv"
)

// Hazard 41.
func TestATombstoneAfterADeleteRetractsItsKeyOnce(t *testing.T) {
	t.Parallel()
	p, broker := newProject(t, testenv.SharedMySQL(t)), testenv.SharedKafka(t)
	topic := broker.NewTopic(t, 1)
	p.write(p.header() + fmt.Sprintf(`  bus: {type: kafka, brokers: [%q], tables: {items: {topic: %s, format: debezium, key: [id], columns: {id: int}}}}
views: {total: "SELECT COUNT(*) AS n FROM bus.items"}
sinks:
  total: {from: total, to: cache, key: total}
  items: {from: bus.items, to: cache, key: "item:{id}"}
`, broker.Addr, topic))
	running := p.startLive()
	// Each is waited for, so that none is merged with the next.
	for _, step := range []struct {
		id    int
		value []byte
		count string
	}{
		{5, []byte(`{"op":"c","before":null,"after":{"id":5}}`), "1"},
		{5, []byte(`{"op":"d","before":{"id":5},"after":null}`), "0"},
		{5, nil, "0"},
		{6, []byte(`{"op":"c","before":null,"after":{"id":6}}`), "1"},
	} {
		broker.Produce(t, &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, `{"id":%d}`, step.id), Value: step.value})
		p.wait()
		if count := p.cache.HGet(t.Context(), "total", "n").Val(); count != step.count {
			t.Fatalf("the count is %s after %q, want %s", count, step.value, step.count)
		}
	}
	if keys := p.cache.Keys(t.Context(), "item:*").Val(); len(keys) != 1 || keys[0] != "item:6" || running.source().Dead > 0 {
		t.Errorf("the keys are %v, and the source is %+v", keys, running.source())
	}

	must(t, p.cache.HSet(t.Context(), "total", "n", 9).Err())
	must(t, p.cache.HSet(t.Context(), "item:5", "id", 5).Err())
	contains(t, p.command(3, "verify", p.name).stdout.String(), "store/total: 1 rows, 1 differing (compared with the state", "extra     item:5")
	contains(t, p.command(0, "verify", p.name, "--repair").stdout.String(), "store/total: 1 rows, 1 repaired", "store/items: 1 rows, 1 repaired")
}
