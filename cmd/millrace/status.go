package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/app"
	"millrace/internal/status"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [TARGET]",
		Short: "Show lag, rates and errors",
		Long:  "TARGET is a file, or NAME[/SINK] of a running topology. Exits 3 if anything is failing, or a sink is\nstaler than its freshness. Asked of a catalog, it shows each task of a topology that a fleet runs.",
		Args:  cobra.MaximumNArgs(1),
	}
	client, asJSON := clientFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reports, err := client.Status(cmd.Context())
		if err == nil && len(args) > 0 {
			reports, err = narrow(reports, args[0])
		}
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd, status.Statuses{Topologies: reports})
		} else {
			err = printReports(cmd, reports)
		}
		if err == nil && slices.ContainsFunc(reports, func(r status.Report) bool { return !r.Healthy() }) {
			return errFinding
		}
		return err
	}
	return cmd
}

func narrow(reports []status.Report, text string) ([]status.Report, error) {
	target, _, err := parseTarget(text)
	if err != nil {
		return nil, err
	}
	var narrowed []status.Report
	found := false
	for _, report := range reports {
		report.Sinks = slices.DeleteFunc(report.Sinks, func(s status.Sink) bool { return !target.Includes(s.Name) })
		report.LiveReports = slices.DeleteFunc(report.LiveReports, func(r status.LiveReport) bool { return !target.Includes(r.Name) })
		report.Indexes = slices.DeleteFunc(report.Indexes, func(x status.Index) bool { return !target.Includes(x.Name) })
		report.Announcers = slices.DeleteFunc(report.Announcers, func(a status.Announcer) bool { return !target.Includes(a.Index) })
		has := target.Sink == "" || len(report.Sinks)+len(report.LiveReports)+len(report.Indexes)+len(report.Announcers) > 0
		// Any task may feed the sink, and one that has no worker tells of no sink.
		if report.Topology == target.Topology && (has || report.Task != nil) {
			narrowed, found = append(narrowed, report), found || has || report.State != status.Live
		}
	}
	if !found {
		return nil, app.Mistake(fmt.Errorf("the process runs no %s; `millrace status` lists what it does run", text))
	}
	return narrowed, nil
}

func oneLine(text string) string { return harmless(strings.Join(strings.Fields(text), " ")) }

