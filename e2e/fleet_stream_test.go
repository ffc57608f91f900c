//go:build servers

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/client"
	"millrace/internal/testenv"
)

func TestAFleetSplitsAStreamWithinItsZone(t *testing.T) {
	t.Parallel()
	k, s3 := newClicks(t), testenv.SharedS3(t)
	k.env = append(k.env, "AWS_ACCESS_KEY_ID="+testenv.S3AccessKey, "AWS_SECRET_ACCESS_KEY="+testenv.S3SecretKey)
	c := newCrew(k.project, k.broker)
	c.checkpoints = fmt.Sprintf("s3://%s/checkpoints?region=%s&endpoint=%s&use_path_style=true", testenv.S3Bucket, testenv.S3Region, s3.Endpoint)
	apply := func(shards int) {
		c.apply(c.connections() + fmt.Sprintf(`  bus: {type: kafka, brokers: [%q], tables: {clicks: {topic: %s, columns: {id: bigint, slot: int}}}}
shards: %d
zone: east
memory: 100MiB
views:
  slots: SELECT slot, COUNT(*) AS n, MAX(id) AS last FROM bus.clicks GROUP BY slot
  events: SELECT id, slot FROM bus.clicks
sinks:
  slots: {from: slots, to: cache, key: "slot:{slot}"}
`+clickLake, c.broker.Addr, k.topic, shards))
	}
	wantCounts := func(from int) {
		t.Helper()
		c.do(0, "wait", topologyName)
		counts := map[int]int{}
		for id := from; id < k.sent; id++ {
			counts[id%7]++
		}
		for slot, count := range counts {
			if got := k.cache.HGet(t.Context(), fmt.Sprint("slot:", slot), "n").Val(); got != strconv.Itoa(count) {
				t.Fatalf("slot %d has %s clicks, want %d", slot, got, count)
			}
		}
		if rows := k.readLake("ads.clicks"); len(rows) != k.sent {
			t.Fatalf("the lake has %d of %d clicks", len(rows), k.sent)
		}
	}
	awaitCause := func(cause string) {
		t.Helper()
		testenv.Eventually(t, cause, func() bool {
			known, _ := c.api().Topology(t.Context(), topologyName)
			return strings.Contains(fmt.Sprint(known.Tasks, known.Findings), cause)
		})
	}
	k.send(100)
	west := c.hire(client.PipelineRole, "--zone", "west")
	apply(3)
	awaitCause("there is no worker in zone east")
	small := c.hire(client.PipelineRole, "--zone", "east", "--memory", "250MiB")
	awaitCause("no worker in zone east has 100 MiB of its --memory free")
	large := c.hire(client.PipelineRole, "--zone", "east")
	k.until("the tasks", func() bool { return c.settled(topologyName, 4, 2, west) })
	wantCounts(0)
	contains(t, c.do(0, "verify", topologyName), "7 rows, no difference (compared with the state")

	t.Log("totals outlast a worker")
	small.Kill()
	k.until("the take-over", func() bool { return c.settled(topologyName, 4, 1, small) })
	wantCounts(0)

	t.Log("the topic is read again for fewer shards")
	apply(2)
	k.until("two shards", func() bool { return c.settled(topologyName, 3, 1, nil) })
	wantCounts(0)

	t.Log("but not once it has lost records, unless someone says so")
	large.terminate()
	k.expire()
	kept := k.sent
	c.start(large)
	apply(1)
	awaitCause("no longer has the first records that were read")
	worker := *k.project
	worker.addr = large.addr
	worker.get(http.StatusOK, "/healthz")
	apply(2)
	k.until("two shards again", func() bool { return c.settled(topologyName, 3, 1, nil) })
	wantCounts(0)
	apply(1)
	awaitCause("no longer has the first records that were read")
	k.send(70)
	c.do(0, "resync", topologyName, "--resnapshot")
	wantCounts(kept)

	t.Log("behind shards too, a total is spared that the topic may once have had")
	must(t, k.cache.HSet(t.Context(), "slot:99", "slot", 99, "n", 1, "last", 1).Err())
	apply(2)
	k.until("the last two shards", func() bool { return c.settled(topologyName, 3, 1, nil) })
	if wantCounts(kept); k.cache.Exists(t.Context(), "slot:99").Val() == 0 {
		t.Error("the old total was deleted")
	}

	c.do(0, "remove", topologyName, "--with-data", "--yes")
	if keys := k.cache.Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("%v are left", keys)
	}
}

func TestStatusShowsTheShardOfAHotPartition(t *testing.T) {
	t.Parallel()
	k := newClicks(t)
	c := newCrew(k.project, k.broker)
	c.hire(client.PipelineRole)
	c.apply(c.connections() + fmt.Sprintf(`  bus: {type: kafka, brokers: [%q], tables: {clicks: {topic: %s, columns: {id: bigint}}}}
shards: 2
views:
  repeats: SELECT id, COUNT(*) AS n FROM bus.clicks GROUP BY id
sinks:
  repeats: {from: repeats, to: cache, key: "click:{id}"}
`, c.broker.Addr, k.topic))
	testenv.Eventually(t, "the tasks", func() bool { return c.settled(topologyName, 3, 1, nil) })

	var skewed []string
	testenv.Eventually(t, "a skewed shard", func() bool {
		records := make([]*kgo.Record, 500)
		for i := range records {
			records[i] = &kgo.Record{Topic: k.topic, Partition: 1, Value: fmt.Appendf(nil, `{"id": %d}`, k.sent)}
			k.sent++
		}
		k.broker.Produce(t, records...)
		skewed = regexp.MustCompile(`(shard-\d) .* skewed`).FindStringSubmatch(c.do(0, "status", topologyName))
		return skewed != nil
	})
	if skewed[1] != "shard-2" {
		t.Errorf("partition 1 is shard-2's, and status says: %s", skewed[0])
	}
}
