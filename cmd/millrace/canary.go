package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"millrace/catalog/trials"
	"millrace/client"
	"millrace/internal/app"
	"millrace/internal/app/api"
)

// canaryRun is `apply --canary`. Its JSON has as much as was done.
type canaryRun struct {
	client.CanaryPlan
	Comparison *client.Comparison `json:"comparison,omitempty"`

	cmd     *cobra.Command
	catalog client.Catalog
	// quiet says that only the JSON is printed.
	quiet bool
}

// withCanary gives `apply` that way to run.
func withCanary(cmd *cobra.Command) *cobra.Command {
	flags, plain, watch := cmd.Flags(), cmd.RunE, span(trials.DefaultWatch)
	canary := flags.Bool("canary", false, "compare with the applied version, switch only on a match, and fall back if the new one fails")
	flags.Var(&watch, "watch", "how long a canary must run well")
	detach := flags.Bool("detach", false, "return once a canary is applied, and leave its probation to the catalog")
	c := compareFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		for _, name := range []string{"watch", "detach", "key", "ignore", "skip", "in-catalog"} {
			// A variable may be meant for another command.
			if !*canary && flags.Changed(name) && os.Getenv(variableOf(name)) == "" {
				return app.Mistake(fmt.Errorf("--%s goes with --canary; add that, or leave it out", name))
			}
		}
		if !*canary {
			return plain(cmd, args)
		}
		run := &canaryRun{cmd: cmd, quiet: flagOf(cmd, "json") == "true"}
		if run.catalog, err = (api.Client{Server: flagOf(cmd, "server"), Token: flagOf(cmd, "token")}).Catalog(); err != nil {
			return err
		}
		c.B = args[0]
		if err = run.apply(cmd.Context(), c, time.Duration(watch)); err == nil && run.Canary != nil && !*detach {
			err = run.follow(cmd.Context())
		}
		if run.quiet && (err == nil || errors.Is(err, errFinding)) {
			return errors.Join(err, printJSON(cmd, run))
		}
		return withHint(err)
	}
	return cmd
}

func flagOf(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }

func (r *canaryRun) say(format string, args ...any) {
	if !r.quiet {
		r.cmd.Println(harmless(fmt.Sprintf(format, args...)))
	}
}

func (r *canaryRun) apply(ctx context.Context, c *comparing, watch time.Duration) (err error) {
	application := client.Application{File: c.B, Consent: client.Consent{DryRun: true, Note: flagOf(r.cmd, "note")}}
	if application.Text, err = readStorable(c.B); err != nil {
		return err
	}
	if r.Plan, err = r.catalog.Apply(ctx, application); err != nil || len(r.Mistakes) > 0 {
		return cmp.Or(err, mistakesOf(r.Plan))
	}
	if len(r.Steps) == 0 {
		r.say("The catalog has all this already.")
		return nil
	}
	name, version, err := trials.Replaced(r.Plan, watch)
	if err != nil {
		return err
	}
	if !r.quiet {
		printPlan(r.cmd, r.Plan)
	}
	dryRun := flagOf(r.cmd, "dry-run") == "true"
	if !dryRun && flagOf(r.cmd, "yes") != "true" {
		if err := confirm(ctx, r.cmd); err != nil {
			return err
		}
	}
	c.A = fmt.Sprint(name, "@", version)
	r.cmd.PrintErrf("Running %s and %s into shadow sinks.\n", c.A, c.B)
	made, recording, err := c.run(ctx, r.catalog)
	if err := cmp.Or(err, recording); err != nil {
		return fmt.Errorf("%w\nNothing was applied", err)
	}
	if r.Comparison = &made; !r.quiet {
		printComparison(r.cmd, made)
	}
	if made.Verdict != client.Match {
		r.say("Nothing was applied. Name what is meant to change with --ignore COLUMN or --skip SINK.")
		return errFinding
	}
	if dryRun {
		return nil
	}
	application.DryRun, application.Expect = false, r.Digest
	if r.CanaryPlan, err = r.catalog.ApplyCanary(ctx, client.CanaryRequest{Application: application, Comparison: made.ID, WatchSeconds: watch.Seconds()}); err != nil || r.Canary == nil {
		return cmp.Or(err, mistakesOf(r.Plan))
	}
	r.say("Version %d is applied, and on probation for %s. The catalog falls back by itself, also if this command ends.", r.Canary.Version, watch)
	return nil
}

// follow outlasts a restart of the catalog.
func (r *canaryRun) follow(ctx context.Context) error {
	for last := ""; r.Canary.State == client.CanaryWatching; {
		select {
		case <-time.After(time.Second / 2):
		case <-ctx.Done():
			r.say("The probation goes on; `millrace catalog canaries %s` shows it.", r.Canary.Topology)
			return nil
		}
		news := "the catalog does not answer"
		if now, err := r.catalog.Canary(ctx, r.Canary.ID); isRefusal(err) {
			return err
		} else if err == nil {
			r.Canary, news = &now, cmp.Or(now.Reason, "it runs well")
		}
		if news != last && r.Canary.State == client.CanaryWatching && ctx.Err() == nil {
			r.cmd.PrintErrln("watching:", harmless(news))
		}
		last = news
	}
	switch c := r.Canary; c.State {
	case client.CanaryPassed:
		r.say("Version %d has passed: %s.", c.Version, c.Reason)
	case client.CanarySuperseded:
		r.say("The probation of version %d has ended, since %s.", c.Version, c.Reason)
	case client.CanaryUnproven:
		r.say("Version %d stays applied, but is unproven: %s.", c.Version, c.Reason)
	default:
		if r.say("Version %d has failed: %s.", c.Version, c.Reason); c.Error != "" {
			r.say("  %s", c.Error)
		}
		if c.State == client.CanaryFellBack {
			r.say("It fell back: version %d is version %d again.", c.Version+1, c.Version-1)
		}
		return errFinding
	}
	return nil
}

func newCanaries() *cobra.Command {
	return asking(&cobra.Command{Use: "canaries [NAME]", Short: "List the canaries of a topology, or all, and how each has fared", Args: cobra.MaximumNArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Canary, error) {
			return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.Canary], error) {
				return catalog.Canaries(ctx, append(args, "")[0], paging)
			})
		}, func(cmd *cobra.Command, all []client.Canary) {
			printTable(cmd, "TOPOLOGY\tVERSION\tAT\tBY\tSTATE\tWATCHED\tREASON", "There has been no canary.", all, func(c client.Canary) []any {
				return []any{c.Topology, c.Version, c.At, c.By, c.State, fmt.Sprintf("%.0fs of %.0fs", c.WatchedSeconds, c.WatchSeconds), c.Reason}
			})
		})
}
