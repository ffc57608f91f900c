package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/bench/internal/catalogdb"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/servers"
)

const (
	topologiesPerWorker = 20
	// leastRun lets every worker report several times, and a silent one be noticed.
	leastRun = time.Minute
)

type timing struct{ median, p99 time.Duration }

type result struct {
	// times is in the order of queries.
	times            []timing
	reportsPerSecond float64
	slowestBeat      time.Duration
}

func measure(ctx context.Context, s settings, w world, dir string, stay bool) (_ result, err error) {
	addr, err := servers.FreeAddr()
	if err != nil {
		return result{}, err
	}
	cmd := exec.Command(s.millrace, "catalog", "serve", "--listen", addr, "--state", dir)
	open := func() (*store.DB, error) { return store.OpenSQLite(ctx, filepath.Join(dir, "catalog.db")) }
	if s.mysql {
		mysql, url, err := catalogdb.StartMySQL(ctx, dir)
		if err != nil {
			return result{}, err
		}
		defer mysql.Kill()
		cmd.Args, open = append(cmd.Args, "--database", url), func() (*store.DB, error) { return store.OpenMySQL(ctx, url) }
	}
	db, err := open()
	if err != nil {
		return result{}, err
	}
	if err := errors.Join(w.discover(ctx, db), db.Close()); err != nil {
		return result{}, err
	}
	process, err := servers.StartLogged(cmd, filepath.Join(dir, "catalog.log"))
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, process.Stop()) }()
	made, err := client.New("http://"+addr, client.Options{})
	if err != nil {
		return result{}, err
	}
	return underLoad(ctx, asker{w, made.Catalog(), "http://" + addr, rand.New(rand.NewPCG(1, 2))}, s.asks, stay)
}

// fleet is the workers, which report as often as the catalog asks.
type fleet struct {
	asker
	started time.Time
	// registered is done once the catalog has every flow.
	registered sync.WaitGroup

	mu      sync.Mutex
	reports int
	slowest time.Duration
}

func (f *fleet) work(ctx context.Context, first int) error {
	registered := sync.OnceFunc(f.registered.Done)
	defer registered()
	beat := client.Heartbeat{Worker: client.Worker{Name: fmt.Sprint("worker-", first), StartedAt: f.started}, EverySeconds: 60}
	// Workers start at all times of a period.
	for pause, fresh := rand.N(time.Duration(f.topologies)*10*time.Millisecond), true; ; fresh = false {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		beat.Topologies = make([]client.Pulse, topologiesPerWorker)
		for i := range beat.Topologies {
			encoded, err := json.Marshal(report(first + i))
			if err != nil {
				return err
			}
			if beat.Topologies[i] = (client.Pulse{Report: encoded, FlowDigest: "1"}); fresh {
				beat.Topologies[i].Flow = f.flow(first + i)
			}
		}
		began := time.Now()
		receipt, err := f.Report(ctx, beat)
		if err != nil && ctx.Err() == nil {
			return err
		}
		f.mu.Lock()
		f.reports, f.slowest = f.reports+topologiesPerWorker, max(f.slowest, time.Since(began))
		f.mu.Unlock()
		registered()
		beat.EverySeconds, pause = receipt.EverySeconds, time.Duration(receipt.EverySeconds*float64(time.Second))
	}
}

func underLoad(ctx context.Context, a asker, asks int, stay bool) (measured result, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	f := &fleet{asker: a, started: time.Now()}
	for first := 0; first < a.topologies; first += topologiesPerWorker {
		f.registered.Add(1)
		group.Go(func() error { return f.work(ctx, first) })
	}
	group.Go(func() (err error) {
		defer stop()
		f.registered.Wait()
		log.Print("asking, at ", a.url)
		if measured, err = f.ask(ctx, asks); err == nil && stay {
			<-ctx.Done()
		}
		return err
	})
	err := group.Wait()
	return measured, err
}

// ask takes the queries in turn, spread over leastRun.
func (f *fleet) ask(ctx context.Context, asks int) (measured result, _ error) {
	f.mu.Lock()
	f.reports, f.slowest = 0, 0
	f.mu.Unlock()
	began, times := time.Now(), make([][]time.Duration, len(queries))
	for round := range asks {
		time.Sleep(time.Until(began.Add(leastRun * time.Duration(round) / time.Duration(asks))))
		for i, q := range queries {
			asked := time.Now()
			if err := q.ask(ctx, f.asker); err != nil {
				return measured, fmt.Errorf("%s: %w", q.name, err)
			}
			times[i] = append(times[i], time.Since(asked))
		}
	}
	for _, taken := range times {
		slices.Sort(taken)
		measured.times = append(measured.times, timing{taken[len(taken)/2], taken[len(taken)*99/100]})
	}
	f.mu.Lock()
	measured.reportsPerSecond, measured.slowestBeat = float64(f.reports)/time.Since(began).Seconds(), f.slowest
	f.mu.Unlock()
	overview, err := f.Overview(ctx, client.OverviewQuery{}, client.Paging{})
	if sick := f.topologies / sickEvery; err == nil && (overview.Counts[client.Failing] != sick || overview.Counts[client.Healthy] != f.topologies-sick) {
		err = fmt.Errorf("the overview counts %v, and %d should be failing and the rest healthy", overview.Counts, sick)
	}
	return measured, err
}
