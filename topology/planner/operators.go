package planner

import (
	"cmp"
	"fmt"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
)

// derive starts the store of a relation with these feeds. meaning is all else that decides its rows.
func derive(r *relation, feeds []*laidJoin, width int, meaning ...any) *store {
	d := &plan.Derived{Name: r.view}
	s := &store{name: r.name, derived: d, copies: &d.Copies, feeds: feeds, oneRow: r.hasOneRow(), reading: r.reading, horizons: map[int][]plan.Horizon{}}
	s.constant, s.appendOnly = !r.clock, len(feeds) > 0
	for _, feed := range feeds {
		d.Feeds, meaning = append(d.Feeds, feed.Join), append(meaning, feed.id)
		s.constant, s.appendOnly, s.forgets = s.constant && feed.constant, s.appendOnly && feed.appendOnly, s.forgets || feed.forgets
		s.sources = merge(s.sources, feed.sources)
	}
	s.id = plan.Fingerprint(meaning...)
	d.ID, d.Append, d.Sources, d.Forgets = s.id, s.appendOnly, s.sources, s.forgets
	s.shape = plan.Relation{Width: width, Of: d, Small: s.oneRow || r.numbers > 0, Stored: len(feeds) == 0}
	return s
}

func merge(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// fieldsOf returns a feed's values of some columns. A row must have a field, even if only the number of rows matters.
func fieldsOf(feed *query, columns []int) []*expr.Expr {
	if len(columns) == 0 {
		return []*expr.Expr{expr.Int(0)}
	}
	values := make([]*expr.Expr, len(columns))
	for i, column := range columns {
		values[i] = feed.selects[column]
	}
	return values
}

// union is a relation without an operator.
func (l *layout) union(r *relation, needed []int) *store {
	var feeds []*laidJoin
	for _, feed := range r.feeds {
		feeds = append(feeds, l.join(r.view, r.at, feed, fieldsOf(feed, needed)))
	}
	s := derive(r, feeds, max(len(needed), 1), "union", r.clock, r.numbers)
	s.derived.Clock, s.derived.Numbers = r.clock, r.numbers
	for field := 0; field < len(needed) && s.forgets; field++ {
		var all []plan.Horizon
		for _, feed := range feeds {
			own := feed.horizonOf(feed.Select[field])
			if all = append(all, own...); own == nil {
				all = nil
				break
			}
		}
		s.horizons[field] = all
	}
	return s
}

func (l *layout) groups(r *relation, needed []int) (*store, []int) {
	slices.SortStableFunc(needed, func(a, b int) int { return cmp.Compare(r.parts[a].role, r.parts[b].role) })
	aggregate, keys := &plan.Aggregate{}, 0
	var selects []*expr.Expr
	var spellings []bool
	for _, column := range needed {
		p := r.parts[column]
		if p.role == termRole {
			aggregate.Terms, selects = append(aggregate.Terms, p.term), append(selects, p.args...)
			spellings = append(spellings, p.value != nil)
			continue
		}
		if selects, aggregate.KeyWidth = append(selects, p.value), aggregate.KeyWidth+1; p.role == keyRole {
			keys++
		}
	}
	if len(needed) == 0 {
		aggregate.Terms, selects, spellings = []plan.Term{{Kind: plan.Present}}, []*expr.Expr{expr.Int(1)}, []bool{false}
	}
	feed := l.join(r.view, r.at, r.feeds[0], selects)
	holds := false
	for i := range aggregate.Terms {
		t := &aggregate.Terms[i]
		if t.Kind == plan.Estimate && !feed.appendOnly {
			// An estimate cannot forget a value, and the exact count is a good one.
			*t = plan.Term{Kind: plan.Count, Distinct: true}
		}
		holds = holds || holdsValues(*t, feed.appendOnly)
	}
	s := derive(r, []*laidJoin{feed}, aggregate.KeyWidth+len(aggregate.Terms), "groups", keys, *aggregate)
	s.derived.Aggregate, s.shape.KeyWidth, s.appendOnly = aggregate, keys, s.appendOnly && len(aggregate.Terms) == 0
	s.spellings = spellings
	switch l.expireByKey(s, keys); {
	case s.forgets || !feed.forgets:
	case holds:
		l.warn(r.view, "%s keeps the values of a stream for ever; add a TUMBLE or HOP window to GROUP BY, or count with APPROX_COUNT_DISTINCT", r.name)
	case keys > 0:
		l.warn(r.view, "%s keeps a row for each key of a stream for ever; unless the keys are few, add a TUMBLE or HOP window of the event time to them", r.name)
	}
	for field := 0; field < aggregate.KeyWidth && s.forgets; field++ {
		s.horizons[field] = feed.horizonOf(feed.Select[field])
	}
	return s, needed
}

// holdsValues reports whether a term's state grows with the rows of its group.
func holdsValues(t plan.Term, appendOnly bool) bool {
	return t.Distinct || t.Kind == plan.List || t.Kind == plan.Least && !appendOnly
}

func (l *layout) ranking(r *relation, needed []int) (*store, []int) {
	rank := &plan.Rank{Kind: r.rank.kind, PartitionWidth: len(r.rank.partition), Limit: l.limits[r], Shown: slices.Contains(needed, r.rank.column)}
	needed = slices.DeleteFunc(needed, func(column int) bool { return column == r.rank.column })
	given := fieldsOf(r.feeds[0], needed)
	feed := l.join(r.view, r.at, r.feeds[0], slices.Concat(r.rank.partition, []*expr.Expr{r.rank.sortKey}, given))
	if len(needed) == 0 {
		needed = []int{filler}
	}
	if rank.Shown {
		needed = append(needed, r.rank.column)
	}
	s := derive(r, []*laidJoin{feed}, len(needed), "ranks", *rank)
	s.derived.Rank, s.appendOnly = rank, false
	if l.expireByKey(s, rank.PartitionWidth); feed.forgets && !s.forgets && (rank.PartitionWidth > 0 || !feed.appendOnly) {
		l.warn(r.view, "%s keeps rows for each partition of a stream for ever; unless the partitions are few, add a TUMBLE or HOP window of the event time to PARTITION BY", r.name)
	}
	for field, value := range given {
		if at := slices.IndexFunc(r.rank.partition, func(key *expr.Expr) bool { return key.String() == value.String() }); at >= 0 && s.forgets {
			s.horizons[field] = feed.horizonOf(feed.Select[at])
		}
	}
	return s, needed
}

// expireByKey frees an operator's groups once no change can have their key.
func (l *layout) expireByKey(s *store, keys int) {
	feed := s.feeds[0]
	s.forgets = false
	for field, key := range feed.Select[:keys] {
		if horizons := feed.horizonOf(key); horizons != nil {
			s.derived.Expiry, s.forgets = &plan.Expiry{Date: expr.Moment(expr.Column(field, key.Type), l.plan.Zone), Horizons: horizons}, true
			return
		}
	}
}

func (l *layout) warn(view, format string, args ...any) {
	if !l.oneOff {
		l.warnings = append(l.warnings, "view "+view+" has unbounded state: "+fmt.Sprintf(format, args...))
	}
}
