package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/internal/app/demo"
)

func newDemo() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a live example on throwaway servers, or on embedded ones",
		Long: `Start MySQL and Redis in a temporary folder, load the ad-inventory example, and keep writing to it.
Show changes reaching Redis and Iceberg, verify both, show a live report, a rename and what the rules
find, and remove everything. Exits 3 if any key differs.
Unless mysqld and redis-server are both on PATH or in millrace's cache, it runs on imitations of Kafka
and Redis inside the process instead, with a feed of Debezium's events in MySQL's place.
With --console it applies six topologies in place of the tour, opens the console, and stays live until
Ctrl-C. A button there stops Redis, to show an alert and its diagnosis.`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	keepRunning := cmd.Flags().Bool("keep-running", false, "stay live until Ctrl-C, and print commands to try")
	withConsole := cmd.Flags().Bool("console", false, "show the console in place of the tour, and stay live until Ctrl-C")
	embedded := cmd.Flags().Bool("embedded", false, "use the embedded Kafka and Redis even if real servers are installed")
	address := cmd.Flags().String("listen", "", "address for the console, status and metrics (default: "+defaultAddress+" if free, else any free port)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := listenForDemo(*address)
		if err != nil {
			return app.Mistake(fmt.Errorf("%w; choose another address with --listen", err))
		}
		// A closed terminal or pipe would otherwise end the process before it has cleaned up.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
		defer stop()
		brokenPipes := make(chan os.Signal, 1)
		signal.Notify(brokenPipes, syscall.SIGPIPE)
		defer signal.Stop(brokenPipes)

		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
		slog.SetDefault(log)
		return demo.Run(ctx, demo.Options{
			Listener: listener, KeepRunning: *keepRunning, Embedded: *embedded, Memory: defaultMemory,
			Console: *withConsole, Open: func(url string) { openBrowser(cmd.OutOrStdout(), url) },
			Out: cmd.OutOrStdout(), Log: log, Command: runCommand, Judge: judgeVerdicts,
		})
	}
	return cmd
}

// openBrowser does so only for someone at a terminal on a desktop. If it fails, they have the address.
func openBrowser(out io.Writer, url string) {
	opener, desktop := "xdg-open", os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != ""
	if runtime.GOOS == "darwin" {
		opener, desktop = "open", os.Getenv("SSH_CONNECTION") == ""
	}
	if file, ok := out.(*os.File); !desktop || !ok || !term.IsTerminal(int(file.Fd())) {
		return
	}
	browser := exec.Command(opener, url)
	// Ctrl-C is for the demo, and must not close a browser that this has started.
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if browser.Start() == nil {
		go func() { _ = browser.Wait() }()
	}
}

func listenForDemo(address string) (net.Listener, error) {
	if address == "" {
		if listener, err := net.Listen("tcp", defaultAddress); err == nil {
			return listener, nil
		}
		address = "127.0.0.1:0"
	}
	local, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if local.IP != nil && !local.IP.IsLoopback() && !local.IP.IsUnspecified() {
		return nil, errors.New("the demo has no token, so it must be reachable on loopback")
	}
	return net.ListenTCP("tcp", local)
}

// runCommand takes no flag from the environment.
func runCommand(ctx context.Context, out io.Writer, args ...string) error {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(out)
	return root.ExecuteContext(ctx)
}

func judgeVerdicts(verdicts []api.Verdict, source string, out io.Writer) error {
	printer := new(cobra.Command)
	printer.SetOut(out)
	if printVerdicts(printer, verdicts, source); slices.ContainsFunc(verdicts, differs) {
		return errFinding
	}
	return nil
}
