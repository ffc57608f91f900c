package testenv

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/servers"
)

// The account on Kafka.SASLAddr and Kafka.SASLTLSAddr, under every mechanism.
const (
	KafkaUser     = servers.KafkaUser
	KafkaPassword = servers.KafkaPassword
)

// Kafka is a running broker. It creates no topic unless it is asked to.
type Kafka struct {
	// Addr speaks plaintext. TLSAddr demands the client certificate, and the other two the account.
	Addr, TLSAddr, SASLAddr, SASLTLSAddr string
	servers.Certificates
	// DataDir holds a folder for each partition.
	DataDir string
	// Admin is a client on Addr.
	Admin *kadm.Client

	server *servers.Kafka
	client *kgo.Client
	topics atomic.Int64
}

// StartKafka starts a broker of the test's own, with any extra settings, until the test ends.
func StartKafka(t testing.TB, settings ...string) *Kafka {
	t.Helper()
	k := startKafka(t, t.TempDir(), settings)
	t.Cleanup(k.close)
	return k
}

// SharedKafka returns the test binary's one broker. Its users keep to their own topics and groups,
// and do not stop it.
func SharedKafka(t testing.TB) *Kafka {
	t.Helper()
	return share(t, &shared.kafka, func(dir string) *Kafka { return startKafka(t, dir, nil) })
}

func startKafka(t testing.TB, dir string, settings []string) *Kafka {
	t.Helper()
	server, err := servers.StartKafka(context.Background(), servers.KafkaOptions{Dir: dir, Settings: settings})
	must(t, err)
	k := &Kafka{
		Addr: server.Addr, TLSAddr: server.TLSAddr, SASLAddr: server.SASLAddr, SASLTLSAddr: server.SASLTLSAddr,
		Certificates: server.Certificates, DataDir: filepath.Join(dir, "data"), server: server,
	}
	k.client = k.newClient(t)
	k.Admin = kadm.NewClient(k.client)
	return k
}

func (k *Kafka) close() {
	k.server.Kill()
	k.client.Close()
}

func (k *Kafka) newClient(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(k.Addr),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, options...)...)
	must(t, err)
	return client
}

// Client returns a client on Addr that is closed when the test ends. Unless the options choose
// a partitioner, it sends each record to the partition that the record names.
func (k *Kafka) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := k.newClient(t, options...)
	t.Cleanup(client.Close)
	return client
}

// NewTopic creates a topic and returns its name. Settings are such as "cleanup.policy=compact".
func (k *Kafka) NewTopic(t testing.TB, partitions int, settings ...string) string {
	t.Helper()
	name := fmt.Sprintf("test-%d", k.topics.Add(1))
	k.CreateTopic(t, name, partitions, settings...)
	return name
}

// CreateTopic is NewTopic with a name of the caller's.
func (k *Kafka) CreateTopic(t testing.TB, name string, partitions int, settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := k.Admin.CreateTopic(context.Background(), int32(partitions), 1, configs, name)
	must(t, err)
	k.awaitPartitions(t, name, partitions)
}

// GrowTopic adds partitions to a topic until it has this many.
func (k *Kafka) GrowTopic(t testing.TB, topic string, partitions int) {
	t.Helper()
	responses, err := k.Admin.UpdatePartitions(context.Background(), partitions, topic)
	must(t, err)
	must(t, responses.Error())
	k.awaitPartitions(t, topic, partitions)
}

func (k *Kafka) awaitPartitions(t testing.TB, topic string, partitions int) {
	t.Helper()
	Eventually(t, "the partitions of "+topic, func() bool {
		// Otherwise Produce would go by the partitions that the topic used to have.
		k.client.PurgeTopicsFromClient(topic)
		ends, err := k.Admin.ListEndOffsets(context.Background(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == partitions
	})
}

// Produce writes records to the topics and partitions that they name, and sets their offsets.
func (k *Kafka) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	// The client's own timeout would count from the timestamp that a test gave its record.
	ctx, cancel := context.WithTimeout(context.Background(), eventuallyDeadline)
	defer cancel()
	must(t, k.client.ProduceSync(ctx, records...).FirstErr())
}

// ProduceValues writes records without keys to one partition.
func (k *Kafka) ProduceValues(t testing.TB, topic string, partition int, values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)}
	}
	k.Produce(t, records...)
}

// Stop shuts the broker down cleanly.
func (k *Kafka) Stop(t testing.TB) {
	t.Helper()
	must(t, k.server.Stop())
}

// Kill ends the broker as a crash would.
func (k *Kafka) Kill() { k.server.Kill() }

// Start starts a stopped or killed broker on the same ports and data.
func (k *Kafka) Start(t testing.TB) {
	t.Helper()
	must(t, k.server.Restart(context.Background()))
}

// Pause freezes the broker, with its connections open, until Resume.
func (k *Kafka) Pause(t testing.TB) {
	t.Helper()
	freeze(t, k.server.Process)
}

// Resume undoes Pause.
func (k *Kafka) Resume(t testing.TB) {
	t.Helper()
	must(t, k.server.Signal(syscall.SIGCONT))
}
