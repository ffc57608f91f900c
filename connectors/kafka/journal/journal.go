// Package journal keeps a connectors.Journal in one partition of a topic.
//
// An entry is one record, or if it is large several in a row. The first has the entry's head as its key, and the
// others have no key. Each but the last has the header "more". That is a stored format.
package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors"
	"millrace/connectors/kafka"
)

const (
	moreHeader = "more"
	partBytes  = 512 << 10
)

// Config names a journal.
type Config struct {
	Cluster kafka.Config
	Topic   string
	// Partitions is how many the topic is created with.
	Partition, Partitions int
}

// Journal is a connectors.Journal.
type Journal struct {
	Config
	client *kgo.Client
	// place is as last seen, or nil after an error.
	place atomic.Pointer[place]
}

type place struct {
	id     kadm.TopicID
	leader int32
}

var _ connectors.Journal = (*Journal)(nil)

// Open connects only when the journal is used.
func Open(config Config) (*Journal, error) {
	client, err := config.Cluster.NewClient(kgo.RequestRetries(2))
	if err != nil {
		return nil, err
	}
	return &Journal{Config: config, client: client}, nil
}

func (j *Journal) String() string { return "topic " + j.Topic }

// Close implements connectors.Journal.
func (j *Journal) Close() error {
	j.client.Close()
	return nil
}

// explain takes all that needs no person for something that may pass, as a topic may be deleted at any time.
func (j *Journal) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	j.place.Store(nil)
	err = j.Cluster.Explain(ctx, fmt.Errorf("%s: %w", j, err))
	if ctx.Err() != nil || errors.As(err, new(*connectors.SetupError)) {
		return err
	}
	return connectors.Retry(err)
}

// locate asks a broker, where kadm would answer from the client's cache. It returns nil if there is no such topic.
func (j *Journal) locate(ctx context.Context) (*place, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &j.Topic}}
	response, err := request.RequestWith(ctx, j.client)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		for _, partition := range topic.Partitions {
			if int(partition.Partition) == j.Partition && partition.Leader >= 0 {
				found := &place{topic.TopicID, partition.Leader}
				j.place.Store(found)
				return found, nil
			}
		}
	}
	return nil, kerr.LeaderNotAvailable
}

func (j *Journal) offset(ctx context.Context, when int64, isolation int8) (int64, error) {
	offsets, err := kafka.ListOffsets(ctx, j.client, j.Topic, j.Partition+1, when, isolation)
	if err != nil {
		return 0, err
	}
	return offsets[j.Partition], nil
}

// Extent implements connectors.Journal.
func (j *Journal) Extent(ctx context.Context) (extent connectors.Extent, _ error) {
	found, err := j.locate(ctx)
	if found == nil {
		return extent, j.explain(ctx, err)
	}
	extent.ID = found.id.String()
	if extent.Start, err = j.offset(ctx, kafka.LogStart, kafka.ReadUncommitted); err == nil {
		extent.End, err = j.offset(ctx, kafka.LogEnd, kafka.ReadUncommitted)
	}
	return extent, j.explain(ctx, err)
}

// Drop implements connectors.Journal.
func (j *Journal) Drop(ctx context.Context) error {
	_, err := kadm.NewClient(j.client).DeleteTopic(ctx, j.Topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	return j.explain(ctx, err)
}

// DropOthers deletes the topics that start with a prefix, but for those to keep.
func DropOthers(ctx context.Context, cluster kafka.Config, prefix string, keep map[string]bool) error {
	client, err := cluster.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	for _, name := range topics.Names() {
		if strings.HasPrefix(name, prefix) && !keep[name] {
			if _, failure := admin.DeleteTopic(ctx, name); !errors.Is(failure, kerr.UnknownTopicOrPartition) {
				err = errors.Join(err, failure)
			}
		}
	}
	return cluster.Explain(ctx, err)
}
