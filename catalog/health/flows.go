package health

import (
	"context"
	"net/http"
	"slices"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// create adds a row that settle is to fill in.
func create(tx store.Session, name string) (*topology, error) {
	return &topology{name: name}, tx.Exec("INSERT INTO topologies VALUES (?, '', 0, 0, 0, ?, ?)", name, store.JSON(client.Summary{}), store.JSON(record{}))
}

// flowOf returns an empty flow if there is none.
func flowOf(s store.Session, name string) (flow client.Flow, err error) {
	_, err = s.Scan("SELECT flow FROM flows WHERE topology = ?", store.Args{name}, store.JSON(&flow))
	return flow, err
}

func storeFlow(tx store.Session, t *topology, flow client.Flow) error {
	if err := datasets.Declare(tx, t.name, t.owner, flow); err != nil {
		return err
	}
	if err := storeReports(tx, t.name, flow.Reports); err != nil {
		return err
	}
	return tx.Exec("REPLACE INTO flows VALUES (?, ?, ?)", t.name, len(flow.Policies), store.JSON(flow))
}

// Known is what the catalog has of a topology, whether applied or only running.
type Known struct {
	Owner string
	Flow  client.Flow
}

// Lookup returns nil for a topology that it has never heard of.
func Lookup(s store.Session, name string) (*Known, error) {
	t, err := load(s, name)
	if t == nil {
		return nil, err
	}
	flow, err := flowOf(s, name)
	return &Known{t.owner, flow}, err
}

// Applied notes a topology's new version, or with 0 its removal. Its flow has no nodes if it could not be planned.
func (s *Service) Applied(tx store.Session, name, owner string, version, shards int, flow client.Flow) error {
	t, err := load(tx, name)
	if err == nil && t == nil {
		t, err = create(tx, name)
	}
	if err != nil {
		return err
	}
	if t.owner, t.Version, t.Withdrawn = owner, version, version == 0; t.Withdrawn {
		return s.forget(tx, t)
	}
	t.AppliedShards, t.AppliedAt = max(shards, 1), s.Now()
	// Workers are asked for theirs again, in case one runs it from a file.
	for i := range t.Workers {
		t.Workers[i].FlowDigest = ""
	}
	for i := range t.Tasks {
		t.Tasks[i].FlowDigest = ""
	}
	stored, err := flowOf(tx, name)
	if err == nil {
		err = storeFlow(tx, t, merged(stored, flow, ""))
	}
	if err != nil {
		return err
	}
	return s.settle(tx, t)
}

// Forget drops the workers that no longer report, and with the last of them a topology that is not applied.
func (s *Service) Forget(ctx context.Context, actor access.Actor, name string) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		t, err := s.current(tx, name)
		if err == nil {
			err = actor.NeedsTeam(client.Editor, t.owner, "forget "+name)
		}
		if err == nil && len(t.Workers)+len(t.Tasks) > 0 && !slices.ContainsFunc(t.Workers, isOver) && !slices.ContainsFunc(t.Tasks, task.isOver) {
			err = web.Problemf(http.StatusConflict, "every worker of %s still reports; stop them first", name)
		}
		if err == nil {
			err = s.forget(tx, t)
		}
		if err != nil {
			return err
		}
		return actor.Did(tx, "forget", client.KindTopology, name, "")
	})
}

func isOver(w worker) bool { return !w.reporting() }

func (s *Service) forget(tx store.Session, t *topology) error {
	t.Workers, t.Tasks = slices.DeleteFunc(t.Workers, isOver), slices.DeleteFunc(t.Tasks, task.isOver)
	if len(t.Workers)+len(t.Tasks) > 0 || t.Version > 0 {
		return s.settle(tx, t)
	}
	if err := s.Alerts.ResolveAll(tx, t.name); err != nil {
		return err
	}
	for _, statement := range []string{"DELETE FROM topologies WHERE name = ?", "DELETE FROM flows WHERE topology = ?", "DELETE FROM moments WHERE topology = ?", "DELETE FROM reports WHERE topology = ?"} {
		if err := tx.Exec(statement, t.name); err != nil {
			return err
		}
	}
	return datasets.Declare(tx, t.name, "", client.Flow{})
}

// Policies lists those of some topologies.
func (s *Service) Policies(ctx context.Context, paging client.Paging) (client.Page[client.Policy], error) {
	type named struct {
		name string
		flow client.Flow
	}
	flows, err := store.ByName(s.DB.Read(ctx), paging, "SELECT topology, flow FROM flows WHERE policies > 0 AND topology > ? ORDER BY topology", nil,
		func(n *named) []any { return []any{&n.name, store.JSON(&n.flow)} }, func(n named) string { return n.name })
	page := client.Page[client.Policy]{Items: []client.Policy{}, Next: flows.Next}
	for _, one := range flows.Items {
		for _, policy := range one.flow.Policies {
			policy.Topology = one.name
			page.Items = append(page.Items, policy)
		}
	}
	return page, err
}
