// Package shadow runs versions of a topology side by side into files, and holds them at the same
// position of each source and the same NOW(), so that their results can be compared while writes go on.
package shadow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors"
	"millrace/internal/plan"
	"millrace/internal/status"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
)

// Version is what one shadow runs.
type Version struct {
	Name    string
	Plan    *plan.Plan
	Sources map[string]connectors.Source
	Lookups map[string]connectors.Lookup
	// Logs names what each source or look-up reads. Versions that read the same have the same name for it.
	Logs map[string]string
	// Sinks are not written to. With Try, a value that one could not hold is an error.
	Sinks []pipeline.Sink
	Try   bool
}

// Shadow is a Version that runs.
type Shadow struct {
	// Sinks has the stand-in of each.
	Sinks    map[string]*Sink
	version  Version
	task     *pipeline.Task
	gates    map[string]*gate
	memories map[string]*memory
}

// Group is shadows that move together. Its methods are for one goroutine.
type Group struct {
	// Dir is an empty folder, and Memory what each shadow's state may use.
	Dir    string
	Memory int64
	// GiveUp returns an error once a shadow has been failing for too long, or nil when its context ends.
	GiveUp func(context.Context, func() status.Report) error

	shadows  []*Shadow
	memories map[string]*memory
	now      atomic.Pointer[time.Time]
	// life is nil until the first Advance.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

// Add opens a shadow, before the first Advance. Close must follow, also after an error.
func (g *Group) Add(ctx context.Context, v Version) (_ *Shadow, err error) {
	s := &Shadow{Sinks: map[string]*Sink{}, version: v, gates: map[string]*gate{}, memories: map[string]*memory{}}
	config := pipeline.Config{
		Name: v.Name, Plan: v.Plan, Sources: map[string]connectors.Source{}, Lookups: map[string]connectors.Lookup{}, Now: g.Now,
		Dir: filepath.Join(g.Dir, "state-"+strconv.Itoa(len(g.shadows))), Memory: g.Memory, OutboxLimit: math.MaxInt64, Temporary: true, Log: slog.New(slog.DiscardHandler),
	}
	g.shadows = append(g.shadows, s)
	g.now.Store(new(time.Now()))
	for _, table := range v.Plan.Tables {
		if name := table.Source; table.Schema.Remote {
			s.memories[name] = g.memoryOf(plan.Fingerprint(v.Logs[name], pipeline.Reads(v.Plan, name)), v.Lookups[name])
			config.Lookups[name] = s.memories[name]
		} else if s.gates[name] == nil {
			s.gates[name] = newGate(v.Sources[name], v.Logs[name], table.Schema.Stream)
			config.Sources[name] = s.gates[name].forTask()
		}
	}
	for _, real := range v.Sinks {
		sink := &Sink{width: len(real.Layout.Columns)}
		if sink.file, err = os.CreateTemp(g.Dir, "sink-"); err != nil {
			return nil, err
		}
		if s.Sinks[real.Name] = sink; v.Try {
			sink.trial = real.Target
		}
		layout := connectors.Layout{Columns: real.View.Columns, Append: real.View.Append, Zone: real.Layout.Zone}
		config.Sinks = append(config.Sinks, pipeline.Sink{Name: real.Name, Target: reconcile.Target{Sink: sink, Layout: layout}, View: real.View})
	}
	s.task, err = pipeline.Open(ctx, config)
	return s, err
}

// memoryOf shares one among the versions that read the same columns of one table.
func (g *Group) memoryOf(id string, lookup connectors.Lookup) *memory {
	if g.memories == nil {
		g.memories = map[string]*memory{}
	}
	if g.memories[id] == nil {
		g.memories[id] = &memory{Lookup: lookup, answers: map[string][]byte{}}
	}
	return g.memories[id]
}

// Now is what NOW() is in every shadow. Only Advance moves it.
func (g *Group) Now() time.Time { return *g.now.Load() }

// Advance returns once every shadow's sinks hold all that the sources have now, and no more. They then stand still.
func (g *Group) Advance(ctx context.Context) error {
	first := g.life == nil
	if first {
		g.start(ctx)
	}
	defer context.AfterFunc(ctx, func() { g.end(context.Cause(ctx)) })()
	err := g.advance(first)
	if g.life.Err() != nil {
		return context.Cause(g.life)
	}
	return err
}

func (g *Group) start(ctx context.Context) {
	g.life, g.end = context.WithCancelCause(context.WithoutCancel(ctx))
	for _, s := range g.shadows {
		fail := func(err error) {
			if err != nil {
				g.end(fmt.Errorf("%s: %w", s.version.Name, err))
			}
		}
		g.running.Go(func() { fail(s.task.Run(g.life)) })
		g.running.Go(func() { fail(g.GiveUp(g.life, s.task.Report)) })
	}
}

func (g *Group) advance(first bool) error {
	var tables, streams []*gate
	for _, s := range g.shadows {
		for _, gate := range s.gates {
			if gate.stream {
				streams = append(streams, gate)
			} else {
				tables = append(tables, gate)
			}
		}
	}
	// A copy ends where it will, so the place to meet at is chosen after all have.
	if first {
		g.move(tables)
	}
	heads := map[string]connectors.Position{}
	for _, gate := range slices.Concat(tables, streams) {
		if heads[gate.log] == "" {
			var err error
			if heads[gate.log], err = gate.Source.Head(g.life); err != nil {
				return err
			}
		}
		gate.aim(heads[gate.log])
	}
	g.now.Store(new(time.Now()))
	// An event looks rows up as it is read, so the tables and the clock come to rest first.
	g.move(tables)
	if err := g.wait(false); err != nil {
		return err
	}
	g.move(streams)
	return g.wait(true)
}

// move returns once each gate has come to its target, or the group has ended.
func (g *Group) move(gates []*gate) {
	if g.life.Err() != nil {
		return
	}
	for _, gate := range gates {
		gate.orders <- gate.target
	}
	for _, gate := range gates {
		select {
		case <-gate.arrivals:
		case <-g.life.Done():
		}
	}
}

func (g *Group) wait(sinks bool) error {
	for _, s := range g.shadows {
		if err := s.task.Wait(g.life, func(string) bool { return sinks }); err != nil {
			return fmt.Errorf("%s: %w", s.version.Name, err)
		}
	}
	return nil
}

// Close ends the shadows, and leaves their sources open and their folder in place.
func (g *Group) Close() (err error) {
	if g.life != nil {
		g.end(nil)
		g.running.Wait()
	}
	for _, s := range g.shadows {
		if s.task != nil {
			err = errors.Join(err, s.task.Close())
		}
		for _, sink := range s.Sinks {
			err = errors.Join(err, sink.Close())
		}
	}
	return err
}
