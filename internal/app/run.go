package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"millrace/catalog"
	"millrace/client"
	"millrace/internal/vitals"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/workers/fleet"
	"millrace/workers/gateway"
	"millrace/workers/pipeline"
)

// RunOptions is what `millrace run` is told.
type RunOptions struct {
	// With no Files, it runs what is applied in its catalog: all of that, or Only these.
	Files, Only []string
	Resources
	OutboxLimit int64
	// Once catches up with the sources as they are at the start, and ends.
	Once       bool
	Resnapshot bool
	// Role, unless empty, is the only part of the topologies to run.
	Role string
	// Token may do everything. Exposed says that the process listens beyond loopback.
	Token   string
	Exposed bool
	// Catalog is the URL of one. Without it, a process that has no Role embeds one, with these Settings.
	Catalog, CatalogToken string
	Settings              catalog.Settings
	// Address is the URL at which the catalog reaches the process, if it listens.
	Address string
	Fleet   FleetOptions
	Log     *slog.Logger

	replayOnly bool
}

// Runner runs topologies in this process, and is the api.Backend that speaks for them.
type Runner struct {
	deadRoutes
	options RunOptions
	gateway *gateway.Gateway
	vitals  *vitals.Meter
	// link is nil without a catalog, own unless that is embedded, and follower unless its topologies are run.
	link     link
	own      *Catalog
	follower *follower
	// crew is nil outside a fleet.
	crew      *crew
	handovers sync.WaitGroup

	// changing is held to replace a slot, and shared to begin a request on one. mu guards the list alone.
	changing, mu sync.RWMutex
	slots        []*slot
	// life is that of the slots, and nil until they may be started. endings is signalled when one has ended.
	life    context.Context
	running sync.WaitGroup
	endings chan struct{}
}

