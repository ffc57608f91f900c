package usage

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/datasets"
	"millrace/client"
	"millrace/internal/web"
)

// Facts are all that a survey has of one dataset.
type Facts struct {
	client.Usage
	// Job sums up the datasets that share a job with it, and Path those in its folder, inside it or around it. It is among both.
	Job, Path Neighbours
	// Twins are the other datasets whose data may be its own.
	Twins []Twin
	// Feeds has, by the name of each job among its Reads, the ids of what that makes from it, or 0 for a policy or a report.
	Feeds map[string][]int64
}

// Neighbours has the datasets that decide about a group of them.
type Neighbours struct {
	read, unseen *node
}

// LastRead returns the latest of the group's reads, with its dataset, or "" if there is none.
func (g Neighbours) LastRead() (dataset string, _ client.LastRead) {
	if g.read == nil {
		return "", client.LastRead{}
	}
	return g.read.name, g.read.reads[0]
}

// LeastSeen returns the dataset whose reads have been seen for the shortest time, or nil for an empty group.
func (g Neighbours) LeastSeen() *client.Usage {
	if g.unseen == nil {
		return nil
	}
	return new(g.unseen.usage())
}

// latestFirst puts jobs, which are reading now, before all others.
func latestFirst(a, b client.LastRead) int {
	if a.At.IsZero() || b.At.IsZero() {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Reader, b.Reader))
	}
	return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.Reader, b.Reader), cmp.Compare(a.By, b.By))
}

func (g *Neighbours) add(other Neighbours) {
	if n := other.read; n != nil && (g.read == nil || cmp.Or(latestFirst(n.reads[0], g.read.reads[0]), cmp.Compare(n.name, g.read.name)) < 0) {
		g.read = n
	}
	if n := other.unseen; n != nil && (g.unseen == nil || cmp.Or(g.unseen.seen.since.Compare(n.seen.since), cmp.Compare(n.name, g.unseen.name)) < 0) {
		g.unseen = n
	}
}

func (n *node) alone() Neighbours {
	if len(n.reads) == 0 {
		return Neighbours{unseen: n}
	}
	return Neighbours{n, n}
}

// JobName spells a topology as its name, and another engine's job as NAMESPACE/JOB.
func JobName(job client.Job) string { return strings.TrimPrefix(job.Namespace+"/"+job.Name, "/") }

func (v *Survey) sumUp() {
	v.byJob, v.below = map[client.Job]*Neighbours{}, map[string]*Neighbours{}
	for address := range v.at {
		v.below[address] = &Neighbours{}
	}
	for _, n := range v.nodes {
		for job := range n.feeds {
			n.reads = append(n.reads, client.LastRead{Reader: JobName(job), By: client.SeenByLineage})
		}
		slices.SortFunc(n.reads, latestFirst)
		slices.SortFunc(n.writers, func(a, b client.Job) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Part, b.Part))
		})
		n.writers, n.seen = slices.Compact(n.writers), v.sight.of(n, v.now)
		for _, job := range n.writers {
			if job.Part = ""; v.byJob[job] == nil {
				v.byJob[job] = &Neighbours{}
			}
			v.byJob[job].add(n.alone())
		}
		for address := range upward(n.address) {
			if group := v.below[address]; group != nil {
				group.add(n.alone())
			}
		}
	}
}

func (n *node) usage() client.Usage {
	return client.Usage{
		Dataset: n.name, Storage: n.storage, Address: n.address, WatchedSince: n.watchedSince, Exempt: n.exempt, Retirement: n.retirement,
		Writers: n.writers, Reads: n.reads, SeenSince: n.seen.since, Unseen: n.seen.reason(n), Remedy: n.seen.remedy(n),
	}
}

// Of returns nil for a dataset that is gone, or was not surveyed. The result's lists must not be changed.
func (v *Survey) Of(id int64) *Facts {
	n := v.nodes[id]
	if n == nil {
		return nil
	}
	f := &Facts{Usage: n.usage(), Path: *v.below[n.address], Feeds: map[string][]int64{}}
	for job, targets := range n.feeds {
		f.Feeds[JobName(job)] = targets
	}
	for _, job := range n.writers {
		job.Part = ""
		f.Job.add(*v.byJob[job])
	}
	v.addTwins(f, n)
	return f
}

// Refresh takes what a dataset's server has just said, in memory only.
func (v *Survey) Refresh(id int64, found client.Storage) {
	if n := v.nodes[id]; n != nil {
		found.Bytes = cmp.Or(found.Bytes, n.storage.Bytes)
		n.storage = n.after(client.Shape{Storage: &found}, v.now).storage
	}
}

// SpellRead says who has read, and how that is known.
func SpellRead(read client.LastRead) string {
	if read.By == client.SeenByLineage {
		return "the job " + read.Reader
	}
	how := map[string]string{client.SeenByEndpoint: "Iceberg endpoint", client.SeenByLog: "imported log", client.SeenByCopy: "a copy"}[read.By]
	return fmt.Sprintf("%s (%s, %s)", read.Reader, how, day(read.At))
}

func day(at time.Time) string { return at.UTC().Format(time.DateOnly) }

const (
	// Recent is how far back a read stands in the way of retiring a dataset.
	Recent        = 60 * 24 * time.Hour
	maxReadsShown = 200
)

// Get returns a dataset's usage.
func (s *Service) Get(ctx context.Context, name string) (client.Usage, error) {
	id, dataset, err := datasets.Identify(s.DB.Read(ctx), name)
	if err == nil {
		err = s.CatchUp(ctx)
	}
	var survey *Survey
	if err == nil {
		survey, err = ReadSome(s.DB.Read(ctx), s.Now(), id)
	}
	if err != nil {
		return client.Usage{}, err
	}
	f := survey.Of(id)
	if f == nil {
		return client.Usage{}, web.Problemf(http.StatusNotFound, "its server no longer has %s", name)
	}
	if survey.now.Sub(f.SeenSince) >= Recent {
		f.Unseen, f.Remedy = "", ""
	}
	f.Dataset, f.Writers, f.Reads = dataset.Name, append([]client.Job{}, f.Writers...), append([]client.LastRead{}, f.Reads[:min(len(f.Reads), maxReadsShown)]...)
	return f.Usage, nil
}
