//go:build servers

package catalog_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/catalog/store"
	"millrace/client"
)

const day = 24 * time.Hour

func person(name, team string, features map[string]any) client.Resource {
	return client.Resource{Name: name, Owner: team, Features: features}
}

// told patrols, and returns by status what a place is then sent.
func (r rig) told(h *hook) map[string][]client.Notice {
	r.t.Helper()
	r.patrol()
	return r.notices(h)
}

func (r rig) notices(h *hook) map[string][]client.Notice {
	r.t.Helper()
	check(r.t, r.Service.Findings.Deliver(r.t.Context()))
	byStatus := map[string][]client.Notice{}
	for _, n := range taken[client.Notice](r.t, h) {
		byStatus[n.Status] = append(byStatus[n.Status], n)
	}
	return byStatus
}

// atNoon moves the clock to the middle of a day, so that no test sees one end by chance.
func (r rig) atNoon() rig {
	r.Skip(r.Now().Truncate(day).Add(day + 12*time.Hour).Sub(r.Now()))
	return r
}

func TestOwnersAreToldOnceAndLeadsDaily(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, team, lead := t.Context(), newHook(t), newHook(t)
		var many []client.Resource
		for i := range 60 {
			many = append(many, disk(fmt.Sprint("d", i), "ops", 95, 100))
		}
		c.atNoon().withDisks(many...)
		c.Setenv("LEAD_URL", lead.URL)
		c.push(client.KindPerson, person("u1", "ops", map[string]any{"lead": true, "notify": "webhook=${LEAD_URL}"}), person("u2", "ops", map[string]any{"email": "u2@example.com"}))
		digests := c.told(lead)[client.NoticeDigest]
		equal(t, len(digests), 1)
		contains(t, digests[0].Text, "team ops has a quality score of 0.", "60 open, of which 60 new", "full-disk 60.", "and 40 more")

		// What was found while the team had no place is told once it has one, in one message, however often that fails.
		got(c.PutTeam(ctx, client.Team{Name: "ops", Notify: []client.Notify{{Type: "webhook", URL: team.URL}, {Type: "alertmanager", URL: team.URL}}}))(t)
		team.fail(true)
		equal(t, c.told(team), nil)
		team.fail(false)
		c.Skip(time.Minute)
		sent := c.told(team)
		equal(t, each(sent[client.NoticeFindings], func(n client.Notice) [2]int { return [2]int{n.Count, len(n.Findings)} }), [][2]int{{60, 20}})
		equal(t, len(sent), 1)
		equal(t, c.told(team), nil)
		equal(t, c.notices(lead), nil)

		c.push("disk", disk("d0", "u2", 95, 100), disk("d1", "ops", 5, 100), disk("d2", "ops", 96, 100))
		moved := c.told(team)[client.NoticeFindings]
		equal(t, each(moved, func(n client.Notice) string { return n.Email + " " + n.Findings[0].Resource }), []string{"u2@example.com d0"})
		c.Skip(day)
		digests = c.told(lead)[client.NoticeDigest]
		equal(t, each(digests, func(n client.Notice) string { return n.To }), []string{"u1"})
		contains(t, digests[0].Text, "59 open, of which 0 new; 1 resolved")
	})
}

