package planner

import (
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
)

// level is how far two rows are known to agree on a value.
type level uint8

const (
	// loose values are equal as GROUP BY and a unique index compare them, or both NULL.
	loose level = 1
	// exact values are the same bytes.
	exact = loose | 2
	// present values are not NULL.
	present level = 4
)

func (l level) has(wanted level) bool { return l&wanted == wanted }

// proof works out what follows if two rows of a query agree on some values.
type proof struct {
	*query
	slots map[int]level
	// computed holds the other expressions on which they agree exactly.
	computed map[string]bool
	// sameRow holds the inputs whose row they share.
	sameRow map[*input]bool
	// relaxed takes a row that was looked up to be the same whenever it was.
	relaxed bool
	// settled remembers what has been proved of relations, which views over views ask again and again.
	settled map[premise]conclusion
}

// premise is a relation, and the level at which two of its rows agree on each column.
type premise struct {
	relation *relation
	levels   string
}

type conclusion struct {
	levels  []level
	sameRow bool
}

func newProof(q *query, relaxed bool) *proof {
	return &proof{q, map[int]level{}, map[string]bool{}, map[*input]bool{}, relaxed, map[premise]conclusion{}}
}

// about starts a proof for a query below this one.
func (p *proof) about(q *query) *proof {
	below := newProof(q, p.relaxed)
	below.settled = p.settled
	return below
}

// uniqueBy reports whether rows that agree on the values must come from the same row of every input.
func (q *query) uniqueBy(values []*expr.Expr, agreed level) bool {
	p := newProof(q, false)
	for _, value := range values {
		p.assume(value, agreed)
	}
	return p.run()
}

func (p *proof) assume(e *expr.Expr, agreed level) {
	if !agreed.has(loose) {
		return
	}
	key, err := expr.GroupKey(e)
	if key == e {
		agreed |= exact
	}
	if slot, bare := e.Slot(); bare {
		p.slots[slot] |= agreed
		return
	}
	if err == nil {
		p.computed[key.String()] = true
	}
	if !agreed.has(exact) {
		return
	}
	p.computed[e.String()] = true
	for _, value := range e.Unpacked() {
		p.assume(value, exact)
	}
	if column := e.KeyedColumn(); column != nil {
		p.assume(column, loose|agreed&present)
	}
}

func (p *proof) assumeRow(in *input) {
	p.sameRow[in] = true
	for i := range in.columns {
		p.slots[in.slot(i)] |= exact
	}
}

func (p *proof) levelOf(e *expr.Expr) level {
	if slot, bare := e.Slot(); bare {
		return p.slots[slot]
	}
	if !slices.ContainsFunc(e.Slots(), func(slot int) bool { return !p.slots[slot].has(exact) }) || p.computed[e.String()] {
		return exact
	}
	if grouped := e.Grouped(); grouped != nil && p.levelOf(grouped).has(loose) {
		return exact
	}
	if key, err := expr.GroupKey(e); err == nil && p.computed[key.String()] {
		return loose
	}
	return 0
}

func (p *proof) agreesOn(values []*expr.Expr) bool {
	return !slices.ContainsFunc(values, func(e *expr.Expr) bool { return !p.levelOf(e).has(exact) })
}

func (p *proof) progress() int {
	total := len(p.computed) + len(p.sameRow)
	for _, agreed := range p.slots {
		total += int(agreed)
	}
	return total
}

// run draws every conclusion, and reports whether the rows are one and the same.
func (p *proof) run() bool {
	for known := -1; known != p.progress(); {
		known = p.progress()
		p.pin(p.filters, nil, p)
		for _, in := range p.inputs {
			if !p.sameRow[in] && (!in.lookup || p.relaxed || p.sameArrival()) {
				p.identify(in)
			}
		}
	}
	return !slices.ContainsFunc(p.inputs, func(in *input) bool { return !p.sameRow[in] })
}

// sameArrival reports whether both rows made their look-ups at one moment.
func (p *proof) sameArrival() bool {
	return !slices.ContainsFunc(p.inputs, func(in *input) bool { return !in.lookup && !p.sameRow[in] })
}

// pin assumes, in into, whatever the conditions equate to something agreed on that reads nothing
// of except. It reports whether they read nothing else that is unknown, but for except.
func (p *proof) pin(conditions []*expr.Expr, except *input, into *proof) (closed bool) {
	closed = true
	for _, condition := range conditions {
		known := !slices.ContainsFunc(condition.Slots(), func(slot int) bool { return !except.holds(slot) && !p.slots[slot].has(exact) })
		for _, sides := range equalities(condition) {
			if p.levelOf(sides[1]).has(exact) && !except.readBy(sides[1]) {
				into.assume(sides[0], exact|present)
				known = known || except.aloneIn(sides[0])
			}
		}
		closed = closed && known
	}
	return closed
}

// equalities gives the keys of an equality both ways round, or nothing.
func equalities(condition *expr.Expr) [][2]*expr.Expr {
	left, right, ok := condition.Equality()
	if !ok {
		return nil
	}
	return [][2]*expr.Expr{{left, right}, {right, left}}
}

// unmatched reports whether the filters leave an outer input only its row of NULLs.
func (p *proof) unmatched(in *input) bool {
	return in.outer && slices.ContainsFunc(p.filters, func(filter *expr.Expr) bool {
		slot, tested := filter.NullTested()
		return tested && in.holds(slot) && (!in.columns[columnOf(slot)].Type.Nullable || rulesOutNull(in.on, slot))
	})
}

