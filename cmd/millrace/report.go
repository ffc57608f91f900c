package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
	"millrace/internal/status"
)

func newReport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [TOPOLOGY/REPORT]",
		Short: "Print a live report's measures by time, filtered and grouped; or list the reports",
		Long: `Print a live report's measures for each step of a range, and their totals. Distinct counts and ratios are
exact in every row and total. With no argument, list the reports.

A time is now, a duration before it such as -6h, or a time such as 2024-01-31T08:00:00Z.`,
		Example: `  millrace report shop/traffic --from -1d --step 1h --by country --where device=phone --where device=tablet
  millrace report shop/traffic --step total --by country --measures users --limit 10
  millrace report shop/traffic --values country`,
		Args: cobra.MaximumNArgs(1),
	}
	var q client.ReportQuery
	flags := cmd.Flags()
	flags.StringVar(&q.From, "from", "", "start of the range (default an hour before its end)")
	flags.StringVar(&q.To, "to", "now", "end of the range")
	flags.StringVar(&q.Step, "step", "1m", "whole minutes, such as 5m or 1d; or total")
	flags.StringArrayVar(&q.Filters, "where", nil, "a `filter`: dimension=value, dimension!=value, dimension~regexp, or \"dimension is null\"; may be repeated")
	flags.StringSliceVar(&q.GroupBy, "by", nil, "`dimensions` to group by")
	flags.StringSliceVar(&q.Measures, "measures", nil, "`measures` to print (default all)")
	flags.IntVar(&q.Limit, "limit", 0, "groups to print, those with the most of the first measure (default 100)")
	flags.BoolVar(&q.Complete, "complete", false, "leave out the minutes that are still open")
	dimension := flags.String("values", "", "list the values of this `dimension` instead")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (any, error) {
		if len(args) == 0 {
			return everything(ctx, catalog.Reports)
		}
		topology, name, found := strings.Cut(args[0], "/")
		switch {
		case !found || topology == "" || name == "":
			return nil, app.Mistake(errors.New("name the report as TOPOLOGY/REPORT; `millrace report` lists them"))
		case *dimension != "":
			return catalog.ReportValues(ctx, topology, name, *dimension, q)
		}
		return catalog.ReportData(ctx, topology, name, q)
	}, func(cmd *cobra.Command, answer any) {
		switch answer := answer.(type) {
		case []client.LiveReport:
			printReportList(cmd, answer)
		case client.ReportValues:
			printTable(cmd, strings.ToUpper(*dimension)+"\tROWS", "no rows in that range", answer.Values, func(v client.ReportValue) []any { return []any{orNull(v.Value), v.Count} })
			noteLeftOut(cmd, answer.More)
		case client.ReportData:
			printReportData(cmd, answer)
		}
	})
}

func printReportList(cmd *cobra.Command, reports []client.LiveReport) {
	printTable(cmd, "REPORT\tFROM\tDIMENSIONS\tMEASURES\tALERTS\tKEPT", "there are no reports; declare one under `reports` in a topology", reports, func(r client.LiveReport) []any {
		var dimensions, measures []string
		for _, d := range r.Dimensions {
			dimensions = append(dimensions, d.Name)
		}
		for _, m := range r.Measures {
			measures = append(measures, m.Name)
		}
		return []any{r.Topology + "/" + r.Name, r.From, strings.Join(dimensions, ", "), strings.Join(measures, ", "), len(r.Thresholds), status.Span(r.RetentionSeconds)}
	})
}

func orNull[T ~string](text *T) string {
	switch {
	case text == nil:
		return "NULL"
	case *text == "":
		return `""`
	}
	return string(*text)
}

// shortened leaves a ratio's last digits to --json.
func shortened(number string) string {
	_, fraction, _ := strings.Cut(number, ".")
	if float, err := strconv.ParseFloat(number, 64); err == nil && len(fraction) > 8 {
		return strconv.FormatFloat(float, 'g', 8, 64)
	}
	return number
}

func printReportData(cmd *cobra.Command, data client.ReportData) {
	headings := strings.Join(append(append([]string{"time"}, data.GroupBy...), data.Measures...), "\t")
	rows := append(append(data.Rows, data.Groups...), data.Total)
	if !data.From.Before(data.To) {
		rows = nil
	}
	empty := "the report has no minutes in that range; it has none before " + data.From.Format(time.RFC3339)
	printTable(cmd, strings.ToUpper(headings)+"\t", empty, rows, func(row client.ReportRow) []any {
		cells := []any{"total"}
		if !row.Time.IsZero() {
			cells[0] = row.Time.Format(time.RFC3339)
		}
		for _, name := range data.GroupBy {
			if row.Group == nil {
				cells = append(cells, "(all)")
			} else {
				cells = append(cells, orNull(row.Group[name]))
			}
		}
		for _, name := range data.Measures {
			cells = append(cells, shortened(orNull(row.Values[name])))
		}
		if row.Open {
			cells = append(cells, "open")
		}
		return cells
	})
	if noteLeftOut(cmd, data.MoreGroups); data.Late > 0 {
		cmd.PrintErrf("%d late records have been left out since the worker started\n", data.Late)
	}
}

func noteLeftOut(cmd *cobra.Command, groups int) {
	if groups > 0 {
		cmd.PrintErrf("%d more are left out; raise --limit, or narrow them with --where\n", groups)
	}
}

// writeLiveReports adds their lines to the table of `status`.
func writeLiveReports(text *strings.Builder, report status.Report) {
	for _, r := range report.LiveReports {
		remark := ""
		if !r.CompleteUntil.IsZero() && r.CompleteUntil.Unix() > 0 {
			remark = "complete until " + moment(r.CompleteUntil.Truncate(time.Minute))
		}
		fmt.Fprintf(text, "  report %s\t%s\t%.1fs\t\t\t\t%s\n", r.Name, r.State, r.LagSeconds, remark)
	}
}
