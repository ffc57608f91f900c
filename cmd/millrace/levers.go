package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/workers/pipeline"
)

const runningTarget = "TARGET is a file, or NAME[/SINK], of a running topology."

// pulling makes cmd a command that works a lever, and prints a line for each sink. It exits 3 if one is left undone.
func pulling(cmd *cobra.Command, pull func(context.Context, api.Client, api.Target) (api.Outcomes, error),
	describe func(pipeline.Outcome) string, undone func(pipeline.Outcome) bool,
) *cobra.Command {
	client, asJSON := clientFlags(cmd), jsonFlag(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, _, err := parseTarget(args[0])
		if err != nil {
			return err
		}
		answer, err := pull(cmd.Context(), *client, target)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(cmd, answer)
		default:
			printOutcomes(cmd, answer, describe)
		}
		if err == nil && slices.ContainsFunc(answer.Sinks, undone) {
			return errFinding
		}
		return err
	}
	return cmd
}

func printOutcomes(cmd *cobra.Command, answer api.Outcomes, describe func(pipeline.Outcome) string) {
	for _, outcome := range answer.Sinks {
		line := "left as it is, since " + outcome.Skipped
		if outcome.Skipped == "" {
			line = describe(outcome)
		}
		cmd.Printf("%s: %s\n", sinkIn(answer.Topology, outcome.Sink, outcome.Task), harmless(line))
	}
}

func isHeld(outcome pipeline.Outcome) bool { return outcome.Held != nil }

func newPause() *cobra.Command {
	return pulling(&cobra.Command{
		Use: "pause TARGET", Short: "Stop writing to sinks until `resume`, restarts included",
		Long: runningTarget + " It returns once the write under way has ended. Reading goes\non, and the sinks' output waits on disk.",
	}, func(ctx context.Context, levers api.Client, target api.Target) (api.Outcomes, error) {
		return levers.Pause(ctx, target)
	}, func(o pipeline.Outcome) string { return string(o.State) }, func(pipeline.Outcome) bool { return false })
}

func newResume() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume TARGET", Short: "Go on writing to paused sinks, or let a resync delete more than max_delete",
		Long: runningTarget + " Exits 3 if a resync still waits, or a sink has stopped.",
	}
	allow := cmd.Flags().Bool("allow-deletes", false, "let the resyncs that are now waiting delete all that their views lack")
	return pulling(cmd, func(ctx context.Context, levers api.Client, target api.Target) (api.Outcomes, error) {
		return levers.Resume(ctx, target, *allow)
	}, func(o pipeline.Outcome) string {
		switch {
		case o.Held != nil:
			return fmt.Sprintf("still waits, since its resync %s; add --allow-deletes to let it", o.Held)
		case o.State == status.Removed:
			return "stays removed; name it to bring it back"
		case o.State == status.Stopped:
			return "has stopped, and needs a restart; `millrace status` says why"
		}
		return "resumed"
	}, func(o pipeline.Outcome) bool { return isHeld(o) || o.State == status.Stopped })
}

func newResync() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resync TARGET", Short: "Copy the tables again, compare the sinks with their views, and write only the differences",
		Long: `TARGET is a file, or NAME[/SINK] of a running topology. One that has stopped, as at a lost position, is started again.
A file that no process runs is run from here for as long as it takes. Exits 3 if a sink is paused or has stopped, or if
its resync would delete more than max_delete, and so waits for ` + "`resume --allow-deletes`.",
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only count what would be written and deleted")
	options := app.RunOptions{Resources: app.Resources{Memory: defaultMemory}, OutboxLimit: defaultOutboxLimit}
	cmd.Flags().StringVar(&options.Dir, "state", defaultState, "folder for the state, if the topology is not running")
	cmd.Flags().BoolVar(&options.Resnapshot, "resnapshot", false, "first discard the topology's state, as run does with this flag; topics are then read again from their start")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "resnapshot")
	return pulling(cmd, func(ctx context.Context, levers api.Client, target api.Target) (api.Outcomes, error) {
		var outcomes api.Outcomes
		var err error
		if options.Resnapshot {
			outcomes, err = levers.Resnapshot(ctx, target)
		} else {
			outcomes, err = levers.Resync(ctx, target, *dryRun)
		}
		if !errors.Is(err, api.ErrNoProcess) {
			return outcomes, err
		}
		options.Files, options.Log = cmd.Flags().Args(), logOf(cmd)
		if _, isFile, _ := parseTarget(options.Files[0]); !isFile {
			return outcomes, fmt.Errorf("%w; or name the topology's file, to resync it from here", err)
		}
		return app.ResyncStopped(ctx, options, target, *dryRun)
	}, func(o pipeline.Outcome) string { return describeResync(o, *dryRun) }, func(o pipeline.Outcome) bool {
		return isHeld(o) || o.Skipped != "" && (o.State == status.Paused || o.State == status.Stopped)
	})
}

func describeResync(o pipeline.Outcome, dryRun bool) string {
	format := "had %s rows; wrote %s and deleted %s"
	if dryRun || o.Held != nil {
		format = "has %s rows; would write %s and delete %s"
	}
	line := fmt.Sprintf(format, humanize.Comma(o.Tally.Held), humanize.Comma(o.Tally.Written), humanize.Comma(o.Tally.Deleted))
	if o.Tally.Spared > 0 {
		line += fmt.Sprintf(", sparing %s that may come from records that a topic no longer has", humanize.Comma(o.Tally.Spared))
	}
	switch {
	case o.Held == nil:
		return line
	case dryRun:
		return line + ", which is over max_delete"
	}
	return line + ", which is over max_delete, so it waits for `millrace resume --allow-deletes`"
}
