//go:build servers

package catalog_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

const fullDisk = `rule(kind = "disk", title = "Nearly full", severity = "high", remedy = "Delete something.")
most = param("most", 0.9, "The share that may be used.")
def check(d):
    if d.used / d.size > most:
        return finding("It is nearly full.", ["%d of %d" % (d.used, d.size)])
test("full", {"used": 95, "size": 100}, "finding")
`

var disks = client.Kind{Name: "disk", Features: []client.Feature{{Name: "used", Type: client.IntFeature}, {Name: "size", Type: client.IntFeature}}}

func disk(name, owner string, used, size any) client.Resource {
	return client.Resource{Name: name, Owner: owner, Features: map[string]any{"used": used, "size": size}}
}

func (r rig) withDisks(pushed ...client.Resource) rig {
	r.t.Helper()
	got(r.PutKind(r.t.Context(), disks))(r.t)
	got(r.ChangeRule(r.t.Context(), "full-disk", client.RuleChange{Text: fullDisk}))(r.t)
	r.push("disk", pushed...)
	return r
}

func (r rig) push(kind string, pushed ...client.Resource) client.Pushed {
	r.t.Helper()
	return got(r.Push(r.t.Context(), kind, client.Push{Resources: pushed}))(r.t)
}

// patrol returns how many findings one has opened, changed and resolved.
func (r rig) patrol() [3]int {
	r.t.Helper()
	p := got(r.Patrol(r.t.Context()))(r.t)
	return [3]int{p.Opened, p.Changed, p.Resolved}
}

// flagged lists a rule's findings as RESOURCE STATE.
func (r rig) flagged(rule string) []string {
	r.t.Helper()
	page := got(r.Findings(r.t.Context(), client.FindingQuery{Rule: rule}, client.Paging{Limit: 1000}))(r.t)
	return slices.Sorted(slices.Values(each(page.Items, func(f client.RuleFinding) string { return f.Resource + " " + f.State })))
}

func TestPatrolsOpenAndResolveFindings(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		// There are three pages, with a fault at each side of the first one's end.
		var all []client.Resource
		for i := range 1100 {
			all = append(all, disk(fmt.Sprintf("d%04d", i), "ops", 10, 100))
		}
		for _, i := range []int{0, 499, 500, 1099} {
			all[i].Features["used"] = 95
		}
		c.withDisks(all...)
		equal(t, c.patrol(), [3]int{4, 0, 0})
		equal(t, c.patrol(), [3]int{})
		equal(t, c.flagged("full-disk"), []string{"d0000 open", "d0499 open", "d0500 open", "d1099 open"})

		// One is mended, one fails the rule, one is no longer known, and one goes.
		equal(t, c.push("disk", disk("d0000", "ops", "10", 100), disk("d0499", "ops", 95, 0), disk("d0500", "ops", nil, 100), all[1]), client.Pushed{Changed: 3, Unchanged: 1})
		check(t, c.DeleteResource(ctx, "disk", "d1099"))
		equal(t, c.patrol(), [3]int{0, 1, 2})
		equal(t, c.flagged("full-disk"), []string{"d0499 open", "d0500 unknown"})
		equal(t, *got(c.Rule(ctx, "full-disk", 0))(t).LastPatrol, client.Tally{
			Passed: 1097, Unknown: 1, Failed: 1, Reasons: map[string]int{"it was pushed without used": 1}, Error: "on d0499: full-disk.star:4:15: floating-point division by zero",
		})
		resolved := got(c.Findings(ctx, client.FindingQuery{State: client.FindingResolved}, client.Paging{}))(t).Items
		equal(t, each(resolved, func(f client.RuleFinding) string { return f.Resolution }), []string{"the disk is gone", "the rule passes"})

		// A rule that never ends is left out, and keeps no other from its work.
		c.push("disk", all[499], all[500])
		got(c.ChangeRule(ctx, "endless", client.RuleChange{Text: "rule(kind = 'disk', title = 'E')\ndef check(d):\n    d.name * 1000000000\n"}))(t)
		equal(t, c.patrol(), [3]int{0, 1, 0})
		equal(t, c.flagged("full-disk"), []string{"d0499 open", "d0500 open"})
		contains(t, got(c.LastPatrol(ctx))(t).Rules["endless"].Error, "endless.star:3:12: it takes over 200000 steps")
		check(t, c.RemoveRule(ctx, "endless"))

		got(c.ChangeRule(ctx, "full-disk", client.RuleChange{Params: map[string]any{"most": "0.99"}}))(t)
		equal(t, c.patrol(), [3]int{0, 0, 2})
		equal(t, got(c.ChangeRule(ctx, "full-disk", client.RuleChange{Restore: 1}))(t).Version, 3)
		equal(t, c.patrol(), [3]int{2, 0, 0})
		got(c.ChangeRule(ctx, "full-disk", client.RuleChange{Mode: client.Off}))(t)
		equal(t, c.patrol(), [3]int{0, 0, 2})
		equal(t, len(got(c.RuleVersions(ctx, "full-disk", client.Paging{}))(t).Items), 4)

		// Replicas share one schedule.
		other, last := c.replica(catalogtest.Options{}), got(c.LastPatrol(ctx))(t).At
		check(t, other.Service.Rules.Due(ctx))
		equal(t, got(c.LastPatrol(ctx))(t).At, last)
		other.Skip(61 * time.Minute)
		check(t, other.Service.Rules.Due(ctx))
		if at := got(c.LastPatrol(ctx))(t).At; at.Sub(last) < time.Hour {
			t.Errorf("the last patrol was at %v, and the one before at %v", at, last)
		}
	})
}

