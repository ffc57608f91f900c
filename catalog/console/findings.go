package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"millrace/client"
	"millrace/internal/web"
)

func (v *visit) findings() error {
	q := client.FindingQuery{Rule: v.field("rule"), Kind: v.field("kind"), Resource: v.field("resource"), Team: v.field("team"), State: v.field("state")}
	page, err := v.catalog.Findings(v.ctx, q, v.paging())
	rules, unlisted := v.catalog.Rules(v.ctx)
	patrol, failure := v.catalog.LastPatrol(v.ctx)
	if err = cmp.Or(err, unlisted, failure); err != nil {
		return err
	}
	var states []choice
	for _, state := range []string{"", client.FindingOpen, client.FindingDisputed, client.FindingWaived, client.FindingUnknown, client.FindingResolved} {
		states = append(states, choice{Label: capital(cmp.Or(state, "current")), Link: v.here("state", state), Chosen: state == q.State})
	}
	mayAct := slices.ContainsFunc(page.Items, func(f client.RuleFinding) bool { return v.me.Answers(f.Team) && f.ResolvedAt.IsZero() })
	return v.show("rule-findings", "Findings", facts{
		"Tab": "findings", "Patrol": patrol, "Findings": page.Items, "Pager": v.pager(page.Next), "Query": q, "Filtered": q != client.FindingQuery{}, "Rules": rules, "States": states, "MayAct": mayAct,
	})
}

func (v *visit) finding() error {
	id, err := v.id()
	if err != nil {
		return err
	}
	f, err := v.catalog.Finding(v.ctx, id)
	if err != nil {
		return err
	}
	return v.show("rule-finding", f.Rule+" on "+f.Resource, facts{"Finding": f, "Mine": v.me.Answers(f.Team)})
}

// tickedFindings returns the IDs of those that were ticked in the list.
func (v *visit) tickedFindings() (ids []int64, _ error) {
	for _, text := range v.r.Form["id"] {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, refusal(http.StatusBadRequest, "The form is garbled. Go back, and try again.")
		}
		ids = append(ids, id)
	}
	if ids == nil {
		return nil, refusal(http.StatusBadRequest, "Tick some findings first.")
	}
	return ids, nil
}

func (v *visit) dispute() error {
	ids, err := v.tickedFindings()
	for i := 0; i < len(ids) && err == nil; i++ {
		if _, err = v.catalog.Dispute(v.ctx, ids[i], v.field("reason")); err != nil && i > 0 {
			err = refusal(cmp.Or(web.StatusOf(err), http.StatusInternalServerError), "%d of the %d were disputed, and then: %v", i, len(ids), err)
		}
	}
	if err != nil {
		return err
	}
	return v.done(v.back(), "Disputed %s, for an admin to settle.", plural(len(ids), "finding", "findings"))
}

func (v *visit) settleDispute() error {
	id, err := v.id()
	if err != nil {
		return err
	}
	f, err := v.catalog.SettleDispute(v.ctx, id, client.Ruling{Waive: v.field("do") == "waive", Note: v.field("note")})
	if err != nil {
		return err
	}
	return v.done(v.back(), "The finding is %s.", f.State)
}

func (v *visit) patrol() error {
	p, err := v.catalog.Patrol(v.ctx)
	if err != nil {
		return err
	}
	return v.done(v.back(), "The patrol opened %s, and resolved %s.", plural(p.Opened, "finding", "findings"), count(p.Resolved))
}

// governed shows one of the section's main pages, which all tell of the last patrol.
func (v *visit) governed(page, title string, data facts) (err error) {
	data["Tab"] = page
	if data["Patrol"], err = v.catalog.LastPatrol(v.ctx); err != nil {
		return err
	}
	return v.show(page, title, data)
}

const podium = 3

func (v *visit) board() error {
	board, err := v.catalog.Board(v.ctx)
	if err != nil {
		return err
	}
	ends := min(podium, len(board.Teams)/2)
	worst := slices.DeleteFunc(slices.Clone(board.Teams[len(board.Teams)-ends:]), func(s client.Standing) bool { return s.Findings == 0 })
	slices.Reverse(worst)
	return v.governed("board", "Teams", facts{"Board": board, "Best": board.Teams[:ends], "Worst": worst})
}

func (v *visit) setBar() error {
	score, err := strconv.ParseFloat(cmp.Or(v.field("score"), "0"), 64)
	if err != nil || !(score >= 0 && score <= 100) {
		return refusal(http.StatusBadRequest, "The bar is a score from 0 to 100.")
	}
	if _, err := v.catalog.SetBar(v.ctx, client.Bar{Score: score, WarnAfterDays: v.number("days"), OnlyWarn: v.field("barring") == ""}); err != nil {
		return err
	}
	return v.done(v.back(), "The bar is %g.", score)
}

func (v *visit) lift() error {
	if _, err := v.catalog.Lift(v.ctx, v.name()); err != nil {
		return err
	}
	return v.done(v.back(), "Team %s is neither warned nor barred now.", v.name())
}
