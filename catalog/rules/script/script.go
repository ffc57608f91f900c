// Package script compiles and runs a rule: a Starlark file that is handed one resource and the time, and can
// reach nothing else.
package script

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/topology"
)

// MaxBytes is the size of the largest script.
const MaxBytes = 64 << 10

// Source is a script, and all that it is compiled against.
type Source struct {
	File, Text string
	Kinds      []client.Kind
	// Params replace the script's defaults.
	Params map[string]any
	Now    time.Time
	// Guess lets a kind that Kinds lacks have the features that the script's tests give it.
	Guess bool
}

// Script is a compiled one. It may judge in many goroutines at once.
type Script struct {
	declarations
	source  Source
	program *starlark.Program
	check   *starlark.Function
	kinds   map[string]*client.Kind
}

func posOf(at syntax.Position) topology.Pos {
	return topology.Pos{File: at.Filename(), Line: int(at.Line), Column: int(at.Col)}
}

// Compile's error is topology.Problems.
func Compile(source Source) (*Script, error) {
	s := &Script{source: source, kinds: map[string]*client.Kind{}}
	var problems topology.Problems
	if len(source.Text) > MaxBytes {
		problems.Add(s.start(), "a rule has at most %d KiB", MaxBytes>>10)
		return nil, problems
	}
	options := syntax.FileOptions{Set: true, TopLevelControl: true}
	file, err := options.Parse(source.File, strings.TrimPrefix(source.Text, "\ufeff"), 0)
	if err == nil {
		rewriter{&problems}.statements(file.Stmts)
		s.program, err = starlark.FileProgram(file, predeclared.Has)
	}
	if one, ok := errors.AsType[syntax.Error](err); ok {
		problems.Add(posOf(one.Pos), "%s", one.Msg)
	} else if many, ok := errors.AsType[resolve.ErrorList](err); ok {
		for _, one := range many {
			problems.Add(posOf(one.Pos), "%s", one.Msg)
		}
	} else if err != nil {
		problems.Add(s.start(), "%v", err)
	}
	if problems == nil {
		problems = s.initialise(source.Params)
	}
	if problems == nil {
		problems = s.findKinds()
	}
	if problems == nil {
		s.Rule.Features, problems = featuresIn(file, s.kinds)
	}
	if problems != nil {
		return nil, problems.Err()
	}
	return s, nil
}

func (s *Script) start() topology.Pos { return topology.Pos{File: s.source.File, Line: 1, Column: 1} }

// initialise runs the top level, and freezes what it made, so that no check leaves anything for the next.
func (s *Script) initialise(params map[string]any) (problems topology.Problems) {
	s.declarations = declarations{settings: params}
	r := newRun(s.source.Now.Unix(), &s.declarations)
	globals, err := s.program.Init(r.thread, predeclared)
	if err != nil {
		at, cause := r.explain(err)
		problems.Add(posOf(at), "%s", clip(cause.Error()))
		return problems
	}
	globals.Freeze()
	if s.Rule.Kinds == nil {
		problems.Add(s.start(), `the file must declare its rule, as in rule(kind = "dataset", title = "No description")`)
	}
	if s.check, _ = globals["check"].(*starlark.Function); s.check == nil || s.check.NumParams() != 1 {
		problems.Add(s.start(), "the file must define check, with one parameter for the resource")
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if !slices.Contains(s.paramNames(), name) {
			problems.Add(cmp.Or(s.at, s.start()), "the rule has no parameter %q%s", name, suggest.Clause(name, s.paramNames()))
		}
	}
	return problems
}

func (s *Script) findKinds() (problems topology.Problems) {
	var known []string
	for _, kind := range s.source.Kinds {
		if known = append(known, kind.Name); slices.Contains(s.Rule.Kinds, kind.Name) {
			s.kinds[kind.Name] = &kind
		}
	}
	for _, name := range s.Rule.Kinds {
		if s.kinds[name] == nil && s.source.Guess {
			s.kinds[name] = guess(name, s.tests)
		} else if s.kinds[name] == nil {
			problems.Add(s.at, "there is no kind %q%s", name, suggest.Clause(name, known))
		}
	}
	return problems
}

// Judge runs the check on a resource of one of the rule's kinds. Its verdict has no rule's name, and no mode.
// exhausted says that it failed for want of steps.
func (s *Script) Judge(kind string, resource *resources.Resource, now time.Time) (_ client.Verdict, exhausted bool) {
	judged := client.Verdict{Severity: s.Rule.Severity, Result: client.Passed}
	r := newRun(now.Unix(), nil)
	returned, err := starlark.Call(r.thread, s.check, starlark.Tuple{&subject{kind: s.kinds[kind], resource: resource}}, nil)
	v, _ := returned.(*verdict)
	if stop, ok := errors.AsType[*verdict](err); ok {
		v = stop
	}
	switch {
	case v != nil:
		if judged.Result, judged.Summary, judged.Evidence = v.result, v.summary, v.evidence; v.result == client.Found {
			judged.Remedy = cmp.Or(v.remedy, s.Rule.Remedy)
		}
	case err != nil:
		at, cause := r.explain(err)
		judged.Result, judged.Summary = client.Failed, clip(fmt.Sprintf("%s: %v", posOf(at), cause))
	case returned != starlark.None:
		judged.Result, judged.Summary = client.Failed, fmt.Sprintf("%s: check returned a %s; return finding(...), unknown(...) or nothing", posOf(s.check.Position()), returned.Type())
	}
	return judged, r.thread.Steps >= MaxSteps
}
