// Package health takes workers' heartbeats, and says how each topology is doing and why.
package health

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"millrace/catalog/alert"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
)

const (
	// keep is how long readings and restarts are kept.
	keep = 24 * time.Hour
	// A worker is silent once it has missed missable heartbeats, and for at least leastPatience.
	missable      = 4
	leastPatience = 15 * time.Second
	maxRestarts   = 100
)

// Service keeps the topologies' health.
type Service struct {
	DB     *store.DB
	Alerts *alert.Service
	Now    func() time.Time
	// OnRun is told when a topology's run starts, changes or ends.
	OnRun func(Run)

	// watchedAt is when Watch last succeeded, and watchingSince when it last began to, in milliseconds.
	watchedAt, watchingSince atomic.Int64
	// watched is about how many topologies there are.
	watched atomic.Int64
}

// Run is an event in the life of a topology's process.
type Run struct {
	Topology, Owner string
	Flow            client.Flow
	// Event is one of OpenLineage's. ID is the same for all of one run.
	Event, ID string
	At        time.Time
}

// topology is one row.
type topology struct {
	name, owner string
	record
}

// record is a stored format.
type record struct {
	// Version is that which is applied, or 0.
	Version  int       `json:"version,omitempty"`
	Workers  []worker  `json:"workers,omitempty"`
	Restarts []restart `json:"restarts,omitempty"`
	fleet
	// Withdrawn says that it was removed, and so is to be forgotten once its workers have left.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Alarmed says that it has open alerts.
	Alarmed   bool      `json:"alarmed,omitempty"`
	SampledAt time.Time `json:"sampled_at,omitzero"`
	Activity  Activity  `json:"activity,omitzero"`
}

// worker is one start of a process, and what it last said. All times but StartedAt are the catalog's.
type worker struct {
	client.Worker
	FirstAt      time.Time     `json:"first_at"`
	EverySeconds float64       `json:"every_seconds"`
	FlowDigest   string        `json:"flow_digest,omitempty"`
	Report       status.Report `json:"report"`
}

type restart struct {
	At    time.Time `json:"at"`
	Error string    `json:"error,omitempty"`
	// Unopened says that the run before it failed to start, as on a mistake in its file.
	Unopened bool `json:"unopened,omitempty"`
	// Tasks are those that a fleet's worker had, and Process names that start of it.
	Tasks   []string `json:"tasks,omitempty"`
	Process string   `json:"process,omitempty"`
}

func (w worker) failed() bool    { return w.Report.State == status.Stopped }
func (w worker) reporting() bool { return !w.Left && !w.Silent }

func (w worker) patience() time.Duration {
	return max(leastPatience, time.Duration(missable*w.EverySeconds*float64(time.Second)))
}

// process tells one start of a worker from all others.
func process(w client.Worker) string { return fmt.Sprint(w.Name, "@", w.StartedAt.UnixNano()) }

func (w *worker) noteSilence(now, listeningSince time.Time) {
	w.Silent = w.Silent || !w.Left && now.Sub(w.ReportedAt) > w.patience() && now.Sub(listeningSince) > w.patience()
}

// everyone returns the workers, and a fleet's once for each of their tasks.
func (r *record) everyone() []worker {
	all := slices.Clone(r.Workers)
	for _, t := range r.tasks() {
		if t.Name != "" && t.Report.Task.Unplaced == "" {
			all = append(all, t.worker)
		}
	}
	return all
}

// replaces reports whether w has come in place of old.
func (w worker) replaces(old worker) bool {
	if w.Role != old.Role || !w.FirstAt.After(old.FirstAt) {
		return false
	}
	return w.Name == old.Name || !w.FirstAt.Before(old.ReportedAt) && (!old.reporting() || old.failed())
}

// age brings the record up to now. Silence counts only from listeningSince, so that the catalog's own
// outage is not taken for the workers'.
func (r *record) age(now, listeningSince time.Time) {
	for i := range r.Workers {
		r.Workers[i].noteSilence(now, listeningSince)
	}
	r.ageTasks(now, listeningSince)
	all, someReport := slices.Clone(r.Workers), slices.ContainsFunc(r.Workers, worker.reporting)
	r.Workers = slices.DeleteFunc(r.Workers, func(old worker) bool {
		at := slices.IndexFunc(all, func(w worker) bool { return w.replaces(old) })
		if at >= 0 && !old.Left {
			r.Restarts = append(r.Restarts, restart{At: all[at].FirstAt, Error: old.Report.Error, Unopened: old.failed() && len(old.Report.Sources)+len(old.Report.Indexes) == 0})
		}
		return at >= 0 || someReport && (old.Left || now.Sub(old.ReportedAt) > keep)
	})
	if slices.ContainsFunc(r.Workers, func(w worker) bool { return w.Role == "" && w.reporting() && w.Report.State == status.Live }) {
		// Views run in one process, so another that has failed was a second start, or has been taken over from.
		r.Workers = slices.DeleteFunc(r.Workers, func(w worker) bool { return w.Role == "" && w.failed() })
		r.Restarts = slices.DeleteFunc(r.Restarts, func(one restart) bool { return one.Unopened })
	}
	slices.SortFunc(r.Restarts, func(a, b restart) int { return a.At.Compare(b.At) })
	r.Restarts = slices.DeleteFunc(r.Restarts[max(len(r.Restarts)-maxRestarts, 0):], func(one restart) bool { return now.Sub(one.At) > keep })
}

