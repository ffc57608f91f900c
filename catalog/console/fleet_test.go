package console_test

import (
	"testing"

	"millrace/catalog/catalogtest"
	"millrace/client"
	"millrace/internal/status"
)

func TestAFleetIsShownShardByShard(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	visitor := s.visitor("")
	visitor.get("/console/fleet").says("No fleet reports here")
	s.SkewedFleet(hostile)
	for path, texts := range map[string][]string{
		"/console/topologies/clicks": {"has 80% of the shards' work", "shard-2 on pipeline-east · east · live skewed", "Checkpoints fail: " + hostile, "main no worker"},
		"/console/fleet":             {"3 workers in 2 zones", hostile, "clicks · shard-1", "128 MiB of 512 MiB", "pipeline-spare"},
	} {
		if flaw := flaws.FindString(visitor.get(path).says(texts...).source); flaw != "" {
			t.Errorf("%s has %s", path, flaw)
		}
	}
}

func TestTheFleetsPlumbingStaysOutOfTheWay(t *testing.T) {
	t.Parallel()
	s, live := newSite(t, ""), status.Condition{State: status.Live}
	s.Worker("w", "").Beat(catalogtest.AsTask(status.Report{Topology: "totals", State: status.Live, Sources: []status.Source{
		{Name: "exchange:sums/1", Exchange: true, Condition: live}, {Name: "exchange:sums/2", Exchange: true, Condition: status.Condition{State: status.Retrying, Error: "no broker"}},
	}}, status.MainTask, 2, 1))
	capture := s.Worker("c", "")
	capture.Role = client.CaptureRole
	capture.Beat(catalogtest.AsTask(status.Report{Topology: "capture-db-3306", State: status.Live}, status.MainTask, 1, 1))
	visitor := s.visitor("")
	visitor.get("/console/topologies/totals").says("exchange:sums/2", "Show all 2").lacks("exchange:sums/1")
	visitor.get("/console/topologies/totals?parts=all").says("exchange:sums/1")
	visitor.get("/console/topologies/capture-db-3306").says("binary log").lacks("Dead list", "Checkpoint")
}
