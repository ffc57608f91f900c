package flink

import (
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/expr"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// relation is a table, a view or a query, as Flink is told it.
type relation struct {
	sql     string
	columns []row.TableColumn
	// source is set for a table.
	source *source
	// updates says that Flink may take rows back.
	updates bool
	// ranks lists the columns that are a ROW_NUMBER.
	ranks []int
}

// translator turns one view's SQL into Flink's.
type translator struct {
	*exporter
	view   string
	syntax *planner.Syntax
	// hoisted counts the names of WITH that have become views.
	hoisted int
	// spent counts the bytes of every expression and of each of its parts.
	spent int
}

// cte is one name of a WITH clause, and leads to those that it can see.
type cte struct {
	node     *sqlparser.CommonTableExpr
	earlier  *cte
	relation *relation
}

// view declares one after those that it reads. It returns nil if the view's columns are not known.
func (x *exporter) view(view string) *relation {
	if known, done := x.views[view]; done {
		return known
	}
	x.views[view] = nil
	declared := x.Topology.Views[slices.IndexFunc(x.Topology.Views, func(v topology.View) bool { return v.Name.Value == view })]
	sql := declared.SQL
	if declared.Written != "" && declared.Written != sql.Value {
		// A variable may hold a secret, so the script gets the reference.
		sql = topology.Text{Value: declared.Written, Pos: sql.Pos}
	}
	t := &translator{exporter: x, view: view, syntax: planner.Parse(sql)}
	if t.syntax == nil {
		x.problems.Add(sql.Pos, "a variable of view %s can be exported only inside a string; write its value out", view)
		return nil
	}
	x.views[view] = t.define(view, t.statement(t.syntax.Statement, nil, nil))
	return x.views[view]
}

func (t *translator) define(view string, query *relation) *relation {
	if query == nil {
		return nil
	}
	t.viewDDL = append(t.viewDDL, temporaryView(view, query.sql))
	return &relation{sql: name(view), columns: query.columns, updates: query.updates, ranks: query.ranks}
}

// statement returns nil after a refusal that hides its columns. outer is the SELECT whose columns it may read.
func (t *translator) statement(node sqlparser.TableStatement, ctes *cte, outer *block) *relation {
	if union, ok := node.(*sqlparser.Union); ok {
		return t.union(union, declare(union.With, ctes))
	}
	s := node.(*sqlparser.Select) // The planner has refused VALUES.
	return (&block{translator: t, node: s, ctes: declare(s.With, ctes), outer: outer}).translate(s)
}

func declare(with *sqlparser.With, ctes *cte) *cte {
	if with != nil {
		for _, node := range with.CTEs {
			ctes = &cte{node: node, earlier: ctes}
		}
	}
	return ctes
}

// named finds a name of WITH, which becomes a view of its own, or else a view.
func (t *translator) named(bare string, ctes *cte, at topology.Pos) *relation {
	for c := ctes; c != nil; c = c.earlier {
		if c.node.ID.String() == bare {
			if c.relation == nil {
				query := renamed(t.statement(c.node.Subquery, c.earlier, nil), c.node.Columns)
				t.hoisted++
				c.relation = t.define(fmt.Sprintf("%s:%d:%s", t.view, t.hoisted, bare), query)
			}
			return c.relation
		}
	}
	if !slices.ContainsFunc(t.Topology.Views, func(v topology.View) bool { return v.Name.Value == bare }) {
		if bare == "dual" {
			return &relation{sql: "(VALUES (1))"}
		}
		t.problems.Add(at, "a variable names the view %s; write its name out", bare)
		return nil
	}
	return t.exporter.view(bare)
}

func renamed(query *relation, as sqlparser.Columns) *relation {
	if query == nil || len(as) == 0 {
		return query
	}
	columns := slices.Clone(query.columns)
	for i := range columns {
		columns[i].Name = as[i].String()
	}
	return query.converted(columns)
}

// converted selects the query's columns under other names or in other types.
func (r *relation) converted(to []row.TableColumn) *relation {
	var items []string
	for i, c := range r.columns {
		items = append(items, value{sql: name(c.Name), typ: c.Type}.as(to[i].Type).sql+" AS "+name(to[i].Name))
	}
	return &relation{sql: "SELECT " + strings.Join(items, ", ") + "\nFROM " + parenthesized(r.sql), columns: to, updates: r.updates, ranks: r.ranks}
}

func (t *translator) union(union *sqlparser.Union, ctes *cte) *relation {
	left, right := t.statement(union.Left, ctes, nil), t.statement(union.Right, ctes, nil)
	if left == nil || right == nil {
		return nil
	}
	b := &block{translator: t, node: union.Right}
	if union.Limit != nil {
		b.refuse("limit", "a UNION with LIMIT is not translated; put the UNION in a derived table, and limit that")
	}
	columns := slices.Clone(left.columns)
	for i, c := range columns {
		first, second := c.Type, right.columns[i].Type
		_, common, err := expr.Common([]*expr.Expr{expr.Column(0, first), expr.Column(1, second)})
		if err != nil || !convertsAlike(first, common) || !convertsAlike(second, common) {
			b.refuse("", "the parts of the UNION give %s as %s and as %s, which Flink unites in another way; CAST them to one type", c.Name, first, second)
			return nil
		}
		if columns[i].Type = common; union.Distinct {
			b.equates("", value{sql: name(c.Name), typ: common})
		}
	}
	part := func(r *relation) string {
		if !slices.EqualFunc(r.columns, columns, func(a, b row.TableColumn) bool { return typeName(a.Type) == typeName(b.Type) }) {
			r = r.converted(columns)
		}
		return parenthesized(r.sql)
	}
	operator := " UNION ALL "
	if union.Distinct {
		operator = " UNION "
	}
	return &relation{sql: part(left) + operator + part(right), columns: columns, updates: left.updates || right.updates || union.Distinct}
}

// convertsAlike reports whether both systems make the same of a value as one of another type.
func convertsAlike(from, to row.Type) bool {
	return from.Kind == row.Null || from.Kind == to.Kind || classOf(from) == classOf(to) && classOf(to) != opaque
}
