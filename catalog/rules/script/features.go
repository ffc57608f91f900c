package script

import (
	"maps"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/topology"
)

var methods = slices.Concat(starlark.String("").AttrNames(), starlark.Bytes("").AttrNames(), new(starlark.List).AttrNames(), new(starlark.Dict).AttrNames(), new(starlark.Set).AttrNames())

// featuresIn names those that a resolved file can read. A resource is the only value with fields, and a script
// must spell their names out, so whatever follows a dot is a feature, a method or a mistake.
func featuresIn(file *syntax.File, kinds map[string]*client.Kind) (used []string, problems topology.Problems) {
	names := slices.Sorted(maps.Keys(kinds))
	var features []string
	for _, name := range names {
		features = append(features, resources.FeatureNames(*kinds[name])...)
	}
	use := func(name string, at syntax.Position, mayBeMethod bool) {
		if slices.Contains(features, name) {
			used = append(used, name)
		} else if !mayBeMethod || !slices.Contains(methods, name) {
			problems.Add(posOf(at), "a %s has no feature %q%s", strings.Join(names, " or "), name, suggest.Clause(name, features))
		}
	}
	var resource *syntax.Ident
	called := map[syntax.Expr]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.DefStmt:
			if n.Name.Name == "check" && len(n.Params) == 1 {
				resource, _ = n.Params[0].(*syntax.Ident)
			}
		case *syntax.DotExpr:
			use(n.Name.Name, n.Name.NamePos, resource == nil || bindingOf(n.X).First != resource)
		case *syntax.CallExpr:
			if builtIn(n.Fn) == "known" && len(n.Args) == 2 {
				if name, ok := n.Args[1].(*syntax.Literal); ok && name.Token == syntax.STRING {
					called[n.Fn] = true
					use(name.Value.(string), name.TokenPos, false)
				}
			}
		case *syntax.Ident:
			switch name := builtIn(n); {
			case name == "getattr", name == "hasattr", name == "dir":
				problems.Add(posOf(n.NamePos), "a rule cannot use %s, since only the features that it names are read", name)
			case name == "known" && !called[n]:
				problems.Add(posOf(n.NamePos), `spell the feature out, as in known(resource, "rows")`)
			}
		}
		return true
	})
	slices.Sort(used)
	return append([]string{}, slices.Compact(used)...), problems
}

func bindingOf(e syntax.Expr) resolve.Binding {
	if name, ok := e.(*syntax.Ident); ok {
		if binding, ok := name.Binding.(*resolve.Binding); ok {
			return *binding
		}
	}
	return resolve.Binding{}
}

// builtIn returns the name of the built-in function that an expression is, or "".
func builtIn(e syntax.Expr) string {
	if bindingOf(e).Scope != resolve.Predeclared {
		return ""
	}
	return e.(*syntax.Ident).Name
}
