package pipeline

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
)

// turnCopies begins the copies that a batch clears, and with a live one puts all in their tables' places.
func (t *Task) turnCopies(f *feed, batch *connectors.Batch) error {
	if len(batch.Clear) > 0 {
		var tables []int
		var names []string
		for _, table := range batch.Clear {
			tables, names = append(tables, f.tables[table]), append(names, f.tableName(table))
		}
		if batch.Cause != "" {
			t.config.Log.Info("copying tables", "source", f.name, "tables", strings.Join(names, ", "), "cause", batch.Cause)
		}
		if f.copying, t.epochs.due = true, true; !batch.Mode.Live() {
			t.shared.look(func() {
				f.owed = slices.DeleteFunc(f.owed, func(table int) bool { return slices.Contains(batch.Clear, table) })
			})
		}
		if err := t.engine.Clear(tables...); err != nil {
			return err
		}
	}
	if !f.copying || !batch.Mode.Live() {
		return nil
	}
	// A live batch that clears is a TRUNCATE, which is a change like any other.
	f.copying, f.swapped, t.epochs.due = false, f.swapped || len(batch.Clear) == 0, true
	return t.engine.Adopt(f.tables...)
}

// gather applies the changes of a source that is not live. Those of a table that it is not copying are exact.
func (t *Task) gather(f *feed, changes connectors.Changes, replace bool) error {
	for change := range changes.All() {
		table := f.tables[change.Table]
		if t.epochs.changes++; !t.engine.Copying(table) {
			t.engine.Stage(table, change.Row, change.Weight)
		} else if err := t.engine.Load(table, change.Row, change.Weight, replace); err != nil {
			return err
		}
	}
	return t.engine.Step()
}

// resumeCopies tells a feed which of its tables need a copy. Without a position, all begin one.
func (t *Task) resumeCopies(f *feed) (err error) {
	held := false
	for i, table := range f.tables {
		if t.engine.Stale(table) {
			f.resumption.Stale = append(f.resumption.Stale, i)
		}
		held = held || !t.engine.Stale(table) || !t.engine.Copying(table)
		f.copying = f.copying || t.engine.Copying(table) || t.engine.Stale(table)
	}
	if !f.stream && (!held || f.mark.Position == "") {
		f.mark.Position, f.resumption.Stale, f.copying = "", nil, true
		t.notesOf(f).Clear()
		err = t.engine.Clear(f.tables...)
	}
	f.mark.Exact, f.notes = f.mark.Exact && !f.copying, connectors.Notes{}
	items := t.notesOf(f).Cursor()
	for items.Scan(); items.Next(); {
		name, note := row.Next(items.Item())
		f.notes[string(name)] = append([]byte{}, note...)
	}
	if f.resumption.Notes = maps.Clone(f.notes); err != nil {
		return err
	}
	return items.Err()
}

// notesOf has an item for each note: its name as a field, and then its bytes.
func (t *Task) notesOf(f *feed) *state.Set { return t.store.Set("notes:" + f.name) }

func (t *Task) keepNotes(f *feed, notes connectors.Notes) {
	for name, note := range notes {
		key := row.AppendBytes(nil, []byte(name))
		if old, known := f.notes[name]; known {
			t.notesOf(f).Add(key, old, -1)
			delete(f.notes, name)
		}
		if note != nil {
			t.notesOf(f).Add(key, note, 1)
			f.notes[name] = note
		}
	}
}

// askForCopies has the tables of a view copied again where that can be done, since our own copy may be what is wrong.
// It needs the shared lock.
func (t *Task) askForCopies(box *outbox) {
	for _, f := range box.feeds {
		if !connectors.CanRecopy(f.source) || t.config.Recopy && !t.shared.loaded {
			continue
		}
		for i, table := range f.tables {
			if box.View.Reads(t.config.Plan.Tables[table]) && !slices.Contains(f.owed, i) {
				f.owed = append(f.owed, i)
			}
		}
		select {
		case <-f.again:
		default:
		}
		f.recopying = true
		f.again <- slices.Clone(f.owed)
	}
}

// suspect reports whether a new copy has taken so many rows from a sink's view that its max_delete must be asked.
func (o *outbox) suspect() bool {
	return o.MaxDelete != nil && o.MaxDelete.Share < 1 && o.sealedDeletes > o.MaxDelete.Rows &&
		slices.ContainsFunc(o.feeds, func(f *feed) bool { return f.swapped })
}
