package health

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
	file "millrace/topology"
)

// Limits on heartbeats.
const (
	maxEverySeconds = 300
	maxWorkerName   = 300
	maxWorkers      = 500
	// reportsPerSecond is what the catalog paces all workers together to.
	reportsPerSecond = 500
)

// pulse is one with its report read.
type pulse struct {
	client.Pulse
	report status.Report
}

// Receive takes a heartbeat. A topology that is refused does not hold the others back.
func (s *Service) Receive(ctx context.Context, actor access.Actor, beat client.Heartbeat) (receipt client.Receipt, _ error) {
	pulses, err := readPulses(beat)
	if err := cmp.Or(actor.Needs(client.Editor, "report as a worker"), err); err != nil {
		return receipt, err
	}
	receipt.EverySeconds = min(max(float64(s.watched.Load())/reportsPerSecond, 1), maxEverySeconds)
	beat.EverySeconds = max(beat.EverySeconds, receipt.EverySeconds)
	if err := s.enrol(ctx, actor, beat); err != nil {
		return receipt, err
	}
	var runs []Run
	take := func(tx store.Session, pulses []pulse) error {
		in := intake{Service: s, tx: tx, actor: actor, beat: beat, receipt: &receipt}
		err := in.takeAll(pulses)
		runs = append(runs, in.runs...)
		return err
	}
	for some := range slices.Chunk(byTopology(pulses), 50) {
		// A flow, or its end, changes datasets, which other topologies share.
		write := s.DB.WriteRows
		if slices.ContainsFunc(slices.Concat(some...), func(p pulse) bool { return p.Flow != nil || p.Left }) {
			write = s.DB.Write
		}
		err := write(ctx, func(tx store.Session) error {
			for _, pulses := range some {
				if err := take(tx, pulses); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return receipt, err
		}
	}
	for _, run := range runs {
		s.OnRun(run)
	}
	return receipt, nil
}

// readPulses returns them in the order in which their rows are to be locked.
func readPulses(beat client.Heartbeat) ([]pulse, error) {
	address, err := url.Parse(beat.Worker.Address)
	if err != nil || beat.Worker.Address != "" && (address.Scheme+"://"+address.Host != beat.Worker.Address || !strings.HasPrefix(address.Scheme, "http")) {
		return nil, web.NewProblem(http.StatusBadRequest, "a worker's address is http://HOST:PORT or https://HOST:PORT; see --advertise")
	}
	if beat.Worker.Name == "" || len(beat.Worker.Name) > maxWorkerName || beat.EverySeconds <= 0 || beat.EverySeconds > maxEverySeconds {
		return nil, web.Problemf(http.StatusBadRequest, "a heartbeat needs a worker's name of up to %d bytes, and every_seconds of up to %d", maxWorkerName, maxEverySeconds)
	}
	pulses := make([]pulse, len(beat.Topologies))
	for i, sent := range beat.Topologies {
		pulses[i].Pulse = sent
		if err := cmp.Or(json.Unmarshal(sent.Report, &pulses[i].report), file.CheckName(pulses[i].report.Topology, "topology")); err != nil {
			return nil, web.Problemf(http.StatusBadRequest, "report %d: %v", i+1, err)
		}
	}
	slices.SortStableFunc(pulses, func(a, b pulse) int {
		// A worker may give a task up, and have it again, between two heartbeats.
		return cmp.Or(strings.Compare(a.report.Topology, b.report.Topology), trueFirst(a.Left, b.Left))
	})
	return pulses, nil
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// byTopology groups sorted pulses, so that a row is read and written once however many tasks a worker has of it.
func byTopology(pulses []pulse) (groups [][]pulse) {
	for i, p := range pulses {
		if i == 0 || p.report.Topology != pulses[i-1].report.Topology {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], p)
	}
	return groups
}
