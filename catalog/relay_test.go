//go:build servers

package catalog_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
)

// serving returns a worker that checks its tickets, and sends what answer returns.
func (r rig) serving(name string, answer func(task string, request *http.Request) any) *catalogtest.Worker {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if err := r.Redeem(r.t.Context(), client.Ticket{Secret: web.Bearer(request), Request: web.Line(request)}); err != nil {
			r.t.Error(err)
		}
		body := answer(request.URL.Query().Get("task"), request)
		if problem, ok := body.(*web.Problem); ok {
			problem.Send(w)
			return
		}
		web.SendJSON(w, body)
	}))
	r.t.Cleanup(server.Close)
	return r.Worker(name, server.URL)
}

func sinkOf(task string, _ *http.Request) any {
	return map[string]any{"topology": "sales", "sinks": []map[string]string{{"task": task}}}
}

// meanwhile runs a request, and calls tick until it has returned.
func meanwhile(request func() error, tick func()) error {
	done := make(chan error, 1)
	go func() { done <- request() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(50 * time.Millisecond):
			tick()
		}
	}
}

func TestALeverGoesToTheShardsAtOnceAndThenToTheMainTask(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	var together sync.WaitGroup
	together.Add(2)
	asked := make(chan string, 3)
	a := c.serving("a", func(task string, request *http.Request) any {
		if task != status.MainTask {
			together.Done()
			together.Wait()
		}
		if asked <- task + " " + request.URL.Query().Get("dry_run"); task == status.MainTask {
			return map[string]any{"topology": "sales", "sinks": nil}
		}
		return sinkOf(task, request)
	})
	a.Flow.Nodes = []client.Node{{ID: "sink:served", Kind: client.SinkNode, Name: "served"}}
	a.Beat(shard(1, 1), shard(2, 2), mainTask(2, 3))
	equal(t, string(got(c.Resync(t.Context(), "sales", "served", true))(t)), `{"sinks":[{"task":"shard-1"},{"task":"shard-2"}],"topology":"sales"}`)
	equal(t, []string{<-asked, <-asked, <-asked}[2], "main true")
	equal(t, len(got(c.Audit(t.Context(), "topology/sales", client.Paging{}))(t).Items), 1)
	refused(t, errOf(c.Pause(t.Context(), "sales", "serve")), 404, `no sink "serve"`, "served")
	refused(t, errOf(c.As(c.Member("ads", client.Editor)).Pause(t.Context(), "sales", "")), 403)
}

func TestWaitFollowsATaskToItsNextOwner(t *testing.T) {
	for name, old := range map[string]func(*http.Request) any{
		"moved":    func(*http.Request) any { return web.NewProblem(404, "no such task") },
		"stopping": func(*http.Request) any { return web.NewProblem(503, "it is being stopped") },
		"frozen":   func(request *http.Request) any { <-request.Context().Done(); return nil },
		"killed":   func(*http.Request) any { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			c := alone(t, catalogtest.Options{})
			heir := c.serving("b", sinkOf)
			c.serving("a", func(_ string, request *http.Request) any {
				heir.Beat(mainTask(1, 2))
				return old(request)
			}).Beat(mainTask(1, 1))
			check(t, c.Wait(t.Context(), "sales"))
		})
	}
}

func TestWaitStartsAgainWhenTheShardsChange(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	asked := make(chan string, 3)
	heir := c.serving("b", func(task string, _ *http.Request) any { asked <- task; return struct{}{} })
	c.serving("a", func(string, *http.Request) any {
		heir.Beat(shard(1, 2), shard(2, 3), mainTask(2, 4))
		return struct{}{}
	}).Beat(mainTask(1, 1))
	check(t, c.Wait(t.Context(), "sales"))
	equal(t, len(asked), 3)
}

func TestAProblemNamesTheTask(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	asked := make(chan string, 100)
	a := c.serving("a", func(task string, request *http.Request) any {
		if asked <- task; task == "shard-2" && path.Base(request.URL.Path) == "resync" {
			return web.NewProblem(503, "the sink refuses")
		}
		return sinkOf(task, request)
	})
	beat := func() { a.Beat(shard(1, 1), shard(2, 2)) }
	beat()
	err := meanwhile(func() error { return errOf(c.Resync(t.Context(), "sales", "", false)) }, func() { c.PassWith(time.Second, beat) })
	refused(t, err, 503, "task shard-2 on worker a: the sink refuses")
	equal(t, len(asked), 2)

	err = meanwhile(func() error { return c.Wait(t.Context(), "sales") }, func() { c.PassWith(9*time.Second, beat) })
	refused(t, err, 503, "no worker reports task main of sales")
	refused(t, errOf(c.Pause(t.Context(), "sales", "")), 503, "no worker reports task main")
	equal(t, len(asked), 4)
}

