// Package demo runs the ad-inventory example on throwaway or embedded servers, and narrates what happens.
package demo

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"millrace/catalog/console"
	"millrace/client"
	"millrace/internal/app"
	"millrace/internal/app/api"
)

const outboxLimit = 64 << 20

// Options is what `millrace demo` is told.
type Options struct {
	// Listener serves status and metrics, on loopback or on every address. Run closes it.
	Listener    net.Listener
	KeepRunning bool
	// Console sets the console up in place of the tour, gives its address to Open, and stays live.
	Console bool
	Open    func(url string)
	// Embedded does without real servers even where they are installed.
	Embedded bool
	Memory   int64
	Out      io.Writer
	Log      *slog.Logger
	// Command runs one of millrace's own.
	Command func(ctx context.Context, out io.Writer, args ...string) error
	// Judge ends as `verify` does, given verdicts on sinks that were compared with source.
	Judge func(verdicts []api.Verdict, source string, out io.Writer) error
}

// Run leaves no process and no file behind. It is no error if ctx ends first.
func Run(ctx context.Context, options Options) (err error) {
	defer func() { _ = options.Listener.Close() }() // api.Serve may have closed it.
	dir, err := os.MkdirTemp("", "millrace-demo-")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	say := narrator{out: options.Out, unheard: stop}

	err = runIn(ctx, dir, options, say)
	if ctx.Err() != nil {
		err = nil
	}
	if failure := os.RemoveAll(dir); failure != nil {
		return errors.Join(err, failure)
	}
	say.paragraph("Stopped the servers and removed %s.", dir)
	if err == nil && ctx.Err() == nil {
		say.line("Add --keep-running to leave it all live until Ctrl-C, with commands to try on it.")
		say.line("Or add --console to watch it in a browser, and see a fault diagnosed.")
	}
	return err
}

// setUp prefers real servers, and says so when it does without them.
func setUp(ctx context.Context, dir string, embedded bool, say narrator) (stage, error) {
	missing := missingServers()
	if !embedded && len(missing) == 0 {
		say.line("Starting a throwaway MySQL and Redis...")
		return startServers(ctx, dir)
	}
	say.line("Starting an embedded Kafka and Redis: in-memory imitations inside this process, not real servers.")
	if !embedded {
		say.line("There is no %s on PATH. With MySQL and Redis installed, the demo runs on those.", strings.Join(missing, " or "))
	}
	return startEmbedded(ctx, dir)
}

func runIn(ctx context.Context, dir string, options Options, say narrator) (err error) {
	stage, err := setUp(ctx, dir, options.Embedded, say)
	if err != nil {
		return err
	}
	defer stage.tearDown()
	visitors, err := startVisitors(ctx)
	if err != nil {
		return err
	}
	defer visitors.close()
	catalog, err := client.New(options.server(), client.Options{})
	if err != nil {
		return err
	}
	defer catalog.Close()
	teams := platform{Catalog: catalog.Catalog(), dir: dir, options: options, broker: visitors.broker()}
	if teams.inventory, err = applicable(stage.topology(), dir); err != nil {
		return err
	}
	var files []string
	if options.Console {
		ctx = console.WithDrill(ctx, &outage{stage: stage})
	} else {
		files = []string{filepath.Join(dir, "topology.yaml")}
		if err := os.WriteFile(files[0], []byte(stage.topology()), 0o600); err != nil {
			return err
		}
	}
	runner, err := app.NewRunner(ctx, app.RunOptions{
		Files: files, Address: options.server(), OutboxLimit: outboxLimit, Log: options.Log,
		Resources: app.Resources{Dir: filepath.Join(dir, "state"), Memory: options.Memory},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runner.Close()) }()

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	writes := &traffic{tidal: options.Console}
	group.Go(func() error { return writes.run(ctx, stage) })
	group.Go(func() error { return visitors.run(ctx) })
	group.Go(func() error { return runner.Run(ctx) })
	group.Go(func() error { return api.Serve(ctx, options.Listener, runner, "") })
	group.Go(func() error {
		if options.Console {
			return exhibit(ctx, teams, stage, say)
		}
		t := tour{narrator: say, stage: stage, topologyFile: files[0], runner: runner, traffic: writes, platform: teams, options: options}
		if err := t.give(ctx); err != nil {
			return err
		}
		if !options.KeepRunning {
			finish()
		}
		return nil
	})
	return group.Wait()
}

// run runs a command against the demo's process.
func (o Options) run(ctx context.Context, out io.Writer, args ...string) error {
	return o.Command(ctx, out, append(args, "--server", o.server())...)
}

// server is the URL that the status, wait and verify commands need.
func (o Options) server() string {
	address := o.Listener.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}
