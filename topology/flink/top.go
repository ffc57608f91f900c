package flink

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// Flink 1.20 keeps leading rows correctly only while it need not follow their numbers. Under an OFFSET, a lower
// bound or a number that is read, it can leave rows in the sink that have left the view.

// limit leaves out an ORDER BY that chooses no rows.
func (b *block) limit(s *sqlparser.Select) []string {
	if b.clause = sqlparser.ORDER; s.Limit == nil {
		return nil
	}
	if len(s.OrderBy) == 0 {
		b.refuse("limit", "LIMIT without ORDER BY would keep other rows in Flink; add an ORDER BY")
		return nil
	}
	if offset, isCount := countOf(s.Limit.Offset); s.Limit.Offset != nil && (!isCount || offset > 0) {
		b.refuse("limit", "under an OFFSET, Flink leaves rows in the sink that have left the view; keep the leading rows too, and skip them where the sink is read")
	}
	return []string{"ORDER BY " + b.order(s.OrderBy, b.term), "LIMIT " + sqlparser.String(s.Limit.Rowcount)}
}

// order relies on both systems sorting NULL below every value.
func (b *block) order(terms sqlparser.OrderBy, translate func(sqlparser.Expr) value) string {
	b.updates = true
	b.note(ties)
	var list []string
	for _, term := range terms {
		v := translate(term.Expr)
		if b.orders("order", v); term.Direction == sqlparser.DescOrder {
			v.sql += " DESC"
		}
		list = append(list, v.sql)
	}
	return strings.Join(list, ", ")
}

func (b *block) rank(call *sqlparser.ArgumentLessWindowExpr) value {
	word, spec := call.Type.ToString(), call.OverClause.WindowSpec
	switch {
	case call.Type != sqlparser.RowNumberExprType:
		return b.refuse(word, "Flink's streams have no %s; use ROW_NUMBER", strings.ToUpper(word))
	case spec == nil || !spec.Name.IsEmpty() || len(spec.OrderClause) == 0:
		return b.refuse(word, "ROW_NUMBER needs its ORDER BY inside OVER (...) for Flink; write it there")
	case b.node.GetLimit() != nil:
		return b.refuse(word, "Flink bounds ROW_NUMBER only by a filter; select it in a derived table, and write WHERE n <= N in place of LIMIT")
	}
	var partition []string
	for _, node := range spec.PartitionClause {
		v := b.value(node)
		b.equates("partition", v)
		partition = append(partition, v.sql)
	}
	over := "ORDER BY " + b.order(spec.OrderClause, b.value)
	if len(partition) > 0 {
		over = "PARTITION BY " + strings.Join(partition, ", ") + " " + over
	}
	return value{sql: "ROW_NUMBER() OVER (" + over + ")", typ: integerType}
}

// bound translates a term of WHERE that keeps the leading rows by their number.
func (b *block) bound(node sqlparser.Expr) (_ value, is bool) {
	filter, ok := node.(*sqlparser.ComparisonExpr)
	if !ok {
		return value{}, false
	}
	f, isColumn := b.fieldOf(filter.Left)
	count, isCount := countOf(filter.Right)
	first := count == 1 && (filter.Operator == sqlparser.EqualOp || filter.Operator == sqlparser.LessEqualOp)
	if !isColumn || !f.isRank() || !isCount || !first && filter.Operator != sqlparser.LessEqualOp && filter.Operator != sqlparser.LessThanOp {
		return value{}, false
	}
	if first {
		b.firsts = append(b.firsts, f)
	}
	return truth("%s.%s %s %d", name(f.as), name(f.column().Name), comparisons[filter.Operator], count), true
}

func (f field) isRank() bool { return slices.Contains(f.of.ranks, f.index) }

// readRank translates any other use of a row's number.
func (b *block) readRank(f field) value {
	if slices.Contains(b.firsts, f) {
		return cast("1", integerType)
	}
	return b.refuse(f.column().Name, "Flink can leave stale rows in the sink if a ROW_NUMBER is read; use %s only in WHERE %[1]s <= N or = 1, and do not select it", f.column().Name)
}
