package topology

import (
	"slices"
	"strings"
)

// withheld stands in for a secret that a file spells out.
const withheld = "[withheld]"

// computing lists the sections that decide what a topology computes. Others, such as notify, may hold secrets that cannot be told.
var computing = []string{"version", "name", "timezone", "connections", "views", "sinks", "reports", "indexes", "policies"}

func withhold(path []string, text string) string {
	switch {
	case !spellsSecret(path, text):
		return text
	case holdsPassword(text):
		if rest := passwordPattern.ReplaceAllLiteralString(text, "://"+withheld); rest != text && !holdsPassword(rest) {
			return rest
		}
	}
	return withheld
}

// Withheld returns what decides the file's results, without its comments and without any secret.
func (doc *Document) Withheld() string {
	// The copy is there to be altered.
	copied, _ := ReadDocument(doc.file, []byte(doc.source))
	root := copied.root
	root.children = slices.DeleteFunc(root.children, func(t *tree) bool { return !slices.Contains(computing, t.name) })
	root.walk(nil, func(path []string, leaf *tree) {
		if text := withhold(path, leaf.text); text != leaf.text {
			leaf.text, leaf.typed = text, false
		}
	})
	return root.block("")
}

// Restore puts back what Withheld left out, from the same fields of another version where those are alike but for the secret.
// It alters the document, and returns its text and the fields that are still lacking.
func (doc *Document) Restore(from *Document) (text string, lacking []string) {
	doc.root.walk(nil, func(path []string, leaf *tree) {
		if path[0] != "connections" || !strings.Contains(leaf.text, withheld) {
			return
		}
		from.root.child(path...).walk(path, func(_ []string, other *tree) {
			if withhold(path, other.text) == leaf.text {
				leaf.text = other.text
			}
		})
		if strings.Contains(leaf.text, withheld) {
			lacking = append(lacking, strings.Join(path, "."))
		}
	})
	return doc.root.block(""), lacking
}
