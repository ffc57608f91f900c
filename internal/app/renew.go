package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/connectors"
	"millrace/internal/app/api"
	"millrace/internal/status"
)

// A running topology is never changed in place. Whether its file, its applied version or its tables have changed,
// its slot ends and another goes on from the same state, of which the pipeline keeps all that still fits.

// start runs a slot until it ends. It needs changing.
func (r *Runner) start(s *slot) {
	detach := context.AfterFunc(r.life, func() {
		if r.crew != nil {
			// Requests are then sent on to its next owner.
			s.leaving.Store(true)
			s.end(errHandedOver)
		}
		s.stop()
	})
	r.running.Go(func() {
		defer detach()
		if s.outcome = r.runSlot(s); s.outcome == nil && s.failure.Load() != nil {
			s.outcome = s.failure.Load().error
		}
		if failed := s.failure.Load(); failed != nil && failed.opening && s.fallback != nil {
			s.log.Error("the edited file cannot start, so the topology goes on as it was", "error", failed.error)
			r.renew(s, func(next *slot) { next.source = *s.fallback })
		} else if failed != nil && failed.opening && !s.first {
			s.log.Error("topology cannot start", "error", failed.error)
		}
		close(s.settled)
		select {
		case r.endings <- struct{}{}:
		default:
		}
	})
}

// retire ends the slot of a name, and starts what successor makes of it. Either may be nil; to make the same is
// to leave it be. Reports show the old one until it has ended, and requests wait for the new one.
func (r *Runner) retire(name string, successor func(old *slot) *slot) {
	r.changing.Lock()
	defer r.changing.Unlock()
	old, _ := r.slot(name)
	if r.life == nil || r.life.Err() != nil {
		return
	}
	next := successor(old)
	if next == old {
		return
	}
	if old != nil {
		old.end(api.ErrReplaced)
		<-old.ended
		old.requests.Wait()
		r.gateway.Remove(old.name)
	}
	if next != nil {
		if err := r.prepare(next); err != nil {
			next.fail(err, true)
		}
	}
	r.replace(old, next)
	if old != nil {
		if err := old.close(); err != nil {
			old.log.Warn("closing", "error", err)
		}
	}
	if next != nil {
		r.start(next)
	}
}

// renew replaces a slot, unless that has been done, with one that differs as change says.
func (r *Runner) renew(s *slot, change func(next *slot)) {
	r.retire(s.id, func(old *slot) *slot {
		if old != s || s.leaving.Load() {
			return old
		}
		next := r.newSlot(s.duty, s.source, 1)
		next.owner, next.resources, next.resnapshot = s.owner, s.resources, false
		next.recopy, next.recopiedAt = s.recopy && (s.views == nil || !s.views.succeeded()), s.recopiedAt
		// Until it has a flow of its own, the catalog is not to think that all its sinks have gone.
		next.flow.Store(s.flow.Load())
		change(next)
		return next
	})
}

// renewFromWithin is renew for a caller that the slot waits for. It returns once ctx, which the slot's end ends, has.
func (r *Runner) renewFromWithin(ctx context.Context, s *slot, change func(next *slot)) error {
	go r.renew(s, change)
	<-ctx.Done()
	return context.Cause(ctx)
}

// Reload runs each file as it now is, and starts again those that have stopped. One with a mistake goes on as it was.
func (r *Runner) Reload(ctx context.Context) {
	var files []*slot
	r.eachSlot(func(s *slot) {
		if s.duty.digest == "" {
			files = append(files, s)
		}
	})
	for _, s := range files {
		if err := r.reload(ctx, s); err != nil {
			s.log.Error("the file is not reloaded, and the topology goes on as it was", "error", err)
		}
	}
}

func (r *Runner) reload(ctx context.Context, s *slot) error {
	source, err := ReadSource(ctx, s.source.File, r.link)
	if err != nil {
		return err
	}
	job, err := Prepare(ctx, source, s.resources)
	if err != nil {
		return err
	}
	_, _, err = job.Check(ctx)
	switch err = errors.Join(err, job.Close()); {
	case err != nil:
		return err
	case job.Topology.Name != s.name:
		return fmt.Errorf("it is now named %s, which is another topology; restart to run that", job.Topology.Name)
	}
	s.log.Info("reloading", "file", source.File)
	// DDL may have had the slot replaced meanwhile.
	if s, err = r.slot(s.id); err == nil {
		r.renew(s, func(next *slot) { next.source, next.fallback = source, &s.source })
	}
	return err
}

