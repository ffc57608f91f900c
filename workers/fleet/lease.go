package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"millrace/connectors"
)

const manifestVersion = 1

// manifest is a checkpoint. It is a stored format.
type manifest struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	Files   []file    `json:"files"`
	// Streams has those whose records the topology's results hold for good.
	Streams map[string]Stream `json:"streams,omitempty"`
}

// Stream is what a topology's tasks must agree on of one.
type Stream struct {
	// Origin is where reading began.
	Origin connectors.Position `json:"origin,omitempty"`
	// Readers says which tasks hold what came of it.
	Readers string `json:"readers"`
}

// Claim is what a worker asks for a task with.
type Claim struct {
	Topology, Task string
	Version        int
	// Above is a fence that a sink is known to have.
	Above connectors.Fence
	// Confirm is the member's, for this task.
	Confirm func(context.Context) error
}

// Lease is one worker's hold on a task.
type Lease struct {
	shelf    *Shelf
	topology string
	// own has the serial of the last object written.
	own label
	// last is the task's latest checkpoint, and lastBy its writer's fence, or 0 for none.
	last   manifest
	lastBy connectors.Fence
	// others has the streams of the other tasks' checkpoints.
	others map[string]Stream
}

// Take returns a lease whose fence is above that of all who have had a task of the topology. Any later owner's will be
// higher still: it is given the task only after Confirm, and so sees this one's name.
func (s *Shelf) Take(ctx context.Context, claim Claim) (*Lease, error) {
	if err := claim.Confirm(ctx); err != nil {
		return nil, err
	}
	earlier, err := s.list(ctx, claim.Topology, owners)
	if err != nil {
		return nil, err
	}
	// The clock puts it above a single process that had the sinks before.
	fence := max(connectors.Fence(time.Now().UnixMicro()), claim.Above+1)
	if len(earlier) > 0 {
		fence = max(fence, earlier[len(earlier)-1].fence+1)
	}
	if err := s.bucket.put(ctx, s.key(claim.Topology, owners, label{claim.Task, fence, claim.Version}.String()), bytes.NewReader(nil)); err != nil {
		return nil, s.explain(err)
	}
	if err := claim.Confirm(ctx); err != nil {
		return nil, err
	}
	l := &Lease{shelf: s, topology: claim.Topology, own: label{task: claim.Task, fence: fence}, others: map[string]Stream{}}
	return l, l.readManifests(ctx)
}

// Fence is what the task's sinks are to be claimed with.
func (l *Lease) Fence() connectors.Fence { return l.own.fence }

// Stream returns what the task's own checkpoint says of one, and what that of another task does that has its origin.
func (l *Lease) Stream(source string) (own, other Stream) {
	return l.last.Streams[source], l.others[source]
}

func (l *Lease) readManifests(ctx context.Context) error {
	labels, err := l.shelf.list(ctx, l.topology, manifests)
	latest := map[string]label{}
	for _, found := range labels {
		latest[found.task] = found
	}
	for _, task := range slices.Sorted(maps.Keys(latest)) {
		key := l.shelf.key(l.topology, manifests, latest[task].String())
		var text bytes.Buffer
		if err := l.shelf.bucket.get(ctx, key, &text); errors.Is(err, fs.ErrNotExist) {
			// Its owner has written a later one.
			return l.readManifests(ctx)
		} else if err != nil {
			return l.shelf.explain(err)
		}
		var m manifest
		if err := json.Unmarshal(text.Bytes(), &m); m.Version > manifestVersion {
			return fmt.Errorf("the checkpoint %s has format %d and this millrace reads format %d; use the release that wrote it, or a later one", key, m.Version, manifestVersion)
		} else if err != nil || m.Version != manifestVersion {
			return l.damaged(key + " is not a manifest")
		}
		if task == l.own.task {
			l.last, l.lastBy = m, latest[task].fence
			continue
		}
		for source, stream := range m.Streams {
			if stream.Origin != "" && l.others[source].Origin == "" {
				l.others[source] = stream
			}
		}
	}
	return err
}

func (l *Lease) damaged(how string) error {
	return &connectors.SetupError{
		Cause:  fmt.Sprintf("a checkpoint in %s is damaged: %s", l.shelf.place, how),
		Remedy: fmt.Sprintf("delete the task's objects under %s, and it copies its sources again", l.shelf.key(l.topology, manifests, "")),
	}
}

// checkOwner returns a *connectors.FencedError if the task has a later one. It also returns all owners.
func (l *Lease) checkOwner(ctx context.Context) ([]label, error) {
	labels, err := l.shelf.list(ctx, l.topology, owners)
	for _, owner := range labels {
		if owner.task == l.own.task && owner.fence > l.own.fence {
			return nil, &connectors.FencedError{By: owner.fence}
		}
	}
	// The task's checkpoints have been deleted, or their folder cannot be read. It is to be taken over afresh.
	if err == nil && !slices.ContainsFunc(labels, func(owner label) bool { return owner.task == l.own.task && owner.fence == l.own.fence }) {
		return nil, &connectors.FencedError{By: l.own.fence}
	}
	return labels, err
}

// Forget deletes the checkpoints of some of the topology's tasks, but none that an owner later than this one has made.
func (l *Lease) Forget(ctx context.Context, gone func(task string) bool) error {
	s, topology := l.shelf, l.topology
	for _, kind := range []string{manifests, files, owners} {
		labels, err := s.list(ctx, topology, kind)
		if err == nil {
			err = s.remove(ctx, topology, kind, labels, func(found label) bool { return gone(found.task) && found.fence <= l.own.fence })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
