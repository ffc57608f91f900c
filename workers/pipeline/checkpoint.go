package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/state"
	"millrace/workers/dead"
)

// checkpointVersion covers the checkpoint, the outbox's records, the dead list and the items of relations.
const checkpointVersion = 1

// maxHistories is how many restarts a sink may go unwritten through before it needs a resync.
const maxHistories = 32

// checkpoint is stored with every commit.
type checkpoint struct {
	Version int    `json:"version"`
	Epoch   uint64 `json:"epoch"`
	// Histories lists the runs that led here, this one last. A cursor from any other run, such
	// as one that went on from a backup of this folder, counts epochs that are not ours.
	Histories []history             `json:"histories"`
	Sources   map[string]sourceMark `json:"sources"`
	Outboxes  map[string]outboxMark `json:"outboxes"`
}

type history struct {
	ID string `json:"id"`
	// Last is the run's last committed epoch.
	Last uint64 `json:"last"`
}

// sourceMark rests only between a source's transactions.
type sourceMark struct {
	Position connectors.Position `json:"position"`
	Exact    bool                `json:"exact"`
	Through  time.Time           `json:"through,omitzero"`
	// Watermark and Partial are a topic's, as its batches have said.
	Watermark time.Time `json:"watermark,omitzero"`
	Partial   bool      `json:"partial,omitempty"`
	// Origin is where a topic's reading began. An edit rebuilds the state from there, as "latest" has moved on.
	Origin connectors.Position `json:"origin,omitempty"`
	// Reread, until it is reached, is how far an earlier state came while it filled the dead list.
	Reread connectors.Position `json:"reread,omitempty"`
}

type outboxMark struct {
	Plan  string `json:"plan"`
	Shape string `json:"shape"`
	// Moved is the plan of the place to which the sink has been moved. Its cursors go on with Plan.
	Moved string `json:"moved,omitempty"`
	// Floor is the epoch after which the outbox has everything.
	Floor uint64 `json:"floor"`
	// Since is the first epoch of this plan and this state. A sink that is before it needs a resync.
	Since uint64 `json:"since"`

	// The rest is for a view that forgets.

	// Base names the cursor of a sink that has everything up to the floor.
	Base connectors.Cursor `json:"base,omitzero"`
	// Muted says that the view's changes are left out until each of its streams is at its stop.
	Muted bool                           `json:"muted,omitempty"`
	Stops map[string]connectors.Position `json:"stops,omitempty"`
	// Unplaced says that the sink has not told this state its cursor.
	Unplaced bool `json:"unplaced,omitempty"`
}

// Inspect returns what the state in a folder holds, and the sinks that it has served. No task may have it open.
func Inspect(dir string) (held plan.Inventory, sinks []string, err error) {
	if _, err := os.Stat(dir); err != nil {
		return held, nil, err
	}
	store, err := state.Open(dir, 16<<20)
	if err != nil {
		return held, nil, err
	}
	var stored checkpoint
	held, err = engine.Held(store)
	err = errors.Join(err, json.Unmarshal(store.Meta(), &stored), store.Close())
	return held, slices.Collect(maps.Keys(stored.Outboxes)), err
}

