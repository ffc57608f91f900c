// Package alert turns conditions into incidents, and tells each one's owner once that it began and once that it ended.
package alert

import (
	"log/slog"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
)

const (
	// settling is how long a condition must be gone to be over, so that one that wavers is one incident.
	settling = 10 * time.Second
	// unsureFor is how long a topology that is loading again may keep its incidents open.
	unsureFor = 15 * time.Minute
)

// Service keeps alerts and silences.
type Service struct {
	DB  *store.DB
	Now func() time.Time
	// Lookup gives the variables in places' URLs.
	Lookup func(string) (string, bool)
	// PublicURL is where people reach the console, or empty.
	PublicURL string
	Log       *slog.Logger
}

// Observation is a topology's conditions at one moment.
type Observation struct {
	Topology, Owner string
	Alarms          []status.Alarm
	Findings        []client.Finding
	// Final says that they will not pass by themselves, so there is nothing to wait for.
	Final bool
	// Unsure says that the lack of one proves nothing yet, as just after a restart.
	Unsure bool
	// Unjudged says the same of reports' thresholds alone.
	Unjudged bool
	// Notify returns the topology's own places.
	Notify func() ([]client.Notify, error)
}

// findingsOf gives a report's threshold none, since whatever ails the topology is not its cause.
func (seen Observation) findingsOf(alarm status.Alarm) []client.Finding {
	if alarm.Name == status.ThresholdCrossed {
		return []client.Finding{}
	}
	return seen.Findings
}

type incident struct {
	id                int64
	name, part        string
	since, clearSince time.Time
}

// openIncidents leaves out those that were announced.
func openIncidents(tx store.Session, topology string) ([]incident, error) {
	return store.List(tx, "SELECT id, name, part, since, clear_since FROM alerts WHERE topology = ? AND resolved_at = 0 AND name <> ?", store.Args{topology, status.CanaryFailed},
		func(i *incident) []any {
			return []any{&i.id, &i.name, &i.part, store.Time(&i.since), store.Time(&i.clearSince)}
		})
}

// Observe opens, updates and resolves a topology's incidents, and reports whether any is left open.
// The caller holds the topology's lock.
func (s *Service) Observe(tx store.Session, seen Observation) (open bool, _ error) {
	incidents, err := openIncidents(tx, seen.Topology)
	if err != nil {
		return false, err
	}
	now, fresh := s.Now(), slices.Clone(seen.Alarms)
	for _, known := range incidents {
		at := slices.IndexFunc(fresh, func(a status.Alarm) bool { return a.Name == known.name && a.Part == known.part })
		switch clear := now.Sub(known.clearSince); {
		case at >= 0:
			err = tx.Exec("UPDATE alerts SET summary = ?, findings = ?, clear_since = 0 WHERE id = ?", fresh[at].Summary, store.JSON(seen.findingsOf(fresh[at])), known.id)
			if open, fresh = true, slices.Delete(fresh, at, at+1); err == nil {
				err = s.address(tx, seen, known)
			}
		case known.clearSince.IsZero():
			open, err = true, tx.Exec("UPDATE alerts SET clear_since = ? WHERE id = ?", store.Millis(now), known.id)
		case clear < settling, (seen.Unsure || seen.Unjudged && known.name == status.ThresholdCrossed) && clear < unsureFor:
			open = true
		default:
			err = s.resolve(tx, known.id)
		}
		if err != nil {
			return false, err
		}
	}
	if len(fresh) > 0 {
		open, err = true, s.open(tx, seen, fresh)
	}
	if err == nil && seen.Final {
		err = tx.Exec("UPDATE deliveries SET due_at = ? WHERE told = ? AND failures = 0 AND due_at > ? AND alert IN (SELECT id FROM alerts WHERE topology = ? AND resolved_at = 0 AND acked_by = '')",
			store.Millis(now), toldNothing, store.Millis(now), seen.Topology)
	}
	return open, err
}

func (s *Service) open(tx store.Session, seen Observation, alarms []status.Alarm) error {
	now := s.Now()
	for _, alarm := range alarms {
		id, err := tx.Insert("INSERT INTO alerts (topology, name, part, owner, summary, findings, since, clear_since, resolved_at, acked_by) VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0, '')",
			seen.Topology, alarm.Name, alarm.Part, seen.Owner, alarm.Summary, store.JSON(seen.findingsOf(alarm)), store.Millis(now))
		if err == nil {
			err = s.address(tx, seen, incident{id: id, since: now})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// address gives an incident that no one has been told of a delivery for each of its places as they are now.
func (s *Service) address(tx store.Session, seen Observation, i incident) error {
	had, err := store.List(tx, "SELECT id, notify, told FROM deliveries WHERE alert = ?", store.Args{i.id}, func(d *delivery) []any { return []any{&d.id, store.JSON(&d.place), &d.told} })
	if err != nil || slices.ContainsFunc(had, func(d delivery) bool { return d.told != toldNothing }) {
		return err
	}
	places, err := seen.Notify()
	if err == nil && len(places) == 0 {
		places, err = access.NotifyOf(tx, seen.Owner)
	}
	for _, d := range had {
		if at := slices.Index(places, d.place); at >= 0 {
			places = slices.Delete(places, at, at+1)
		} else if err == nil {
			err = tx.Exec("DELETE FROM deliveries WHERE id = ?", d.id)
		}
	}
	for _, place := range places {
		if due := i.since.Add(time.Duration(place.AfterSeconds * float64(time.Second))); err == nil {
			err = tx.Exec("INSERT INTO deliveries (alert, notify, told, failures, error, due_at, leased_until) VALUES (?, ?, ?, 0, '', ?, 0)", i.id, store.JSON(place), toldNothing, store.Millis(due))
		}
	}
	return err
}

func (s *Service) resolve(tx store.Session, id int64) error {
	now := store.Millis(s.Now())
	if err := tx.Exec("UPDATE alerts SET resolved_at = ? WHERE id = ?", now, id); err != nil {
		return err
	}
	return tx.Exec("UPDATE deliveries SET due_at = ? WHERE alert = ?", now, id)
}

// ResolveAll ends the incidents of a topology that is no more.
func (s *Service) ResolveAll(tx store.Session, topology string) error {
	incidents, err := openIncidents(tx, topology)
	for i := 0; i < len(incidents) && err == nil; i++ {
		err = s.resolve(tx, incidents[i].id)
	}
	return err
}