func (p *proof) identify(in *input) {
	if p.unmatched(in) {
		p.assumeRow(in)
		return
	}
	given := p.concludeAlike(in)
	// If both rows see the same ON condition, and it can match only once, they match alike.
	if matched := p.about(p.query); in.outer && !p.sameRow[in] && p.pin(in.on, in, matched) {
		for i := range given {
			given[i] |= matched.slots[in.slot(i)]
		}
		if p.conclude(in.relation, given).sameRow {
			p.assumeRow(in)
		}
	}
}

// concludeAlike draws what follows from the input's own columns, and returns how far they were known to agree.
func (p *proof) concludeAlike(in *input) []level {
	// An outer input's rows tell nothing unless both are real, or both are NULLs.
	alike := !in.outer
	given := make([]level, len(in.columns))
	for i, c := range in.columns {
		given[i] = p.slots[in.slot(i)]
		alike = alike || given[i].has(loose) && (given[i].has(present) || !c.Type.Nullable)
	}
	if in.rank != nil {
		if most, found := p.ceiling(in); found && most <= 1 {
			given[in.rank.column] = exact
		}
	}
	var found conclusion
	if alike {
		found = p.conclude(in.relation, given)
	} else if in.side {
		found = p.concludeParts(in.feeds[0], given)
	}
	if found.sameRow {
		p.assumeRow(in)
	}
	for i, agreed := range found.levels {
		p.assume(in.value(i), agreed&exact)
	}
	return given
}

// concludeParts reasons about each table of an outer join's side alone, which holds whether or not the side is NULLs.
func (p *proof) concludeParts(side *query, given []level) (found conclusion) {
	below := p.about(&query{inputs: side.inputs})
	for i, value := range side.selects {
		below.assume(value, given[i])
	}
	for _, in := range side.inputs {
		if part := *in; !in.lookup {
			part.outer = true
			below.concludeAlike(&part)
		}
	}
	for _, value := range side.selects {
		found.levels = append(found.levels, below.levelOf(value))
	}
	return found
}

func (p *proof) conclude(r *relation, given []level) conclusion {
	key := premise{r, string(given)}
	found, known := p.settled[key]
	if known {
		return found
	}
	switch {
	case r.hasOneRow() || r.numbers == 1:
		found.sameRow = true
	case r.described() != nil:
		found.sameRow = settlesIndex(r, given)
	case r.numbers > 0:
		found.sameRow = given[0].has(loose)
	case r.grouped:
		found = p.concludeGroups(r, given)
	default:
		found = p.concludeFeeds(r, given)
	}
	p.settled[key] = found
	return found
}

// settlesIndex reports whether the rows agree on some unique index. One that allows NULL allows it
// many times, so agreeing on such a column is not enough.
func settlesIndex(r *relation, given []level) bool {
	return slices.ContainsFunc(r.described().Uniques, func(index []int) bool {
		return !slices.ContainsFunc(index, func(column int) bool {
			return !given[column].has(loose) || r.columns[column].Type.Nullable && !given[column].has(present)
		})
	})
}

// concludeGroups reasons about any one row of each group.
func (p *proof) concludeGroups(r *relation, given []level) conclusion {
	below := p.about(&query{})
	if len(r.feeds) > 0 {
		below.query = r.feeds[0]
	}
	var keys []*expr.Expr
	for i, part := range r.parts {
		switch {
		case part.role == termRole && part.value != nil:
			below.assume(part.value, given[i]&(loose|present))
		case part.role != termRole:
			below.assume(part.value, given[i])
		}
		if part.role == keyRole {
			keys = append(keys, part.value)
		}
	}
	below.run()
	found := conclusion{make([]level, len(given)), below.agreesOn(keys)}
	for i, part := range r.parts {
		if part.role != termRole {
			found.levels[i] = below.levelOf(part.value)
		}
	}
	return found
}

func (p *proof) concludeFeeds(r *relation, given []level) conclusion {
	found := conclusion{sameRow: len(r.feeds) == 1 || tellsFeedsApart(r, given)}
	for _, feed := range r.feeds {
		below := p.about(feed)
		for i, value := range feed.selects {
			// The parts of a UNION may compare text otherwise than the whole does.
			if len(r.feeds) == 1 || given[i].has(exact) {
				below.assume(value, given[i])
			}
		}
		same := below.run()
		if rank := r.rank; rank != nil && rank.kind == plan.RowNumber && given[rank.column].has(loose) {
			same = same || below.agreesOn(rank.partition)
		}
		if found.sameRow = found.sameRow && same; len(r.feeds) == 1 {
			for _, value := range feed.selects {
				found.levels = append(found.levels, below.levelOf(value))
			}
		}
	}
	if r.rank != nil {
		found.levels[r.rank.column] = 0
	}
	return found
}

// tellsFeedsApart reports whether a column that is agreed on has a different constant in each part of a UNION.
func tellsFeedsApart(r *relation, given []level) bool {
	for i, agreed := range given {
		seen := map[string]bool{}
		for _, feed := range r.feeds {
			if value := feed.selects[i]; agreed.has(exact) && len(value.Slots()) == 0 {
				if field, ok := value.Value(nil); ok {
					seen[string(field)] = true
				}
			}
		}
		if len(seen) == len(r.feeds) {
			return true
		}
	}
	return false
}