func TestAFindingIsReportedAndDisputed(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, tracker := t.Context(), newHook(t)
		c.withDisks(disk("a", "ops", 95, 100), disk("b", "ops", 95, 100), disk("c", "ads", 95, 100), disk("d", "ads", 95, 100))
		got(c.ChangeRule(ctx, "full-disk", client.RuleChange{Webhook: new("${UNSET_URL}")}))(t)
		equal(t, c.told(tracker), nil)
		contains(t, got(c.Finding(ctx, 1))(t).Undelivered, "UNSET_URL")
		got(c.ChangeRule(ctx, "full-disk", client.RuleChange{Webhook: &tracker.URL}))(t)
		c.Skip(time.Minute)
		callers := map[int64]client.Catalog{}
		for _, n := range c.told(tracker)[client.NoticeOpened] {
			contains(t, n.Text, "It is nearly full.", "95 of 100")
			equal(t, n.Callback.URL, fmt.Sprintf("/v1/findings/%d/outcome", n.Findings[0].ID))
			callers[n.Findings[0].ID] = c.As(n.Callback.Secret)
		}
		equal(t, len(callers), 4)

		accepted := client.Outcome{Status: client.OutcomeAccepted, URL: "https://tracker.example/7"}
		refused(t, callers[2].TellOutcome(ctx, 1, accepted), http.StatusUnauthorized)
		refused(t, c.TellOutcome(ctx, 1, accepted), http.StatusUnauthorized)
		refused(t, errOf(callers[1].Rules(ctx)), http.StatusUnauthorized)
		refused(t, callers[1].TellOutcome(ctx, 1, client.Outcome{Status: "fixd"}), 400, `try "fixed"`)
		check(t, callers[1].TellOutcome(ctx, 1, accepted))
		check(t, callers[1].TellOutcome(ctx, 1, client.Outcome{Status: client.OutcomeFixed}))
		first := got(c.Finding(ctx, 1))(t)
		equal(t, []string{first.State, first.Outcome.Status, first.Outcome.URL}, []string{client.FindingOpen, client.OutcomeFixed, accepted.URL})
		check(t, callers[2].TellOutcome(ctx, 2, client.Outcome{Status: client.OutcomeDisputed, Note: "It is a cache."}))

		ads := c.As(c.Member("ads", client.Editor))
		refused(t, errOf(ads.Dispute(ctx, 1, "no")), http.StatusForbidden, "only team ops")
		refused(t, errOf(ads.Dispute(ctx, 3, " ")), 400, "needs a reason")
		got(ads.Dispute(ctx, 3, "It is meant to be full."))(t)
		refused(t, errOf(ads.SettleDispute(ctx, 3, client.Ruling{Waive: true})), http.StatusForbidden)
		scores := func() []float64 {
			c.patrol()
			return each(got(c.Board(ctx))(t).Teams, func(s client.Standing) float64 { return s.Score })
		}
		equal(t, scores(), []float64{0, 0})
		got(c.SettleDispute(ctx, 3, client.Ruling{Waive: true}))(t)
		got(c.SettleDispute(ctx, 2, client.Ruling{Note: "Caches have limits too."}))(t)
		equal(t, scores(), []float64{50, 0})
		equal(t, c.flagged("full-disk"), []string{"a open", "b open", "c waived", "d open"})
		equal(t, got(c.Rule(ctx, "full-disk", 0))(t).Record, client.RuleRecord{Raised: 4, Open: 3, Disputed: 2, Waived: 1, DisputeRate: 0.5})

		c.push("disk", disk("a", "ops", 5, 100))
		sent := c.told(tracker)
		equal(t, slices.Sorted(slices.Values(each(sent[client.NoticeResolved], func(n client.Notice) string { return n.Text }))),
			[]string{"Resolved, since an admin has waived it: full-disk on disk c", "Resolved, since the rule passes: full-disk on disk a"})
		equal(t, len(sent), 1)
		got(c.SettleDispute(ctx, 3, client.Ruling{Note: "On second thoughts."}))(t)
		equal(t, each(c.told(tracker)[client.NoticeOpened], func(n client.Notice) string { return n.Findings[0].Resource }), []string{"c"})
		c.Skip(91 * day)
		check(t, c.Service.Findings.Prune(ctx))
		refused(t, errOf(c.Finding(ctx, 1)), http.StatusNotFound)
		equal(t, len(c.flagged("full-disk")), 3)
	})
}

func TestATeamBelowTheBarIsWarnedAndThenBarred(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, place, editor := t.Context(), newHook(t), c.withShop().editor("shop-team")
		got(c.PutTeam(ctx, client.Team{Name: "shop-team", Notify: []client.Notify{{Type: "webhook", URL: place.URL}}}))(t)
		c.MustApply(sales)
		c.withDisks(disk("a", "shop-team", 95, 100))
		apply := func(text string) (client.Plan, error) { return editor.Apply(ctx, client.Application{Text: text}) }
		another := strings.NewReplacer("name: sales", "name: more", "served", "kept").Replace(sales)
		after := func(span time.Duration, state string, texts ...string) {
			t.Helper()
			c.Skip(span)
			notices := c.told(place)[client.NoticeStanding]
			equal(t, got(c.Board(ctx))(t).Teams[0].State, state)
			if equal(t, len(notices), len(texts)); len(notices) == len(texts) {
				for i, n := range notices {
					contains(t, n.Text, texts[i])
				}
			}
		}
		after(30*day, client.TeamFine)
		refused(t, errOf(editor.SetBar(ctx, client.Bar{})), http.StatusForbidden)
		got(c.SetBar(ctx, client.Bar{Score: 80, WarnAfterDays: 3}))(t)
		after(2*day, client.TeamBelow)
		// However late the warning comes, a whole week follows it.
		after(20*day, client.TeamWarned, "score of 66.6, below the bar of 80, and unless that changes will be barred")
		after(6*day, client.TeamWarned)
		contains(t, got(editor.Apply(ctx, client.Application{Text: another, Consent: client.Consent{DryRun: true}}))(t).Warnings[0], "will be barred")
		after(day+time.Minute, client.TeamBarred, "is barred")
		refused(t, errOf(apply(another)), http.StatusForbidden, "barred from creating topologies", "millrace board lift shop-team")
		equal(t, got(apply(sales+"freshness: 5s\n"))(t).Applied, true)
		equal(t, got(editor.Remove(ctx, client.KindTopology, "sales", client.Consent{}))(t).Applied, true)
		equal(t, got(editor.RollBack(ctx, client.KindTopology, "sales", client.Rollback{}))(t).Applied, true)

		refused(t, errOf(editor.Lift(ctx, "shop-team")), http.StatusForbidden)
		got(c.Lift(ctx, "shop-team"))(t)
		after(0, client.TeamBelow, "No longer barred")
		equal(t, got(apply(another))(t).Applied, true)
		after(4*day, client.TeamWarned, "will be barred")
		after(8*day, client.TeamBarred, "is barred")
		c.push("disk", disk("a", "shop-team", 5, 100))
		after(0, client.TeamFine, "No longer barred: team shop-team has a quality score of 100")
		entries := got(c.Audit(ctx, "team/shop-team", client.Paging{Limit: 3}))(t).Items
		equal(t, each(entries, func(e client.AuditEntry) string { return e.Actor + " " + e.Action }), []string{"patrol lift", "patrol bar", "patrol warn"})
	})
}

