package diagnose

import (
	"fmt"

	"millrace/internal/status"
)

// checkRepairs finds the sinks that wait for one of on-call's levers.
func (q *inquiry) checkRepairs(r status.Report) {
	for _, s := range r.Sinks {
		part, target := s.Part(), q.target(s.Part())
		if s.Held != nil {
			q.add(HeldResync, part, fmt.Sprintf("the resync of %s %s", label(part), s.Held),
				fmt.Sprintf("See whether the source or the view has lost rows by mistake; `millrace verify %[1]s` names some. "+
					"If they are meant to go, run `millrace resume %[1]s --allow-deletes`. Otherwise bring them back, and it goes on by itself.", target),
				"it has waited for "+q.since(s.Held.Since)+", and nothing is written to the sink meanwhile", sinkLag(s))
		}
		if !s.PausedSince.IsZero() && s.Stale() {
			q.add(PausedSink, part, label(part)+" has been paused for "+q.since(s.PausedSince),
				"Run `millrace resume "+target+"` once the reason for the pause is gone. Its output waits on disk meanwhile.", sinkLag(s))
		}
		if v := s.Verification; v.Failed() {
			q.explainVerification(part, target, v)
		}
	}
}

func (q *inquiry) explainVerification(part, target string, v *status.Verification) {
	if v.Differing == 0 {
		q.add(DifferingSink, part, v.Summary(label(part)), "Mend what the error names, and run `millrace verify "+target+"`.", quote(v.Error))
		return
	}
	q.add(DifferingSink, part, v.Summary(label(part)),
		fmt.Sprintf("`millrace verify %[1]s` names the keys, and `millrace verify %[1]s --repair` mends them. "+
			"Then look for another writer to the sink, or for writes to the source that are not logged.", target),
		"it was verified "+q.since(v.At)+" ago")
}
