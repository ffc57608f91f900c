package api

import (
	"context"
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
	// overTasks answers for a topology that a fleet runs. Without it, only other workers can.
	overTasks func(*relay) (any, error)
}

func (a *API) workerRoutes() []route {
	anyWorker, gateways, pipelines := []string{"", client.IndexRole, client.GatewayRole}, []string{"", client.GatewayRole}, []string{""}
	pass := func(l lever, r route) route {
		r.path, r.serve = "/v1/topologies/{name}"+r.path, func(c *call) error { return a.forward(c, l) }
		return r
	}
	anything, selection, outcome := typeOf[json.RawMessage](), typeOf[client.DeadSelection](), typeOf[client.DeadOutcome]()
	return []route{
		pass(lever{"", "", anyWorker, (*relay).wait}, route{
			method: http.MethodPost, path: "/wait", summary: "Return once the sinks hold all that the sources have now", query: []string{"sink"}, out: anything,
		}),
		pass(lever{client.Editor, "verify", anyWorker, (*relay).pull}, route{
			method: http.MethodPost, path: "/verify", summary: "Compare the sinks with their sources", query: []string{"sink", "repair"}, out: anything,
		}),
		pass(lever{client.Editor, "pause", pipelines, (*relay).pull}, route{
			method: http.MethodPost, path: "/pause", summary: "Stop writing to sinks", query: []string{"sink"}, out: anything,
		}),
		pass(lever{client.Editor, "resume", pipelines, (*relay).pull}, route{
			method: http.MethodPost, path: "/resume", summary: "Go on writing to sinks", query: []string{"sink", "allow_deletes"}, out: anything,
		}),
		pass(lever{client.Editor, "resync", pipelines, (*relay).pull}, route{
			method: http.MethodPost, path: "/resync", summary: "Compare sinks with their views, and write the differences", query: []string{"sink", "dry_run", "resnapshot"}, out: anything,
		}),
		pass(lever{client.Editor, "remove sinks", pipelines, (*relay).pull}, route{
			method: http.MethodPost, path: "/remove", summary: "Give sinks up, and perhaps delete their data", query: []string{"sink", "with_data", "dry_run"}, out: anything,
		}),
		pass(lever{client.Editor, "threads", anyWorker, nil}, route{
			method: http.MethodPost, path: "/threads", summary: "Change the limits on an index's threads", query: []string{"sink"}, in: typeOf[client.ThreadLimits](), out: anything,
		}),
		pass(lever{client.Viewer, "", anyWorker, (*relay).listDead}, route{
			method: http.MethodGet, path: "/dead", summary: "Read the dead list", query: []string{"after"}, out: typeOf[client.DeadPage](),
		}),
		pass(lever{client.Editor, "replay", anyWorker, (*relay).removeDead}, route{
			method: http.MethodPost, path: "/dead/replay", summary: "Try records of the dead list again", in: selection, out: outcome,
		}),
		pass(lever{client.Editor, "drop dead", anyWorker, (*relay).removeDead}, route{
			method: http.MethodPost, path: "/dead/drop", summary: "Discard records of the dead list", in: selection, out: outcome,
		}),
		pass(lever{client.Viewer, "try policy", gateways, nil}, route{
			method: http.MethodGet, path: "/policies/{policy}", summary: "Run a policy, with its parameters in the query", out: anything,
		}),
	}
}

func (a *API) forward(c *call, l lever) error {
	reach, err := a.Health.Reach(c.ctx, c.name())
	if err == nil && l.role != "" {
		err = c.actor.NeedsTeam(l.role, reach.Owner, "do this to "+c.name())
	}
	if err != nil {
		return err
	}
	if len(reach.Tasks) > 0 && l.overTasks != nil {
		answer, err := l.overTasks(&relay{API: a, call: c, action: l.action, reach: reach})
		if err == nil {
			web.SendJSON(c.w, answer)
		}
		return err
	}
	address := reach.Any(l.workers...).Address
	if address == "" {
		return noWorker("no worker of %s is reporting; see `millrace diagnose %[1]s`", c.name())
	}
	response, err := a.send(c.ctx, c, l.action, c.Method, address, c.URL.RequestURI(), c.Body)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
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

func noWorker(format string, args ...any) error {
	problem := web.Problemf(http.StatusServiceUnavailable, format, args...)
	problem.Type = web.NoWorker
	return problem
}

// send passes a request on with a ticket in place of the caller's token, so that a worker learns no
// secret, and the catalog need keep none of the worker's.
func (a *API) send(ctx context.Context, c *call, action, method, address, target string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address+target, body)
	if err != nil {
		return nil, err
	}
	ticket, err := a.Access.IssueTicket(c.ctx, c.actor, web.Line(request), action, c.name())
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+ticket.Secret)
	response, err := web.Direct.Do(request)
	if err != nil {
		return nil, unreached(address, errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusUnauthorized {
		_ = response.Body.Close()
		return nil, unreached(address, "something else answers there")
	}
	return response, nil
}

func unreached(address string, why any) error {
	return web.Problemf(http.StatusBadGateway, "the catalog cannot reach the worker at %s (%v); give the worker a --listen and an --advertise that it can", address, why)
}
