package api

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// inOrder calls do for the shards at once, then for the main task, which they feed, and last with an
// empty task if the indexes have a worker of their own. It returns the answers in that order.
func inOrder[T any](r *relay, do func(ctx context.Context, task string, tasks int, answer *T) error) ([]T, error) {
	names := r.tasks()
	count, answers := len(names), make([]T, len(names)+1)
	shards, ctx := errgroup.WithContext(r.call.ctx)
	if !r.insistent {
		// A lever is not broken off halfway on one shard because another has failed.
		ctx = r.call.ctx
	}
	for i, name := range names[:count-1] {
		shards.Go(func() error { return do(ctx, name, count, &answers[i]) })
	}
	if err := shards.Wait(); err != nil {
		return nil, err
	}
	if err := do(r.call.ctx, names[count-1], count, &answers[count-1]); err != nil {
		return nil, err
	}
	// Only a fresh look shows that those who answered were all of the tasks.
	r.readAt = time.Time{}
	indexer, err := r.holderOf("", count)
	if err != nil || indexer.Address == "" {
		return answers[:count], err
	}
	return answers, do(r.call.ctx, "", count, &answers[count])
}

// checkOwners refuses at once what some task could not follow, so that the others are left as they are.
func (r *relay) checkOwners() error {
	for _, holder := range r.reach.Tasks {
		if holder.Overdue {
			return r.ownerless(holder.Task)
		}
	}
	return nil
}

// checkSink refuses a name that the topology lacks, since each task takes it for another's.
func (r *relay) checkSink() error {
	wanted := r.call.param("sink")
	covered := func(name string) bool { return name == wanted || strings.HasPrefix(name, wanted+".") }
	if wanted == "" || slices.ContainsFunc(r.reach.Reported, covered) {
		return nil
	}
	t, err := r.Health.Topology(r.call.ctx, r.call.name())
	if t.Flow == nil {
		return err
	}
	var names []string
	for _, node := range t.Flow.Nodes {
		if node.Kind == client.SinkNode || node.Kind == client.IndexNode {
			names = append(names, node.Name)
		}
	}
	if slices.ContainsFunc(names, covered) {
		return nil
	}
	return web.Problemf(http.StatusNotFound, "%s has no sink %q%s", t.Name, wanted, suggest.Clause(wanted, names))
}

func (r *relay) wait() (any, error) {
	for r.insistent = true; ; {
		if answer, err := r.askAll(); !errors.Is(err, errResharded) {
			return answer, err
		}
	}
}

func (r *relay) pull() (any, error) {
	if err := r.checkOwners(); err != nil {
		return nil, err
	}
	return r.askAll()
}

type fields = map[string]json.RawMessage

// askAll passes the request to every task, and joins the answers' sinks.
func (r *relay) askAll() (any, error) {
	if err := r.checkSink(); err != nil {
		return nil, err
	}
	answers, err := inOrder(r, func(ctx context.Context, task string, tasks int, answer *fields) error {
		err := r.ask(ctx, question{task: task, method: r.call.Method, path: r.call.URL.EscapedPath(), query: r.call.URL.Query()}, tasks, answer)
		if code := web.StatusOf(err); task == "" && (code == http.StatusNotFound || code == http.StatusBadRequest) {
			// The request is not for an index.
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	joined, sinks := fields{}, []json.RawMessage{}
	for _, answer := range answers {
		var some []json.RawMessage
		if text := answer["sinks"]; text != nil && json.Unmarshal(text, &some) != nil {
			return nil, web.NewProblem(http.StatusBadGateway, "a worker's answer has no list of sinks")
		}
		sinks = append(sinks, some...)
		maps.Copy(joined, answer)
	}
	if joined["sinks"] != nil {
		joined["sinks"], err = json.Marshal(sinks)
	}
	return joined, err
}
