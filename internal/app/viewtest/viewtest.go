// Package viewtest runs a topology's tests on the engine itself, with no server.
package viewtest

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/topology"
	"millrace/topology/planner"
)

// Outcome is how one case went. It passed if it has no Differences and no Error.
type Outcome struct {
	Case string `json:"case"`
	// Differences are those of the first step that has any; the case ends there.
	Differences []Difference `json:"differences"`
	// Error is what stopped a view, as it would stop a running topology.
	Error string `json:"error,omitempty"`
	// Late has the place of each row that was dropped for being late.
	Late []string `json:"late"`
}

// Passed reports whether every view held what was expected.
func (o Outcome) Passed() bool { return len(o.Differences) == 0 && o.Error == "" }

// suite is a planned tests section.
type suite struct {
	topology *topology.Topology
	// tables has every table that a test may change, by the name that it gives.
	tables  map[string]topology.Table
	planned *planner.Result
	// timed has the streams whose event time some view uses. In others no row is late.
	timed    map[string]bool
	problems topology.Problems
}

// Run runs the cases whose names hold the text only. Mistakes in them are returned as topology.Problems.
func Run(t *topology.Topology, only string) (outcomes []Outcome, err error) {
	s := &suite{topology: t, tables: map[string]topology.Table{}, timed: map[string]bool{}}
	cases := s.choose(only)
	if cases != nil {
		s.plan()
	}
	if len(s.problems) > 0 {
		return nil, s.problems.Err()
	}
	dir, err := os.MkdirTemp("", "millrace-test-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for i, c := range cases {
		outcome, err := s.run(c, filepath.Join(dir, strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, outcome)
	}
	if len(s.problems) > 0 {
		return nil, s.problems.Err()
	}
	return outcomes, nil
}

func (s *suite) choose(only string) (cases []topology.Case) {
	top := topology.Pos{File: s.topology.File, Line: 1, Column: 1}
	if s.topology.Tests == nil || len(s.topology.Tests.Cases) == 0 {
		s.problems.Add(top, "the topology has no test; add a `tests` section with `cases`, each a list of steps such as {insert: {shop.users: [{id: 1}]}, expect: {a_view: [{id: 1}]}}")
		return nil
	}
	var names []string
	for _, c := range s.topology.Tests.Cases {
		if names = append(names, c.Name.Value); strings.Contains(c.Name.Value, only) {
			cases = append(cases, c)
		}
	}
	if cases == nil {
		s.problems.Add(top, "no case has %q in its name%s", only, topology.Suggest(only, names))
	}
	return cases
}

// plan plans the views that the cases expect rows of, as if each fed a sink of its own name.
func (s *suite) plan() {
	tested := *s.topology
	tested.Sinks = nil
	for _, c := range s.topology.Tests.Cases {
		for _, step := range c.Steps {
			for _, rows := range step.Expect {
				if !slices.ContainsFunc(tested.Sinks, func(sink topology.Sink) bool { return sink.From.Value == rows.Of.Value }) {
					tested.Sinks = append(tested.Sinks, topology.Sink{Name: rows.Of, From: rows.Of})
				}
			}
		}
	}
	tested.Views = neededViews(&tested)
	schemas := s.schemas()
	var problems topology.Problems
	s.planned, problems = planner.Plan(&tested, schemas)
	s.problems = append(s.problems, problems...)
	// A view that is not tested can still make a row late for all. Its own mistakes are for `check`.
	deployed, _ := planner.Plan(s.topology, schemas)
	for _, table := range slices.Concat(s.planned.Plan.Tables, deployed.Plan.Tables) {
		if table.Schema.Time != "" {
			s.timed[table.Source] = true
		}
	}
}

var wordPattern = regexp.MustCompile(`\.?[\w-]+`)

// neededViews leaves out the views that no sink could depend on, so that their tables need not be declared.
func neededViews(t *topology.Topology) []topology.View {
	named := map[string]bool{}
	var need func(name string)
	need = func(name string) {
		i := slices.IndexFunc(t.Views, func(v topology.View) bool { return v.Name.Value == name })
		if i < 0 || named[name] {
			return
		}
		named[name] = true
		for _, word := range wordPattern.FindAllString(t.Views[i].SQL.Value, -1) {
			need(word)
		}
	}
	for _, sink := range t.Sinks {
		if need(sink.From.Value); !named[sink.From.Value] && !strings.Contains(sink.From.Value, ".") {
			// With every view in sight, the planner can suggest the one that was meant.
			return t.Views
		}
	}
	return slices.DeleteFunc(slices.Clone(t.Views), func(v topology.View) bool { return !named[v.Name.Value] })
}

func (s *suite) schemas() map[string]planner.Schema {
	schemas := planner.Declared(s.topology)
	var databases []string
	for _, connection := range s.topology.Connections {
		for _, table := range connection.Tables {
			s.tables[planner.SourceName(table)] = table
		}
		if name := connection.Name.Value; connection.Type == topology.MySQL || connection.Type == topology.Iceberg {
			schemas[name], databases = planner.Schema{Source: name, DeclaredBy: "the tests' `tables`"}, append(databases, name)
		}
	}
	for _, table := range s.topology.Tests.Tables {
		connection := table.Schema.Database
		if !slices.Contains(databases, connection) && len(s.topology.Connections) > 0 {
			s.problems.Add(table.Name.Pos, "%q is not a MySQL or an Iceberg connection, and others declare their own tables%s", connection, topology.Suggest(connection, databases))
			continue
		}
		schema := schemas[connection]
		schema.Tables = append(schema.Tables, table.Schema)
		schemas[connection], s.tables[table.Name.Value] = schema, table
	}
	return schemas
}
