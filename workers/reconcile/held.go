package reconcile

import (
	"context"
	"encoding/base64"
	"errors"

	"millrace/internal/row"
	"millrace/internal/state"
)

// Spelling is how a sink's ShowValue writes what the mysql client would print otherwise.
type Spelling struct {
	// Base64 is for bytes, and SixDigits for a FLOAT.
	Base64, SixDigits bool
}

// Held returns the rows that a sink holds, without the deleted ones that it keeps.
func (t Target) Held(name string, spelling Spelling, store *state.Store) Side {
	side, columns := Side{Name: name, Zone: t.Layout.Zone}, t.Layout.Columns
	if t.Layout.KeepDeleted {
		columns = columns[:len(columns)-1]
	}
	for _, c := range columns {
		side.Columns = append(side.Columns, Column{Name: c.Name, Type: c.Type, Spelled: true, Coarse: spelling.SixDigits && c.Type.Kind == row.Float})
	}
	for _, i := range t.Layout.Key {
		side.Key = append(side.Key, columns[i].Name)
	}
	side.Read = func(ctx context.Context, wanted []int, yield func([][]byte, int64) error) (err error) {
		// Sorting drops what a scan has given twice.
		c, codec, fields := t.compare(store.Scratch()), t.Sink.NewCodec(), make([][]byte, len(wanted))
		defer func() { err = errors.Join(err, c.scratch.Reset()) }()
		if err := c.add(held, t.Sink.Scan(ctx, nil), nil); err != nil {
			return err
		}
		return c.drain(func(_ []byte, none, have holding) error {
			if c.isHistory(none, have) {
				return nil
			}
			shown := codec.ShowValue(have.value)
			for i, at := range wanted {
				fields[i] = nil
				if text, present := shown[columns[at].Name]; present {
					fields[i] = spelling.field(columns[at].Type.Kind, text)
				}
			}
			return yield(fields, have.count)
		})
	}
	return side
}

func (s Spelling) field(kind row.Kind, text string) []byte {
	if s.Base64 && (kind == row.Bytes || kind == row.Geometry) {
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			return decoded
		}
	}
	return []byte(text)
}
