package datasets

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"millrace/catalog/store"
	"millrace/client"
)

// sighting is one party's account of a dataset.
type sighting struct {
	client.Shape
	trust trust
	// listed says that it comes from discovery, which may take its name from another dataset.
	listed bool
	// topology, unless empty, is the one that it comes from, which may take a name that only it has used.
	topology string
	// owner is for a dataset that has none, or that is still formerOwner's.
	owner, formerOwner string
}

// sight stores what is new in a sighting. Its Connection is empty if that name is not its to use.
func sight(tx store.Session, seen sighting) (*dataset, error) {
	d, err := find(tx, "place", placeOf(seen.Location))
	if err != nil {
		return nil, err
	}
	if d == nil {
		d = &dataset{name: addressOf(seen.Location), record: record{Shape: client.Shape{Location: seen.Location, Table: seen.Table, Type: seen.Type}}}
	}
	before := *d
	if err := d.adopt(tx, seen); err != nil {
		return nil, err
	}
	if d.gone = false; d.Owner == "" || d.Owner == seen.formerOwner {
		d.Owner = cmp.Or(seen.owner, d.Owner)
	}
	if seen.listed {
		d.Listed, d.Shape.Rows, d.Shape.Bytes = true, seen.Rows, seen.Bytes
	}
	if seen.trust == sampled && d.Trust == sampled && seen.Format == d.Shape.Format {
		seen.Fields = pooled(d.Shape.Fields, seen.Fields)
	}
	if len(seen.Fields) > 0 && seen.trust >= d.Trust {
		d.Shape.Fields, d.Shape.Key = bare(seen.Fields), append([]string(nil), seen.Key...)
		d.Shape.Format, d.Shape.Proposed, d.Trust = seen.Format, seen.Proposed, seen.trust
	}
	reshaped := !reflect.DeepEqual(d.Shape.Fields, before.Shape.Fields) || !slices.Equal(d.Shape.Key, before.Shape.Key)
	if reshaped {
		d.Version++
	}
	if d.id != 0 && reflect.DeepEqual(*d, before) {
		return d, nil
	}
	if err := d.save(tx); err != nil {
		return nil, err
	}
	if reshaped {
		err = tx.Exec("INSERT INTO schema_versions VALUES (?, ?, ?, ?)", d.id, d.Version, store.Millis(time.Now()), store.JSON(client.Shape{Fields: d.Shape.Fields, Key: d.Shape.Key}))
	}
	if err == nil && !reflect.DeepEqual(d.Notes, before.Notes) {
		err = spreadPersonal(tx, d.id)
	}
	return d, err
}

// bare leaves out what only people and lineage may say.
func bare(fields []client.Field) (kept []client.Field) {
	for _, field := range fields {
		kept = append(kept, client.Field{Name: field.Name, Type: field.Type, Nullable: field.Nullable})
	}
	return kept
}

// maxPooled keeps a topic whose fields never repeat from growing for ever.
const maxPooled = 400

// pooled adds to a sample's columns what earlier samples had, so that a rare field or fraction does not
// come and go with each.
func pooled(earlier, latest []client.Field) []client.Field {
	all := slices.Clone(latest)
	for _, field := range earlier {
		switch at := slices.IndexFunc(all, func(f client.Field) bool { return strings.EqualFold(f.Name, field.Name) }); {
		case at < 0 && len(all) < maxPooled:
			all = append(all, field)
		case at >= 0 && all[at].Type == "bigint" && field.Type == "double":
			all[at].Type = field.Type
		}
	}
	// Columns keep their places, and new ones follow.
	place := func(f client.Field) uint {
		return uint(slices.IndexFunc(earlier, func(e client.Field) bool { return strings.EqualFold(e.Name, f.Name) }))
	}
	slices.SortStableFunc(all, func(a, b client.Field) int { return cmp.Compare(place(a), place(b)) })
	return all
}

