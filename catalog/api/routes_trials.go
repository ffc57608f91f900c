package api

import (
	"context"
	"net/http"
	"net/url"

	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

func (a *API) trialRoutes() []route {
	s := a.Trials
	return []route{
		taking(http.MethodPost, "/v1/compare", "Compare two datasets or two versions of a topology, and record that", func(c *call, request client.ComparisonRequest) (client.Comparison, error) {
			return s.Compare(c.ctx, c.actor, request, callersNames{a, c})
		}),
		taking(http.MethodPost, "/v1/comparisons", "Record a comparison that was made elsewhere", func(c *call, made client.Comparison) (client.Comparison, error) {
			return s.Record(c.ctx, c.actor, made)
		}),
		list("/v1/comparisons", "List comparisons", func(c *call) (client.Page[client.Comparison], error) {
			return s.Comparisons(c.ctx, c.param("topology"), c.paging)
		}, "topology"),
		get("/v1/comparisons/{id}", "Read a comparison's counts, checksums and verdicts", func(c *call) (client.Comparison, error) {
			return s.Comparison(c.ctx, int64(c.numbers["id"]))
		}),
		taking(http.MethodPost, "/v1/canaries", "Store a file that has matched, and put it on probation", func(c *call, request client.CanaryRequest) (client.CanaryPlan, error) {
			return s.Apply(c.ctx, c.actor, request)
		}),
		list("/v1/canaries", "List canaries", func(c *call) (client.Page[client.Canary], error) {
			return s.Canaries(c.ctx, c.actor, c.param("topology"), c.paging)
		}, "topology"),
		get("/v1/canaries/{id}", "Say how a canary's probation stands", func(c *call) (client.Canary, error) { return s.Canary(c.ctx, c.actor, int64(c.numbers["id"])) }),
		get("/v1/topologies/{name}/bundle", "Give a version with its connections, as a worker would get it", func(c *call) (client.Bundle, error) {
			return a.Registry.Bundle(c.ctx, c.actor, c.name(), c.numbers["version"])
		}, "version"),
		{
			method: http.MethodGet, path: "/v1/topologies/{name}/file", summary: "Read a topology that runs from a file, without its secrets", out: typeOf[client.TopologyFile](),
			serve: func(c *call) error { return a.forward(c, lever{role: client.Editor, workers: []string{""}}) },
		},
	}
}

// callersNames is trials.Names for a comparison in this process.
type callersNames struct {
	api *API
	*call
}

func (n callersNames) Resolve(ctx context.Context, needs client.Needs) (client.Bundle, error) {
	return n.api.Registry.Resolve(ctx, n.actor, needs)
}

// Bundle keeps a version whose views have variables to its owner, since rows could show this process's values of them.
func (n callersNames) Bundle(ctx context.Context, name string, version int) (client.Bundle, error) {
	bundle, err := n.api.Registry.Bundle(ctx, n.actor, name, version)
	if err == nil && topology.HasReference(bundle.Text) {
		err = n.actor.NeedsTeam(client.Editor, bundle.Owner, "have the catalog compare "+name+", which names variables")
	}
	return bundle, err
}

func (callersNames) TopologyFile(_ context.Context, name string) (client.TopologyFile, error) {
	return client.TopologyFile{}, web.Problemf(http.StatusNotFound, "no topology %q is applied; one that runs from a file is compared with `millrace compare`, where its secrets are set", name)
}

func (n callersNames) Lineage(ctx context.Context, dataset string, q client.LineageQuery) (client.Lineage, error) {
	return n.api.Datasets.Lineage(ctx, dataset, q)
}

// Wait makes that request in the caller's name.
func (n callersNames) Wait(ctx context.Context, name string) error {
	request := n.Clone(ctx)
	request.URL, request.Body = &url.URL{Path: "/v1/topologies/" + name + "/wait"}, http.NoBody
	answer := unheard{header: http.Header{}}
	if n.api.ServeHTTP(&answer, request); answer.status >= http.StatusBadRequest {
		return web.Problemf(answer.status, "%s could not be waited for", name)
	}
	return nil
}

// unheard keeps only the status of an answer.
type unheard struct {
	header http.Header
	status int
}

func (u *unheard) Header() http.Header            { return u.header }
func (u *unheard) WriteHeader(status int)         { u.status = status }
func (u *unheard) Write(body []byte) (int, error) { return len(body), nil }
