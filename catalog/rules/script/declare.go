package script

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/topology"
)

// declarations are what a script's top level says of it.
type declarations struct {
	// Rule has what the script itself decides.
	Rule  client.Rule
	at    topology.Pos
	tests []test
	// settings replace the defaults of parameters.
	settings map[string]any
}

// Severities lists them, the least first.
var Severities = []string{client.Low, client.Medium, client.High}

func (c call) atTopLevel() (topology.Pos, error) {
	if c.declared == nil {
		return topology.Pos{}, fmt.Errorf("%s belongs at the top level, outside check", c.name)
	}
	return posOf(c.thread.CallFrame(1).Pos), nil
}

func declareRule(c call) (starlark.Value, error) {
	at, err := c.atTopLevel()
	if err != nil {
		return nil, err
	}
	r := &c.declared.Rule
	if r.Kinds != nil {
		return nil, errors.New("a file has one rule")
	}
	var kind starlark.Value
	if err := c.unpack("kind", &kind, "title", &r.Title, "severity?", &r.Severity, "remedy?", &r.Remedy, "description?", &r.Description); err != nil {
		return nil, err
	}
	kinds, _ := resources.Convert(fromStarlark(kind), client.ListFeature)
	if r.Kinds, _ = kinds.([]string); len(r.Kinds) == 0 {
		return nil, errors.New("kind is the name of one, or a list of names")
	}
	if r.Severity = cmp.Or(r.Severity, client.Medium); !slices.Contains(Severities, r.Severity) {
		return nil, fmt.Errorf("unknown severity %q%s", r.Severity, suggest.Clause(r.Severity, Severities))
	}
	c.declared.at, r.Title, r.Remedy, r.Kinds = at, clip(r.Title), clip(r.Remedy), slices.Compact(slices.Sorted(slices.Values(r.Kinds)))
	return starlark.None, nil
}

func declareParam(c call) (starlark.Value, error) {
	var p client.Param
	var given starlark.Value
	_, err := c.atTopLevel()
	if err = cmp.Or(err, c.unpack("name", &p.Name, "default", &given, "description?", &p.Description)); err != nil {
		return nil, err
	}
	if slices.Contains(c.declared.paramNames(), p.Name) {
		return nil, fmt.Errorf("the parameter %s is declared twice", p.Name)
	}
	p.Type = typeOf(fromStarlark(given))
	if p.Default, err = resources.Convert(fromStarlark(given), p.Type); err != nil {
		return nil, errors.New("a parameter's default is a number, a text, True, False or a list of texts")
	}
	p.Value = p.Default
	if setting, set := c.declared.settings[p.Name]; set {
		if p.Value, err = resources.Convert(setting, p.Type); err != nil {
			return nil, fmt.Errorf("the parameter %s: %w", p.Name, err)
		}
	}
	c.declared.Rule.Params = append(c.declared.Rule.Params, p)
	return toStarlark(p.Value), nil
}

func (d *declarations) paramNames() (names []string) {
	for _, p := range d.Rule.Params {
		names = append(names, p.Name)
	}
	return names
}

var results = []string{client.Passed, client.Found, client.Unknown}

func declareTest(c call) (starlark.Value, error) {
	var t test
	var err error
	features, params := starlark.NewDict(0), starlark.NewDict(0)
	t.at, err = c.atTopLevel()
	if err = cmp.Or(err, c.unpack("name", &t.name, "features", &features, "want", &t.want, "says?", &t.says, "params?", &params)); err != nil {
		return nil, err
	}
	if !slices.Contains(results, t.want) {
		return nil, fmt.Errorf("a test cannot want %q%s", t.want, suggest.Clause(t.want, results))
	}
	if len(c.declared.tests) == maxTests {
		return nil, fmt.Errorf("a rule has at most %d tests", maxTests)
	}
	t.features, t.params = fromStarlark(features).(map[string]any), fromStarlark(params).(map[string]any)
	c.declared.tests = append(c.declared.tests, t)
	return starlark.None, nil
}
