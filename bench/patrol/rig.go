package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"millrace/catalog"
	"millrace/catalog/catalogtest"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/topology"
)

// rig is a real catalog on loopback, and an admin's client of it. Its chores do not run, so it sends nothing.
type rig struct {
	client.Catalog
	server  *httptest.Server
	servers *standIns
	// behind is how far its clock is from the wall's.
	behind atomic.Int64
}

// standIns are the servers behind the connections. The planner reads all tables of those that it knows, so it is told only of sources.
type standIns struct {
	catalogtest.Servers
	listing *catalogtest.Servers
}

func (s *standIns) Discover(ctx context.Context, c *topology.Connection) ([]client.Shape, error) {
	return s.listing.Discover(ctx, c)
}

func newRig(db *store.DB) (*rig, error) {
	r := &rig{servers: &standIns{}}
	r.server = httptest.NewServer(catalog.New(catalog.Options{DB: db, Servers: r.servers, Now: r.now, Log: slog.Default()}))
	made, err := client.New(r.server.URL, client.Options{HTTPClient: r.server.Client(), RetryFor: -1})
	if err != nil {
		r.server.Close()
		return nil, err
	}
	r.Catalog = made.Catalog()
	return r, nil
}

func (r *rig) now() time.Time { return time.Now().Add(-time.Duration(r.behind.Load())) }

// fill lives through a world's history.
func (r *rig) fill(ctx context.Context, w *world) error {
	events := slices.Concat(w.events, []event{
		{history, w.setUp}, {listAt, w.list(false)}, {lastListing, w.list(true)},
		{0, func(ctx context.Context, r *rig) error {
			return r.importLog(ctx, w.ago(history), w.end, w.reads, w.covers...)
		}},
	})
	for _, b := range slices.SortedFunc(maps.Keys(w.pulses), func(a, b beat) int { return cmp.Or(cmp.Compare(a.ago, b.ago), cmp.Compare(a.worker, b.worker)) }) {
		events = append(events, event{b.ago, func(ctx context.Context, r *rig) error {
			return r.beat(ctx, b.worker, w.ago(b.started), w.pulses[b]...)
		}})
	}
	w.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(b.ago, a.ago) })
	for _, e := range events {
		// Setting the clock for each event keeps the history the same however slow the machine is.
		r.behind.Store(int64(time.Since(w.ago(e.ago))))
		if err := e.do(ctx, r); err != nil {
			return fmt.Errorf("%v before the patrol: %w", e.ago, err)
		}
	}
	r.servers.listing = nil
	return nil
}

// setUp registers the teams, the connections and the people.
func (w *world) setUp(ctx context.Context, r *rig) (err error) {
	for _, name := range w.teams {
		place := client.Notify{Type: topology.Webhook, URL: r.server.URL + "/never-sent"}
		err = cmp.Or(err, errOf(r.PutTeam(ctx, client.Team{Name: name, Notify: []client.Notify{place}})))
	}
	for _, name := range slices.Sorted(maps.Keys(w.connections)) {
		if err = cmp.Or(err, r.apply(ctx, w.connections[name])); !slices.Contains([]string{lake, pond, vault, cache, sessions, down}, name) {
			r.servers.Set(name, shapesOf(w.tables[name], true)...)
		}
	}
	return cmp.Or(err, errOf(r.Push(ctx, client.KindPerson, client.Push{Resources: w.people})), r.SetEndpointOnly(ctx, vault, true))
}

func shapesOf(tables []*table, late bool) (shapes []client.Shape) {
	for _, t := range tables {
		if late || !t.late {
			shapes = append(shapes, t.Shape)
		}
	}
	return shapes
}

// list has every connection that answers discovered.
func (w *world) list(late bool) func(context.Context, *rig) error {
	return func(ctx context.Context, r *rig) error {
		for _, name := range slices.Sorted(maps.Keys(w.tables)) {
			r.servers.listing = &catalogtest.Servers{}
			for _, host := range []string{name, name + ".invalid"} {
				r.servers.listing.Set(host, shapesOf(w.tables[name], late)...)
			}
			if connection, err := r.Discover(ctx, name); err != nil || connection.Error != "" {
				return cmp.Or(err, errors.New(connection.Error))
			}
		}
		return nil
	}
}

func (r *rig) apply(ctx context.Context, text string) error {
	plan, err := r.Apply(ctx, client.Application{Text: text})
	if err == nil && !plan.Applied {
		err = fmt.Errorf("not applied: %+v, in\n%s", plan.Mistakes, text)
	}
	return err
}

func (r *rig) beat(ctx context.Context, worker string, started time.Time, pulses ...client.Pulse) error {
	receipt, err := r.Report(ctx, client.Heartbeat{Worker: client.Worker{Name: worker, StartedAt: started}, EverySeconds: beatSeconds, Topologies: pulses})
	if err == nil && len(receipt.Refused)+len(receipt.WantFlows) > 0 {
		err = fmt.Errorf("a heartbeat was not taken whole: %+v", receipt)
	}
	return err
}

func (r *rig) importLog(ctx context.Context, from, to time.Time, lines []string, covers ...string) error {
	imported, err := r.ImportLogs(ctx, client.LogImport{Covers: covers, From: from, To: to}, func(yield func(client.LogFile, error) bool) {
		yield(client.LogFile{Name: "reads.csv", Content: strings.NewReader("time,path,reader\n" + strings.Join(lines, ""))}, nil)
	})
	if err == nil && imported.Unmatched > 0 {
		err = fmt.Errorf("%d logged reads are of no dataset", imported.Unmatched)
	}
	return err
}

func (r *rig) load(ctx context.Context, t *table) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.server.URL+"/iceberg/v1/"+t.Connection+"/namespaces/n/tables/"+t.Table, nil)
	if err != nil {
		return err
	}
	response, err := r.server.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("loading %s: %s", t.name(), body)
	}
	return err
}
