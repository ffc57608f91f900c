package flink

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/expr"
	"millrace/internal/row"
	"millrace/topology/planner"
)

// spareDigits are computed beyond a quotient's scale, so that rounding it twice gives what rounding once would.
const spareDigits = 8

// maxSpent bounds a translation, since some, such as BETWEEN's, repeat an operand and so double with each level.
const maxSpent = 16 << 20

// value translates a node that is used as a value.
func (b *block) value(node sqlparser.Expr) value { return b.either(node).plain() }

// plain makes 1 or 0 of a condition.
func (v value) plain() value {
	if v.condition {
		return cast(v.sql, integerType)
	}
	return v
}

func (b *block) values(nodes ...sqlparser.Expr) (values []value, ok bool) {
	for _, node := range nodes {
		if node != nil {
			values = append(values, b.value(node))
		}
	}
	return values, !slices.ContainsFunc(values, value.refused)
}

func (b *block) either(node sqlparser.Expr) (v value) {
	switch {
	case b.spent > maxSpent:
		return value{}
	case b.grouping != nil:
		v = b.aboveGroups(node)
	default:
		v = b.expression(node)
	}
	if b.spent += max(len(v.sql), len("NULL")); b.spent > maxSpent {
		return b.refuse("", "the view's expressions grow too large in Flink's SQL; compute their inner parts in a derived table")
	}
	return v
}

// expression is the list of what has a translation.
func (b *block) expression(node sqlparser.Expr) value {
	if v, is := b.beyondRow(node); is {
		b.special[node] = v.typ
		return v
	}
	if v, is := b.predicate(node); is {
		return v
	}
	switch n := node.(type) {
	case *sqlparser.ColName:
		return b.column(n)
	case *sqlparser.Literal:
		return b.literal(n)
	case *sqlparser.NullVal:
		return cast("NULL", row.Type{Kind: row.Null})
	case *sqlparser.BinaryExpr:
		return b.arithmetic(n, n.Operator.ToString(), n.Left, n.Right)
	case *sqlparser.UnaryExpr:
		if n.Operator == sqlparser.UMinusOp {
			return b.arithmetic(n, "-", sqlparser.NewIntLiteral("0"), n.Expr)
		}
	case *sqlparser.CaseExpr:
		return b.caseOf(n)
	case *sqlparser.CastExpr:
		return b.convert(n, "cast", n.Expr, n.Type)
	case *sqlparser.ConvertExpr:
		return b.convert(n, "convert", n.Expr, n.Type)
	case *sqlparser.IntervalDateExpr:
		return b.shift(n)
	}
	return b.function(node)
}

// beyondRow translates the nodes that mean more than their own row.
func (b *block) beyondRow(node sqlparser.Expr) (_ value, is bool) {
	if at, size, step, is := planner.Window(node); is {
		return b.windowStart(b.wordOf(node), at, size, step), true
	}
	if planner.ReadsClock(node) {
		return b.refuse(b.wordOf(node), "Flink reads the clock once for each change, so rows would not age; filter by time where the sink is read"), true
	}
	switch n := node.(type) {
	case sqlparser.AggrFunc:
		return b.aggregate(n), true
	case *sqlparser.ArgumentLessWindowExpr:
		return b.rank(n), true
	case *sqlparser.Subquery:
		return b.scalar(n), true
	}
	return value{}, false
}

// wordOf returns the token by which a node is named and found.
func (b *block) wordOf(node sqlparser.Expr) string {
	switch n := node.(type) {
	case *sqlparser.CollateExpr:
		return "collate"
	case *sqlparser.SubstrExpr:
		return b.syntax.Spelling(b.node, "substring", "substr", "mid")
	case *sqlparser.JSONUnquoteExpr:
		return b.syntax.Spelling(b.node, "json_unquote", "->>")
	case *sqlparser.JSONExtractExpr:
		return b.syntax.Spelling(b.node, "json_extract", "->")
	case sqlparser.ValTuple:
		return "("
	case *sqlparser.UnaryExpr:
		return strings.TrimSpace(n.Operator.ToString())
	case *sqlparser.IntroducerExpr:
		return n.CharacterSet
	}
	word, _, _ := strings.Cut(sqlparser.String(node), "(")
	return strings.Trim(word, "` ")
}

