package flink

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
)

var comparisons = map[sqlparser.ComparisonExprOperator]string{
	sqlparser.EqualOp: "=", sqlparser.NotEqualOp: "<>", sqlparser.NullSafeEqualOp: notDistinct,
	sqlparser.LessThanOp: "<", sqlparser.LessEqualOp: "<=", sqlparser.GreaterThanOp: ">", sqlparser.GreaterEqualOp: ">=",
}

const notDistinct = "IS NOT DISTINCT FROM"

// condition translates a node that is used as a truth value.
func (b *block) condition(node sqlparser.Expr) value {
	switch v := b.either(node); {
	case v.refused(), v.condition:
		return v
	case v.class() == null:
		return truth("CAST(NULL AS BOOLEAN)")
	case v.class() == number:
		return truth("(%s <> 0)", v.sql)
	default:
		return b.refuse("", "Flink takes no %s as a condition; compare it with something", v.typ)
	}
}

// predicate translates the nodes whose result is a truth value.
func (b *block) predicate(node sqlparser.Expr) (_ value, is bool) {
	switch n := node.(type) {
	case sqlparser.BoolVal:
		return truth("%s", strings.ToUpper(sqlparser.String(n))), true
	case *sqlparser.AndExpr:
		return connect("AND", b.condition(n.Left), b.condition(n.Right)), true
	case *sqlparser.OrExpr:
		return connect("OR", b.condition(n.Left), b.condition(n.Right)), true
	case *sqlparser.XorExpr:
		return connect("<>", b.condition(n.Left), b.condition(n.Right)), true
	case *sqlparser.NotExpr:
		return negated(b.condition(n.Expr), true), true
	case *sqlparser.IsExpr:
		translate := b.condition
		if n.Right == sqlparser.IsNullOp || n.Right == sqlparser.IsNotNullOp {
			translate = b.value
		}
		if v := translate(n.Left); !v.refused() {
			return truth("(%s %s)", v.sql, strings.ToUpper(n.Right.ToString())), true
		}
		return value{}, true
	case *sqlparser.BetweenExpr:
		return negated(connect("AND", b.compareNodes("between", ">=", n.Left, n.From), b.compareNodes("between", "<=", n.Left, n.To)), !n.IsBetween), true
	case *sqlparser.ComparisonExpr:
		return b.comparison(n), true
	case *sqlparser.ExistsExpr:
		return b.misplacedSubquery("exists"), true
	}
	return value{}, false
}

func (b *block) misplacedSubquery(word string) value {
	return b.refuse(word, "Flink has %s with a subquery only as one of WHERE's AND-ed terms; use a LEFT JOIN to the subquery's DISTINCT rows", strings.ToUpper(word))
}

func connect(operator string, terms ...value) value {
	if slices.ContainsFunc(terms, value.refused) {
		return value{}
	}
	list := make([]string, len(terms))
	for i, term := range terms {
		list[i] = term.sql
	}
	return truth("(%s)", strings.Join(list, " "+operator+" "))
}

func negated(v value, negate bool) value {
	if v.refused() || !negate {
		return v
	}
	return truth("(NOT %s)", v.sql)
}

func (b *block) comparison(n *sqlparser.ComparisonExpr) value {
	word := strings.TrimPrefix(n.Operator.ToString(), "not ")
	if n.Operator == sqlparser.NotEqualOp {
		word = b.syntax.Spelling(b.node, "!=", "<>")
	}
	list, isList := n.Right.(sqlparser.ValTuple)
	_, isRow := n.Left.(sqlparser.ValTuple)
	switch {
	case isRow:
		return b.refuse(word, "a comparison of rows is not translated; compare the values one by one")
	case n.Modifier != sqlparser.Missing, word == "in" && !isList:
		return b.misplacedSubquery(word)
	case word == "in":
		tests := make([]value, len(list))
		for i, member := range list {
			tests[i] = b.compareNodes(word, "=", n.Left, member)
		}
		return negated(connect("OR", tests...), n.Operator == sqlparser.NotInOp)
	case word == "like":
		return negated(b.like(n), n.Operator == sqlparser.NotLikeOp)
	case comparisons[n.Operator] != "":
		return b.compareNodes(word, comparisons[n.Operator], n.Left, n.Right)
	}
	return b.untranslated(word)
}

func (b *block) like(n *sqlparser.ComparisonExpr) value {
	pattern, isConstant := stringOf(n.Right)
	if !isConstant || n.Escape != nil || strings.Contains(pattern, `\`) {
		return b.refuse("like", "Flink escapes patterns in another way; give LIKE a constant with no backslash and no ESCAPE")
	}
	operands, ok := b.values(n.Left, n.Right)
	switch {
	case !ok:
		return value{}
	case operands[0].class() != text:
		return b.refuse("like", "Flink's LIKE takes only text, not %s; CAST it to CHAR", operands[0].typ)
	}
	b.equates("like", operands[0])
	return truth("(%s LIKE %s)", operands[0].sql, operands[1].sql)
}

func stringOf(node sqlparser.Expr) (string, bool) {
	if literal, ok := node.(*sqlparser.Literal); ok && literal.Type == sqlparser.StrVal {
		return literal.Val, true
	}
	return "", false
}

// compareNodes reads a string beside a date as a date.
func (b *block) compareNodes(word, operator string, left, right sqlparser.Expr) value {
	x, y := b.value(left), b.value(right)
	if written, is := stringOf(right); is && x.class() == moment {
		y = b.momentLiteral(written)
	} else if written, is := stringOf(left); is && y.class() == moment {
		x = b.momentLiteral(written)
	}
	return b.compare(word, operator, x, y)
}

func (b *block) compare(word, operator string, x, y value) value {
	switch {
	case x.refused() || y.refused():
		return value{}
	case x.class() == null:
		x = x.as(y.typ)
	case y.class() == null:
		y = y.as(x.typ)
	case x.class() != y.class():
		return b.refuse(word, "Flink compares %s with %s in another way; CAST one to the other's type", x.typ, y.typ)
	case x.class() == moment && x.typ.Kind != y.typ.Kind:
		x, y = x.wallClock(), y.wallClock()
	case x.class() == number && (!isExact(x.typ) || !isExact(y.typ)):
		x, y = x.as(doubleType), y.as(doubleType)
	}
	// A literal takes the collation of what it is compared with.
	for _, v := range []value{x, y} {
		if !strings.HasSuffix(v.sql, "'") {
			b.equates(word, v)
		}
	}
	return truth("(%s %s %s)", x.sql, operator, y.sql)
}

// equates checks a value that is compared with others.
func (b *block) equates(word string, v value) {
	switch {
	case v.refused():
	case v.class() == opaque && v.typ.Kind != row.Year:
		b.refuse(word, "Flink compares values of type %s in another way; only select them", v.typ)
	case isCollated(v.typ):
		b.note(collations)
	}
}

// orders checks a value that is sorted.
func (b *block) orders(word string, v value) {
	if b.equates(word, v); v.typ.Kind == row.Enum && word == "order" {
		b.refuse(word, "MySQL sorts an ENUM by its labels' places, which Flink does not know; sort by a CASE of the labels")
	}
}

// isCollated reports whether some texts that differ are equal. Other _bin collations ignore trailing spaces.
func isCollated(t row.Type) bool { return classOf(t) == text && t.Collation != "utf8mb4_0900_bin" }