func TestDeadListsAreOneOverAllTasks(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	var mu sync.Mutex
	lists := map[string][]string{"shard-1": {"clicks/0@1", "clicks/0@2", "clicks/0@4"}, "shard-2": {"clicks/0@1", "clicks/0@3", "views/0@4"}}
	c.serving("a", func(task string, request *http.Request) any {
		mu.Lock()
		defer mu.Unlock()
		if request.Method == http.MethodGet {
			page := client.DeadPage{Total: len(lists[task])}
			for _, id := range lists[task] {
				if len(page.Records) == 2 {
					page.Next = page.Records[1].ID
				} else if id > request.URL.Query().Get("after") {
					page.Records = append(page.Records, client.DeadRecord{ID: id})
				}
			}
			return page
		}
		var selection client.DeadSelection
		if err := json.NewDecoder(request.Body).Decode(&selection); err != nil || slices.ContainsFunc(selection.IDs, func(id string) bool { return !slices.Contains(lists[task], id) }) {
			return web.NewProblem(400, "no such record")
		}
		var outcome client.DeadOutcome
		lists[task] = slices.DeleteFunc(lists[task], func(id string) bool {
			if selection.All && id == "views/0@4" {
				outcome.Kept = append(outcome.Kept, client.DeadRefusal{ID: id})
				return false
			}
			return selection.All || slices.Contains(selection.IDs, id)
		})
		return outcome
	}).Beat(shard(1, 1), shard(2, 2), mainTask(2, 3))

	var listed []string
	for after := ""; ; {
		page := got(c.Dead(t.Context(), "sales", after))(t)
		listed = append(listed, each(page.Records, func(r client.DeadRecord) string { return fmt.Sprint(r.ID, r.Tasks) })...)
		if after = page.Next; after == "" {
			break
		}
	}
	equal(t, listed, []string{"clicks/0@1[shard-1 shard-2]", "clicks/0@2[shard-1]", "clicks/0@3[shard-2]", "clicks/0@4[shard-1]", "views/0@4[shard-2]"})
	drop := func(ids ...string) (client.DeadOutcome, error) {
		return c.DropDead(t.Context(), "sales", client.DeadSelection{IDs: ids})
	}
	refused(t, errOf(drop("0@1", "0@9")), 400, `no record "0@9"`)
	refused(t, errOf(drop("0@4")), 400, "clicks/0@4 or views/0@4")
	equal(t, got(drop("0@1", "clicks/0@3"))(t).Removed, 2)
	equal(t, got(c.ReplayDead(t.Context(), "sales", client.DeadSelection{All: true}))(t), client.DeadOutcome{Removed: 2, Kept: []client.DeadRefusal{{ID: "views/0@4"}}})
	equal(t, lists, map[string][]string{"shard-1": nil, "shard-2": {"views/0@4"}, "main": nil})
	equal(t, len(got(c.Audit(t.Context(), "topology/sales", client.Paging{}))(t).Items), 2)
}

func TestWaitRightAfterApplyAwaitsTheFleet(t *testing.T) {
	c := alone(t, catalogtest.Options{}).withShop()
	c.MustApply(sales + "shards: 2\n")
	refused(t, c.Wait(t.Context(), "sales"), 503, "no worker of sales")
	asked := make(chan string, 20)
	a := c.serving("a", func(task string, _ *http.Request) any { asked <- task; return struct{}{} })
	a.Beat()
	check(t, meanwhile(func() error { return c.Wait(t.Context(), "sales") }, func() { a.Beat(shard(1, 1), shard(2, 2), mainTask(2, 3)) }))
	equal(t, len(asked), 3)

	c.MustApply(sales + "shards: 3\n")
	var three []status.Report
	for i, name := range status.TasksOf(3) {
		three = append(three, catalogtest.AsTask(live("sales"), name, 3, uint64(10+i)))
	}
	check(t, meanwhile(func() error { return c.Wait(t.Context(), "sales") }, func() { a.Beat(three...) }))
	equal(t, len(asked), 3+4)
}
