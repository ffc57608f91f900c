package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"millrace/connectors"
)

// Check implements connectors.Sink. A cluster that is down gives a connectors.Retry.
func (s *Sink) Check(ctx context.Context) error {
	found, err := s.describe(ctx)
	if err != nil {
		return s.explain(ctx, err)
	}
	_, unfit := s.checkSettings(ctx, found)
	access := s.awaitCommits(ctx)
	if unfit == nil && access == nil {
		_, access = s.lookAtOwn(ctx)
	}
	problems := []error{unfit, access, s.createMissing(ctx, found, true)}
	for i := range problems {
		if problems[i] = s.explain(ctx, problems[i]); connectors.IsRetry(problems[i]) {
			return problems[i]
		}
	}
	return errors.Join(problems...)
}

// Claim implements connectors.Sink.
func (s *Sink) Claim(ctx context.Context, fence connectors.Fence) (connectors.Cursor, error) {
	s.fence = fence
	if err := s.claim(ctx); err != nil {
		s.dropWriter()
		return connectors.Cursor{}, s.explain(ctx, err)
	}
	return s.writer.held.Cursor, nil
}

func (s *Sink) claim(ctx context.Context) error {
	// Taking the transactional id would abort the present writer's work, so look first.
	now, err := s.lookAsWriter(ctx)
	if err != nil || s.writer != nil && s.writer.holds(now, s.fence) {
		return err
	}
	s.dropWriter()
	if err := s.createMissing(ctx, now.topics, false); err != nil {
		return err
	}
	found, err := s.awaitTopics(ctx)
	if err != nil {
		return err
	}
	batchBytes, err := s.checkSettings(ctx, found)
	if err != nil {
		return err
	}
	if s.writer, err = s.newWriter(ctx, batchBytes); err != nil {
		return err
	}

	// Every earlier transaction has now ended, one way or the other, so what is read is final.
	if err := s.checkNoneOpen(ctx, found.checkpoints); err != nil {
		return err
	}
	if now, err = s.lookAsWriter(ctx); err != nil {
		return err
	}
	if !now.same(found) {
		return connectors.Retry(fmt.Errorf("the topic %s was deleted while it was being claimed", s.config.Topic))
	}
	if s.writer.held = now; now.Fence == s.fence && now.Owner == s.layout.Owner {
		return nil
	}
	next := checkpoint{
		Version: checkpointVersion, Owner: s.layout.Owner, Fence: s.fence,
		TopicID: now.records.id.String(), Partitions: now.hashedPartitions(), Adopted: now.Adopted || s.layout.Adopt,
	}
	if now.Owner == s.layout.Owner {
		next.Cursor = now.Cursor
	}
	if err := s.writer.commit(ctx, next); err != nil {
		return s.explainFailure(ctx, err)
	}
	return nil
}

// checkNoneOpen refuses a checkpoint that an open transaction may be hiding a later one behind.
func (s *Sink) checkNoneOpen(ctx context.Context, checkpoints topic) error {
	_, err := patiently(ctx, func() ([]int64, error) {
		written, err := s.listOffsets(ctx, checkpoints, writtenEnd)
		if err != nil {
			return nil, err
		}
		committed, err := s.listOffsets(ctx, checkpoints, committedEnd)
		if err == nil && committed[0] < written[0] {
			err = fmt.Errorf("topic %s: %w", checkpoints.name, errUnfinished)
		}
		return committed, err
	})
	return err
}

func (s *Sink) lookAsWriter(ctx context.Context) (standing, error) {
	now, err := s.lookAtOwn(ctx)
	if err == nil && now.Fence > s.fence {
		err = &connectors.FencedError{By: now.Fence}
	}
	return now, err
}

// lookAtOwn reads the standing, and refuses a topic that is not this sink's to take.
func (s *Sink) lookAtOwn(ctx context.Context) (standing, error) {
	const remedy = "give the sink another topic, or set adopt: true to let it take this one over"
	now, err := s.look(ctx)
	if err != nil || s.layout.Adopt || !now.records.exists() {
		return now, err
	}
	if now.Owner == "" {
		if empty, err := s.isEmpty(ctx, now.records); empty || err != nil {
			return now, err
		}
		// A writer may have claimed the sink and written that record meanwhile.
		if now, err = s.look(ctx); err != nil {
			return now, err
		}
	}
	switch now.Owner {
	case s.layout.Owner:
		return now, nil
	case "":
		return now, &connectors.SetupError{
			Cause:  fmt.Sprintf("the topic %s already has records, and %s no checkpoint to say that millrace wrote them", s.config.Topic, s.ownName),
			Remedy: remedy,
		}
	}
	return now, &connectors.SetupError{Cause: fmt.Sprintf("the topic %s belongs to the sink %s", s.config.Topic, now.Owner), Remedy: remedy}
}

func (s *Sink) isEmpty(ctx context.Context, t topic) (bool, error) {
	for _, err := range s.readAll(ctx, t) {
		return false, err
	}
	return true, nil
}

func (t topics) same(other topics) bool {
	return t.records.id == other.records.id && t.checkpoints.id == other.checkpoints.id
}

// explainFailure says why the writer could not go on. The brokers' own word is no guide, since
// they refuse a transaction that timed out as they do one whose writer was replaced.
func (s *Sink) explainFailure(ctx context.Context, failure error) error {
	explained := s.explain(ctx, failure)
	_, refused := errors.AsType[*kerr.Error](failure)
	if ctx.Err() != nil || errors.As(explained, new(*connectors.SetupError)) || !refused && !errors.Is(failure, connectors.ErrCursorMoved) {
		return explained
	}
	switch now, err := s.look(ctx); {
	case err != nil:
		return s.explain(ctx, err)
	case now.Fence > s.fence:
		return &connectors.FencedError{By: now.Fence}
	case !refused || !now.same(s.writer.held.topics):
		return connectors.ErrCursorMoved
	}
	return connectors.Retry(explained)
}
