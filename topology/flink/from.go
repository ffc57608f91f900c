package flink

import (
	"cmp"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
	"millrace/topology/planner"
)

// field is a column that FROM offers.
type field struct {
	alias string
	// as is the alias in Flink, which must not hide one of the outer query's.
	as    string
	of    *relation
	index int
}

func (f field) column() row.TableColumn { return f.of.columns[f.index] }

// scope has every table's columns in all, and in bare those that unqualified names and `*` stand for.
type scope struct{ all, bare []field }

func (s scope) with(other scope) scope {
	return scope{slices.Concat(s.all, other.all), slices.Concat(s.bare, other.bare)}
}

func (s scope) within(table sqlparser.TableName) []field {
	if table.IsEmpty() {
		return s.bare
	}
	return slices.DeleteFunc(slices.Clone(s.all), func(f field) bool { return f.alias != table.Name.String() })
}

func pick(fields []field, column string) (field, bool) {
	if at := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.column().Name, column) }); at >= 0 {
		return fields[at], true
	}
	return field{}, false
}

func (s scope) find(column *sqlparser.ColName) (field, bool) {
	return pick(s.within(column.Qualifier), column.Name.String())
}

// joined is a part of FROM. Its sql is empty if a table is refused.
type joined struct {
	sql string
	scope
	isJoin bool
}

// operand is the part on the right of a join.
func (j joined) operand() string {
	if j.isJoin {
		return parenthesized(j.sql)
	}
	return j.sql
}

func (b *block) tables(nodes []sqlparser.TableExpr) joined {
	all := b.tableExpr(nodes[0])
	for _, node := range nodes[1:] {
		if next := b.tableExpr(node); all.sql == "" || next.sql == "" {
			all = joined{}
		} else {
			b.joins = true
			all = joined{all.sql + "\nCROSS JOIN " + next.operand(), all.with(next.scope), true}
		}
	}
	return all
}

func (b *block) tableExpr(node sqlparser.TableExpr) joined {
	switch node := node.(type) {
	case *sqlparser.AliasedTableExpr:
		return b.aliased(node)
	case *sqlparser.ParenTableExpr:
		return b.tables(node.Exprs)
	}
	return b.join(node.(*sqlparser.JoinTableExpr)) // The planner has refused JSON_TABLE.
}

func (b *block) aliased(node *sqlparser.AliasedTableExpr) joined {
	var r *relation
	alias := node.As.String()
	switch from := node.Expr.(type) {
	case sqlparser.TableName:
		connection, table := planner.NameOf(from)
		at := b.syntax.Find(b.node, sqlparser.FROM, from.Qualifier.String(), from.Name.String())
		if alias = cmp.Or(alias, table); connection == "" {
			r = b.named(table, b.ctes, at)
		} else {
			r = b.table(connection, table, at)
		}
	case *sqlparser.DerivedTable:
		if r = renamed(b.statement(from.Select, b.ctes, nil), node.Columns); r != nil {
			r.sql = parenthesized(r.sql)
		}
	}
	if r == nil {
		return joined{}
	}
	as := alias
	if b.outer != nil && slices.ContainsFunc(b.outer.visible.all, func(f field) bool { return f.as == alias }) {
		as += ":inner"
	}
	fields := make([]field, len(r.columns))
	for i := range fields {
		fields[i] = field{alias, as, r, i}
	}
	b.updates = b.updates || r.updates
	return joined{sql: r.sql + " AS " + name(as), scope: scope{fields, fields}}
}

func (b *block) join(node *sqlparser.JoinTableExpr) joined {
	left, right := b.tableExpr(node.LeftExpr), b.tableExpr(node.RightExpr)
	if left.sql == "" || right.sql == "" {
		return joined{}
	}
	b.joins = true
	keyword, kept, optional := "JOIN", left.scope, right.scope
	switch node.Join {
	case sqlparser.LeftJoinType, sqlparser.NaturalLeftJoinType:
		keyword, b.updates = "LEFT JOIN", true
	case sqlparser.RightJoinType, sqlparser.NaturalRightJoinType:
		keyword, b.updates, kept, optional = "RIGHT JOIN", true, optional, kept
	}
	var on string
	both := left.with(right.scope)
	if b.visible = both; node.Condition != nil && node.Condition.On != nil {
		on = b.condition(node.Condition.On).sql
	} else {
		both.bare, on = b.using(sharedNames(node, kept, optional), kept, optional)
	}
	return joined{left.sql + "\n" + keyword + " " + right.operand() + " ON " + on, both, true}
}

// sharedNames lists the columns of USING or NATURAL.
func sharedNames(node *sqlparser.JoinTableExpr, left, right scope) (shared []string) {
	if node.Join == sqlparser.NaturalJoinType || node.Join == sqlparser.NaturalLeftJoinType || node.Join == sqlparser.NaturalRightJoinType {
		for _, f := range left.bare {
			if other, found := pick(right.bare, f.column().Name); found && !f.column().Invisible && !other.column().Invisible {
				shared = append(shared, f.column().Name)
			}
		}
	} else if node.Condition != nil {
		for _, column := range node.Condition.Using {
			shared = append(shared, column.String())
		}
	}
	return shared
}

// using spells the condition out. As in MySQL, each shared column then stands once, and before the rest.
func (b *block) using(shared []string, kept, optional scope) (bare []field, on string) {
	var conditions []string
	var paired, rest []field
	for _, column := range shared {
		first, _ := pick(kept.bare, column)
		second, _ := pick(optional.bare, column)
		paired, conditions = append(paired, first, second), append(conditions, b.compare(column, "=", b.read(first), b.read(second)).sql)
	}
	for i, f := range slices.Concat(kept.bare, optional.bare) {
		if !slices.Contains(paired, f) {
			rest = append(rest, f)
		} else if i < len(kept.bare) {
			bare = append(bare, f)
		}
	}
	return append(bare, rest...), cmp.Or(strings.Join(conditions, " AND "), "TRUE")
}

func (b *block) read(f field) value {
	if f.isRank() {
		return b.readRank(f)
	}
	c := f.column()
	v := value{sql: name(f.as) + "." + name(c.Name), typ: c.Type}
	if s := f.of.source; s != nil {
		if !b.use(s, f.index, b.syntax.Find(b.node, b.clause, f.alias, c.Name)) {
			return value{}
		}
		v.typ = s.stored(c.Type)
	}
	return v.as(c.Type)
}
