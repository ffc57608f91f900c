//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"millrace/internal/testenv"
	"millrace/workers/dead"
)

func (c *clicks) dead(code int, args ...string) string {
	c.t.Helper()
	ended := c.spawnExactly(nil, append(append([]string{"dead"}, args...), "--server", c.addr, "--state", c.state)...).exits(code)
	return ended.stdout.String() + ended.stderr.String()
}

// sendWide sends a click whose slot is too large for an int.
func (c *clicks) sendWide() {
	c.broker.ProduceValues(c.t, c.topic, 0, fmt.Sprintf(`{"id": %d, "slot": 99999999999}`, c.sent))
	c.sent++
}

// Hazard 40.
func TestKafkaDeadListFromRecordToReplay(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickLake, clickTopic)
	contains(t, c.dead(2, "list", c.file()), "has no state")
	const garbage = "{\"id\": \x1b[2J\xff"
	c.broker.ProduceValues(t, c.topic, 1, garbage)
	for range 3 {
		c.sendWide()
	}
	c.send(100)
	running := c.startLive()
	c.wantOnce("the topic", c.topicIDs(), 0, 3)
	contains(t, c.command(0, "status").stdout.String(), "4 dead")
	contains(t, c.get(200, "/metrics"), `millrace_dead_records{source="bus.clicks",topology="store"} 4`)
	listed := c.dead(0, "list", topologyName)
	if contains(t, listed, "bus.clicks/0@0", "slot", `{"id": 0, "slot": 99999999999}`, `\x1b[2J\xff`, "4 records"); strings.Contains(listed, "\x1b") {
		t.Fatalf("a record's bytes reached the terminal: %q", listed)
	}
	contains(t, c.dead(3, "replay", c.file(), "--all"), "bus.clicks/0@0 stays", "0 records replayed, 4 kept")
	contains(t, c.dead(2, "drop", topologyName), "--all")
	contains(t, c.dead(2, "drop", topologyName, "9@9"), `no record "9@9"`)
	running.Kill()

	var page dead.Page
	must(t, json.Unmarshal([]byte(c.dead(0, "list", c.file(), "--json")), &page))
	if len(page.Records) != 4 || string(page.Records[3].ValueBase64) != garbage {
		t.Fatalf("%+v", page)
	}

	// The edit rebuilds the state, and the records that it can now read wait for their replay.
	c.columns = strings.Replace(c.columns, "slot: int", "slot: bigint", 1)
	c.save()
	c.send(100)
	contains(t, c.dead(0, "replay", c.file(), "0@0"), "1 record replayed")
	doomed := c.spawn([]string{"MILLRACE_KILL_AT=before-replay-commit@1"}, "run", c.file())
	c.wait()
	c.wantOnce("the topic", c.topicIDs(), 1, 3)
	c.dead(1, "replay", topologyName, "--all")
	doomed.exits(killed)

	running = c.startLive()
	contains(t, c.dead(3, "replay", topologyName, "--all"), "bus.clicks/1@0 stays", "2 records replayed, 1 kept")
	running.Kill()
	contains(t, c.dead(0, "drop", c.file(), "--all"), "1 record dropped")
	c.runOnce("--resnapshot")
	contains(t, c.dead(0, "list", c.file()), "0 records")
	c.wantBothOnce()
}

func TestKafkaTopicMadeAnewIsNotSkippedByTheDeadList(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickTopic)
	c.broker.ProduceValues(t, c.topic, 0, "old garbage")
	c.broker.ProduceValues(t, c.topic, 1, "old garbage")
	c.send(30)
	c.runOnce()
	_, err := c.broker.Admin.DeleteTopic(t.Context(), c.topic)
	must(t, err)
	testenv.Eventually(t, "the topic's deletion", func() bool {
		topics, err := c.broker.Admin.ListTopics(t.Context())
		return err == nil && !topics.Has(c.topic)
	})
	c.broker.CreateTopic(t, c.topic, clickPartitions)
	c.broker.ProduceValues(t, c.topic, 1, "new garbage")
	c.send(6)
	contains(t, c.command(1, "run", c.file(), "--once").stderr.String(), "created again", "--resnapshot")
	c.runOnce("--resnapshot")
	c.wantOnce("the topic", c.topicIDs(), 0, 0)
	contains(t, c.dead(0, "list", c.file()), "old garbage", "new garbage", "3 records")
}
