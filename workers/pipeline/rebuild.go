package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/internal/plan"
)

// rewinds returns the sources that must be read from their start, since the state lacks what the plan needs of them.
func (t *Task) rewinds(ctx context.Context, stored checkpoint, held plan.Inventory) ([]string, error) {
	var forced []string
	for _, box := range t.boxes {
		for _, f := range box.streams {
			if box.View.Forgets && !box.fits(stored) {
				forced = append(forced, f.name)
			}
		}
	}
	rewound := t.config.Plan.Rewinds(held, forced...)
	read := slices.DeleteFunc(slices.Clone(rewound), func(name string) bool { return stored.Sources[name].Position == "" })
	if len(read) == 0 || t.config.Resnapshot {
		return rewound, nil
	}
	misfit := "a new or changed view or sink needs more of " + strings.Join(read, " and ") + " than the state has kept"
	if err := t.checkRebuild(ctx, stored, read, misfit); err != nil {
		return nil, err
	}
	t.config.Log.Info(misfit + "; reading that again")
	return rewound, nil
}

// checkRebuild refuses to discard a state that holds a result which its streams would not give
// again, since a resync would write the other result over it.
func (t *Task) checkRebuild(ctx context.Context, stored checkpoint, rewound []string, misfit string) error {
	var losses []string
	for _, box := range t.boxes {
		if box.View.Forgets || !box.ranIn(stored) || !plan.Reads(box.View.Sources, rewound) {
			continue
		}
		cause, err := box.unrepeatable(ctx, stored)
		if err != nil {
			return err
		}
		if loss := "view " + box.View.Name + " would change, since " + cause; cause != "" && !slices.Contains(losses, loss) {
			losses = append(losses, loss)
		}
	}
	if losses == nil {
		return nil
	}
	return &connectors.SetupError{
		Cause: misfit + ", so every view of that would be computed again:\n  " + strings.Join(losses, "\n  ") + "\nthe state is left as it was",
		Remedy: "undo the edit (a new view can go in a topology of its own), " +
			"or run with --resnapshot to accept results computed from what the topics still have after their `start`",
	}
}

// ranIn reports whether a state served this sink, perhaps under another name.
func (o *outbox) ranIn(stored checkpoint) bool {
	for name, mark := range stored.Outboxes {
		if name == o.Name || mark.Plan == o.plan {
			return true
		}
	}
	return false
}

// unrepeatable says why reading the view's streams again would give another result, if it would.
func (o *outbox) unrepeatable(ctx context.Context, stored checkpoint) (string, error) {
	var causes []string
	read := false
	for _, f := range o.streams {
		mark := stored.Sources[f.name]
		if !slices.Contains(o.View.Lasting, f.name) || f.covers(mark.Origin, mark.Position) {
			continue
		}
		if read = true; f.topic == nil || mark.Origin == "" {
			continue
		}
		whole, err := f.topic.Retains(ctx, mark.Origin)
		if err != nil {
			return "", fmt.Errorf("source %s: %w", f.name, err)
		}
		if !whole {
			causes = append(causes, f.name+" no longer has the first records that were read")
		}
	}
	if read && o.View.LooksUp {
		causes = append(causes, "it looks rows up on arrival and would now find today's")
	}
	return strings.Join(causes, ", and "), nil
}
