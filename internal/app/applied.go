package app

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"millrace/client"
	"millrace/topology"
)

const (
	// assignmentsEvery is how soon an applied change takes effect.
	assignmentsEvery = time.Second
	// reopenAfter is the wait of an applied topology that could not start, for want of a grant, say.
	reopenAfter = 30 * time.Second
)

// follower keeps the process running the topologies that are applied in its catalog.
type follower struct {
	*Runner
	// mu is held while the slots are brought in line.
	mu       sync.Mutex
	revision string
	wanted   []client.Bundle
}

func sourceOf(bundle client.Bundle) topology.Source {
	return topology.Source{File: client.KindTopology + "/" + bundle.Name, Content: []byte(bundle.Text), Registered: bundle.Connections, Stored: true}
}

// fetch needs mu.
func (f *follower) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	assigned, err := f.link.Assignments(ctx, f.revision)
	if err == nil && assigned.Revision != f.revision {
		f.revision, f.wanted = assigned.Revision, slices.DeleteFunc(assigned.Topologies, func(b client.Bundle) bool {
			return len(f.options.Only) > 0 && !slices.Contains(f.options.Only, b.Name) || !f.hasWork(b)
		})
	}
	return err
}

// run follows until ctx ends.
func (f *follower) run(ctx context.Context) {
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

func (f *follower) applied() (slots []*slot) {
	f.eachSlot(func(s *slot) {
		if s.bundle != "" {
			slots = append(slots, s)
		}
	})
	return slots
}

// refresh starts, restarts and stops topologies to match the catalog.
func (f *follower) refresh(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.fetch(ctx)
	for _, s := range f.applied() {
		if !slices.ContainsFunc(f.wanted, func(b client.Bundle) bool { return b.Name == s.name }) {
			s.log.Info("it is no longer applied, and stops")
			f.retire(s.name, func(*slot) *slot { return nil })
			s.discardIfRemoved()
		}
	}
	for _, bundle := range f.wanted {
		// A file on the command line stands in for the applied topology of its name.
		stays := func(old *slot) bool {
			return old != nil && (old.bundle == "" || old.bundle == digestOf(bundle) && !old.shouldReopen())
		}
		if old, _ := f.slot(bundle.Name); stays(old) {
			continue
		}
		f.retire(bundle.Name, func(old *slot) *slot {
			if stays(old) {
				return old
			}
			s := f.newSlot(bundle.Name, sourceOf(bundle), len(f.options.Files)+len(f.wanted))
			s.bundle, s.owner, s.resnapshot = digestOf(bundle), bundle.Owner, s.resnapshot && old == nil
			s.log.Info("starting as applied", "version", bundle.Version)
			return s
		})
	}
	return err
}

// hasWork reports whether a topology has anything for the process's role.
func (f *follower) hasWork(bundle client.Bundle) bool {
	if f.options.Role == "" {
		return true
	}
	t, err := sourceOf(bundle).Parse(os.LookupEnv)
	return err != nil || hasWorkFor(t, f.options.Role)
}

func (s *slot) shouldReopen() bool {
	failure := s.failure.Load()
	return failure != nil && failure.opening && time.Since(failure.at) > reopenAfter
}
