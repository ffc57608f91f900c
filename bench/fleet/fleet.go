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

	"github.com/redis/go-redis/v9"

	"millrace/bench/internal/meter"
	"millrace/bench/internal/shop"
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
	shop         *shop.Shop
	redis        *servers.Server
	cache        *redis.Client
	broker       *servers.Kafka
	members      []*meter.Process
	// figures is Markdown, and missed has the targets that were.
	figures strings.Builder
	missed  error
}

// Shards have a Redis database of their own, or their search for strays would pass over the single worker's keys.
const fleetConnections = `version: 1
connections:
  shop: {type: mysql, url: "mysql://millrace:${SHOP_PASSWORD}@%s/shop"}
  cache: {type: redis, url: "redis://%s/0"}
  sharded: {type: redis, url: "redis://%[2]s/1"}
  bus:
    type: kafka
    brokers: [%q]
    tables: {clicks: {columns: {slot: int, visitor: bigint, cost: "decimal(12,2)", at: datetime(3), page: varchar(80)}}}
`

func run(ctx context.Context, s settings) (err error) {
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
	for i := 0; i < len(s.parts) && err == nil; i++ {
		err = parts[s.parts[i]](ctx)
	}
	fmt.Print(f.figures.String())
	return errors.Join(err, f.missed)
}

func (f *fleet) open(ctx context.Context) (err error) {
	log.Printf("filling MySQL with %d orders, in %s", f.orders, f.dir)
	if f.shop, err = shop.Open(ctx, "", filepath.Join(f.dir, "mysql"), shop.Stock{Orders: f.orders}); err != nil {
		return err
	}
	if f.redis, err = servers.StartRedis(ctx, servers.RedisOptions{Dir: f.dir}); err != nil {
		return err
	}
	f.cache = redis.NewClient(&redis.Options{Addr: f.redis.Addr, ReadTimeout: meter.Deadline})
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
	if err := meter.Poll(ctx, func() (bool, error) { return f.ask(ctx, "catalog", "connections") == nil, nil }); err != nil {
		return err
	}
	if _, _, err := f.start("capture", "worker", "capture", "--catalog", f.catalog, "--kafka", f.broker.Addr); err != nil {
		return err
	}
	return f.apply(ctx, fmt.Sprintf(fleetConnections, f.shop.Server.Addr, f.redis.Addr, f.broker.Addr))
}

func (f *fleet) close() error {
	for _, member := range f.members {
		member.Kill()
	}
	if f.broker != nil {
		f.broker.Kill()
	}
	if f.redis != nil {
		f.cache.Close()
		f.redis.Kill()
	}
	if f.shop != nil {
		f.shop.Close()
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

func (f *fleet) start(name string, args ...string) (c *meter.Process, url string, _ error) {
	addr, err := servers.FreeAddr()
	dir := filepath.Join(f.dir, name)
	if err = errors.Join(err, os.Mkdir(dir, 0o700)); err == nil {
		c, err = meter.Start(f.command(append(args, "--listen", addr, "--state", dir)...), dir)
	}
	if err != nil {
		return nil, "", err
	}
	f.members = append(f.members, c)
	return c, "http://" + addr, nil
}

// hire returns once so many more pipeline workers are in the group.
func (f *fleet) hire(ctx context.Context, zone string, count int, flags ...string) (workers []*meter.Process, _ error) {
	for range count {
		name := fmt.Sprint(zone, "-", len(f.members))
		args := []string{"worker", "pipeline", "--catalog", f.catalog, "--kafka", f.broker.Addr, "--checkpoints", filepath.Join(f.dir, "checkpoints"), "--zone", zone}
		worker, url, err := f.start(name, append(append(args, flags...), strings.Fields(strings.ReplaceAll(f.millraceArgs, "{run}", name))...)...)
		if err == nil {
			err = meter.Poll(ctx, func() (bool, error) { return isReady(ctx, url), nil })
		}
		if workers = append(workers, worker); err != nil {
			return nil, err
		}
	}
	return workers, nil
}

func dismiss(workers []*meter.Process) (err error) {
	for _, worker := range workers {
		err = errors.Join(err, worker.End())
	}
	return err
}

func (f *fleet) ask(ctx context.Context, args ...string) error {
	return servers.RunLogged(ctx, f.command(append(args, "--server", f.catalog)...), filepath.Join(f.dir, "command.log"))
}

func (f *fleet) apply(ctx context.Context, text string) error {
	file := filepath.Join(f.dir, "bench.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	return f.ask(ctx, "apply", file, "--yes")
}

// keeping is a topology of one view in Redis.
func keeping(name string, shards int, view, keyColumn string) string {
	to := "cache"
	if shards > 1 {
		to = "sharded"
	}
	return fmt.Sprintf("version: 1\nname: %s\nshards: %d\nmemory: 256MiB\nviews: {v: %q}\nsinks: {kept: {from: v, to: %s, key: \"%[1]s:{%[5]s}\"}}\n", name, shards, view, to, keyColumn)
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
