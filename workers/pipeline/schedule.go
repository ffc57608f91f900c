package pipeline

import (
	"slices"
	"time"

	"millrace/internal/status"
	"millrace/workers/reconcile"
)

// verifyAgain is how soon a verification that came to no verdict is repeated, unless the next is due before.
const verifyAgain = 5 * time.Minute

// DueForVerification lists the live sinks whose turn has come. One that was never verified is due at once.
func (t *Task) DueForVerification(now time.Time) (sinks []string) {
	t.shared.look(func() {
		for _, box := range t.boxes {
			sink, last := box.report, box.levers.verified
			due := last.At.Add(box.VerifyEvery)
			if last.Failures > 0 {
				due = last.FailedAt.Add(min(verifyAgain, box.VerifyEvery))
			}
			if box.showLevers(&sink); box.VerifyEvery > 0 && sink.State == status.Live && !now.Before(due) {
				sinks = append(sinks, box.Name)
			}
		}
	})
	return sinks
}

// NoteVerification keeps a sink's verdict, or the failure that took its place, if the sink has a schedule.
func (t *Task) NoteVerification(sink string, verdict reconcile.Verdict, failure string) error {
	if !slices.ContainsFunc(t.boxes, func(box *outbox) bool { return box.Name == sink && box.VerifyEvery > 0 }) {
		return nil
	}
	return t.order(func(o orders) {
		next, now := o.Verified[sink], time.Now().UTC()
		if failure == "" {
			next = status.Verification{At: now, Differing: int64(verdict.Wrong()), Repaired: int64(verdict.Repaired)}
		} else {
			next.Failures, next.FailedAt, next.Error = next.Failures+1, now, failure
		}
		o.Verified[sink] = next
	})
}
