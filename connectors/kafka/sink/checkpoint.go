package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"millrace/connectors"
)

const checkpointVersion = 1

// checkpoint says who writes a topic and what it holds. It is a stored format: the value of the
// last committed record in the first partition of the sink's own topic.
type checkpoint struct {
	Version int              `json:"version"`
	Owner   string           `json:"owner"`
	Fence   connectors.Fence `json:"fence"`
	// TopicID tells the topic from a later one of the same name.
	TopicID string `json:"topic_id"`
	// Partitions is how many the topic had when it was first claimed. Keys stay hashed over that
	// many, since a key's records are ordered only within a partition.
	Partitions int               `json:"partitions"`
	Cursor     connectors.Cursor `json:"cursor"`
	// Adopted says that one of the topic's sinks has had adopt.
	Adopted bool `json:"adopted,omitempty"`
}

// standing is what the brokers have of a sink.
type standing struct {
	topics
	// checkpoint holds nothing but its Fence, unless it is about the topic that there is now.
	checkpoint
}

// hashedPartitions is how many partitions the topic's keys are hashed over.
func (now standing) hashedPartitions() int { return cmp.Or(now.Partitions, len(now.records.leaders)) }

// look reads the standing, with every commit so far.
func (s *Sink) look(ctx context.Context) (standing, error) {
	found, err := s.describe(ctx)
	if err != nil || !found.checkpoints.exists() {
		return standing{topics: found}, err
	}
	if err := s.awaitCommits(ctx); err != nil {
		return standing{}, err
	}
	value, err := s.lastValue(ctx, found.checkpoints)
	if err != nil || value == nil {
		return standing{topics: found}, err
	}
	stored, err := s.parseCheckpoint(value)
	if stored.TopicID != found.records.id.String() {
		stored = checkpoint{Fence: stored.Fence}
	}
	return standing{found, stored}, err
}

// lastValue reads back from the end of a topic's first partition, further each time.
func (s *Sink) lastValue(ctx context.Context, t topic) (value []byte, err error) {
	spans, err := patiently(ctx, func() ([]span, error) { return s.spans(ctx, t) })
	if err != nil {
		return nil, err
	}
	// A transaction takes two offsets: the checkpoint's, and its marker's.
	for rest, size := spans[0], int64(2); rest.from < rest.to; size *= 8 {
		tail, found := span{from: max(rest.from, rest.to-size), to: rest.to}, false
		for record, err := range s.read(ctx, t, tail) {
			if err != nil {
				return nil, err
			}
			value, found = record.Value, true
		}
		if rest.to = tail.from; found {
			break
		}
	}
	return value, nil
}

func (s *Sink) parseCheckpoint(value []byte) (stored checkpoint, err error) {
	// A field of the wrong type leaves the others filled in, so a later version is still seen.
	switch err := json.Unmarshal(value, &stored); {
	case stored.Version > checkpointVersion:
		return checkpoint{}, &connectors.SetupError{
			Cause:  fmt.Sprintf("the checkpoint in topic %s has format %d, and this millrace reads format %d", s.ownName, stored.Version, checkpointVersion),
			Remedy: "use the release that wrote it, or a later one",
		}
	case err != nil || stored.Version < 1 || stored.Partitions < 1:
		return checkpoint{}, &connectors.SetupError{
			Cause:  fmt.Sprintf("the last record of topic %s is not a checkpoint that millrace wrote", s.ownName),
			Remedy: "delete that topic, and set adopt: true on the sink",
		}
	}
	return stored, nil
}

// Cursor implements connectors.Sink.
func (s *Sink) Cursor(ctx context.Context) (connectors.Cursor, error) {
	now, err := s.look(ctx)
	return now.Cursor, s.explain(ctx, err)
}
