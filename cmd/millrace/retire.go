package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/catalog/retire"
	"millrace/client"
	"millrace/internal/app"
)

// retiring asks the catalog for a plan, or with consent carries it out.
type retiring func(client.Consent) (client.RetirementPlan, error)

// agreeing is changing, for a plan about retirements.
func agreeing(cmd *cobra.Command, prepare func(context.Context, client.Catalog, []string) (retiring, error), before, after func(*cobra.Command, client.Retirement)) *cobra.Command {
	flags := cmd.Flags()
	sure := flags.Bool("yes", false, "carry the plan out without asking; needed with no terminal")
	dryRun := flags.Bool("dry-run", false, "only show the plan")
	note := flags.String("note", "", "a reason, kept in the audit log")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (plan client.RetirementPlan, _ error) {
		do, err := prepare(ctx, catalog, args)
		if err == nil {
			plan, err = do(client.Consent{DryRun: true, Note: *note})
		}
		if err != nil {
			return plan, err
		}
		if asJSON, _ := flags.GetBool("json"); !asJSON {
			printRetirementPlan(cmd, plan, before)
		}
		if !*dryRun && len(plan.Retirements) > 0 {
			if !*sure {
				err = confirm(ctx, cmd)
			}
			if err == nil {
				plan, err = do(client.Consent{Expect: plan.Digest, Note: *note})
			}
		}
		if err == nil && len(plan.Refused) > 0 {
			err = errFinding
		}
		return plan, err
	}, func(cmd *cobra.Command, plan client.RetirementPlan) {
		for i := 0; i < len(plan.Retirements) && plan.Applied; i++ {
			after(cmd, plan.Retirements[i])
		}
	})
}

func printRetirementPlan(cmd *cobra.Command, plan client.RetirementPlan, each func(*cobra.Command, client.Retirement)) {
	for _, r := range plan.Retirements {
		each(cmd, r)
		cmd.Println()
	}
	printPlan(cmd, client.Plan{Steps: plan.Steps, Warnings: plan.Warnings})
	for _, refusal := range plan.Refused {
		if refusal.Forcible {
			refusal.Reason += "; --force overrules that"
		}
		cmd.Println(harmless("refused: " + refusal.Dataset + ": " + refusal.Reason))
	}
}

func namesIn(r client.Retirement) string {
	var names []string
	for _, d := range r.Datasets {
		names = append(names, d.Name)
	}
	return harmless(strings.Join(names, ", "))
}

