package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"millrace/client"
	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/topology"
)

// change asks the catalog for a plan, or with consent carries it out.
type change func(client.Consent) (client.Plan, error)

// changing makes cmd a command that shows a plan, and carries it out once that is agreed to.
func changing(cmd *cobra.Command, prepare func(ctx context.Context, catalog client.Catalog, args []string) (change, error)) *cobra.Command {
	flags := cmd.Flags()
	sure := flags.Bool("yes", false, "carry the plan out without asking; needed with no terminal")
	dryRun := flags.Bool("dry-run", false, "only show the plan")
	note := flags.String("note", "", "a reason, kept with the version")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (plan client.Plan, _ error) {
		do, err := prepare(ctx, catalog, args)
		if err != nil {
			return plan, err
		}
		if plan, err = do(client.Consent{DryRun: true, Note: *note}); err != nil || len(plan.Mistakes) > 0 {
			return plan, cmp.Or(err, mistakesOf(plan))
		}
		if asJSON, _ := flags.GetBool("json"); !asJSON {
			printPlan(cmd, plan)
		}
		if *dryRun || len(plan.Steps) == 0 {
			return plan, nil
		}
		if !*sure {
			if err := confirm(ctx, cmd); err != nil {
				return plan, err
			}
		}
		plan, err = do(client.Consent{Expect: plan.Digest, Note: *note})
		return plan, cmp.Or(err, mistakesOf(plan))
	}, func(cmd *cobra.Command, plan client.Plan) {
		switch {
		case plan.Applied:
			cmd.Println("Done.")
		case len(plan.Steps) == 0:
			cmd.Println("The catalog has all this already.")
		}
	})
}

func mistakesOf(plan client.Plan) error {
	var problems topology.Problems
	for _, m := range plan.Mistakes {
		problems.Add(topology.Pos{File: m.File, Line: m.Line, Column: m.Column}, "%s", m.Message)
	}
	return problems.Err()
}

