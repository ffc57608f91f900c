// Package trials records comparisons, and keeps versions that were applied as canaries on probation.
package trials

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/health"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// Names tells a comparison what its sides are, as far as one caller may know. A client.Catalog is one.
type Names interface {
	Resolve(ctx context.Context, needs client.Needs) (client.Bundle, error)
	Bundle(ctx context.Context, topology string, version int) (client.Bundle, error)
	TopologyFile(ctx context.Context, topology string) (client.TopologyFile, error)
	Lineage(ctx context.Context, dataset string, q client.LineageQuery) (client.Lineage, error)
	Wait(ctx context.Context, topology string) error
}

// Comparer compares in this process. draft, unless nil, is B. An error with no status says that a server could not be read.
type Comparer func(ctx context.Context, pair client.Pair, draft *topology.Source, names Names) (client.Comparison, error)

// Service keeps comparisons and canaries.
type Service struct {
	DB       *store.DB
	Registry *registry.Service
	Health   *health.Service
	Comparer Comparer
	Now      func() time.Time

	running atomic.Int32
}

const (
	// mostAtOnce bounds the memory and the disk that comparisons take of the catalog's process.
	mostAtOnce     = 2
	maxRecordBytes = 4 << 20
	keepFor        = 90 * 24 * time.Hour
)

// Compare makes a comparison and records it. It gives the rows that differ to the caller alone, who may read all
// that it reads, since names gives out nothing else.
func (s *Service) Compare(ctx context.Context, actor access.Actor, request client.ComparisonRequest, names Names) (made client.Comparison, err error) {
	if err := cmp.Or(actor.Needs(client.Editor, "compare"), checkPair(request.Pair)); err != nil {
		return made, err
	}
	if s.Comparer == nil {
		return made, web.NewProblem(http.StatusNotImplemented, "this catalog makes no comparisons; use `millrace compare`")
	}
	defer s.running.Add(-1)
	if s.running.Add(1) > mostAtOnce {
		return made, web.Problemf(http.StatusTooManyRequests, "the catalog is making %d comparisons already; ask again later, or use `millrace compare` where the secrets are set", mostAtOnce)
	}
	var draft *topology.Source
	if request.Text != "" {
		if draft, err = s.Registry.Draft(ctx, actor, request.B, request.Text); err != nil {
			return made, err
		}
	}
	made, err = s.Comparer(ctx, request.Pair, draft, names)
	if err != nil && !errors.As(err, new(*web.Problem)) {
		err = web.NewProblem(http.StatusFailedDependency, err.Error())
	}
	if err != nil {
		return made, err
	}
	if draft != nil {
		made.Digest = Digest(request.Text)
	}
	return s.record(ctx, actor, made)
}

func checkPair(pair client.Pair) error {
	if pair.A == "" || pair.B == "" || len(pair.A)+len(pair.B) > 4096 {
		return web.NewProblem(http.StatusBadRequest, "a and b each name a dataset or a topology, in at most 4096 bytes together")
	}
	return nil
}

// Record stores a comparison that the caller has made. That of a topology is its owner's to record.
func (s *Service) Record(ctx context.Context, actor access.Actor, made client.Comparison) (client.Comparison, error) {
	verdicts := []string{client.Differs, client.Undecided, client.Match}
	worst := len(verdicts) - 1
	for _, result := range made.Results {
		worst = min(worst, slices.Index(verdicts, result.Verdict))
	}
	if err := cmp.Or(actor.Needs(client.Editor, "record a comparison"), checkPair(made.Pair)); err != nil {
		return made, err
	}
	if len(made.Results) == 0 || worst < 0 || made.Verdict != verdicts[worst] || len(made.Topology) > store.MaxName {
		return made, web.NewProblem(http.StatusBadRequest, "a comparison has results, each with the verdict match, undecided or differs, and its own is the worst of theirs")
	}
	known, err := health.Lookup(s.DB.Read(ctx), made.Topology)
	if known != nil {
		err = actor.NeedsTeam(client.Editor, known.Owner, "record a comparison of "+made.Topology)
	}
	if err != nil {
		return made, err
	}
	return s.record(ctx, actor, made.WithoutRows())
}

func (s *Service) record(ctx context.Context, actor access.Actor, made client.Comparison) (client.Comparison, error) {
	made.ID, made.By, made.At = 0, actor.Name, s.Now().UTC()
	text, err := json.Marshal(made.WithoutRows())
	if err != nil || len(text) > maxRecordBytes {
		return made, web.Problemf(http.StatusBadRequest, "the record of a comparison has at most %d MiB; compare fewer sinks at once", maxRecordBytes>>20)
	}
	err = s.DB.Write(ctx, func(tx store.Session) (err error) {
		if made.ID, err = tx.Insert("INSERT INTO comparisons (topology, at, record) VALUES (?, ?, ?)", made.Topology, store.Millis(made.At), text); err != nil {
			return err
		}
		kind, name := client.KindTopology, made.Topology
		if name == "" {
			kind, name = "dataset", made.A
		}
		return actor.Did(tx, "compare", kind, name, "%s with %s: %s", made.A, made.B, made.Verdict)
	})
	return made, err
}

// The id is read last, since a record has none of its own.
func comparisonFields(c *client.Comparison) []any { return []any{store.JSON(c), &c.ID} }

// Comparison returns one.
func (s *Service) Comparison(ctx context.Context, id int64) (made client.Comparison, _ error) {
	found, err := s.DB.Read(ctx).Scan("SELECT record, id FROM comparisons WHERE id = ?", store.Args{id}, comparisonFields(&made)...)
	if err == nil && !found {
		err = web.Problemf(http.StatusNotFound, "there is no comparison %d; they are kept for %d days", id, keepFor/(24*time.Hour))
	}
	return made, err
}

// Comparisons lists a topology's, or all.
func (s *Service) Comparisons(ctx context.Context, name string, paging client.Paging) (client.Page[client.Comparison], error) {
	statement, args := newest("comparisons", name)
	return store.NewestFirst(s.DB.Read(ctx), paging, statement, args, comparisonFields, func(c client.Comparison) int64 { return c.ID })
}

func newest(table, name string) (string, store.Args) {
	if name == "" {
		return "SELECT record, id FROM " + table + " WHERE id < ? ORDER BY id DESC", nil
	}
	return "SELECT record, id FROM " + table + " WHERE topology = ? AND id < ? ORDER BY id DESC", store.Args{name}
}

// Prune drops old comparisons. Canaries stay, as versions do.
func (s *Service) Prune(ctx context.Context) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		return tx.Exec("DELETE FROM comparisons WHERE at < ?", store.Millis(s.Now().Add(-keepFor)))
	})
}
