// Command cluster runs a fleet as local processes on loopback, with the example ad-fleet, until it is interrupted.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (err error) {
	if len(args) != 1 {
		return errors.New("usage: cluster PATH_OF_MILLRACE")
	}
	program, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "millrace-cluster-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	fmt.Println("Starting MySQL, Kafka and Redis...")
	stores, err := startStores(ctx, dir)
	if err != nil {
		return err
	}
	defer stores.kill()

	fmt.Printf("Starting a catalog, %d capture workers and %d pipeline workers...\n", captureWorkers, pipelineWorkers)
	f := &fleet{program: program, dir: dir}
	defer f.kill()
	if err := f.start(ctx, stores.kafka.Addr); err != nil {
		return err
	}

	fmt.Println("Applying examples/ad-fleet, and waiting for its first load...")
	if err := f.loadExample(ctx, stores); err != nil {
		return err
	}
	invite(f, stores)

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return stores.keepWriting(ctx) })
	for _, m := range f.members {
		running.Go(func() error { return m.keepRunning(ctx) })
	}
	return running.Wait()
}