// NewRunner reads the files, and connects to nothing but the catalog. Close must follow.
func NewRunner(ctx context.Context, options RunOptions) (*Runner, error) {
	r := &Runner{options: options, gateway: gateway.New(options.Token, options.Log), vitals: vitals.New(options.Dir, options.Memory)}
	r.deadRoutes, r.endings = r.findDeadLists, make(chan struct{}, 1)
	if isFleetRole(options.Role) {
		var err error
		if r.crew, err = openCrew(ctx, options); err != nil {
			return nil, err
		}
	}
	if err := r.join(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	if err := r.load(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// join finds the process's catalog.
func (r *Runner) join(ctx context.Context) error {
	o := r.options
	switch {
	case o.Catalog != "":
		remote, err := client.New(o.Catalog, client.Options{Token: o.CatalogToken, RetryFor: -1})
		if err != nil {
			return Mistake(fmt.Errorf("--catalog: %w", err))
		}
		r.link = remembering{remote.Catalog(), o.Catalog, o.Dir, o.Log}
	case o.Role == "" && (!o.Once || HasCatalog(o.Dir)):
		// On a full disk, the catalog needs room to say so.
		folders, _ := os.ReadDir(o.Dir)
		for _, folder := range folders {
			pipeline.MakeRoom(stateDir(o.Dir, folder.Name()))
		}
		own, err := OpenCatalog(ctx, CatalogOptions{Settings: o.Settings, Dir: o.Dir, Token: o.Token, Log: o.Log})
		if err != nil && len(o.Files) > 0 {
			o.Log.Warn("running without the catalog, and so without the console and alerts", "error", err)
			return nil
		}
		if err != nil {
			return err
		}
		r.own, r.link = own, catalog.Own{Catalog: own.Catalog}
	}
	return nil
}

// load makes the slots that are the process's for life.
func (r *Runner) load(ctx context.Context) error {
	o := r.options
	if len(o.Files) == 0 && r.link == nil {
		return Mistake(errors.New("there is nothing to run; name a file, or with --catalog a catalog in which topologies are applied"))
	}
	var sources []topology.Source
	for _, file := range o.Files {
		source, err := ReadSource(ctx, file, r.link)
		if err != nil {
			return err
		}
		sources = append(sources, source)
	}
	if len(o.Files) == 0 || r.own != nil && !o.Once {
		r.follower = &follower{Runner: r}
	}
	if len(o.Files) == 0 {
		// An outage may pass, and a token that is refused will not.
		err := r.follower.fetch(ctx)
		if err != nil && o.Once || web.IsRefusal(err) {
			return fmt.Errorf("the catalog, asked with --catalog-token: %w", err)
		}
	}
	if r.follower != nil && o.Once {
		for _, d := range r.follower.wanted() {
			sources = append(sources, sourceOf(d.Bundle))
		}
		r.follower = nil
	}
	for _, source := range sources {
		name, err := source.Name()
		if err != nil {
			_, mistakes := source.Parse(os.LookupEnv)
			return Mistake(cmp.Or(mistakes, err))
		}
		if other, _ := r.slot(name); other != nil {
			return Mistake(fmt.Errorf("%s and %s are both named %s; give each topology its own name", other.source.File, source.File, name))
		}
		s := r.newSlot(duty{Task: fleet.Task{ID: name}, Bundle: client.Bundle{Name: name}}, source, len(sources))
		s.first, r.slots = true, append(r.slots, s)
		if err := r.prepare(s); err != nil {
			return err
		}
	}
	return nil
}

// Run returns once ctx has ended, or its files' topologies have all stopped and no applied one is left.
// What stops leaves the rest running, but a file that cannot start ends it all.
func (r *Runner) Run(ctx context.Context) (err error) {
	defer r.report(ctx)()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if r.crew != nil {
		leave := r.crew.join(ctx, stop)
		defer func() { err = errors.Join(err, leave()) }()
	}
	r.changing.Lock()
	r.life = ctx
	for _, s := range r.slots {
		r.start(s)
	}
	idle := len(r.slots) == 0 && r.follower == nil
	r.changing.Unlock()
	var following sync.WaitGroup
	if r.follower != nil {
		following.Go(func() { r.follower.run(ctx) })
	}
	for !idle && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-r.endings:
			idle = r.over()
		}
	}
	// No slot is started once its life has ended, but one may be about to be.
	r.changing.Lock()
	stop()
	r.changing.Unlock()
	following.Wait()
	r.running.Wait()
	r.handovers.Wait()
	var errs []error
	r.eachSlot(func(s *slot) {
		if s.duty.digest == "" {
			errs = append(errs, s.outcome)
		}
	})
	return errors.Join(errs...)
}

// farewellTime is how long an ending process tries to tell the catalog, and that to send its alerts.
const farewellTime = 5 * time.Second

// workerName outlasts a restart.
func workerName(address string) string {
	host, _ := os.Hostname()
	name := cmp.Or(host, "localhost")
	if parsed, err := url.Parse(address); err == nil && parsed.Port() != "" {
		name += ":" + parsed.Port()
	}
	return name
}

// report keeps the catalog informed, and an embedded one at work, until its result is called.
func (r *Runner) report(ctx context.Context) (finish func()) {
	if r.link == nil || r.options.replayOnly {
		return func() {}
	}
	worker := client.Worker{Name: workerName(r.options.Address), Address: r.options.Address, Role: r.options.Role, StartedAt: time.Now()}
	if r.crew != nil {
		worker.Zone, worker.MemoryBytes = r.crew.Zone, r.options.Memory
	}
	h := &heart{runner: r, worker: worker, every: time.Second, sent: map[string]string{}, farewells: map[string]farewell{}, complaints: map[string]string{}}
	ctx = context.WithoutCancel(ctx)
	running, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { h.run(running) })
	if r.own != nil && !r.options.Once {
		helpers.Go(func() { r.own.Run(running) })
	}
	return func() {
		stop()
		helpers.Wait()
		ctx, cancel := context.WithTimeout(ctx, farewellTime)
		defer cancel()
		if h.beat(ctx, true); r.own != nil {
			if err := r.own.Flush(ctx); err != nil {
				r.options.Log.Warn("the catalog could not send all that was due", "error", err)
			}
		}
	}
}

// Close releases the topologies' state and connectors. Run must have returned, and no request may be under way.
func (r *Runner) Close() (err error) {
	for _, s := range r.slots {
		err = errors.Join(err, s.close())
	}
	if r.own != nil {
		err = errors.Join(err, r.own.Close())
	}
	if r.crew != nil {
		err = errors.Join(err, r.crew.close())
	}
	return err
}

// eachSlot visits them while none can be closed.
func (r *Runner) eachSlot(visit func(*slot)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, s := range r.slots {
		visit(s)
	}
}

// replace takes one slot out of the list and adds another. Either may be nil.
func (r *Runner) replace(old, next *slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots = slices.DeleteFunc(r.slots, func(s *slot) bool { return s == old }); next != nil {
		r.slots = append(r.slots, next)
		// The files' come first, in their order.
		slices.SortStableFunc(r.slots, func(a, b *slot) int {
			if a.duty.digest == "" || b.duty.digest == "" {
				return len(a.duty.digest) - len(b.duty.digest)
			}
			return strings.Compare(a.id, b.id)
		})
	}
}
