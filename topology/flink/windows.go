package flink

import (
	"fmt"
	"time"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
	"millrace/topology/planner"
)

var windowType = row.Type{Kind: row.Datetime}

// tableWindow is a grouping of one stream by a window of its event time. Flink frees only such a grouping's state.
type tableWindow struct {
	time       field
	size, step time.Duration
	// from takes the stream's place, and has the columns start and end.
	from, start, end string
}

func (b *block) findWindow(s *sqlparser.Select) {
	if b.joins || !hasGroupBy(s) || contains[*sqlparser.Subquery](s.Where) {
		return
	}
	b.clause = sqlparser.GROUP
	for _, node := range s.GroupBy.Exprs {
		if it, is := b.itemFor(node); is {
			node = it.node
		}
		at, size, step, _ := planner.Window(node)
		f, isColumn := b.fieldOf(at)
		if !isColumn || f.of.source == nil || f.of.source.schema.Time != f.column().Name {
			continue
		}
		function, spans := "TUMBLE", interval(size)
		if size != step {
			function, spans = "HOP", interval(step)+", "+spans
		}
		b.window = &tableWindow{
			time: f, size: size, step: step, start: name(f.as) + ".window_start", end: name(f.as) + ".window_end",
			from: fmt.Sprintf("TABLE(%s(TABLE %s, DESCRIPTOR(%s), %s)) AS %s", function, f.of.sql, name(f.column().Name), spans, name(f.as)),
		}
		b.note(closedWindows)
		return
	}
}

func (b *block) fieldOf(node sqlparser.Expr) (field, bool) {
	if column, ok := node.(*sqlparser.ColName); ok {
		return b.visible.find(column)
	}
	return field{}, false
}

func (b *block) windowStart(word string, node sqlparser.Expr, size, step time.Duration) value {
	if f, _ := b.fieldOf(node); b.window != nil && b.window.time == f && b.window.size == size && b.window.step == step {
		return value{sql: b.window.start, typ: windowType}
	}
	if size != step || day%step != 0 {
		return b.refuse(word, "Flink has this window only in the GROUP BY of one Kafka table, over its `time` column; group there, or use a TUMBLE whose length divides a day")
	}
	at := b.value(node)
	if at.refused() {
		return at
	}
	clock, seconds := at.wallClock().sql, int(step.Seconds())
	return cast(fmt.Sprintf("TIMESTAMPADD(SECOND, CAST(HOUR(%s) * 3600 + MINUTE(%[1]s) * 60 + SECOND(%[1]s) AS INT) / %d * %[2]d, CAST(CAST(%[1]s AS DATE) AS TIMESTAMP(0)))", clock, seconds), windowType)
}