// adopt gives the dataset to a sighting's connection, unless it has one with as good a claim.
func (d *dataset) adopt(tx store.Session, seen sighting) error {
	name := seen.Connection + "." + seen.Table
	if seen.Connection == "" || name == d.name || len(name) > store.MaxName || d.connection != "" && !seen.listed {
		return nil
	}
	name, err := listedAs(tx, name)
	if err != nil || name == d.name {
		return err
	}
	if d.connection != "" && d.connection != seen.Connection {
		// Two accounts on one server list the same datasets. The first keeps them.
		kept, err := tx.Scan("SELECT 1 FROM connections WHERE name = ? AND version > 0", store.Args{d.connection}, new(int))
		if err != nil || kept && !d.gone {
			return err
		}
	}
	holder, err := find(tx, "name", name)
	if err != nil {
		return err
	}
	if holder != nil && !seen.listed {
		if shared, err := usedByOthers(tx, "id", holder.id, seen.topology); err != nil || shared || holder.Listed {
			return err
		}
	}
	if holder != nil {
		if holder.Listed == seen.listed && holder.connection == seen.Connection && d.Notes == nil {
			// The connection has moved to another server, and what people said still holds.
			d.Notes, d.Owner = holder.Notes, holder.Owner
		}
		d.Shown, d.Aliases, holder.Shown, holder.Aliases = holder.Shown, holder.Aliases, "", nil
		holder.name, holder.connection, holder.gone = addressOf(holder.Shape.Location), "", holder.Listed == seen.listed
		if err := holder.save(tx); err != nil {
			return err
		}
	}
	d.name, d.connection, d.Shape.Table, d.Shape.Type = name, seen.Connection, seen.Table, seen.Type
	return nil
}

// syncBatch keeps heartbeats from waiting long for the writers' lock.
const syncBatch = 100

// Sync makes a registered connection's datasets those that its server has listed.
func (s *Service) Sync(ctx context.Context, connection, owner string, shapes []client.Shape) error {
	listed := map[int64]bool{}
	for batch := range slices.Chunk(shapes, syncBatch) {
		err := s.db.Write(ctx, func(tx store.Session) error {
			for _, shape := range batch {
				seen := sighting{Shape: shape, trust: certain, listed: true, owner: owner}
				if seen.Connection = connection; shape.Proposed {
					seen.trust = sampled
				}
				d, err := sight(tx, seen)
				if err != nil {
					return err
				}
				listed[d.id] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return s.db.Write(ctx, func(tx store.Session) error { return retire(tx, connection, listed) })
}

// retire marks a connection's discovered datasets as gone, but for some.
func retire(tx store.Session, connection string, but map[int64]bool) error {
	ids, err := store.Values[int64](tx, "SELECT id FROM datasets WHERE connection = ? AND gone = 0", connection)
	if err != nil {
		return err
	}
	for _, id := range slices.DeleteFunc(ids, func(id int64) bool { return but[id] }) {
		d, err := find(tx, "id", id)
		if err == nil && d.Listed {
			d.gone = true
			err = d.save(tx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Schemas lists a dataset's versions.
func (s *Service) Schemas(ctx context.Context, name string, paging client.Paging) (page client.Page[client.Schema], _ error) {
	read := s.db.Read(ctx)
	d, err := named(read, name)
	if err != nil {
		return page, err
	}
	type version struct {
		client.Schema
		shape, before client.Shape
	}
	versions, err := store.NewestFirst(read, paging, `SELECT v.version, v.at, v.shape, COALESCE(b.shape, v.shape) FROM schema_versions v
		LEFT JOIN schema_versions b ON b.dataset = v.dataset AND b.version = v.version - 1
		WHERE v.dataset = ? AND v.version < ? ORDER BY v.version DESC`, store.Args{d.id},
		func(v *version) []any {
			return []any{&v.Version, store.Time(&v.At), store.JSON(&v.shape), store.JSON(&v.before)}
		},
		func(v version) int64 { return int64(v.Version) })
	page = client.Page[client.Schema]{Items: []client.Schema{}, Next: versions.Next}
	for _, v := range versions.Items {
		v.Fields, v.Key, v.Changes = v.shape.Fields, v.shape.Key, Changes(v.before, v.shape)
		page.Items = append(page.Items, v.Schema)
	}
	return page, err
}

// Changes says how one shape's columns and key differ from an earlier one's.
func Changes(before, after client.Shape) (changes []string) {
	spell := func(field client.Field) string {
		if field.Nullable {
			return field.Type
		}
		return field.Type + " not null"
	}
	had := map[string]string{}
	for _, field := range before.Fields {
		had[field.Name] = spell(field)
	}
	for _, field := range after.Fields {
		if was, found := had[field.Name]; !found {
			changes = append(changes, fmt.Sprintf("added %s, %s", field.Name, spell(field)))
		} else if was != spell(field) {
			changes = append(changes, fmt.Sprintf("changed %s from %s to %s", field.Name, was, spell(field)))
		}
		delete(had, field.Name)
	}
	for _, field := range before.Fields {
		if _, dropped := had[field.Name]; dropped {
			changes = append(changes, "dropped "+field.Name)
		}
	}
	if !slices.Equal(before.Key, after.Key) {
		changes = append(changes, fmt.Sprintf("changed the key from (%s) to (%s)", strings.Join(before.Key, ", "), strings.Join(after.Key, ", ")))
	}
	return changes
}
