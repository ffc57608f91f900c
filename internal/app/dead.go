package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"millrace/internal/app/api"
	"millrace/internal/state"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/workers/dead"
)

func (r *Runner) findDeadLists(ctx context.Context, topology string) (deadLists, error) {
	found, err := r.find(ctx, api.Target{Topology: topology})
	lists := deadLists{indexes: found.indexes}
	if err != nil || !found.sinks {
		return lists, err
	}
	if found.task.Report().State == status.Stopped {
		return lists, fmt.Errorf("%s has stopped, and its process still holds its state; end the process, and name the topology's file", topology)
	}
	lists.records = found.task
	return lists, nil
}

// Stopped is the api.DeadLists of the one file in its options, whose topology is not running.
type Stopped struct {
	deadRoutes
	closers []io.Closer
}

// OpenStopped opens a topology's state folder and its indexes' lists. Close must follow.
func OpenStopped(options RunOptions, name string) (*Stopped, error) {
	var lists deadLists
	s := &Stopped{deadRoutes: func(context.Context, string) (deadLists, error) { return lists, nil }}
	// A file with a mistake, or without its passwords, still has its records in the state folder.
	if t, err := topology.Load(options.Files[0]); err == nil && len(t.Indexes) > 0 {
		service, err := OpenService(t, options.Log)
		if err != nil {
			return nil, err
		}
		if lists.indexes, s.closers = service.indexes, append(s.closers, service); !t.HasViews() {
			return s, nil
		}
	}
	records, err := openStoredRecords(options, name)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	lists.records, s.closers = records, append(s.closers, records)
	return s, nil
}

// Close releases what OpenStopped opened.
func (s *Stopped) Close() (err error) {
	for _, closer := range s.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// storedRecords is the deadList in a state folder that no process holds. Only a replay needs servers.
type storedRecords struct {
	options RunOptions
	store   *state.Store
	list    *dead.List
}

func openStoredRecords(options RunOptions, topology string) (*storedRecords, error) {
	dir := stateDir(options.Dir, topology)
	if _, err := os.Stat(dir); err != nil {
		return nil, Mistake(fmt.Errorf("%s is not running at the --server address, and has no state in %s; name its process with --server, or its folder with --state", topology, options.Dir))
	}
	store, err := state.Open(dir, options.Memory/4)
	if errors.Is(err, state.ErrLocked) {
		err = Mistake(fmt.Errorf("%w; name that process with --server, or stop it", err))
	}
	if err != nil {
		return nil, err
	}
	list, err := dead.Open(store)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &storedRecords{options, store, list}, nil
}

func (s *storedRecords) Close() error {
	store := s.store
	if s.store = nil; store == nil {
		return nil
	}
	return store.Close()
}

func (s *storedRecords) DeadPage(_ context.Context, after string) (dead.Page, error) {
	return s.list.Page(after)
}

func (s *storedRecords) Drop(_ context.Context, selection dead.Selection) (outcome dead.Outcome, err error) {
	names, err := s.list.Select(selection)
	if err != nil || len(names) == 0 {
		return outcome, err
	}
	for _, name := range names {
		if _, err := s.list.Drop([]string{name}); err != nil {
			return outcome, err
		}
		if err := s.store.Spill(); err != nil {
			return outcome, err
		}
	}
	return dead.Outcome{Removed: len(names)}, s.store.Commit(s.store.Meta())
}

// Replay runs the topology for as long as that takes. It closes s.
func (s *storedRecords) Replay(ctx context.Context, selection dead.Selection) (outcome dead.Outcome, err error) {
	names, err := s.list.Select(selection)
	if err := errors.Join(err, s.Close()); err != nil || len(names) == 0 {
		return outcome, err
	}
	s.options.Once, s.options.replayOnly = true, true
	r, err := NewRunner(ctx, s.options)
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if err := r.openViews(ctx, r.slots[0]); err != nil {
		return outcome, err
	}
	task := r.slots[0].task
	err = runFor(ctx, task.Run, task.Report, func(ctx context.Context) (err error) {
		outcome, err = task.Replay(ctx, selection)
		return err
	})
	return outcome, errors.Join(err, ctx.Err())
}
