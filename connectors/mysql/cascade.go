package mysql

import (
	"bytes"
	"fmt"
	"slices"

	"millrace/connectors"
	"millrace/connectors/mysql/statement"
	"millrace/internal/row"
)

// link is a foreign key through which a logged change to its parent can lead to an unlogged
// one in a requested table. Its projection is the parent's referenced columns.
type link struct {
	projection
	row.Cascade
	child, parent *table
	referenced    []int
	// read is the child's place in the request, or -1.
	read               int
	onDelete, onUpdate reach
}

// reach is what a foreign key's action can do.
type reach struct {
	// tables are the requested ones that it can change, through any number of others.
	tables []int
	// action is nil unless the consumer has all that it takes to do the same.
	action *connectors.Action
	// repeatable says that it can be done over a copy that may already show it, as a row image can.
	repeatable bool
}

func (l *link) parentName() statement.Name {
	return statement.Name{Database: l.ParentDatabase, Table: l.Parent}
}

// identity is stable while the link means the same.
func (l *link) identity() string {
	return fmt.Sprintf("%q %q %q %q %d/%d", nameOf(&l.child.Table), l.childColumns(), l.parentName(), l.Referenced, l.OnDelete, l.OnUpdate)
}

func (l *link) childColumns() (names []string) {
	for _, column := range l.Columns {
		names = append(names, l.child.Columns[column].Name)
	}
	return names
}

// firing is a link's action on a delete, or else on an update.
type firing struct {
	*link
	deleted bool
}

func (f firing) rule() row.Rule {
	if f.deleted {
		return f.OnDelete
	}
	return f.OnUpdate
}

func (f firing) removes() bool { return f.deleted && f.rule() == row.Follow }

// family is the requested tables and their ancestors.
type family struct {
	reads   []connectors.TableRead
	links   []*link
	actions map[firing]*connectors.Action
}

