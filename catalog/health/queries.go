package health

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// Overview lists topologies, the worst first. Its order shifts as they report, so its cursor is only a count.
func (s *Service) Overview(ctx context.Context, q client.OverviewQuery, paging client.Paging) (overview client.Overview, _ error) {
	skipped, err := strconv.ParseUint(cmp.Or(paging.Cursor, "0"), 10, 31)
	if err != nil {
		return overview, store.ErrBadCursor
	}
	if q.Health != "" && severityOf(q.Health) < 0 {
		return overview, web.Problemf(http.StatusBadRequest, "unknown health %q%s", q.Health, suggest.Clause(q.Health, healths))
	}
	read, where, args := s.DB.Read(ctx), "1 = 1", store.Args{}
	if text := strings.TrimSpace(q.Text); text != "" {
		where, args = where+" AND INSTR(LOWER(CAST(name AS CHAR)), ?) > 0", append(args, strings.ToLower(text))
	}
	if q.Owner != "" {
		where, args = where+" AND owner = ?", append(args, q.Owner)
	}
	counts, err := store.List(read, "SELECT severity, COUNT(*) FROM topologies WHERE "+where+" GROUP BY severity", args, func(c *[2]int) []any { return []any{&c[0], &c[1]} })
	if err != nil {
		return overview, err
	}
	overview.Counts = map[string]int{}
	for _, count := range counts {
		overview.Counts[healths[count[0]]] = count[1]
	}
	if q.Health != "" {
		where, args = where+" AND severity = ?", append(args, severityOf(q.Health))
	}
	limit := store.Limit(paging)
	overview.Items, err = store.List(read, "SELECT summary FROM topologies WHERE "+where+" ORDER BY severity, slack, name LIMIT ? OFFSET ?", append(args, limit+1, int64(skipped)),
		func(summary *client.Summary) []any { return []any{store.JSON(summary)} })
	if len(overview.Items) > limit {
		overview.Items, overview.Next = overview.Items[:limit], strconv.Itoa(int(skipped)+limit)
	}
	return overview, err
}

// Topology returns all that is known of one.
func (s *Service) Topology(ctx context.Context, name string) (client.Topology, error) {
	read := s.DB.Read(ctx)
	t, err := s.current(read, name)
	if err != nil {
		return client.Topology{}, err
	}
	v := t.assess(s.Now())
	described := client.Topology{Summary: v.Summary, Version: t.Version, Parts: v.parts, Findings: v.findings, Workers: []client.Worker{}, Tasks: v.tasks}
	for _, w := range t.everyone() {
		// A fleet's worker that has given a task up has not shut down.
		listed := slices.ContainsFunc(described.Workers, func(other client.Worker) bool { return process(other) == process(w.Worker) })
		if !listed && (!w.Left || w.Report.Task == nil) {
			described.Workers = append(described.Workers, w.Worker)
		}
	}
	flow, err := flowOf(read, name)
	if len(flow.Nodes) > 0 {
		described.Flow = &flow
	}
	for i := 0; i < len(flow.Nodes) && err == nil; i++ {
		if node := &flow.Nodes[i]; node.Shape != nil {
			node.Dataset, err = datasets.NameAt(read, node.Shape.Location)
		}
	}
	return described, err
}

// Diagnose says what is wrong with a topology, and with chain which of those around it is the first to be unhealthy.
func (s *Service) Diagnose(ctx context.Context, name string, chain bool) (client.Diagnosis, error) {
	read := s.DB.Read(ctx)
	t, err := s.current(read, name)
	if err != nil {
		return client.Diagnosis{}, err
	}
	v := t.assess(s.Now())
	diagnosis := client.Diagnosis{Summary: v.Summary, Findings: v.findings}
	if !chain {
		return diagnosis, nil
	}
	distances, err := datasets.Neighbours(read, name)
	if err != nil {
		return diagnosis, err
	}
	names, found := slices.Sorted(maps.Keys(distances)), false
	slices.SortStableFunc(names, func(a, b string) int { return distances[a] - distances[b] })
	for _, other := range names {
		if t, err = s.current(read, other); err != nil {
			return diagnosis, err
		}
		v := t.assess(s.Now())
		link := client.Link{Summary: v.Summary, Distance: distances[other]}
		// One upstream that is shut down starves the rest just as well.
		if !found && (IsUnhealthy(v.Health) || v.Health == client.Idle && link.Distance < 0) {
			found, link.First, link.Findings = true, true, v.findings
		}
		diagnosis.Chain = append(diagnosis.Chain, link)
	}
	return diagnosis, nil
}

// each visits every topology as it is now, a page at a time.
func (s *Service) each(ctx context.Context, visit func(*topology)) error {
	for paging := (client.Paging{Limit: 200}); ; {
		page, err := store.ByName(s.DB.Read(ctx), paging, "SELECT name, owner, record FROM topologies WHERE name > ? ORDER BY name", nil,
			func(t *topology) []any { return []any{&t.name, &t.owner, store.JSON(&t.record)} }, func(t topology) string { return t.name })
		for i := range page.Items {
			s.ageForReader(&page.Items[i])
			visit(&page.Items[i])
		}
		if paging.Cursor = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}

// Reports returns what each worker last said, and for a silent one that it is so. A fleet's topology has one for each task.
func (s *Service) Reports(ctx context.Context) ([]status.Report, error) {
	reports := []status.Report{}
	err := s.each(ctx, func(t *topology) {
		for _, w := range t.Workers {
			if !w.Left {
				reports = append(reports, w.shown())
			}
		}
		reports = append(reports, t.taskReports()...)
	})
	return reports, err
}

func (w worker) shown() status.Report {
	if w.Silent && !w.failed() {
		w.Report.State, w.Report.Error = status.Stopped, "worker "+w.Name+" has not reported since "+w.ReportedAt.UTC().Format(time.RFC3339)
	}
	return w.Report
}
