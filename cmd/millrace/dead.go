package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/workers/dead"
)

const (
	// shownRecords and shownBytes bound what is printed for people. JSON has everything.
	shownRecords = 100
	shownBytes   = 400

	deadTarget = "TARGET is a file, or the NAME of a running topology. If a file's topology is not running at --server,\nits state folder is used."
)

func newDead() *cobra.Command {
	return group("dead", "List, replay or drop the records that topics have rejected, and the keys that indexes have", newDeadList(), newDeadReplay(), newDeadDrop())
}

// onDeadList adds the flags that find a target's dead list, and has the command run act on it.
func onDeadList(cmd *cobra.Command, act func(lists api.DeadLists, topology string, ids []string) error) {
	client := clientFlags(cmd)
	options := app.RunOptions{Resources: app.Resources{Memory: defaultMemory}, OutboxLimit: defaultOutboxLimit}
	cmd.Flags().StringVar(&options.Dir, "state", defaultState, "folder for the state, if the topology is not running")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, isFile, err := parseTarget(args[0])
		switch {
		case err != nil:
			return err
		case target.Sink != "":
			return app.Mistake(fmt.Errorf("a dead list is a whole topology's; write %s", target.Topology))
		case !isFile:
			return act(client, target.Topology, args[1:])
		}
		reports, err := client.Status(cmd.Context())
		if err != nil && !errors.Is(err, api.ErrNoProcess) {
			return err
		}
		// A topology that is still waiting for its servers has not opened its state.
		if slices.ContainsFunc(reports, func(r status.Report) bool { return r.Topology == target.Topology && r.State != status.Retrying }) {
			return act(client, target.Topology, args[1:])
		}
		if options.Dir, err = filepath.Abs(options.Dir); err != nil {
			return err
		}
		options.Files, options.Log = args[:1], logOf(cmd)
		stopped, err := app.OpenStopped(options, target.Topology)
		if err != nil {
			return err
		}
		return errors.Join(act(stopped, target.Topology, args[1:]), stopped.Close())
	}
}

func newDeadList() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list TARGET", Short: "Show rejected records, with their bytes and reasons",
		Long: deadTarget + fmt.Sprintf(" It prints the first %d records and the start of their bytes; --json prints all.", shownRecords),
		Args: cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(cmd)
	onDeadList(cmd, func(lists api.DeadLists, topology string, _ []string) error {
		all, err := lists.DeadPage(cmd.Context(), topology, "")
		for err == nil && all.Next != "" && (*asJSON || len(all.Records) < shownRecords) {
			var page dead.Page
			page, err = lists.DeadPage(cmd.Context(), topology, all.Next)
			all.Records, all.Total, all.Next = append(all.Records, page.Records...), page.Total, page.Next
		}
		// A fleet's total is only a lower bound until all of its tasks' pages are in.
		switch all.Total = max(all.Total, len(all.Records)); {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, all)
		}
		printEntries(cmd, topology, all)
		return nil
	})
	return cmd
}

func printEntries(cmd *cobra.Command, topology string, page dead.Page) {
	shown := page.Records[:min(len(page.Records), shownRecords)]
	for _, entry := range shown {
		cmd.Printf("%s  %s\n  reason  %s\n", printable(entry.ID), entry.At.UTC().Format(time.RFC3339), showBytes([]byte(entry.Reason)))
		if entry.KeyBase64 != nil {
			cmd.Printf("  key     %s\n", showBytes(entry.KeyBase64))
		}
		for _, header := range entry.Headers {
			cmd.Printf("  header  %s: %s\n", showBytes([]byte(header.Name)), showBytes(header.ValueBase64))
		}
		if entry.Attempts == 0 {
			cmd.Printf("  value   %s\n", showBytes(entry.ValueBase64))
		} else {
			cmd.Printf("  tried   %d times\n", entry.Attempts)
		}
	}
	cmd.Printf("%s: %s in the dead list", topology, records(page.Total))
	if len(shown) < page.Total {
		cmd.Printf(", of which --json shows all")
	}
	cmd.Println()
}

func records(count int) string {
	if count == 1 {
		return "1 record"
	}
	return humanize.Comma(int64(count)) + " records"
}

// showBytes gives plain text as it is, and quotes whatever could move or colour a terminal.
func showBytes(bytes []byte) string {
	if bytes == nil {
		return "(none)"
	}
	end, more := len(bytes), ""
	if end > shownBytes {
		for end = shownBytes; end > shownBytes-utf8.UTFMax && !utf8.RuneStart(bytes[end]); {
			end--
		}
		more = fmt.Sprintf(" ... (%s bytes)", humanize.Comma(int64(len(bytes))))
	}
	text := string(bytes[:end])
	if text == "" || slices.ContainsFunc([]rune(text), func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }) {
		text = strconv.Quote(text)
	}
	return text + more
}

func newDeadReplay() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay TARGET [ID...]", Short: "Read rejected records again with today's columns, and index dead keys' rows as they are now",
		Long: deadTarget + " A record that can be read is applied once, and leaves the list. Exits 3 if any stays.",
		Args: cobra.MinimumNArgs(1),
	}
	var selection dead.Selection
	cmd.Flags().BoolVar(&selection.All, "all", false, "replay every record")
	cmd.Flags().BoolVar(&selection.Overwrite, "overwrite", false, "apply records of keyed tables, even over newer values and deletes")
	asJSON := jsonFlag(cmd)
	onDeadList(cmd, func(lists api.DeadLists, topology string, ids []string) error {
		selection.IDs = ids
		outcome, err := lists.Replay(cmd.Context(), topology, selection)
		if err != nil {
			return err
		}
		return printOutcome(cmd, topology, "replayed", outcome, *asJSON)
	})
	return cmd
}

func newDeadDrop() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drop TARGET [ID...]", Short: "Remove rejected records for good",
		Long: deadTarget, Args: cobra.MinimumNArgs(1),
	}
	all, asJSON := cmd.Flags().Bool("all", false, "drop every record"), jsonFlag(cmd)
	onDeadList(cmd, func(lists api.DeadLists, topology string, ids []string) error {
		outcome, err := lists.Drop(cmd.Context(), topology, dead.Selection{IDs: ids, All: *all})
		if err != nil {
			return err
		}
		return printOutcome(cmd, topology, "dropped", outcome, *asJSON)
	})
	return cmd
}

func printOutcome(cmd *cobra.Command, topology, verb string, outcome dead.Outcome, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(cmd, outcome)
	} else {
		for _, kept := range outcome.Kept[:min(len(outcome.Kept), shownRecords)] {
			cmd.Printf("%s stays: %s\n", printable(kept.ID), showBytes([]byte(kept.Reason)))
		}
		cmd.Printf("%s: %s %s", topology, records(outcome.Removed), verb)
		if len(outcome.Kept) > 0 {
			cmd.Printf(", %s kept", humanize.Comma(int64(len(outcome.Kept))))
		}
		cmd.Println()
	}
	if err == nil && len(outcome.Kept) > 0 {
		return errFinding
	}
	return err
}
