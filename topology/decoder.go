package topology

import (
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// decoder reads one file's syntax tree. Its methods record a mistake and carry on; a nil node
// stands for a value whose mistake is already recorded.
type decoder struct {
	file     string
	lookup   func(string) (string, bool)
	problems Problems
	texts    map[*token.Token]Text
	aliases  map[*ast.AliasNode]ast.Node
	// values and textBytes count what has been read, with aliases followed.
	values, textBytes int
	overLimit         *Problem
	// forgiving says that a value whose variable is unset counts as left out, and is no mistake.
	forgiving bool
	// stored says that the text is the catalog's, and so has no folder.
	stored bool
	// registered has the YAML of connections that the file need not declare.
	registered map[string]string
	// topologyName and sessionZone are the top level's, once it is read.
	topologyName string
	sessionZone  *time.Location
}

func newDecoder(file string, lookup func(string) (string, bool)) *decoder {
	return &decoder{file: file, lookup: lookup, texts: map[*token.Token]Text{}, aliases: map[*ast.AliasNode]ast.Node{}}
}

// strictly stops forgiving until its result is called. What decides a view's rows is read so.
func (d *decoder) strictly() (restore func()) {
	was := d.forgiving
	d.forgiving = false
	return func() { d.forgiving = was }
}

// anchorFinder ties each alias to the latest anchor of its name that ends before it, so no value holds itself.
type anchorFinder struct {
	*decoder
	anchors map[string]ast.Node
}

func (f anchorFinder) Visit(node ast.Node) ast.Visitor {
	switch node := node.(type) {
	case *ast.AnchorNode:
		ast.Walk(f, node.Value)
		f.anchors[node.Name.GetToken().Value] = node.Value
		return nil
	case *ast.AliasNode:
		f.aliases[node] = f.anchors[node.Value.GetToken().Value]
		return nil
	}
	return f
}

// spend counts a value against the limits. Past them every value fails with one and the same problem.
func (d *decoder) spend(node ast.Node, textBytes int) bool {
	d.values++
	d.textBytes += textBytes
	if d.values <= maxValues && d.textBytes <= maxTextBytes {
		return true
	}
	if d.overLimit == nil {
		var first Problems
		first.Add(d.start(node), "with its aliases and variables expanded, the file has more than %d values or %d MiB of text, the limits for a topology",
			maxValues, maxTextBytes>>20)
		d.overLimit = &first[0]
	}
	d.problems = append(d.problems, *d.overLimit)
	return false
}

// resolve looks through anchors, aliases and !!str to the value itself.
func (d *decoder) resolve(node ast.Node) ast.Node {
	for {
		switch wrapper := node.(type) {
		case *ast.AnchorNode:
			node = wrapper.Value
		case *ast.MappingKeyNode:
			node = wrapper.Value
		case *ast.AliasNode:
			if node = d.aliases[wrapper]; node == nil {
				d.problems.Add(d.start(wrapper), "no anchor of this name is defined above; text that starts with * must be in quotes")
			}
		case *ast.TagNode:
			if wrapper.Start.Value != string(token.StringTag) {
				d.problems.Add(d.start(wrapper), "YAML tags have no meaning in a topology; text that starts with ! must be in quotes")
				return nil
			}
			node = wrapper.Value
		default:
			return node
		}
	}
}

// start returns where a value begins.
func (d *decoder) start(node ast.Node) Pos {
	if node == nil {
		return Pos{d.file, 1, 1}
	}
	if block, ok := node.(*ast.MappingNode); ok && !block.IsFlowStyle && len(block.Values) > 0 {
		node = block.Values[0].Key
	}
	return d.position(node.GetToken())
}

// scalar returns a resolved node's text as written, whatever type YAML would give it.
func (d *decoder) scalar(node ast.Node) (Text, bool) {
	if block, ok := node.(*ast.LiteralNode); ok {
		node = block.Value
	}
	if _, ok := node.(ast.ScalarNode); !ok {
		return Text{}, false
	}
	if text, located := d.texts[node.GetToken()]; located {
		return text, true
	}
	return Text{Pos: d.start(node)}, true
}

// field is one entry of a mapping.
type field struct {
	name  Text
	value ast.Node
}

// fields lists a mapping's entries, with those that it merges in after its own.
func (d *decoder) fields(node *ast.MappingNode) []field {
	var fields, merged []field
	seen := map[string]Pos{}
	for _, entry := range node.Values {
		if !d.spend(entry.Key, 0) {
			return nil
		}
		if entry.Key.IsMergeKey() {
			merged = append(merged, d.merge(entry)...)
			continue
		}
		name, isText := d.scalar(d.resolve(entry.Key))
		first, repeated := seen[name.Value]
		switch {
		case !isText:
			d.problems.Add(d.start(entry.Key), "a field's name must be text")
		case node.IsFlowStyle && entry.Start.Type != token.MappingValueType:
			// This may be the rest of a password, so it is not shown.
			d.problems.Add(name.Pos, `expected "name: value" here; put a space after the colon, and text that holds a comma in quotes`)
		case repeated:
			d.problems.Add(name.Pos, "%s appears twice; the first is on line %d", value{Text: name}.shown(), first.Line)
		default:
			seen[name.Value] = name.Pos
			fields = append(fields, field{name, entry.Value})
		}
	}
	for _, f := range merged {
		if _, overridden := seen[f.name.Value]; !overridden {
			seen[f.name.Value] = f.name.Pos
			fields = append(fields, f)
		}
	}
	return fields
}

func (d *decoder) merge(entry *ast.MappingValueNode) []field {
	var merged []field
	for _, source := range d.items(entry.Value) {
		if !d.spend(entry.Key, 0) {
			return nil
		}
		switch source := d.resolve(source).(type) {
		case nil:
		case *ast.MappingNode:
			merged = append(merged, d.fields(source)...)
		default:
			d.problems.Add(d.start(entry.Key), "<< takes a mapping or a list of mappings, as in <<: *defaults")
		}
	}
	return merged
}

// items returns a list's items. Any other value is a list of one.
func (d *decoder) items(node ast.Node) []ast.Node {
	node = d.resolve(node)
	if list, ok := node.(*ast.SequenceNode); ok {
		return list.Values
	}
	return []ast.Node{node}
}

// text returns a field's value with its variables expanded. It is not ok after a mistake.
func (d *decoder) text(f field, isURL bool) (value, bool) {
	node := d.resolve(f.value)
	if node == nil {
		return value{}, false
	}
	name := value{Text: f.name}.shown()
	written, isText := d.scalar(node)
	if !isText {
		d.problems.Add(d.start(node), "%s takes one value, not a list or a mapping; text that starts with { or [ must be in quotes", name)
		return value{}, false
	}
	if !d.spend(node, len(written.Value)) {
		return value{}, false
	}
	expanded, ok := d.expand(node, written, isURL)
	if ok && (node.Type() == ast.NullType || strings.TrimSpace(expanded.Value) == "") {
		d.problems.Add(f.name.Pos, "%s is empty", name)
		return value{}, false
	}
	return value{expanded, written.Value}, ok
}

// mapping is the fields of the topology, a section, a connection or a sink.
type mapping struct {
	*decoder
	// what names the mapping in messages, and at is where to report what it lacks.
	what    string
	at      Pos
	entries []field
	// sections describe its fields.
	sections []*section
	// hints holds the suggestions made for unknown fields.
	hints []string
}

// mapping returns nil after a mistake. A field with no value is an empty mapping.
func (d *decoder) mapping(f field, what string) *mapping {
	m := &mapping{decoder: d, what: what, at: f.name.Pos}
	switch node := d.resolve(f.value).(type) {
	case nil:
		return nil
	case *ast.NullNode:
		return m
	case *ast.MappingNode:
		if m.entries = d.fields(node); d.overLimit != nil {
			d.problems = append(d.problems, *d.overLimit)
			return nil
		}
		return m
	default:
		d.problems.Add(d.start(node), `%s must be a mapping: indented lines of "name: value"`, what)
		return nil
	}
}

// dropExtensions ignores fields named x-something, which are a place to define anchors.
func (m *mapping) dropExtensions() {
	m.entries = slices.DeleteFunc(m.entries, func(f field) bool { return strings.HasPrefix(f.name.Value, extensionPrefix) })
}

const extensionPrefix = "x-"