func (b *block) untranslated(word string) value {
	return b.refuse(word, "%s has no translation that means the same in Flink; compute it in a generated column, or where the sink is read", strings.ToUpper(word))
}

// bind gives a node the type that it has in MySQL. Its operands must have been translated.
func (b *block) bind(node sqlparser.Expr) (*expr.Expr, error) {
	return expr.Bind(node, expr.Scope{
		Zone: b.Topology.Zone,
		Resolve: func(column *sqlparser.ColName) (*expr.Expr, error) {
			return expr.Column(0, b.column(column).typ), nil
		},
		Intercept: func(node sqlparser.Expr) (*expr.Expr, error) {
			if reflect.ValueOf(node).Kind() == reflect.Pointer {
				if t, known := b.special[node]; known {
					return expr.Column(0, t), nil
				}
			}
			return nil, nil
		},
	})
}

// typed builds a translation for the node's type.
func (b *block) typed(node sqlparser.Expr, word string, build func(row.Type) value) value {
	// Reading the columns again must not make them keys.
	above := b.grouping
	if above != nil {
		b.grouping = &grouping{keys: above.keys}
	}
	bound, err := b.bind(node)
	b.grouping = above
	if err != nil || typeName(bound.Type) == "" {
		return b.untranslated(word)
	}
	return build(bound.Type)
}

func (b *block) literal(n *sqlparser.Literal) value {
	return b.typed(n, n.Val, func(t row.Type) value {
		switch n.Type {
		case sqlparser.StrVal:
			sql, ok := b.withReferences(n.Val)
			if !ok {
				return b.refuse(n.Val, "a script can refer only to a plain ${NAME}; remove the default, or put the file's content in a variable")
			}
			return value{sql: sql, typ: t}
		case sqlparser.IntVal, sqlparser.DecimalVal:
			if t.Precision > maxDigits {
				return b.refuse(n.Val, "Flink's numbers have at most %d digits; shorten this one", maxDigits)
			}
			return value{sql: n.Val, typ: t}
		case sqlparser.FloatVal:
			return cast(n.Val, t)
		case sqlparser.DateVal, sqlparser.TimestampVal:
			return b.momentLiteral(n.Val)
		}
		return b.refuse(n.Val, "hexadecimal and bit literals are not translated; write a number or a string")
	})
}

func (b *block) arithmetic(node sqlparser.Expr, operator string, left, right sqlparser.Expr) value {
	if !slices.Contains([]string{"+", "-", "*", "/", "div", "%"}, operator) {
		return b.untranslated(operator)
	}
	operands, ok := b.values(left, right)
	if !ok {
		return value{}
	}
	x, y := operands[0], operands[1]
	if x.class() != number || y.class() != number {
		return b.refuse(operator, "Flink computes only with numbers, not with %s and %s; CAST them to DECIMAL", x.typ, y.typ)
	}
	return b.typed(node, operator, func(t row.Type) value {
		switch {
		case operator == "/":
			return b.divide(operator, x, y, t)
		case operator == "div" || operator == "%":
			if typeName(x.typ) != "BIGINT" || typeName(y.typ) != "BIGINT" {
				return b.refuse(operator, "%s means the same in Flink only for signed integers; CAST both sides to SIGNED", strings.ToUpper(operator))
			}
			format := map[string]string{"div": "%s / NULLIF(%s, 0)", "%": "MOD(%s, NULLIF(%s, 0))"}[operator]
			return cast(fmt.Sprintf(format, x.sql, cast(y.sql, integerType).sql), t)
		case !isExact(t):
			return value{sql: "(" + x.as(doubleType).sql + " " + operator + " " + y.as(doubleType).sql + ")", typ: t}
		case t.Scale > safeScale && resultDigits(operator, x.typ, y.typ) > maxDigits:
			return b.refuse(operator, "Flink would drop digits of this result, which could have more than %d; CAST the operands to smaller DECIMALs", maxDigits)
		}
		b.differ(overflow, "")
		if _, constant := left.(*sqlparser.Literal); constant && t.Kind == row.Int {
			// Flink would compute with two small literals in 32 bits.
			x = cast(x.sql, x.typ)
		}
		return cast(x.sql+" "+operator+" "+y.sql, t)
	})
}

