package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"millrace/topology/planner"
)

// planned is what `plan --json` prints.
type planned struct {
	Views   []plannedView   `json:"views"`
	Reports []plannedReport `json:"reports,omitempty"`
	served
	// Sharding is left out unless the topology has shards.
	Sharding *planner.Sharding `json:"sharding,omitempty"`
	Notes    []string          `json:"notes"`
	Warnings []string          `json:"warnings"`
	// Effects is empty unless the topology has run.
	Effects []string `json:"effects"`
}

type plannedView struct {
	planner.Description
	Sinks []string `json:"sinks"`
}

func newPlan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Show each view's columns, key, operators and state, and what an edit would rebuild",
		Long: `Show how each view that feeds a sink is computed and what is stored for it, and warn of state that
grows for ever. MySQL is asked for its tables' columns; no other source or sink is asked anything.

If the topology has run, also show what the file as it now is would have copied or computed again. That is
told from the --state folder, or while a process holds that, from --server.`,
		Args: cobra.ExactArgs(1),
	}
	catalog, asJSON := fileFlags(cmd), jsonFlag(cmd)
	dir := cmd.Flags().String("state", defaultState, "folder of the state to compare with")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, err := prepare(cmd, args[0], catalog)
		if err != nil {
			return err
		}
		result := describePlan(job.Planned)
		if division := job.Division(); division != nil {
			result.Sharding = new(division.Describe())
		}
		if known, err := catalog.Catalog(); err == nil {
			result.Effects = append(result.Effects, job.Effects(cmd.Context(), *dir, known)...)
		}
		if result.served = describeServed(job.Topology); *asJSON {
			return errors.Join(printJSON(cmd, result), job.Close())
		}
		for i, view := range result.Views {
			if i > 0 {
				cmd.Println()
			}
			printView(cmd, view)
		}
		for i, report := range result.Reports {
			if i+len(result.Views) > 0 {
				cmd.Println()
			}
			printPlannedReport(cmd, report)
		}
		printServed(cmd, result.served)
		if sharding := result.Sharding; sharding != nil {
			cmd.Printf("\nin a fleet, on %d shards\n", sharding.Shards)
			printList(cmd, "tables", describeAllotments(sharding.Tables))
			printList(cmd, "sinks", describeAllotments(sharding.Sinks))
		}
		if len(result.Effects) > 0 {
			cmd.Println("\nrunning this file")
			for _, effect := range result.Effects {
				cmd.Println("  " + effect)
			}
		}
		if len(result.Notes)+len(result.Warnings) > 0 {
			cmd.Println()
		}
		printRemarks(cmd, result.Notes, result.Warnings)
		return job.Close()
	}
	return cmd
}

func describePlan(result *planner.Result) planned {
	described := planned{Views: []plannedView{}, Effects: []string{}, Notes: append([]string{}, result.Notes...), Warnings: append([]string{}, result.Warnings...)}
	for _, description := range result.Describe() {
		view := plannedView{Description: description}
		for _, sink := range result.Sinks {
			if sink.View.Name == description.View {
				view.Sinks = append(view.Sinks, sink.Name)
			}
		}
		described.Views = append(described.Views, view)
	}
	described.Reports = describeReports(result)
	return described
}

func printView(cmd *cobra.Command, view plannedView) {
	cmd.Printf("%s -> %s\n", view.View, strings.Join(view.Sinks, ", "))
	rows := describeKey(view.Key, view.Single, view.Append)
	if view.Append && (len(view.Key) > 0 || view.Single) {
		rows += "; rows are appended"
	}
	printList(cmd, "rows", []string{rows})
	printList(cmd, "columns", describeColumns(view.Columns))
	var operators []string
	for _, operator := range view.Operators {
		operators = append(operators, strings.Repeat("  ", operator.Depth)+operator.Does)
	}
	printList(cmd, "operators", operators)
	printList(cmd, "state", describeState(view.State))
}

func describeState(all []planner.State) (state []string) {
	for _, stored := range all {
		line := stored.Holds
		if stored.Freed != "" {
			line += "; freed " + stored.Freed
		}
		if len(stored.SharedWith) > 0 {
			line += "; shared with " + strings.Join(stored.SharedWith, ", ")
		}
		state = append(state, line)
	}
	if state == nil {
		state = []string{"none"}
	}
	return state
}

func describeAllotments(allotments []planner.Allotment) (lines []string) {
	for _, a := range allotments {
		lines = append(lines, a.Name+": "+a.How)
	}
	return lines
}

func printList(cmd *cobra.Command, label string, lines []string) {
	for _, line := range lines {
		cmd.Printf("  %-10s %s\n", label, line)
		label = ""
	}
}

func describeKey(key []string, single, appended bool) string {
	switch {
	case len(key) > 0:
		return "key " + strings.Join(key, ", ")
	case single:
		return "one row"
	case appended:
		return "rows are appended"
	}
	return "no key, so rows may repeat"
}

// describeColumns gives a line to each column, with the types in line.
func describeColumns(columns []planner.DescribedColumn) (lines []string) {
	width := 0
	for _, column := range columns {
		width = max(width, len(column.Name))
	}
	for _, column := range columns {
		if !column.Nullable {
			column.Type += " not null"
		}
		lines = append(lines, fmt.Sprintf("%-*s  %s", width, column.Name, column.Type))
	}
	return lines
}

func printRemarks(cmd *cobra.Command, notes, warnings []string) {
	for _, note := range notes {
		cmd.Println("note:", harmless(note))
	}
	for _, warning := range warnings {
		cmd.Println("warning:", harmless(warning))
	}
}
