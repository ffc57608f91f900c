package app

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/client"
	"millrace/connectors"
	"millrace/topology"
	"millrace/workers/fleet"
)

const (
	// assignmentsEvery is how soon an applied change takes effect.
	assignmentsEvery = time.Second
	// reopenAfter is the wait of an applied topology that could not start, for want of a grant, say.
	reopenAfter = 30 * time.Second
)

// follower keeps the process running the topologies that are applied in its catalog, or in a fleet its share of their tasks.
type follower struct {
	*Runner
	// asking is held while the catalog is asked, and guards revision and readings, which is by digest.
	asking   sync.Mutex
	revision string
	readings map[string]reading
	// heardAt is when the last question began that the catalog itself answered, in Unix nanoseconds.
	heardAt atomic.Int64
	duties  atomic.Pointer[[]duty]
	// mu is held while the slots are brought in line.
	mu sync.Mutex
}

func sourceOf(bundle client.Bundle) topology.Source {
	return topology.Source{File: client.KindTopology + "/" + bundle.Name, Content: []byte(bundle.Text), Registered: bundle.Connections, Stored: true}
}

func (f *follower) wanted() []duty {
	if duties := f.duties.Load(); duties != nil {
		return *duties
	}
	return nil
}

func (f *follower) fetch(ctx context.Context) error {
	f.asking.Lock()
	defer f.asking.Unlock()
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	began := time.Now()
	assigned, err := f.link.Assignments(ctx, f.revision)
	if err != nil {
		return err
	}
	// The first answer may be a remembered one.
	if f.revision != "" {
		defer f.heardAt.Store(began.UnixNano())
	}
	if assigned.Revision != f.revision {
		f.revision = assigned.Revision
		f.take(assigned.Topologies)
	}
	return nil
}

// take needs asking.
func (f *follower) take(bundles []client.Bundle) {
	var duties []duty
	var inOrder []reading
	readings := map[string]reading{}
	for _, bundle := range bundles {
		if len(f.options.Only) > 0 && !slices.Contains(f.options.Only, bundle.Name) {
			continue
		}
		digest := digestOf(bundle)
		read, known := f.readings[digest]
		if !known {
			read = readBundle(bundle, digest, f.options.Role)
		}
		readings[digest], inOrder, duties = read, append(inOrder, read), append(duties, read.duties...)
	}
	duties = append(duties, capturesOf(inOrder)...)
	f.readings = readings
	if f.duties.Store(&duties); f.crew != nil {
		tasks := make([]fleet.Task, len(duties))
		for i, d := range duties {
			tasks[i] = d.Task
		}
		f.crew.member.Offer(tasks)
	}
}

// run follows until ctx ends.
func (f *follower) run(ctx context.Context) {
	var dealing sync.WaitGroup
	defer dealing.Wait()
	if f.crew != nil {
		// A catalog that hangs must not hold a take-over up.
		dealing.Go(func() { f.followGroup(ctx) })
	}
	for failing := false; ctx.Err() == nil; {
		err := f.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			f.options.Log.Warn("cannot ask the catalog what to run; what is running goes on", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(assignmentsEvery):
		case <-ctx.Done():
		}
	}
}

func (f *follower) followGroup(ctx context.Context) {
	tidying := time.NewTicker(unusedFor)
	defer tidying.Stop()
	for {
		select {
		case <-f.crew.member.Dealt():
			f.align()
		case <-tidying.C:
			f.removeUnusedFolders()
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) applied() map[string]*slot {
	slots := map[string]*slot{}
	f.eachSlot(func(s *slot) {
		if s.duty.digest != "" {
			slots[s.id] = s
		}
	})
	return slots
}

func (f *follower) refresh(ctx context.Context) error {
	defer f.align()
	return f.fetch(ctx)
}

// align starts, restarts and stops slots to match the duties.
func (f *follower) align() {
	f.mu.Lock()
	defer f.mu.Unlock()
	running, duties := f.applied(), f.wanted()
	var held []string
	if f.crew != nil {
		var given map[string]bool
		given, held = f.crew.member.Given()
		duties = slices.DeleteFunc(slices.Clone(duties), func(d duty) bool { return !given[d.ID] })
	}
	kept := map[string]bool{}
	for _, d := range duties {
		kept[d.ID] = true
	}
	for _, id := range slices.Sorted(maps.Keys(running)) {
		if !kept[id] {
			f.letGo(running[id])
		}
	}
	for _, id := range held {
		if !kept[id] && running[id] == nil {
			f.crew.member.Release(id)
		}
	}
	for _, d := range duties {
		// A file on the command line stands in for the applied topology of its name.
		stays := func(old *slot) bool {
			return old != nil && (old.duty.digest == "" || old.leaving.Load() || old.duty.digest == d.digest && !old.shouldReopen())
		}
		if stays(running[d.ID]) {
			continue
		}
		f.retire(d.ID, func(old *slot) *slot {
			if stays(old) {
				return old
			}
			s := f.newSlot(d, sourceOf(d.Bundle), len(f.options.Files)+len(duties))
			if s.resnapshot = s.resnapshot && old == nil; old != nil {
				s.above = old.fencedBy()
			}
			s.log.Info("starting as applied", "version", d.Version)
			return s
		})
	}
}

func (f *follower) letGo(s *slot) {
	if f.crew == nil {
		s.log.Info("it is no longer applied, and stops")
		f.retire(s.id, func(*slot) *slot { return nil })
		s.discardIfRemoved()
	} else if !s.leaving.Swap(true) {
		// Its last checkpoint may take long.
		f.handovers.Go(func() { f.handOver(s) })
	}
}

func (s *slot) fencedBy() connectors.Fence {
	if failed := s.failure.Load(); failed != nil {
		if fenced, ok := errors.AsType[*connectors.FencedError](failed.error); ok {
			return fenced.By
		}
	}
	return 0
}

// shouldReopen also holds for a task that another writer has fenced off, as its group has the last word.
func (s *slot) shouldReopen() bool {
	failure := s.failure.Load()
	return failure != nil && (failure.opening && time.Since(failure.at) > reopenAfter || s.duty.task != "" && s.fencedBy() > 0)
}
