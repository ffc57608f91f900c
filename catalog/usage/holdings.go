// Package usage knows how datasets are stored, who reads them, and since when a reader would have been seen.
package usage

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
)

// batch keeps heartbeats from waiting long for the writers' lock.
const batch = 500

// Service keeps what discovery and logs have told.
type Service struct {
	DB  *store.DB
	Now func() time.Time
}

// holding is one row. Its storage's WrittenAt, where the server does not tell, is when its Mark was first seen.
type holding struct {
	dataset      int64
	address      string
	watchedSince time.Time
	storage      client.Storage
}

const selectHolding = "SELECT dataset, address, watched_since, storage FROM holdings"

func (h *holding) fields() []any {
	return []any{&h.dataset, &h.address, store.Time(&h.watchedSince), store.JSON(&h.storage)}
}

func saveHoldings(tx store.Session, holdings []holding) error {
	return replaceAll(tx, "holdings", holdings, func(h holding) store.Args {
		return store.Args{h.dataset, h.address, store.Millis(h.watchedSince), store.JSON(h.storage)}
	})
}

// replaceAll stores up to a batch of rows in one statement.
func replaceAll[T any](tx store.Session, table string, rows []T, values func(T) store.Args) error {
	var tuples []string
	var args store.Args
	for _, row := range rows {
		tuple, more := store.In(values(row))
		tuples, args = append(tuples, tuple), append(args, more...)
	}
	if len(rows) == 0 {
		return nil
	}
	return tx.Exec("REPLACE INTO "+table+" VALUES "+strings.Join(tuples, ", "), args...)
}

// CatchUp gives the datasets that are new their addresses.
func (s *Service) CatchUp(ctx context.Context) error {
	const last = "(SELECT COALESCE(MAX(dataset), 0) FROM holdings)"
	for {
		if behind, err := s.DB.Read(ctx).Scan("SELECT 1 FROM datasets WHERE id > "+last+" LIMIT 1", nil, new(int)); !behind {
			return err
		}
		err := s.DB.Write(ctx, func(tx store.Session) error {
			var after int64
			_, err := tx.Scan("SELECT "+last, nil, &after)
			placed, failure := datasets.PlacedAfter(tx, after, batch)
			holdings := make([]holding, len(placed))
			for i, d := range placed {
				holdings[i] = holding{dataset: d.ID, address: addressOf(d.Location)}
			}
			if err = cmp.Or(err, failure); err != nil {
				return err
			}
			return saveHoldings(tx, holdings)
		})
		if err != nil {
			return err
		}
	}
}

// Listed stores what a connection's server has said of its datasets, which the catalog knows by now.
func (s *Service) Listed(ctx context.Context, connection string, shapes []client.Shape) error {
	if err := s.CatchUp(ctx); err != nil {
		return err
	}
	for some := range slices.Chunk(shapes, batch) {
		if err := s.DB.Write(ctx, func(tx store.Session) error { return note(tx, connection, some, s.Now()) }); err != nil {
			return err
		}
	}
	// What comes back under the name of one that has gone is another.
	return s.DB.Write(ctx, func(tx store.Session) error {
		return tx.Exec("UPDATE holdings SET watched_since = 0, storage = ? WHERE watched_since > 0 AND dataset IN (SELECT id FROM datasets WHERE connection = ? AND gone = 1)",
			store.JSON(client.Storage{}), connection)
	})
}

func note(tx store.Session, connection string, shapes []client.Shape, now time.Time) error {
	locations := make([]client.Location, len(shapes))
	for i, shape := range shapes {
		locations[i] = shape.Location
	}
	placed, err := datasets.PlacedAt(tx, locations)
	if err != nil {
		return err
	}
	listed, ids := map[int64]client.Shape{}, []int64{}
	for _, shape := range shapes {
		// Of two accounts on one server, the first is believed.
		if d := placed[shape.Location]; d.Connection == connection {
			listed[d.ID], ids = shape, append(ids, d.ID)
		}
	}
	stored, err := among(tx, selectHolding, "dataset", only(ids), (*holding).fields)
	if err != nil {
		return err
	}
	var changed []holding
	for _, was := range stored {
		if h := was.after(listed[was.dataset], now.Truncate(time.Millisecond).UTC()); h != was {
			changed = append(changed, h)
		}
	}
	return saveHoldings(tx, changed)
}

// after returns a holding as a listing leaves it. A shape without Storage could not be inspected this time.
func (h holding) after(shape client.Shape, now time.Time) holding {
	was := h
	if shape.Storage != nil {
		h.storage = *shape.Storage
	}
	if shape.Bytes != nil && (shape.Storage == nil || h.storage.Bytes == 0) {
		h.storage.Bytes = *shape.Bytes
	}
	if h.storage.Path != "" {
		h.address = normalize(h.storage.Path)
	}
	if h.watchedSince.IsZero() || h.address != was.address || was.storage.ID != "" && h.storage.ID != was.storage.ID {
		h.watchedSince, was.storage = now, client.Storage{}
	}
	if h.storage.WrittenAt.IsZero() && h.storage.Mark != "" {
		if h.storage.WrittenAt = now; h.storage.Mark == was.storage.Mark {
			h.storage.WrittenAt = was.storage.WrittenAt
		}
	}
	// A table forgets its first snapshots.
	for _, known := range []time.Time{was.storage.CreatedAt, h.watchedSince} {
		if !known.IsZero() && (h.storage.CreatedAt.IsZero() || known.Before(h.storage.CreatedAt)) {
			h.storage.CreatedAt = known
		}
	}
	return h
}

// scope is some values, or all.
type scope[T any] struct {
	all  bool
	some []T
}

func only[T any](values []T) scope[T] { return scope[T]{some: values} }

// among is store.List for the rows that have one of a scope's values in a column. The SELECT has no WHERE.
func among[T, V any](s store.Session, statement, column string, in scope[V], fields func(*T) []any) (rows []T, _ error) {
	if in.all {
		return store.List(s, statement, nil, fields)
	}
	for some := range slices.Chunk(in.some, batch) {
		list, args := store.In(some)
		found, err := store.List(s, statement+" WHERE "+column+" IN "+list, args, fields)
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return rows, nil
}
