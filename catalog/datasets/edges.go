package datasets

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"millrace/catalog/access"
	"millrace/catalog/openlineage"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// edge says that a job makes target from source.
type edge struct {
	job            client.Job
	owner          string
	source, target int64
	// links is empty if the job has not told which columns it reads.
	links []link
}

// link is a stored format. With no To, the column decides which rows there are; with no From, only rows count.
type link struct {
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

const selectEdge = "SELECT namespace, job, part, owner, source, target, links FROM edges "

func (e *edge) fields() []any {
	return []any{&e.job.Namespace, &e.job.Name, &e.job.Part, &e.owner, &e.source, &e.target, store.JSON(&e.links)}
}

// edgesAt returns up to limit edges whose source, or target, is one of some datasets.
func edgesAt(s store.Session, end string, ids []int64, limit int) (edges []edge, _ error) {
	for some := range slices.Chunk(ids, 500) {
		list, args := store.In(some)
		found, err := store.List(s, selectEdge+"WHERE "+end+" IN "+list+" ORDER BY "+end+", id LIMIT ?", append(args, limit-len(edges)), (*edge).fields)
		if err != nil {
			return nil, err
		}
		edges = append(edges, found...)
	}
	return edges, nil
}

// wiring collects a job's edges.
type wiring struct {
	edges []*edge
	found map[[2]int64]*edge
}

func (w *wiring) between(source, target int64, part string) *edge {
	if w.found == nil {
		w.found = map[[2]int64]*edge{}
	}
	ends := [2]int64{source, target}
	if w.found[ends] == nil {
		w.found[ends] = &edge{job: client.Job{Part: part}, source: source, target: target}
		w.edges = append(w.edges, w.found[ends])
	}
	return w.found[ends]
}

// replace stores the edges in place of those that the job had.
func (w *wiring) replace(tx store.Session, job client.Job, owner string) error {
	targets, err := store.Values[int64](tx, "SELECT target FROM edges WHERE namespace = ? AND job = ?", job.Namespace, job.Name)
	if err != nil {
		return err
	}
	if err := tx.Exec("DELETE FROM edges WHERE namespace = ? AND job = ?", job.Namespace, job.Name); err != nil {
		return err
	}
	for _, e := range w.edges {
		err := tx.Exec("INSERT INTO edges (namespace, job, part, owner, source, target, links) VALUES (?, ?, ?, ?, ?, ?, ?)",
			job.Namespace, job.Name, clip(e.job.Part, store.MaxName), owner, e.source, e.target, store.JSON(e.links))
		if err != nil {
			return err
		}
		targets = append(targets, e.target)
	}
	return spreadPersonal(tx, targets...)
}

// Declare registers all that a topology reads and writes, and its lineage. An empty flow takes that away.
// What it writes changes hands with it, unless that has been given to someone else.
func Declare(tx store.Session, topology, owner string, flow client.Flow) error {
	usable := map[string]bool{}
	for _, connection := range flow.Connections {
		var err error
		if usable[connection.Name], err = declare(tx, connection, topology); err != nil {
			return err
		}
	}
	var formerOwner string
	if _, err := tx.Scan("SELECT owner FROM edges WHERE namespace = '' AND job = ? LIMIT 1", store.Args{topology}, &formerOwner); err != nil {
		return err
	}
	var w wiring
	ids := map[string]int64{}
	for _, node := range flow.Nodes {
		if node.Shape == nil {
			continue
		}
		seen := sighting{Shape: *node.Shape, trust: asRead, topology: topology}
		if !usable[seen.Connection] {
			seen.Connection = ""
		}
		if node.Kind != client.TableNode {
			seen.owner, seen.formerOwner, seen.trust = owner, formerOwner, asWritten
		}
		d, err := sight(tx, seen)
		if err != nil {
			return err
		}
		ids[node.ID] = d.id
		for _, from := range node.Origins {
			if source, known := ids[from.Table]; known {
				e := w.between(source, d.id, node.Name)
				e.links = append(e.links, link{from.From, from.Column})
			}
		}
	}
	return w.replace(tx, client.Job{Name: topology}, owner)
}

// Receive stores what another engine tells of one of its jobs.
func (s *Service) Receive(ctx context.Context, actor access.Actor, told openlineage.Job) error {
	job := client.Job{Namespace: cmp.Or(told.Namespace, "default"), Name: told.Name}
	if max(len(job.Namespace), len(job.Name)) > store.MaxName {
		return web.Problemf(http.StatusBadRequest, "a job's namespace and name have at most %d bytes each", store.MaxName)
	}
	return s.db.Write(ctx, func(tx store.Session) error {
		owner := actor.Team
		if _, err := tx.Scan("SELECT owner FROM edges WHERE namespace = ? AND job = ? LIMIT 1", store.Args{job.Namespace, job.Name}, &owner); err != nil {
			return err
		}
		if err := actor.NeedsTeam(client.Editor, owner, "tell the lineage of "+job.Name); err != nil {
			return err
		}
		ids := map[client.Location]int64{}
		for _, shape := range slices.Concat(told.Inputs, told.Outputs) {
			shape.Connection = ""
			d, err := sight(tx, sighting{Shape: shape, trust: hearsay})
			if err != nil {
				return err
			}
			ids[shape.Location] = d.id
		}
		var w wiring
		detailed := false
		for _, l := range told.Links {
			if source, target := ids[l.From], ids[l.To]; source != 0 && target != 0 {
				if e := w.between(source, target, ""); l.FromColumn+l.ToColumn != "" {
					e.links, detailed = append(e.links, link{l.FromColumn, l.ToColumn}), true
				}
			}
		}
		// Of a run's events, often only one names datasets, and only one their columns.
		if known, err := w.isKnown(tx, job); err != nil || len(w.edges) == 0 || known && !detailed {
			return err
		}
		return w.replace(tx, job, owner)
	})
}

// isKnown reports whether the job already has edges between just these datasets.
func (w *wiring) isKnown(tx store.Session, job client.Job) (bool, error) {
	stored, err := store.List(tx, "SELECT source, target FROM edges WHERE namespace = ? AND job = ?", store.Args{job.Namespace, job.Name},
		func(ends *[2]int64) []any { return []any{&ends[0], &ends[1]} })
	missing := maps.Clone(w.found)
	for _, ends := range stored {
		delete(missing, ends)
	}
	return len(missing) == 0 && len(stored) == len(w.found), err
}