func TestRulesAndPushesAreChecked(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withDisks(disk("a", "", 1, 2)), t.Context()
	change := func(name string, change client.RuleChange) error { return errOf(c.ChangeRule(ctx, name, change)) }
	refused(t, change("x", client.RuleChange{File: "x.star", Text: "rule(kind = 'dataset', title = 'X')\ndef check(d):\n    return d.colums\n"}), 400, `x.star:3:14: a dataset has no feature "colums"; try "columns"`)
	refused(t, change("x", client.RuleChange{Text: fullDisk + `test("no", {"size": 1}, "finding")`}), 400, `x.star:7:5: the test "no" fails: want finding, got pass`)
	refused(t, change("full-disk", client.RuleChange{Params: map[string]any{"mots": 1}}), 400, `try "most"`)
	refused(t, change("full-disk", client.RuleChange{Params: map[string]any{"most": "much"}}), 400, "is not a number")
	refused(t, change("full-disk", client.RuleChange{Mode: client.Gate}), 400, "only a rule for topologies")
	refused(t, change("full-disk", client.RuleChange{Webhook: new("https://tracker/hook?key=s3cret")}), 400, "is a secret")
	refused(t, change("ful-disk", client.RuleChange{Mode: client.Off}), 404, `try "full-disk"`)
	refused(t, c.RemoveRule(ctx, "no-owner"), 400, "--mode off")
	refused(t, c.DeleteKind(ctx, "disk"), 409, "would break the rule full-disk")
	refused(t, errOf(c.PutKind(ctx, client.Kind{Name: "disk", Features: disks.Features[:1]})), 409, `no feature "size"`)
	refused(t, errOf(c.PutKind(ctx, client.Kind{Name: "dataset"})), 400, "built in")

	bad := client.Push{Resources: []client.Resource{disk("b", "", 1, 2), disk("c", "", 1.5, 2), {Name: "d", Features: map[string]any{"sise": 1}}}}
	refused(t, errOf(c.Push(ctx, "disk", bad)), 400, `resource 2 ("c"): used: 1.5 is not a whole number`, `resource 3 ("d")`, `try "size"`)
	equal(t, len(got(c.Resources(ctx, "disk", client.Paging{}))(t).Items), 1)

	editor := c.As(c.Member("ops", client.Editor))
	refused(t, errOf(editor.ChangeRule(ctx, "no-owner", client.RuleChange{Mode: client.Off})), http.StatusForbidden)
	refused(t, errOf(editor.Push(ctx, "disk", client.Push{})), http.StatusForbidden)
	refused(t, errOf(editor.Push(ctx, client.KindPerson, client.Push{})), http.StatusForbidden)
	theirs := got(c.Kind(ctx, "disk"))(t)
	theirs.Owner = "ops"
	got(c.PutKind(ctx, theirs))(t)
	equal(t, got(editor.Push(ctx, "disk", client.Push{Resources: bad.Resources[:1], Replace: true}))(t), client.Pushed{Added: 1, Removed: 1})
}

func TestALiveCheckAsksTheServer(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withShop(), t.Context()
	grown := orders
	grown.Rows = new(int64(7))
	c.Servers.Set("db", grown)
	contains(t, got(c.Check(ctx, client.KindDataset, "shop.orders", false))(t).Unknown["rows"], "does not tell")
	equal(t, fmt.Sprint(got(c.Check(ctx, client.KindDataset, "shop.orders", true))(t).Features["rows"]), "7")
	equal[any](t, got(c.Check(ctx, client.KindDataset, "shop.customers", true))(t).Features["gone"], true)
	stranger := got(c.As(c.Member("ads", client.Viewer)).Check(ctx, client.KindDataset, "shop.orders", true))(t)
	contains(t, stranger.Notes[0], "as they were last discovered", "may not read")
}

func TestAPushedOwnerIsItsTeamInAnyCase(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.Member("ads", client.Viewer)
		c.push(client.KindPerson, person("u1", "Ads", nil))
		c.withDisks(disk("a", "ADS", 95, 100), disk("b", "u1", 95, 100), disk("c", "others", 95, 100)).patrol()
		found := got(c.Findings(t.Context(), client.FindingQuery{Rule: "full-disk", Team: "ads"}, client.Paging{}))(t).Items
		equal(t, each(found, func(f client.RuleFinding) string { return f.Resource }), []string{"b", "a"})
	})
}
