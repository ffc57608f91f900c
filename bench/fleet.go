package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"millrace/internal/servers"
)

// The parts of a fleet's run.
const (
	partShards   = "shards"
	partIdle     = "idle"
	partTakeover = "takeover"
)

// fleet is real servers, a catalog and a capture worker. Each part hires its own pipeline workers.
type fleet struct {
	settings
	dir, catalog string
	shop         *shop
	redis        *redisOutput
	broker       *servers.Kafka
	members      []*contender
	// figures is Markdown, and missed has the targets that were.
	figures strings.Builder
	missed  error
}

const fleetConnections = `version: 1
connections:
  shop: {type: mysql, url: "mysql://millrace:${SHOP_PASSWORD}@%s/shop"}
  cache: {type: redis, url: "redis://%s/0"}
  bus:
    type: kafka
    brokers: [%q]
    tables: {clicks: {columns: {slot: int, visitor: bigint, cost: "decimal(12,2)", at: datetime(3), page: varchar(80)}}}
`

func runFleet(ctx context.Context, s settings) (err error) {
	f := &fleet{settings: s}
	if f.dir, err = os.MkdirTemp("", "millrace-fleet-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	if err := f.open(ctx); err != nil {
		return err
	}
	fmt.Fprintf(&f.figures, "%d cores, %s/%s. Every result was checked.\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	parts := map[string]func(context.Context) error{partShards: f.measureShards, partIdle: f.measureIdle, partTakeover: f.measureTakeover}
	for i := 0; i < len(s.fleetParts) && err == nil; i++ {
		err = parts[s.fleetParts[i]](ctx)
	}
	fmt.Print(f.figures.String())
	return errors.Join(err, f.missed)
}

func (f *fleet) open(ctx context.Context) error {
	mysqld, err := servers.MySQLServer.Find()
	if err != nil {
		return err
	}
	log.Printf("filling MySQL with %d orders, in %s", f.orders, f.dir)
	if f.shop, err = openShop(ctx, mysqld, filepath.Join(f.dir, "mysql"), f.orders); err != nil {
		return err
	}
	if f.redis, err = openRedis(ctx, filepath.Join(f.dir, "redis"), f.shop); err != nil {
		return err
	}
	options := servers.KafkaOptions{Dir: filepath.Join(f.dir, "kafka")}
	if err = os.Mkdir(options.Dir, 0o700); err == nil {
		f.broker, err = servers.StartKafka(ctx, options)
	}
	if err != nil {
		return err
	}
	if _, f.catalog, err = f.start("catalog", "catalog", "serve"); err != nil {
		return err
	}
	if err := poll(ctx, func() (bool, error) { return f.ask(ctx, "catalog", "connections") == nil, nil }); err != nil {
		return err
	}
	if _, _, err := f.start("capture", "worker", "capture", "--catalog", f.catalog, "--kafka", f.broker.Addr); err != nil {
		return err
	}
	return f.apply(ctx, fmt.Sprintf(fleetConnections, f.shop.server.Addr, f.redis.server.Addr, f.broker.Addr))
}

func (f *fleet) close() error {
	for _, member := range f.members {
		member.process.Kill()
	}
	if f.broker != nil {
		f.broker.Kill()
	}
	if f.redis != nil {
		f.redis.close()
	}
	if f.shop != nil {
		f.shop.close()
	}
	if f.keep {
		return nil
	}
	return os.RemoveAll(f.dir)
}

func (f *fleet) command(args ...string) *exec.Cmd {
	cmd := exec.Command(f.millrace, args...)
	cmd.Env = append(os.Environ(), "SHOP_PASSWORD=millrace")
	return cmd
}

func (f *fleet) start(name string, args ...string) (_ *contender, url string, _ error) {
	addr, err := servers.FreeAddr()
	c := &contender{name: name, dir: filepath.Join(f.dir, name)}
	if err = errors.Join(err, os.Mkdir(c.dir, 0o700)); err == nil {
		err = c.start(f.command(append(args, "--listen", addr, "--state", c.dir)...))
	}
	if err != nil {
		return nil, "", err
	}
	f.members = append(f.members, c)
	return c, "http://" + addr, nil
}

// hire returns once so many more pipeline workers are in the group.
func (f *fleet) hire(ctx context.Context, zone string, count int, flags ...string) (workers []*contender, _ error) {
	for range count {
		name := fmt.Sprint(zone, "-", len(f.members))
		args := []string{"worker", "pipeline", "--catalog", f.catalog, "--kafka", f.broker.Addr, "--checkpoints", filepath.Join(f.dir, "checkpoints"), "--zone", zone}
		worker, url, err := f.start(name, append(append(args, flags...), strings.Fields(strings.ReplaceAll(f.millraceArgs, "{run}", name))...)...)
		if err == nil {
			err = poll(ctx, func() (bool, error) { return isReady(ctx, url), nil })
		}
		if workers = append(workers, worker); err != nil {
			return nil, err
		}
	}
	return workers, nil
}

func dismiss(workers []*contender) (err error) {
	for _, worker := range workers {
		err = errors.Join(err, worker.stop())
	}
	return err
}

func (f *fleet) ask(ctx context.Context, args ...string) error {
	return servers.RunLogged(ctx, f.command(append(args, "--server", f.catalog)...), filepath.Join(f.dir, "command.log"))
}

func (f *fleet) apply(ctx context.Context, text string) error {
	file := filepath.Join(f.dir, topologyFile)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	return f.ask(ctx, "apply", file, "--yes")
}

// keeping is a topology of one view in Redis.
func keeping(name string, shards int, view, keyColumn string) string {
	return fmt.Sprintf("version: 1\nname: %s\nshards: %d\nmemory: 256MiB\nviews: {v: %q}\nsinks: {kept: {from: v, to: cache, key: \"%[1]s:{%[4]s}\"}}\n", name, shards, view, keyColumn)
}

func (f *fleet) want(met bool, format string, args ...any) {
	if !met {
		f.missed = errors.Join(f.missed, fmt.Errorf("missed the target: "+format, args...))
	}
}

func isReady(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/readyz", nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
