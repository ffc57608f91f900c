package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
	"millrace/topology"
)

// comparing is the flags that `compare` and `apply --canary` share.
type comparing struct {
	app.CompareOptions
	inCatalog bool
}

func compareFlags(cmd *cobra.Command) *comparing {
	c, flags := &comparing{CompareOptions: app.CompareOptions{Files: true, Memory: defaultMemory}}, cmd.Flags()
	flags.StringSliceVar(&c.Key, "key", nil, "the columns by which rows are paired (default: either side's key)")
	flags.StringSliceVar(&c.Ignore, "ignore", nil, "columns to leave out, each COLUMN or SINK.COLUMN")
	flags.StringSliceVar(&c.Skip, "skip", nil, "sinks, reports, indexes and policies to leave out")
	flags.BoolVar(&c.inCatalog, "in-catalog", false, "have the catalog compare, in its own process (default: only if a connection's variable is not set here)")
	flags.Var((*byteSize)(&c.Memory), "memory", "memory budget of a comparison that is made here")
	return c
}

// run compares here if it can. recording is why the catalog has no record of a comparison that was made.
func (c *comparing) run(ctx context.Context, catalog client.Catalog) (made client.Comparison, recording, err error) {
	if c.inCatalog {
		made, err = c.askCatalog(ctx, catalog)
		return made, nil, err
	}
	stopLimiting, err := limitMemory(c.Memory)
	if err != nil {
		return made, nil, err
	}
	defer stopLimiting()
	c.Names = catalog
	made, err = app.Compare(ctx, c.CompareOptions)
	switch {
	case ctx.Err() != nil:
		return made, nil, errors.New("the comparison was interrupted")
	case errors.As(err, new(app.UnsetError)):
		if made, refusal := c.askCatalog(ctx, catalog); !errors.Is(refusal, errOwnFile) && !errors.Is(refusal, client.ErrNoAnswer) {
			if refusal != nil {
				refusal = fmt.Errorf("%v\nso the catalog was asked to compare: %w", err, refusal) //nolint:errorlint // The exit code is the refusal's.
			}
			return made, nil, refusal
		}
	case err == nil:
		recorded, recording := catalog.RecordComparison(ctx, made)
		made.ID, made.By = recorded.ID, recorded.By
		return made, recording, nil
	}
	return made, nil, err
}

var errOwnFile = app.Mistake(errors.New("a catalog compares only what is registered in it, and a file as B; leave out --in-catalog"))

func (c *comparing) askCatalog(ctx context.Context, catalog client.Catalog) (client.Comparison, error) {
	request := client.ComparisonRequest{Pair: c.Pair}
	if app.IsFile(c.A) || c.File != "" && app.IsDataset(c.A) {
		return client.Comparison{}, errOwnFile
	}
	if app.IsFile(c.B) {
		var err error
		if request.Text, err = readStorable(c.B); err != nil {
			return client.Comparison{}, err
		}
	}
	return catalog.Compare(ctx, request)
}

// readStorable returns a file's text, unless it has a secret, which is not even to be sent.
func readStorable(file string) (string, error) {
	source, err := topology.ReadSource(file)
	if err != nil {
		return "", app.Mistake(err)
	}
	doc, err := topology.ReadDocument(source.File, source.Content)
	if err == nil {
		err = doc.Secrets().Err()
	}
	return doc.Text(), err
}

func newCompare() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare A B",
		Short: "Compare two datasets, or two versions of a topology, by row count and checksum",
		Long: `A dataset is CONNECTION.TABLE, CONNECTION.NAMESPACE.TABLE in Iceberg, or what a sink holds, as
NAME/SINK or FILE/SINK. A version is a file, NAME as it is applied or runs, or NAME@VERSION.

Two versions are each run into shadow sinks under TMPDIR, up to the same position of every source.
Nothing is written to a connection, and writes to the sources may go on. Floats are compared to
4 decimals. Exits 3 unless all was compared, and is alike.`,
		Example: `millrace compare ads.slots lake.ods.slots
millrace compare ad-inventory ads.yaml --ignore available
millrace compare ad-inventory@3 ad-inventory@4`,
		Args: cobra.ExactArgs(2),
	}
	c := compareFlags(cmd)
	cmd.Flags().StringVarP(&c.File, "file", "f", "topology.yaml", "the topology whose connections two datasets are in, if the catalog lacks them")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.Comparison, error) {
		if _, err := os.Stat(c.File); errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("file") {
			c.File = ""
		}
		c.A, c.B = args[0], args[1]
		made, recording, err := c.run(ctx, catalog)
		if refusal, refused := errors.AsType[*client.Problem](recording); refused && refusal.Status != http.StatusNotFound {
			cmd.PrintErrln("The catalog has not recorded this comparison:", recording)
		}
		if err == nil && made.Verdict != client.Match {
			err = errFinding
		}
		return made, err
	}, printComparison)
}

func newComparisons() *cobra.Command {
	return asking(&cobra.Command{Use: "comparisons [NAME]", Short: "List the comparisons of a topology, or all", Args: cobra.MaximumNArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Comparison, error) {
			return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.Comparison], error) {
				return catalog.Comparisons(ctx, append(args, "")[0], paging)
			})
		}, func(cmd *cobra.Command, all []client.Comparison) {
			printTable(cmd, "ID\tAT\tBY\tA\tB\tVERDICT", "No comparison is recorded.", all, func(c client.Comparison) []any { return []any{c.ID, c.At, c.By, c.A, c.B, c.Verdict} })
		})
}
