package planner

import (
	"slices"
	"strings"

	"millrace/internal/expr"
)

// unique reports whether no two rows can agree on these columns.
func (q *query) unique(columns []int) bool {
	var values []*expr.Expr
	for _, column := range columns {
		values = append(values, q.selects[column])
	}
	return q.uniqueBy(values, exact)
}

// identifies reports whether a column is what people would know the relation's rows by: part of a
// primary key, of a GROUP BY or of a PARTITION BY, or the constant that marks a part of a UNION.
func (r *relation) identifies(column int) bool {
	switch {
	case r.described() != nil:
		return slices.Contains(r.described().Key, column)
	case r.grouped:
		p := r.parts[column]
		if p.value == nil {
			return false
		}
		key, _ := expr.GroupKey(p.value)
		return slices.ContainsFunc(r.parts, func(other part) bool { return other.role == keyRole && other.value.String() == key.String() })
	case len(r.feeds) == 0:
		return false
	}
	value := r.feeds[0].selects[column]
	if r.rank != nil {
		key, _ := expr.GroupKey(value)
		if column == r.rank.column || slices.ContainsFunc(r.rank.partition, func(other *expr.Expr) bool { return other.String() == key.String() }) {
			return true
		}
	}
	return len(r.feeds) > 1 && len(value.Slots()) == 0 || r.feeds[0].identifies(value)
}

func (q *query) identifies(value *expr.Expr) bool {
	slot, bare := value.Slot()
	in := q.inputOf(slot)
	return bare && in != nil && in.identifies(columnOf(slot))
}

// smallestKey returns unique columns none of which can be spared, favouring those that identify
// rows and then early ones. It is nil if there are none, and also if there is at most one row.
func (q *query) smallestKey() []int {
	var preferred, others []int
	for column, value := range q.selects {
		if q.identifies(value) {
			preferred = append(preferred, column)
		} else if _, bare := value.Slot(); bare {
			others = append(others, column)
		}
	}
	key := preferred
	if !q.unique(key) {
		if key = append(key, others...); !q.unique(key) {
			return nil
		}
	}
	for i := len(key) - 1; i >= 0; i-- {
		if without := slices.Delete(slices.Clone(key), i, i+1); q.unique(without) {
			key = without
		}
	}
	slices.Sort(key)
	return slices.Concat(key)
}

// KeyHint names the columns that the view would have to select to have a key, or else an input
// that has none.
func (v *View) KeyHint() (missing []string, keyless string) {
	wider := *v.query
	wider.selects = slices.Clone(wider.selects)
	var names []string
	for _, in := range wider.inputs {
		before := len(names)
		for i := range in.columns {
			if name := in.nameOf(i); !in.helper && in.identifies(i) && name != "" {
				wider.selects, names = append(wider.selects, in.value(i)), append(names, name)
			}
		}
		if len(names) == before && !in.helper {
			keyless = in.name
		}
	}
	for _, column := range wider.smallestKey() {
		if added := column - len(v.query.selects); added >= 0 {
			missing = append(missing, names[added])
		}
	}
	return missing, keyless
}

// nameOf spells a column as the SQL could, or returns "".
func (in *input) nameOf(column int) string {
	if name := in.columns[column].Name; name != "" {
		return strings.TrimPrefix(in.alias+"."+name, ".")
	}
	var value *expr.Expr
	switch {
	case in.grouped:
		if value = in.parts[column].value; value != nil && value.Grouped() != nil {
			value = value.Grouped()
		}
	case len(in.feeds) > 0:
		value = in.feeds[0].selects[column]
	}
	if value != nil {
		if slot, bare := value.Slot(); bare && in.feeds[0].inputOf(slot) != nil {
			return in.feeds[0].inputOf(slot).nameOf(columnOf(slot))
		}
	}
	return in.columns[column].written
}
