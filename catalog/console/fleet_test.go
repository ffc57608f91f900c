package console_test

import "testing"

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
