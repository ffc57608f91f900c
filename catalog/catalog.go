// Package catalog puts the catalog's parts together. It describes and observes: no pipeline's data flows
// through it, and workers go on without it.
package catalog

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/alert"
	"millrace/catalog/aliases"
	"millrace/catalog/api"
	"millrace/catalog/console"
	"millrace/catalog/copies"
	"millrace/catalog/datasets"
	"millrace/catalog/discover"
	"millrace/catalog/health"
	"millrace/catalog/icebergrest"
	"millrace/catalog/merge"
	"millrace/catalog/registry"
	"millrace/catalog/retire"
	"millrace/catalog/store"
	"millrace/catalog/trials"
	"millrace/client"
	"millrace/topology"
)

// Servers is all that the catalog asks of the servers behind connections.
type Servers interface {
	discover.Servers
	retire.Servers
	Warehouse(c *topology.Connection) icebergrest.Warehouse
	// TableShape names and locates one of a warehouse's tables.
	TableShape(c *topology.Connection, table icebergrest.Table) client.Shape
}

// Settings are what a user chooses. All may be left out.
type Settings struct {
	// PublicURL is where people reach the console, for links in alerts.
	PublicURL string
	// OpenLineageURL gets an event for each run of a topology.
	OpenLineageURL string
	DiscoverEvery  time.Duration
	PatrolEvery    time.Duration
}

// Options are a catalog's parts.
type Options struct {
	Settings
	DB      *store.DB
	Servers Servers
	// Comparer is nil for a catalog that makes no comparisons itself.
	Comparer trials.Comparer
	// Token, unless empty, is an admin's.
	Token string
	Log   *slog.Logger
	// Lookup and Now are the process's environment and the wall clock, unless they are set.
	Lookup func(string) (string, bool)
	Now    func() time.Time
}

// Catalog serves the API, the console and the Iceberg endpoint.
type Catalog struct {
	*api.API
	options          Options
	console, iceberg http.Handler
	runs             chan health.Run
}

// New returns one that does nothing by itself until Run.
func New(options Options) *Catalog {
	if options.Lookup == nil {
		options.Lookup = os.LookupEnv
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	c, db := &Catalog{options: options, runs: make(chan health.Run, maxUnsentRuns)}, options.DB
	services := api.Services{Access: access.New(db, options.Token), Datasets: datasets.New(db), Log: options.Log}
	services.Alerts = &alert.Service{DB: db, Now: options.Now, Lookup: options.Lookup, PublicURL: options.PublicURL, Log: options.Log}
	services.Health = &health.Service{DB: db, Alerts: services.Alerts, Now: options.Now, OnRun: c.queueRun}
	services.Registry = &registry.Service{DB: db, Health: services.Health, Planner: options.Servers, Lookup: options.Lookup}
	services.Discovery = &discover.Service{
		DB: db, Datasets: services.Datasets, Servers: options.Servers, Lookup: options.Lookup, Every: cmp.Or(options.DiscoverEvery, discover.DefaultEvery), Log: options.Log,
	}
	services.Copies = &copies.Service{DB: db, Now: options.Now}
	services.Aliases = &aliases.Service{DB: db, Registry: services.Registry, Discovery: services.Discovery, Now: options.Now}
	addRules(&services, options)
	addRetiring(&services, options)
	services.Trials = &trials.Service{DB: db, Registry: services.Registry, Health: services.Health, Comparer: options.Comparer, Now: options.Now}
	services.Merges = &merge.Service{DB: db, Registry: services.Registry, Access: services.Access}
	c.API = api.New(services)
	c.console, c.iceberg = console.New(c.API), icebergrest.New(warehouses{c})
	return c
}

// ServeHTTP implements http.Handler.
func (c *Catalog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case console.Serves(r):
		c.console.ServeHTTP(w, r)
	case strings.HasPrefix(r.URL.Path+"/", "/iceberg/"):
		c.iceberg.ServeHTTP(w, r)
	default:
		c.API.ServeHTTP(w, r)
	}
}

// discoverers is how many connections are listed at once, so that a slow one holds up no other.
const discoverers = 4

// Run watches workers, sends alerts and discovers datasets until ctx ends.
func (c *Catalog) Run(ctx context.Context) {
	var chores sync.WaitGroup
	repeat := func(what string, pause time.Duration, chore func(context.Context) error) {
		chores.Go(func() {
			for failing := false; ; {
				err := chore(ctx)
				if err != nil && !failing && ctx.Err() == nil {
					c.Log.Warn("the catalog cannot "+what+"; retrying", "error", err)
				}
				select {
				case <-time.After(pause):
					failing = err != nil
				case <-ctx.Done():
					return
				}
			}
		})
	}
	repeat("watch workers", time.Second, c.Health.Watch)
	repeat("send alerts", time.Second, c.Alerts.Deliver)
	for range discoverers {
		repeat("discover datasets", time.Second, c.Discovery.Due)
	}
	repeat("patrol", time.Second, c.Rules.Due)
	repeat("watch canaries", time.Second, c.Trials.Watch)
	repeat("drop old comparisons", time.Hour, c.Trials.Prune)
	// One long deletion holds no other retirement up.
	for range 2 {
		repeat("see to retirements", time.Second, c.Retiring.Due)
	}
	repeat("tell of findings", time.Second, c.Findings.Deliver)
	repeat("drop old findings", time.Hour, c.Findings.Prune)
	repeat("drop old alerts", time.Hour, c.Alerts.Prune)
	repeat("drop old workers", time.Hour, c.Health.PruneWorkers)
	repeat("send lineage", 5*time.Second, c.lineageSender())
	chores.Wait()
}

// Flush sends what is due, for a process that is about to end. Run must have returned.
func (c *Catalog) Flush(ctx context.Context) error {
	return cmp.Or(c.Alerts.Deliver(ctx), c.Findings.Deliver(ctx), c.lineageSender()(ctx))
}

// Ready returns an error unless the database answers.
func (c *Catalog) Ready(ctx context.Context) error {
	_, err := c.options.DB.Read(ctx).Scan("SELECT 1 FROM catalog", nil, new(int))
	return err
}

// Own is the catalog as the workers of its own process call it. It has the methods of client.Catalog that they need.
type Own struct{ *Catalog }

// Report takes a heartbeat.
func (o Own) Report(ctx context.Context, beat client.Heartbeat) (client.Receipt, error) {
	return o.Health.Receive(ctx, access.Root, beat)
}

// Resolve returns registered connections.
func (o Own) Resolve(ctx context.Context, needs client.Needs) (client.Bundle, error) {
	return o.Registry.Resolve(ctx, access.Root, needs)
}

// Assignments returns the applied topologies.
func (o Own) Assignments(ctx context.Context, revision string) (client.Assignments, error) {
	return o.Registry.Assignments(ctx, access.Root, revision)
}

// Redeem uses a ticket up.
func (o Own) Redeem(ctx context.Context, ticket client.Ticket) error {
	return o.Access.Redeem(ctx, ticket)
}
