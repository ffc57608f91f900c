package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Each task keeps a dead list of its own, and a record that no shard can read is on every shard's.

// deadPage is a client.DeadPage whose records keep the fields that the catalog does not know.
type deadPage struct {
	Records []fields `json:"records"`
	Total   int      `json:"total"`
	Next    string   `json:"next,omitempty"`
	task    string
}

func (r *relay) deadPage(ctx context.Context, task string, tasks int, after string, page *deadPage) error {
	page.task = task
	path := "/v1/topologies/" + url.PathEscape(r.call.name()) + "/dead"
	return r.ask(ctx, question{task: task, method: http.MethodGet, path: path, query: url.Values{"after": {after}}}, tasks, page)
}

// listDead joins a page of each task's list. Its cursor holds those of the tasks that have more.
func (r *relay) listDead() (any, error) {
	cursors, err := url.ParseQuery(r.call.param("after"))
	if err != nil {
		return nil, store.ErrBadCursor
	}
	if err := r.checkOwners(); err != nil {
		return nil, err
	}
	pages, err := inOrder(r, func(ctx context.Context, task string, tasks int, page *deadPage) error {
		if len(cursors) > 0 && !cursors.Has(task) {
			return nil
		}
		return r.deadPage(ctx, task, tasks, cursors.Get(task), page)
	})
	if err != nil {
		return nil, err
	}
	joined, next, holders, unlisted := deadPage{Records: []fields{}}, url.Values{}, map[string][]string{}, 0
	for _, page := range pages {
		for _, record := range page.Records {
			id := string(record["id"])
			if holders[id] == nil {
				joined.Records = append(joined.Records, record)
			}
			holders[id] = append(holders[id], page.task)
		}
		if unlisted = max(unlisted, page.Total-len(page.Records)); page.Next != "" {
			next.Set(page.task, page.Next)
		}
	}
	for _, record := range joined.Records {
		if tasks := holders[string(record["id"])]; tasks[0] != "" {
			record["tasks"], _ = json.Marshal(tasks) // They are strings.
		}
	}
	// How far the lists overlap beyond these pages is unknown, so there are at least so many.
	joined.Total, joined.Next = len(joined.Records)+unlisted, next.Encode()
	return joined, nil
}

// deadHolders returns the tasks that have each record, by its ID.
func (r *relay) deadHolders() (map[string][]string, error) {
	var mu sync.Mutex
	holders := map[string][]string{}
	_, err := inOrder(r, func(ctx context.Context, task string, tasks int, _ *none) error {
		for after := ""; ; {
			var page deadPage
			err := r.deadPage(ctx, task, tasks, after, &page)
			mu.Lock()
			for _, record := range page.Records {
				var id string
				if json.Unmarshal(record["id"], &id) == nil {
					holders[id] = append(holders[id], task)
				}
			}
			mu.Unlock()
			if after = page.Next; err != nil || after == "" {
				return err
			}
		}
	})
	return holders, err
}

// fullID completes an ID whose source is left out.
func fullID(holders map[string][]string, id string) (string, error) {
	if holders[id] != nil {
		return id, nil
	}
	var matches []string
	for full := range holders {
		if strings.HasSuffix(full, "/"+id) {
			matches = append(matches, full)
		}
	}
	switch slices.Sort(matches); len(matches) {
	case 0:
		return "", web.Problemf(http.StatusBadRequest, "the dead list has no record %q; see `millrace dead list`", id)
	case 1:
		return matches[0], nil
	}
	return "", web.Problemf(http.StatusBadRequest, "%s is the id of several records; write %s", id, strings.Join(matches, " or "))
}

// removeDead replays or drops. A task refuses an ID that it lacks, so each is given only its own.
func (r *relay) removeDead() (any, error) {
	var selection client.DeadSelection
	if err := web.ReadJSON(r.call.Request, &selection, maxBody, true); err != nil {
		return nil, web.Problemf(http.StatusBadRequest, `%v; send {"ids": [...]} or {"all": true}`, err)
	}
	if selection.All == (len(selection.IDs) > 0) {
		return nil, web.NewProblem(http.StatusBadRequest, "give either the ids that `millrace dead list` shows, or --all")
	}
	if err := r.checkOwners(); err != nil {
		return nil, err
	}
	holders, err := r.deadHolders()
	if err != nil {
		return nil, err
	}
	chosen, idsOf := map[string][]string{}, map[string][]string{}
	for _, id := range selection.IDs {
		if id, err = fullID(holders, id); err != nil {
			return nil, err
		}
		chosen[id] = holders[id]
	}
	for _, id := range slices.Sorted(maps.Keys(chosen)) {
		for _, task := range chosen[id] {
			idsOf[task] = append(idsOf[task], id)
		}
	}
	outcomes, err := inOrder(r, func(ctx context.Context, task string, tasks int, outcome *client.DeadOutcome) error {
		own := selection
		if own.IDs = idsOf[task]; !own.All && own.IDs == nil {
			return nil
		}
		body, _ := json.Marshal(own) // It is plain data.
		return r.ask(ctx, question{task: task, method: http.MethodPost, path: r.call.URL.EscapedPath(), body: body}, tasks, outcome)
	})
	if selection.All {
		chosen = holders
	}
	return joinOutcomes(outcomes, len(chosen)), err
}

// joinOutcomes counts each of so many records once, and as removed only if no task has kept it.
func joinOutcomes(outcomes []client.DeadOutcome, records int) (joined client.DeadOutcome) {
	kept := map[string]bool{}
	for _, outcome := range outcomes {
		for _, refusal := range outcome.Kept {
			if !kept[refusal.ID] {
				kept[refusal.ID], joined.Kept = true, append(joined.Kept, refusal)
			}
		}
	}
	joined.Removed = max(records-len(kept), 0)
	return joined
}
