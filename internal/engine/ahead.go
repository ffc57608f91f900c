package engine

import (
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// foreseen is a look-up whose key is a field of the changed row, and so is known before the row's turn.
type foreseen struct {
	cursor *state.Cursor
	field  int
}

func (r *route) foresee(step plan.Step, p *probe, offset int) {
	if len(step.Key) != 1 || p.ordered() {
		return
	}
	if slot, bare := step.Key[0].Slot(); bare && slot >= offset && slot < offset+len(r.own) {
		r.foreseen = append(r.foreseen, foreseen{p.found, slot - offset})
	}
}

// lookAhead warms the look-ups of the changes from one on.
func (r *route) lookAhead(changes *state.Delta, from int) {
	var keys [state.WarmKeys][]byte
	count := min(len(keys), changes.Len()-from)
	for _, f := range r.foreseen {
		if count < len(keys)/4 || !f.cursor.GainsByWarming() {
			continue
		}
		for i := range count {
			packed, _ := changes.At(from + i)
			keys[i] = row.Prefix(packed[len(row.Prefix(packed, f.field)):], 1)
		}
		f.cursor.Warm(keys[:count])
	}
}
