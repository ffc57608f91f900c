package topology

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWithoutConnectionsKeepsTheMeaning(t *testing.T) {
	for text, want := range map[string]string{
		"name: a # first\nconnections:\n  # old password: x\n  c: {type: redis}\n\n# The views.\nviews: {v: SELECT 1}\n": "name: a # first\n# The views.\nviews: {v: SELECT 1}\n",
		"name: a\nviews: {}\n":                                     "name: a\nviews: {}\n",
		"{name: a, connections: {c: {}}, freshness: 10s, n: 5}":    "name: a\nfreshness: \"10s\"\nn: 5\n",
		"connections: {c: {type: &t redis}}\nx: [*t, 'true', ~]\n": "x: [redis, \"true\", null]\n",
	} {
		if have := must(ReadDocument("t.yaml", []byte(text))).WithoutConnections(); have != want {
			t.Errorf("of %q: %q, want %q", text, have, want)
		}
	}
}

func TestSecretsAreFound(t *testing.T) {
	for value, secret := range map[string]bool{
		`url: "mysql://u:${P}@h/d"`: false, `url: "mysql://${U:-cdc}:${file:/p}@h:${PORT:-3306}/d"`: false, `url: "${URL}"`: false, `url: "redis://h:6379/0"`: false,
		`url: "mysql://u@corp:p@h/d"`: true, `url: "mysql://u@corp:${P}@h:3306/d"`: false, `url: "mysql://u:p@h/d"`: true, `url: "redis://:p@h"`: true, `url: "mysql://u:${P:-p}@h/d"`: true, `url: "${URL:-mysql://u:p@h/d}"`: true,
		`url: "mysql://u:x${P}@h/d"`: true, `url: "mysql://u:p@ss@h/d"`: true, `url: "unix:///r.sock?password=p"`: true, `registry: "https://u:p@h"`: true,
		`token: t`: true, `credential: "id:s"`: true, `secret_key: s`: true, `session_token: t`: true, `access_key: id, secret_key: "${S}"`: false,
		`api_key: "${K}"`: false, `api_key: k`: true, `sasl: {user: u, password: "${P:-}"}`: false, `sasl: {password: 1234}`: true,
	} {
		if problems := must(ReadDocument("t.yaml", []byte("connections: {c: {"+value+"}}"))).Secrets(); len(problems) > 0 != secret {
			t.Errorf("%s: %v", value, problems)
		}
	}
}

func TestUses(t *testing.T) {
	doc := must(ReadDocument("t.yaml", []byte(`
connections: {own: {}}
views: {v: "a.t ${SECOND}"}
sinks: {s: {from: v, to: cache}, m: {from: "a.*", to: "${LAKE:-lake}"}}
indexes: {i: {from: store.posts, via: {connection: bus}, to: search, failures: cache}}
policies: {p: {table: other.rows, cache: {in: near}}}
gateway: {tokens: {app: {read: ["*"], write: [third.rows]}}}
`)))
	uses := doc.Uses(func(name string) (string, bool) { return map[string]string{"SECOND": "b.u"}[name], name == "SECOND" }, func(sql string) (tables [][2]string) {
		for name := range strings.FieldsSeq(sql) {
			tables = append(tables, [2]string(strings.Split(name, ".")))
		}
		return tables
	})
	written := Use{Writes: true}
	if diff := cmp.Diff(map[string]Use{
		"own": {}, "a": {Tables: []string{"t", "*"}}, "b": {Tables: []string{"u"}}, "cache": written, "lake": written, "bus": written, "search": written, "near": written,
		"store": {[]string{"posts"}, true}, "other": {Tables: []string{"rows"}}, "third": {[]string{"rows"}, true},
	}, uses); diff != "" {
		t.Error(diff)
	}
}

func FuzzDocument(f *testing.F) {
	f.Add("version: 1\nconnections:\n  c: &c {type: redis, url: \"redis://h/0\", n: [1, {a: b}]}\n  d: {<<: *c}\npolicies: {p: {where: {a: 1.5, b: 'x\ty'}}}\n")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := ReadDocument("t.yaml", []byte(text))
		if err != nil || len(doc.root.children) == 0 {
			return
		}
		_ = doc.Secrets() // It must only not panic.
		spelled := doc.root.block("")
		// Quoting can take a name past its limit, and that is an error, never another meaning.
		if again, err := ReadDocument("t.yaml", []byte(spelled)); err == nil && again.root.block("") != spelled {
			t.Errorf("%q is read back as %q", spelled, again.root.block(""))
		}
	})
}