func bytesOf(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func spellSavings(s client.Savings) string {
	text := fmt.Sprintf("%s and %s cores", bytesOf(s.Bytes), humanize.FtoaWithDigits(s.Cores, 4))
	if s.Currency != "" {
		text += fmt.Sprintf(", or %.2f %s a month", s.Monthly, s.Currency)
	}
	return text
}

// printFate says what becomes of a retirement's data and jobs.
func printFate(cmd *cobra.Command, r client.Retirement) {
	for _, d := range r.Datasets {
		fate := fmt.Sprintf("%s is to be deleted after %s", bytesOf(d.Bytes), moment(r.DeleteAt))
		switch {
		case d.Deleted:
			fate = strings.TrimSuffix(bytesOf(d.Bytes)+" has been deleted; left in place: "+d.Left, "; left in place: ")
		case d.Stays != "":
			fate = "its data stays, since " + d.Stays
		case r.State == client.Restored:
			fate = "nothing was deleted"
		}
		cmd.Println(harmless("  " + d.Name + ": " + fate))
	}
	for _, job := range r.Jobs {
		if job.Withdrawn {
			cmd.Printf("  withdraws the topology %s\n", job.Topology)
		} else {
			cmd.Printf("  takes %s out of the topology %s\n", harmless(strings.ReplaceAll(strings.Join(job.Outputs, ", "), ":", " ")), job.Topology)
		}
	}
	if r.State != client.Restored {
		cmd.Println("  saves " + spellSavings(r.Savings))
	}
}

func newRetire() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retire [DATASET...]", Short: "Stop the jobs that feed some datasets, and delete their data after a grace period",
		Long:    "It shows the plan first. Until the grace period ends, `millrace restore` undoes it. Only data that millrace\nwrote is deleted. If some datasets are refused, the others are retired, and it exits 3.",
		Example: "millrace retire lake.ads.old_inventory\nmillrace retire --found-by idle-table --team ads --grace 30d", ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags, grace := cmd.Flags(), retire.DefaultGrace
	flags.Var((*span)(&grace), "grace", "how long it can be undone; under a day takes an admin")
	force := flags.Bool("force", false, "go on in spite of readers, and of other engines' jobs")
	rule := flags.String("found-by", "", "also retire the datasets that have an open finding of this rule")
	team := flags.String("team", "", "take only this team's findings")
	return agreeing(cmd, func(ctx context.Context, catalog client.Catalog, names []string) (retiring, error) {
		if *rule != "" {
			findings, err := everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.RuleFinding], error) {
				return catalog.Findings(ctx, client.FindingQuery{Rule: *rule, Kind: client.KindDataset, Team: *team, State: client.FindingOpen}, paging)
			})
			if err != nil {
				return nil, err
			}
			for _, finding := range findings {
				names = append(names, finding.Resource)
			}
		}
		if len(names) == 0 || grace < time.Second {
			return nil, app.Mistake(errors.New("name a dataset, or with --found-by a rule that has open findings, and leave a --grace of at least a second"))
		}
		return func(consent client.Consent) (client.RetirementPlan, error) {
			return catalog.Retire(ctx, client.Retiring{Datasets: names, GraceSeconds: int64(grace / time.Second), Force: *force, Consent: consent})
		}, nil
	}, func(cmd *cobra.Command, r client.Retirement) {
		cmd.Println("retire " + namesIn(r))
		printFate(cmd, r)
	}, func(cmd *cobra.Command, r client.Retirement) {
		cmd.Printf("Retired %s. Until %s, `millrace restore %d` undoes that.\n", namesIn(r), moment(r.DeleteAt), r.ID)
	})
}

const retirementHelp = "Name the retirement by its number, or by one of its datasets."

// findRetirement returns the one of a number, or the latest of a dataset.
func findRetirement(ctx context.Context, catalog client.Catalog, name string) (int64, error) {
	if id, err := strconv.ParseInt(name, 10, 64); err == nil {
		return id, nil
	}
	if usage, err := catalog.Usage(ctx, name); err == nil && usage.Retirement != 0 {
		return usage.Retirement, nil
	}
	all, err := retirements(ctx, catalog, client.RetirementQuery{})
	for _, r := range all {
		if slices.ContainsFunc(r.Datasets, func(d client.RetiredDataset) bool { return d.Name == name }) {
			return r.ID, nil
		}
	}
	return 0, cmp.Or(err, app.Mistake(fmt.Errorf("%q has not been retired; see `millrace retired list`", name)))
}

func newRestore() *cobra.Command {
	return agreeing(&cobra.Command{
		Use: "restore RETIREMENT", Short: "Undo a retirement, and bring its jobs back, after showing the plan", Long: retirementHelp, Args: cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, catalog client.Catalog, args []string) (retiring, error) {
		id, err := findRetirement(ctx, catalog, args[0])
		return func(consent client.Consent) (client.RetirementPlan, error) { return catalog.Restore(ctx, id, consent) }, err
	}, func(cmd *cobra.Command, r client.Retirement) {
		cmd.Println("restore " + namesIn(r))
	}, func(cmd *cobra.Command, r client.Retirement) {
		if cmd.Println("Restored " + namesIn(r) + "."); len(r.Jobs) > 0 {
			cmd.Printf("`millrace wait %s` returns once it has caught up.\n", r.Jobs[0].Topology)
		}
	})
}