// restore resumes from the last commit where that fits the plan, and starts a new history.
func (t *Task) restore(ctx context.Context) error {
	stored := checkpoint{Version: checkpointVersion}
	if meta := t.store.Meta(); meta != nil {
		if err := json.Unmarshal(meta, &stored); err != nil {
			return &state.DamagedError{Dir: t.config.Dir, Err: fmt.Errorf("its checkpoint: %w", err)}
		}
	}
	if stored.Version != checkpointVersion {
		return fmt.Errorf("its checkpoint has format %d and this millrace reads format %d; use the release that wrote it, or a later one", stored.Version, checkpointVersion)
	}
	e := &t.epochs
	// An epoch of its own sets whatever is new in this run apart from every older cursor.
	if e.current = stored.Epoch + 1; t.config.Resnapshot {
		t.store.Clear(append(t.historySets(), dead.Records, dead.Dropped)...)
	}
	held, err := engine.Held(t.store)
	if err != nil {
		return err
	}
	for _, box := range t.boxes {
		t.followMove(ctx, box, stored.Outboxes[box.Name])
	}
	rewound, err := t.rewinds(ctx, stored, held)
	if err != nil {
		return err
	}
	if err := t.engine.Resume(rewound); err != nil {
		return err
	}
	if err := t.restoreHistories(stored, held, rewound); err != nil {
		return err
	}
	e.past, e.history = stored.Histories[max(len(stored.Histories)-maxHistories, 0):], rand.Text()[:12]
	for _, f := range t.feeds {
		if err := t.restoreFeed(f, stored.Sources[f.markName()], !t.config.Resnapshot && !slices.Contains(rewound, f.name)); err != nil {
			return err
		}
	}
	for _, box := range t.boxes {
		box.next = outboxMark{Plan: box.plan, Shape: box.shape, Floor: e.current, Since: e.current}
		if held.Parts[box.View.ID] && !plan.Reads(box.View.Sources, rewound) && box.fits(stored) {
			box.next = stored.Outboxes[box.Name]
		} else if box.View.Forgets {
			box.rewind(stored)
		}
		box.next.Moved = box.moved
		delete(stored.Outboxes, box.Name)
		if err := box.restore(stored.Epoch); err != nil {
			return err
		}
	}
	err = t.commit()
	for removed := range stored.Outboxes {
		err = errors.Join(err, t.store.Queue(removed).Trim(math.MaxUint64-1))
	}
	return err
}

// markName is what a checkpoint knows a feed by.
func (f *feed) markName() string { return cmp.Or(f.reads[0].Table.Identity, f.name) }

func (t *Task) restoreFeed(f *feed, stored sourceMark, resuming bool) (err error) {
	if resuming {
		f.mark = stored
	} else if t.dead.Count(f.name) > 0 {
		f.mark.Reread = cmp.Or(stored.Reread, stored.Position)
	}
	if f.mark.Exact = f.mark.Exact || f.stream; !t.config.Resnapshot {
		f.mark.Origin = cmp.Or(stored.Origin, t.config.Origins[f.name])
	}
	if t.config.Recopy && !t.config.Plan.Tables[f.tables[0]].Declared {
		f.mark.Position = ""
	}
	if f.mark.Reread != "" {
		f.skip, err = t.dead.Times(f.name)
	}
	return errors.Join(err, t.resumeCopies(f))
}

func (o *outbox) fits(stored checkpoint) bool {
	mark := stored.Outboxes[o.Name]
	return mark.Plan == o.plan && mark.Shape == o.shape
}

func (t *Task) checkpoint() ([]byte, error) {
	e := &t.epochs
	c := checkpoint{
		Version: checkpointVersion, Epoch: e.current,
		Histories: append(slices.Clip(e.past), history{e.history, e.current}),
		Sources:   map[string]sourceMark{}, Outboxes: map[string]outboxMark{},
	}
	for _, f := range t.feeds {
		c.Sources[f.markName()] = f.mark
	}
	for _, box := range t.boxes {
		c.Outboxes[box.Name] = box.next
	}
	return json.Marshal(c)
}

// cursorNow names a sink's view as it is after the current epoch, but for the Plan.
func (t *Task) cursorNow(box *outbox) connectors.Cursor {
	cursor := connectors.Cursor{History: t.epochs.history, Epoch: t.epochs.current, Positions: map[string]connectors.Position{}}
	cursor.Partial = box.Exchange && box.partial()
	for i, f := range box.feeds {
		cursor.Positions[f.name] = f.mark.Position
		if i == 0 || f.mark.Through.Before(cursor.Through) {
			cursor.Through = f.mark.Through
		}
	}
	return cursor
}

// ours reports whether a cursor counts this state's epochs.
func (t *Task) ours(cursor connectors.Cursor) bool {
	return cursor.History == t.epochs.history || slices.ContainsFunc(t.epochs.past, func(h history) bool {
		return h.ID == cursor.History && cursor.Epoch <= h.Last
	})
}

// follows reports whether a sink at this cursor can go on from the outbox. It needs the shared lock.
func (t *Task) follows(box *outbox, cursor connectors.Cursor) bool {
	return t.ours(cursor) && cursor.Plan == box.plan && cursor.Epoch >= max(box.mark.Floor, box.mark.Since)
}
