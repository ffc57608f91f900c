package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"millrace/client"
	"millrace/internal/web"
)

// governanceRoutes are those of the section Findings.
var governanceRoutes = map[string]func(*visit) error{
	"GET /console/findings":              (*visit).findings,
	"GET /console/findings/{id}":         (*visit).finding,
	"POST /console/findings/dispute":     (*visit).dispute,
	"POST /console/findings/{id}/ruling": (*visit).settleDispute,
	"POST /console/findings/patrol":      (*visit).patrol,

	"GET /console/rules":                 (*visit).rules,
	"POST /console/rules":                (*visit).storeRule,
	"GET /console/rules/{name}":          (*visit).rule,
	"POST /console/rules/{name}":         (*visit).tuneRule,
	"POST /console/rules/{name}/remove":  (*visit).removeRule,
	"POST /console/rules/{name}/restore": (*visit).restoreRule,
	"GET /console/rule-editor":           (*visit).editRule,

	"GET /console/board":              (*visit).board,
	"POST /console/board":             (*visit).setBar,
	"POST /console/board/{name}/lift": (*visit).lift,

	"GET /console/resources":               (*visit).kinds,
	"GET /console/resources/{kind}":        (*visit).kind,
	"GET /console/resources/{kind}/{name}": (*visit).resource,
	"GET /console/clearances":              (*visit).clearances,
	"POST /console/clearances":             (*visit).clear,
}

func (v *visit) rules() error {
	rules, err := v.catalog.Rules(v.ctx)
	if err != nil {
		return err
	}
	return v.governed("rules", "Rules", facts{"Rules": rules})
}

func (v *visit) rule() error {
	r, err := v.catalog.Rule(v.ctx, v.name(), v.number("version"))
	versions, failure := v.catalog.RuleVersions(v.ctx, v.name(), client.Paging{Limit: 20})
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	return v.show("rule", r.Name, facts{
		"Rule": r, "Past": v.number("version") > 0, "Versions": versions.Items, "Lines": strings.Split(strings.TrimRight(r.Text, "\n"), "\n"),
		"MayGate": slices.Contains(r.Kinds, client.KindTopology),
	})
}

func (v *visit) tuneRule() error {
	change := client.RuleChange{Mode: v.field("mode"), Webhook: new(v.field("webhook")), Note: v.field("note"), Params: map[string]any{}}
	for field := range v.r.Form {
		if name, isParam := strings.CutPrefix(field, "param."); isParam && v.field(field) == "" {
			change.Params[name] = nil
		} else if isParam {
			change.Params[name] = v.field(field)
		}
	}
	return v.changeRule(v.name(), change)
}

func (v *visit) restoreRule() error {
	return v.changeRule(v.name(), client.RuleChange{Restore: v.number("version")})
}

func (v *visit) changeRule(name string, change client.RuleChange) error {
	r, err := v.catalog.ChangeRule(v.ctx, name, change)
	if err != nil {
		return err
	}
	return v.done(link("rules", r.Name), "The rule is at version %d. The next patrol brings its findings up to date.", r.Version)
}

func (v *visit) removeRule() error {
	if err := v.catalog.RemoveRule(v.ctx, v.name()); err != nil {
		return err
	}
	return v.done(link("rules"), "Removed what was stored for %s.", v.name())
}

const exampleRule = `rule(kind = "dataset", title = "No description", severity = "low", remedy = "Say what it holds.")

def check(d):
    if d.written_by and not d.description:
        return finding("It has no description.", ["%s writes it" % job for job in d.written_by])

test("a sink", {"written_by": ["sales"]}, "finding")
test("one that is described", {"written_by": ["sales"], "description": "Paid orders."}, "pass")
`

func (v *visit) editRule() (err error) {
	r := client.Rule{Text: exampleRule}
	if name := v.field("rule"); name != "" {
		if r, err = v.catalog.Rule(v.ctx, name, 0); err != nil {
			return err
		}
	}
	return v.show("rule-editor", "Write a rule", facts{"Name": r.Name, "Text": r.Text, "Mistakes": []string{}})
}

func (v *visit) storeRule() error {
	name, text := v.field("name"), v.text("text")
	err := refusal(http.StatusBadRequest, "A rule needs a name and a script.")
	if name != "" && text != "" {
		err = v.changeRule(name, client.RuleChange{Text: text, Note: v.field("note")})
	}
	if err == nil || web.StatusOf(err) != http.StatusBadRequest {
		return err
	}
	return v.render(http.StatusBadRequest, "rule-editor", "Write a rule", facts{"Name": name, "Text": text, "Mistakes": strings.Split(err.Error(), "\n")})
}
