package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/app"
	"millrace/internal/app/api"
)

const (
	defaultAddress     = "127.0.0.1:7420"
	defaultState       = ".millrace"
	defaultOutboxLimit = 1 << 30
	defaultMemory      = 256 << 20

	outboxLimitHelp = "undelivered output kept for a sink; past it, the sink is resynced instead, or its topics pause"
)

// byteSize is a flag such as 512MiB.
type byteSize int64

func (b *byteSize) Type() string   { return "size" }
func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64/4 {
		return errors.New("write a size such as 512MiB or 2GiB")
	}
	*b = byteSize(size)
	return nil
}

type runFlags struct {
	app.RunOptions
	listen, cpuProfile string
}

func newRun() *cobra.Command {
	f := &runFlags{RunOptions: app.RunOptions{OutboxLimit: defaultOutboxLimit}}
	cmd := &cobra.Command{
		Use:   "run [FILE...]",
		Short: "Run everything in the files, in one process",
		Long: `Copy the tables, load the sinks, and keep them up to date; build the indexes, and serve the gateway. A
later run goes on from the state folder. SIGTERM or Ctrl-C delivers what has been read, and exits 0.
SIGHUP reads the files again; one that has a mistake goes on as it was.

It embeds a catalog, with the console, and also runs whatever is applied there. With --catalog it reports to
that one instead, and runs its topologies if it is given no file.`,
	}
	f.bind(cmd)
	flags := cmd.Flags()
	bindSettings(cmd, &f.Settings)
	flags.BoolVar(&f.Once, "once", false, "catch up with the sources as they are at the start, commit every sink, and exit")
	flags.BoolVar(&f.Resnapshot, "resnapshot", false, "copy the tables again, then write only the differences to the sinks")
	flags.Var((*byteSize)(&f.OutboxLimit), "outbox-limit", outboxLimitHelp)
	return cmd
}

func newWorker() *cobra.Command {
	cmd := group("worker", "Run one role of topologies, in as many processes as it needs")
	for role, does := range map[string]string{
		app.IndexRole:   "Index HBase rows, sharing each index's keys with the other workers of its group",
		app.GatewayRole: "Serve the HBase tables and the policies",
	} {
		f := &runFlags{RunOptions: app.RunOptions{Role: role}}
		one := &cobra.Command{Use: role + " [FILE...]", Short: does, Long: "With no file, it takes its work from --catalog. On disk it keeps only that catalog's last answer."}
		f.bind(one)
		cmd.AddCommand(one)
	}
	cmd.AddCommand(newPipelineWorker(), newCaptureWorker())
	return cmd
}

// bind makes cmd a command that runs files.
func (f *runFlags) bind(cmd *cobra.Command) {
	f.Memory = cmp.Or(f.Memory, defaultMemory)
	cmd.ValidArgsFunction = completeFiles
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		f.Files = files
		return f.run(cmd)
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", defaultAddress, "address for the console, the API, the gateway and metrics")
	flags.StringVar(&f.Dir, "state", defaultState, "folder for the state")
	flags.StringVar(&f.Catalog, "catalog", "", "URL of the catalog to report to, and to take connections from")
	flags.StringVar(&f.CatalogToken, "catalog-token", "", "an editor's token of that catalog's")
	flags.StringVar(&f.Address, "advertise", "", "URL at which that catalog reaches this process (default: the --listen address)")
	flags.StringSliceVar(&f.Only, "only", nil, "run only these of the applied topologies")
	flags.StringVar(&f.Token, "token", "", "token that may do everything, and that the other commands must give; without one they work only on loopback")
	flags.Var((*byteSize)(&f.Memory), "memory", "memory budget of the process")
	flags.StringVar(&f.cpuProfile, "cpu-profile", "", "write a CPU profile to this file on exit")
}

func (f runFlags) run(cmd *cobra.Command) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	stopLimiting, err := limitMemory(f.Memory)
	if err != nil {
		return err
	}
	defer stopLimiting()
	if f.Dir, err = filepath.Abs(f.Dir); err != nil {
		return err
	}
	if f.cpuProfile != "" {
		profile, failure := os.Create(f.cpuProfile)
		if failure != nil {
			return app.Mistake(failure)
		}
		defer func() { err = errors.Join(err, profile.Close()) }()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	display := newProgress(cmd.ErrOrStderr())
	f.Log = slog.New(slog.NewTextHandler(display, nil))
	slog.SetDefault(f.Log)
	if err := checkURLs(map[string]string{"advertise": f.Address, "public-url": f.Settings.PublicURL, "openlineage": f.Settings.OpenLineageURL}); err != nil {
		return err
	}
	if address, err := net.ResolveTCPAddr("tcp", f.listen); err == nil {
		f.Exposed = !address.IP.IsLoopback()
	}
	// A batch run needs no port unless it is given one, so several can run side by side.
	var listener net.Listener
	if !f.Once || cmd.Flags().Changed("listen") {
		if listener, err = listen(cmd, f.listen); err != nil {
			return err
		}
		defer func() { _ = listener.Close() }() // Serving may have closed it.
		f.Address = cmp.Or(strings.TrimRight(f.Address, "/"), urlOf(listener, f.Catalog != ""))
		f.Settings.PublicURL = cmp.Or(f.Settings.PublicURL, urlOf(listener, true))
	}
	runner, err := app.NewRunner(cmd.Context(), f.RunOptions)
	if err != nil {
		return err
	}

	background, stopBackground := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer stopBackground()
	var helpers sync.WaitGroup
	var serveErr error
	if listener != nil {
		f.Log.Info("listening", "address", "http://"+listener.Addr().String())
		helpers.Go(func() { serveErr = api.Serve(background, listener, runner, f.Token) })
	}
	if len(f.Files) == 0 && runner.Catalog() != nil && !f.Once {
		f.Log.Info("no file is named, so it runs what is applied; see the console, or `millrace apply`")
	}
	helpers.Go(func() { display.follow(background, runner.Reports, f.Log) })
	helpers.Go(func() { reloadOn(background, hangups, runner) })
	err = runner.Run(cmd.Context())
	stopBackground()
	helpers.Wait()
	return errors.Join(err, serveErr, runner.Close())
}

func reloadOn(ctx context.Context, hangups <-chan os.Signal, runner *app.Runner) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			runner.Reload(ctx)
		}
	}
}
