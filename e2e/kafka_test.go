//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/status"
	"millrace/internal/testenv"
)

func TestKafkaKillAtEachHandOff(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickLake, clickTopic)
	c.send(3000)
	// The first visits fall in the first load, and the later ones in ordinary writes.
	for _, visit := range []string{"@1", "@2"} {
		points := []string{"before-state-commit", "after-state-commit", "iceberg-files-written", "iceberg-committed"}
		for _, point := range slices.Concat(points, sinkPoints(sink{name: "lake_out"}, ""), sinkPoints(sink{name: "topic_out"}, "")) {
			c.killAt(point + visit)
		}
	}
	c.runOnce()
	c.wantBothOnce()
}

func TestKafkaKillAtRandomWithTheStateLostOrRestored(t *testing.T) {
	t.Parallel()
	c, random := newClicks(t, clickLake, clickTopic), rand.New(rand.NewPCG(4, 0))
	backup := filepath.Join(t.TempDir(), "backup")
	for round := range 12 {
		c.send(random.IntN(3000))
		running, epochs := c.start(), uint64(1+random.IntN(12))
		first := uint64(0)
		c.until("some epochs", func() bool {
			now := running.report().Epoch
			if first == 0 {
				first = now
			}
			return now >= first+epochs
		})
		running.Kill()
		switch round {
		case 2:
			must(t, os.CopyFS(backup, os.DirFS(c.state)))
		case 4, 7, 8:
			c.loseState()
		case 5, 10:
			c.loseState()
			must(t, os.CopyFS(c.state, os.DirFS(backup)))
		}
	}
	c.runOnce()
	c.wantBothOnce()
}

func TestKafkaStateIsRebuiltThroughKills(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickLake, clickTopic)
	// More than one commit takes, so that the first of a rebuild is short of the sinks' places.
	c.send(90_000)
	c.runOnce()
	// The sinks now stand at different places.
	c.killAt("after-sink-commit/topic_out@3")
	c.loseState()
	for _, point := range []string{"after-state-commit@1", "before-unmute/topic_out@1", "before-sink-commit/topic_out@1", "mid-sink-write/lake_out@1"} {
		c.killAt(point)
	}
	c.runOnce()
	c.wantBothOnce()

	// An edit of another view rebuilds the state, while the lake has yet to take records that the topic then loses.
	c.sinks = strings.Replace(c.sinks, "200ms", "1h", 1)
	c.save()
	running := c.start()
	for range 2 {
		c.send(500)
		c.wait()
	}
	c.send(500)
	c.command(0, "wait", topologyName+"/topic_out")
	if running.sink("lake_out").BacklogBytes == 0 {
		t.Fatal("the lake has no backlog to lose")
	}
	running.Kill()
	c.expire()
	c.views += "  notes: SELECT id, note FROM bus.clicks\n"
	c.sinks += "  notes_out: {from: notes, to: lake, table: ads.notes}\n"
	c.save()
	c.send(30)
	c.runOnce()
	c.wantBothOnce()
}

func TestKafkaEditDoesNotSilentlyRecountATotal(t *testing.T) {
	t.Parallel()
	c := newClicks(t, "  totals_out: {from: totals, to: lake, table: ads.totals}\n")
	c.views = "  totals: SELECT slot, COUNT(*) AS n FROM bus.clicks GROUP BY slot\n"
	c.save()
	c.send(70)
	c.runOnce()
	c.expire()
	c.views += "  latest: SELECT MAX(id) AS id FROM bus.clicks\n"
	c.sinks += "  latest_out: {from: latest, to: lake, table: ads.latest}\n"
	c.save()
	contains(t, c.command(2, "run", c.file(), "--once").stderr.String(), "view totals would change", "bus.clicks no longer has", "undo the edit", "--resnapshot")
	c.runOnce("--resnapshot")
}

func TestKafkaLostOffsetsStopTheJobByName(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickTopic)
	c.send(30)
	c.runOnce()
	c.send(30)
	c.expire()
	c.send(30)
	contains(t, c.command(1, "run", c.file(), "--once").stderr.String(), c.topic, "partition", "10", "19", "--resnapshot")
	c.loseState()
	contains(t, c.command(1, "run", c.file(), "--once").stderr.String(), "bus.clicks", "topic_out", "--resnapshot")
	c.wantOnce("the topic", c.topicIDs(), 30, 90)
	contains(t, c.runOnce("--resnapshot").stderr.String(), "going on without them")
	c.wantOnce("the topic", c.topicIDs(), 30, 60)
}

func TestKafkaGroupShowsTheStoredOffsets(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickTopic)
	atEnd := func() bool {
		stored, err := c.broker.Admin.FetchOffsets(t.Context(), c.topic+"-group")
		reached := err == nil
		c.ends(c.topic).Each(func(end kadm.Offset) {
			offset, _ := stored.Lookup(end.Topic, end.Partition)
			reached = reached && offset.At == end.At
		})
		return reached
	}
	c.send(100)
	if c.runOnce(); !atEnd() {
		t.Fatal("a run that has ended left the group behind")
	}
	running := c.startLive()
	c.send(100)
	testenv.Eventually(t, "the group's offsets", atEnd)
	if source := running.source(); !source.Topic || source.Behind != 0 || source.Changes != 100 {
		t.Fatalf("%+v", source)
	}
	contains(t, c.get(200, "/metrics"), `millrace_source_records_behind{source="bus.clicks",topology="store"} 0`)
}