func TestABarredTeamCannotReviveAnOldTopology(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withShop(), t.Context()
	editor := c.editor("shop-team")
	c.MustApply(sales)
	got(editor.Remove(ctx, client.KindTopology, "sales", client.Consent{}))(t)
	check(t, c.Service.Health.DB.Write(ctx, func(tx store.Session) error {
		return tx.Exec("UPDATE versions SET at = at - ?", (2 * day).Milliseconds())
	}))
	c.withDisks(disk("a", "shop-team", 95, 100)).patrol()
	got(c.SetBar(ctx, client.Bar{Score: 80}))(t)
	c.Skip(8 * day)
	c.patrol()
	refused(t, errOf(editor.RollBack(ctx, client.KindTopology, "sales", client.Rollback{})), http.StatusForbidden, "barred from creating topologies")

	// To own nothing ends a barring too, and not in silence.
	check(t, c.DeleteResource(ctx, "disk", "a"))
	got(c.Annotate(ctx, "cache.served", client.Annotation{Owner: new("")}))(t)
	c.patrol()
	equal(t, len(got(c.Board(ctx))(t).Teams), 0)
	equal(t, got(c.Audit(ctx, "team/shop-team", client.Paging{Limit: 1}))(t).Items[0].Action, "lift")
}

func TestAGateRefusesAllButTheWayBack(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withShop(), t.Context()
	editor := c.editor("shop-team")
	apply := func(text string) client.Plan {
		return got(editor.Apply(ctx, client.Application{Text: text, File: "sales.yaml"}))(t)
	}
	got(c.Annotate(ctx, "shop.customers", client.Annotation{Column: "email", Tags: &[]string{client.Personal}}))(t)
	plan := apply(sales)
	equal(t, plan.Applied, true)
	equal(t, each(plan.Advice, func(v client.Verdict) string { return v.Evidence[0] }), []string{"cache.served gets email from shop.customers.email"})

	for _, rule := range []string{"personal-data", "repeated-failures"} {
		got(c.ChangeRule(ctx, rule, client.RuleChange{Mode: client.Gate}))(t)
	}
	edited := sales + "freshness: 5s\n"
	plan = apply(edited)
	equal(t, plan.Applied, false)
	contains(t, fmt.Sprint(plan.Mistakes), "sales.yaml 2 7 the rule personal-data refuses it", "millrace rules clear")
	contains(t, fmt.Sprint(got(editor.CheckFile(ctx, client.Application{Text: edited}))(t).Verdicts), "personal-data gate high finding")

	// A column that only filters is not passed on, and a gate on how it runs cannot judge a draft.
	plan = apply(strings.NewReplacer("c.email, ", "", "o.paid", "c.email > 0").Replace(sales))
	equal(t, plan.Applied, true)
	equal(t, each(plan.Advice, func(v client.Verdict) string { return v.Rule + " " + v.Result }), []string{"repeated-failures unknown"})
	equal(t, got(editor.RollBack(ctx, client.KindTopology, "sales", client.Rollback{}))(t).Applied, true)
	c.patrol()
	equal(t, c.flagged("personal-data"), []string{"sales open"})

	clearance := client.Clearance{Dataset: "cache.serv*", Reason: "Only the shop reads it."}
	refused(t, errOf(editor.Clear(ctx, clearance)), http.StatusForbidden)
	got(c.Clear(ctx, clearance))(t)
	equal(t, apply(edited).Applied, true)
	c.patrol()
	equal(t, c.flagged("personal-data"), nil)
	check(t, c.RevokeClearance(ctx, clearance.Dataset))
	equal(t, got(editor.Remove(ctx, client.KindTopology, "sales", client.Consent{}))(t).Applied, true)
}
