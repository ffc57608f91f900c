package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"millrace/client"
	"millrace/connectors"
	"millrace/internal/state"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/workers/pipeline"
)

// slot is one topology's place in a Runner. It has views, a service, or both.
type slot struct {
	name, owner string
	source      topology.Source
	// bundle is the digest of what was applied, or empty for a topology that is the process's for life.
	bundle     string
	resources  Resources
	resnapshot bool
	// recopy has its databases' tables copied again, which was last asked for at recopiedAt.
	recopy     bool
	recopiedAt time.Time
	// amidDDL says that it follows DDL, of which more may be under way.
	amidDDL bool
	// first says that the process ends if it cannot start, and fallback is what to run instead if so.
	first    bool
	fallback *topology.Source
	log      *slog.Logger

	// views is nil without any. Once it has succeeded, job and task are set.
	views   *opening
	job     *Job
	task    *pipeline.Task
	service *serviceRun

	flow    atomic.Pointer[namedFlow]
	failure atomic.Pointer[failure]
	// life ends at end, and ended is closed once all of it has. outcome is set before settled is closed too.
	life           context.Context
	end            context.CancelCauseFunc
	ended, settled chan struct{}
	outcome        error
	requests       sync.WaitGroup
}

// failure is why a part of a topology has ended.
type failure struct {
	error
	at      time.Time
	opening bool
}

func (s *slot) fail(err error, opening bool) {
	s.failure.CompareAndSwap(nil, &failure{err, time.Now(), opening})
}

// newSlot gives it its share of the memory, as one of some topologies.
func (r *Runner) newSlot(name string, source topology.Source, among int) *slot {
	s := &slot{name: name, source: source, resnapshot: r.options.Resnapshot, log: r.options.Log.With("topology", name), ended: make(chan struct{}), settled: make(chan struct{})}
	s.resources = Resources{Dir: r.options.Dir, Memory: r.options.Memory / int64(among)}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *slot) stop() { s.end(errors.New(s.name + " is being stopped")) }

func hasWorkFor(t *topology.Topology, role string) bool {
	return role == "" || role == IndexRole && len(t.Indexes) > 0 || role == GatewayRole && len(declaredTables(t)) > 0
}

// prepare reads the topology, and connects to nothing.
func (r *Runner) prepare(s *slot) error {
	role := r.options.Role
	t, mistakes := s.source.Parse(os.LookupEnv)
	if s.flow.Load() == nil {
		s.setFlow(client.Flow{Notify: t.Notify})
	}
	if mistakes != nil && role != "" {
		return Mistake(mistakes)
	}
	if t.Owner != "" {
		s.owner = t.Owner
	}
	for _, place := range t.Notify {
		if _, err := topology.ExpandURL(place.URL, os.LookupEnv); err != nil && r.own != nil {
			return Mistake(fmt.Errorf("%s: notify: %w", s.source.File, err))
		}
	}
	// The views report a file's mistakes, together with those in its SQL.
	hasService := mistakes == nil && len(declaredTables(t)) > 0 && !r.options.replayOnly
	switch {
	case !hasWorkFor(t, role):
		return Mistake(fmt.Errorf("%s has nothing for the role %s; declare HBase tables and their indexes, or use `millrace run`", s.source.File, role))
	case hasService:
		if err := r.prepareService(s, t); err != nil {
			return err
		}
	}
	if role == "" && (!hasService || len(t.Sinks) > 0) {
		s.views = newOpening()
	} else {
		s.setFlow(FlowOf(t, nil))
	}
	return nil
}

func (r *Runner) prepareService(s *slot, t *topology.Topology) error {
	if r.options.Exposed && r.options.Token == "" {
		if err := needsTokens(t, r.options.Role); err != nil {
			return err
		}
	}
	service, err := OpenService(t, s.log)
	if err != nil {
		return err
	}
	if s.service, err = newServiceRun(service, r.options.Role, r.gateway); err != nil {
		return errors.Join(err, service.Close())
	}
	return nil
}

