package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"millrace/catalog/trials"
	"millrace/client"
	"millrace/internal/state"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/workers/reconcile"
	"millrace/workers/shadow"
)

// CompareOptions is what `millrace compare` is told.
type CompareOptions struct {
	client.Pair
	// Files lets a side name a file of this machine. File, unless empty, has the connections of datasets.
	Files bool
	File  string
	// Draft, unless nil, is B.
	Draft  *topology.Source
	Names  trials.Names
	Memory int64
}

// comparer is one comparison under way.
type comparer struct {
	CompareOptions
	group shadow.Group
	// store is where rows are sorted.
	store *state.Store
	jobs  []*Job
}

// Compare compares two datasets, or two versions of a topology. It writes to no connection.
func Compare(ctx context.Context, options CompareOptions) (made client.Comparison, err error) {
	began, c := time.Now(), &comparer{CompareOptions: options}
	datasets := c.isDataset(c.A)
	if datasets != (c.Draft == nil && c.isDataset(c.B)) {
		return made, Mistake(fmt.Errorf("of %s and %s, one is a dataset and one a topology; name a topology's sink as NAME/SINK or FILE/SINK", c.A, c.B))
	}
	folder, err := newWorkFolder()
	if err != nil {
		return made, err
	}
	defer func() { err = errors.Join(err, folder.remove()) }()
	if c.store, err = state.Open(filepath.Join(folder.Name(), "sorted"), c.Memory/8); err != nil {
		return made, err
	}
	c.group = shadow.Group{Dir: folder.Name(), Memory: c.Memory / 8, GiveUp: lastingFailure}
	defer func() { err = errors.Join(err, c.close()) }()

	made = client.Comparison{Pair: c.Pair, Verdict: client.Match}
	if datasets {
		err = c.compareDatasets(ctx, &made)
	} else {
		err = c.compareVersions(ctx, &made)
	}
	if errors.As(err, new(reconcile.KeyError)) {
		err = Mistake(err)
	}
	for _, verdict := range []string{client.Undecided, client.Differs} {
		if slices.ContainsFunc(made.Results, func(r client.Compared) bool { return r.Verdict == verdict }) {
			made.Verdict = verdict
		}
	}
	made.At, made.Seconds = began.UTC(), time.Since(began).Round(time.Millisecond).Seconds()
	return made, err
}

func (c *comparer) close() error {
	err := c.group.Close()
	for _, job := range c.jobs {
		err = errors.Join(err, job.Close())
	}
	return errors.Join(err, c.store.Close())
}

// IsFile reports whether an argument names a topology's file.
func IsFile(text string) bool {
	info, err := os.Stat(text)
	extension := strings.ToLower(filepath.Ext(text))
	return extension == ".yaml" || extension == ".yml" || err == nil && !info.IsDir()
}

func (c *comparer) isFile(side string) bool { return c.Files && IsFile(side) }

// IsDataset reports whether a side that is no file names a dataset, and not a topology.
func IsDataset(side string) bool { return strings.ContainsAny(side, "./") }

func (c *comparer) isDataset(side string) bool { return !c.isFile(side) && IsDataset(side) }

// checkIgnored refuses a name that leaves nothing out, since it is most likely misspelt.
func checkIgnored(what string, names, known []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(known, func(other string) bool { return strings.EqualFold(name, other) }) {
			return Mistake(fmt.Errorf("neither side has the %s %q%s", what, name, topology.Suggest(name, slices.Compact(slices.Sorted(slices.Values(known))))))
		}
	}
	return nil
}

func columnNames(sides ...reconcile.Side) (names []string) {
	for _, side := range sides {
		for _, column := range side.Columns {
			names = append(names, column.Name)
		}
	}
	return names
}

// catalogsCompareMemory is the budget of each comparison that a catalog makes.
const catalogsCompareMemory = 256 << 20

func compareInCatalog(ctx context.Context, pair client.Pair, draft *topology.Source, names trials.Names) (client.Comparison, error) {
	made, err := Compare(ctx, CompareOptions{Pair: pair, Draft: draft, Names: names, Memory: catalogsCompareMemory})
	if refusal, refused := errors.AsType[*web.Problem](err); refused || IsMistake(err) {
		err = web.NewProblem(cmp.Or(refusal, &web.Problem{Status: http.StatusBadRequest}).Status, err.Error())
	}
	return made, err
}
