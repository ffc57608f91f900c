package flink

import (
	"fmt"
	"strings"
	"time"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
)

var (
	unitLengths = map[string]time.Duration{"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day}
	unitMonths  = map[string]int{"month": 1, "quarter": 3, "year": 12}
	// dateParts has Java's pattern for each of DATE_FORMAT's that needs no locale.
	dateParts = map[byte]string{'Y': "yyyy", 'm': "MM", 'd': "dd", 'H': "HH", 'i': "mm", 's': "ss", 'S': "ss", 'T': "HH:mm:ss"}
)

func (b *block) momentLiteral(written string) value {
	if _, err := time.Parse(time.DateOnly, written); err == nil {
		return value{sql: "DATE " + quote(written), typ: dateType}
	}
	_, fraction, _ := strings.Cut(written, ".")
	if parsed, err := time.Parse(time.DateTime, written); err == nil && len(fraction) <= 6 {
		return value{sql: "TIMESTAMP " + quote(parsed.Format(time.DateTime+".999999")), typ: row.Type{Kind: row.Datetime, Scale: len(fraction)}}
	}
	return b.refuse(written, "Flink does not read this as a date; write it as '2024-01-31' or '2024-01-31 08:00:00'")
}

// shift translates a date plus or minus an INTERVAL.
func (b *block) shift(n *sqlparser.IntervalDateExpr) value {
	const word = "interval"
	at := b.value(n.Date)
	unit := strings.ToLower(n.NormalizedUnit().ToString())
	count, isConstant := countOf(n.Interval)
	length, months := unitLengths[unit], unitMonths[unit]
	switch {
	case at.refused():
		return at
	case at.class() != moment || !isConstant || length == 0 && months == 0:
		return b.refuse(word, "only a date and a whole number of one unit, from SECOND to YEAR, are translated; write it as in at + INTERVAL 90 MINUTE")
	case length > 0 && count >= int(maxInterval/length):
		return b.refuse(word, "Flink's intervals are shorter than 1,000 days; count in months or years")
	}
	sign := "+"
	if n.IsSubtraction() {
		sign = "-"
	}
	return b.typed(n, word, func(t row.Type) value {
		if at = at.as(t); months > 0 {
			return cast(fmt.Sprintf("TIMESTAMPADD(MONTH, %s%d, %s)", sign, count*months, at.sql), t)
		}
		// A cast would hide from Flink that a join is bounded in time.
		return value{sql: "(" + at.sql + " " + sign + " " + interval(time.Duration(count)*length) + ")", typ: t}
	})
}

func datePart(function string) translation {
	return translation{takes: moment, spell: func(c call) string { return function + "(" + c.args[0].wallClock().sql + ")" }}
}

func dateOf(v value) string { return v.wallClock().as(dateType).sql }

func dateFormat(c call) string {
	format, isConstant := stringOf(c.nodes[1])
	var pattern strings.Builder
	previous := ""
	for i := 0; isConstant && i < len(format); i++ {
		part := format[i : i+1]
		if part == "%" && i+1 < len(format) {
			i++
			// Java would take two like patterns in a row for one longer pattern.
			if part = dateParts[format[i]]; part == "" || strings.HasSuffix(previous, part[:1]) {
				return ""
			}
		} else if !strings.Contains("0123456789-/:., _", part) {
			return ""
		}
		previous = part
		pattern.WriteString(part)
	}
	if pattern.Len() == 0 {
		return ""
	}
	return "DATE_FORMAT(" + c.args[0].wallClock().sql + ", " + quote(pattern.String()) + ")"
}
