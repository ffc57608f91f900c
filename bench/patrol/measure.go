package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/bench/internal/catalogdb"
	"millrace/bench/internal/meter"
	"millrace/catalog/store"
	"millrace/client"
)

const (
	// repeats is how many patrols that have nothing new to find stand for the second, by their median.
	repeats = 3
	// beatPause is the time between two heartbeats during the first.
	beatPause = 100 * time.Millisecond
)

// cost is that of this process, which is the catalog, and of its MySQL if it has one.
type cost struct{ processor, clock time.Duration }

type result struct {
	teams                    int
	planted                  map[string]map[string]int
	filling, first, second   cost
	memoryBefore, peakMemory uint64
	slowestBeat              time.Duration
}

// trial is the measuring of one size.
type trial struct {
	settings
	*rig
	result
	expected
	// mysql is nil for SQLite.
	mysql *meter.Process
	// steady is the topology that reports during a patrol.
	steady string
}

func measure(ctx context.Context, s settings, teams int, dir string) (_ result, err error) {
	t := &trial{settings: s, result: result{teams: teams}}
	open := func() (*store.DB, error) { return store.OpenSQLite(ctx, filepath.Join(dir, "catalog.db")) }
	if s.mysql {
		mysql, url, err := catalogdb.StartMySQL(ctx, dir)
		if err != nil {
			return result{}, err
		}
		defer mysql.Kill()
		t.mysql, open = &meter.Process{Process: mysql.Process}, func() (*store.DB, error) { return store.OpenMySQL(ctx, url) }
	}
	db, err := open()
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if t.rig, err = newRig(db); err != nil {
		return result{}, err
	}
	defer t.server.Close()
	if err := t.profile("filling", func() error { return t.plant(ctx) }); err != nil {
		return result{}, err
	}
	log.Printf("patrolling, after %.0f s of filling", t.filling.clock.Seconds())
	if err := t.profile("patrols", func() error { return t.patrol(ctx) }); err != nil {
		return result{}, err
	}
	return t.result, t.checkUnknowns(ctx, t.rig)
}

func (t *trial) plant(ctx context.Context) (err error) {
	w := plant(t.seed, t.teams, time.Now())
	t.expected, t.steady = expected{w.want, t.teams * teamTopologies, t.teams * teamDatasets}, w.steady
	t.planted = t.counts()
	t.filling, err = t.costOf(func() error { return t.fill(ctx, w) })
	return err
}

func (t *trial) patrol(ctx context.Context) error {
	debug.FreeOSMemory()
	before, err := meter.ResetOwnPeak()
	if t.memoryBefore = before; err != nil {
		return err
	}
	var patrols [1 + repeats]client.Patrol
	if t.first, err = t.costOf(func() (err error) { patrols[0], err = t.patrolUnderBeats(ctx); return err }); err != nil {
		return err
	}
	later := make([]cost, repeats)
	for i := range later {
		if later[i], err = t.costOf(func() (err error) { patrols[1+i], err = t.Patrol(ctx); return err }); err != nil {
			return err
		}
	}
	slices.SortFunc(later, func(a, b cost) int { return cmp.Compare(a.processor, b.processor) })
	t.second = later[repeats/2]
	if t.peakMemory, err = meter.OwnPeak(); err != nil {
		return err
	}
	// Since the later ones have written nothing, the findings that stand are the first's.
	for _, p := range patrols[1:] {
		if p.Opened+p.Changed+p.Resolved > 0 {
			return fmt.Errorf("with nothing new, a patrol opened %d findings, changed %d and resolved %d", p.Opened, p.Changed, p.Resolved)
		}
	}
	return t.checkPatrol(ctx, t.rig, patrols[0])
}

func (t *trial) patrolUnderBeats(ctx context.Context) (client.Patrol, error) {
	var worker errgroup.Group
	patrolling, done := context.WithCancel(ctx)
	worker.Go(func() (err error) {
		for started := t.now(); err == nil; {
			began := time.Now()
			err = t.beat(ctx, "during", started, client.Pulse{Report: encode(live(t.steady))})
			if t.slowestBeat = max(t.slowestBeat, time.Since(began)); meter.Sleep(patrolling, beatPause) != nil {
				break
			}
		}
		return err
	})
	p, err := t.Patrol(ctx)
	done()
	return p, errors.Join(err, worker.Wait())
}

func (t *trial) costOf(work func() error) (cost, error) {
	runtime.GC()
	before, unread := t.spent()
	began := time.Now()
	err := work()
	after, failure := t.spent()
	return cost{after - before, time.Since(began)}, errors.Join(err, unread, failure)
}

func (t *trial) spent() (time.Duration, error) {
	own, err := meter.OwnCPU()
	if t.mysql == nil {
		return own, err
	}
	server, failure := t.mysql.Spent()
	return own + server.CPU, errors.Join(err, failure)
}

func (t *trial) profile(name string, work func() error) (err error) {
	if t.profiles == "" {
		return work()
	}
	file, err := os.Create(filepath.Join(t.profiles, fmt.Sprintf("%s-%d.pprof", name, t.teams*teamTopologies)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return work()
}