func confirm(ctx context.Context, cmd *cobra.Command) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return app.Mistake(errors.New("nothing was changed, since there is no terminal to ask at; add --yes to carry the plan out"))
	}
	cmd.PrintErr("Carry this out? [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}

func printPlan(cmd *cobra.Command, plan client.Plan) {
	for _, step := range plan.Steps {
		cmd.Printf("%s %s %s (version %d)\n", step.Action, step.Kind, step.Name, step.Version)
		if step.Action != client.Remove {
			for line := range strings.Lines(harmless(step.Diff)) {
				cmd.Print("    " + line)
			}
		}
		for _, effect := range step.Effects {
			cmd.Println("  " + harmless(effect))
		}
		cmd.Println()
	}
	printRemarks(cmd, nil, plan.Warnings)
	printAdvice(cmd, plan.Advice)
}

func applying(ctx context.Context, catalog client.Catalog, file, text string) change {
	return func(consent client.Consent) (client.Plan, error) {
		return catalog.Apply(ctx, client.Application{Text: text, File: file, Consent: consent})
	}
}

func newApply() *cobra.Command {
	cmd := changing(&cobra.Command{
		Use: "apply FILE", Short: "Store a file's connections, topology and policies in the catalog, after showing the plan",
		Long: "Each gets a new version if it has changed. Workers that run the catalog's topologies take the change up\nwithin seconds. The file may have no secret and no relative path.",
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, catalog client.Catalog, args []string) (change, error) {
		text, err := readStorable(args[0])
		return applying(ctx, catalog, args[0], text), err
	})
	cmd.ValidArgsFunction = completeFiles
	return withCanary(cmd)
}

const definitionHelp = "NAME is a topology's, or connection/NAME, or policy/TOPOLOGY.POLICY."

func parseDefinition(text string) (kind, name string) {
	if kind, name, found := strings.Cut(text, "/"); found {
		return kind, name
	}
	return client.KindTopology, text
}

func newRollback() *cobra.Command {
	cmd := &cobra.Command{Use: "rollback NAME", Short: "Apply an earlier version again, after showing the plan", Long: definitionHelp, Args: cobra.ExactArgs(1)}
	to := cmd.Flags().Uint("to-version", 0, "the version to go back to (default: the one before the current one)")
	return changing(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (change, error) {
		kind, name := parseDefinition(args[0])
		return func(consent client.Consent) (client.Plan, error) {
			return catalog.RollBack(ctx, kind, name, client.Rollback{Version: int(*to), Consent: consent})
		}, nil
	})
}

func newRemove() *cobra.Command {
	return changing(&cobra.Command{
		Use: "remove NAME", Short: "Withdraw a definition, after showing the plan", Long: definitionHelp + " No data is deleted, and\n`rollback` brings it back.", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, catalog client.Catalog, args []string) (change, error) {
		kind, name := parseDefinition(args[0])
		return func(consent client.Consent) (client.Plan, error) { return catalog.Remove(ctx, kind, name, consent) }, nil
	})
}

func newPromote() *cobra.Command {
	cmd := &cobra.Command{
		Use: "promote NAME --from URL", Short: "Copy a topology from a test catalog to the one at --server, after showing the plan",
		Long:    "Its connections are not copied: each catalog has its own under the same names.",
		Example: "millrace promote ad-inventory --from http://test:7420 --server http://production:7420", Args: cobra.ExactArgs(1),
	}
	var from api.Client
	cmd.Flags().StringVar(&from.Server, "from", "", "URL of the catalog to copy from")
	cmd.Flags().StringVar(&from.Token, "from-token", "", "a token of that catalog's")
	number := cmd.Flags().Uint("from-version", 0, "the version to copy (default: the current one)")
	return changing(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (change, error) {
		test, err := from.Catalog()
		if err != nil {
			return nil, app.Mistake(errors.New("name the catalog to copy from, as in --from http://test:7420"))
		}
		tested, err := test.Definition(ctx, client.KindTopology, args[0], int(*number))
		if err == nil && tested.Removed {
			err = app.Mistake(fmt.Errorf("version %d is a removal; name another", tested.Version))
		}
		if err != nil {
			return nil, fmt.Errorf("--from: %w", err)
		}
		apply := applying(ctx, catalog, client.KindTopology+"/"+args[0], tested.Text)
		return func(consent client.Consent) (client.Plan, error) {
			consent.Note = cmp.Or(consent.Note, fmt.Sprintf("promoted from version %d at %s", tested.Version, from.Server))
			return apply(consent)
		}, nil
	})
}

func newHistory() *cobra.Command {
	return asking(&cobra.Command{Use: "history NAME", Short: "List a definition's versions", Long: definitionHelp, Args: cobra.ExactArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Definition, error) {
			kind, name := parseDefinition(args[0])
			return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.Definition], error) {
				return catalog.Versions(ctx, kind, name, paging)
			})
		}, func(cmd *cobra.Command, versions []client.Definition) {
			printTable(cmd, "VERSION\tAT\tBY\tNOTE", "", versions, func(d client.Definition) []any {
				if d.Removed {
					d.Note = "(removed) " + d.Note
				}
				return []any{d.Version, d.At, d.Author, d.Note}
			})
		})
}

func newGet() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Print a definition's YAML", Long: definitionHelp, Args: cobra.ExactArgs(1)}
	number := cmd.Flags().Uint("at-version", 0, "the version to print (default: the current one)")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.Definition, error) {
		kind, name := parseDefinition(args[0])
		return catalog.Definition(ctx, kind, name, int(*number))
	}, func(cmd *cobra.Command, d client.Definition) {
		if d.Kind == client.KindConnection && !d.Removed {
			d.Text = topology.ConnectionFile(d.Name, d.Text)
		}
		cmd.Print(d.Text)
	})
}
