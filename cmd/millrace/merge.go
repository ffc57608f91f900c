package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"millrace/client"
)

func newMerge() *cobra.Command {
	cmd := &cobra.Command{
		Use: "merge --from URL", Short: "Take another catalog's teams, connections, topologies and datasets in, after reporting what clashes",
		Long: `The catalog at --server reads the other, and changes nothing there. With a clash it stores nothing and exits 3, unless
told to skip. A merge that was cut short goes on when it is run again.`,
		Example: "millrace catalog merge --from http://old:7420 --from-token \"$OLD_TOKEN\" --dry-run", Args: cobra.NoArgs,
	}
	var merge client.Merge
	flags := cmd.Flags()
	flags.StringVar(&merge.From, "from", "", "URL of the catalog to take in, as the one at --server reaches it")
	flags.StringVar(&merge.Token, "from-token", "", "an admin's token of that catalog's")
	flags.BoolVar(&merge.SkipClashes, "skip-clashes", false, "go ahead without what clashes, and what depends on that")
	sure, dryRun := flags.Bool("yes", false, "merge without asking; needed with no terminal"), flags.Bool("dry-run", false, "only show the report")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, _ []string) (client.MergeReport, error) {
		merge.DryRun = true
		report, err := catalog.Merge(ctx, merge)
		if asJSON, _ := flags.GetBool("json"); err == nil && !asJSON {
			printMergeReport(cmd, report)
		}
		blocked := func() bool { return len(report.Clashes) > 0 && !merge.SkipClashes }
		if err == nil && !*dryRun && !blocked() && slices.ContainsFunc(report.Counts, func(c client.MergeCount) bool { return c.New > 0 }) {
			if !*sure {
				err = confirm(ctx, cmd)
			}
			if merge.DryRun = false; err == nil {
				report, err = catalog.Merge(ctx, merge)
			}
		}
		if err == nil && blocked() {
			err = errFinding
		}
		return report, err
	}, func(cmd *cobra.Command, report client.MergeReport) {
		switch {
		case report.Applied:
			cmd.Println("Done. Tokens are not merged: make new ones, and start the other catalog's workers with this one's address.")
		case len(report.Clashes) > 0 && !merge.SkipClashes:
			cmd.Println("Nothing is stored. Settle the clashes, or leave them out with --skip-clashes.")
		}
	})
}

func printMergeReport(cmd *cobra.Command, report client.MergeReport) {
	printTable(cmd, "KIND\tNEW\tSAME\tCLASH", "", report.Counts, func(c client.MergeCount) []any { return []any{c.Kind, c.New, c.Same, c.Clash} })
	cmd.Println()
	printTable(cmd, "CLASH\tWHY", "Nothing clashes.", report.Clashes, func(c client.Clash) []any { return []any{c.Kind + " " + c.Name, c.Reason} })
}
