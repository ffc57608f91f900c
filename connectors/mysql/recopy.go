package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/internal/status"
)

// This file is the one answer to a change that the log does not spell out: its tables are copied again, and the log
// is laid over the copies as at the start. Meanwhile the other tables are kept, and get their exact changes.

// errReadAgain ends a follower whose connection is of no more use, as when tables must be copied.
var errReadAgain = errors.New("the log must be read again")

// lacks reports whether the open transaction is to be applied to a table's rows.
func (r *reading) lacks(table int) bool {
	if r.at.exact() {
		return true
	}
	stored := &r.at.Copy[table]
	return stored.Done && !r.at.Before(stored.AsOf)
}

// blurred reports whether a table's rows may show some of what comes after the open transaction.
func (r *reading) blurred(table int) bool {
	return !r.at.exact() && (!r.at.Copy[table].Exact || !r.lacks(table))
}

// touch notes that the open transaction changes a table.
func (r *reading) touch(table int) {
	r.txn.touched, r.torn = true, r.torn || !r.at.exact() && r.at.Copy[table].Kept
}

func (r *reading) allTables() []int {
	tables := make([]int, len(r.request.Tables))
	for i := range tables {
		tables[i] = i
	}
	return tables
}

// giveUp marks what is stored of some tables as of no use.
func (r *reading) giveUp(cause string, tables ...int) {
	if r.at.exact() {
		r.at.Copy, r.at.Again, r.goal = slices.Repeat([]tableCopy{kept}, len(r.request.Tables)), true, binlog.Point{}
	}
	for _, table := range tables {
		r.at.Copy[table], r.cause = tableCopy{Stale: true}, cause
	}
}

// copyAgain gives up those of some tables that lack the open transaction. If it can, it has them copied
// before that, so that the copy has positions to resume from.
func (f *follower) copyAgain(cause string, tables []int) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(table int) bool { return !f.lacks(table) })
	if !f.at.exact() {
		f.giveUp(cause, tables...)
		return nil
	}
	if f.due {
		if err := f.flush(false); err != nil {
			return err
		}
	}
	if f.giveUp(cause, tables...); f.txn.open && f.txn.emitted {
		f.torn = true
		return nil
	}
	return errReadAgain
}

// startOver gives up all tables, and the place in the log.
func (r *reading) startOver(cause string) {
	r.giveUp(cause, r.allTables()...)
	r.torn = r.torn || r.txn.open && r.txn.emitted
	r.at, r.txn = &position{Tables: r.at.Tables, Copy: r.at.Copy}, transaction{}
	r.goal, r.reviewedOn = binlog.Point{}, ""
	r.batch.dropOpen()
	for name := range r.notes {
		r.remember(name, nil)
	}
	r.recallShapes()
}

// conclude ends an overlay: the log has passed every commit that the copies can have seen.
func (f *follower) conclude() error {
	if f.at.copying() {
		f.pinAgain()
		return errReadAgain
	}
	if f.batch.count > 0 {
		if err := f.flush(false); err != nil {
			return err
		}
	}
	// A point means nothing on another server, so none outlasts the copy.
	for _, table := range f.watch.tables {
		table.columnsAt(f.at.Point)
		f.remember(table.noteName(), table.note())
	}
	f.at.Copy, f.at.Again, f.torn, f.goal = nil, false, false, binlog.Point{}
	err := f.flush(false)
	// The next lull then says at once whether we have caught up.
	f.due, f.lastEmit = true, time.Time{}
	return err
}

// pinAgain has the tables whose copies were overtaken read from one moment, which nothing can overtake.
// Those that were before are again, or two could take turns for ever.
func (r *reading) pinAgain() {
	var overtaken []int
	for table, stored := range r.at.Copy {
		if r.at.Copy[table].Exact = stored.Done; !stored.Done || stored.Pinned {
			overtaken = append(overtaken, table)
		}
	}
	for _, table := range r.watch.withRelatives(overtaken) {
		r.at.Copy[table] = tableCopy{Stale: true, Pinned: true}
	}
}

// patientRounds is how many copies may follow each other before that counts as trouble.
const patientRounds = 3

// rest keeps a server whose log keeps asking for copies from spending over half its time on them.
func (r *reading) rest(ctx context.Context) error {
	if r.rounds < patientRounds {
		return nil
	}
	r.report(connectors.Retry(connectors.OfKind(status.SchemaChange, fmt.Errorf("tables have to be copied again and again; last, %s", r.cause))))
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(r.copyTime):
		return nil
	}
}
