package topology

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goccy/go-yaml/ast"
)

// Limits on a file, so that none can take much time or memory to read.
const (
	maxFileBytes = 1 << 20
	maxDepth     = 32
	maxKeyBytes  = 256
	// maxValues and maxTextBytes hold with aliases, merges and variables expanded.
	maxValues    = 20_000
	maxTextBytes = 4 << 20
)

// Source is a topology's text, and all else that reading it takes.
type Source struct {
	// File names it in messages, and relative paths start there.
	File    string
	Content []byte
	// Registered has, by name, the YAML of connections that it uses and does not declare.
	Registered map[string]string
	// Names lists the datasets that a file named before its aliases were resolved.
	Names []string
	// Stored says that it is the catalog's: it may have no relative path, and with only connections needs no name.
	Stored bool
	// Offline is for a reader that connects to nothing. It needs only the variables that decide the
	// views' rows; a field that uses another unset one is left empty.
	Offline bool
}

// ReadSource reads a file.
func ReadSource(path string) (Source, error) {
	content, err := readBounded(path)
	return Source{File: path, Content: content}, err
}

// Parse takes variables from lookup. Its error is Problems, and with one it still returns every
// entry that has no mistake.
func (s Source) Parse(lookup func(string) (string, bool)) (*Topology, error) {
	d := newDecoder(s.File, lookup)
	d.forgiving, d.stored, d.registered = s.Offline, s.Stored, s.Registered
	t, err := d.decode(s.Content)
	t.Names = s.Names
	return t, err
}

// Load is Parse for a file on disk, with the process's variables. An unreadable file gives a nil
// Topology and an error that is not Problems.
func Load(path string) (*Topology, error) {
	source, err := ReadSource(path)
	if err != nil {
		return nil, err
	}
	return source.Parse(os.LookupEnv)
}

// Parse is Source.Parse for a file that stands alone.
func Parse(file string, content []byte, lookup func(string) (string, bool)) (*Topology, error) {
	return Source{File: file, Content: content}.Parse(lookup)
}

// ParseConnection reads the YAML of a registered one. Its error is Problems.
func ParseConnection(name, text string, lookup func(string) (string, bool)) (*Connection, error) {
	d := newDecoder("", lookup)
	d.sessionZone = time.UTC
	connection := d.registeredConnection(name, text)
	return &connection, d.problems.Err()
}

// registeredConnection reads one with a decoder of its own, since places are in another text.
func (d *decoder) registeredConnection(name, text string) (c Connection) {
	own := newDecoder("connection/"+name, d.lookup)
	own.forgiving, own.stored, own.topologyName, own.sessionZone = d.forgiving, true, d.topologyName, d.sessionZone
	if body, ok := own.parse([]byte(text)); ok {
		c = own.connection(field{Text{Value: name, Pos: Pos{own.file, 1, 1}}, body})
	}
	d.problems, c.Registered = append(d.problems, own.problems...), true
	return c
}

func (d *decoder) decode(content []byte) (*Topology, error) {
	t := &Topology{File: d.file, Zone: time.UTC, Broken: map[string]bool{}}
	if top := d.top(content); top != nil {
		d.topology(top, t)
	}
	return t, d.problems.Err()
}

// ReadName returns a file's name field. It needs no variable that other fields use.
func ReadName(path string) (string, error) {
	source, err := ReadSource(path)
	if err != nil {
		return "", err
	}
	return source.Name()
}

// Name is ReadName for a text.
func (s Source) Name() (string, error) {
	d := newDecoder(s.File, os.LookupEnv)
	var name string
	if top := d.top(s.Content); top != nil {
		top.sections = []*section{topSection}
		name = top.name()
	}
	return name, d.problems.Err()
}

// readBounded reads enough of a file to tell that it is too large.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

