package main

import (
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/status"
	"millrace/topology/planner"
)

type plannedReport struct {
	planner.Description
	SQL              string   `json:"sql"`
	RetentionSeconds float64  `json:"retention_seconds"`
	Alerts           []string `json:"alerts"`
}

func describeReports(result *planner.Result) (reports []plannedReport) {
	for _, report := range result.Reports {
		declared := report.Declared
		described := plannedReport{Description: report.Describe(), SQL: declared.SQL, RetentionSeconds: declared.Retention.Seconds(), Alerts: []string{}}
		described.State = append(described.State, planner.State{
			Holds: "each minute's counts, sums and distinct values", Freed: "after " + status.Span(described.RetentionSeconds),
		})
		for _, threshold := range declared.Thresholds {
			described.Alerts = append(described.Alerts, threshold.Name.Value)
		}
		reports = append(reports, described)
	}
	return reports
}

func printPlannedReport(cmd *cobra.Command, report plannedReport) {
	cmd.Printf("report %s\n", report.View)
	printList(cmd, "sql", strings.Split(report.SQL, "\n"))
	printList(cmd, "rows", []string{describeKey(report.Key, false, false)})
	printList(cmd, "columns", describeColumns(report.Columns))
	printList(cmd, "state", describeState(report.State))
	printList(cmd, "alerts", report.Alerts)
}
