package topology

import (
	"slices"
	"strings"
)

// Mention is a place where a file names a dataset, as CONNECTION.TABLE.
type Mention struct {
	Name string
	At   Pos
	// Writes says that a sink writes to it.
	Writes bool
}

// Mentions lists the datasets that the file reads or writes by name, and not through a glob or `{table}`.
// tablesIn is as for Uses.
func (doc *Document) Mentions(lookup func(string) (string, bool), tablesIn func(sql string) [][2]string) (mentions []Mention) {
	d := newDecoder(doc.file, lookup)
	add := func(m Mention) {
		if strings.Contains(m.Name, ".") && !strings.ContainsAny(m.Name, "*?[{") {
			mentions = append(mentions, m)
		}
	}
	for _, view := range doc.root.child("views").entries() {
		sql := d.expandedAnyhow(view.spelling)
		for _, table := range tablesIn(sql.Value) {
			add(Mention{Name: table[0] + "." + table[1], At: sql.At(max(strings.Index(sql.Value, table[0]+"."+table[1]), 0))})
		}
	}
	for _, written := range doc.inputs() {
		add(Mention{Name: d.expandedAnyhow(*written).Value, At: written.Pos})
	}
	for _, sink := range doc.root.child("sinks").entries() {
		target := targetOf(sink)
		add(Mention{Name: d.expandedAnyhow(sink.child("to").spelling).Value + "." + d.expandedAnyhow(*target).Value, At: target.Pos, Writes: true})
	}
	return mentions
}

// expandedAnyhow leaves out the variables that are not set.
func (d *decoder) expandedAnyhow(written Text) Text {
	defer func(was bool) { d.forgiving = was }(d.forgiving)
	d.forgiving = true
	text, _ := d.expand(nil, written, false)
	return text
}

// inputs returns each value that is nothing but the name of a view or table to be read.
func (doc *Document) inputs() (names []*Text) {
	for _, place := range [][2]string{{"sinks", "from"}, {"reports", "from"}, {"indexes", "from"}, {"policies", "table"}} {
		for _, entry := range doc.root.child(place[0]).entries() {
			names = append(names, &entry.child(place[1]).spelling)
		}
	}
	for _, token := range doc.root.child("gateway", "tokens").entries() {
		token.walk(nil, func(path []string, leaf *tree) {
			if len(path) == 1 && (path[0] == "read" || path[0] == "write") {
				names = append(names, &leaf.spelling)
			}
		})
	}
	return names
}

// targetOf returns the field that names what a sink writes to, or else the sink's own name, which is its default.
func targetOf(sink *tree) *Text {
	for _, field := range sink.entries() {
		if slices.Contains([]string{"table", "topic", "index"}, field.name) {
			return &field.spelling
		}
	}
	return &sink.nameSpelling
}

// namedInTests returns the names of the tables and views that the file's tests declare, fill and expect.
func (doc *Document) namedInTests() (names []*Text) {
	tests := doc.root.child("tests")
	groups := []*tree{tests.child("tables"), tests.child("rows")}
	for _, test := range tests.child("cases").entries() {
		for _, step := range test.children {
			groups = append(groups, step.entries()...)
		}
	}
	for _, group := range groups {
		for _, entry := range group.entries() {
			names = append(names, &entry.nameSpelling)
		}
	}
	return names
}
