package topology

import (
	"strings"
	"testing"
)

func TestOutputsGoAndComeBackInAnyOrder(t *testing.T) {
	whole := must(ReadDocument("t.yaml", []byte(`name: t
# Stays.
views: {v: SELECT 1}
sinks:
  mirror: {from: "db.*", to: lake, exclude: secrets}
  cache: {from: v, to: redis}
indexes:
  posts: {from: store.posts}
policies:
  by_author: {index: posts}
`)))
	all := []string{"sink:mirror.a", "sink:mirror.b", "sink:cache", "index:posts"}
	want := func(doc *Document, section, entries string) {
		t.Helper()
		if got := strings.Join(strings.Fields(doc.root.child(section).block("")), " "); got != entries || !strings.Contains(doc.Text(), "# Stays.") {
			t.Errorf("%s has %s, want %s, in\n%s", section, got, entries, doc.Text())
		}
	}
	if cut := must(whole.WithoutOutputs([]string{"sink:cache", "sink:mirror.a"}, all)).Text(); cut != strings.Replace(whole.Text(), "secrets}\n  cache: {from: v, to: redis}", "[secrets, a]}", 1) {
		t.Errorf("more than the sinks' lines has changed:\n%s", cut)
	}
	first := must(whole.WithoutOutputs([]string{"sink:mirror.a", "sink:cache"}, all))
	want(first, "sinks", `mirror: from: "db.*" to: lake exclude: [secrets, a]`)
	second := must(first.WithoutOutputs([]string{"sink:mirror.b"}, []string{"sink:mirror.b", "index:posts"}))
	want(second, "sinks", "")
	if third := must(second.WithoutOutputs(all[3:], all[3:])); !second.HasOutputs() || third.HasOutputs() {
		t.Errorf("with the index gone:\n%s", third.Text())
	}

	back := must(must(whole.Bare()).WithOutputs(whole, []string{"sink:mirror.a", "index:posts"}, all))
	want(back, "sinks", `mirror: from: "db.*" to: lake exclude: [secrets, b]`)
	want(back, "policies", "by_author: index: posts")
	want(must(back.WithOutputs(first, []string{"sink:mirror.b"}, nil)), "sinks", `mirror: from: "db.*" to: lake exclude: [secrets]`)
}
