package main

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/catalog/accesslog"
	"millrace/catalog/usage"
	"millrace/client"
	"millrace/internal/app"
)

func newReads() *cobra.Command {
	return group("reads", "Let the catalog see who reads what, so that it can tell idle tables", newImport(), newSight(), newEndpointOnly(),
		telling(&cobra.Command{Use: "forget PATH", Short: "Take back what imports have said that they cover of a path", Args: cobra.ExactArgs(1)},
			"No log covers %s by that name any more.", func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.ForgetCoverage(ctx, args[0])
			}))
}

func newImport() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE...", Short: "Import S3 access logs, HDFS audit logs, or CSV or JSON Lines of time, path and reader",
		Long:    "A FILE may be gzipped, a folder of logs, or - for standard input. Importing twice is harmless. Only with\n--covers, --from and --to does the logs' silence about a table mean that no one has read it.",
		Example: "millrace catalog reads import logs/ --covers s3://lake --from 2026-10-01 --to 2026-12-31", Args: cobra.MinimumNArgs(1),
	}
	var about client.LogImport
	flags := cmd.Flags()
	flags.StringArrayVar(&about.Covers, "covers", nil, "a path of which the logs have every read; may be repeated")
	from, to := flags.String("from", "", "the day or time from which they have"), flags.String("to", "", "the last day, or the time, up to which they have")
	flags.StringVar(&about.Root, "root", "", "the server of paths that name none, such as hdfs://namenode:8020 (default: that of --covers)")
	flags.StringVar(&about.Zone, "timezone", "UTC", "the zone of times that name none")
	flags.StringArrayVar(&about.Ignore, "ignore-reader", nil, "a reader that does not count, such as a backup's account; may be repeated")
	flags.BoolVar(&about.SkipBad, "skip-bad", false, "pass over lines that cannot be read, instead of importing nothing")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (imported client.Imported, err error) {
		if about.From, about.To, err = accesslog.ParseSpan(*from, *to, about.Zone); err != nil {
			return imported, app.Mistake(err)
		}
		return catalog.ImportLogs(ctx, about, logsAt(cmd, args))
	}, func(cmd *cobra.Command, in client.Imported) {
		cmd.Printf("records: %s; reads: %s, of datasets: %s; reads of other paths: %s; not reads: %s; skipped: %s\n", humanize.Comma(in.Records),
			humanize.Comma(in.Reads), humanize.Comma(int64(in.Datasets)), humanize.Comma(in.Unmatched), humanize.Comma(in.Ignored), humanize.Comma(in.Bad))
		for _, span := range in.Covered {
			cmd.Printf("covers %s from %s to %s\n", span.Path, moment(span.From), moment(span.To))
		}
		printRemarks(cmd, nil, in.Warnings)
	})
}

// logsAt opens one file at a time, since S3 writes thousands a day.
func logsAt(cmd *cobra.Command, paths []string) iter.Seq2[client.LogFile, error] {
	return func(yield func(client.LogFile, error) bool) {
		more := true
		for _, root := range paths {
			if root == "-" {
				more = more && yield(client.LogFile{Name: "standard input", Content: cmd.InOrStdin()}, nil)
				continue
			}
			if info, err := os.Stat(root); err == nil && info.IsDir() {
				// The folder may be a link.
				root += string(filepath.Separator)
			}
			err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
				if !more {
					return fs.SkipAll
				}
				if err != nil || entry.IsDir() || path != root && strings.HasPrefix(entry.Name(), ".") {
					return err
				}
				file, err := os.Open(path)
				if err != nil {
					return err
				}
				more = yield(client.LogFile{Name: path, Content: file}, nil)
				return file.Close()
			})
			if err != nil && more {
				yield(client.LogFile{}, app.Mistake(err))
				return
			}
		}
	}
}

func newSight() *cobra.Command {
	return asking(&cobra.Command{Use: "list", Short: "List what imported logs cover, and the warehouses that need none", Args: cobra.NoArgs},
		func(ctx context.Context, catalog client.Catalog, _ []string) (client.Sight, error) {
			return catalog.Sight(ctx)
		},
		func(cmd *cobra.Command, sight client.Sight) {
			printTable(cmd, "PATH\tFROM\tTO", "No imported log covers anything.", sight.Logs, func(c client.Coverage) []any { return []any{c.Path, c.From, c.To} })
			for _, connection := range sight.EndpointOnly {
				cmd.Println(connection + " is read only through the catalog.")
			}
		})
}

func newEndpointOnly() *cobra.Command {
	cmd := &cobra.Command{
		Use: "endpoint-only CONNECTION", Short: "Say that only topologies and the Iceberg endpoint's users read a warehouse, so that it needs no logs", Args: cobra.ExactArgs(1),
	}
	off := cmd.Flags().Bool("off", false, "take that back")
	return telling(cmd, "Noted for %s.", func(ctx context.Context, catalog client.Catalog, args []string) error {
		return catalog.SetEndpointOnly(ctx, args[0], !*off)
	})
}

func newUsage() *cobra.Command {
	return asking(&cobra.Command{Use: "usage DATASET", Short: "Say how a dataset is stored, what writes it, who reads it, and since when readers are seen", Args: cobra.ExactArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) (client.Usage, error) {
			return catalog.Usage(ctx, args[0])
		}, printUsage)
}

func printUsage(cmd *cobra.Command, u client.Usage) {
	say := func(holds bool, name, format string, args ...any) {
		if holds {
			printList(cmd, name, []string{harmless(fmt.Sprintf(format, args...))})
		}
	}
	s := u.Storage
	cmd.Println(harmless(u.Dataset))
	say(true, "path", "%s", u.Address)
	say(!s.CreatedAt.IsZero(), "since", "%s at the latest", moment(s.CreatedAt))
	say(s.Bytes > 0, "size", "%s", bytesOf(s.Bytes))
	say(s.Files > 0 && !s.Loose, "files", "%d, of which small: %d; partitions: %d", s.Files, s.SmallFiles, s.Partitions)
	say(s.Loose, "files", "%d, which no table owns", s.Files)
	say(s.RetentionSeconds > 0, "keeps", "rows for %s", time.Duration(s.RetentionSeconds)*time.Second)
	say(s.Writer != "", "claim", "%s, last written by %s", s.Writer, moment(s.WrittenAt))
	say(s.Kept != "", "kept", "millrace will not delete it, since %s", s.Kept)
	for _, job := range u.Writers {
		say(true, "fed by", "%s %s", usage.JobName(job), job.Part)
	}
	for _, read := range u.Reads {
		say(true, "reader", "%s", usage.SpellRead(read))
	}
	say(u.Unseen == "", "reads", "are all seen since %s", moment(u.SeenSince))
	say(u.Unseen != "", "unseen", "%s; %s", u.Unseen, u.Remedy)
	say(u.Exempt, "note", "it has the tag %s", client.Keep)
	say(u.Retirement != 0, "note", "it is retired; see `millrace retired show %d`", u.Retirement)
}
