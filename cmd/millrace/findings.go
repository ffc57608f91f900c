package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
)

func newFindings() *cobra.Command {
	cmd := &cobra.Command{Use: "findings [RESOURCE]", Short: "List, read or dispute what the rules have found", Long: "It lists all that are not resolved, the newest first.", Args: cobra.MaximumNArgs(1)}
	var q client.FindingQuery
	flags := cmd.Flags()
	flags.StringVar(&q.Rule, "rule", "", "only that rule's")
	flags.StringVar(&q.Team, "team", "", "only that team's")
	flags.StringVar(&q.Kind, "kind", "", "only those on that kind of resource")
	flags.StringVar(&q.State, "show", "", "only those that are open, disputed, waived, unknown or resolved")
	asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) ([]client.RuleFinding, error) {
		q.Resource = strings.Join(args, "")
		return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.RuleFinding], error) {
			return catalog.Findings(ctx, q, paging)
		})
	}, func(cmd *cobra.Command, all []client.RuleFinding) {
		printTable(cmd, "ID\tRULE\tSEVERITY\tRESOURCE\tOWNER\tSTATE\tSUMMARY", "There is no such finding.", all, func(f client.RuleFinding) []any {
			return []any{f.ID, f.Rule, f.Severity, f.Kind + " " + f.Resource, cmp.Or(f.Owner, "-"), f.State, f.Summary}
		})
	})
	dispute := &cobra.Command{Use: "dispute ID --reason TEXT", Short: "Say why a finding of your team's is wrong", Long: "It counts against the team until an admin waives it."}
	reason := dispute.Flags().String("reason", "", "why it is wrong")
	cmd.AddCommand(onFinding(&cobra.Command{Use: "show ID", Short: "Print a finding with its evidence"}, client.Catalog.Finding),
		onFinding(dispute, func(catalog client.Catalog, ctx context.Context, id int64) (client.RuleFinding, error) {
			return catalog.Dispute(ctx, id, *reason)
		}),
		newRuling("waive ID", "Agree with a dispute, so that the finding no longer counts", true), newRuling("uphold ID", "Turn a dispute down, so that the finding is open again", false))
	return cmd
}

func onFinding(cmd *cobra.Command, ask func(client.Catalog, context.Context, int64) (client.RuleFinding, error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.RuleFinding, error) {
		id, err := strconv.ParseInt(args[0], 10, 64)
		if err != nil {
			return client.RuleFinding{}, app.Mistake(fmt.Errorf("%q is not an ID; `millrace findings` lists them", args[0]))
		}
		return ask(catalog, ctx, id)
	}, printRuleFinding)
}

func newRuling(use, short string, waive bool) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	note := cmd.Flags().String("note", "", "a reason, for the owner")
	return onFinding(cmd, func(catalog client.Catalog, ctx context.Context, id int64) (client.RuleFinding, error) {
		return catalog.SettleDispute(ctx, id, client.Ruling{Waive: waive, Note: *note})
	})
}

func printRuleFinding(cmd *cobra.Command, f client.RuleFinding) {
	say(cmd, "%s %s: %s", f.Kind, f.Resource, f.Summary)
	printEvidence(cmd, f.Evidence, f.Remedy)
	say(cmd, "\nFinding %d of %s (%s) is %s. Owner: %s. Opened at %s.", f.ID, f.Rule, f.Severity, f.State, cmp.Or(f.Owner, "none"), moment(f.OpenedAt))
	if f.Doubt != "" {
		say(cmd, "The rule can no longer tell: %s", f.Doubt)
	}
	if d := f.Dispute; d != nil {
		if say(cmd, "Disputed by %s: %s", d.By, d.Reason); d.Ruling != nil {
			say(cmd, "%s by %s. %s", map[bool]string{true: "Waived", false: "Upheld"}[d.Ruling.Waive], d.Ruling.By, d.Ruling.Note)
		}
	}
	if f.Outcome != nil {
		say(cmd, "Outcome: %s", strings.Join(strings.Fields(f.Outcome.Status+" "+f.Outcome.URL+" "+f.Outcome.Note), " "))
	}
	if f.Undelivered != "" {
		say(cmd, "It cannot be reported to %s", f.Undelivered)
	}
	if f.Resolution != "" {
		say(cmd, "Resolved at %s, since %s.", moment(f.ResolvedAt), f.Resolution)
	}
}

func newBoard() *cobra.Command {
	cmd := asking(&cobra.Command{
		Use: "board", Short: "List the teams by quality score, the best first", Args: cobra.NoArgs,
		Long: "A resource's worst finding makes it 1 fault if high, 0.5 if medium and 0.25 if low. A kind scores\n100 × (1 − faults ÷ resources), and a team the mean of its kinds.",
	}, func(ctx context.Context, catalog client.Catalog, _ []string) (client.Board, error) {
		return catalog.Board(ctx)
	}, printBoard)
	bar := &cobra.Command{
		Use: "bar SCORE", Short: "Set the score that teams must keep", Example: "millrace board bar 80", Args: cobra.ExactArgs(1),
		Long: "A team that stays below it is warned, and a week later barred from creating topologies. 0 asks nothing.",
	}
	var wanted client.Bar
	bar.Flags().IntVar(&wanted.WarnAfterDays, "warn-after-days", 3, "how long a team is below it before it is warned")
	bar.Flags().BoolVar(&wanted.OnlyWarn, "only-warn", false, "bar no team")
	cmd.AddCommand(asking(bar, func(ctx context.Context, catalog client.Catalog, args []string) (_ client.Board, err error) {
		if wanted.Score, err = strconv.ParseFloat(args[0], 64); err != nil || !(wanted.Score >= 0 && wanted.Score <= 100) {
			return client.Board{}, app.Mistake(fmt.Errorf("%q is not a score from 0 to 100", args[0]))
		}
		return catalog.SetBar(ctx, wanted)
	}, printBoard), telling(&cobra.Command{Use: "lift TEAM", Short: "End a team's warning or barring", Long: "If it stays below the bar, it is warned again first.", Args: cobra.ExactArgs(1)},
		"Team %s is neither warned nor barred now.", func(ctx context.Context, catalog client.Catalog, args []string) error {
			_, err := catalog.Lift(ctx, args[0])
			return err
		}))
	return cmd
}

func printBoard(cmd *cobra.Command, board client.Board) {
	printTable(cmd, "TEAM\tSCORE\tFINDINGS\tFAULTS\tSTATE", "No patrol has found a team that owns anything.", board.Teams, func(s client.Standing) []any {
		var kinds []string
		for _, h := range s.Kinds {
			kinds = append(kinds, fmt.Sprintf("%s %g of %d", h.Kind, h.Faults, h.Resources))
		}
		if next := map[string]string{client.TeamBelow: "warned", client.TeamWarned: "barred"}[s.State]; !s.Until.IsZero() {
			s.State += "; to be " + next + " at " + moment(s.Until)
		}
		return []any{s.Team, s.Score, s.Findings, strings.Join(kinds, ", "), s.State}
	})
	if board.Bar.Score > 0 {
		cmd.Printf("\nThe bar is %g.\n", board.Bar.Score)
	}
}
