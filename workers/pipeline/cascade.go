package pipeline

import (
	"bytes"
	"errors"
	"slices"

	"millrace/connectors"
	"millrace/internal/engine"
	"millrace/internal/row"
)

// cascade takes a foreign key's action, and then those that it sets off.
func (t *Task) cascade(f *feed, orphan connectors.Orphan) error {
	action := orphan.Action
	planned := engine.Cascade{Table: f.tables[action.Table], Key: action.Cascade, From: orphan.From, Removes: action.Removes}
	if !action.Nulls {
		planned.To = orphan.To
	}
	// Each item is a relay's number, and its From and To.
	relayed := t.store.Scratch()
	err := t.engine.Cascade(planned, func(before, after [][]byte) {
		t.epochs.changes, f.open = t.epochs.changes+1, true
		for i, relay := range action.Relays {
			from, to := pick(before, relay.Referenced), pick(after, relay.Referenced)
			if !bytes.Equal(from, to) && !slices.ContainsFunc(relay.Referenced, func(field int) bool { return before[field] == nil }) {
				relayed.Add(row.AppendBytes(row.AppendInt(nil, int64(i)), from), to, 1)
			}
		}
	})
	if err != nil {
		return errors.Join(err, relayed.Reset())
	}
	return relayed.Drain(func(item []byte, _ int64) error {
		number, rest := row.Next(item)
		next := connectors.Orphan{Action: action.Relays[row.Int64(number)].Action}
		next.From, next.To = row.Next(rest)
		return t.cascade(f, next)
	})
}

// pick packs some fields of a row, or nothing if there is none.
func pick(fields [][]byte, places []int) (packed []byte) {
	for i := 0; fields != nil && i < len(places); i++ {
		packed = row.AppendField(packed, fields[places[i]])
	}
	return packed
}
