package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/app/api"
	"millrace/internal/state"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
)

// leverPatience is how long a lever waits for a topology that is starting.
const leverPatience = 15 * time.Second

// pull works a lever on the sinks of a target. forIndexes says what to do with an index instead.
func (r *Runner) pull(ctx context.Context, target api.Target, forIndexes string, lever func(keeper) ([]pipeline.Outcome, error)) (api.Outcomes, error) {
	answer := api.Outcomes{Topology: target.Topology}
	starting, cancel := context.WithTimeout(ctx, leverPatience)
	defer cancel()
	found, err := r.find(starting, target)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return answer, fmt.Errorf("%s has not started yet; `millrace status` says what it waits for", target.Topology)
	case err != nil:
		return answer, err
	case found.sinks && found.job.report(target.Sink) != nil && !slices.ContainsFunc(found.job.Planned.Sinks, func(s planner.Sink) bool { return target.Includes(s.Name) }):
		return answer, web.Problemf(http.StatusBadRequest, "%s is a report, whose rows are part of the topology's state; to be rid of it, take it out of the file", target)
	case !found.sinks:
		return answer, web.Problemf(http.StatusBadRequest, "%s names no sink that this process writes; for an index, %s", target, forIndexes)
	}
	answer.Applied = found.duty.digest != ""
	answer.Sinks, err = lever(r.keeperOf(found.slot))
	for i := range answer.Sinks {
		answer.Sinks[i].Task = found.duty.task
	}
	if err == nil && found.tenure != nil {
		if err = found.checkpoint(ctx, func(edited bool) bool { return edited }); err != nil {
			err = fmt.Errorf("it is done, but would be undone if the task moved to another worker: %w", err)
		}
	}
	for _, x := range found.indexes {
		answer.Sinks = append(answer.Sinks, pipeline.Outcome{Sink: x.Name(), Skipped: "it is an index; " + forIndexes})
	}
	return answer, err
}

const pauseIndexes = "stop or start its workers, which lose nothing by that"

// Pause implements api.Levers.
func (r *Runner) Pause(ctx context.Context, target api.Target) (api.Outcomes, error) {
	return r.pull(ctx, target, pauseIndexes, func(k keeper) ([]pipeline.Outcome, error) { return k.task.Pause(ctx, target.Sink) })
}

// Resume implements api.Levers.
func (r *Runner) Resume(ctx context.Context, target api.Target, allowDeletes bool) (api.Outcomes, error) {
	return r.pull(ctx, target, pauseIndexes, func(k keeper) ([]pipeline.Outcome, error) { return k.task.Resume(target.Sink, allowDeletes) })
}

// Resync implements api.Levers.
func (r *Runner) Resync(ctx context.Context, target api.Target, dryRun bool) (api.Outcomes, error) {
	if s, err := r.slot(slotID(ctx, target.Topology)); err == nil && !dryRun {
		if err := r.reviveToRecopy(ctx, s); err != nil {
			return api.Outcomes{}, err
		}
	}
	return r.pull(ctx, target, "use `millrace verify --repair`", func(k keeper) ([]pipeline.Outcome, error) {
		if dryRun {
			return k.rehearse(ctx, target.Includes)
		}
		return k.resync(ctx, target.Includes)
	})
}

// Remove implements api.Levers.
func (r *Runner) Remove(ctx context.Context, target api.Target, how api.Removal) (api.Outcomes, error) {
	return r.pull(ctx, target, "use `millrace drop`", func(k keeper) (outcomes []pipeline.Outcome, err error) {
		if outcomes = k.job.Places(target); how.DryRun {
			return outcomes, nil
		}
		done, err := k.task.Remove(ctx, target.Sink, how.WithData)
		for i := range done {
			outcomes[i].State = done[i].State
		}
		return outcomes, err
	})
}

// Places names the data of each sink that a target covers.
func (j *Job) Places(target api.Target) (outcomes []pipeline.Outcome) {
	for _, sink := range j.Sinks {
		if target.Includes(sink.Name) {
			outcomes = append(outcomes, pipeline.Outcome{Sink: sink.Name, Data: sink.Sink.(connectors.Erasable).Place()})
		}
	}
	return outcomes
}

// CheckTarget refuses one that covers no sink.
func (j *Job) CheckTarget(target api.Target) error {
	var names []string
	for _, sink := range j.Sinks {
		if names = append(names, sink.Name); target.Includes(sink.Name) {
			return nil
		}
	}
	if target.Sink == "" {
		return Mistake(fmt.Errorf("%s has no sink; for an index, use `millrace drop`", target.Topology))
	}
	return Mistake(fmt.Errorf("%s has no sink %q%s", target.Topology, target.Sink, topology.Suggest(target.Sink, names)))
}

// Erase deletes the data of a target that is not running, and with a whole topology its folder under dir.
func (j *Job) Erase(ctx context.Context, target api.Target, dir string) (err error) {
	release, err := lockState(stateDir(dir, target.Topology))
	if err != nil {
		return err
	}
	for _, sink := range j.Sinks {
		if target.Includes(sink.Name) {
			err = errors.Join(err, sink.Erase(ctx))
		}
	}
	if err = errors.Join(err, release()); err != nil || target.Sink != "" {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, target.Topology))
}

// lockState keeps every process from running a topology on its state folder, if it has one.
func lockState(dir string) (release func() error, _ error) {
	const memory = 8 << 20
	if _, err := os.Stat(dir); err != nil {
		return func() error { return nil }, nil
	}
	store, err := state.Open(dir, memory)
	if errors.Is(err, state.ErrLocked) {
		err = Mistake(fmt.Errorf("%w; name that process with --server, or stop it", err))
	}
	if err != nil {
		return nil, err
	}
	return store.Close, nil
}

// discardIfRemoved deletes the folder of a closed slot whose topology was removed with its data.
func (s *slot) discardIfRemoved() {
	if s.task == nil || !s.task.Removed("") {
		return
	}
	if err := os.RemoveAll(filepath.Join(s.resources.Dir, s.name)); err != nil {
		s.log.Warn("cannot delete its state folder", "error", err)
	}
}

// ResyncStopped is Resync for the one file in options, whose topology is not running. It runs that for as long as it takes.
func ResyncStopped(ctx context.Context, options RunOptions, target api.Target, dryRun bool) (answer api.Outcomes, err error) {
	dir := stateDir(options.Dir, target.Topology)
	if _, err := os.Stat(dir); err != nil {
		return answer, Mistake(fmt.Errorf("%s is not running at the --server address, and has no state in %s; name its process with --server, or its folder with --state", target.Topology, options.Dir))
	}
	if dryRun {
		return answer, Mistake(fmt.Errorf("%s is not running; `millrace verify %s` shows what differs", target.Topology, options.Files[0]))
	}
	options.Once = true
	r, err := NewRunner(ctx, options)
	if err != nil {
		return answer, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	s := r.slots[0]
	if s.recopy = true; s.views == nil {
		return answer, Mistake(fmt.Errorf("%s has no sink; for an index, use `millrace verify --repair`", target.Topology))
	}
	if err := r.openViews(ctx, s); err != nil {
		return answer, err
	}
	answer.Topology = target.Topology
	err = runFor(ctx, s.task.Run, s.task.Report, func(ctx context.Context) (err error) {
		answer.Sinks, err = r.keeperOf(s).resync(ctx, target.Includes)
		return err
	})
	return answer, errors.Join(err, ctx.Err())
}
