package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/client"
	"millrace/connectors"
	"millrace/internal/state"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/workers/capture"
	"millrace/workers/pipeline"
)

// slot is the place in a Runner of one topology, or one task. It has views, a service, both, or a capture.
type slot struct {
	id, name, owner string
	source          topology.Source
	// duty has no digest for a topology that is the process's for life.
	duty       duty
	madeAt     time.Time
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
	capture *capture.Task

	// In a fleet, tenure is set with task. fence is 0 until it has one, which is to be higher than above.
	tenure  *tenure
	fence   atomic.Uint64
	above   connectors.Fence
	leaving atomic.Bool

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
func (r *Runner) newSlot(d duty, source topology.Source, among int) *slot {
	s := &slot{
		id: d.ID, name: d.Name, owner: d.Owner, duty: d, madeAt: time.Now(), source: source, resnapshot: r.options.Resnapshot,
		log: r.options.Log.With("topology", d.Name), ended: make(chan struct{}), settled: make(chan struct{}),
	}
	s.resources = Resources{Dir: r.options.Dir, Memory: r.options.Memory / int64(among)}
	if d.task != "" {
		s.resources, s.log = Resources{Dir: taskDir(r.options.Dir, d.task), Memory: d.Memory, crew: r.crew, task: d.task}, s.log.With("task", d.task)
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *slot) stop() { s.end(errors.New(s.name + " is being stopped")) }

func hasWorkFor(t *topology.Topology, role string) bool {
	return role == "" || role == PipelineRole && t.HasViews() || role == IndexRole && len(t.Indexes) > 0 || role == GatewayRole && len(declaredTables(t)) > 0
}

// prepare reads the topology, and connects to nothing.
func (r *Runner) prepare(s *slot) error {
	role := r.options.Role
	if role == CaptureRole {
		s.setFlow(client.Flow{})
		return r.prepareCapture(s)
	}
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
	hasService := mistakes == nil && len(declaredTables(t)) > 0 && !r.options.replayOnly && role != PipelineRole
	switch {
	case !hasWorkFor(t, role):
		return Mistake(fmt.Errorf("%s has nothing for the role %s; declare HBase tables and their indexes, or use `millrace run`", s.source.File, role))
	case hasService:
		if err := r.prepareService(s, t); err != nil {
			return err
		}
	}
	if role == PipelineRole || role == "" && (!hasService || t.HasViews()) {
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
			if err := connectors.Contained(open); err != nil {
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
			if err != nil && (len(parts) > 1 || s.duty.digest != "" || len(r.Reports()) > 1) {
				err = within(s.name, err)
				s.log.Error("topology has stopped", "error", err)
			}
			return err
		})
	}
	if s.views != nil {
		add(func() error { return r.openViews(s.life, s) }, func() error { return r.runViews(s.life, s) })
	}
	if s.capture != nil {
		parts = append(parts, s.runCapture)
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
	if s.capture != nil {
		err = s.closeCapture()
	}
	return err
}

func (r *Runner) reportOf(s *slot) status.Report {
	report := status.Report{Topology: s.name, Sources: []status.Source{}, Sinks: []status.Sink{}}
	if s.views != nil {
		c := s.views.condition()
		if report.State, report.Error, report.Kind = c.State, c.Error, c.Kind; c.State == status.Live {
			report = s.task.Report()
			s.job.addVerdicts(report.LiveReports)
		}
	}
	if s.service != nil {
		s.service.describe(&report)
	}
	if s.capture != nil {
		s.describeCapture(&report)
	}
	if s.duty.task != "" {
		report.Task = r.describeTask(s)
	}
	if failed := s.failure.Load(); failed != nil && report.State != status.Stopped {
		report.State, report.Error, report.Kind = status.Stopped, failed.Error(), connectors.FailureOf(failed.error)
	}
	report.Owner, report.Version, report.Process = s.owner, s.duty.Version, r.vitals.Read()
	return report
}

// openViews waits for the sources, without whose schemas there is no plan. It does not wait for sinks.
func (r *Runner) openViews(ctx context.Context, s *slot) error {
	return s.views.attempt(ctx, r.options.Once, s.log, func() error {
		var job *Job
		err := r.crew.inTurn(ctx, func() (err error) {
			job, err = s.checked(ctx)
			return err
		})
		if s.amidDDL && IsMistake(err) {
			job, err = withinGrace(ctx, func() (*Job, error) { return s.checked(ctx) })
		}
		if !r.options.Once {
			err = awaiting(err)
		}
		if err != nil {
			return err
		}
		config := pipeline.Config{
			Name: s.name, Owner: s.owner, Plan: job.plan, Sources: job.sources, Lookups: job.lookups, Sinks: slices.Concat(job.Sinks, job.senders),
			Dir: s.stateDir(), Memory: s.resources.Memory * 3 / 8, Exchanges: job.receivers, Reports: job.keptReports(),
			OutboxLimit: r.options.OutboxLimit, Resnapshot: s.resnapshot, Recopy: s.recopy, ReplayOnly: r.options.replayOnly, Log: s.log,
			Altered: func(ctx context.Context) error { return r.review(ctx, s, job) },
		}
		var held *tenure
		if r.crew != nil {
			if held, err = r.takeOver(ctx, s, job); err != nil {
				return errors.Join(err, job.Close())
			}
			config.Fence, config.Origins = held.lease.Fence(), held.origins()
		}
		task, err := pipeline.Open(ctx, config)
		if errors.Is(err, state.ErrLocked) {
			err = Mistake(fmt.Errorf("%w; stop that process first, or see it with `millrace status`", err))
		}
		if err != nil {
			return errors.Join(err, job.Close())
		}
		s.job, s.task, s.tenure = job, task, held
		s.setFlow(FlowOf(job.Topology, job.Planned))
		s.log.Info("started", "tables", len(job.plan.Tables), "sinks", len(job.Sinks))
		return nil
	})
}

func stateDir(root, topology string) string { return filepath.Join(root, topology, "state") }

func (s *slot) stateDir() string { return stateDir(s.resources.Dir, s.name) }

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
	if r.crew != nil {
		return r.runTask(ctx, s)
	}
	if !r.options.Once {
		return r.keeperOf(s).run(ctx)
	}
	return runFor(ctx, s.task.Run, s.task.Report, func(ctx context.Context) error { return s.task.Wait(ctx, everySink) })
}
