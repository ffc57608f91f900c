package datasets

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"millrace/catalog/store"
	"millrace/client"
)

// Transfer is a dataset on its way to another catalog.
type Transfer struct {
	Name       string          `json:"name"`
	Connection string          `json:"connection"`
	Record     record          `json:"record"`
	Readers    []client.Reader `json:"readers,omitempty"`
}

// Transfers lists the datasets that their servers still have.
func Transfers(s store.Session, paging client.Paging) (client.Page[Transfer], error) {
	found, err := store.ByName(s, paging, selectDataset+"WHERE gone = 0 AND name > ? ORDER BY name", nil, (*dataset).fields, func(d dataset) string { return d.name })
	page := client.Page[Transfer]{Items: make([]Transfer, len(found.Items)), Next: found.Next}
	for i := 0; i < len(found.Items) && err == nil; i++ {
		d := found.Items[i]
		page.Items[i] = Transfer{Name: d.name, Connection: d.connection, Record: d.record}
		page.Items[i].Readers, err = store.List(s, selectReader, store.Args{d.id}, readerFields)
	}
	return page, err
}

// Fits reports whether this catalog knows all that the transfer tells, or else what speaks against taking it.
func (t Transfer) Fits(s store.Session) (has bool, clash string, _ error) {
	d, err := find(s, "place", placeOf(t.Record.Shape.Location))
	if err != nil {
		return false, "", err
	}
	if d == nil {
		holder, err := find(s, "name", t.Name)
		if holder != nil && !holder.gone {
			clash = "it is at " + addressOf(holder.Shape.Location) + " here, and at " + addressOf(t.Record.Shape.Location) + " there"
		}
		return false, clash, err
	}
	if theirs := t.Record.Owner; d.Owner != "" && theirs != "" && d.Owner != theirs {
		return false, "its owner is " + d.Owner + " here, and " + theirs + " there; give both the same", nil
	}
	if clash, err := t.cutsOff(s, d); clash != "" || err != nil {
		return false, clash, err
	}
	has = reflect.DeepEqual(joined(d.Notes, t.Record.Notes), joined(d.Notes, nil)) && (d.Owner != "" || t.Record.Owner == "")
	for i := 0; i < len(t.Readers) && has && err == nil; i++ {
		has, err = knowsOf(s, d, t.Readers[i])
	}
	return has, "", err
}

// cutsOff tells of a reader here who would lose the dataset's name, which the other catalog has closed, dropped or moved.
func (t Transfer) cutsOff(s store.Session, d *dataset) (clash string, _ error) {
	own, err := AliasOf(s, d.name)
	if err != nil || own.Author != "" || t.Record.Shown == "" && t.Name != d.name+client.LeftBehind {
		return "", err
	}
	readers, err := store.List(s, selectReader, store.Args{d.id}, readerFields)
	for _, ours := range readers {
		if !slices.ContainsFunc(t.Readers, func(theirs client.Reader) bool { return theirs.Name == ours.Name }) {
			return "its name is closed, dropped or moved there, and " + ours.Name + " reads it here; do the same here first", nil
		}
	}
	return "", err
}

func knowsOf(s store.Session, d *dataset, r client.Reader) (bool, error) {
	return s.Scan("SELECT 1 FROM readers WHERE dataset = ? AND name = ? AND last_at >= ?", store.Args{d.id, r.Name, store.Millis(r.LastAt)}, new(int))
}

// joined has the tags of both, and our description where there is one.
func joined(ours, theirs map[string]note) map[string]note {
	all := map[string]note{}
	maps.Copy(all, ours)
	for key, said := range theirs {
		all[key] = note{cmp.Or(all[key].Description, said.Description), slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[key].Tags, said.Tags))))}
	}
	return all
}

// Take stores it.
func (t Transfer) Take(tx store.Session) error {
	seen := sighting{Shape: t.Record.Shape, trust: t.Record.Trust, listed: t.Record.Listed, owner: t.Record.Owner}
	if registered, err := tx.Scan("SELECT 1 FROM connections WHERE name = ? AND version > 0", store.Args{t.Connection}, new(int)); err != nil {
		return err
	} else if seen.Connection = t.Connection; !registered {
		seen.Connection, seen.listed = "", false
	}
	d, err := sight(tx, seen)
	if err != nil {
		return err
	}
	for _, r := range t.Readers {
		known, err := knowsOf(tx, d, r)
		if err == nil && !known {
			err = tx.Exec("REPLACE INTO readers VALUES (?, ?, ?, ?, ?, ?)", d.id, r.Name, r.Team, r.Agent, r.Reads, store.Millis(r.LastAt))
		}
		if err != nil {
			return err
		}
	}
	if len(t.Record.Notes) == 0 {
		return nil
	}
	d.Notes = joined(d.Notes, t.Record.Notes)
	return cmp.Or(d.save(tx), spreadPersonal(tx, d.id))
}

// JobTransfer is another engine's job on its way to another catalog.
type JobTransfer struct {
	Job   client.Job     `json:"job"`
	Owner string         `json:"owner"`
	Edges []edgeTransfer `json:"edges"`
}

type edgeTransfer struct {
	Source record `json:"source"`
	Target record `json:"target"`
	Links  []link `json:"links"`
}

// Name is for people.
func (t JobTransfer) Name() string { return t.Job.Namespace + "/" + t.Job.Name }

// JobTransfers lists other engines' jobs.
func JobTransfers(s store.Session, paging client.Paging) (page client.Page[JobTransfer], _ error) {
	var after client.Job
	if paging.Cursor != "" && json.Unmarshal([]byte(paging.Cursor), &after) != nil {
		return page, store.ErrBadCursor
	}
	page, err := store.Paged(s, paging, "SELECT namespace, job, MAX(owner) FROM edges WHERE namespace <> '' AND (namespace, job) > (?, ?) GROUP BY namespace, job ORDER BY namespace, job",
		store.Args{after.Namespace, after.Name}, func(t *JobTransfer) []any { return []any{&t.Job.Namespace, &t.Job.Name, &t.Owner} },
		func(t JobTransfer) string {
			cursor, _ := json.Marshal(t.Job) // It is only text.
			return string(cursor)
		})
	for i := 0; i < len(page.Items) && err == nil; i++ {
		t := &page.Items[i]
		t.Edges, err = store.List(s, "SELECT a.record, b.record, e.links FROM edges e JOIN datasets a ON a.id = e.source JOIN datasets b ON b.id = e.target WHERE e.namespace = ? AND e.job = ? ORDER BY e.id",
			store.Args{t.Job.Namespace, t.Job.Name}, func(e *edgeTransfer) []any {
				return []any{store.JSON(&e.Source), store.JSON(&e.Target), store.JSON(&e.Links)}
			})
	}
	return page, err
}

// Take stores its lineage.
func (t JobTransfer) Take(tx store.Session) error {
	var w wiring
	for _, e := range t.Edges {
		var ends [2]int64
		for i, shape := range []client.Shape{e.Source.Shape, e.Target.Shape} {
			shape.Connection = ""
			d, err := sight(tx, sighting{Shape: shape, trust: hearsay})
			if err != nil {
				return err
			}
			ends[i] = d.id
		}
		w.between(ends[0], ends[1], "").links = e.Links
	}
	return w.replace(tx, t.Job, t.Owner)
}

// WritersAt names the topologies that write to a location.
func WritersAt(s store.Session, location client.Location) ([]string, error) {
	return store.Values[string](s, "SELECT DISTINCT e.job FROM datasets d JOIN edges e ON e.target = d.id WHERE d.place = ? AND e.namespace = '' ORDER BY e.job", placeOf(location))
}
