// Package group is a connectors.Group on Kafka's group coordinator. Like Kafka Connect's, its members
// share out tasks and not partitions.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors"
	"millrace/connectors/kafka"
)

const (
	protocolType = "millrace"
	// protocol names the form of the members' facts and shares.
	protocol = "tasks-v1"
	// rebalanceTime is how long the coordinator waits for a live member to join.
	rebalanceTime = 30 * time.Second
)

// Group is one member.
type Group struct {
	cluster kafka.Config
	name    string
	session time.Duration
	client  *kgo.Client

	member     string
	generation int32
}

var _ connectors.Group = (*Group)(nil)

// Open does not connect yet. A member that is silent for the session's time is dropped.
func Open(cluster kafka.Config, name string, session time.Duration) (*Group, error) {
	client, err := cluster.NewClient(kgo.RequestRetries(2))
	if err != nil {
		return nil, err
	}
	return &Group{cluster: cluster, name: name, session: session, client: client}, nil
}

// Close ends its connections.
func (g *Group) Close() { g.client.Close() }

func (g *Group) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownMemberID):
		g.member = ""
		return connectors.ErrRejoin
	case errors.Is(err, kerr.RebalanceInProgress), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.MemberIDRequired):
		return connectors.ErrRejoin
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return g.cluster.Refusal(err, "give a --session-timeout between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms")
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return g.cluster.Refusal(err, "another program has the group "+g.name+"; give this fleet another --fleet")
	}
	return g.cluster.Explain(ctx, fmt.Errorf("group %s: %w", g.name, err))
}

// Join implements connectors.Group.
func (g *Group) Join(ctx context.Context, facts []byte, deal func(map[string][]byte) map[string][]byte) ([]byte, int64, error) {
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.MemberID, join.ProtocolType = g.name, g.member, protocolType
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = int32(g.session.Milliseconds()), int32(max(rebalanceTime, g.session).Milliseconds())
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocol, Metadata: facts}}
	joined, err := join.RequestWith(ctx, g.client)
	if err == nil {
		g.member, err = cmp.Or(joined.MemberID, g.member), kerr.ErrorForCode(joined.ErrorCode)
	}
	if err != nil {
		return nil, 0, g.explain(ctx, err)
	}
	g.generation = joined.Generation
	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group, sync.MemberID, sync.Generation, sync.ProtocolType, sync.Protocol = g.name, g.member, g.generation, new(protocolType), new(protocol)
	if joined.LeaderID == g.member {
		all := map[string][]byte{}
		for _, member := range joined.Members {
			all[member.MemberID] = member.ProtocolMetadata
		}
		for id, share := range deal(all) {
			sync.GroupAssignment = append(sync.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: share})
		}
	}
	synced, err := sync.RequestWith(ctx, g.client)
	if err == nil {
		err = kerr.ErrorForCode(synced.ErrorCode)
	}
	if err != nil {
		return nil, 0, g.explain(ctx, err)
	}
	return synced.MemberAssignment, int64(g.generation), nil
}

// Heartbeat implements connectors.Group.
func (g *Group) Heartbeat(ctx context.Context) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = g.name, g.member, g.generation
	response, err := request.RequestWith(ctx, g.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	return g.explain(ctx, err)
}

// Leave implements connectors.Group.
func (g *Group) Leave(ctx context.Context) error {
	if g.member == "" {
		return nil
	}
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID, request.Members = g.name, g.member, []kmsg.LeaveGroupRequestMember{{MemberID: g.member}}
	_, err := request.RequestWith(ctx, g.client)
	return g.explain(ctx, err)
}
