package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/app"
	"millrace/topology/planner"
)

func newInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init URL",
		Short:   "Write a first topology from a database's tables",
		Example: "  millrace init mysql://cdc:secret@127.0.0.1:3306/shop > shop.yaml",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := cmd.Flags().StringP("output", "o", "", "write this new file instead of standard output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		yaml, needsPassword, err := app.FirstTopology(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *output == "" {
			cmd.Print(yaml)
		} else if err := writeNew(*output, yaml); err != nil {
			return app.Mistake(fmt.Errorf("%w; choose another --output", err))
		}
		if needsPassword {
			cmd.PrintErrf("The password is not in the topology: export %s before `millrace check` and `millrace run`.\n", app.PasswordVariable)
		}
		return nil
	}
	return cmd
}

func writeNew(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

// checked is what `check --json` prints.
type checked struct {
	OK      bool            `json:"ok"`
	Sinks   []checkedSink   `json:"sinks"`
	Reports []plannedReport `json:"reports,omitempty"`
	served
	Notes    []string `json:"notes"`
	Warnings []string `json:"warnings"`
	Errors   []string `json:"errors"`
}

type checkedSink struct {
	Name string   `json:"name"`
	From string   `json:"from"`
	To   string   `json:"to"`
	Key  []string `json:"key"`
	// Append says that rows are only ever added, and Single that there is at most one.
	Append  bool                      `json:"append"`
	Single  bool                      `json:"single"`
	Columns []planner.DescribedColumn `json:"columns"`
}

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate the file, then every server's settings and grants",
		Long:  "Report every mistake in the file and its SQL with its line and column, and every wrong server setting\nwith the statement that fixes it. Nothing is written anywhere.",
		Args:  cobra.ExactArgs(1),
	}
	catalog, asJSON := fileFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := check(cmd, args[0], catalog)
		if *asJSON {
			if result.OK = err == nil; !result.OK {
				result.Errors = strings.Split(err.Error(), "\n")
			}
			return errors.Join(err, printJSON(cmd, result))
		}
		printChecked(cmd, result)
		if err == nil {
			cmd.Printf("%s is ready to run\n", args[0])
		}
		return err
	}
	return cmd
}

func check(cmd *cobra.Command, file string, catalog app.Resolver) (checked, error) {
	result := checked{Sinks: []checkedSink{}, Notes: []string{}, Warnings: []string{}, Errors: []string{}}
	job, err := prepare(cmd, file, catalog)
	if err != nil {
		return result, err
	}
	for i, sink := range job.Sinks {
		described := checkedSink{Name: sink.Name, From: sink.View.Name, To: job.Planned.Sinks[i].Declared.To.Value, Key: []string{}}
		described.Append, described.Single = sink.Layout.Append, sink.Layout.Single
		for _, column := range sink.Layout.Key {
			described.Key = append(described.Key, sink.Layout.Columns[column].Name)
		}
		for _, column := range sink.Layout.Columns {
			described.Columns = append(described.Columns, planner.DescribedColumn{Name: column.Name, Type: column.Type.String(), Nullable: column.Type.Nullable})
		}
		result.Sinks = append(result.Sinks, described)
	}
	result.Reports = describeReports(job.Planned)
	notes, outages, err := job.Check(cmd.Context())
	result.Notes, result.Warnings = append(result.Notes, notes...), append(result.Warnings, job.Planned.Warnings...)
	err = errors.Join(err, outages, job.Close())
	service, failure := app.OpenService(job.Topology, logOf(cmd))
	if failure != nil {
		return result, errors.Join(err, failure)
	}
	notes, failure = service.Check(cmd.Context())
	result.served, result.Notes = describeServed(job.Topology), append(result.Notes, notes...)
	return result, errors.Join(err, failure, service.Close())
}

func printChecked(cmd *cobra.Command, result checked) {
	shown := map[string]bool{}
	for _, sink := range result.Sinks {
		cmd.Printf("%s: %s -> %s (%s)\n", sink.Name, sink.From, sink.To, describeKey(sink.Key, sink.Single, sink.Append))
		if shown[sink.From] {
			continue
		}
		shown[sink.From] = true
		for _, line := range describeColumns(sink.Columns) {
			cmd.Println("  " + line)
		}
	}
	for _, report := range result.Reports {
		cmd.Printf("report %s (%s)\n  %s\n", report.View, describeKey(report.Key, false, false), strings.Join(describeColumns(report.Columns), "\n  "))
	}
	printServed(cmd, result.served)
	printRemarks(cmd, result.Notes, result.Warnings)
}
