package flink

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
	"millrace/topology/planner"
)

// block is one SELECT while it is translated.
type block struct {
	*translator
	node  sqlparser.TableStatement
	ctes  *cte
	outer *block
	// clause is the keyword of the one in hand, such as sqlparser.WHERE.
	clause  int
	visible scope
	items   []item
	// grouping is set once GROUP BY has been read, and nil inside an aggregate.
	grouping *grouping
	window   *tableWindow
	// special has the types of the nodes that the evaluator does not know, such as aggregates.
	special map[sqlparser.Expr]row.Type
	// mayCorrelate says that the condition in hand may read the outer query.
	mayCorrelate   bool
	joins, updates bool

	// scalars has its scalar subqueries, and joinedBack the joins that the correlated ones have become.
	scalars    map[*sqlparser.Subquery]value
	joinedBack []string
	// isScalar says that it is such a subquery itself, tied to outer by links.
	isScalar bool
	links    []link
	// firsts are the ranks that WHERE holds to 1.
	firsts []field
}

// item is a column of the select list: an expression, or a field that `*` stands for.
type item struct {
	name  string
	node  sqlparser.Expr
	field field
}

// refuse reports what stands at a word of the SELECT.
func (b *block) refuse(word, format string, args ...any) value {
	b.problems.Add(b.syntax.Find(b.node, b.clause, word), format, args...)
	return value{}
}

func (b *block) note(d difference) { b.differ(d, b.view) }

func (b *block) translate(s *sqlparser.Select) *relation {
	b.special, b.scalars, b.clause = map[sqlparser.Expr]row.Type{}, map[*sqlparser.Subquery]value{}, sqlparser.FROM
	if planner.LooksUp(s) {
		b.refuse("", "Flink cannot join each event just once to a table that it follows; remove the LOOKUP hint, and the view follows the table's changes")
	}
	from := joined{sql: "(VALUES (1))"}
	if len(s.From) > 0 {
		from = b.tables(s.From)
	}
	if from.sql == "" {
		return nil
	}
	b.visible = from.scope
	b.listItems(s)
	if b.findWindow(s); b.window != nil {
		from.sql = b.window.from
	}
	var clauses []string
	if terms := b.where(s); len(terms) > 0 {
		clauses = append(clauses, "WHERE "+strings.Join(terms, "\n  AND "))
	}
	b.group(s)
	b.groupByLinks()
	values := b.selected(s)
	var last []string
	if b.clause = sqlparser.HAVING; s.Having != nil {
		having := b.condition(s.Having.Expr).sql
		if b.grouping == nil {
			b.refuse("having", "Flink has no HAVING without GROUP BY or an aggregate; move the condition to WHERE")
		}
		last = append(last, "HAVING "+having)
	}
	last = append(last, b.limit(s)...)
	// The other clauses may have added keys.
	if b.grouping != nil && len(b.grouping.keys) > 0 {
		clauses = append(clauses, "GROUP BY "+b.grouping.String())
	}
	if slices.ContainsFunc(values, value.refused) {
		return nil
	}
	if b.window == nil && (b.joins || b.updates) && slices.ContainsFunc(b.sources, func(s *source) bool { return s.schema.Stream }) {
		b.differ(streamState, "")
	}
	list, columns := b.selectList(s, values)
	r := &relation{sql: strings.Join(slices.Concat([]string{list, "FROM " + from.sql}, b.joinedBack, clauses, last), "\n"), columns: columns, updates: b.updates}
	for i, it := range b.items {
		if _, isRank := it.node.(*sqlparser.ArgumentLessWindowExpr); isRank {
			r.ranks = append(r.ranks, i)
		}
	}
	return r
}

func (b *block) listItems(s *sqlparser.Select) {
	for i, written := range s.SelectExprs.Exprs {
		switch written := written.(type) {
		case *sqlparser.StarExpr:
			for _, f := range b.visible.within(written.TableName) {
				if !f.column().Invisible {
					b.items = append(b.items, item{name: f.column().Name, field: f})
				}
			}
		case *sqlparser.AliasedExpr:
			b.items = append(b.items, item{name: b.syntax.ItemName(s, i, written), node: written.Expr})
		}
	}
}

func (b *block) item(it item) value {
	if it.node == nil {
		return b.grouped(b.read(it.field))
	}
	// An item cannot read the aliases of the others.
	clause := b.clause
	b.clause = sqlparser.SELECT
	defer func() { b.clause = clause }()
	return b.value(it.node)
}

func (b *block) selected(s *sqlparser.Select) (values []value) {
	b.clause = sqlparser.SELECT
	for _, it := range b.items {
		v := b.item(it)
		if values = append(values, v); s.Distinct {
			b.updates = true
			b.equates("distinct", v)
		}
	}
	return values
}

func (b *block) selectList(s *sqlparser.Select, values []value) (sql string, columns []row.TableColumn) {
	var list []string
	for i, v := range values {
		column := b.items[i].name
		// The later parts of a UNION may repeat a name.
		if slices.ContainsFunc(columns, func(c row.TableColumn) bool { return c.Name == column }) {
			column = fmt.Sprintf("%s:%d", column, i+1)
		}
		if columns = append(columns, row.TableColumn{Name: column, Type: v.typ}); !strings.HasSuffix(v.sql, "."+name(column)) {
			v.sql += " AS " + name(column)
		}
		list = append(list, v.sql)
	}
	if sql = "SELECT"; s.Distinct {
		sql += " DISTINCT"
	}
	return sql + "\n" + indent(strings.Join(list, ",\n")), columns
}

// term translates one of GROUP BY or ORDER BY, which may be an ordinal.
func (b *block) term(node sqlparser.Expr) value {
	if it, is := b.itemFor(node); is {
		return b.item(it)
	}
	return b.value(node)
}

// itemFor finds the item that an ordinal or an alias stands for. Only in ORDER BY does an alias hide a column.
func (b *block) itemFor(node sqlparser.Expr) (item, bool) {
	switch n := node.(type) {
	case *sqlparser.Literal:
		if ordinal, err := strconv.Atoi(n.Val); n.Type == sqlparser.IntVal && err == nil && ordinal >= 1 && ordinal <= len(b.items) {
			return b.items[ordinal-1], true
		}
	case *sqlparser.ColName:
		if _, isColumn := b.visible.find(n); !isColumn || b.clause == sqlparser.ORDER {
			return b.alias(n)
		}
	}
	return item{}, false
}

func (b *block) alias(column *sqlparser.ColName) (item, bool) {
	at := slices.IndexFunc(b.items, func(it item) bool { return column.Name.EqualString(it.name) })
	if at < 0 || !column.Qualifier.IsEmpty() || !slices.Contains([]int{sqlparser.GROUP, sqlparser.HAVING, sqlparser.ORDER}, b.clause) {
		return item{}, false
	}
	return b.items[at], true
}

func (b *block) column(column *sqlparser.ColName) value {
	f, found := b.visible.find(column)
	it, isAlias := b.alias(column)
	switch {
	case isAlias && (!found || b.clause == sqlparser.HAVING && b.grouping != nil && !b.grouping.has(b.read(f))):
		return b.item(it)
	case found:
		return b.grouped(b.read(f))
	}
	if b.mayCorrelate && b.outer != nil {
		if f, found := b.outer.visible.find(column); found {
			return b.read(f)
		}
	}
	b.problems.Add(b.syntax.Find(b.node, b.clause, column.Qualifier.Name.String(), column.Name.String()),
		"Flink cannot read %s of the outer query here; tie the subquery to the query right around it by an equality in its WHERE, or join a derived table", column.Name.String())
	return value{}
}
