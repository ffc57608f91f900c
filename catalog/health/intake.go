package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/openlineage"
	"millrace/catalog/store"
	"millrace/client"
	file "millrace/topology"
)

// intake is the taking of a heartbeat's pulses of one topology. It embeds the one in hand.
type intake struct {
	*Service
	pulse
	tx      store.Session
	actor   access.Actor
	beat    client.Heartbeat
	receipt *client.Receipt
	runs    []Run
}

func (in *intake) refuse(why error) {
	if in.receipt.Refused == nil {
		in.receipt.Refused = map[string]string{}
	}
	in.receipt.Refused[in.report.Topology] = why.Error()
}

func (in *intake) wantFlow() {
	if !slices.Contains(in.receipt.WantFlows, in.report.Topology) {
		in.receipt.WantFlows = append(in.receipt.WantFlows, in.report.Topology)
	}
}

func (in *intake) takeAll(pulses []pulse) error {
	in.pulse = pulses[len(pulses)-1]
	t, err := load(in.tx, in.report.Topology)
	if err != nil {
		return err
	}
	if t == nil && !slices.ContainsFunc(pulses, func(p pulse) bool { return p.Flow != nil }) {
		in.wantFlow()
		return nil
	}
	if t, err = in.admit(t); t == nil || err != nil {
		return err
	}
	for _, in.pulse = range pulses {
		take := in.takeWorker
		if in.report.Task != nil {
			take = in.takeTask
		}
		if err := take(t); err != nil {
			return err
		}
	}
	if err := in.followRun(t); err != nil {
		return err
	}
	// Nothing but its worker says that a captured server is still needed.
	if pulses[0].Left && (t.Withdrawn || in.beat.Worker.Role == client.CaptureRole) {
		return in.forget(in.tx, t)
	}
	return in.settle(in.tx, t)
}

// admit is given the topology's row, or nil to create it. It returns nil if the worker may not run it.
func (in *intake) admit(t *topology) (_ *topology, err error) {
	name, owner := in.report.Topology, cmp.Or(in.report.Owner, in.actor.Team)
	had := owner
	if t != nil {
		if had = t.owner; t.Version > 0 || in.report.Owner == "" {
			owner = t.owner
		}
	}
	if err := cmp.Or(in.actor.NeedsTeam(client.Editor, had, "run "+name), in.actor.NeedsTeam(client.Editor, owner, "run "+name)); err != nil {
		in.refuse(err)
		return nil, nil
	}
	if t == nil {
		if t, err = create(in.tx, name); err != nil {
			return nil, err
		}
	}
	t.owner = strings.ToValidUTF8(owner[:min(len(owner), store.MaxName)], "")
	return t, nil
}

func (in *intake) takeWorker(t *topology) error {
	at := slices.IndexFunc(t.Workers, func(w worker) bool { return process(w.Worker) == process(in.beat.Worker) })
	if at < 0 && len(t.Workers) == maxWorkers {
		in.refuse(fmt.Errorf("it has %d workers, the most that the catalog follows; `millrace catalog forget %s` drops the silent ones", maxWorkers, t.name))
		return nil
	}
	now := in.Now()
	if at < 0 {
		at, t.Workers = len(t.Workers), append(t.Workers, worker{FirstAt: now})
	}
	w := &t.Workers[at]
	was := *w
	in.copyTo(w)
	event := ""
	switch {
	case w.failed() && !was.failed():
		event = openlineage.Fail
	case w.Left && !was.Left:
		event = openlineage.Complete
	case in.Flow != nil && in.FlowDigest != was.FlowDigest:
		event = openlineage.Start
	}
	// A run is the views' process, and starts once it has a plan.
	if err := in.takeFlow(t, w); err != nil || event == "" || event == openlineage.Start && len(in.Flow.Nodes) == 0 || w.Role == client.GatewayRole {
		return err
	}
	return in.announce(t, event, fmt.Sprint(w.Name, w.StartedAt.UnixMilli(), w.FlowDigest))
}

func (in *intake) copyTo(w *worker) {
	w.Worker, w.EverySeconds, w.Report = in.beat.Worker, in.beat.EverySeconds, in.report
	w.ReportedAt, w.Left, w.Silent = in.Now(), in.Left, false
}

func (in *intake) announce(t *topology, event, id string) error {
	flow, err := flowOf(in.tx, t.name)
	in.runs = append(in.runs, Run{t.name, t.owner, flow, event, id, in.Now()})
	return err
}

func (in *intake) takeFlow(t *topology, w *worker) error {
	if in.Flow == nil {
		if in.FlowDigest != w.FlowDigest {
			in.wantFlow()
		}
		return nil
	}
	stored, err := flowOf(in.tx, t.name)
	if err != nil {
		return err
	}
	flow := merged(stored, *in.Flow, w.Role)
	if flow.Notify, err = in.trusted(flow.Notify, stored.Notify, t.owner); err != nil {
		return err
	}
	w.FlowDigest = in.FlowDigest
	return storeFlow(in.tx, t, flow)
}

// merged keeps what a worker cannot know: the plan before it has one, and the views if it runs none.
func merged(stored, told client.Flow, role string) client.Flow {
	if len(told.Nodes) == 0 {
		stored.Notify = told.Notify
		return stored
	}
	if role == "" || role == client.PipelineRole {
		return told
	}
	kept := slices.DeleteFunc(slices.Clone(stored.Nodes), func(node client.Node) bool { return node.Kind == client.IndexNode })
	for _, node := range told.Nodes {
		if !slices.ContainsFunc(kept, func(had client.Node) bool { return had.ID == node.ID }) {
			kept = append(kept, node)
		}
	}
	// Who may read a report depends on where its connections lead.
	connections := slices.Concat(told.Connections, stored.Connections)
	slices.SortStableFunc(connections, func(a, b client.Connection) int { return cmp.Compare(a.Name, b.Name) })
	told.Connections = slices.CompactFunc(connections, func(a, b client.Connection) bool { return a.Name == b.Name })
	told.Nodes, told.State, told.Unbounded, told.Reports = kept, stored.State, stored.Unbounded, stored.Reports
	return told
}

// trusted returns the places that the worker may name. The catalog expands their variables, so any
// but an admin's could have it send out its secrets.
func (in *intake) trusted(told, stored []client.Notify, owner string) ([]client.Notify, error) {
	teams, err := access.NotifyOf(in.tx, owner)
	if err != nil {
		return nil, err
	}
	refusal := access.CheckNotify(told)
	for _, place := range told {
		known := slices.ContainsFunc(slices.Concat(stored, teams), func(other client.Notify) bool { return other.URL == place.URL })
		if !known && !in.actor.IsAdmin() && file.HasReference(place.URL) {
			refusal = errors.New("its notify names a variable or a file, and is ignored until an admin has applied the topology or given the team that place")
		}
	}
	if refusal != nil {
		in.refuse(refusal)
		return stored, nil
	}
	return told, nil
}
