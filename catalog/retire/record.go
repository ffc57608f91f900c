// Package retire takes datasets out of use with the jobs that feed them, brings them back, and after a grace
// period deletes what millrace wrote of them.
package retire

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/datasets"
	"millrace/catalog/discover"
	"millrace/catalog/findings"
	"millrace/catalog/health"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/catalog/usage"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// Servers opens connections' servers for looking after their data.
type Servers interface {
	Steward(c *topology.Connection) (Steward, error)
}

// Steward looks after one connection's datasets. Its methods may be called concurrently.
type Steward interface {
	// Inspect returns nil for a dataset that is not there.
	Inspect(ctx context.Context, shape client.Shape) (*client.Storage, error)
	// Purge deletes what millrace wrote of a dataset, unless that has been claimed anew since it was seen. It returns
	// the bytes that it could measure, and names what it left. One that breaks off is finished by another call.
	Purge(ctx context.Context, shape client.Shape, seen client.Storage) (bytes int64, left string, _ error)
	Close() error
}

// Service keeps the retirements.
type Service struct {
	DB        *store.DB
	Usage     *usage.Service
	Registry  *registry.Service
	Health    *health.Service
	Discovery *discover.Service
	Findings  *findings.Service
	Servers   Servers
	Now       func() time.Time
	Log       *slog.Logger
}

// retirement is one row.
type retirement struct {
	id, revision int64
	record
}

// record is a stored format. Each of its Items goes with the one of Datasets in the same place.
type record struct {
	client.Retirement
	Items []item `json:"items"`
	// Settled says that its jobs have stopped, and so that any write after what was Seen is someone else's.
	Settled bool `json:"settled,omitempty"`
}

type item struct {
	ID    int64        `json:"id"`
	Shape client.Shape `json:"shape"`
	// Seen is nil if nothing was there.
	Seen *client.Storage `json:"seen,omitempty"`
	// Accepted has the readers, and other engines' writers, in spite of which it is to go.
	Accepted []string `json:"accepted,omitempty"`
	// Begun says that some of it may have been deleted.
	Begun bool `json:"begun,omitempty"`
}

// never is when one that has ended is due.
const never = math.MaxInt64

const selectRetirement = "SELECT id, revision, record FROM retirements "

func (r *retirement) fields() []any { return []any{&r.id, &r.revision, store.JSON(&r.record)} }

func (r *retirement) ended() bool { return r.State == client.Finished || r.State == client.Restored }

func (r *retirement) ids() (ids []int64) {
	for _, it := range r.Items {
		ids = append(ids, it.ID)
	}
	return ids
}

func load(s store.Session, id int64) (*retirement, error) {
	r := &retirement{}
	found, err := s.Scan(selectRetirement+"WHERE id = ?", store.Args{id}, r.fields()...)
	if !found {
		return nil, cmp.Or[error](err, web.Problemf(http.StatusNotFound, "there is no retirement %d; `millrace retired list --all` lists them", id))
	}
	return r, nil
}

func pending(s store.Session) ([]retirement, error) {
	return store.List(s, selectRetirement+"WHERE due_at < ?", store.Args{int64(never)}, (*retirement).fields)
}

var errOvertaken = web.NewProblem(http.StatusConflict, "the catalog has changed since the plan was made; look at the plan again")

// save fails with errOvertaken if anyone else has saved it since it was read.
func (r *retirement) save(tx store.Session, due time.Time) error {
	dueAt := store.Millis(due)
	if r.ended() {
		dueAt = never
	}
	saved, err := tx.Change("UPDATE retirements SET revision = revision + 1, due_at = ?, record = ? WHERE id = ? AND revision = ?", dueAt, store.JSON(r.record), r.id, r.revision)
	if !saved {
		return cmp.Or[error](err, errOvertaken)
	}
	if r.revision++; r.ended() {
		return tx.Exec("DELETE FROM retired WHERE retirement = ?", r.id)
	}
	return nil
}

// describe gives one that is pending the savings that it should bring at these prices.
func (r *retirement) describe(prices client.Prices) client.Retirement {
	described := r.Retirement
	if described.ID = r.id; !r.ended() {
		described.Savings = savingsOf(described, prices)
	}
	return described
}

// List returns retirements, newest first.
func (s *Service) List(ctx context.Context, q client.RetirementQuery, paging client.Paging) (client.Page[client.Retirement], error) {
	read := s.DB.Read(ctx)
	prices, failure := pricesIn(read)
	rows, err := store.NewestFirst(read, paging, selectRetirement+"WHERE (? OR team = ?) AND (? OR due_at < ?) AND id < ? ORDER BY id DESC",
		store.Args{q.Team == "", q.Team, !q.Pending, int64(never)}, (*retirement).fields, func(r retirement) int64 { return r.id })
	page := client.Page[client.Retirement]{Items: []client.Retirement{}, Next: rows.Next}
	for _, r := range rows.Items {
		err = cmp.Or(err, s.foresee(read, &r))
		page.Items = append(page.Items, r.describe(prices))
	}
	return page, cmp.Or(err, failure)
}

// Get returns one.
func (s *Service) Get(ctx context.Context, id int64) (client.Retirement, error) {
	read := s.DB.Read(ctx)
	r, err := load(read, id)
	prices, failure := pricesIn(read)
	if err = cmp.Or(err, failure); err != nil {
		return client.Retirement{}, err
	}
	err = s.foresee(read, r)
	return r.describe(prices), err
}

// foresee gives one in its grace period the obstacles that the catalog can see already.
func (s *Service) foresee(read store.Session, r *retirement) (err error) {
	if r.State == client.Waiting && r.Settled && r.Obstacles == nil {
		r.Obstacles, err = s.usesOf(read, r)
	}
	return err
}

// Refusal returns a problem with the status 403 if the dataset at a location is retired.
func (s *Service) Refusal(ctx context.Context, location client.Location) error {
	read := s.DB.Read(ctx)
	placed, err := datasets.PlacedAt(read, []client.Location{location})
	r := &retirement{}
	found, failure := read.Scan(selectRetirement+"WHERE id = (SELECT retirement FROM retired WHERE dataset = ?)", store.Args{placed[location].ID}, r.fields()...)
	if !found {
		return cmp.Or(err, failure)
	}
	retired, who := r.Datasets[slices.Index(r.ids(), placed[location].ID)], "an admin"
	if r.Team != "" {
		who = "an editor of team " + r.Team + ", or an admin,"
	}
	fate := "its data is to be deleted after " + r.DeleteAt.UTC().Format(minute)
	if retired.Stays != "" {
		fate = "nothing writes it any more"
	}
	return web.Problemf(http.StatusForbidden, "%s was retired by %s on %s, and %s. If you still need it, %s can bring it back with `millrace restore %[1]s`",
		retired.Name, r.By, r.At.UTC().Format(time.DateOnly), fate, who)
}

const minute = "2006-01-02 15:04 UTC"