func printReports(cmd *cobra.Command, reports []status.Report) error {
	var text strings.Builder
	for i, group := range byTopology(reports) {
		if i > 0 {
			text.WriteString("\n")
		}
		report := group[0]
		if report.Task != nil {
			writeTasks(&text, group)
			report = overTasks(group)
		} else {
			writeHeading(&text, report)
		}
		if len(report.Sources)+len(report.Sinks)+len(report.Indexes)+len(report.Announcers) > 0 {
			text.WriteString("  \tSTATE\tLAG\tBEHIND\tROWS/S\tROWS\t\n")
		}
		line := func(name string, c status.Condition, lag float64, behind int64, catchUp *float64, rate float64, total int64, remarks []string) {
			if catchUp != nil && *catchUp > 0 {
				remarks = append(remarks, "catches up in "+status.Span(*catchUp))
			} else if catchUp == nil && c.State == status.Live {
				remarks = append(remarks, "not catching up")
			}
			if c.Error != "" {
				remarks = append(remarks, oneLine(c.Error))
			}
			fmt.Fprintf(&text, "  %s\t%s\t%.1fs\t%s\t%.0f\t%s\t%s\n", name, c.State, lag, humanize.Comma(behind), rate, humanize.Comma(total), strings.Join(remarks, "; "))
		}
		for _, s := range report.Sources {
			line("source "+s.Name, s.Condition, s.LagSeconds, s.LagRecords, s.CatchUpSeconds, s.ChangesPerSecond, s.Changes, sourceRemarks(s))
		}
		for _, s := range report.Sinks {
			line("sink "+s.Name, s.Condition, s.LagSeconds, s.LagRecords, s.CatchUpSeconds, s.RecordsPerSecond, s.Records, sinkRemarks(s))
		}
		writeLiveReports(&text, report)
		for _, x := range report.Indexes {
			line("index "+x.Name, x.Condition, x.LagSeconds, x.LagRecords, x.CatchUpSeconds, x.RecordsPerSecond, x.Records, indexRemarks(x))
		}
		for _, a := range report.Announcers {
			fmt.Fprintf(&text, "  gateway to %s\t%s\t\t\t\t%s\t%s\n", a.Index, a.State, humanize.Comma(a.Queued), strings.Join(announcerRemarks(a), "; "))
		}
		for _, one := range group {
			for _, alarm := range append(one.Alarms(), one.Crossings()...) {
				fmt.Fprintf(&text, "  %s: %s\n", alarm.Name, oneLine(alarm.Summary))
			}
		}
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if _, err := table.Write([]byte(text.String())); err != nil {
		return err
	}
	return table.Flush()
}

func writeHeading(text *strings.Builder, report status.Report) {
	if fmt.Fprintf(text, "%s: %s", report.Topology, report.State); len(report.Sinks)+len(report.LiveReports) > 0 {
		fmt.Fprintf(text, ", %s of state", size(report.StateBytes))
	}
	text.WriteString("\n")
	if report.Error != "" {
		fmt.Fprintf(text, "  %s\n", report.Error)
	}
}

func sourceRemarks(source status.Source) (remarks []string) {
	if source.Pause != "" {
		remarks = append(remarks, source.Pause)
	}
	for i, count := range []int64{source.Late, source.Dead} {
		if count > 0 {
			remarks = append(remarks, humanize.Comma(count)+[]string{" late", " dead"}[i])
		}
	}
	if source.Unanswered {
		remarks = append(remarks, "the server does not say how much more it has")
	} else if source.LagBytes > 0 {
		remarks = append(remarks, humanize.IBytes(uint64(source.LagBytes))+" of log to read")
	}
	if !source.Watermark.IsZero() {
		remarks = append(remarks, "watermark "+source.Watermark.UTC().Format(time.RFC3339))
	}
	for _, table := range source.Snapshot {
		if !table.Done && table.Rows > 0 {
			remarks = append(remarks, fmt.Sprintf("%s %s of about %s", table.Table, humanize.Comma(table.Rows), humanize.Comma(table.Estimate)))
		}
	}
	return remarks
}

func sinkRemarks(sink status.Sink) (remarks []string) {
	if !sink.PausedSince.IsZero() {
		remarks = append(remarks, "paused since "+moment(sink.PausedSince))
	}
	if sink.Held != nil {
		remarks = append(remarks, "waits for `millrace resume --allow-deletes`")
	}
	if v := sink.Verification; v != nil && !v.At.IsZero() {
		remarks = append(remarks, "verified "+moment(v.At))
	}
	if (sink.State == status.Live || sink.State == status.Paused) && sink.LagSeconds > sink.FreshnessSeconds {
		remarks = append(remarks, fmt.Sprintf("staler than its freshness of %gs", sink.FreshnessSeconds))
	}
	if sink.BacklogBytes > 0 {
		remarks = append(remarks, humanize.IBytes(uint64(sink.BacklogBytes))+" waiting")
	}
	for _, name := range slices.Sorted(maps.Keys(sink.Counters)) {
		if count := sink.Counters[name]; count > 0 {
			remarks = append(remarks, fmt.Sprintf("%s %s", strings.ReplaceAll(name, "_", " "), humanize.Comma(count)))
		}
	}
	return remarks
}

func indexRemarks(x status.Index) []string {
	remarks := []string{fmt.Sprintf("threads %d (%d to %d)", x.Threads, x.Limits.Min, x.Limits.Max)}
	for i, count := range []int64{x.Retrying, x.Dead} {
		if count > 0 {
			remarks = append(remarks, humanize.Comma(count)+[]string{" to retry", " dead"}[i])
		}
	}
	for _, condition := range x.Conditions {
		if condition != status.DeadKeys {
			remarks = append(remarks, strings.ReplaceAll(condition, "_", " "))
		}
	}
	if x.State == status.Live && x.LagSeconds > x.FreshnessSeconds {
		remarks = append(remarks, fmt.Sprintf("staler than its freshness of %gs", x.FreshnessSeconds))
	}
	if b := x.Build; b != nil {
		rows := humanize.Comma(b.Rows)
		if b.Estimate > 0 {
			rows += " of about " + humanize.Comma(b.Estimate)
		}
		remarks = append(remarks, fmt.Sprintf("building generation %d: %s rows, %d of %d regions", b.Generation, rows, b.RangesDone, b.Ranges))
	}
	return remarks
}

func announcerRemarks(a status.Announcer) (remarks []string) {
	if a.Deferred > 0 {
		remarks = append(remarks, humanize.Comma(a.Deferred)+" left for the index workers to queue")
	}
	if a.Error != "" {
		remarks = append(remarks, oneLine(a.Error))
	}
	return remarks
}
