package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/plan"
	"millrace/internal/status"
)

// feed is one source and the plan's tables that come from it.
type feed struct {
	name   string
	source connectors.Source
	reads  []connectors.TableRead
	// tables maps the source's table numbers to the plan's.
	tables []int
	// topic is nil unless the source is one, and stream says that its rows are events.
	topic  connectors.Topic
	stream bool
	// forgetful lists the outboxes of its views that forget.
	forgetful []*outbox
	// skip is its part of the dead list, if those records are to be met again.
	skip map[string]time.Time

	// mark is as far as the engine has come. open says that it has applied changes beyond it.
	mark      sourceMark
	open      bool
	caughtUp  bool
	appliedAt time.Time
	// copying says that some of its tables may be being copied. notes are the source's, as stored.
	copying bool
	notes   connectors.Notes
	// resumption has the Notes and Stale that reading starts with.
	resumption connectors.ReadRequest

	// swapped says that the open epoch has the difference between two copies.
	swapped bool

	// Shared.
	published sourceMark
	// again hands the source the tables that are owed a new copy. recopying is set until the state has those.
	again     chan []int
	owed      []int
	recopying bool
	// stored is the last position that is durable, and sent the last that the source has emitted.
	stored, sent connectors.Position
	// level says that it has caught up since the task was opened.
	level bool
	// early says that it waits for the tables that it joins.
	early bool
	// heard is when a batch last said that the source had no more; zero if the last one did not.
	heard time.Time
	// pending is the commit time of the first change that is applied and not published, and unsealed counts those.
	pending  time.Time
	unsealed int64
	// quietSince is when the source was last free to send. It is zero while the task holds the source up.
	quietSince time.Time
	// batches counts those applied, and transaction is the last that spanned several.
	batches     int64
	transaction status.Transaction
	gauge       gauge
	report      status.Source
	rate        rate

	sighting feedSighting
}

// Reads returns what a plan asks of one source.
func Reads(p *plan.Plan, source string) []connectors.TableRead {
	var reads []connectors.TableRead
	for _, table := range p.Tables {
		if table.Source != source {
			continue
		}
		read := connectors.TableRead{Table: table.Schema, Columns: table.Columns}
		if split := table.Split; split != nil && split.Key != nil {
			read.Share = &connectors.Share{Index: split.Index, Count: split.Count, Column: split.Field, Owner: split.Owner}
		}
		reads = append(reads, read)
	}
	return reads
}

func newFeeds(config Config) []*feed {
	var feeds []*feed
	byName := map[string]*feed{}
	for i, table := range config.Plan.Tables {
		name := table.Source
		if table.Schema.Remote {
			continue
		}
		if byName[name] == nil {
			byName[name] = &feed{name: name, source: config.Sources[name], reads: Reads(config.Plan, name), again: make(chan []int, 1)}
			byName[name].report = status.Source{Name: name, Condition: status.Condition{State: status.Starting}, Exchange: slices.Contains(config.Exchanges, name)}
			byName[name].topic, _ = config.Sources[name].(connectors.Topic)
			byName[name].stream = table.Schema.Stream
			feeds = append(feeds, byName[name])
		}
		byName[name].tables = append(byName[name].tables, i)
	}
	return feeds
}

// feedsOf returns the feeds that a view reads.
func (t *Task) feedsOf(view *plan.View) []*feed {
	return slices.DeleteFunc(slices.Clone(t.feeds), func(f *feed) bool { return !slices.Contains(view.Sources, f.name) })
}

func (f *feed) tableName(table int) string {
	return f.reads[table].Table.Database + "." + f.reads[table].Table.Name
}

// covers is the source's Reached, where the empty position is before all others.
func (f *feed) covers(have, want connectors.Position) bool {
	return want == "" || have != "" && f.source.Reached(have, want)
}

// arrival is a batch, or the error after a feed's last one.
type arrival struct {
	feed  *feed
	batch *connectors.Batch
	err   error
	// taken, if not nil, is closed once the batch has been applied.
	taken chan struct{}
}

func (t *Task) read(ctx context.Context, f *feed) {
	request := connectors.ReadRequest{
		Tables: f.reads, Skip: f.skip, Emit: t.emitterOf(ctx, f),
		Trouble: func(err error) { t.noteTrouble(f, err) },
		Notes:   f.resumption.Notes, Stale: f.resumption.Stale, Again: f.again, Altered: t.config.Altered,
		Stored: func() (stored connectors.Position) {
			t.shared.look(func() { stored = f.stored })
			return stored
		},
	}
	err := t.awaitTables(ctx, f)
	if err == nil {
		err = t.shared.await(ctx, func() (bool, error) {
			f.sent = f.published.Position
			request.From, request.Stops = f.sent, f.stops()
			return t.obstacle(f) == "", nil
		})
	}
	if err == nil {
		t.shared.look(func() { f.quietSince = time.Now() })
		err = f.source.Read(ctx, request)
	}
	if ctx.Err() == nil {
		_ = send(ctx, t.intake, arrival{feed: f, err: fmt.Errorf("source %s: %w", f.name, err)})
	}
}

