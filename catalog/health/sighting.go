package health

import (
	"cmp"
	"slices"
	"time"

	"millrace/catalog/alert"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
)

// Outlook is what is to be expected of a trouble.
type Outlook int

// The outlooks.
const (
	// Unsure may pass by itself, Mending is seen to, and Final will not.
	Unsure Outlook = iota
	Mending
	Final
)

// Trouble is something that is wrong with a version as it runs.
type Trouble struct {
	// Kind and Part, which is empty for the whole topology, stay the same while it lasts.
	Kind, Part string
	// Summary says what is so, and quotes no error. Unless it is Final, "and has been for a minute" may follow it.
	Summary, Error string
	Outlook        Outlook
}

// Key tells it from others.
func (t Trouble) Key() string { return t.Kind + " " + t.Part }

// Sighting is how one version of a topology is doing.
type Sighting struct {
	// Running says that some worker reports it, and Loading that some part is not live yet.
	Running, Loading bool
	Troubles         []Trouble
	// Restarts counts those after a crash, the last of which was at RestartedAt.
	Restarts    int
	RestartedAt time.Time
}

// Sight goes by the reports of a version, or with 0 of any, and counts the restarts since some time.
func (s *Service) Sight(in store.Session, name string, version int, since time.Time) (seen Sighting, _ error) {
	t, err := s.current(in, name)
	if err != nil {
		return seen, err
	}
	for _, one := range t.Restarts {
		if one.At.After(since) {
			seen.Restarts, seen.RestartedAt = seen.Restarts+1, one.At
		}
	}
	for _, w := range t.everyone() {
		switch current := version == 0 || w.Report.Version == version; {
		case w.Left:
		case w.Silent && (!current || !w.failed()):
			// The version may have ended the process before its first report.
			seen.Troubles = append(seen.Troubles, Trouble{Kind: "silent", Part: "worker:" + w.Name, Summary: "worker " + w.Name + " is silent"})
		case !current:
			seen.Troubles = append(seen.Troubles, Trouble{Kind: "untaken", Summary: "worker " + w.Name + " is running another version", Outlook: Mending})
		default:
			seen.Running = true
			seen.add(w.Report)
		}
	}
	for _, one := range t.shownTasks() {
		if seen.Loading = seen.Loading || one.vacant(); one.vacant() && one.Overdue {
			seen.Troubles = append(seen.Troubles, Trouble{Kind: "vacant", Part: "task:" + one.name(), Summary: "task " + one.name() + " is without a worker", Error: one.whyUnplaced()})
		}
	}
	// Several tasks may have one trouble.
	slices.SortStableFunc(seen.Troubles, func(a, b Trouble) int {
		return cmp.Or(cmp.Compare(a.Key(), b.Key()), cmp.Compare(b.Outlook, a.Outlook))
	})
	seen.Troubles = slices.CompactFunc(seen.Troubles, func(a, b Trouble) bool { return a.Key() == b.Key() })
	return seen, nil
}

func (seen *Sighting) add(r status.Report) {
	note := func(kind, part, summary, failure string, outlook Outlook) {
		seen.Troubles = append(seen.Troubles, Trouble{kind, part, summary, failure, outlook})
	}
	condition := func(part, label string, c status.Condition, stalled bool) {
		switch seen.Loading = seen.Loading || healthOf(c) == client.Loading; {
		case c.State == status.Stopped:
			note("failing", part, label+" has stopped", c.Error, Final)
		case c.Error != "":
			note("failing", part, label+" is failing", c.Error, Unsure)
		case stalled:
			note("failing", part, label+" is making no progress", "", Unsure)
		}
	}
	behind := func(part, label string, state status.State, late bool, catchUp *float64) {
		switch {
		case !late || state != status.Live || r.State != status.Live:
		case catchUp != nil:
			note("behind", part, label+" is behind its freshness", "", Mending)
		default:
			note("behind", part, label+" is behind its freshness", "", Unsure)
		}
	}
	switch {
	case r.State == status.Stopped && r.Task != nil && r.Kind == status.TakenOver:
		// A fleet starts such a task again.
		note("fenced", "", r.Task.Label()+" is fenced off", r.Error, Unsure)
		return
	case r.State == status.Stopped && len(r.Sources)+len(r.Indexes) == 0:
		note("stopped", "", "it could not start", r.Error, Final)
		return
	case r.State == status.Stopped:
		note("stopped", "", "it has stopped", r.Error, Final)
		return
	case r.State == status.Retrying:
		note("starting", "", "it is unable to start", r.Error, Unsure)
	default:
		seen.Loading = seen.Loading || healthOf(status.Condition{State: r.State}) == client.Loading
	}
	for _, s := range r.Sources {
		condition(s.Part(), "source "+s.Name, s.Condition, s.Stalled)
	}
	for _, s := range r.Sinks {
		condition(s.Part(), "sink "+s.Name, s.Condition, s.Stalled)
		if behind(s.Part(), "sink "+s.Name, s.State, s.LagSeconds > s.FreshnessSeconds, s.CatchUpSeconds); s.Held != nil {
			note("held", s.Part(), "the resync of sink "+s.Name+" is held by max_delete", "", Unsure)
		}
	}
	for _, x := range r.Indexes {
		condition(x.Part(), "index "+x.Name, x.Condition, x.Stalled)
		behind(x.Part(), "index "+x.Name, x.State, x.LagSeconds > x.FreshnessSeconds, x.CatchUpSeconds)
	}
}

// Announce tells a topology's owner at once of something that has happened to it.
func (s *Service) Announce(tx store.Session, name string, alarm status.Alarm, finding client.Finding) error {
	t, err := s.current(tx, name)
	if err != nil {
		return err
	}
	return s.Alerts.Announce(tx, alert.Observation{
		Topology: name, Owner: t.owner, Alarms: []status.Alarm{alarm}, Findings: []client.Finding{finding},
		Notify: func() ([]client.Notify, error) {
			flow, err := flowOf(tx, name)
			return flow.Notify, err
		},
	})
}
