package redis

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/killpoint"
)

const (
	// A round is the records that are sent at one time, in one call for each slot among them.
	roundRecords = 32_000
	roundBytes   = 4 << 20
	// surveyInterval is how soon a busy writer notices a loss in slots that it does not write.
	surveyInterval = time.Second
)

// applyInSlots is Apply on a cluster.
func (s *Sink) applyInSlots(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	g := s.guards
	if g == nil {
		return s.explainRefusal(ctx)
	}
	// After a failure, calls may still be on their way. The next claim shuts them out.
	s.guards = nil
	if err := g.writeRounds(ctx, chunks); err != nil {
		return err
	}
	// A resync writes only what it saw to differ, so it relies on every node.
	if from.Same(connectors.Cursor{}) || time.Since(g.lastSurvey.at) >= surveyInterval {
		if intact, err := g.intact(ctx); err != nil {
			return err
		} else if !intact {
			return s.explainRefusal(ctx)
		}
	}
	killpoint.Reach("redis-rows-written")
	if err := g.commit(ctx, to); err != nil {
		return err
	}
	s.guards = g
	return nil
}

func (g *guards) writeRounds(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error]) error {
	round, records, size := map[slot]*block{}, 0, 0
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		for i := range chunk {
			record := &chunk[i]
			at := slotOf(string(record.Key))
			if round[at] == nil {
				round[at] = new(block).reset()
			}
			records, size = records+1, size+round[at].add(g.sink.format, record)
			if records < roundRecords && size < roundBytes && !round[at].full() {
				continue
			}
			if err := g.writeRound(ctx, round); err != nil {
				return err
			}
			round, records, size = map[slot]*block{}, 0, 0
		}
	}
	return g.writeRound(ctx, round)
}

func (g *guards) writeRound(ctx context.Context, round map[slot]*block) error {
	if err := g.create(ctx, slices.Collect(maps.Keys(round))); err != nil {
		return err
	}
	return g.advance(ctx, round)
}
