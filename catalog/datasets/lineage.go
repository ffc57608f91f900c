package datasets

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Limits on a walk.
const (
	defaultDepth = 10
	maxDepth     = 50
	maxEdges     = 2000
)

// step is an edge that a walk has taken, or with a column one of its links.
type step struct {
	edge
	link
	distance int
}

// spot is a dataset's column, in lower case, or the whole dataset.
type spot struct {
	dataset int64
	column  string
}

// walk goes from a spot along the edges, breadth first, with one query for each distance.
func walk(s store.Session, start spot, upstream bool, depth int) (steps []step, truncated bool, _ error) {
	near := "source"
	if upstream {
		near = "target"
	}
	seen, front := map[spot]bool{start: true}, map[int64][]string{start.dataset: {start.column}}
	for distance := 1; distance <= depth && len(front) > 0 && !truncated; distance++ {
		edges, err := edgesAt(s, near, slices.Sorted(maps.Keys(front)), maxEdges+1)
		if err != nil {
			return nil, false, err
		}
		truncated = len(edges) > maxEdges
		next := map[int64][]string{}
		for _, e := range edges {
			from, to := e.source, e.target
			if upstream {
				from, to = to, from
			}
			for _, l := range e.linksAt(front[from], upstream) {
				if len(steps) == maxEdges {
					return steps, true, nil
				}
				steps = append(steps, step{e, l, distance})
				reached := spot{to, strings.ToLower(l.To)}
				if upstream {
					reached.column = strings.ToLower(l.From)
				}
				// A column's walk ends where its values go no further.
				if !seen[reached] && (reached.column == "") == (start.column == "") {
					seen[reached], next[to] = true, append(next[to], reached.column)
				}
			}
		}
		front = next
	}
	return steps, truncated, nil
}

// linksAt returns the links that touch some columns. A whole dataset, or a job that has not told its
// columns, gives one link with none.
func (e edge) linksAt(columns []string, upstream bool) []link {
	if len(e.links) == 0 || slices.Contains(columns, "") {
		return []link{{}}
	}
	return slices.DeleteFunc(slices.Clone(e.links), func(l link) bool {
		if upstream {
			return !slices.Contains(columns, strings.ToLower(l.To))
		}
		return !slices.Contains(columns, strings.ToLower(l.From))
	})
}

func startAt(s store.Session, name, column string) (*dataset, spot, error) {
	d, err := named(s, name)
	if err == nil && column != "" {
		_, err = d.column(column)
	}
	if err != nil {
		return nil, spot{}, err
	}
	return d, spot{d.id, strings.ToLower(column)}, nil
}

// endsOf loads the datasets that steps touch.
func endsOf(s store.Session, steps []step) (map[int64]*dataset, error) {
	ends := map[int64]*dataset{}
	for _, taken := range steps {
		ends[taken.source], ends[taken.target] = nil, nil
	}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(ends)), 500) {
		list, args := store.In(ids)
		found, err := store.List(s, selectDataset+"WHERE id IN "+list, args, (*dataset).fields)
		if err != nil {
			return nil, err
		}
		for i := range found {
			ends[found[i].id] = &found[i]
		}
	}
	return ends, nil
}

// Lineage returns what a dataset is made from, and what is made from it.
func (s *Service) Lineage(ctx context.Context, name string, q client.LineageQuery) (lineage client.Lineage, _ error) {
	if q.Depth < 0 || q.Depth > maxDepth || !slices.Contains([]string{"", client.Upstream, client.Downstream}, q.Direction) {
		return lineage, web.Problemf(http.StatusBadRequest, "direction is upstream or downstream, and depth from 1 to %d", maxDepth)
	}
	read := s.db.Read(ctx)
	d, start, err := startAt(read, name, q.Column)
	if err != nil {
		return lineage, err
	}
	listed, drawn := map[int64]bool{}, map[client.Edge]bool{}
	list := func(d *dataset, distance int) {
		if !listed[d.id] {
			listed[d.id] = true
			lineage.Datasets = append(lineage.Datasets, client.LineageNode{Name: d.shown(), Type: d.Shape.Type, Owner: d.Owner, Distance: distance, HoldsPersonal: d.holdsPersonal()})
		}
	}
	list(d, 0)
	lineage.Edges = []client.Edge{}
	for _, direction := range []string{client.Upstream, client.Downstream} {
		if cmp.Or(q.Direction, direction) != direction {
			continue
		}
		steps, truncated, err := walk(read, start, direction == client.Upstream, cmp.Or(q.Depth, defaultDepth))
		if err != nil {
			return lineage, err
		}
		ends, err := endsOf(read, steps)
		if err != nil {
			return lineage, err
		}
		lineage.Truncated = lineage.Truncated || truncated
		for _, taken := range steps {
			source, target := ends[taken.source], ends[taken.target]
			if direction == client.Upstream {
				list(source, -taken.distance)
			} else {
				list(target, taken.distance)
			}
			e := client.Edge{
				From: client.ColumnRef{Dataset: source.shown(), Column: taken.From}, To: client.ColumnRef{Dataset: target.shown(), Column: taken.To},
				Job: taken.job, Indirect: taken.From != "" && taken.To == "",
			}
			if !drawn[e] {
				drawn[e], lineage.Edges = true, append(lineage.Edges, e)
			}
		}
	}
	slices.SortStableFunc(lineage.Datasets, func(a, b client.LineageNode) int { return a.Distance - b.Distance })
	return lineage, nil
}
