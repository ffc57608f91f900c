package viewtest

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/row"
	"millrace/topology"
)

// fields is a row of a table, split. A nil field is NULL.
type fields [][]byte

// agrees reports whether two rows have the same values in these columns.
func (f fields) agrees(other fields, columns []int) bool {
	return !slices.ContainsFunc(columns, func(i int) bool { return (f[i] == nil) != (other[i] == nil) || !bytes.Equal(f[i], other[i]) })
}

func (f fields) pack(columns []int) (packed []byte) {
	for _, i := range columns {
		packed = row.AppendField(packed, f[i])
	}
	return packed
}

// table stands in for a server's table during one case.
type table struct {
	topology.Table
	*trial
	source string
	rows   []fields
	// onChange is told of each row that joins or leaves.
	onChange func(fields, int64)
	// offset counts a topic's records, and watermark is its event time.
	offset    int
	watermark time.Time
}

// resolve returns the column of each of a row's values. It is not ok after a mistake.
func resolve(r topology.Row, of string, names []string, problems *topology.Problems) (columns []int, ok bool) {
	if r.Names == nil {
		if len(r.Values) != len(names) {
			problems.Add(r.At, "this row has %d values, and %s has %d columns: %s", len(r.Values), of, len(names), strings.Join(names, ", "))
		}
		for i := range names {
			columns = append(columns, i)
		}
		return columns, len(r.Values) == len(names)
	}
	for _, name := range r.Names {
		column := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name.Value) })
		if column < 0 {
			problems.Add(name.Pos, "%s has no column %q%s", of, name.Value, topology.Suggest(name.Value, names))
		}
		columns = append(columns, column)
	}
	return columns, !slices.Contains(columns, -1)
}

func (t *table) name() string { return t.Schema.Database + "." + t.Schema.Name }

func (t *table) names(columns []int) string {
	var names []string
	for _, i := range columns {
		names = append(names, t.Schema.Columns[i].Name)
	}
	return strings.Join(names, ", ")
}

// read returns a row's values, and the columns that it gives. It is not ok after a mistake.
func (t *table) read(r topology.Row) (values fields, given []int, ok bool) {
	names := make([]string, len(t.Schema.Columns))
	for i, column := range t.Schema.Columns {
		names[i] = column.Name
	}
	if given, ok = resolve(r, t.name(), names, &t.problems); !ok {
		return nil, nil, false
	}
	values = make(fields, len(names))
	for n, i := range given {
		if v := r.Values[n]; !v.Null {
			var err error
			if values[i], err = t.parse(i, v.Value); err != nil {
				t.problems.Add(v.Pos, "%s: %v", names[i], err)
				ok = false
			}
		}
	}
	return values, given, ok
}

func (t *table) parse(column int, text string) ([]byte, error) {
	packed, err := row.AppendParsed(nil, &t.Schema.Columns[column].Type, []byte(text), t.topology.Zone)
	if err != nil {
		return nil, err
	}
	field, _ := row.Next(packed)
	return field, nil
}

func (t *table) apply(verb string, r topology.Row) {
	values, given, ok := t.read(r)
	switch {
	case !ok:
	case verb == topology.Insert:
		t.insert(r.At, values, given)
	case t.Schema.Stream:
		t.problems.Add(r.At, "%s is a stream, whose rows are only ever added; give it a key if records replace one another", t.name())
	case verb == topology.Update:
		t.update(r.At, values, given)
	default:
		if len(t.remove(values, given)) == 0 {
			t.problems.Add(r.At, "no row of %s has these values", t.name())
		}
	}
}

func (t *table) insert(at topology.Pos, values fields, given []int) {
	// A broker would supply these.
	supplied := map[string]string{"partition": "0", "offset": strconv.Itoa(t.offset), "timestamp": t.now.UTC().Format(time.RFC3339Nano), "headers": "{}"}
	t.offset++
	for i, column := range t.Schema.Columns {
		if text, found := supplied[t.Metadata[column.Name].Part]; found && !slices.Contains(given, i) {
			values[i], _ = t.parse(i, text) // A time that does not fit is reported as a NULL.
		}
	}
	if (t.Format != "" || t.Wide != nil) && !t.Schema.Stream {
		// In a topic, Redis or HBase, a row replaces the one that has its key.
		t.remove(values, t.Schema.Key)
	}
	t.add(at, values)
}

func (t *table) update(at topology.Pos, values fields, given []int) {
	key := t.Schema.Key
	if len(key) == 0 {
		t.problems.Add(at, "%s has no key to find the row by; delete the row and insert the new one", t.name())
		return
	}
	if slices.ContainsFunc(key, func(i int) bool { return !slices.Contains(given, i) }) {
		t.problems.Add(at, "an update finds its row by the key, so give %s", t.names(key))
		return
	}
	old := t.remove(values, key)
	if len(old) == 0 {
		t.problems.Add(at, "no row of %s has this key", t.name())
		return
	}
	changed := slices.Clone(old[0])
	for _, i := range given {
		changed[i] = values[i]
	}
	t.add(at, changed)
}

// remove takes out and returns the rows that have these values in these columns.
func (t *table) remove(values fields, columns []int) (removed []fields) {
	t.rows = slices.DeleteFunc(t.rows, func(held fields) bool {
		leaves := held.agrees(values, columns)
		if leaves {
			removed = append(removed, held)
			t.onChange(held, -1)
		}
		return leaves
	})
	return removed
}

func (t *table) add(at topology.Pos, values fields) {
	for i, column := range t.Schema.Columns {
		if values[i] == nil && !column.Type.Nullable {
			t.problems.Add(at, "%s.%s cannot be NULL; give it a value", t.name(), column.Name)
			return
		}
	}
	for _, unique := range t.Schema.Uniques {
		hasNull := slices.ContainsFunc(unique, func(i int) bool { return values[i] == nil })
		if !hasNull && slices.ContainsFunc(t.rows, func(held fields) bool { return held.agrees(values, unique) }) {
			t.problems.Add(at, "another row of %s has this %s", t.name(), t.names(unique))
			return
		}
	}
	if t.timed[t.source] && !t.advance(at, values) {
		return
	}
	t.rows = append(t.rows, values)
	t.onChange(values, 1)
}

// advance moves event time on for a row, as a topic of one partition would, and reports whether it is in time.
func (t *table) advance(at topology.Pos, values fields) bool {
	i := slices.IndexFunc(t.Schema.Columns, func(c row.TableColumn) bool { return c.Name == t.Schema.Time })
	zone := t.topology.Zone
	if t.Schema.Columns[i].Type.Kind == row.Timestamp {
		zone = time.UTC
	}
	happened, exists := row.Civil(row.Int64(values[i])).Time(zone)
	switch {
	case !exists:
		t.problems.Add(at, "%s.%s is the event time, so it must be a day of the calendar", t.name(), t.Schema.Time)
		return false
	case happened.Before(t.watermark):
		t.outcome.Late = slices.Compact(append(t.outcome.Late, at.String()))
		return false
	case happened.Add(-t.Lateness).After(t.watermark):
		t.watermark = happened.Add(-t.Lateness)
	}
	return true
}