// listeningSince is since when this process could have heard workers.
func (s *Service) listeningSince(now time.Time) time.Time {
	if now.Sub(time.UnixMilli(s.watchedAt.Load())) > leastPatience/2 {
		return now
	}
	return time.UnixMilli(s.watchingSince.Load())
}

// ageForReader is age for what is only shown. A catalog that has never watched is being read from its
// file, with no process left to hear anyone.
func (s *Service) ageForReader(t *topology) {
	now := s.Now()
	if s.watchedAt.Load() == 0 {
		t.age(now, time.Time{})
	} else {
		t.age(now, s.listeningSince(now))
	}
}

// load returns nil if there is no such topology. In a transaction it locks the row.
func load(s store.Session, name string) (*topology, error) {
	t := &topology{name: name}
	found, err := s.Scan("SELECT owner, record FROM topologies WHERE name = ?"+s.ForUpdate, store.Args{name}, &t.owner, store.JSON(&t.record))
	if !found {
		return nil, err
	}
	return t, nil
}

// current is load for a topology that must exist, as it is now.
func (s *Service) current(in store.Session, name string) (*topology, error) {
	t, err := load(in, name)
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, web.Problemf(http.StatusNotFound, "the catalog knows no topology %q; `millrace status` lists them", name)
	}
	s.ageForReader(t)
	return t, nil
}

// recheck is how often a topology with open alerts is looked at, if no heartbeat comes.
const recheck = 2 * time.Second

// settle works out how a topology is doing, and stores that with its alerts and its readings.
func (s *Service) settle(tx store.Session, t *topology) (err error) {
	now := s.Now()
	t.age(now, s.listeningSince(now))
	verdict := t.assess(now)
	t.observe(verdict, now)
	if t.Alarmed || len(verdict.alarms)+len(verdict.crossings) > 0 {
		t.Alarmed, err = s.Alerts.Observe(tx, alert.Observation{
			Topology: t.name, Owner: t.owner, Alarms: slices.Concat(verdict.alarms, verdict.crossings), Findings: verdict.findings,
			Unjudged: verdict.unjudged, Final: verdict.final, Unsure: verdict.Health == client.Loading || verdict.Health == client.Idle,
			Notify: func() ([]client.Notify, error) {
				flow, err := flowOf(tx, t.name)
				return flow.Notify, err
			},
		})
	}
	if err == nil {
		err = t.sample(tx, verdict, now)
	}
	if err != nil {
		return err
	}
	due := int64(math.MaxInt64)
	if t.Alarmed || t.inFlux() {
		due = store.Millis(now.Add(recheck))
	}
	for _, w := range t.everyone() {
		if w.reporting() {
			due = min(due, max(store.Millis(w.ReportedAt.Add(w.patience())), store.Millis(now)+1))
		}
	}
	return tx.Exec("UPDATE topologies SET owner = ?, severity = ?, slack = ?, due_at = ?, summary = ?, record = ? WHERE name = ?",
		t.owner, severityOf(verdict.Health), verdict.slack(), due, store.JSON(verdict.Summary), store.JSON(t.record), t.name)
}

// Watch notices the workers that have fallen silent, and ends the alerts that are over. It is to be
// called about every second, by one goroutine.
func (s *Service) Watch(ctx context.Context) error {
	now := s.Now()
	s.watchingSince.Store(s.listeningSince(now).UnixMilli())
	var count int64
	if _, err := s.DB.Read(ctx).Scan("SELECT COUNT(*) FROM topologies", nil, &count); err != nil {
		return err
	}
	s.watched.Store(count)
	names, err := store.Values[string](s.DB.Read(ctx), "SELECT name FROM topologies WHERE due_at <= ? ORDER BY due_at LIMIT 1000", store.Millis(now))
	slices.Sort(names)
	for some := range slices.Chunk(names, 100) {
		if err != nil {
			break
		}
		err = s.DB.WriteRows(ctx, func(tx store.Session) error {
			for _, name := range some {
				t, err := load(tx, name)
				if t != nil {
					err = s.settle(tx, t)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err == nil {
		// A call that has hung thus counts as a gap.
		s.watchedAt.Store(now.UnixMilli())
	}
	return err
}