// runSlot returns once the slot is stopped, or all of it has ended. A part that stops leaves the other
// running, but one that cannot start ends it.
func (r *Runner) runSlot(s *slot) error {
	defer close(s.ended)
	var parts []func() error
	add := func(open, run func() error) {
		parts = append(parts, func() error {
			if err := open(); err != nil {
				defer s.stop()
				if s.life.Err() != nil {
					return nil
				}
				s.fail(err, true)
				return err
			}
			err := run()
			if err != nil {
				s.fail(err, false)
			}
			// Unless the process ends with it, no one else would say so.
			if err != nil && (len(parts) > 1 || s.bundle != "" || len(r.Reports()) > 1) {
				err = within(s.name, err)
				s.log.Error("topology has stopped", "error", err)
			}
			return err
		})
	}
	if s.views != nil {
		add(func() error { return r.openViews(s.life, s) }, func() error { return r.runViews(s.life, s) })
	}
	if s.service != nil {
		add(func() error { return s.service.open(s.life, r.options.Once) }, func() error {
			if r.options.Once {
				return s.service.runOnce(s.life)
			}
			return s.service.run(s.life, r.options.Role == IndexRole)
		})
	}
	return sideBySide(parts)
}

// close releases its state and connectors. It must have ended, with no request under way.
func (s *slot) close() (err error) {
	if s.stop(); s.task != nil {
		err = errors.Join(s.job.Close(), s.task.Close())
	}
	if s.service != nil {
		err = errors.Join(err, s.service.close())
	}
	return err
}

func (r *Runner) reportOf(s *slot) status.Report {
	report := status.Report{Topology: s.name, Sources: []status.Source{}, Sinks: []status.Sink{}}
	if s.views != nil {
		c := s.views.condition()
		if report.State, report.Error, report.Kind = c.State, c.Error, c.Kind; c.State == status.Live {
			report = s.task.Report()
		}
	}
	if s.service != nil {
		s.service.describe(&report)
	}
	if failed := s.failure.Load(); failed != nil && report.State != status.Stopped {
		report.State, report.Error, report.Kind = status.Stopped, failed.Error(), connectors.FailureOf(failed.error)
	}
	report.Owner, report.Process = s.owner, r.vitals.Read()
	return report
}

// openViews waits for the sources, without whose schemas there is no plan. It does not wait for sinks.
func (r *Runner) openViews(ctx context.Context, s *slot) error {
	return s.views.attempt(ctx, r.options.Once, s.log, func() error {
		job, err := s.checked(ctx)
		if s.amidDDL && IsMistake(err) {
			job, err = withinGrace(ctx, func() (*Job, error) { return s.checked(ctx) })
		}
		if err != nil {
			return err
		}
		task, err := pipeline.Open(ctx, pipeline.Config{
			Name: s.name, Owner: s.owner, Plan: job.Planned.Plan, Sources: job.sources, Lookups: job.lookups, Sinks: job.Sinks,
			Dir: stateDir(r.options.Dir, s.name), Memory: s.resources.Memory * 3 / 8,
			OutboxLimit: r.options.OutboxLimit, Resnapshot: s.resnapshot, Recopy: s.recopy, ReplayOnly: r.options.replayOnly, Log: s.log,
			Altered: func(ctx context.Context) error { return r.review(ctx, s, job) },
		})
		if errors.Is(err, state.ErrLocked) {
			err = Mistake(fmt.Errorf("%w; stop that process first, or see it with `millrace status`", err))
		}
		if err != nil {
			return errors.Join(err, job.Close())
		}
		s.job, s.task = job, task
		s.setFlow(FlowOf(job.Topology, job.Planned))
		s.log.Info("started", "tables", len(job.Planned.Plan.Tables), "sinks", len(job.Sinks))
		return nil
	})
}

func stateDir(root, topology string) string { return filepath.Join(root, topology, "state") }

func (s *slot) checked(ctx context.Context) (*Job, error) {
	job, err := Prepare(ctx, s.source, s.resources)
	if err != nil {
		return nil, err
	}
	notes, _, err := job.Check(ctx)
	if err != nil {
		return nil, errors.Join(err, job.Close())
	}
	for _, note := range notes {
		s.log.Info(note)
	}
	for _, warning := range job.Planned.Warnings {
		s.log.Warn(warning)
	}
	return job, nil
}

func (r *Runner) runViews(ctx context.Context, s *slot) error {
	if !r.options.Once {
		return s.keeper().run(ctx)
	}
	return runFor(ctx, s.task.Run, s.task.Report, func(ctx context.Context) error { return s.task.Wait(ctx, everySink) })
}
