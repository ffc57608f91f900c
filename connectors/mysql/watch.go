package mysql

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/statement"
)

// watchList is the tables whose events matter to a Read: the requested ones, which come first and
// in order, and the ancestors whose foreign keys can change those.
type watchList struct {
	tables   []*watched
	numbers  map[statement.Name]int
	foldCase bool
	// digests has an entry for each requested table.
	digests []string
}

type watched struct {
	name  statement.Name
	shape shape
	// hidden counts the columns that only the log shows.
	hidden int
	// read is nil for a table that is not requested. generates says that the server computes some of its columns.
	read      *projection
	generates bool
	// links are the foreign keys that refer to this table.
	links []*link
}

func newWatchList(catalog *catalog, charsets charsets, reads []connectors.TableRead) (*watchList, error) {
	list := &watchList{numbers: map[statement.Name]int{}, foldCase: catalog.conn.foldCase}
	for i := range reads {
		read := &reads[i]
		columns, err := charsets.columns(catalog.conn, &read.Table, read.Columns)
		if err != nil {
			return nil, err
		}
		t, err := catalog.find(nameOf(&read.Table))
		if err != nil {
			return nil, err
		}
		table := list.add(nameOf(&read.Table))
		if table.read = (&projection{columns: columns}); t != nil {
			table.hidden, table.generates = t.hidden, t.generates(read)
		}
		if read.Share != nil {
			table.read.owns, table.read.column = read.Share.Owner(), read.Share.Column
		}
	}
	links, err := findLinks(catalog, charsets, reads)
	if err != nil {
		return nil, err
	}
	reaching := make([][]string, len(reads))
	for _, link := range links {
		parent := list.add(link.parentName())
		if link.parent == nil {
			continue
		}
		parent.hidden, parent.links = link.parent.hidden, append(parent.links, link)
		for _, i := range slices.Concat(link.onDelete.tables, link.onUpdate.tables) {
			reaching[i] = append(reaching[i], link.identity())
		}
	}
	for i, read := range reads {
		if slices.ContainsFunc(list.tables[i].read.columns, func(c binlog.Column) bool { return c.BareDoubles }) {
			// An upgrade changes how its stored JSON is spelled.
			reaching[i] = append(reaching[i], "bare doubles")
		}
		slices.Sort(reaching[i])
		list.digests = append(list.digests, digest(fmt.Sprintf("%q %q", nameOf(&read.Table), slices.Compact(reaching[i]))))
	}
	return list, nil
}

func digest(text string) string { return fmt.Sprintf("%012x", xxhash.Sum64String(text)>>16) }

func (l *watchList) add(name statement.Name) *watched {
	number := l.number(name.Database, name.Table)
	if number < 0 {
		number = len(l.tables)
		l.numbers[canonical(name, l.foldCase)], l.tables = number, append(l.tables, &watched{name: name})
	}
	return l.tables[number]
}

// number returns a table's place in the list, or -1.
func (l *watchList) number(database, table string) int {
	if number, ok := l.numbers[canonical(statement.Name{Database: database, Table: table}, l.foldCase)]; ok {
		return number
	}
	return -1
}

// affected returns the requested tables that a write to one of the list can change.
func (l *watchList) affected(number int) (tables []int) {
	table := l.tables[number]
	if table.read != nil {
		tables = append(tables, number)
	}
	for _, link := range table.links {
		tables = slices.Concat(tables, link.onDelete.tables, link.onUpdate.tables)
	}
	return tables
}

// withRelatives adds to some requested tables those that one foreign-key action can change together with any.
func (l *watchList) withRelatives(tables []int) []int {
	for i := 0; i < len(tables); i++ {
		for _, parent := range l.tables {
			for _, link := range parent.links {
				for _, reached := range [][]int{link.onDelete.tables, link.onUpdate.tables} {
					if slices.Contains(reached, tables[i]) {
						tables = append(tables, slices.DeleteFunc(slices.Clone(reached), func(t int) bool { return slices.Contains(tables, t) })...)
					}
				}
			}
		}
	}
	return tables
}

// differs reports whether a list that was made later watches in another way.
func (l *watchList) differs(later *watchList) bool {
	sameType := func(a, b binlog.Column) bool { return a.Type.Identity() == b.Type.Identity() }
	return !slices.Equal(l.digests, later.digests) || !slices.EqualFunc(l.tables, later.tables, func(a, b *watched) bool {
		return a.name == b.name && a.generates == b.generates && a.hidden == b.hidden &&
			slices.EqualFunc(a.links, b.links, func(a, b *link) bool { return slices.EqualFunc(a.columns, b.columns, sameType) })
	})
}