// resultDigits is the precision that Flink wants for a sum or a product.
func resultDigits(operator string, x, y row.Type) int {
	if operator == "*" {
		return digits(x) + digits(y) + 1
	}
	return max(digits(x)-x.Scale, digits(y)-y.Scale) + max(x.Scale, y.Scale) + 1
}

// divide gives NULL for a zero divisor, where Flink would fail.
func (b *block) divide(word string, x, y value, t row.Type) value {
	if !isExact(t) {
		return cast(x.as(doubleType).sql+" / NULLIF("+y.as(doubleType).sql+", 0)", t)
	}
	// A quotient of 38 digits has the dividend's scale less the divisor's.
	dividend := row.Type{Kind: row.Decimal, Precision: maxDigits, Scale: t.Scale + y.typ.Scale + spareDigits}
	if dividend.Scale > maxDigits/2+safeScale {
		return b.refuse(word, "Flink would drop digits of this quotient; CAST the operands to DECIMALs of smaller scales")
	}
	b.note(quotients)
	b.differ(overflow, "")
	return cast(x.as(dividend).sql+" / NULLIF("+y.sql+", 0)", t)
}

// choice builds an expression whose result is one of the options, which build is given in the result's type.
func (b *block) choice(node sqlparser.Expr, word string, options []sqlparser.Expr, build func([]string) string) value {
	values, ok := b.values(options...)
	if !ok {
		return value{}
	}
	return b.typed(node, word, func(t row.Type) value {
		converted := make([]string, len(values))
		for i, v := range values {
			if !convertsAlike(v.typ, t) {
				return b.refuse(word, "%s turns %s into %s, which Flink does in another way; CAST them to one type", strings.ToUpper(word), v.typ, t)
			}
			converted[i] = v.as(t).sql
		}
		return cast(build(converted), t)
	})
}

func (b *block) caseOf(n *sqlparser.CaseExpr) value {
	return b.branches(n, "case", n.Expr, n.Whens, n.Else)
}

func (b *block) branches(node sqlparser.Expr, word string, subject sqlparser.Expr, whens []*sqlparser.When, otherwise sqlparser.Expr) value {
	var tests []value
	var results []sqlparser.Expr
	for _, when := range whens {
		test := when.Cond
		if subject != nil {
			test = &sqlparser.ComparisonExpr{Operator: sqlparser.EqualOp, Left: subject, Right: test}
		}
		tests, results = append(tests, b.condition(test)), append(results, when.Val)
	}
	if results = append(results, otherwise); slices.ContainsFunc(tests, value.refused) {
		b.values(results...)
		return value{}
	}
	return b.choice(node, word, results, func(results []string) string {
		sql := "CASE"
		for i, test := range tests {
			sql += " WHEN " + test.sql + " THEN " + results[i]
		}
		if otherwise != nil {
			sql += " ELSE " + results[len(tests)]
		}
		return sql + " END"
	})
}

func (b *block) convert(node sqlparser.Expr, word string, operand sqlparser.Expr, to *sqlparser.ConvertType) value {
	v := b.value(operand)
	if v.refused() {
		return v
	}
	return b.typed(node, word, func(t row.Type) value {
		switch {
		case v.class() == null:
			return v.as(t)
		case isExact(v.typ) && t.Kind == row.Int && !t.Unsigned:
			// Flink's cast would cut the fraction off.
			b.differ(overflow, "")
			return cast("ROUND("+v.sql+", 0)", t)
		case isExact(v.typ) && t.Kind == row.Decimal && t.Precision <= maxDigits:
			b.differ(overflow, "")
			return cast(v.sql, t)
		case v.class() == number && t.Kind == row.Double,
			t.Kind == row.Text && to.Length == nil && to.Charset.Name == "" && printsAlike(v.typ):
			return cast(v.sql, t)
		case v.class() == moment && (t.Kind == row.Date || t.Kind == row.Datetime && t.Scale >= v.typ.Scale):
			return v.wallClock().as(t)
		}
		return b.refuse(word, "Flink converts %s to %s in another way; store the value in that type, as in a generated column", v.typ, t)
	})
}

// printsAlike reports whether Flink's cast to STRING gives the text that MySQL prints.
func printsAlike(t row.Type) bool {
	return classOf(t) == text || isExact(t) && t.ZeroFill == 0 || t.Kind == row.Date || t.Kind == row.Datetime
}
