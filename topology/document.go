package topology

import (
	"maps"
	"slices"
	"strings"
)

// Document is a file as written, which is how the catalog stores it. Only its syntax is checked.
type Document struct {
	file, source string
	root         *tree
}

// ReadDocument expands no variable and opens no file. Its error is Problems.
func ReadDocument(file string, content []byte) (*Document, error) {
	d := newDecoder(file, nil)
	doc := &Document{file: file, root: &tree{isMapping: true}}
	if top := d.top(content); top != nil {
		doc.source, _ = d.source(content)
		// Reading as written counts more values than Parse does, which is left to set the limit.
		d.values = -maxValues
		doc.root.children = d.trees(top.entries)
	}
	return doc, d.problems.Err()
}

// Text is the file in UTF-8, with plain line ends.
func (doc *Document) Text() string { return doc.source }

// Field returns a top-level one, such as the name.
func (doc *Document) Field(name string) Text {
	found := doc.root.child(name)
	if found.typed && found.text == "null" {
		return Text{Pos: found.nameAt}
	}
	return Text{Value: found.text, Pos: found.at}
}

// OnlyConnections reports whether the file has nothing that runs.
func (doc *Document) OnlyConnections() bool {
	return !slices.ContainsFunc(doc.root.children, func(t *tree) bool { return slices.Contains(runnable, t.name) })
}

var runnable = []string{"views", "sinks", "reports", "indexes", "policies", "gateway"}

// Entries returns the YAML of each connection or policy, by name. Layout and comments are not kept.
func (doc *Document) Entries(section string) map[string]string {
	entries := map[string]string{}
	for _, entry := range doc.root.child(section).entries() {
		entries[entry.name] = entry.block("")
	}
	return entries
}

// WithoutConnections returns the rest of the file.
func (doc *Document) WithoutConnections() string { return doc.replace("connections", nil) }

// WithPolicy returns the file with one policy as Entries gave it or, if that is empty, without it.
func (doc *Document) WithPolicy(name, entry string) (string, error) {
	var policy *tree
	if entry != "" {
		read, err := ReadDocument(name, []byte(entry))
		if err != nil {
			return "", err
		}
		policy = read.root
	}
	return doc.replace("policies", doc.root.child("policies").with(name, policy)), nil
}

// WithoutSink returns the rest of the file.
func (doc *Document) WithoutSink(name string) string {
	return doc.replace("sinks", doc.root.child("sinks").with(name, nil))
}

// replace rewrites one section's lines and keeps the others. Where that would change the meaning, as
// when they use its anchors, it writes the whole file anew.
func (doc *Document) replace(section string, value *tree) string {
	want, lines := doc.root.with(section, value).block(""), strings.SplitAfter(doc.source, "\n")
	start, end := len(lines), len(lines)
	if line := doc.root.child(section).nameAt.Line; line > 0 {
		start = line - 1
	}
	for _, other := range doc.root.children {
		if other.nameAt.Line > start+1 {
			end = min(end, other.nameAt.Line-1)
		}
	}
	for end > start && end < len(lines) && strings.HasPrefix(lines[end-1], "#") {
		end--
	}
	edited := strings.Join(lines[:start], "") + (&tree{}).with(section, value).block("") + strings.Join(lines[end:], "")
	if check, err := ReadDocument("", []byte(edited)); err != nil || check.root.block("") != want {
		return want
	}
	return edited
}

// Use is what a file asks of one connection.
type Use struct {
	Tables []string
	Writes bool
}

// Uses returns, by name, the connections that the file refers to, and with those that it declares.
// tablesIn gives the tables of a view's SQL, each as its connection and its name.
func (doc *Document) Uses(lookup func(string) (string, bool), tablesIn func(sql string) [][2]string) map[string]Use {
	d, uses := newDecoder("", lookup), map[string]Use{}
	d.forgiving = true
	expanded := func(t *tree) string {
		text, _ := d.expand(nil, NewText("", t.text), false)
		return text.Value
	}
	add := func(connection, table string, writes bool) {
		use := uses[connection]
		if use.Writes = use.Writes || writes; table != "" && !slices.Contains(use.Tables, table) {
			use.Tables = append(use.Tables, table)
		}
		uses[connection] = use
	}
	addTable := func(t *tree, writes bool) {
		if connection, table, found := strings.Cut(expanded(t), "."); found {
			add(connection, table, writes)
		}
	}
	for name := range doc.Entries("connections") {
		add(name, "", false)
	}
	for _, view := range doc.root.child("views").entries() {
		for _, table := range tablesIn(expanded(view)) {
			add(table[0], table[1], false)
		}
	}
	for _, sink := range doc.root.child("sinks").entries() {
		addTable(sink.child("from"), false)
		add(expanded(sink.child("to")), "", true)
	}
	for _, report := range doc.root.child("reports").entries() {
		addTable(report.child("from"), false)
	}
	for _, index := range doc.root.child("indexes").entries() {
		// An index keeps a ledger beside its table.
		addTable(index.child("from"), true)
		for _, path := range [][]string{{"via"}, {"via", "connection"}, {"to"}, {"failures"}} {
			add(expanded(index.child(path...)), "", true)
		}
	}
	for _, policy := range doc.root.child("policies").entries() {
		addTable(policy.child("table"), false)
		add(expanded(policy.child("cache", "in")), "", true)
	}
	for _, token := range doc.root.child("gateway", "tokens").entries() {
		token.walk(nil, func(path []string, leaf *tree) {
			if len(path) == 1 && (path[0] == "read" || path[0] == "write") {
				addTable(leaf, path[0] == "write")
			}
		})
	}
	delete(uses, "")
	return uses
}

// Topic declares a Kafka table.
type Topic struct {
	Topic  string `json:"topic"`
	Format string `json:"format"`
	// Columns has names and types.
	Columns [][2]string `json:"columns"`
	Key     []string    `json:"key,omitempty"`
}

// HasTable reports whether a document that is one connection declares a table.
func (doc *Document) HasTable(name string) bool { return doc.root.child("tables", name).name != "" }

// WithTopics returns a document that is one connection, with more tables unless it has their names.
func (doc *Document) WithTopics(topics map[string]Topic) string {
	// A server's text must not be taken for a variable.
	literal := func(text string) *tree { return &tree{text: strings.ReplaceAll(text, "${", "$${")} }
	root := doc.root
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		topic, columns, key := topics[name], &tree{isMapping: true}, &tree{isList: true}
		for _, column := range topic.Columns {
			columns = columns.with(column[0], literal(column[1]))
		}
		for _, column := range topic.Key {
			key.children = append(key.children, literal(column))
		}
		table := (&tree{}).with("topic", literal(topic.Topic)).with("format", literal(topic.Format)).with("columns", columns)
		if len(topic.Key) > 0 {
			table = table.with("key", key)
		}
		if !doc.HasTable(name) {
			root = root.with("tables", root.child("tables").with(name, table))
		}
	}
	return root.block("")
}

// ConnectionFile returns a file that declares one connection, given as Entries gave it.
func ConnectionFile(name, entry string) string {
	return "version: 1\nconnections:\n  " + quoted(name) + ":\n    " + strings.ReplaceAll(strings.TrimSpace(entry), "\n", "\n    ") + "\n"
}
