package datasets

import (
	"slices"

	"millrace/catalog/store"
	"millrace/client"
)

// Placed is a dataset's row, for the tables that others keep beside it.
type Placed struct {
	ID         int64
	Connection string
	Location   client.Location
}

// PlacedAfter returns up to limit datasets, in order of their ids, from the one after an id.
func PlacedAfter(s store.Session, id int64, limit int) ([]Placed, error) {
	rows, err := store.List(s, selectDataset+"WHERE id > ? ORDER BY id LIMIT ?", store.Args{id, limit}, (*dataset).fields)
	placed := make([]Placed, len(rows))
	for i, d := range rows {
		placed[i] = Placed{d.id, d.connection, d.Shape.Location}
	}
	return placed, err
}

// PlacedAt returns the datasets that are known at some locations.
func PlacedAt(s store.Session, locations []client.Location) (map[client.Location]Placed, error) {
	type row struct {
		Placed
		place string
	}
	found := map[client.Location]Placed{}
	for some := range slices.Chunk(locations, 500) {
		at, places := map[string]client.Location{}, make([]string, len(some))
		for i, location := range some {
			places[i] = placeOf(location)
			at[places[i]] = location
		}
		list, args := store.In(places)
		rows, err := store.List(s, "SELECT id, connection, place FROM datasets WHERE place IN "+list, args, func(r *row) []any { return []any{&r.ID, &r.Connection, &r.place} })
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			r.Location = at[r.place]
			found[r.Location] = r.Placed
		}
	}
	return found, nil
}

// Identify returns a dataset with its id, or a problem with the status 404.
func Identify(s store.Session, name string) (int64, client.Dataset, error) {
	d, err := named(s, name)
	if err != nil {
		return 0, client.Dataset{}, err
	}
	described, err := d.describe(s)
	return d.id, described, err
}

// Tagged lists the datasets that have a tag, on themselves or on a column.
func Tagged(s store.Session, tag string) ([]int64, error) {
	return store.Values[int64](s, "SELECT dataset FROM terms WHERE class = ? AND term = ?", facet, facetOf("tag", tag))
}
