package flink

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/expr"
	"millrace/internal/row"
)

// grouping is a GROUP BY. Flink needs every column that is read above it to be a key, so those that MySQL lets
// through, because they depend on the keys, are added. That splits no group.
type grouping struct {
	keys, dependents []string
}

func (g *grouping) has(v value) bool { return slices.Contains(g.keys, v.sql) }

func (g *grouping) String() string { return strings.Join(slices.Concat(g.keys, g.dependents), ", ") }

// contains reports whether a node of that type is in the tree, outside its subqueries.
func contains[T any](root sqlparser.SQLNode) (found bool) {
	// The visitor returns no error.
	_ = sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		_, is := node.(T)
		_, isSubquery := node.(*sqlparser.Subquery)
		found = found || is
		return !found && !isSubquery, nil
	}, root)
	return found
}

func hasGroupBy(s *sqlparser.Select) bool { return s.GroupBy != nil && len(s.GroupBy.Exprs) > 0 }

func isGrouped(s *sqlparser.Select) bool {
	return hasGroupBy(s) || contains[sqlparser.AggrFunc](s.SelectExprs) || contains[sqlparser.AggrFunc](s.Having)
}

func (b *block) group(s *sqlparser.Select) {
	if !isGrouped(s) {
		return
	}
	g := &grouping{}
	b.clause, b.updates = sqlparser.GROUP, b.updates || b.window == nil
	if hasGroupBy(s) {
		for _, node := range s.GroupBy.Exprs {
			key := b.term(node)
			b.equates("group", key)
			g.keys = append(g.keys, key.sql)
		}
	} else if b.outer == nil {
		b.note(emptyAggregates)
	}
	if b.window != nil {
		g.keys = append(g.keys, b.window.end)
	}
	b.grouping = g
}

// grouped notes a column that is read above GROUP BY.
func (b *block) grouped(column value) value {
	g := b.grouping
	switch {
	case g == nil || column.refused() || g.has(column) || slices.Contains(g.dependents, column.sql):
	case len(g.keys) == 0:
		return b.refuse("", "Flink cannot select %s beside an aggregate; group by it", column.sql)
	default:
		g.dependents = append(g.dependents, column.sql)
	}
	return column
}

// aboveGroups translates a node. If it is one of the keys, the columns inside it are not read.
func (b *block) aboveGroups(node sqlparser.Expr) value {
	g, before := b.grouping, len(b.grouping.dependents)
	v := b.expression(node)
	if key := v.plain(); g.has(key) {
		g.dependents = g.dependents[:before]
		return key
	}
	return v
}

func (b *block) aggregate(call sqlparser.AggrFunc) value {
	word := call.AggrName()
	switch call.(type) {
	case *sqlparser.CountStar:
		return value{sql: "COUNT(*)", typ: integerType}
	case *sqlparser.Count, *sqlparser.Sum, *sqlparser.Avg, *sqlparser.Min, *sqlparser.Max:
	default:
		return b.refuse(word, "Flink's counterpart of %s gives other values or another order; use COUNT, SUM, AVG, MIN or MAX", strings.ToUpper(word))
	}
	if len(call.GetArgs()) > 1 {
		return b.refuse(word, "COUNT of several values is not translated; count the rows of a SELECT DISTINCT")
	}
	above, clause := b.grouping, b.clause
	b.grouping = nil
	arg := b.value(call.GetArg())
	b.grouping, b.clause = above, clause
	if arg.refused() {
		return arg
	}
	distinct := ""
	if d, ok := call.(sqlparser.DistinctableAggr); ok && d.IsDistinct() {
		distinct = "DISTINCT "
		b.equates(word, arg)
	}
	count := value{sql: "COUNT(" + distinct + arg.sql + ")", typ: integerType}
	switch call.(type) {
	case *sqlparser.Count:
		return count
	case *sqlparser.Min, *sqlparser.Max:
		b.orders(word, arg)
		return value{sql: strings.ToUpper(word) + "(" + arg.sql + ")", typ: arg.typ}
	case *sqlparser.Sum:
		return b.sum(word, distinct, arg)
	}
	// Flink's own average of integers is an integer.
	total := b.sum(word, distinct, arg)
	if total.refused() {
		return total
	}
	quotient, _ := expr.Call("/", expr.Column(0, arg.typ), expr.Column(1, integerType)) // Any two numbers divide.
	return b.divide(word, total, count, quotient.Type)
}

func (b *block) sum(word, distinct string, arg value) value {
	if arg.class() != number {
		return b.refuse(word, "Flink adds up only numbers, not %s; CAST it to DECIMAL", arg.typ)
	}
	_, total, _ := expr.Summand(expr.Column(0, arg.typ)) // Any number can be added.
	if isExact(arg.typ) {
		// Flink would keep a sum of integers in a BIGINT.
		arg = arg.as(row.Type{Kind: row.Decimal, Precision: digits(arg.typ), Scale: arg.typ.Scale})
		total.Precision = maxDigits
	} else {
		arg = arg.as(doubleType)
		b.note(floatingPoint)
	}
	return value{sql: "SUM(" + distinct + arg.sql + ")", typ: total}
}
