// Command millrace keeps SQL views and search indexes exact and fresh.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/internal/app"
	"millrace/internal/web"
	"millrace/workers/dead"
)

// Exit codes.
const (
	exitFailure = 1
	exitMistake = 2
	exitFinding = 3
)

// errFinding ends a command that has already printed the differences or ill health that it found.
var errFinding = errors.New("see above")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root, parsed := newRoot(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := flagsFromEnvironment(cmd.Flags())
		parsed = err == nil
		return err
	}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFinding):
		return exitFinding
	case !parsed:
		if root.PrintErrln(err); !cmd.HasSubCommands() {
			root.PrintErrln("Usage:", cmd.UseLine())
		}
		root.PrintErrf("See `%s --help`.\n", cmd.CommandPath())
		return exitMistake
	}
	root.PrintErrln(err)
	if app.IsMistake(err) || errors.As(err, new(dead.SelectionError)) || isRefusal(err) {
		return exitMistake
	}
	return exitFailure
}

// isRefusal reports whether a server has found fault with what it was asked.
func isRefusal(err error) bool {
	return web.IsRefusal(err) && web.StatusOf(err) != http.StatusFailedDependency
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "millrace",
		Short: "Keep SQL views and search indexes exact and fresh",
		Long: `Keep SQL views over MySQL, Kafka and HBase exact and fresh in Redis, Iceberg, Elasticsearch, HBase
and Kafka, and keep HBase tables searchable.

Every flag has a variable: --state is MILLRACE_STATE. Exit codes: 0 fine; 1 a failure while
running; 2 a wrong file, flag or server setting; 3 differences found, or unhealthy.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newDemo(), newInit(), newCheck(), newPlan(), newTest(), newSchema(), newRun(), newStatus(), newWait(), newVerify(),
		newDead(), newWorker(), newThreads(), newCreate(), newDrop(), newLoad(), newQuery(), newCopy(), newReport(), newExport(), newVersion(),
		newCatalog(), newApply(), newRollback(), newPromote(), newDiagnose(), newAlerts(), newPause(), newResume(), newResync(), newRemoval(),
		newRetire(), newRestore(), newRetired(),
		newAlias(), newRename(), newCompare(),
	)
	root.AddCommand(newRules(), newFindings(), newResources(), newBoard())
	return root
}

func variableOf(flag string) string {
	return "MILLRACE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if value := os.Getenv(variableOf(flag.Name)); value != "" && !flag.Changed {
			if invalid := flags.Set(flag.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variableOf(flag.Name), invalid))
			}
		}
	})
	return err
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, for scripts")
}

func printJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func logOf(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}
