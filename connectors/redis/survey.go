package redis

import (
	"context"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// survey is what a writer knew of a cluster when it last found its guards intact.
type survey struct {
	at    time.Time
	dials int64
	nodes map[slot]*goredis.Client
}

// intact reports whether no node has lost a write, without reading every guard each time:
//   - a flush takes all of a node's guards, so one from each node shows it;
//   - a failover or a resharding puts slots on another node, and those are read;
//   - a restart takes a new connection, after which all are read.
func (g *guards) intact(ctx context.Context) (bool, error) {
	s, nodes := g.sink, g.sink.client.(*goredis.ClusterClient)
	now := survey{at: time.Now(), nodes: make(map[slot]*goredis.Client, len(g.versions))}
	var suspects []slot
	samples := map[*goredis.Client]slot{}
	for at := range g.versions {
		node, err := nodes.MasterForKey(ctx, at.tag())
		if err != nil {
			return false, s.classify(err)
		}
		if now.nodes[at] = node; node == g.lastSurvey.nodes[at] {
			samples[node] = at
		} else {
			suspects = append(suspects, at)
		}
	}
	calm := true
	for node, at := range samples {
		// The node is asked directly, since the cluster's client would follow a redirect in silence.
		text, err := node.Get(ctx, s.guardKey(at)).Result()
		if err != nil && !errors.As(err, new(goredis.Error)) {
			return false, s.classify(err)
		}
		calm = calm && text == g.text(g.versions[at])
	}
	if now.dials = s.dials.Load(); !calm || now.dials != g.lastSurvey.dials {
		suspects = everySlot()
	}
	texts, err := s.readGuards(ctx, suspects)
	if err != nil {
		return false, err
	}
	for _, at := range suspects {
		if texts[at] != g.text(g.versions[at]) {
			return false, nil
		}
	}
	g.lastSurvey = now
	return true, nil
}
