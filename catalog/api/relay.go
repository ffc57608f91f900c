package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/catalog/health"
	"millrace/internal/web"
)

const (
	// ownerPatience is how long a task's next owner is looked for, and ownerPoll how often.
	ownerPatience = time.Minute
	ownerPoll     = 200 * time.Millisecond
	// A worker that still reports a task stayProof after it has refused a request was not giving the task up.
	stayProof = 2 * time.Second
	// maxAnswer is far above a page of a dead list, or the verdicts of a thousand sinks.
	maxAnswer = 64 << 20
)

// relay takes one request to the tasks of a topology, wherever they move meanwhile.
type relay struct {
	*API
	call *call
	// action goes into the audit log with the first ticket.
	action  string
	audited atomic.Bool
	// insistent says that the request is begun again if the tasks change.
	insistent bool

	mu sync.Mutex
	// reach is read once for all of the tasks, and was last at readAt.
	reach  health.Reach
	readAt time.Time
}

// question is a request to one task. An empty task stands for a worker of the topology's indexes.
type question struct {
	task, method, path string
	query              url.Values
	body               []byte
}

var (
	errMoved     = errors.New("the task has another owner")
	errResharded = web.NewProblem(http.StatusConflict, "the topology's number of shards has changed meanwhile; ask again")
)

// tasks names those that there are now.
func (r *relay) tasks() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, holder := range r.reach.Tasks {
		names = append(names, holder.Task)
	}
	return names
}

// holderOf returns errResharded unless the topology still has so many tasks.
func (r *relay) holderOf(task string, tasks int) (health.Holder, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) > ownerPoll/2 {
		reach, err := r.Health.Reach(r.call.ctx, r.call.name())
		if err != nil {
			return health.Holder{}, err
		}
		r.reach, r.readAt = reach, time.Now()
	}
	switch {
	case len(r.reach.Tasks) == 0:
		return health.Holder{}, noWorker("no fleet runs %s any more; see `millrace diagnose %[1]s`", r.call.name())
	case len(r.reach.Tasks) != tasks:
		return health.Holder{}, errResharded
	case task == "":
		return r.reach.Indexer(), nil
	}
	return r.reach.Tasks[slices.IndexFunc(r.reach.Tasks, func(h health.Holder) bool { return h.Task == task })], nil
}

// ask has a task's owner answer, and looks for the next if it is gone. The topology has so many tasks.
func (r *relay) ask(ctx context.Context, q question, tasks int, answer any) error {
	var refuser health.Holder
	var refusal error
	var refusedAt, lostAt time.Time
	for {
		holder, err := r.holderOf(q.task, tasks)
		if err != nil {
			return err
		}
		stays := refusal != nil && holder.Process == refuser.Process
		switch declined := stays && web.StatusOf(refusal) == http.StatusServiceUnavailable; {
		case declined && holder.Failed, declined && holder.ReportedAt.Sub(refusedAt) > stayProof:
			return r.blame(refuser, refusal)
		case holder.Address == "", declined:
			// What has failed in earnest, such as a resync, is not begun again on the same worker.
		default:
			if holder.Process != refuser.Process {
				lostAt = time.Time{}
			}
			if refusal = r.attempt(ctx, q, holder, tasks, answer); refusal == nil || ctx.Err() != nil {
				return refusal
			}
			if refuser, refusedAt = holder, r.Health.Now(); !mayHaveMoved(q, refusal) {
				return r.blame(holder, refusal)
			}
		}
		switch {
		case lostAt.IsZero():
			lostAt = r.Health.Now()
		case r.Health.Now().Sub(lostAt) <= ownerPatience:
		case holder.Address == "":
			return r.ownerless(q.task)
		default:
			return r.blame(refuser, refusal)
		}
		select {
		case <-time.After(ownerPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func mayHaveMoved(q question, err error) bool {
	problem, ok := errors.AsType[*web.Problem](err)
	switch {
	case !ok:
		return errors.Is(err, errMoved)
	case problem.Status == http.StatusNotFound:
		return q.task != ""
	}
	return problem.Status == http.StatusBadGateway || problem.Status == http.StatusServiceUnavailable && problem.Type != web.NoWorker
}

func (r *relay) ownerless(task string) error {
	what := "task " + task
	if task == "" {
		what = "the indexes"
	}
	return noWorker("no worker reports %s of %s; see `millrace diagnose %[2]s`", what, r.call.name())
}

// blame names the task in a worker's problem.
func (r *relay) blame(holder health.Holder, err error) error {
	problem, ok := errors.AsType[*web.Problem](err)
	if !ok || holder.Task == "" || problem == errResharded || problem.Type == web.NoWorker {
		return err
	}
	named := *problem
	named.Detail = fmt.Sprintf("task %s on worker %s: %s", holder.Task, holder.Worker, problem.Detail)
	return &named
}

// attempt makes one request, and gives it up once its worker has lost the task: a frozen one never answers.
func (r *relay) attempt(ctx context.Context, q question, holder health.Holder, tasks int, answer any) error {
	ctx, abandon := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer abandon(nil)
	watching.Go(func() { abandon(r.watch(ctx, holder, tasks)) })
	err := r.exchange(ctx, q, holder.Address, answer)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// watch returns why a request to holder is in vain, or nil once ctx ends.
func (r *relay) watch(ctx context.Context, holder health.Holder, tasks int) error {
	for seenAt := r.Health.Now(); ; {
		select {
		case <-time.After(ownerPoll):
		case <-ctx.Done():
			return nil
		}
		switch now, err := r.holderOf(holder.Task, tasks); {
		case web.StatusOf(err) != 0:
			return err
		case err != nil:
			// The catalog's own outage is no reason to stop a worker.
		case now.Process == holder.Process:
			seenAt = r.Health.Now()
		case now.Address != "":
			return errMoved
		case r.Health.Now().Sub(seenAt) > ownerPatience:
			return r.ownerless(holder.Task)
		}
	}
}

func (r *relay) exchange(ctx context.Context, q question, address string, answer any) error {
	query, action := url.Values{}, ""
	maps.Copy(query, q.query)
	if query.Del("task"); q.task != "" {
		query.Set("task", q.task)
	}
	if q.method != http.MethodGet && !r.audited.Swap(true) {
		action = r.action
	}
	response, err := r.send(ctx, r.call, action, q.method, address, q.path+"?"+query.Encode(), bytes.NewReader(q.body))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return unreached(address, err)
	}
	problem := web.NewProblem(response.StatusCode, "")
	if response.StatusCode != http.StatusOK {
		answer = problem
	}
	if json.Unmarshal(text, answer) != nil || response.StatusCode != http.StatusOK && response.StatusCode < http.StatusBadRequest {
		return unreached(address, "something else answers there")
	}
	if problem.Status = response.StatusCode; problem.Status != http.StatusOK {
		return problem
	}
	return nil
}
