//go:build servers

package kafka

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"millrace/connectors"
	"millrace/internal/testenv"
)

// Hazard 39.
func TestDeletedOffsetsStopTheRead(t *testing.T) {
	b := newBench(t, 2)
	source := b.open(Table{})
	b.send(1, upTo(0, 10)...)
	from := follow(t, source, connectors.ReadRequest{}).catchUp().stop()
	b.send(1, upTo(10, 30)...)
	retains(t, source, from, true)
	var below kadm.Offsets
	below.AddOffset(b.topic, 1, 20, -1)
	deleted, err := b.broker.Admin.DeleteRecords(t.Context(), below)
	must(t, errors.Join(err, deleted.Error()))

	resumed := follow(t, source, connectors.ReadRequest{From: from})
	mentions(t, resumed.failure(), b.topic, "partition 1", "offsets 10 to 19", "millrace run --resnapshot")
	equal(t, "the position", resumed.last().Position, from)

	afresh := follow(t, source, connectors.ReadRequest{}).catchUp()
	equal(t, "what is left", afresh.rows(), added(upTo(20, 30)...))
	equal(t, "partial", afresh.last().Partial, true)
	retains(t, source, from, false)
	retains(t, source, afresh.all()[0].Position, true)
}

func retains(t *testing.T, source *Source, from connectors.Position, want bool) {
	t.Helper()
	got, err := source.Retains(t.Context(), from)
	must(t, err)
	equal(t, "whether it retains "+string(from), got, want)
}

func TestRecreatedTopicStopsTheRead(t *testing.T) {
	b := newBench(t, 1)
	source := b.open(Table{})
	b.send(0, 1, 2)
	running := follow(t, source, connectors.ReadRequest{}).catchUp()
	_, err := b.broker.Admin.DeleteTopic(t.Context(), b.topic)
	must(t, err)
	testenv.Eventually(t, "word of the missing topic", func() bool { return errors.Is(running.troubled(), errNoTopic) })
	b.broker.CreateTopic(t, b.topic, 1)
	b.send(0, 3, 4, 5)

	for _, read := range []*tap{running, follow(t, b.open(Table{}), connectors.ReadRequest{From: running.last().Position})} {
		mentions(t, read.failure(), b.topic, "created again", "partition 0 up to offset 2", "millrace run --resnapshot")
	}
	equal(t, "the rows", running.rows(), added(1, 2))
	retains(t, source, running.last().Position, false)
}

// One broker serves all that needs its own: a crash, logs that lose their ends in it, and ACLs.
func TestOwnBroker(t *testing.T) {
	t.Parallel()
	broker := testenv.StartKafka(t, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")
	t.Run("crash", func(t *testing.T) { testCrash(t, broker) })
	t.Run("grants", func(t *testing.T) { testGrants(t, broker) })
}

func testCrash(t *testing.T, broker *testenv.Kafka) {
	newTopic := func() *bench { return &bench{t, broker, broker.NewTopic(t, 1)} }
	intact, shortened, regrown := newTopic(), newTopic(), newTopic()
	logFile := func(b *bench) string { return filepath.Join(broker.DataDir, b.topic+"-0", "00000000000000000000.log") }
	from, sizes := map[*bench]connectors.Position{}, map[*bench]int64{}
	for _, b := range []*bench{shortened, regrown} {
		b.send(0, 0, 1)
		info, err := os.Stat(logFile(b))
		must(t, err)
		b.send(0, 2, 3, 4)
		from[b], sizes[b] = follow(t, b.open(Table{}), connectors.ReadRequest{}).catchUp().stop(), info.Size()
	}
	intact.send(0, 1)
	running := follow(t, intact.open(Table{}), connectors.ReadRequest{}).catchUp()

	broker.Kill()
	running.await("word of the outage", func(last *connectors.Batch) bool { return connectors.IsRetry(running.troubled()) && !last.CaughtUp })
	starting := follow(t, intact.open(Table{}), connectors.ReadRequest{})
	testenv.Eventually(t, "word from a read that starts in it", func() bool { return connectors.IsRetry(starting.troubled()) })
	for b, size := range sizes {
		must(t, os.Truncate(logFile(b), size))
	}
	broker.Start(t)

	intact.send(0, 2)
	for _, read := range []*tap{running, starting} {
		equal(t, "the rows", read.catchUp().rows(), added(1, 2))
		read.await("the trouble to end", func(last *connectors.Batch) bool { return read.troubled() == nil && last.CaughtUp })
	}
	// A producer that remembered its sequence numbers would be refused.
	producer := broker.Client(t)
	for range 5 {
		must(t, producer.ProduceSync(t.Context(), regrown.record(0, `{"id":9}`)).FirstErr())
	}
	for b, from := range from {
		read := follow(t, b.open(Table{}), connectors.ReadRequest{From: from})
		mentions(t, read.failure(), b.topic, "partition 0", "truncated", "offsets 2 to 4", "millrace run --resnapshot")
		equal(t, "the rows after truncation", read.rows(), nil)
	}
}

func testGrants(t *testing.T, broker *testenv.Kafka) {
	topic := broker.NewTopic(t, 1)
	source := open(t, Config{Brokers: []string{broker.SASLAddr}, SASL: SASL{User: testenv.KafkaUser, Password: testenv.KafkaPassword}},
		Table{Name: topic, Columns: declare(t, "id int"), Group: "lag"})
	grant := func(acl *kadm.ACLBuilder) {
		_, err := broker.Admin.CreateACLs(t.Context(), acl.Allow("User:"+testenv.KafkaUser).ResourcePatternType(kadm.ACLPatternLiteral))
		must(t, err)
	}
	refused := func() {
		t.Helper()
		_, err := source.Check(t.Context(), nil, nil)
		mentions(t, setupError(t, err), topic, kerr.TopicAuthorizationFailed.Message, "kafka-acls.sh")
		mentions(t, setupError(t, follow(t, source, connectors.ReadRequest{}).failure()), "kafka-acls.sh")
	}
	refused()
	grant(kadm.NewACLs().Topics(topic).Operations(kadm.OpDescribe))
	testenv.Eventually(t, "Describe", func() bool { _, err := source.Head(t.Context()); return err == nil })
	refused()
	grant(kadm.NewACLs().Topics(topic).Operations(kadm.OpRead))
	testenv.Eventually(t, "a note on the group", func() bool { notes, err := source.Check(t.Context(), nil, nil); return err == nil && len(notes) == 1 })
	grant(kadm.NewACLs().Groups("lag").Operations(kadm.OpRead))
	testenv.Eventually(t, "a clean check", func() bool { notes, err := source.Check(t.Context(), nil, nil); return err == nil && len(notes) == 0 })
}
