package rollup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math/big"
	"slices"

	"millrace/client"
)

// Limits on an answer.
const (
	defaultLimit = 100
	maxLimit     = 1000
	maxRows      = 200_000
)

// Data answers a question.
func (r *Report) Data(ctx context.Context, h History, q client.ReportQuery) (client.ReportData, error) {
	measures := r.Measures
	chosen, err := findAll("measure", q.Measures, r.measureNames())
	if err != nil {
		return client.ReportData{}, err
	}
	if chosen != nil {
		measures = nil
		for _, at := range chosen {
			measures = append(measures, r.Measures[at])
		}
	}
	return r.answer(ctx, h, q, measures)
}

// Values lists those that a dimension has in a question's range, under its filters.
func (r *Report) Values(ctx context.Context, h History, dimension string, q client.ReportQuery) (client.ReportValues, error) {
	q.GroupBy, q.Step, q.Limit = []string{dimension}, wholeRange, cmp.Or(q.Limit, maxLimit)
	data, err := r.answer(ctx, h, q, []Measure{{Divisor: -1}})
	values := client.ReportValues{Values: []client.ReportValue{}, More: data.MoreGroups}
	for _, group := range data.Groups {
		count, _ := group.Values[""].Int64() // It is a count of rows.
		values.Values = append(values.Values, client.ReportValue{Value: group.Group[data.GroupBy[0]], Count: count})
	}
	return values, err
}

func (r *Report) answer(ctx context.Context, h History, q client.ReportQuery, measures []Measure) (data client.ReportData, _ error) {
	parts := partsOf(measures)
	over, err := r.spanOf(q, h, h.since(parts))
	if err != nil {
		return data, err
	}
	groups, err := r.newGrouping(q.Filters, q.GroupBy)
	if err != nil {
		return data, err
	}
	if q.Limit < 0 || q.Limit > maxLimit {
		return data, mistakef("the limit is from 1 to %d groups", maxLimit)
	}
	// Which groups lead is known only once all is read, so their steps take a second pass.
	first, grouped := over, len(groups.by) > 0
	if grouped {
		first.step = 0
	} else if err := checkRows(over, 1); err != nil {
		return data, err
	}
	totals, err := r.tally(ctx, h, parts, groups, first)
	if err != nil {
		return data, err
	}
	leading, series := totals.leading(groups, measures[0], cmp.Or(q.Limit, defaultLimit)), totals
	if grouped && over.step > 0 {
		if err := checkRows(over, len(leading)); err != nil {
			return data, err
		}
		groups.keepOnly(leading)
		if series, err = r.tally(ctx, h, parts, groups, over); err != nil {
			return data, err
		}
	}
	s := sheet{Report: r, History: h, measures: measures, span: over}
	data = client.ReportData{
		From: over.from.Time(r.Zone), To: over.to.Time(r.Zone), StepSeconds: 60 * int64(over.step), GroupBy: groups.names(),
		Groups: []client.ReportRow{}, MoreGroups: len(groups.groups) - len(leading), Total: s.row(totals, cell{all, all}, nil, over.to),
	}
	if !h.Complete.IsZero() {
		data.CompleteUntil = s.complete().Time(r.Zone)
	}
	for _, m := range measures {
		data.Measures = append(data.Measures, m.Name)
	}
	labels := make([]map[string]*string, len(leading))
	for i, at := range leading {
		if labels[i] = groups.show(at); grouped {
			data.Groups = append(data.Groups, s.row(totals, cell{at, all}, labels[i], over.to))
		}
	}
	data.Rows = s.rows(series, leading, labels)
	return data, nil
}

func (s span) steps() int64 {
	if s.step == 0 || s.to <= s.from {
		return 0
	}
	return int64(((s.to-1).floor(s.step)-s.from.floor(s.step))/s.step) + 1
}

func checkRows(over span, groups int) error {
	if over.steps()*int64(groups) > maxRows {
		return mistakef("%d steps of %d groups are over %d rows; take a longer step, a shorter range or a lower limit", over.steps(), groups, maxRows)
	}
	return nil
}

// leading returns the groups with the most of a measure. Those that tie are in the order of their values' bytes.
func (t tally) leading(groups *grouping, m Measure, limit int) []int32 {
	order, values := make([]int32, len(groups.groups)), make([]*big.Rat, len(groups.groups))
	for i := range order {
		order[i], values[i] = int32(i), t.value(m, cell{int32(i), all})
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(compare(values[b], values[a]), slices.CompareFunc(groups.groups[a].values, groups.groups[b].values, bytes.Compare))
	})
	return order[:min(len(order), limit)]
}

// compare takes NULL for the least.
func compare(a, b *big.Rat) int {
	switch {
	case a != nil && b != nil:
		return a.Cmp(b)
	case a != nil:
		return 1
	case b != nil:
		return -1
	}
	return 0
}

// sheet spells an answer's rows.
type sheet struct {
	*Report
	History
	span
	measures []Measure
}

func (s sheet) complete() Minute { return MinuteOf(s.Complete, s.Zone) }

func (s sheet) row(t tally, c cell, group map[string]*string, end Minute) client.ReportRow {
	row := client.ReportRow{Open: end > s.complete(), Group: group, Values: make(map[string]*json.Number, len(s.measures))}
	for _, m := range s.measures {
		row.Values[m.Name] = s.spell(m, t.value(m, c))
	}
	return row
}

// rows gives each group a row in each step, but for steps with no rows that are yet to come, or that the clocks skip.
func (s sheet) rows(t tally, groups []int32, labels []map[string]*string) []client.ReportRow {
	rows, now := []client.ReportRow{}, MinuteOf(s.Now, s.Zone)
	for step := range int32(s.steps()) {
		start := s.from.floor(s.step) + Minute(step)*s.step
		happened := start <= now && (!start.skipped(s.Zone) || !(start + s.step - 1).skipped(s.Zone))
		for i, group := range groups {
			c := cell{group, step}
			if happened || slices.ContainsFunc(t.parts, func(part amounts) bool { return part[c] != nil }) {
				row := s.row(t, c, labels[i], min(start+s.step, s.to))
				row.Time = start.Time(s.Zone)
				rows = append(rows, row)
			}
		}
	}
	return rows
}
