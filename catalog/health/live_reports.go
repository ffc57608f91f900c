package health

import (
	"context"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

func storeReports(tx store.Session, topology string, reports []client.LiveReport) error {
	err := tx.Exec("DELETE FROM reports WHERE topology = ?", topology)
	for _, report := range reports {
		if name := topology + "/" + report.Name; err == nil && len(name) <= store.MaxName && len(report.Measures) > 0 {
			report.Topology = topology
			err = tx.Exec("REPLACE INTO reports VALUES (?, ?, ?)", name, topology, store.JSON(report))
		}
	}
	return err
}

const selectReport = "SELECT r.record, t.owner FROM reports r JOIN topologies t ON t.name = r.topology WHERE "

func reportFields(r *client.LiveReport) []any { return []any{store.JSON(r), &r.Owner} }

// LiveReports lists those of all topologies.
func (s *Service) LiveReports(ctx context.Context, paging client.Paging) (client.Page[client.LiveReport], error) {
	return store.ByName(s.DB.Read(ctx), paging, selectReport+"r.name > ? ORDER BY r.name", nil, reportFields,
		func(r client.LiveReport) string { return r.Topology + "/" + r.Name })
}

// LiveReport describes one.
func (s *Service) LiveReport(ctx context.Context, topology, name string) (client.LiveReport, error) {
	reports, err := store.List(s.DB.Read(ctx), selectReport+"r.topology = ?", store.Args{topology}, reportFields)
	var names []string
	for _, report := range reports {
		if names = append(names, report.Name); report.Name == name {
			return report, nil
		}
	}
	if err == nil {
		err = web.Problemf(http.StatusNotFound, "the catalog knows no report %q of %q (`millrace report` lists them)%s", name, topology, suggest.Clause(name, names))
	}
	return client.LiveReport{}, err
}

// AdmitToReport refuses an actor who may not read each of its sources, and notes in the audit log one who may. A chart asks
// every few seconds, so that is noted once an hour.
func (s *Service) AdmitToReport(ctx context.Context, actor access.Actor, report client.LiveReport) error {
	read, name := s.DB.Read(ctx), report.Topology+"/"+report.Name
	if err := mayRead(read, actor, report); err != nil {
		return err
	}
	repeat, err := read.Scan("SELECT 1 FROM audit WHERE object = ? AND actor = ? AND at > ? ORDER BY id DESC LIMIT 1",
		store.Args{client.ReportNode + "/" + name, actor.Name, store.Millis(time.Now().Add(-time.Hour))}, new(int))
	if err != nil || repeat {
		return err
	}
	return s.DB.Write(ctx, func(tx store.Session) error { return actor.Did(tx, "read", client.ReportNode, name, "") })
}

// mayRead goes by grants. A connection that only the topology's file declares has none, and is for its owner's team.
func mayRead(read store.Session, actor access.Actor, report client.LiveReport) error {
	if actor.IsAdmin() {
		return nil
	}
	flow, err := flowOf(read, report.Topology)
	if err != nil {
		return err
	}
	for _, name := range report.Connections {
		var address string
		registered, err := read.Scan("SELECT address FROM connections WHERE name = ? AND version > 0", store.Args{name}, &address)
		if err != nil {
			return err
		}
		// A catalog that lacks the connection's variables cannot tell where it leads.
		elsewhere := slices.ContainsFunc(flow.Connections, func(c client.Connection) bool { return c.Name == name && address != "" && c.Address != address })
		if registered {
			err = mayReadTables(read, actor, flow, name)
		}
		if err == nil && (!registered || elsewhere) {
			err = actor.NeedsTeam(client.Viewer, report.Owner, "read the report "+report.Name+", whose connection "+name+" is not the catalog's")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayReadTables takes a grant on a connection, or else a right to each table that a flow reads there, as an alias gives.
func mayReadTables(read store.Session, actor access.Actor, flow client.Flow, connection string) error {
	refusal := actor.NeedsGrant(read, connection, client.Read)
	tables := slices.DeleteFunc(slices.Clone(flow.Nodes), func(n client.Node) bool {
		return n.Kind != client.TableNode || n.Shape == nil || n.Shape.Connection != connection
	})
	if refusal == nil || len(tables) == 0 {
		return refusal
	}
	for _, table := range tables {
		if d, err := datasets.Describe(read, datasets.NameFor(*table.Shape)); err != nil || d.Location != table.Shape.Location || datasets.MayRead(read, actor, d) != nil {
			return refusal
		}
	}
	return nil
}

// addReports counts a worker's reports in. Their thresholds say nothing of the topology's health.
func (v *verdict) addReports(r status.Report, add func(kind, name string, c status.Condition, part client.Part)) {
	for _, report := range r.LiveReports {
		add(client.ReportNode, report.Name, report.Condition, client.Part{
			Reading: client.Reading{LagSeconds: report.LagSeconds}, FreshnessSeconds: report.FreshnessSeconds,
		})
	}
	for _, crossing := range r.Crossings() {
		// A worker that has been replaced may still be on record.
		if !slices.ContainsFunc(v.crossings, func(had status.Alarm) bool { return had.Part == crossing.Part }) {
			v.crossings = append(v.crossings, crossing)
		}
	}
	v.unjudged = v.unjudged || r.Unjudged()
}
