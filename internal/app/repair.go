package app

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"millrace/internal/app/api"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
)

// keeper checks and mends the sinks of a running task.
type keeper struct {
	job  *Job
	task *pipeline.Task
	log  *slog.Logger
	// fleet is the catalog, if other tasks feed this one. Only that can reach them all.
	fleet *api.Client
}

func (r *Runner) keeperOf(s *slot) keeper {
	k := keeper{job: s.job, task: s.task, log: s.log}
	if len(s.job.receivers) > 0 {
		k.fleet = &r.crew.catalog
	}
	return k
}

// resync is the one repair, behind `resync`, `verify --repair` and the schedule.
func (k keeper) resync(ctx context.Context, wanted func(sink string) bool) ([]pipeline.Outcome, error) {
	outcomes, err := k.task.Resync(ctx, k.job.feeding(wanted))
	return slices.DeleteFunc(outcomes, func(o pipeline.Outcome) bool {
		return slices.ContainsFunc(k.job.senders, func(sender pipeline.Sink) bool { return sender.Name == o.Sink })
	}), err
}

// resyncAll is resync in every task that the sinks' rows pass through.
func (k keeper) resyncAll(ctx context.Context, wanted func(sink string) bool) (outcomes []pipeline.Outcome, _ error) {
	if k.fleet == nil {
		return k.resync(ctx, wanted)
	}
	for _, sink := range k.job.Sinks {
		if wanted(sink.Name) {
			answer, err := k.fleet.Resync(ctx, api.Target{Topology: k.job.Topology.Name, Sink: sink.Name}, false)
			if outcomes = append(outcomes, answer.Sinks...); err != nil {
				return nil, err
			}
		}
	}
	return outcomes, nil
}

// rehearse asks the source where it can, since a resync would not trust our own copy either.
func (k keeper) rehearse(ctx context.Context, wanted func(sink string) bool) (outcomes []pipeline.Outcome, _ error) {
	for _, sink := range k.job.Sinks {
		if !wanted(sink.Name) {
			continue
		}
		outcome, err := k.task.Rehearse(ctx, sink.Name, func(target reconcile.Target, rows reconcile.Rows) (reconcile.Target, reconcile.Rows) {
			if truth, found := k.job.witnessOf(ctx, k.job.viewOf(sink.Name)); found {
				rows = truth.rows
			}
			return k.job.comparable(sink.Name, target, rows)
		})
		if err != nil {
			return nil, within("sink "+sink.Name, err)
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, nil
}

// verify compares the wanted sinks with their sources, and mends those of them that differ and that
// repair picks. The verdicts are those after that.
func (k keeper) verify(ctx context.Context, wanted, repair func(sink string) bool) ([]api.Verdict, error) {
	verdicts, err := k.compare(ctx, func(sink string) bool { return wanted(sink) && !k.task.Removed(sink) })
	wrong := map[string]*api.Verdict{}
	for i, v := range verdicts {
		if v.Wrong() > 0 && repair(v.Sink) {
			wrong[v.Sink] = &verdicts[i]
		}
	}
	if err == nil && len(wrong) > 0 {
		err = k.mend(ctx, wrong)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, v := range verdicts {
		if v.Skipped == "" {
			err = errors.Join(err, k.task.NoteVerification(v.Sink, v.Verdict, v.Error))
		}
	}
	return verdicts, err
}

func (k keeper) compare(ctx context.Context, wanted func(sink string) bool) ([]api.Verdict, error) {
	return k.job.verify(ctx, wanted, func(ctx context.Context, sink string) error {
		if k.fleet != nil {
			return k.fleet.Wait(ctx, api.Target{Topology: k.job.Topology.Name, Sink: sink})
		}
		return k.task.Wait(ctx, func(name string) bool { return name == sink })
	}, k.task)
}

// mend resyncs the sinks of some verdicts, and brings those up to date.
func (k keeper) mend(ctx context.Context, wrong map[string]*api.Verdict) error {
	pending := func(sink string) bool { return wrong[sink] != nil && wrong[sink].Unrepaired == "" }
	outcomes, err := k.resyncAll(ctx, pending)
	if err != nil {
		return err
	}
	for _, outcome := range outcomes {
		if wrong[outcome.Sink].Unrepaired = outcome.Skipped; outcome.Held != nil {
			wrong[outcome.Sink].Unrepaired = "its resync " + outcome.Held.String() + ", and waits for `millrace resume --allow-deletes`"
		}
	}
	again, err := k.compare(ctx, pending)
	for _, v := range again {
		if v.Error == "" {
			v.Repaired = max(wrong[v.Sink].Wrong()-v.Wrong(), 0)
		}
		*wrong[v.Sink] = v
	}
	return err
}

const (
	// scheduleStep is how late a verification may begin.
	scheduleStep = time.Second
	// scheduleRest follows a round whose outcome could not be stored, and which would so be due again at once.
	scheduleRest = 5 * time.Minute
)

// run is the task's Run, with its sinks verified as their schedules say, and its reports judged.
func (k keeper) run(ctx context.Context) error {
	running, stop := context.WithCancel(ctx)
	var verifying sync.WaitGroup
	if slices.ContainsFunc(k.job.Sinks, func(sink pipeline.Sink) bool { return sink.VerifyEvery > 0 }) {
		verifying.Go(func() { k.keepVerifying(running) })
	}
	if len(k.job.reports) > 0 {
		verifying.Go(func() { k.judgeReports(running) })
	}
	defer verifying.Wait()
	defer stop()
	return k.task.Run(ctx)
}

func (k keeper) keepVerifying(ctx context.Context) {
	repaired := map[string]bool{}
	for _, planned := range k.job.Planned.Sinks {
		repaired[planned.Name] = planned.Declared.Verify.Repair
	}
	for pause := scheduleStep; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		due := k.task.DueForVerification(time.Now())
		if pause = scheduleStep; len(due) == 0 {
			continue
		}
		verdicts, err := k.verify(ctx, func(sink string) bool { return slices.Contains(due, sink) }, func(sink string) bool { return repaired[sink] })
		if err != nil && ctx.Err() == nil {
			k.log.Warn("the scheduled verification failed", "error", err)
			pause = scheduleRest
		}
		for _, v := range verdicts {
			k.logVerdict(v)
		}
	}
}

func (k keeper) logVerdict(v api.Verdict) {
	switch {
	case v.Error != "":
		k.log.Warn("the sink could not be verified", "sink", v.Sink, "error", v.Error)
	case v.Wrong()+v.Repaired > 0:
		k.log.Warn("the sink differed from its source", "sink", v.Sink, "repaired", v.Repaired, "left", v.Wrong())
	default:
		k.log.Info("the sink is verified", "sink", v.Sink, "rows", v.Rows)
	}
}
