package planner

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/plan"
)

// Description says how one view is computed. Its JSON is what scripts read.
type Description struct {
	View    string            `json:"view"`
	Columns []DescribedColumn `json:"columns"`
	// Key is empty if the view has none, or has at most one row.
	Key    []string `json:"key"`
	Single bool     `json:"single"`
	Append bool     `json:"append"`
	// Operators is a tree with the view at its root, one line for each node.
	Operators []Operator `json:"operators"`
	State     []State    `json:"state"`
}

// DescribedColumn is one column of a view.
type DescribedColumn struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
}

// Operator is one node of a view's tree.
type Operator struct {
	Depth int    `json:"depth"`
	Does  string `json:"does"`
}

// State is one thing that a view has stored.
type State struct {
	Holds string `json:"holds"`
	// Freed says when it is freed, if not only as rows are deleted.
	Freed string `json:"freed,omitempty"`
	// SharedWith names the other views that use it.
	SharedWith []string `json:"shared_with,omitempty"`
	id         string
}

// Describe describes each view that is computed for a sink.
func (r *Result) Describe() []Description {
	return describe(slices.DeleteFunc(slices.Clone(r.views), func(view *View) bool { return view.Kept }))
}

func describe(views []*View) []Description {
	var all []Description
	users := map[string][]string{}
	for _, view := range views {
		d := &describer{Description{View: view.Name, Key: []string{}, Single: view.Single, Append: view.Append, State: []State{}}, map[*store]bool{}}
		for _, c := range view.Columns {
			d.Columns = append(d.Columns, DescribedColumn{c.Name, c.Type.String(), c.Type.Nullable})
		}
		for _, column := range view.Key {
			d.Key = append(d.Key, view.Columns[column].Name)
		}
		d.join(view.laid, 0)
		for _, state := range d.State {
			users[state.id] = append(users[state.id], view.Name)
		}
		all = append(all, d.Description)
	}
	for _, d := range all {
		for i, state := range d.State {
			d.State[i].SharedWith = slices.DeleteFunc(slices.Clone(users[state.id]), func(name string) bool { return name == d.View })
		}
	}
	return all
}

type describer struct {
	Description
	seen map[*store]bool
}

func (d *describer) say(depth int, format string, args ...any) {
	d.Operators = append(d.Operators, Operator{depth, fmt.Sprintf(format, args...)})
}

func (d *describer) keeps(id string, expiry *plan.Expiry, format string, args ...any) {
	if !slices.ContainsFunc(d.State, func(s State) bool { return s.id == id }) {
		d.State = append(d.State, State{Holds: fmt.Sprintf(format, args...), Freed: freed(expiry), id: id})
	}
}

func freed(expiry *plan.Expiry) string {
	if expiry == nil {
		return ""
	}
	if expiry.Horizons == nil {
		return "as rows age out of the view"
	}
	var moments []string
	for _, horizon := range expiry.Horizons {
		moments = append(moments, strings.TrimPrefix(fmt.Sprintf("%s behind the watermark of %s", horizon.Lag, horizon.Table.Schema.Name), "0s "))
	}
	return "once " + strings.Join(moments, " and ")
}

func (d *describer) join(j *laidJoin, depth int) {
	switch {
	case len(j.inputs) > 1 && len(j.filters) > 0:
		d.say(depth, "join and filter")
	case len(j.inputs) > 1:
		d.say(depth, "join")
	case len(j.filters) > 0:
		d.say(depth, "filter")
	default:
		depth--
	}
	for i, in := range j.inputs {
		manner := ""
		if in.outer {
			manner = "optional: "
		}
		if in.lookup {
			manner += "look up "
		}
		d.store(in.store, manner, depth+1)
		d.relation(in.store, j.Inputs[i].Relation)
	}
}

func (s *store) named(fields ...int) string {
	var names []string
	for _, field := range fields {
		if s.names[field] != "" && !slices.Contains(names, s.names[field]) {
			names = append(names, s.names[field])
		}
	}
	if names == nil {
		return "computed values"
	}
	return strings.Join(names, ", ")
}

func upTo(n int) []int {
	fields := make([]int, n)
	for i := range fields {
		fields[i] = i
	}
	return fields
}

func (d *describer) relation(s *store, relation *plan.Relation) {
	if !relation.Stored || relation.Small {
		return
	}
	d.keeps(relation.ID, relation.Expiry, "rows of %s (%s)", s.name, s.named(upTo(len(s.names))...))
	for _, index := range relation.Indexes {
		var fields []int
		for _, part := range index.Key {
			fields = append(fields, part.Slots()...)
		}
		d.keeps(index.ID, relation.Expiry, "index of %s by %s", s.name, s.named(fields...))
	}
}

var termNames = map[plan.TermKind]string{
	plan.Count: "count", plan.Present: "presence", plan.Sum: "sum", plan.FloatSum: "sum",
	plan.Least: "least or greatest value", plan.List: "list", plan.Estimate: "approximate count",
}

func (d *describer) store(s *store, manner string, depth int) {
	switch derived := s.derived; {
	case derived == nil && s.table.Schema.Stream:
		d.say(depth, "%sstream %s", manner, s.name)
	case derived == nil:
		d.say(depth, "%stable %s", manner, s.name)
	case s.reading != nil || len(s.feeds) == 0:
		d.say(depth, "%s%s", manner, s.name)
		return
	case d.seen[s]:
		d.say(depth, "%s%s, as above", manner, s.name)
		return
	case derived.Aggregate != nil:
		d.groups(s, manner, depth)
	case derived.Rank != nil:
		d.say(depth, "%s%s: keep the first %d", manner, s.name, derived.Rank.Limit)
		if derived.Append {
			d.keeps(s.id, derived.Expiry, "leading rows of %s", s.name)
		} else {
			d.keeps(s.id, derived.Expiry, "all rows of %s, in order", s.name)
		}
	default:
		d.say(depth, "%s%s", manner, s.name)
	}
	d.seen[s] = true
	for _, feed := range s.feeds {
		d.join(feed, depth+1)
	}
}

func (d *describer) groups(s *store, manner string, depth int) {
	aggregate, by := s.derived.Aggregate, ""
	if aggregate.KeyWidth > 0 {
		by = " by " + s.named(upTo(s.shape.KeyWidth)...)
	}
	d.keeps(s.id, s.derived.Expiry, "a row for each group%s", by)
	var terms []string
	for i, term := range aggregate.Terms {
		name := termNames[term.Kind]
		if term.Distinct {
			name = "distinct " + name
		} else if s.spellings[i] {
			name = "key's spelling"
		}
		terms = append(terms, name)
		if term.Kind == plan.Estimate {
			d.keeps(fmt.Sprint(s.id, i), s.derived.Expiry, "a sketch of each group, for its %s", name)
		} else if holdsValues(term, s.derived.Append) {
			d.keeps(fmt.Sprint(s.id, i), s.derived.Expiry, "the values of each group, for its %s", name)
		}
	}
	kind := strings.Replace(s.name, "GROUP BY", "group", 1)
	d.say(depth, "%s", strings.TrimSuffix(fmt.Sprintf("%s%s%s: %s", manner, kind, by, strings.Join(terms, ", ")), ": "))
}
