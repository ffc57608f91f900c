package flink

import (
	"fmt"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// where translates each AND-ed term. Only these can be EXISTS or IN a subquery, or read the outer query.
func (b *block) where(s *sqlparser.Select) (terms []string) {
	if b.clause = sqlparser.WHERE; s.Where == nil {
		return nil
	}
	for _, node := range sqlparser.SplitAndExpression(nil, s.Where.Expr) {
		if b.isScalar && b.takeLink(node) {
			continue
		}
		term, done := b.bound(node)
		if !done {
			term, done = b.membership(node, "")
		}
		if !done {
			b.mayCorrelate = s.Limit == nil && !isGrouped(s)
			term = b.condition(node)
			b.mayCorrelate = false
		}
		terms = append(terms, term.sql)
	}
	return terms
}

// link is an equality that ties a scalar subquery to the query around it.
type link struct{ inner, outer field }

func (b *block) takeLink(node sqlparser.Expr) bool {
	equality, ok := node.(*sqlparser.ComparisonExpr)
	if !ok || equality.Operator != sqlparser.EqualOp {
		return false
	}
	for _, sides := range [][2]sqlparser.Expr{{equality.Left, equality.Right}, {equality.Right, equality.Left}} {
		inner, isInner := b.fieldOf(sides[0])
		outer, isOuter := b.outer.fieldOf(sides[1])
		if _, hidden := b.fieldOf(sides[1]); isInner && isOuter && !hidden {
			b.links = append(b.links, link{inner, outer})
			return true
		}
	}
	return false
}

// groupByLinks computes all runs of a scalar subquery at once.
func (b *block) groupByLinks() {
	for i, l := range b.links {
		b.items = append(b.items, item{name: fmt.Sprintf("key:%d", i+1), field: l.inner})
		b.grouping.keys = append(b.grouping.keys, b.read(l.inner).sql)
	}
}

// membership translates EXISTS, or IN a subquery, after what negates it.
func (b *block) membership(node sqlparser.Expr, not string) (_ value, is bool) {
	switch n := node.(type) {
	case *sqlparser.NotExpr:
		if not == "" {
			return b.membership(n.Expr, "NOT ")
		}
	case *sqlparser.ExistsExpr:
		if rows := b.rowsOf("exists", n.Subquery); rows != nil {
			return truth("%sEXISTS %s", not, indent(parenthesized(rows.sql))[2:]), true
		}
		return value{}, true
	case *sqlparser.ComparisonExpr:
		subquery, ok := n.Right.(*sqlparser.Subquery)
		switch {
		case !ok:
		case n.Operator == sqlparser.InOp, n.Operator == sqlparser.EqualOp && n.Modifier == sqlparser.Any:
			return b.inSubquery(n.Left, subquery, not != ""), true
		case n.Operator == sqlparser.NotInOp, n.Operator == sqlparser.NotEqualOp && n.Modifier == sqlparser.All:
			return b.inSubquery(n.Left, subquery, not == ""), true
		}
	}
	return value{}, false
}

func (b *block) rowsOf(word string, subquery *sqlparser.Subquery) *relation {
	if s, ok := subquery.Select.(*sqlparser.Select); ok && isGrouped(s) && !hasGroupBy(s) {
		b.refuse(word, "in Flink an aggregate of no rows has no row; compare with the subquery, as in (SELECT COUNT(*) ...) > 0")
		return nil
	}
	b.updates = true
	return b.statement(subquery.Select, b.ctes, b)
}

func (b *block) inSubquery(node sqlparser.Expr, subquery *sqlparser.Subquery, negated bool) value {
	subject, rows := b.value(node), b.rowsOf("in", subquery)
	if subject.refused() || rows == nil {
		return value{}
	}
	member := value{sql: name(rows.columns[0].Name), typ: rows.columns[0].Type}
	if typeName(subject.typ) != typeName(member.typ) || subject.class() != member.class() {
		return b.refuse("in", "IN a subquery needs one type on both sides for Flink, not %s and %s; CAST one, or use EXISTS", subject.typ, member.typ)
	}
	b.equates("in", subject)
	b.equates("in", member)
	operator := "IN"
	if negated {
		operator = "NOT IN"
	}
	return truth("%s %s %s", subject.sql, operator, indent(parenthesized(rows.sql))[2:])
}

// scalar takes only a bare aggregate, since what that is over no rows is known.
func (b *block) scalar(subquery *sqlparser.Subquery) value {
	inner := &block{translator: b.translator, node: subquery.Select, ctes: b.ctes, outer: b, isScalar: true}
	s, ok := subquery.Select.(*sqlparser.Select)
	var call sqlparser.AggrFunc
	if ok && !hasGroupBy(s) && s.Having == nil && s.Limit == nil {
		inner.ctes = declare(s.With, b.ctes)
		if only, ok := s.SelectExprs.Exprs[0].(*sqlparser.AliasedExpr); ok {
			call, _ = only.Expr.(sqlparser.AggrFunc)
		}
	}
	switch {
	case call == nil:
		return inner.refuse("", "for Flink a scalar subquery must be one bare aggregate; compute with it outside, or use a LEFT JOIN")
	case b.grouping != nil || b.clause == sqlparser.FROM || b.clause == sqlparser.GROUP || b.clause == sqlparser.ORDER:
		return inner.refuse("", "a subquery in ON, GROUP BY or ORDER BY, or above GROUP BY, is not translated; move it to a SELECT around or inside this one")
	}
	if known, is := b.scalars[subquery]; is {
		return known
	}
	b.updates = true
	rows := inner.translate(s)
	if rows == nil {
		return value{}
	}
	v := value{sql: parenthesized(rows.sql), typ: rows.columns[0].Type}
	if len(inner.links) > 0 {
		v = b.joinBack(rows, inner.links)
	}
	if call.AggrName() == "count" {
		v.sql = "COALESCE(" + v.sql + ", 0)"
	}
	b.scalars[subquery] = v
	return v
}

// joinBack spells a correlated subquery as a join, since Flink's own rewriting fails beside an EXISTS.
func (b *block) joinBack(rows *relation, links []link) value {
	alias := fmt.Sprintf("subquery:%d", len(b.joinedBack)+1)
	column := func(index int) value { return b.read(field{as: alias, of: rows, index: index}) }
	var on []string
	for i, l := range links {
		on = append(on, b.compare("=", "=", column(i+1), b.read(l.outer)).sql)
	}
	b.joinedBack = append(b.joinedBack, "LEFT JOIN "+parenthesized(rows.sql)+" AS "+name(alias)+" ON "+strings.Join(on, " AND "))
	return column(0)
}
