// Package merge takes what another catalog holds into this one.
package merge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

const (
	// format is that of the holdings.
	format = 1
	// batch keeps heartbeats from waiting long for the writers' lock.
	batch = 50
	// maxBytes bounds the other catalog, which is held in memory so that all of it is judged before any is stored.
	maxBytes = 2 << 30
)

// Service merges, and offers this catalog's holdings to one that does.
type Service struct {
	DB       *store.DB
	Registry *registry.Service
	Access   *access.Service
}

// verdict is how a holding fits this catalog.
type verdict struct {
	has   bool
	clash string
	// needs has what it cannot do without, each as KIND NAME.
	needs []string
}

// kind is one sort of holding. Its functions take and give the holding's JSON.
type kind struct {
	name  string
	list  func(context.Context, client.Paging) (client.Page[client.Holding], error)
	judge func(store.Session, []byte) (verdict, error)
	add   func(store.Session, []byte) error
}

func kindOf[T any](name string, nameOf func(T) string, list func(context.Context, client.Paging) (client.Page[T], error),
	judge func(store.Session, T) (verdict, error), add func(store.Session, T) error,
) kind {
	decode := func(data []byte) (held T, err error) {
		if err = json.Unmarshal(data, &held); err != nil {
			err = web.Problemf(http.StatusFailedDependency, "the other catalog has sent a %s that cannot be read: %v", name, err)
		}
		return held, err
	}
	return kind{
		name: name,
		list: func(ctx context.Context, paging client.Paging) (client.Page[client.Holding], error) {
			page, err := list(ctx, paging)
			holdings := client.Page[client.Holding]{Items: make([]client.Holding, len(page.Items)), Next: page.Next}
			for i := 0; i < len(page.Items) && err == nil; i++ {
				holdings.Items[i] = client.Holding{Name: nameOf(page.Items[i]), Format: format}
				holdings.Items[i].Data, err = json.Marshal(page.Items[i])
			}
			return holdings, err
		},
		judge: func(s store.Session, data []byte) (verdict, error) {
			held, err := decode(data)
			if err != nil {
				return verdict{}, err
			}
			return judge(s, held)
		},
		add: func(tx store.Session, data []byte) error {
			held, err := decode(data)
			if err != nil {
				return err
			}
			return add(tx, held)
		},
	}
}

// Holdings lists those of one kind.
func (s *Service) Holdings(ctx context.Context, actor access.Actor, name string, paging client.Paging) (page client.Page[client.Holding], _ error) {
	if err := actor.Needs(client.Admin, "read a catalog whole"); err != nil {
		return page, err
	}
	for _, k := range s.kinds() {
		if k.name == name {
			return k.list(ctx, paging)
		}
	}
	return page, web.Problemf(http.StatusNotFound, "this catalog holds nothing of the kind %q; run the same release of millrace for both", name)
}

// addition is a holding that this catalog lacks.
type addition struct {
	kind *kind
	client.Holding
}

// Merge judges all that the other catalog holds, and then stores what is new.
func (s *Service) Merge(ctx context.Context, actor access.Actor, asked client.Merge) (report client.MergeReport, _ error) {
	if err := actor.Needs(client.Admin, "merge catalogs"); err != nil {
		return report, err
	}
	address, err := url.Parse(asked.From)
	other, failure := client.New(asked.From, client.Options{Token: asked.Token, RetryFor: 5 * time.Second})
	if err != nil || failure != nil {
		return report, web.NewProblem(http.StatusBadRequest, "name the other catalog by its URL, such as http://catalog:7420")
	}
	defer other.Close()
	j := judging{read: s.DB.Read(ctx), left: map[string]bool{}, report: client.MergeReport{Clashes: []client.Clash{}}}
	for _, k := range s.kinds() {
		if err := j.judgeAll(ctx, other.Catalog(), &k); err != nil {
			return report, err
		}
	}
	if report = j.report; asked.DryRun || len(report.Clashes) > 0 && !asked.SkipClashes {
		return report, nil
	}
	for some := range slices.Chunk(j.additions, batch) {
		if err := s.DB.Write(ctx, func(tx store.Session) error { return addAll(tx, actor, some, address.Host) }); err != nil {
			return report, err
		}
	}
	report.Applied = true
	return report, nil
}

type judging struct {
	read      store.Session
	report    client.MergeReport
	additions []addition
	bytes     int64
	// left has what is left out, each as KIND NAME.
	left map[string]bool
}

func (j *judging) judgeAll(ctx context.Context, other client.Catalog, k *kind) error {
	count := client.MergeCount{Kind: k.name}
	for paging := (client.Paging{Limit: 200}); ; {
		page, err := other.Holdings(ctx, k.name, paging)
		if web.StatusOf(err) == http.StatusUnauthorized {
			err = errors.New("it wants a token of one of its admins, given as --from-token")
		}
		if err != nil {
			return web.Problemf(http.StatusFailedDependency, "the other catalog cannot be read: %v", err)
		}
		for _, held := range page.Items {
			if err := j.judge(k, held, &count); err != nil {
				return err
			}
		}
		if paging.Cursor = page.Next; page.Next == "" {
			j.report.Counts = append(j.report.Counts, count)
			return nil
		}
	}
}

func (j *judging) judge(k *kind, held client.Holding, count *client.MergeCount) error {
	if j.bytes += int64(len(held.Data)); j.bytes > maxBytes {
		return web.Problemf(http.StatusBadRequest, "the other catalog holds over %d GiB, which is more than a merge takes", maxBytes>>30)
	}
	if held.Format != format {
		return web.Problemf(http.StatusFailedDependency, "the other catalog sends format %d, and this one reads %d; run the same release of millrace for both", held.Format, format)
	}
	v, err := k.judge(j.read, held.Data)
	if at := slices.IndexFunc(v.needs, func(need string) bool { return j.left[need] }); v.clash == "" && at >= 0 {
		v.clash = "it needs the " + v.needs[at] + ", which clashes"
	}
	switch {
	case v.clash != "":
		count.Clash, j.left[k.name+" "+held.Name] = count.Clash+1, true
		j.report.Clashes = append(j.report.Clashes, client.Clash{Kind: k.name, Name: held.Name, Reason: v.clash})
	case v.has:
		count.Same++
	default:
		count.New, j.additions = count.New+1, append(j.additions, addition{k, held})
	}
	return err
}

func addAll(tx store.Session, actor access.Actor, additions []addition, from string) error {
	for _, a := range additions {
		v, err := a.kind.judge(tx, a.Data)
		if err == nil && v.clash != "" {
			err = web.Problemf(http.StatusConflict, "it has come to clash, since %s", v.clash)
		}
		if err == nil && !v.has {
			err = a.kind.add(tx, a.Data)
		}
		if problem, refused := errors.AsType[*web.Problem](err); refused {
			return web.NewProblem(problem.Status, fmt.Sprintf("the merge has stopped at the %s %s: %s; merge again to go on", a.kind.name, a.Name, problem.Detail))
		}
		if err == nil {
			err = actor.Did(tx, "merge", a.kind.name, a.Name, "from %s", from)
		}
		if err != nil {
			return err
		}
	}
	return tx.Revise()
}
