package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/workers/reconcile"
)

func newVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify TARGET",
		Short: "Compare each sink with MySQL's own answer, and each index with HBase, while both change",
		Long: `TARGET is a file, or NAME[/SINK] of a running topology. A file is verified from here, and needs no
running process; a name is verified by the process that runs it, or in a fleet by each of its tasks.
Exits 3 if any key differs.
A view that MySQL cannot answer, such as one over a topic, is computed from the state of its running topology.
If it is not running, or the view forgets, the sink is named as not verified and fails nothing.`,
		Args: cobra.ExactArgs(1),
	}
	client, asJSON := clientFlags(cmd), jsonFlag(cmd)
	repair := cmd.Flags().Bool("repair", false, "have the running process mend what differs, and compare again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, isFile, err := parseTarget(args[0])
		var verdicts []api.Verdict
		switch {
		case err != nil:
		case isFile:
			verdicts, err = verifyFile(cmd, args[0], *client, *repair)
		default:
			verdicts, err = client.Verify(cmd.Context(), target, *repair)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd, api.Verdicts{Sinks: verdicts})
		} else {
			printVerdicts(cmd, verdicts, "MySQL")
		}
		for _, v := range verdicts {
			if v.Error != "" {
				err = errors.Join(err, fmt.Errorf("%s could not be verified: %s", sinkIn(v.Topology, v.Sink, v.Task), v.Error))
			}
		}
		if err == nil && slices.ContainsFunc(verdicts, differs) {
			return errFinding
		}
		return err
	}
	return cmd
}

func differs(v api.Verdict) bool { return v.Wrong() > 0 }

func verifyFile(cmd *cobra.Command, file string, client api.Client, repair bool) (verdicts []api.Verdict, err error) {
	job, err := prepare(cmd, file, client)
	if err != nil {
		return nil, err
	}
	if len(job.Sinks) > 0 {
		verdicts, err = verifySinks(cmd, job, client, repair)
	}
	if err := errors.Join(err, job.Close()); err != nil {
		return nil, err
	}
	service, err := app.OpenService(job.Topology, logOf(cmd))
	if err != nil {
		return nil, err
	}
	return append(verdicts, service.Verify(cmd.Context(), api.Target{}, repair)...), service.Close()
}

func verifySinks(cmd *cobra.Command, job *app.Job, client api.Client, repair bool) ([]api.Verdict, error) {
	name := job.Topology.Name
	catchUp := app.CatchUp(func(ctx context.Context, sink string) error {
		return client.Wait(ctx, api.Target{Topology: name, Sink: sink})
	})
	reports, err := client.Status(cmd.Context())
	if err != nil && !errors.Is(err, api.ErrNoProcess) {
		return nil, err
	}
	if !slices.ContainsFunc(reports, func(r status.Report) bool { return r.Topology == name && r.State != status.Stopped }) {
		cmd.PrintErrf("%s is not running at the --server address, so a key that differs is read again after its sink's commit interval\n", name)
		catchUp = nil
	}
	if repair && catchUp != nil {
		// Only the process that owns the state can mend. It speaks for the sinks, and this one for the indexes.
		verdicts, err := client.Verify(cmd.Context(), api.Target{Topology: name}, true)
		return slices.DeleteFunc(verdicts, func(v api.Verdict) bool { return v.Index }), err
	}
	verdicts, err := job.Verify(cmd.Context(), api.Target{}, catchUp)
	verdicts = slices.DeleteFunc(verdicts, func(v api.Verdict) bool { return isRemoved(reports, v) })
	for i := range verdicts {
		if repair && differs(verdicts[i]) {
			verdicts[i].Unrepaired = "only a running process can; start it, or use `millrace run --once --resnapshot`"
		}
	}
	return verdicts, err
}

func isRemoved(reports []status.Report, v api.Verdict) bool {
	return slices.ContainsFunc(reports, func(r status.Report) bool {
		return r.Topology == v.Topology && slices.ContainsFunc(r.Sinks, func(s status.Sink) bool { return s.Name == v.Sink && s.State == status.Removed })
	})
}

func printVerdicts(cmd *cobra.Command, verdicts []api.Verdict, source string) {
	for _, v := range verdicts {
		if v.Error != "" {
			continue
		}
		if v.Skipped != "" {
			cmd.Printf("%s: not verified: %s\n", sinkIn(v.Topology, v.Sink, v.Task), v.Skipped)
			continue
		}
		summary := "no difference"
		if v.Differing > 0 {
			summary = fmt.Sprintf("%s differing", humanize.Comma(int64(v.Differing)))
		}
		if v.Repaired > 0 {
			summary = fmt.Sprintf("%s repaired, %s left", humanize.Comma(int64(v.Repaired)), summary)
		}
		if v.Unchecked > 0 {
			summary += fmt.Sprintf(", %s more that differed once and were too many to follow up", humanize.Comma(int64(v.Unchecked)))
		}
		if v.Undecided > 0 {
			summary += fmt.Sprintf(", %d undecided because they never rested", v.Undecided)
		}
		source := source
		switch {
		case v.Index:
			source = "HBase"
		case v.AgainstState:
			source, summary = "the state", summary+" (compared with the state, as no source can answer the view)"
		}
		cmd.Printf("%s: %s rows, %s\n", sinkIn(v.Topology, v.Sink, v.Task), humanize.Comma(v.Rows), summary)
		if v.Unrepaired != "" {
			cmd.Printf("  not repaired: %s\n", harmless(v.Unrepaired))
		}
		for _, finding := range v.Findings {
			cmd.Printf("  %-9s %s%s\n", finding.Kind, printable(finding.Key), explain(finding, source))
		}
		if hidden := v.Differing + v.Undecided - len(v.Findings); hidden > 0 {
			cmd.Printf("  and %s more\n", humanize.Comma(int64(hidden)))
		}
	}
}

// printable keeps a row's control characters away from the terminal.
func printable(text string) string {
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}

func explain(f reconcile.Finding, source string) string {
	if f.Reason != "" {
		return "  refused: " + showBytes([]byte(f.Reason))
	}
	if f.Kind != reconcile.Different {
		return ""
	}
	show := func(columns map[string]string, name string) string {
		if value, present := columns[name]; present {
			return fmt.Sprintf("%.80q", value)
		}
		return "NULL"
	}
	var details []string
	if f.SourceRows != f.SinkRows {
		details = append(details, fmt.Sprintf("%d rows in %s, %d in the sink", f.SourceRows, source, f.SinkRows))
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.Source)), maps.Keys(f.Sink))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if want, have := show(f.Source, name), show(f.Sink, name); want != have || f.Source[name] != f.Sink[name] {
			details = append(details, fmt.Sprintf("%s is %s in %s, %s in the sink", printable(name), want, source, have))
		}
	}
	return "  " + strings.Join(details, "; ")
}
