package pipeline

import (
	"cmp"
	"context"
	"time"

	"millrace/connectors"
	"millrace/internal/plan"
)

// movePatience bounds the wait for a sink to say whether it has moved. Without its word, it is taken for a new one.
const movePatience = 20 * time.Second

// planAt is what a cursor's Plan is for a sink with this fingerprint.
func (s Sink) planAt(fingerprint string) string {
	return plan.Fingerprint(s.View.ID, s.Layout.Key, fingerprint)
}

// followMove keeps the stored plan for a sink whose rows have been brought to another place. It then goes
// on from its outbox, with no comparison, and no stream is read again.
func (t *Task) followMove(ctx context.Context, box *outbox, stored outboxMark) {
	movable, ok := box.Sink.Sink.(connectors.Movable)
	if !ok || stored.Plan == "" || stored.Shape != box.shape {
		return
	}
	if last := cmp.Or(stored.Moved, stored.Plan); last != box.plan {
		ctx, cancel := context.WithTimeout(ctx, movePatience)
		defer cancel()
		former, err := movable.FormerFingerprint(ctx)
		if err != nil || box.planAt(former) != last {
			return
		}
		t.config.Log.Info("the sink has been moved, and goes on from where it was", "sink", box.Name)
	}
	if box.plan != stored.Plan {
		box.moved, box.plan = box.plan, stored.Plan
	}
}
