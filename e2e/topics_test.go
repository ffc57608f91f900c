//go:build servers

package e2e

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testenv"
)

// latestValues returns the last committed value of each key of a topic with one partition. A tombstone's is empty.
func latestValues(t *testing.T, broker *testenv.Kafka, topic string) map[string]string {
	t.Helper()
	ends, err := broker.Admin.ListCommittedOffsets(t.Context(), topic)
	must(t, err)
	client := broker.Client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	values := map[string]string{}
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				values[string(record.Key)] = string(record.Value)
			}
		}
	}
	return values
}

func TestTopicsReachEveryKindOfSink(t *testing.T) {
	t.Parallel()
	broker, p := testenv.SharedKafka(t), newProject(t, testenv.SharedMySQL(t))
	clicks, prices := broker.NewTopic(t, 2), broker.NewTopic(t, 1)
	p.exec("CREATE TABLE slots (id INT PRIMARY KEY, name VARCHAR(9))", "INSERT INTO slots VALUES (1, 'top'), (2, 'side')")
	p.env = append(p.env, "KAFKA_PASSWORD="+testenv.KafkaPassword)
	must(t, p.cache.HSet(t.Context(), "user:ann", "tier", "gold").Err())
	p.write(p.header() + fmt.Sprintf(`  crm:
    type: redis
    url: redis://app:${REDIS_PASSWORD}@%[6]s
    tables:
      users: {key: "user:{name}", columns: {name: text, tier: text}}
  bus:
    type: kafka
    brokers: [%[1]s]
    tls: {ca: %q}
    sasl: {mechanism: scram-sha-512, user: %s, password: "${KAFKA_PASSWORD}"}
    tables:
      clicks:
        topic: %s
        columns: {slot: int, at: datetime(3)}
        metadata: {user: key, trace: header.trace-id, p: partition, o: offset}
      prices: {topic: %s, key: slot, columns: {slot: int, price: "decimal(6,2)"}}
views:
  priced: SELECT s.id, s.name, p.price FROM shop.slots s JOIN bus.prices p ON p.slot = s.id
  gold: SELECT /*+ LOOKUP(u) */ COUNT(*) AS clicks FROM bus.clicks c JOIN crm.users u ON u.name = c.user WHERE u.tier = 'gold'
  named: SELECT c.p, c.o, s.name FROM bus.clicks c JOIN shop.slots s ON s.id = c.slot
sinks:
  total:  {from: gold, to: cache, key: gold}
  names:  {from: named, to: cache, key: "click:{p}:{o}"}
  cached: {from: priced, to: cache, key: "slot:{id}"}
  feed:   {from: priced, to: bus, topic: %[5]s-out, partitions: 1}
  copies: {from: bus.clicks, to: bus, topic: %[4]s-out, key: user, partitions: 1}
  log:    {from: bus.clicks, to: lake, table: ads.clicks, mode: append, partition_by: [day(at)]}
  slots:  {from: shop.slots, to: lake, table: ads.slots}
`, broker.SASLTLSAddr, broker.CAFile, testenv.KafkaUser, clicks, prices, p.redis.Addr))
	contains(t, p.command(0, "check", p.file()).stdout.String(), "log: bus.clicks -> lake (rows are appended)", "feed: priced -> bus (key id)",
		"total: gold -> cache (one row)", "warning: view named has unbounded state")

	broker.Produce(t,
		&kgo.Record{Topic: prices, Key: []byte("1"), Value: []byte(`{"slot": 1, "price": "2.5"}`)},
		&kgo.Record{Topic: prices, Key: []byte("2"), Value: []byte(`{"slot": 2, "price": 3}`)},
		&kgo.Record{Topic: clicks, Partition: 1, Key: []byte("ann"), Value: []byte(`{"slot": 1, "at": "2024-01-31T08:00:00Z"}`), Headers: []kgo.RecordHeader{{Key: "trace-id", Value: []byte("t1")}}},
	)
	running := p.startLive()
	broker.Produce(t, &kgo.Record{Topic: prices, Key: []byte("2")})
	p.exec("UPDATE slots SET name = 'banner' WHERE id = 1")
	p.wait()
	if got := p.cache.HGetAll(t.Context(), "slot:1").Val(); !maps.Equal(got, map[string]string{"id": "1", "name": "banner", "price": "2.50"}) {
		t.Errorf("slot:1 is %v", got)
	}
	if clicks, name := p.cache.HGet(t.Context(), "gold", "clicks").Val(), p.cache.HGet(t.Context(), "click:1:0", "name").Val(); clicks != "1" || name != "banner" {
		t.Errorf("gold users have %q clicks, and the click's slot is %q", clicks, name)
	}
	if p.cache.Exists(t.Context(), "slot:2").Val() != 0 {
		t.Error("slot:2 has outlived its price")
	}
	for topic, want := range map[string]map[string]string{
		prices + "-out": {`{"id":1}`: `{"id":1,"name":"banner","price":2.50}`, `{"id":2}`: ""},
		clicks + "-out": {`{"user":"ann"}`: `{"slot":1,"at":"2024-01-31T08:00:00.000","user":"ann","trace":"t1","p":1,"o":0}`},
	} {
		testenv.Eventually(t, fmt.Sprint(topic, " to hold ", want), func() bool { return maps.Equal(latestValues(t, broker, topic), want) })
	}
	if rows := testenv.ReadIceberg(t, p.catalog(), "ads.clicks"); len(rows) != 1 || *rows[0]["trace"] != "t1" {
		t.Errorf("the lake holds %v", rows)
	}
	for _, pair := range [][]string{{"store/feed", "store/cached"}, {"bus.clicks", "store/copies"}, {"bus.prices", "store/feed", "--ignore", "slot,id,name"}} {
		contains(t, p.comparing(pair...).exits(0).stdout.String(), "  1 rows")
	}
	contains(t, p.command(0, "verify", topologyName).stdout.String(), "no difference (compared with the state", "store/slots: 2 rows, no difference")

	testenv.Eventually(t, "the table's group to have its offset", func() bool {
		offsets, err := broker.Admin.FetchOffsets(t.Context(), "millrace.store.prices")
		stored, _ := offsets.Lookup(prices, 0)
		return err == nil && stored.At == 3
	})
	running.terminate()
	contains(t, running.stderr.String(), `level=WARN msg="view named has unbounded state`)
}
