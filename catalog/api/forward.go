package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"millrace/client"
	"millrace/internal/web"
)

// lever is a request that only a topology's worker can answer.
type lever struct {
	// role is what the owner's members need. With none, anyone may ask.
	role string
	// action is its name in the audit log, if it is logged.
	action string
	// workers lists the roles that can answer, the best first.
	workers []string
}

func (a *API) workerRoutes() []route {
	anyWorker, gateways, pipelines := []string{"", "index", "gateway"}, []string{"", "gateway"}, []string{""}
	pass := func(l lever, r route) route {
		r.path, r.serve = "/v1/topologies/{name}"+r.path, func(c *call) error { return a.forward(c, l) }
		return r
	}
	anything, selection, outcome := typeOf[json.RawMessage](), typeOf[client.DeadSelection](), typeOf[client.DeadOutcome]()
	return []route{
		pass(lever{"", "", anyWorker}, route{
			method: http.MethodPost, path: "/wait", summary: "Return once the sinks hold all that the sources have now", query: []string{"sink"}, out: anything,
		}),
		pass(lever{client.Editor, "verify", anyWorker}, route{
			method: http.MethodPost, path: "/verify", summary: "Compare the sinks with their sources", query: []string{"sink", "repair"}, out: anything,
		}),
		pass(lever{client.Editor, "pause", pipelines}, route{
			method: http.MethodPost, path: "/pause", summary: "Stop writing to sinks", query: []string{"sink"}, out: anything,
		}),
		pass(lever{client.Editor, "resume", pipelines}, route{
			method: http.MethodPost, path: "/resume", summary: "Go on writing to sinks", query: []string{"sink", "allow_deletes"}, out: anything,
		}),
		pass(lever{client.Editor, "resync", pipelines}, route{
			method: http.MethodPost, path: "/resync", summary: "Compare sinks with their views, and write the differences", query: []string{"sink", "dry_run"}, out: anything,
		}),
		pass(lever{client.Editor, "remove sinks", pipelines}, route{
			method: http.MethodPost, path: "/remove", summary: "Give sinks up, and perhaps delete their data", query: []string{"sink", "with_data", "dry_run"}, out: anything,
		}),
		pass(lever{client.Editor, "threads", anyWorker}, route{
			method: http.MethodPost, path: "/threads", summary: "Change the limits on an index's threads", query: []string{"sink"}, in: typeOf[client.ThreadLimits](), out: anything,
		}),
		pass(lever{client.Viewer, "", anyWorker}, route{
			method: http.MethodGet, path: "/dead", summary: "Read the dead list", query: []string{"after"}, out: typeOf[client.DeadPage](),
		}),
		pass(lever{client.Editor, "replay", anyWorker}, route{
			method: http.MethodPost, path: "/dead/replay", summary: "Try records of the dead list again", in: selection, out: outcome,
		}),
		pass(lever{client.Editor, "drop dead", anyWorker}, route{
			method: http.MethodPost, path: "/dead/drop", summary: "Discard records of the dead list", in: selection, out: outcome,
		}),
		pass(lever{client.Viewer, "try policy", gateways}, route{
			method: http.MethodGet, path: "/policies/{policy}", summary: "Run a policy, with its parameters in the query", out: anything,
		}),
	}
}

// forward passes a request on with a ticket in place of the caller's token, so that a worker learns no
// secret, and the catalog need keep none of the worker's.
func (a *API) forward(c *call, l lever) error {
	owner, address, err := a.Health.Reach(c.ctx, c.name(), l.workers...)
	if err == nil && l.role != "" {
		err = c.actor.NeedsTeam(l.role, owner, "do this to "+c.name())
	}
	if err != nil {
		return err
	}
	if address == "" {
		problem := web.Problemf(http.StatusServiceUnavailable, "no worker of %s is reporting; see `millrace diagnose %[1]s`", c.name())
		problem.Type = web.NoWorker
		return problem
	}
	request, err := http.NewRequestWithContext(c.ctx, c.Method, address+c.URL.RequestURI(), c.Body)
	if err != nil {
		return err
	}
	ticket, err := a.Access.IssueTicket(c.ctx, c.actor, web.Line(request), l.action, c.name())
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+ticket.Secret)
	response, err := web.Direct.Do(request)
	unreached := func(why any) error {
		return web.Problemf(http.StatusBadGateway, "the catalog cannot reach the worker at %s (%v); give the worker a --listen and an --advertise that it can", address, why)
	}
	if err != nil {
		return unreached(errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusUnauthorized {
		return unreached("something else answers there")
	}
	// A worker's word is not to be taken for a page of the catalog's.
	mediaType := "application/json"
	if response.StatusCode != http.StatusOK {
		mediaType = "application/problem+json"
	}
	c.w.Header().Set("Content-Type", mediaType)
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	c.w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(c.w, response.Body) // It is too late for a problem.
	return nil
}
