package sink

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/kafka"
)

// Steward implements connectors.Steward for topics.
type Steward struct {
	cluster kafka.Config
	client  *kgo.Client
}

// OpenSteward does not connect.
func OpenSteward(cluster kafka.Config) (*Steward, error) {
	opened, err := cluster.NewClient(kgo.RetryTimeout(retryTimeout))
	return &Steward{cluster, opened}, err
}

// Close implements connectors.Steward.
func (w *Steward) Close() error {
	w.client.Close()
	return nil
}

// sinkOf returns as much of a sink as looking and erasing need.
func (w *Steward) sinkOf(topic, owner string) *Sink {
	return &Sink{config: Config{Cluster: w.cluster, Topic: topic}, layout: connectors.Layout{Owner: owner}, ownName: ownPrefix + topic, client: w.client}
}

// Inspect implements connectors.Steward.
func (w *Steward) Inspect(ctx context.Context, topic string) (*client.Storage, error) {
	s := w.sinkOf(topic, "")
	now, err := s.look(ctx)
	if err != nil || !now.records.exists() {
		return nil, s.explain(ctx, err)
	}
	// The ends move with any producer's records.
	ends, err := patiently(ctx, func() ([]int64, error) { return s.listOffsets(ctx, now.records, writtenEnd) })
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	var written int64
	for _, end := range ends {
		written += end
	}
	found := &client.Storage{ID: now.records.id.String(), Writer: now.Owner, Fence: uint64(now.Fence), Mark: fmt.Sprint(written)}
	if now.Adopted {
		found.Kept = connectors.Adopted
	}
	// An account that may not ask for the settings learns the rest.
	if settings, _ := s.settingsOf(ctx, topic); strings.Contains(settings["cleanup.policy"], "delete") {
		millis, _ := strconv.ParseInt(settings["retention.ms"], 10, 64)
		found.RetentionSeconds = max(millis/1000, 0)
	}
	return found, nil
}

// Purge implements connectors.Steward.
func (w *Steward) Purge(ctx context.Context, topic string, seen client.Storage) (connectors.Purged, error) {
	now, err := w.Inspect(ctx, topic)
	if err == nil && now != nil {
		err = connectors.CheckSame(*now, seen)
	}
	if err == nil {
		err = w.sinkOf(topic, seen.Writer).Erase(ctx)
	}
	return connectors.Purged{}, err
}