// reviveToRecopy starts a topology whose views have stopped again, from new copies of its tables. The request that
// asks ends with the slot that it holds, and is then made again.
func (r *Runner) reviveToRecopy(ctx context.Context, s *slot) error {
	if s.views == nil || !s.views.succeeded() || s.task.Report().State != status.Stopped || s.recopiedAt.After(api.AskedAt(ctx)) {
		return nil
	}
	return r.renewFromWithin(ctx, s, func(next *slot) { next.recopy, next.recopiedAt = true, time.Now() })
}

// ddlGrace is how long a table may be missing or unfit, as between a DROP and a CREATE, before its topology stops.
const ddlGrace = 5 * time.Second

// withinGrace tries again after a mistake, for ddlGrace.
func withinGrace(ctx context.Context, prepare func() (*Job, error)) (*Job, error) {
	return backoff.Retry(ctx, func() (*Job, error) {
		job, err := prepare()
		if err != nil && !IsMistake(err) {
			err = backoff.Permanent(err)
		}
		return job, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(ddlGrace/10)), backoff.WithMaxElapsedTime(ddlGrace))
}

// review plans a running job again after DDL. If that gives another plan, the slot is renewed.
func (r *Runner) review(ctx context.Context, s *slot, running *Job) error {
	now, err := withinGrace(ctx, func() (*Job, error) { return Prepare(ctx, s.source, s.resources) })
	switch err = awaiting(err); {
	case IsMistake(err):
		// It was no mistake when it was written, so it is not passed on as one.
		return fmt.Errorf("the topology no longer fits its tables:\n%s\nundo the change or edit the topology; it then goes on from here, "+
			"at a restart, a SIGHUP or `millrace apply`", err.Error())
	case err != nil:
		return connectors.Retry(err)
	}
	same := now.outline() == running.outline()
	if same {
		s.setFlow(FlowOf(now.Topology, now.Planned))
	}
	if err := now.Close(); err != nil || same {
		return err
	}
	if r.life == nil {
		// It was opened for one command.
		return errors.New("the tables have changed meanwhile; try again")
	}
	s.log.Info("the tables have changed what the views or the sinks are; going on with a new plan")
	return r.renewFromWithin(ctx, s, func(next *slot) { next.amidDDL = true })
}

// outline differs between two jobs of one file unless either can stand for the other.
func (j *Job) outline() string {
	sinks := map[string]any{}
	for _, sink := range j.Sinks {
		sinks[sink.Name] = []any{sink.View.ID, sink.Layout.Key, sink.Layout.Single}
	}
	// A cascade may need no index that a join does not have already.
	cascades := map[string][][]int{}
	for _, table := range j.Planned.Plan.Tables {
		for _, key := range table.Schema.Cascades {
			var fields []int
			for _, column := range key.Columns {
				fields = append(fields, slices.Index(table.Columns, column))
			}
			cascades[table.ID] = append(cascades[table.ID], fields)
		}
	}
	return digestOf([]any{j.Planned.Plan.Inventory(), j.plan.Inventory(), j.topics, sinks, cascades})
}

// over reports whether a process that was given files has nothing left to run, or one of them could not start.
func (r *Runner) over() bool {
	r.changing.RLock()
	defer r.changing.RUnlock()
	hasEnded := func(s *slot) bool {
		select {
		case <-s.settled:
			return s.duty.digest == ""
		default:
			return false
		}
	}
	return len(r.slots) > 0 && !slices.ContainsFunc(r.slots, func(s *slot) bool { return !hasEnded(s) }) ||
		slices.ContainsFunc(r.slots, func(s *slot) bool {
			failed := s.failure.Load()
			return s.first && failed != nil && failed.opening && hasEnded(s)
		})
}
