package planner

import (
	"slices"
	"strings"

	"millrace/internal/plan"
)

// Effects says what it takes to bring a state that has served some sinks to this plan.
func (r *Result) Effects(held plan.Inventory, sinks []string) (effects []string) {
	var forced, copied, computed, kept []string
	for _, sink := range r.Sinks {
		if sink.View.Forgets && !slices.Contains(sinks, sink.Name) {
			forced = append(forced, r.Plan.StreamsOf(sink.View.View)...)
		}
	}
	rewound := r.Plan.Rewinds(held, forced...)
	for _, t := range r.Plan.Tables {
		if !t.Declared && len(held.Missing(t)) > 0 {
			copied = append(copied, t.Schema.Database+"."+t.Schema.Name)
		}
	}
	for _, view := range r.Plan.Views {
		if view.Kept {
			continue
		}
		if held.Parts[view.ID] && !plan.Reads(view.Sources, rewound) {
			kept = append(kept, view.Name)
		} else {
			computed = append(computed, view.Name)
		}
	}
	say := func(verb string, names []string, rest string) {
		const most = 20
		if len(names) > most {
			names = append(names[:most], "more")
		}
		if len(names) > 0 {
			effects = append(effects, verb+" "+strings.Join(names, ", ")+rest)
		}
	}
	say("copies", copied, " from MySQL; until that is done, the views of that server stand still")
	say("reads", rewound, " from the start")
	say("computes", computed, "; sinks keep their rows meanwhile, and then get the differences")
	for _, report := range r.Reports {
		if effect := report.effect(held, rewound); effect != "" {
			effects = append(effects, effect)
		} else {
			kept = append(kept, "report "+report.View.Name)
		}
	}
	say("leaves", kept, " alone")
	return effects
}
