package mysql

import (
	"errors"
	"fmt"
	"slices"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

var errPartial = errors.New("it has only part of a row; have every session use binlog_row_image=FULL and binlog_row_value_options=''")

// images is one row's change, split into cells. before is nil in an insert, and after in a delete.
type images struct {
	layout        *binlog.TableMap
	before, after [][]byte
	whole         bool
}

// known reports whether the images have all of a decoder's columns.
func (i *images) known(decoder *binlog.Decoder) bool {
	return i.whole || (i.before == nil || decoder.Known(i.before)) && (i.after == nil || decoder.Known(i.after))
}

// rows adds what one event's rows mean to the batch.
func (f *follower) rows(step *binlog.Step) (err error) {
	number := step.Table.Watched
	table := f.watch.tables[number]
	if step.Kind == binlog.Omitted {
		return f.copyAgain(fmt.Sprintf("an XA transaction changed more of table %s than is held back until it commits", table.name), f.watch.affected(number))
	}
	cascades := len(table.links) > 0 && step.Kind != binlog.Insert && !step.NoCascades
	if !cascades && (table.read == nil || !f.lacks(number)) {
		return nil
	}
	table.columnsAt(f.at.Point)
	width := step.Table.Width()
	f.cells = slices.Grow(f.cells[:0], 2*width)[:2*width]
	row := images{layout: step.Table, whole: step.Before.Whole() && step.After.Whole()}
	for rest := step.Images; len(rest) > 0 && err == nil; {
		if step.Kind != binlog.Insert {
			row.before = f.cells[:width]
			rest, err = step.Table.Split(row.before, rest, step.Before)
		}
		if step.Kind != binlog.Delete && err == nil {
			row.after = f.cells[width:]
			rest, err = step.Table.Split(row.after, rest, step.After)
		}
		if err != nil {
			return f.unreadable(table, err, f.watch.affected(number))
		}
		if !row.whole && step.Kind == binlog.Update {
			binlog.Complete(row.after, row.before)
		}
		if step.NoCascades && step.Kind == binlog.Delete && table.refersToItself(row.before) {
			err = f.copyAgain(fmt.Sprintf("a row of %s that refers to itself was deleted, which MySQL 9.6 logs twice", table.name), f.watch.affected(number))
		}
		if table.read != nil && f.lacks(number) && err == nil {
			if failure := f.change(table, number, &row); failure != nil {
				err = f.unreadable(table, failure, []int{number})
			}
		}
		for i := 0; cascades && i < len(table.links) && err == nil; i++ {
			err = f.cascade(table, table.links[i], &row)
		}
	}
	if len(step.Images) > connectors.BatchBytes {
		f.packed, f.cells, step.Images = nil, nil, nil
	}
	return err
}

func (f *follower) unreadable(table *watched, why error, tables []int) error {
	return f.copyAgain(fmt.Sprintf("a change to table %s cannot be read from the log: %v", table.name, why), tables)
}

func (f *follower) change(table *watched, number int, row *images) (err error) {
	if err := table.read.fit(table, row.layout); err != nil {
		return err
	}
	decoder, before, after := table.read.decoder, row.before != nil, row.after != nil
	// Laid over a copy, another shard's row may take the place of one of ours.
	if table.read.owns != nil && f.at.exact() && row.known(table.read.deciding) {
		before, after = table.read.owned(row)
	}
	switch {
	case !row.whole && table.generates:
		return errPartial
	case !before && !after, row.before != nil && row.after != nil && decoder.Same(row.before, row.after):
		return nil
	case !row.known(decoder):
		return errPartial
	}
	f.touch(number)
	if before {
		if f.packed, err = decoder.Append(f.packed[:0], row.before); err != nil {
			return err
		}
		f.batch.add(number, -1, f.packed)
	}
	if after {
		if f.packed, err = decoder.Append(f.packed[:0], row.after); err != nil {
			return err
		}
		f.batch.add(number, 1, f.packed)
	}
	return nil
}

// cascade deals with the foreign-key action that a parent row's delete or update may have set off.
func (f *follower) cascade(parent *watched, link *link, row *images) (err error) {
	reach := &link.onDelete
	if row.after != nil {
		reach = &link.onUpdate
	}
	if !slices.ContainsFunc(reach.tables, f.lacks) {
		return nil
	}
	if err := link.fit(parent, row.layout); err != nil {
		return f.unreadable(parent, err, reach.tables)
	}
	switch decoder := link.decoder; {
	case decoder.HasNull(row.before), row.after != nil && decoder.Same(row.before, row.after):
		return nil
	case !row.known(decoder):
		return f.unreadable(parent, errPartial, reach.tables)
	case reach.action == nil, !reach.repeatable && slices.ContainsFunc(reach.tables, f.blurred):
		return f.copyAgain(fmt.Sprintf("a row of %s was deleted or given a new key, and what that did through foreign key %s of %s is not logged",
			parent.name, link.Constraint, nameOf(&link.child.Table)), reach.tables)
	}
	orphan := connectors.Orphan{Action: reach.action}
	if orphan.From, err = link.decoder.Append(nil, row.before); err == nil && row.after != nil {
		orphan.To, err = link.decoder.Append(nil, row.after)
	}
	if err != nil {
		return f.unreadable(parent, err, reach.tables)
	}
	for _, table := range reach.tables {
		f.touch(table)
	}
	f.batch.addOrphan(orphan)
	return nil
}
