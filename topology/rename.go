package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Edit puts other text in the place of Value[Start:End] of a Text.
type Edit struct {
	Start, End int
	With       string
}

// Renamer rewrites the names of views, and of datasets, which have a dot.
type Renamer struct {
	// InSQL returns the edits that one view's SQL needs. Its error is Problems.
	InSQL func(sql Text, oldName, newName string) ([]Edit, error)
	// InFragment does so for an expression on nothing but the table or view that is renamed.
	InFragment func(sql Text, oldName, newName string) ([]Edit, error)
	// Lookup gives the variables, which only SQL that has the name needs.
	Lookup func(string) (string, bool)
}

// datasetPattern admits only what needs no quotes in YAML.
var datasetPattern = regexp.MustCompile(`^[\pL\pM\pN_][\pL\pM\pN_-]*(\.[\pL\pM\pN_$-]+(:[\pL\pM\pN_$-]+)?)+$`)

const maxDatasetName = 250

// CheckDatasetName says why a dataset cannot be given a name.
func CheckDatasetName(name string) error {
	if len(name) > maxDatasetName || !datasetPattern.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a dataset; write CONNECTION.TABLE, in up to %d letters, digits, _, - and dots", name, maxDatasetName)
	}
	return nil
}

// CheckRenaming says what is wrong with two names, whatever the file.
func CheckRenaming(oldName, newName string) error {
	switch {
	case oldName == newName:
		return fmt.Errorf("both names are %q; give the old one and then the new one", oldName)
	case strings.Contains(oldName, "."):
		return CheckDatasetName(newName)
	}
	if err := (value{Text: Text{Value: newName}}).checkName("view"); err != nil {
		return err
	}
	if doc, err := ReadDocument("", []byte("name: "+newName)); err != nil || doc.root.child("name").typed {
		return fmt.Errorf("YAML does not read %s as a word; choose another name", newName)
	}
	return nil
}

// Views lists the names of the file's views.
func (doc *Document) Views() (names []string) {
	for _, view := range doc.root.child("views").entries() {
		names = append(names, view.name)
	}
	return names
}

// Renamed is a file after a change of name. Content has the encoding and the line ends that the file had.
type Renamed struct {
	Content []byte
	Lines   []ChangedLine
}

// Rename changes a name wherever a file means that view or dataset, and no other byte. Its error is Problems.
func (r Renamer) Rename(file string, content []byte, oldName, newName string) (Renamed, error) {
	doc, err := ReadDocument(file, content)
	if err != nil {
		return Renamed{}, err
	}
	w := &renaming{Renamer: r, decoder: newDecoder(file, r.Lookup), oldName: oldName, newName: newName, touched: map[*Text]bool{}}
	w.visit(doc)
	renamed := splice(content, w.splices, &w.problems)
	if len(w.problems) > 0 {
		return Renamed{}, w.problems.Err()
	}
	after, err := ReadDocument(file, renamed.Content)
	if err != nil {
		return Renamed{}, err
	}
	for i, section := range doc.root.children {
		if !strings.HasPrefix(section.name, extensionPrefix) {
			w.checkShared(section, after.root.children[i])
		}
	}
	return renamed, w.problems.Err()
}

// Resolve returns a file with each alias replaced by its target. No target may itself be among the aliases.
func (r Renamer) Resolve(file string, content []byte, aliases map[string]string) ([]byte, error) {
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		renamed, err := r.Rename(file, content, alias, aliases[alias])
		if err != nil {
			return nil, err
		}
		content = renamed.Content
	}
	return content, nil
}

type renaming struct {
	Renamer
	*decoder
	oldName, newName string
	splices          []spliced
	// touched has the names and texts that are meant to change.
	touched map[*Text]bool
}

func (w *renaming) visit(doc *Document) {
	for _, view := range doc.root.child("views").entries() {
		if view.name != w.oldName && strings.EqualFold(view.name, w.newName) {
			w.problems.Add(view.nameAt, "there is already a view named %q; choose another name, or rename that one first", view.name)
		}
		w.whole(&view.nameSpelling, w.oldName, w.newName)
		w.sql(view, w.InSQL)
	}
	for _, report := range doc.root.child("reports").entries() {
		w.report(report)
	}
	for _, name := range slices.Concat(doc.inputs(), doc.namedInTests()) {
		w.whole(name, w.oldName, w.newName)
	}
	for _, sink := range doc.root.child("sinks").entries() {
		w.sinkTarget(sink)
	}
}

// report renames what stands before a column in a report's own SQL.
func (w *renaming) report(report *tree) {
	if strings.EqualFold(report.name, w.newName) {
		w.problems.Add(report.nameAt, "the report %q is a view of that name already; choose another", report.name)
	}
	if w.expandedAnyhow(report.child("from").spelling).Value != w.oldName {
		return
	}
	for _, field := range []string{"time", "where", "dimensions", "measures"} {
		report.child(field).walk(nil, func(_ []string, leaf *tree) { w.sql(leaf, w.InFragment) })
	}
}

func (w *renaming) sinkTarget(sink *tree) {
	to, target := &sink.child("to").spelling, targetOf(sink)
	oldConnection, oldTable, _ := strings.Cut(w.oldName, ".")
	newConnection, newTable, _ := strings.Cut(w.newName, ".")
	switch {
	case w.expandedAnyhow(*to).Value+"."+w.expandedAnyhow(*target).Value != w.oldName:
	case target == &sink.nameSpelling && oldTable != newTable:
		w.problems.Add(sink.nameAt, "this sink writes to %s only because of its own name; give it %q as its topic, index or table first", w.oldName, oldTable)
	default:
		w.whole(to, oldConnection, newConnection)
		w.whole(target, oldTable, newTable)
	}
}

// whole renames a text that is nothing but the name.
func (w *renaming) whole(written *Text, oldName, newName string) {
	if text := w.expandedAnyhow(*written); text.Value == oldName && oldName != newName {
		w.edit(written, text, Edit{End: len(oldName), With: newName})
	}
}

func (w *renaming) sql(written *tree, editsOf func(sql Text, oldName, newName string) ([]Edit, error)) {
	if !strings.Contains(w.expandedAnyhow(written.spelling).Value, w.oldName[strings.LastIndex(w.oldName, ".")+1:]) {
		return
	}
	before := len(w.problems)
	sql, _ := w.expand(nil, written.spelling, false)
	if len(w.problems) > before {
		return
	}
	edits, err := editsOf(sql, w.oldName, w.newName)
	if problems, found := errors.AsType[Problems](err); found {
		w.problems = append(w.problems, problems...)
	}
	for _, edit := range edits {
		w.edit(&written.spelling, sql, edit)
	}
}

func (w *renaming) edit(written *Text, text Text, e Edit) {
	w.touched[written] = true
	w.splices = append(w.splices, spliced{at: text.At(e.Start), was: text.Value[e.Start:e.End], with: e.With})
}

// checkShared finds a value that changed only because it shares an anchor with one that was meant to.
func (w *renaming) checkShared(before, after *tree) {
	if before.name != after.name && !w.touched[&before.nameSpelling] || before.text != after.text && !w.touched[&before.spelling] ||
		len(before.children) != len(after.children) {
		w.problems.Add(cmp.Or(before.nameAt, before.at), "this shares an anchor with the name %s, and would change with it; write its value out", w.oldName)
		return
	}
	for i, child := range before.children {
		w.checkShared(child, after.children[i])
	}
}
