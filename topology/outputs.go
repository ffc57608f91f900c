package topology

import (
	"slices"
	"strings"
)

// An output is named as in a flow: sink:NAME, index:NAME, or sink:NAME.TABLE for one table of a glob.

func splitOutput(output string) (section, name, table string) {
	kind, name, _ := strings.Cut(output, ":")
	if kind == "index" {
		return "indexes", name, ""
	}
	name, table, _ = strings.Cut(name, ".")
	return "sinks", name, table
}

// edited returns the file with one entry of a section replaced, or with nil left out.
func (doc *Document) edited(section, name string, entry *tree) (*Document, error) {
	entries := doc.root.child(section).with(name, entry)
	if len(entries.children) == 0 {
		entries = nil
	}
	rewritten, err := ReadDocument(doc.file, []byte(doc.replace(section, entries)))
	if err != nil {
		return nil, err
	}
	// Changing only its lines keeps the other entries' layout and comments, where that means the same.
	if cut, err := ReadDocument(doc.file, []byte(doc.withLinesOf(doc.root.child(section, name), entry))); err == nil && cut.root.block("") == rewritten.root.block("") {
		return cut, nil
	}
	return rewritten, nil
}

// withLinesOf puts a value, or nothing, in place of the line of an entry's name and those after it that are indented further.
func (doc *Document) withLinesOf(entry, value *tree) string {
	lines := strings.SplitAfter(doc.source, "\n")
	start := min(max(entry.nameAt.Line-1, 0), len(lines)-1)
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	end := start + 1
	for end < len(lines) && indent(lines[end]) > indent(lines[start]) {
		end++
	}
	line := ""
	if value != nil {
		line = strings.Repeat(" ", indent(lines[start])) + quoted(entry.name) + ": " + value.inline() + "\n"
	}
	return strings.Join(slices.Replace(lines, start, end, line), "")
}

// excluding returns a sink that does, or does not, exclude a table.
func excluding(sink *tree, table string, excluded bool) *tree {
	written := sink.child("exclude")
	tables := slices.Clone(written.children)
	if !written.isList && written.text != "" {
		tables = []*tree{written}
	}
	if tables = slices.DeleteFunc(tables, func(t *tree) bool { return t.text == table }); excluded {
		tables = append(tables, &tree{text: table})
	}
	if len(tables) == 0 {
		return sink.with("exclude", nil)
	}
	return sink.with("exclude", &tree{isList: true, children: tables})
}

// PoliciesOn names the policies that read an index.
func (doc *Document) PoliciesOn(index string) (names []string) {
	for _, policy := range doc.root.child("policies").entries() {
		if policy.child("index").text == index {
			names = append(names, policy.name)
		}
	}
	return names
}

// WithoutOutputs returns the file without some of all its outputs, nor the policies that read those.
func (doc *Document) WithoutOutputs(outputs, all []string) (_ *Document, err error) {
	for i := 0; i < len(outputs) && err == nil; i++ {
		section, name, table := splitOutput(outputs[i])
		var entry *tree
		if table != "" && slices.ContainsFunc(all, func(other string) bool {
			return strings.HasPrefix(other, "sink:"+name+".") && !slices.Contains(outputs, other)
		}) {
			entry = excluding(doc.root.child(section, name), table, true)
		}
		doc, err = doc.edited(section, name, entry)
		for err == nil && section == "indexes" && len(doc.PoliciesOn(name)) > 0 {
			doc, err = doc.edited("policies", doc.PoliciesOn(name)[0], nil)
		}
	}
	return doc, err
}

// Bare returns the file with nothing that writes or serves.
func (doc *Document) Bare() (_ *Document, err error) {
	for i := 0; i < len(runnable) && err == nil; i++ {
		if runnable[i] != "views" {
			doc, err = ReadDocument(doc.file, []byte(doc.replace(runnable[i], nil)))
		}
	}
	return doc, err
}

// HasOutputs reports whether the file writes or serves anything.
func (doc *Document) HasOutputs() bool {
	return slices.ContainsFunc(runnable, func(section string) bool { return section != "views" && len(doc.root.child(section).children) > 0 })
}

// WithOutputs undoes WithoutOutputs, given the file as it was before that. An entry of the same name is left as it
// is. A glob that comes back still excludes the tables among others.
func (doc *Document) WithOutputs(old *Document, outputs, others []string) (_ *Document, err error) {
	add := func(section, name string) {
		if err == nil && doc.root.child(section, name).name == "" {
			doc, err = doc.edited(section, name, old.root.child(section, name))
		}
	}
	exclude := func(name, table string, excluded bool) {
		if err == nil && table != "" {
			doc, err = doc.edited("sinks", name, excluding(doc.root.child("sinks", name), table, excluded))
		}
	}
	for _, output := range outputs {
		section, name, table := splitOutput(output)
		add(section, name)
		exclude(name, table, false)
		for _, other := range others {
			if rest, isOfSink := strings.CutPrefix(other, "sink:"+name+"."); isOfSink && table != "" && !slices.Contains(outputs, other) {
				exclude(name, rest, true)
			}
		}
		for i := 0; section == "indexes" && i < len(old.PoliciesOn(name)); i++ {
			add("policies", old.PoliciesOn(name)[i])
		}
	}
	return doc, err
}
