package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/rollup"
	"millrace/internal/row"
	"millrace/internal/state"
)

// Report is a roll-up whose minutes the task keeps. They are in its state, so they are committed with the
// positions that they came from, and move with its checkpoints.
type Report struct {
	Name string
	// Parts are views of the plan whose first column is the minute.
	Parts []*plan.View
	// Horizons say when a minute is closed for good. A report on tables has none.
	Horizons []plan.Horizon
	// A minute is complete Lateness after its end, once later rows have come or none has for Quiet.
	Retention, Lateness, Quiet, Freshness time.Duration
}

const (
	historyPrefix = "history:"
	// historyMarks has one item, the JSON of a historyBook.
	historyMarks   = "histories"
	historyVersion = 1
)

// historyBook is a stored format. Marks is by the name of the set.
type historyBook struct {
	Version int                    `json:"version"`
	Marks   map[string]historyMark `json:"marks"`
}

type historyMark struct {
	// Built says that the set follows its view.
	Built bool `json:"built"`
	// Since is the first minute that it has had a row of, or that in which it began, whichever is earlier.
	Since rollup.Minute `json:"since"`
	// Newest is the last that it has had a row of.
	Newest rollup.Minute `json:"newest,omitempty"`
	// The minutes before Sealed were closed when its streams were last read again, and take no more changes.
	Sealed rollup.Minute `json:"sealed,omitempty"`
}

// series is the set that holds the rows of one part of a report, each dated by its minute. It is for the state's goroutine.
type series struct {
	historyMark
	report *keptReport
	view   *plan.View
	name   string
	set    *state.Set
}

func (t *Task) openReports() {
	for _, config := range t.config.Reports {
		r := &keptReport{Report: config, feeds: t.feedsOf(config.Parts[0]), watermarks: map[*feed]sightedMark{}}
		for _, view := range config.Parts {
			name := historyPrefix + r.Name + ":" + view.ID
			if len(r.Horizons) == 0 {
				// A floor never falls, and these rows can be had again.
				name += ":" + r.Retention.String()
			}
			at := slices.IndexFunc(t.histories, func(h *series) bool { return h.name == name })
			if at < 0 {
				at, t.histories = len(t.histories), append(t.histories, &series{report: r, view: view, name: name, set: t.store.Set(name)})
			}
			r.parts = append(r.parts, t.histories[at])
		}
		t.reports = append(t.reports, r)
	}
}

// keeping adds to a view's Emit the histories that follow it.
func (t *Task) keeping(view *plan.View, emit engine.Emit) engine.Emit {
	at := slices.IndexFunc(t.histories, func(h *series) bool { return h.view == view })
	if at < 0 {
		return emit
	}
	return func(packed []byte, weight int64) error {
		if h := t.histories[at]; h.Built {
			h.add(packed, weight)
		}
		return emit(packed, weight)
	}
}

func (h *series) add(packed []byte, weight int64) {
	field, rest := row.Next(packed)
	if field == nil {
		return
	}
	minute := rollup.MinuteIn(field)
	if h.Since, h.Newest = min(h.Since, minute), max(h.Newest, minute); minute >= h.Sealed && !h.set.Expired(int64(minute)) {
		h.set.AddAt(int64(minute), packed[:len(packed)-len(rest)], rest, weight)
	}
}

// historySets names those that outlast a --resnapshot, as a sink's rows do.
func (t *Task) historySets() []string {
	names := []string{historyMarks}
	for _, h := range t.histories {
		names = append(names, h.name)
	}
	return names
}

