package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
)

func newRetired() *cobra.Command {
	return group("retired", "Follow retirements, and see what they save", newRetiredList(), newRetiredShow(), newRetiredConfirm(), newSavings(), newPrices())
}

func retirements(ctx context.Context, catalog client.Catalog, q client.RetirementQuery) ([]client.Retirement, error) {
	return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.Retirement], error) {
		return catalog.Retirements(ctx, q, paging)
	})
}

func newRetiredList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the retirements that have not ended, and exit 3 if one has an obstacle", Args: cobra.NoArgs}
	all, team := cmd.Flags().Bool("all", false, "also list those that are finished or restored"), cmd.Flags().String("team", "", "list only this team's")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.Retirement, error) {
		listed, err := retirements(ctx, catalog, client.RetirementQuery{Team: *team, Pending: !*all})
		if err == nil && slices.ContainsFunc(listed, func(r client.Retirement) bool { return len(r.Obstacles) > 0 }) {
			err = errFinding
		}
		return listed, err
	}, func(cmd *cobra.Command, listed []client.Retirement) {
		printTable(cmd, "ID\tSTATE\tTEAM\tDELETION\tSIZE\tDATASETS", "There is none.", listed, func(r client.Retirement) []any {
			return []any{r.ID, r.State, r.Team, r.DeleteAt, bytesOf(r.Savings.Bytes), namesIn(r), cmp.Or(r.Obstacles...)}
		})
	})
}

func printRetirement(cmd *cobra.Command, r client.Retirement) {
	cmd.Println(harmless(fmt.Sprintf("retirement %d is %s; by %s at %s %s", r.ID, r.State, r.By, moment(r.At), r.Note)))
	printFate(cmd, r)
	for _, obstacle := range r.Obstacles {
		cmd.Println(harmless("  obstacle: " + obstacle))
	}
}

func aboutRetirement(cmd *cobra.Command, ask func(client.Catalog, context.Context, int64) (client.Retirement, error)) *cobra.Command {
	cmd.Long, cmd.Args, cmd.ValidArgsFunction = retirementHelp, cobra.ExactArgs(1), cobra.NoFileCompletions
	return asking(cmd,
		func(ctx context.Context, catalog client.Catalog, args []string) (client.Retirement, error) {
			id, err := findRetirement(ctx, catalog, args[0])
			if err != nil {
				return client.Retirement{}, err
			}
			return ask(catalog, ctx, id)
		}, printRetirement)
}

func newRetiredShow() *cobra.Command {
	return aboutRetirement(&cobra.Command{Use: "show RETIREMENT", Short: "Describe a retirement, with what stands in its way"}, client.Catalog.Retirement)
}

func newRetiredConfirm() *cobra.Command {
	cmd := &cobra.Command{Use: "confirm RETIREMENT", Short: "Let a retirement delete its data in spite of the reads and writes so far, and exit 3 if an obstacle remains"}
	sure := cmd.Flags().Bool("yes", false, "confirm without asking; needed with no terminal")
	return aboutRetirement(cmd, func(catalog client.Catalog, ctx context.Context, id int64) (client.Retirement, error) {
		r, err := catalog.Retirement(ctx, id)
		if err == nil && !*sure {
			printRetirement(cmd, r)
			cmd.Println("Once its grace period is over, this deletes the data for good, whoever still reads it.")
			err = confirm(ctx, cmd)
		}
		if err == nil {
			r, err = catalog.ConfirmRetirement(ctx, id)
		}
		if err == nil && len(r.Obstacles) > 0 {
			err = errFinding
		}
		return r, err
	})
}

func newSavings() *cobra.Command {
	return asking(&cobra.Command{Use: "savings", Short: "Add up the bytes, cores and money that retirements save, by team", Args: cobra.NoArgs},
		func(ctx context.Context, catalog client.Catalog, _ []string) (client.SavingsReport, error) {
			return catalog.Savings(ctx)
		},
		func(cmd *cobra.Command, report client.SavingsReport) {
			report.Total.Team = "(all)"
			printTable(cmd, "TEAM\tFINISHED\tSAVED\tPENDING\tEXPECTED", "", append(report.Teams, report.Total), func(t client.TeamSavings) []any {
				return []any{cmp.Or(t.Team, "(none)"), t.Finished, spellSavings(t.Saved), t.Pending, spellSavings(t.Expected)}
			})
			if report.Prices.Currency == "" {
				cmd.Println("To see them in money, an admin sets `millrace retired prices`.")
			}
		})
}

func newPrices() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prices", Short: "Show the prices that turn savings into money, or change some", Args: cobra.NoArgs,
		Example: "millrace retired prices --currency USD --core-hour 0.04 --gib-month iceberg=0.023,redis=6",
	}
	flags := cmd.Flags()
	currency := flags.String("currency", "", "a code such as USD")
	coreHour := flags.Float64("core-hour", 0, "the price of one core for an hour")
	storage := flags.StringToString("gib-month", nil, "the price of a GiB for a month, as TYPE=PRICE for each type of connection")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, _ []string) (client.Prices, error) {
		report, err := catalog.Savings(ctx)
		prices := report.Prices
		if err != nil || !slices.ContainsFunc([]string{"currency", "core-hour", "gib-month"}, flags.Changed) {
			return prices, err
		}
		if prices.Currency = cmp.Or(*currency, prices.Currency); flags.Changed("core-hour") {
			prices.CoreHour = *coreHour
		}
		for kind, text := range *storage {
			if prices.GiBMonth[kind], err = strconv.ParseFloat(text, 64); err != nil {
				return prices, app.Mistake(fmt.Errorf("--gib-month: %q is not a number such as 0.023", text))
			}
		}
		return catalog.SetPrices(ctx, prices)
	}, func(cmd *cobra.Command, prices client.Prices) {
		if prices.Currency == "" {
			cmd.Println("There are no prices.")
			return
		}
		cmd.Printf("%s %s for a core's hour\n", humanize.Ftoa(prices.CoreHour), prices.Currency)
		for _, kind := range slices.Sorted(maps.Keys(prices.GiBMonth)) {
			cmd.Printf("%s %s for a GiB's month in %s\n", humanize.Ftoa(prices.GiBMonth[kind]), prices.Currency, kind)
		}
	})
}
