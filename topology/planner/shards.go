package planner

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"vitess.io/vitess/go/sqlescape"
	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/expr"
	"millrace/internal/row"
)

// Stored is a table of one server.
type Stored struct {
	// Source names its reader, and Server is for people.
	Source, Server string
	Table          *row.Table
}

// readable lists the tables that the connection's readers can follow.
func (s Schema) readable() (tables []Stored) {
	for i := range s.Tables {
		if name := s.Tables[i].Name; s.Shards[name] == nil {
			tables = append(tables, Stored{Source: s.sourceOf(name), Table: &s.Tables[i]})
		}
	}
	return append(tables, s.Beside...)
}

// toolsTable matches what pt-online-schema-change, gh-ost and Spirit make while they alter a table.
var toolsTable = regexp.MustCompile(`^_.+_(new|old|gho|ghc|del|chkpnt|old_[\d_]+)$`)

// Matches reports whether a table's name is one that a glob stands for.
func Matches(pattern, name string) bool {
	return pattern == name || matches(pattern, name) && !toolsTable.MatchString(name)
}

// The columns that say which shard a row is from.
var marks = []struct {
	name  string
	value func(Stored) string
}{
	{"_server", func(s Stored) string { return s.Server }},
	{"_database", func(s Stored) string { return s.Table.Database }},
	{"_table", func(s Stored) string { return s.Table.Name }},
}

var markType = row.Type{Kind: row.Text, Precision: 261, Collation: "utf8mb4_bin"}

func (s Stored) String() string { return s.Table.Database + "." + s.Table.Name }

func (s Stored) column(name string) int {
	return slices.IndexFunc(s.Table.Columns, func(c row.TableColumn) bool { return strings.EqualFold(c.Name, name) })
}

func foldedNames(t *row.Table, columns []int) (names []string) {
	for _, column := range columns {
		names = append(names, strings.ToLower(t.Columns[column].Name))
	}
	return names
}

// Unite describes the table that some shards make. It has the columns that they all have, so one that is being added
// appears with the last shard's.
func Unite(connection, name string, shards []Stored) (row.Table, error) {
	first, united := shards[0], row.Table{Database: connection, Name: name}
	names := map[string]bool{}
	for _, shard := range shards {
		names[shard.String()] = true
		if !slices.Equal(foldedNames(shard.Table, shard.Table.Key), foldedNames(first.Table, first.Table.Key)) {
			return united, fmt.Errorf("%s and %s have different keys; make them alike, or leave one out of the match", first, shard)
		}
	}
	var marked []int
	for _, mark := range marks {
		if first.column(mark.name) >= 0 {
			return united, fmt.Errorf("%s has a column %s, which is how a row's shard is named; rename it", first, mark.name)
		}
		// Addresses change, so they are in no key that can do without.
		if mark.name != "_server" || len(names) < len(shards) {
			marked, united.Columns = append(marked, len(marked)), append(united.Columns, row.TableColumn{Name: mark.name, Type: markType})
		}
	}
	for _, column := range first.Table.Columns {
		if !slices.ContainsFunc(shards, func(shard Stored) bool { return shard.column(column.Name) < 0 }) {
			united.Columns = append(united.Columns, uniteColumn(column, shards))
		}
	}
	for _, index := range first.Table.Uniques {
		columns := foldedNames(first.Table, index)
		if slices.ContainsFunc(shards, func(shard Stored) bool {
			return !slices.ContainsFunc(shard.Table.Uniques, func(own []int) bool { return slices.Equal(foldedNames(shard.Table, own), columns) })
		}) {
			continue
		}
		unique := slices.Clone(marked)
		for _, column := range columns {
			unique = append(unique, Stored{Table: &united}.column(column))
		}
		if united.Uniques = append(united.Uniques, unique); slices.Equal(index, first.Table.Key) {
			united.Key = unique
		}
	}
	return united, nil
}

func uniteColumn(united row.TableColumn, shards []Stored) row.TableColumn {
	var values []*expr.Expr
	alike := true
	for _, shard := range shards {
		own := shard.Table.Columns[shard.column(united.Name)]
		values, alike = append(values, expr.Column(0, own.Type)), alike && own.Type.Identity() == united.Type.Identity()
		if own.Unreadable != "" {
			united.Unreadable = own.Unreadable
		}
	}
	if !alike {
		var err error
		if _, united.Type, err = expr.Common(values); err != nil {
			united.Unreadable = "its shards give it types that do not go together; make them alike, or leave the column out"
		}
	}
	return united
}

// shardedTable is the UNION ALL of the shards, and is known to have the keys of the table that they make.
func (b *binder) shardedTable(connection string, united row.Table, shards []Stored, at int) *relation {
	for _, shard := range shards {
		b.server.sources[shard.Source] = true
	}
	id := tableID{database: connection, name: united.Name}
	if b.sharded[id] != nil {
		return b.sharded[id]
	}
	r := b.newRelation(united.Name, at)
	r.united, r.connection, r.source = &united, connection, shards[0].Source
	inputs := make([]*input, len(shards))
	for i, shard := range shards {
		var feed *query
		feed, inputs[i] = over(b.tableOf(*shard.Table, shard.Source, connection))
		r.feeds = append(r.feeds, feed)
	}
	for _, c := range united.Columns {
		values, err := shardValues(c, shards, inputs)
		if err != nil {
			b.fail(at, "column %s of %s: %v", c.Name, united.Name, err)
			return nil
		}
		for i, feed := range r.feeds {
			feed.selects = append(feed.selects, values[i])
		}
		r.columns = append(r.columns, column{TableColumn: c})
	}
	b.sharded[id] = r
	return r
}

// shardValues gives each shard's value of a column, in the united type.
func shardValues(c row.TableColumn, shards []Stored, inputs []*input) (values []*expr.Expr, err error) {
	alike := true
	for i, shard := range shards {
		if mark, marked := markOf(c.Name, shard); marked {
			values = append(values, expr.Text(mark, markType))
			continue
		}
		values = append(values, inputs[i].value(shard.column(c.Name)))
		alike = alike && values[i].Type.Identity() == c.Type.Identity()
	}
	if alike || c.Unreadable != "" {
		return values, nil
	}
	values, common, err := expr.Common(values)
	if err == nil && common.Identity() != c.Type.Identity() {
		err = errors.New("its shards' types cannot be united; make them alike")
	}
	return values, err
}

func markOf(column string, shard Stored) (value string, marked bool) {
	for _, mark := range marks {
		if mark.name == column {
			return mark.value(shard), true
		}
	}
	return "", false
}

// inlineShards spells a sharded table for its server.
func (s *serverSQL) inlineShards(node *sqlparser.AliasedTableExpr, united *row.Table, shards []Stored, alias string) {
	var parts []string
	for _, shard := range shards {
		var values []string
		for _, c := range united.Columns {
			value := sqlescape.EscapeID(c.Name)
			if mark, marked := markOf(c.Name, shard); marked {
				value = fmt.Sprintf("_utf8mb4 x'%x' collate utf8mb4_bin as %s", mark, value)
			}
			if c.Unreadable == "" {
				values = append(values, value)
			}
		}
		parts = append(parts, fmt.Sprintf("select %s from %s.%s", strings.Join(values, ", "), sqlescape.EscapeID(shard.Table.Database), sqlescape.EscapeID(shard.Table.Name)))
	}
	s.rewrite(node, "(%s) as %v", strings.Join(parts, " union all "), sqlparser.NewIdentifierCS(alias))
}