// restoreHistories keeps each whole if its view goes on, and otherwise its closed minutes, which the topic may no longer have.
func (t *Task) restoreHistories(stored checkpoint, held plan.Inventory, rewound []string) error {
	t.kept = historyBook{Version: historyVersion}
	items := t.store.Set(historyMarks).Cursor()
	if items.Scan(); items.Next() {
		if err := json.Unmarshal(items.Item(), &t.kept); err != nil {
			return &state.DamagedError{Dir: t.config.Dir, Err: fmt.Errorf("its reports: %w", err)}
		}
	}
	if t.kept.Version != historyVersion {
		return fmt.Errorf("its reports have format %d and this millrace reads format %d; use the release that wrote them, or a later one", t.kept.Version, historyVersion)
	}
	wanted := t.historySets()
	t.store.Discard(func(name string) bool {
		return strings.HasPrefix(name, historyPrefix) && !slices.Contains(wanted, name)
	})
	err := items.Err()
	for _, h := range t.histories {
		mark, known := t.kept.Marks[h.name]
		switch h.historyMark = mark; {
		case mark.Built && held.Parts[h.view.ID] && !plan.Reads(h.view.Sources, rewound):
		case known && len(h.report.Horizons) > 0:
			h.Built, h.Sealed = false, max(h.Sealed, h.report.closedBefore(stored, t.config.Plan.Zone))
			err = errors.Join(err, t.pour(h, -1, h.openRows))
		default:
			h.set.Clear()
			h.historyMark = historyMark{Since: rollup.MinuteOf(time.Now(), t.config.Plan.Zone)}
		}
		h.set.Expire(int64(h.report.floor(time.Now(), t.config.Plan.Zone)))
	}
	return err
}

func (r *keptReport) floor(now time.Time, zone *time.Location) rollup.Minute {
	return rollup.MinuteOf(now.Add(-r.Retention), zone)
}

// closedBefore returns the first minute that could still change at a checkpoint.
func (r *keptReport) closedBefore(stored checkpoint, zone *time.Location) rollup.Minute {
	var ends []rollup.Minute
	for _, horizon := range r.Horizons {
		ends = append(ends, rollup.MinuteOf(stored.Sources[horizon.Table.Source].Watermark.Add(time.Minute-horizon.Lag), zone))
	}
	return slices.Min(ends)
}

func (h *series) openRows(emit engine.Emit) error {
	items := h.set.Cursor()
	for items.Scan(); items.Next(); {
		if field, _ := row.Next(items.Item()); rollup.MinuteIn(field) >= h.Sealed {
			if err := emit(items.Item(), items.Weight()); err != nil {
				return err
			}
		}
	}
	return items.Err()
}

// pour adds some rows to a history, or takes them away. They are set aside first, since the state cannot spill while it is being read.
func (t *Task) pour(h *series, sign int64, rows func(engine.Emit) error) error {
	const spillRows = 4096
	aside, count := t.store.Scratch(), 0
	err := rows(func(packed []byte, weight int64) error {
		aside.Add(packed, nil, sign*weight)
		return nil
	})
	if err != nil {
		return errors.Join(err, aside.Reset())
	}
	return aside.Drain(func(packed []byte, weight int64) error {
		h.add(packed, weight)
		if count++; count%spillRows != 0 {
			return nil
		}
		return t.store.Spill()
	})
}

// buildHistories fills those that are new from the state, once the engine has all its views.
func (t *Task) buildHistories() error {
	for _, h := range t.histories {
		if !h.Built {
			if err := t.pour(h, 1, func(emit engine.Emit) error { return engine.Evaluate(h.view, t.store, emit) }); err != nil {
				return err
			}
			h.Built = true
		}
	}
	return nil
}

// settleHistories comes before each commit. It lets go of what is past its retention, and stores the marks.
func (t *Task) settleHistories() error {
	if len(t.histories)+len(t.kept.Marks) == 0 {
		return nil
	}
	marks, now := map[string]historyMark{}, time.Now()
	for _, h := range t.histories {
		h.set.Expire(int64(h.report.floor(now, t.config.Plan.Zone)))
		// What has been let go does not come back with a longer retention.
		h.Since = max(h.Since, rollup.Minute(h.set.Floor()))
		marks[h.name] = h.historyMark
	}
	for _, r := range t.reports {
		r.newest.Store(int64(r.parts[0].Newest))
	}
	if maps.Equal(marks, t.kept.Marks) {
		return nil
	}
	t.kept.Marks = marks
	encoded, err := json.Marshal(t.kept)
	set := t.store.Set(historyMarks)
	set.Clear()
	set.Add(nil, encoded, 1)
	return err
}
