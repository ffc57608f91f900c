package app

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"millrace/client"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/group"
	"millrace/connectors/kafka/journal"
	"millrace/connectors/mysql"
	"millrace/internal/app/api"
	"millrace/topology"
	"millrace/workers/fleet"
)

// The roles whose tasks a group hands out.
const (
	PipelineRole = client.PipelineRole
	CaptureRole  = client.CaptureRole
)

// FleetOptions is what a worker of those roles is told.
type FleetOptions struct {
	// Name starts those of the fleet's topics, groups and checkpoints.
	Name, Zone     string
	Kafka          kafka.Config
	SessionTimeout time.Duration
	// Checkpoints is a folder or a URL.
	Checkpoints     string
	CheckpointEvery time.Duration
}

// openingsAtOnce keeps a worker that is given hundreds of tasks from taking all of a server's connections.
const openingsAtOnce = 4

// crew is what the tasks of one worker of a fleet share.
type crew struct {
	FleetOptions
	worker  string
	group   *group.Group
	member  *fleet.Member
	catalog api.Client
	// shelf is nil in a capture worker.
	shelf    *fleet.Shelf
	openings chan struct{}

	mu sync.Mutex
	// commons has an entry for each MySQL server's address.
	commons map[string]*mysql.Commons
}

func isFleetRole(role string) bool { return role == PipelineRole || role == CaptureRole }

func openCrew(ctx context.Context, o RunOptions) (_ *crew, err error) {
	c := &crew{
		FleetOptions: o.Fleet, worker: workerName(o.Address), catalog: api.Client{Server: o.Catalog, Token: o.CatalogToken},
		openings: make(chan struct{}, openingsAtOnce), commons: map[string]*mysql.Commons{},
	}
	if err := c.check(o); err != nil {
		return nil, Mistake(err)
	}
	if c.group, err = group.Open(c.Kafka, c.Name+"."+o.Role, c.SessionTimeout); err != nil {
		return nil, err
	}
	c.member = fleet.NewMember(c.group, c.worker, c.Zone, o.Memory, o.Log)
	if o.Role == PipelineRole {
		if c.shelf, err = fleet.OpenShelf(ctx, c.Checkpoints, c.Name); err != nil {
			c.group.Close()
			return nil, Mistake(fmt.Errorf("--checkpoints: %w", err))
		}
	}
	return c, nil
}

func (c *crew) check(o RunOptions) error {
	errs := []error{topology.CheckName(c.Name, "fleet")}
	if c.Zone != "" {
		errs = append(errs, topology.CheckName(c.Zone, "zone"))
	}
	if o.Catalog == "" {
		errs = append(errs, errors.New("a fleet's worker takes its work from a catalog; give its URL with --catalog"))
	}
	if len(c.Kafka.Brokers) == 0 {
		errs = append(errs, errors.New("a fleet's workers share their work out through Kafka; give some brokers with --kafka HOST:PORT"))
	}
	if o.Role == PipelineRole && c.Checkpoints == "" {
		errs = append(errs, errors.New("a task's state must outlast its worker; give a shared folder or an s3:// URL with --checkpoints"))
	}
	if o.Role == PipelineRole && c.CheckpointEvery <= 0 {
		errs = append(errs, errors.New("--checkpoint-every must be above 0, as in 30s"))
	}
	return errors.Join(errs...)
}

// join keeps the worker in its group until leave, so that no task moves before its last checkpoint. If it cannot, it calls stop.
func (c *crew) join(ctx context.Context, stop func()) (leave func() error) {
	staying, cancel := context.WithCancel(context.WithoutCancel(ctx))
	outcome := make(chan error, 1)
	go func() {
		outcome <- c.member.Run(staying)
		stop()
	}()
	return func() error {
		cancel()
		return <-outcome
	}
}

func (c *crew) close() (err error) {
	for _, commons := range c.commons {
		err = errors.Join(err, commons.Close())
	}
	if c.group.Close(); c.shelf != nil {
		err = errors.Join(err, c.shelf.Close())
	}
	return err
}

var notInName = regexp.MustCompile(`[^\w-]+`)

// serverName spells an address as a topology's name may be.
func serverName(address string) string {
	const longest = 50
	name := notInName.ReplaceAllString(address, "-")
	if len(name) > longest {
		name = name[:longest-9] + "-" + digestOf(address)[:8]
	}
	return name
}

func (c *crew) binlogOf(address string) journal.Config {
	return journal.Config{Cluster: c.Kafka, Topic: c.Name + ".binlog." + serverName(address), Partitions: 1}
}

func (c *crew) exchangePrefix(topology string) string { return c.Name + ".exchange." + topology + "." }

// commonsOf returns nil outside a fleet.
func (c *crew) commonsOf(address string) (*mysql.Commons, error) {
	if c == nil {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.commons[address] == nil {
		shared, err := journal.OpenShared(c.binlogOf(address))
		if err != nil {
			return nil, err
		}
		c.commons[address] = mysql.NewCommons(shared)
	}
	return c.commons[address], nil
}

// inTurn runs a task's opening, or part of it, once few others do.
func (c *crew) inTurn(ctx context.Context, open func() error) error {
	if c == nil {
		return open()
	}
	select {
	case c.openings <- struct{}{}:
		defer func() { <-c.openings }()
		return open()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Collectors implements api.Backend.
func (r *Runner) Collectors() []prometheus.Collector {
	if r.crew == nil {
		return nil
	}
	gauge := func(name, help string, read func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "millrace_fleet_" + name, Help: help}, read)
	}
	sum := func(of func(*slot) float64) func() float64 {
		return func() (total float64) {
			r.eachSlot(func(s *slot) { total += of(s) })
			return total
		}
	}
	return []prometheus.Collector{
		gauge("tasks", "Tasks that the worker has.", sum(func(*slot) float64 { return 1 })),
		gauge("reserved_bytes", "The part of the worker's memory that its tasks have reserved.", sum(func(s *slot) float64 { return float64(s.duty.Memory) })),
		gauge("unplaced_tasks", "Tasks that no worker has. It is 0 on all but the group's leader.", func() float64 {
			return float64(len(r.crew.member.Unplaced()))
		}),
	}
}
