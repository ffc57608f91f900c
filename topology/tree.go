package topology

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// tree is a value as written, with its aliases and merges followed.
type tree struct {
	// name is that of its field, and nameAt where that stands.
	name       string
	nameAt, at Pos
	isMapping  bool
	isList     bool
	children   []*tree
	text       string
	// spelling and nameSpelling say where each byte of text and of name stands.
	spelling, nameSpelling Text
	// typed says that YAML takes the text for a number, a truth value or null.
	typed bool
}

func (d *decoder) tree(node ast.Node) *tree {
	node = d.resolve(node)
	if node == nil || !d.spend(node, 0) {
		return &tree{}
	}
	t := &tree{at: d.start(node)}
	switch node := node.(type) {
	case *ast.MappingNode:
		t.isMapping, t.children = true, d.trees(d.fields(node))
	case *ast.SequenceNode:
		t.isList = true
		for _, item := range node.Values {
			t.children = append(t.children, d.tree(item))
		}
	case *ast.NullNode:
		t.text, t.typed = "null", true
	default:
		written, _ := d.scalar(node)
		d.spend(node, len(written.Value))
		t.spelling = written
		t.text, t.typed = written.Value, node.Type() != ast.StringType && node.Type() != ast.LiteralType
	}
	return t
}

func (d *decoder) trees(fields []field) (children []*tree) {
	for _, f := range fields {
		child := d.tree(f.value)
		child.name, child.nameAt, child.nameSpelling = f.name.Value, f.name.Pos, f.name
		children = append(children, child)
	}
	return children
}

// child follows names down. What is not there is an empty tree.
func (t *tree) child(path ...string) *tree {
	for _, name := range path {
		at := slices.IndexFunc(t.entries(), func(child *tree) bool { return child.name == name })
		if at < 0 {
			return &tree{}
		}
		t = t.children[at]
	}
	return t
}

func (t *tree) entries() []*tree {
	if !t.isMapping {
		return nil
	}
	return t.children
}

// with returns a mapping that has value under a name, or with nil nothing.
func (t *tree) with(name string, value *tree) *tree {
	children := slices.Clone(t.entries())
	at := slices.IndexFunc(children, func(child *tree) bool { return child.name == name })
	if at >= 0 {
		children = slices.Delete(children, at, at+1)
	} else {
		at = len(children)
	}
	if value != nil {
		named := *value
		named.name = name
		children = slices.Insert(children, at, &named)
	}
	return &tree{isMapping: true, children: children}
}

// walk visits each text with the names that lead to it.
func (t *tree) walk(path []string, visit func(path []string, leaf *tree)) {
	if !t.isMapping && !t.isList {
		visit(path, t)
	}
	for _, child := range t.children {
		if t.isMapping {
			child.walk(append(slices.Clip(path), child.name), visit)
		} else {
			child.walk(path, visit)
		}
	}
}

// block spells a mapping with a line for each field. Equal values give equal text.
func (t *tree) block(indent string) string {
	var text strings.Builder
	for _, child := range t.entries() {
		if text.WriteString(indent + quoted(child.name) + ":"); len(child.entries()) > 0 {
			text.WriteString("\n" + child.block(indent+"  "))
		} else {
			text.WriteString(" " + child.inline() + "\n")
		}
	}
	return text.String()
}

func (t *tree) inline() string {
	var parts []string
	for _, child := range t.children {
		if t.isMapping {
			parts = append(parts, quoted(child.name)+": "+child.inline())
		} else {
			parts = append(parts, child.inline())
		}
	}
	switch {
	case t.isMapping:
		return "{" + strings.Join(parts, ", ") + "}"
	case t.isList:
		return "[" + strings.Join(parts, ", ") + "]"
	case t.typed:
		return t.text
	}
	return quoted(t.text)
}

var (
	plainText = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	typedText = regexp.MustCompile(`(?i)^(true|false|null)$`)
)

func quoted(text string) string {
	if plainText.MatchString(text) && !typedText.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
