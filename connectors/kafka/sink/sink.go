// Package sink keeps a view in a Kafka topic, exactly once for a reader of committed records.
//
// Each write is a transaction that ends with a checkpoint, in a second topic. All writers of a
// topic share one transactional id, so the brokers refuse whichever has been replaced.
package sink

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/connectors/kafka"
)

// Defaults of Config.
const (
	DefaultCommit = 100 * time.Millisecond
	defaultMemory = 64 << 20
)

// The bounds of an Apply that is meant to be one transaction. They keep it far from its timeout.
const (
	atomicRecords = 1_000_000
	atomicBytes   = 256 << 20
)

// ownPrefix, then a sink's topic, is both its transactional id and the topic of its checkpoints.
const ownPrefix = "millrace.sink."

const longestTopic = 249 - len(ownPrefix)

var topicPattern = regexp.MustCompile(`^[\w.-]+$`)

// Config is a Kafka sink's own settings. Apart from Cluster and Topic, zero values are defaults.
type Config struct {
	Cluster kafka.Config
	Topic   string
	// Format is kafka.JSON, the default, or kafka.Debezium.
	Format kafka.Format
	// AppendKey lists the columns of the records' keys where the layout is Append and has no Key.
	// They need not be unique. Without any, such records have no key.
	AppendKey []int
	// Partitions is for a topic that has to be created. The default is the brokers'.
	Partitions int
	// Commit is the least time between transactions.
	Commit time.Duration
	// Dir is a folder of this sink's own, in which Scan sorts. The default is a temporary one.
	Dir string
	// Memory is about how many bytes a Scan may use.
	Memory int64
}

// Sink is a connectors.Sink on one topic.
type Sink struct {
	config Config
	layout connectors.Layout
	codec  *codec
	// ownName is the transactional id, and the topic of the checkpoints.
	ownName string
	// client sends all but records.
	client *kgo.Client
	sweep  sync.Once
	// writerOptions are added to each writer's client, by tests that inject faults.
	writerOptions []kgo.Opt

	// Only Claim and Apply use these. writer is nil until a Claim succeeds, and again after a
	// failed write; fence is the last that was claimed with.
	writer *writer
	fence  connectors.Fence
}

var _ connectors.Sink = (*Sink)(nil)

// ErrRepeatedRows is Open's refusal of a view that has no key and can lose rows.
var ErrRepeatedRows = errors.New("the view has no key, so format: json could not say which record a change replaces; select a unique key, or use format: debezium")

// Open returns a sink without connecting. A wrong connection gives a *connectors.SetupError.
func Open(config Config, layout connectors.Layout) (*Sink, error) {
	config.Format = cmp.Or(config.Format, kafka.JSON)
	config.Commit = cmp.Or(config.Commit, DefaultCommit)
	config.Memory = cmp.Or(config.Memory, defaultMemory)
	if err := config.validate(layout); err != nil {
		return nil, err
	}
	codec, err := newCodec(config, layout)
	if err != nil {
		return nil, err
	}
	client, err := config.Cluster.NewClient(kgo.RetryTimeout(retryTimeout))
	if err != nil {
		return nil, err
	}
	return &Sink{config: config, layout: layout, codec: codec, ownName: ownPrefix + config.Topic, client: client}, nil
}

func (c Config) validate(layout connectors.Layout) error {
	switch {
	case !topicPattern.MatchString(c.Topic) || c.Topic == "." || c.Topic == "..":
		return fmt.Errorf("%q cannot name a topic; use letters, digits, dots, hyphens and underscores", c.Topic)
	case len(c.Topic) > longestTopic:
		return fmt.Errorf("the topic's name has %d characters; shorten it to %d", len(c.Topic), longestTopic)
	case strings.HasPrefix(c.Topic, ownPrefix), strings.HasPrefix(c.Topic, "__"):
		return fmt.Errorf("topics that start with %q are millrace's own, and those with \"__\" Kafka's; choose another name", ownPrefix)
	case c.Format != kafka.JSON && c.Format != kafka.Debezium:
		return fmt.Errorf("a Kafka sink cannot write the format %q; choose json or debezium", c.Format)
	case c.Format == kafka.JSON && !layout.Keyed() && !layout.Append:
		return ErrRepeatedRows
	case len(c.AppendKey) > 0 && (layout.Keyed() || !layout.Append):
		return errors.New("a key that is not unique suits only a view whose rows never change; name a unique one")
	case c.Partitions < 0 || c.Partitions > math.MaxInt32 || c.Commit < 0:
		return errors.New("partitions or commit is out of range; give a positive value, or leave it out")
	}
	return nil
}

// appends reports whether each record stands alone, rather than for a change to a row.
func (s *Sink) appends() bool { return s.layout.Append && !s.layout.Keyed() }

// Traits implements connectors.Sink.
func (s *Sink) Traits() connectors.Traits {
	// The brokers are left out, as their addresses change while the cluster stays.
	text := fmt.Appendf(nil, "kafka/1 %q %s %v %t %t", s.config.Topic, s.config.Format, s.codec.keyColumns, s.layout.Keyed(), s.appends())
	for _, column := range s.layout.Columns {
		text = fmt.Appendf(text, " %q %s", column.Name, column.Type.Identity())
	}
	return connectors.Traits{
		Fingerprint: fmt.Sprintf("%.16x", sha256.Sum256(text)), Interval: s.config.Commit,
		AtomicRecords: atomicRecords, AtomicBytes: atomicBytes,
		Before: s.config.Format == kafka.Debezium && s.layout.Keyed(),
	}
}

// NewCodec implements connectors.Sink.
func (s *Sink) NewCodec() connectors.Codec {
	if !s.codec.keyed {
		return keylessCodec{s.codec}
	}
	return s.codec
}

// Counters implements connectors.Sink. JSON holds every value as it is, so there are none.
func (*Sink) Counters() map[string]int64 { return nil }

// Close implements connectors.Sink.
func (s *Sink) Close() error {
	s.dropWriter()
	s.client.Close()
	return nil
}
