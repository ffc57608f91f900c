package datasets

import (
	"context"
	"slices"

	"millrace/catalog/store"
	"millrace/client"
)

// Impact says what breaks if a column, or a dataset, is dropped. A job that reads it stops, and with
// it all of its outputs, and so all that is downstream of those goes stale.
func (s *Service) Impact(ctx context.Context, name, column string) (impact client.Impact, _ error) {
	read := s.db.Read(ctx)
	d, start, err := startAt(read, name, column)
	if err != nil {
		return impact, err
	}
	steps, truncated, err := walk(read, start, false, maxDepth)
	if err != nil {
		return impact, err
	}
	fed, more, err := fedBy(read, steps)
	if err != nil {
		return impact, err
	}
	ends, err := endsOf(read, fed)
	if err != nil {
		return impact, err
	}
	impact = client.Impact{Breaks: []client.Break{}, Truncated: truncated || more}
	type output struct {
		job    client.Job
		target int64
	}
	places, touched := map[output]int{}, []int64{d.id}
	for _, taken := range fed {
		if _, found := places[output{taken.job, taken.target}]; !found {
			places[output{taken.job, taken.target}], touched = len(impact.Breaks), append(touched, taken.target)
			impact.Breaks = append(impact.Breaks, client.Break{Job: taken.job, Owner: taken.owner, Distance: taken.distance, Dataset: ends[taken.target].shown()})
		}
	}
	for _, taken := range steps {
		at, found := places[output{taken.job, taken.target}]
		if !found || column == "" {
			continue
		}
		switch broken := &impact.Breaks[at]; {
		case len(taken.links) == 0:
			broken.Unsure = true
		case taken.To == "":
			broken.Rows = true
		case !slices.Contains(broken.Columns, taken.To):
			broken.Columns = append(broken.Columns, taken.To)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(touched))) {
		readers, err := store.List(read, selectReader+"ORDER BY r.name", store.Args{id}, readerFields)
		if err != nil {
			return impact, err
		}
		impact.Readers = append(impact.Readers, readers...)
	}
	return impact, nil
}

// fedBy returns every output of the jobs of a walk's first steps, and then all that is downstream of those.
func fedBy(s store.Session, steps []step) (fed []step, truncated bool, _ error) {
	stopped := map[client.Job]bool{}
	var edges []edge
	for _, taken := range steps {
		job := client.Job{Namespace: taken.job.Namespace, Name: taken.job.Name}
		if taken.distance > 1 || stopped[job] {
			continue
		}
		stopped[job] = true
		outputs, err := store.List(s, selectEdge+"WHERE namespace = ? AND job = ? ORDER BY id", store.Args{job.Namespace, job.Name}, (*edge).fields)
		if err != nil {
			return nil, false, err
		}
		edges = append(edges, outputs...)
	}
	seen := map[int64]bool{}
	for distance := 1; len(edges) > 0; distance++ {
		var front []int64
		for _, e := range edges {
			if len(fed) == maxEdges {
				return fed, true, nil
			}
			if fed = append(fed, step{edge: e, distance: distance}); !seen[e.target] {
				seen[e.target], front = true, append(front, e.target)
			}
		}
		var err error
		if edges, err = edgesAt(s, "source", front, maxEdges+1); err != nil {
			return nil, false, err
		}
	}
	return fed, false, nil
}

// Neighbours returns the topologies upstream and downstream of one, each with its distance in
// jobs, which is negative upstream. Other engines' jobs are passed through.
func Neighbours(s store.Session, topology string) (map[string]int, error) {
	distances := map[string]int{topology: 0}
	for _, way := range []struct {
		near, far string
		sign      int
	}{{"target", "source", -1}, {"source", "target", 1}} {
		front, seen := []client.Job{{Name: topology}}, map[client.Job]bool{{Name: topology}: true}
		for distance := 1; distance <= maxDepth && len(front) > 0 && len(seen) < maxEdges; distance++ {
			var next []client.Job
			for _, job := range front {
				jobs, err := store.List(s, "SELECT DISTINCT o.namespace, o.job FROM edges e CROSS JOIN edges o WHERE e.namespace = ? AND e.job = ? AND o."+way.near+" = e."+way.far,
					store.Args{job.Namespace, job.Name}, func(j *client.Job) []any { return []any{&j.Namespace, &j.Name} })
				if err != nil {
					return nil, err
				}
				for _, other := range slices.DeleteFunc(jobs, func(j client.Job) bool { return seen[j] }) {
					seen[other], next = true, append(next, other)
					if _, placed := distances[other.Name]; other.Namespace == "" && !placed {
						distances[other.Name] = way.sign * distance
					}
				}
			}
			front = next
		}
	}
	return distances, nil
}