// top returns the file's outermost mapping, or nil.
func (d *decoder) top(content []byte) *mapping {
	body, ok := d.parse(content)
	if !ok {
		return nil
	}
	start := Pos{d.file, 1, 1}
	if body == nil {
		d.problems.Add(start, `the file is empty; a topology starts with "version: 1" and a name`)
		return nil
	}
	ast.Walk(anchorFinder{d, map[string]ast.Node{}}, body)
	return d.mapping(field{Text{Value: "the topology", Pos: start}, body}, "the topology")
}

func (d *decoder) topology(top *mapping, t *Topology) {
	top.dropExtensions()
	top.allow([]*section{topSection})
	if version, ok := top.text("version"); ok && version.Value != "1" {
		d.problems.Add(version.Pos, "version %s is unknown; this millrace reads version 1", version.shown())
	}
	if !d.stored || slices.ContainsFunc(top.entries, func(f field) bool { return slices.Contains(runnable, f.name.Value) }) {
		t.Name = top.name()
	}
	if owner, ok := top.text("owner"); ok {
		t.Owner = owner.Value
	}
	t.Zone, t.Notify, t.Placement = top.zone("timezone"), top.notify(), top.placement()
	freshness, verify := top.duration("freshness"), top.verify(Verify{})
	verify.At = Pos{}
	d.topologyName, d.sessionZone = t.Name, t.Zone

	types := map[string]string{}
	addConnection := func(name string, connection Connection, sound bool) {
		if types[name] = connection.Type; sound {
			t.Connections = append(t.Connections, connection)
		} else {
			t.Broken[name] = true
		}
	}
	connectionsKnown := top.eachNamed("connections", "connection", func(f field, sound func() bool) {
		connection := d.connection(f)
		addConnection(f.name.Value, connection, sound())
	})
	for _, name := range slices.Sorted(maps.Keys(d.registered)) {
		if _, declared := types[name]; !declared {
			before := len(d.problems)
			connection := d.registeredConnection(name, d.registered[name])
			addConnection(name, connection, len(d.problems) == before)
		}
	}
	top.eachNamed("views", "view", func(f field, sound func() bool) {
		if view := d.view(f); sound() {
			t.Views = append(t.Views, view)
		} else {
			t.Broken[f.name.Value] = true
		}
	})
	top.reports(t, freshness)
	// Offline, a file that leaves all its connections to the catalog is taken at its word.
	if _, declares := top.find("connections"); !connectionsKnown || !declares && d.forgiving && !d.stored {
		types = nil
	}
	top.eachNamed("sinks", "sink", func(f field, sound func() bool) {
		if sink := d.sink(f, types, freshness, verify); sound() && t.Connection(sink.To.Value) != nil {
			t.Sinks = append(t.Sinks, sink)
		}
	})
	top.indexes(t, types, freshness)
	policies := top.policies(t, types)
	t.Gateway = top.gateway(t, policies)
	t.Tests = top.tests()
}

func (m *mapping) name() string {
	name, ok := m.text("name")
	if !ok || !m.checkName(name, "topology") {
		return ""
	}
	return name.Value
}

func (d *decoder) view(f field) View {
	defer d.strictly()()
	switch node := d.resolve(f.value); node.(type) {
	case *ast.MappingNode, *ast.SequenceNode, *ast.NullNode:
		d.problems.Add(f.name.Pos, `a view is the text of a SELECT; write "|" after its name, and the SELECT indented below`)
		return View{}
	}
	sql, _ := d.text(f, false)
	return View{Name: f.name, SQL: sql.Text, Written: sql.written}
}

// absolute resolves a path from the file's folder.
func (d *decoder) absolute(path string, at Pos) string {
	if !filepath.IsAbs(path) {
		if d.stored {
			d.problems.Add(at, "a stored topology has no folder for a relative path to start from; write the whole path")
		}
		path = filepath.Join(filepath.Dir(d.file), path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		d.problems.Add(at, "cannot make this path absolute: %v", err)
	}
	return path
}