// awaitTables holds a stream back, after a restart, until the tables that it joins have caught
// up. An event looks a row up only once, and that row may have come while the task was down.
func (t *Task) awaitTables(ctx context.Context, f *feed) error {
	tables := slices.DeleteFunc(slices.Clone(t.feeds), func(other *feed) bool {
		return other.stream || !t.joinedInReport(f, other) && !slices.ContainsFunc(t.boxes, func(box *outbox) bool {
			return slices.Contains(box.feeds, f) && slices.Contains(box.feeds, other)
		})
	})
	var early bool
	t.shared.look(func() {
		f.early = f.stream && len(tables) > 0 && t.shared.live && !t.config.ReplayOnly
		early = f.early
	})
	if !early {
		return nil
	}
	defer t.shared.update(func() { f.early = false })
	return t.awaitHeads(ctx, tables, func() error { return nil })
}

// emitterOf returns a feed's Emit. Feeds take turns in the order that they ask, and a turn is a
// batch or else a whole transaction: two that overlapped might never leave a moment to commit.
func (t *Task) emitterOf(ctx context.Context, f *feed) func(*connectors.Batch) error {
	hasTurn := false
	return func(batch *connectors.Batch) error {
		t.shared.look(func() { f.quietSince = time.Time{} })
		if !hasTurn {
			if err := t.shared.await(ctx, func() (bool, error) { return t.obstacle(f) == "", nil }); err != nil {
				return err
			}
			if err := send(ctx, t.turn, struct{}{}); err != nil {
				return err
			}
		}
		position := batch.Position
		err := t.hand(ctx, arrival{feed: f, batch: batch})
		if hasTurn = position == ""; !hasTurn {
			<-t.turn
		}
		t.shared.look(func() { f.sent, f.quietSince = cmp.Or(position, f.sent), time.Now() })
		return err
	}
}

// hand queues a batch. After one that a huge row has swollen, its source reads no more until that is gone.
func (t *Task) hand(ctx context.Context, in arrival) error {
	if len(in.batch.Changes) > hugeRow {
		in.taken = make(chan struct{})
	}
	if err := send(ctx, t.intake, in); err != nil || in.taken == nil {
		return err
	}
	select {
	case <-in.taken:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// obstacle says what a topic's next batch waits for, if anything. It needs the shared lock.
func (t *Task) obstacle(f *feed) string {
	switch {
	case f.stream && !t.shared.live:
		return "waits for the other tables to be copied"
	case f.early:
		return "waits for the tables that it joins to catch up"
	case f.topic == nil || !t.shared.live:
		return ""
	case t.config.ReplayOnly && t.replayable(f):
		return "only the dead list is being replayed"
	}
	for _, box := range f.forgetful {
		switch {
		case f.stream && (box.mark.Unplaced || !box.tried):
			return "waits to learn what sink " + box.Name + " holds"
		case f.stream && box.mark.Muted && f.covers(f.sent, box.mark.Stops[f.name]):
			return "waits for the other streams to reach what sink " + box.Name + " holds"
		case !box.mark.Muted && t.full(box):
			return "the backlog of sink " + box.Name + " is at --outbox-limit"
		}
	}
	return ""
}

func (t *Task) noteTrouble(f *feed, err error) {
	t.shared.update(func() {
		switch {
		case err != nil && fail(&f.report.Condition, status.Retrying, err):
			t.config.Log.Warn("source is failing; retrying", "source", f.name, "error", err)
		case err == nil && f.report.Error != "":
			t.config.Log.Info("source is back", "source", f.name)
			f.report.Condition = status.Condition{State: status.Starting}
		}
	})
}

// noteBatch tells status of a batch that has been applied, though perhaps not committed.
func (t *Task) noteBatch(f *feed, batch *connectors.Batch, changes int) {
	t.shared.look(func() {
		f.rate.note(f.report.Changes, f.appliedAt)
		for _, box := range t.boxes {
			box.rate.note(box.report.Records, f.appliedAt)
		}
		if batch.Mode != connectors.Copy {
			f.report.Changes += int64(changes)
			f.unsealed += int64(changes)
			f.gauge.note(changes, batch.LogBytes)
		}
		if f.batches++; changes > 0 {
			t.shared.activity.steps++
		}
		f.report.Late, f.report.Behind = f.report.Late+int64(batch.Late), batch.Behind
		if batch.Progress != nil {
			f.report.Snapshot = nil
			for i, p := range batch.Progress {
				if t.engine.Copying(f.tables[i]) {
					f.report.Snapshot = append(f.report.Snapshot, status.TableCopy{Table: f.tableName(i), Rows: p.Rows, Estimate: p.Estimate, Done: p.Done})
				}
			}
		}
		state := status.Snapshot
		if batch.Mode.Live() {
			state, f.report.Snapshot = status.Live, nil
		}
		if f.report.Error == "" {
			f.report.State = state
		}
	})
}