func TestKafkaPausesForASinkThatIsDownWhileMySQLGoesOn(t *testing.T) {
	t.Parallel()
	c := newClicks(t, "  cached: {from: events, to: cache, key: 'click:{p}:{o}'}\n", "  slots: {from: shop.slots, to: lake, table: ads.slots}\n")
	c.exec("CREATE TABLE slots (id INT PRIMARY KEY)")
	c.tableOptions, c.views = "metadata: {p: partition, o: offset},", "  events: SELECT p, o, id FROM bus.clicks\n"
	c.columns += ", p: int, o: bigint"
	c.save()
	running := c.startLive("--outbox-limit", "2KiB")
	c.redis.Stop(t)
	c.until("the pause", func() bool {
		return slices.ContainsFunc(running.report().Sources, func(s status.Source) bool { return s.State == status.Paused })
	})
	contains(t, c.command(3, "status").stdout.String(), "paused", "the backlog of sink cached is at --outbox-limit")
	c.send(2000)
	c.exec("INSERT INTO slots VALUES (1)")
	c.command(0, "wait", topologyName+"/slots")
	c.redis.Start(t)
	c.wait()
	var ids []int
	for _, held := range c.readRedis(sink{key: "click:{"}) {
		var id int
		must(t, json.Unmarshal([]byte(held["id"]), &id))
		ids = append(ids, id)
	}
	c.wantOnce("Redis", ids, 0, 0)
}

func TestKafkaDebeziumTopicToRedis(t *testing.T) {
	t.Parallel()
	c := newClicks(t, "  cached: {from: events, to: cache, key: 'row:{id}'}\n", "  changes: {from: events, to: bus, topic: <topic>-out, format: debezium}\n")
	c.tableOptions = "format: debezium, key: [id],"
	c.save()
	random, slots := rand.New(rand.NewPCG(1, 0)), map[int]int{}
	change := func(count int) {
		var records []*kgo.Record
		for range count {
			id, slot := random.IntN(200), random.IntN(1000)
			add := func(value []byte) {
				records = append(records, &kgo.Record{Topic: c.topic, Partition: int32(id % clickPartitions), Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: value})
			}
			old, had := slots[id]
			switch slots[id] = slot; {
			case !had:
				add(fmt.Appendf(nil, `{"op":"c","before":null,"after":{"id":%d,"slot":%d}}`, id, slot))
			case slot%3 > 0:
				add(fmt.Appendf(nil, `{"op":"u","before":{"id":%d,"slot":%d},"after":{"id":%[1]d,"slot":%[3]d}}`, id, old, slot))
			default:
				add(fmt.Appendf(nil, `{"op":"d","before":{"id":%d,"slot":%d},"after":null}`, id, old))
				add(nil)
				delete(slots, id)
			}
		}
		c.broker.Produce(t, records...)
	}
	check := func() {
		t.Helper()
		c.runOnce()
		want := map[string]record{}
		for id, slot := range slots {
			want[fmt.Sprint("row:", id)] = record{"id": fmt.Sprint(id), "slot": fmt.Sprint(slot)}
		}
		if diff := cmp.Diff(want, c.readRedis(sink{key: "row:{"})); diff != "" {
			t.Fatal(diff)
		}
		if held := c.followChanges(); !maps.Equal(held, slots) {
			t.Fatal(cmp.Diff(slots, held))
		}
	}
	change(2000)
	check()
	for _, point := range []string{"before-state-commit@2", "after-state-commit@2", "mid-sink-write/cached@2", "mid-sink-write/changes@2", "after-sink-commit/changes@2"} {
		doomed := c.spawn([]string{"MILLRACE_KILL_AT=" + point}, "run", c.file())
		testenv.Eventually(t, "the kill at "+point, func() bool {
			change(10)
			return doomed.ended()
		})
		doomed.exits(killed)
	}
	check()
	change(500)
	c.loseState()
	check()
	// What the topic can no longer replay is not deleted.
	c.expire()
	c.loseState()
	check()
}

// followChanges applies the sink's Debezium events, and wants each one's before to be what the last left.
func (c *clicks) followChanges() map[int]int {
	c.t.Helper()
	slots := map[int]int{}
	for _, record := range c.committed() {
		if record.Value == nil {
			continue
		}
		var key struct{ ID int }
		var event struct{ Before, After *struct{ Slot int } }
		must(c.t, json.Unmarshal(record.Key, &key))
		must(c.t, json.Unmarshal(record.Value, &event))
		if slot, had := slots[key.ID]; had != (event.Before != nil) || had && slot != event.Before.Slot {
			c.t.Fatalf("%s follows slot %d (held: %t)", record.Value, slot, had)
		}
		if delete(slots, key.ID); event.After != nil {
			slots[key.ID] = event.After.Slot
		}
	}
	return slots
}
