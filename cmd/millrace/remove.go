package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/workers/pipeline"
)

// removal is one run of `millrace remove`.
type removal struct {
	cmd                            *cobra.Command
	server                         *api.Client
	target                         api.Target
	state                          string
	withData, dryRun, sure, asJSON bool
}

func newRemoval() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove TARGET [SINK]", Short: "Remove a sink or a topology, with or without the sinks' data, after showing what goes",
		Long: `TARGET is a file, or NAME[/SINK] of a running topology. An applied topology is changed in the catalog. A file
is never edited: its running process leaves the sinks alone from then on, until they are taken out of it.`,
		Example: "millrace remove shop/cache --with-data\nmillrace remove shop.yaml cache --with-data --yes", Args: cobra.RangeArgs(1, 2),
	}
	r, flags := removal{cmd: cmd, server: clientFlags(cmd)}, cmd.Flags()
	flags.BoolVar(&r.withData, "with-data", false, "also delete the keys, tables, indexes and topics that the sinks own")
	flags.BoolVar(&r.sure, "yes", false, "remove without asking; needed with no terminal")
	flags.BoolVar(&r.dryRun, "dry-run", false, "only show what would go")
	flags.StringVar(&r.state, "state", defaultState, "folder for the state, if the topology is not running")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, isFile, err := parseTarget(args[0])
		switch {
		case err != nil:
			return err
		case len(args) > 1 && (target.Sink != "" || args[1] == ""):
			return app.Mistake(errors.New("name one sink, as NAME/SINK or after the file"))
		case len(args) > 1:
			target.Sink = args[1]
		}
		if r.target, r.asJSON = target, *asJSON; !isFile {
			return r.running(cmd.Context(), true)
		}
		reports, err := r.server.Status(cmd.Context())
		if err != nil && !errors.Is(err, api.ErrNoProcess) {
			return err
		}
		if slices.ContainsFunc(reports, func(report status.Report) bool { return report.Topology == target.Topology }) {
			return r.running(cmd.Context(), false)
		}
		return r.stopped(cmd.Context(), args[0])
	}
	return cmd
}

// agreed shows what would go, and reports whether to go on.
func (r *removal) agreed(ctx context.Context, places api.Outcomes, plan client.Plan) (bool, error) {
	if !r.asJSON {
		printPlan(r.cmd, plan)
		printOutcomes(r.cmd, places, func(o pipeline.Outcome) string {
			if r.withData {
				return "deletes " + o.Data + ", for good"
			}
			return "leaves " + o.Data
		})
	}
	switch {
	case r.dryRun && r.asJSON:
		return false, printJSON(r.cmd, places)
	case r.dryRun || r.sure:
		return !r.dryRun, nil
	}
	err := confirm(ctx, r.cmd)
	return err == nil, err
}

func (r *removal) done(outcomes api.Outcomes, advice string) error {
	if r.asJSON {
		return printJSON(r.cmd, outcomes)
	}
	r.cmd.Println("Done." + advice)
	return nil
}

// running removes through the process. The data goes before the definition, without which no one would know of it.
func (r *removal) running(ctx context.Context, named bool) (err error) {
	places := api.Outcomes{Topology: r.target.Topology, Applied: true, Sinks: []pipeline.Outcome{}}
	withdraw, err := r.withdrawal(ctx)
	if err != nil {
		return err
	}
	// With no data to delete, an applied topology needs no worker.
	asksWorker := withdraw == nil || r.withData || !named
	if asksWorker {
		if places, err = r.server.Remove(ctx, r.target, api.Removal{DryRun: true}); err != nil {
			return err
		}
	}
	var plan client.Plan
	if withdraw != nil && places.Applied {
		if plan, err = withdraw(client.Consent{DryRun: true}); err != nil || len(plan.Mistakes) > 0 {
			return cmp.Or(err, mistakesOf(plan))
		}
		asksWorker = r.withData
	}
	shown := plan
	if r.withData {
		// The catalog's account of the effects says that the data stays.
		shown.Steps = slices.Clone(plan.Steps)
		for i := range shown.Steps {
			shown.Steps[i].Effects = nil
		}
	}
	if agreed, err := r.agreed(ctx, places, shown); !agreed {
		return err
	}
	if asksWorker {
		if places, err = r.server.Remove(ctx, r.target, api.Removal{WithData: r.withData}); err != nil {
			return err
		}
	}
	if len(plan.Steps) == 0 {
		return r.done(places, fmt.Sprintf(" Now take it out of the topology's definition. Until then, `millrace resume %s` brings it back.", r.target))
	}
	if plan, err = withdraw(client.Consent{Expect: plan.Digest}); err != nil || len(plan.Mistakes) > 0 {
		return cmp.Or(err, mistakesOf(plan))
	}
	return r.done(places, "")
}

// withdrawal returns the change that takes the target out of the catalog, or nil if that has no entry for it.
func (r *removal) withdrawal(ctx context.Context) (change, error) {
	catalog, err := r.server.Catalog()
	if err != nil {
		return nil, err
	}
	name := r.target.Topology
	applied, err := catalog.Definition(ctx, client.KindTopology, name, 0)
	if web.StatusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, withHint(err)
	}
	if r.target.Sink == "" {
		return func(consent client.Consent) (client.Plan, error) {
			return catalog.Remove(ctx, client.KindTopology, name, consent)
		}, nil
	}
	file := client.KindTopology + "/" + name
	doc, err := topology.ReadDocument(file, []byte(applied.Text))
	if err != nil {
		return nil, err
	}
	switch sinks := doc.Entries("sinks"); {
	case sinks[r.target.Sink] == "":
		return nil, nil
	case len(sinks)+len(doc.Entries("reports"))+len(doc.Entries("indexes"))+len(doc.Entries("policies")) == 1:
		return nil, app.Mistake(fmt.Errorf("%s is all that %s has; remove the topology, with `millrace remove %[2]s`", r.target.Sink, name))
	}
	return applying(ctx, catalog, file, doc.WithoutSink(r.target.Sink)), nil
}

// stopped removes from here, for a file that no process runs.
func (r *removal) stopped(ctx context.Context, file string) (err error) {
	job, err := prepare(r.cmd, file, r.server)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Close()) }()
	dir, err := filepath.Abs(r.state)
	if err := cmp.Or(err, job.CheckTarget(r.target)); err != nil {
		return err
	}
	places := api.Outcomes{Topology: r.target.Topology, Sinks: job.Places(r.target)}
	if !r.asJSON && r.withData && r.target.Sink == "" {
		r.cmd.Printf("%s: deletes its state folder, %s\n", r.target, filepath.Join(dir, r.target.Topology))
	}
	r.sure = r.sure || !r.withData
	if agreed, err := r.agreed(ctx, places, client.Plan{}); !agreed {
		return err
	}
	if r.withData {
		if err := job.Erase(ctx, r.target, dir); err != nil {
			return err
		}
	}
	return r.done(places, fmt.Sprintf(" It is not running; a later run of %s writes every sink that the file still has.", file))
}
