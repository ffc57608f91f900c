package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
)

// bandwidth is a byteSize that may end in /s. Zero is no cap.
type bandwidth byteSize

const minBandwidth = 1000

func (b *bandwidth) Type() string { return "rate" }

func (b *bandwidth) String() string {
	if *b == 0 {
		return ""
	}
	return (*byteSize)(b).String() + "/s"
}

func (b *bandwidth) Set(text string) error {
	size, _ := strings.CutSuffix(strings.TrimSpace(text), "/s")
	// Mb is bits to some and bytes to others, eight times apart.
	inBits := len(size) > 1 && strings.HasSuffix(size, "b") && strings.ContainsAny(size, "KMG")
	if err := (*byteSize)(b).Set(size); err != nil || inBits || *b < minBandwidth {
		return errors.New("write bytes a second, such as 50MB or 200MiB/s, and at least 1kB")
	}
	return nil
}

func newCopy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy SOURCE DESTINATION",
		Short: "Copy an Iceberg table to another warehouse, verify it, and switch its name",
		Long: `Both are CONNECTION.NAMESPACE.TABLE. The files pass through this process, which needs the
secrets of both connections. The table's writer goes on meanwhile. After an interruption, or to
catch up later, run the same command again: it sends only the files that are missing.

The copy's rows are then compared with the table's. Exits 3 if they differ.`,
		Example: `millrace copy lake.ads.inventory cold.ads.inventory --bandwidth 50MB
millrace copy lake.ads.inventory cold.ads.inventory --follow
millrace copy lake.ads.inventory cold.ads.inventory --switch`,
		Args: cobra.ExactArgs(2),
	}
	var options app.CopyOptions
	flags, server, asJSON := cmd.Flags(), clientFlags(cmd), jsonFlag(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	flags.StringVarP(&options.File, "file", "f", "", "a topology that declares the connections, if the catalog does not")
	flags.Var((*bandwidth)(&options.Bandwidth), "bandwidth", "the most bytes to read a second, such as 50MB (default: no cap)")
	flags.BoolVar(&options.Follow, "follow", false, "go on to copy each commit, until Ctrl-C")
	flags.BoolVar(&options.Switch, "switch", false, "then have the source's name stand for the copy, and its sink go on there")
	flags.BoolVar(&options.Force, "force", false, "switch although a topology that is run from a file, or has a pattern, cannot follow")
	flags.BoolVar(&options.Abandon, "abandon", false, "lift the seal that an interrupted switch has left, so that the sink goes on in the old place")
	flags.BoolVar(&options.NoHistory, "no-history", false, "leave out the earlier snapshots that no tag or branch names")
	flags.BoolVar(&options.NoVerify, "no-verify", false, "do not compare the rows")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Abandon && (options.Follow || options.Switch) || options.Force && !options.Switch {
			return app.Mistake(errors.New("--abandon goes with neither --follow nor --switch, and --force only with --switch"))
		}
		if options.Catalog, err = server.Catalog(); err != nil {
			return err
		}
		// A switch follows for as long as it needs to.
		options.Source, options.Destination, options.Follow = args[0], args[1], options.Follow && !options.Switch
		options.Log, options.Progress = logOf(cmd), copyProgress(cmd.ErrOrStderr())
		outcome, err := app.Copy(cmd.Context(), options)
		switch differs := errors.Is(err, app.ErrCopyDiffers); {
		case errors.Is(err, client.ErrNoAnswer) && outcome.State == "":
			return app.Mistake(errors.New("no catalog answers; name one with --server, or a file that has both connections with --file"))
		case err != nil && !differs:
			return err
		case differs:
			cmd.PrintErrln(err)
			err = errFinding
		}
		if *asJSON {
			return errors.Join(printJSON(cmd, outcome), err)
		}
		printCopy(cmd.OutOrStdout(), outcome, options.Abandon)
		return err
	}
	return cmd
}

// copyProgress prints a line when the state changes, and now and then while files are read.
func copyProgress(out io.Writer) func(client.Copy) {
	const pause = 10 * time.Second
	var last client.Copy
	var printedAt time.Time
	return func(now client.Copy) {
		if now.State == last.State && (now.ReadBytes == last.ReadBytes || time.Since(printedAt) < pause) {
			return
		}
		last, printedAt = now, time.Now()
		fmt.Fprintf(out, "%s: %s of %s, %d of %d files; %s read, %s/s\n", now.State, sizeText(now.BytesDone), sizeText(now.Bytes), now.FilesDone, now.Files,
			sizeText(now.ReadBytes), sizeText(int64(now.BytesPerSecond)))
	}
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func printCopy(out io.Writer, c client.Copy, abandoned bool) {
	if abandoned {
		fmt.Fprintf(out, "%s is not sealed, and its sink goes on there. The copy stays.\n", c.Source)
		return
	}
	fmt.Fprintf(out, "%s has %d of %d files (%s) in %d snapshots, at %s\n", c.Destination, c.FilesDone, c.Files, sizeText(c.BytesDone), c.Snapshots, c.Folder)
	fmt.Fprintf(out, "This run sent %d files (%s).\n", c.SentFiles, sizeText(c.SentBytes))
	switch v := c.Verified; {
	case v == nil:
		fmt.Fprintln(out, "The rows were not compared.")
	case v.Verdict == client.Differs:
		fmt.Fprintf(out, "It differs: %d rows only in the table, %d only in the copy, %d changed. --json shows them.\n", v.OnlyInA, v.OnlyInB, v.Changed)
	default:
		fmt.Fprintf(out, "Verified: %d rows on both sides, checksum %s.\n", v.B.Rows, v.B.Checksum)
		if len(v.Unread) > 0 {
			fmt.Fprintf(out, "Columns that millrace cannot read were not compared: %s.\n", strings.Join(v.Unread, ", "))
		}
	}
	if c.State == client.CopySwitched {
		fmt.Fprintf(out, "%s now stands for %s. The old table is sealed, and keeps its files until you drop it.\n", c.Source, c.Destination)
	}
}