// findLinks follows cascading foreign keys up from the requested tables.
func findLinks(catalog *catalog, charsets charsets, reads []connectors.TableRead) ([]*link, error) {
	f := family{reads: reads, actions: map[firing]*connectors.Action{}}
	members := make([]*table, len(reads))
	for i, read := range reads {
		var err error
		if members[i], err = catalog.find(nameOf(&read.Table)); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(members); i++ {
		if members[i] == nil {
			continue
		}
		for _, key := range members[i].Cascades {
			l := &link{Cascade: key, child: members[i], read: -1}
			if i < len(reads) {
				l.read = i
			}
			var err error
			if l.parent, err = catalog.find(l.parentName()); err != nil {
				return nil, err
			}
			if f.links = append(f.links, l); l.parent == nil {
				continue
			}
			for _, name := range key.Referenced {
				l.referenced = append(l.referenced, l.parent.columnFolded(name))
			}
			if !slices.Contains(members, l.parent) {
				members = append(members, l.parent)
			}
		}
	}
	var relevant []*link
	for _, l := range f.links {
		if l.onDelete, l.onUpdate = f.reach(firing{l, true}), f.reach(firing{l, false}); len(l.onDelete.tables)+len(l.onUpdate.tables) == 0 {
			continue
		}
		var absent, readable bool
		if l.parent == nil {
			absent, readable = catalog.conn.probe(l.parentName())
		}
		if readable {
			return nil, connectors.Retry(fmt.Errorf("%s, the parent of foreign key %s, has only just been made", l.parentName(), l.Constraint))
		}
		if absent {
			// As while a dump is restored. Once it is made, the link is one that the child was not read with.
			l.onDelete, l.onUpdate = reach{}, reach{}
		} else if err := l.project(catalog.conn, charsets); err != nil {
			return nil, err
		}
		relevant = append(relevant, l)
	}
	return relevant, nil
}

func (l *link) project(conn *session, charsets charsets) (err error) {
	if l.parent == nil || slices.Contains(l.referenced, -1) {
		return &connectors.SetupError{
			Cause: fmt.Sprintf("foreign key %s of %s cascades from %s, which does not exist or which the MySQL account may not read",
				l.Constraint, nameOf(&l.child.Table), l.parentName()),
			Remedy: fmt.Sprintf("run GRANT SELECT ON %s TO %s", quoteTable(l.ParentDatabase, l.Parent), conn.account),
		}
	}
	if l.columns, err = charsets.columns(conn, &l.parent.Table, l.referenced); err != nil {
		return err
	}
	for i, column := range l.Columns {
		// InnoDB matches an ENUM or SET by its number.
		if labels := l.child.Columns[column].Type.Labels; labels != nil {
			l.columns[i].Type.Labels = labels
		}
	}
	return nil
}

// setOff returns the actions that the rows which one changes may set off in turn.
func (f *family) setOff(cause firing) (next []firing) {
	for _, l := range f.links {
		changed := cause.removes() || slices.ContainsFunc(cause.Columns, func(column int) bool { return slices.Contains(l.referenced, column) })
		if then := (firing{l, cause.removes()}); l.parent == cause.child && changed && then.rule() != row.NoAction {
			next = append(next, then)
		}
	}
	return next
}

// chain returns first and all that can follow from it, and the requested tables that those change.
func (f *family) chain(first firing) (firings []firing, tables []int) {
	firings = []firing{first}
	for i := 0; i < len(firings); i++ {
		if read := firings[i].read; read >= 0 && !slices.Contains(tables, read) {
			tables = append(tables, read)
		}
		firings = append(firings, slices.DeleteFunc(f.setOff(firings[i]), func(next firing) bool { return slices.Contains(firings, next) })...)
	}
	return firings, tables
}

func (f *family) matters(fired firing) bool {
	_, tables := f.chain(fired)
	return len(tables) > 0
}

func (f *family) reach(first firing) (r reach) {
	if first.rule() == row.NoAction {
		return r
	}
	firings, tables := f.chain(first)
	if r.tables = tables; len(tables) == 0 {
		return r
	}
	r.action = f.action(first)
	for _, fired := range firings {
		if f.matters(fired) && !f.traceable(fired) {
			r.action = nil
		}
	}
	r.repeatable = r.action != nil && first.deleted && len(r.action.Relays) == 0 && len(first.child.Key) > 0
	return r
}

// traceable reports whether the consumer can tell which rows an action changes, and how.
func (f *family) traceable(fired firing) bool {
	if fired.read < 0 {
		return false
	}
	action := f.action(fired)
	return action.Cascade >= 0 && (action.Removes || !fired.child.generates(&f.reads[fired.read])) &&
		!slices.ContainsFunc(action.Relays, func(relay connectors.Relay) bool { return slices.Contains(relay.Referenced, -1) })
}

// action has -1 for what the request lacks.
func (f *family) action(fired firing) *connectors.Action {
	if known := f.actions[fired]; known != nil || fired.read < 0 {
		return known
	}
	read := &f.reads[fired.read]
	fields := func(names []string) (places []int) {
		for _, name := range names {
			places = append(places, slices.IndexFunc(read.Columns, func(column int) bool { return read.Table.Columns[column].Name == name }))
		}
		return places
	}
	own := fields(fired.childColumns())
	action := &connectors.Action{Table: fired.read, Removes: fired.removes(), Nulls: fired.rule() == row.SetNull}
	action.Cascade = slices.IndexFunc(read.Table.Cascades, func(c row.Cascade) bool {
		return slices.EqualFunc(c.Columns, own, func(column, field int) bool { return field >= 0 && read.Columns[field] == column })
	})
	f.actions[fired] = action
	for _, next := range f.setOff(fired) {
		if f.matters(next) {
			names := make([]string, len(next.referenced))
			for i, column := range next.referenced {
				if column >= 0 {
					names[i] = fired.child.Columns[column].Name
				}
			}
			action.Relays = append(action.Relays, connectors.Relay{Action: f.action(next), Referenced: fields(names)})
		}
	}
	return action
}

// refersToItself reports whether a row is its own parent, under a foreign key that deletes.
func (w *watched) refersToItself(cells [][]byte) bool {
	cell := func(name string) []byte {
		if at := w.shape.place(name); at >= 0 && at < len(cells) {
			return cells[at]
		}
		return nil
	}
	return slices.ContainsFunc(w.links, func(l *link) bool {
		return l.child == l.parent && l.OnDelete == row.Follow && slices.EqualFunc(l.childColumns(), l.Referenced, func(own, referenced string) bool {
			return cell(own) != nil && bytes.EqualFold(cell(own), cell(referenced))
		})
	})
}
