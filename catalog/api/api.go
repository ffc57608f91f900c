// Package api is the catalog's HTTP API. One table of routes gives both the handlers and the OpenAPI document.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"millrace/catalog/access"
	"millrace/catalog/alert"
	"millrace/catalog/aliases"
	"millrace/catalog/copies"
	"millrace/catalog/datasets"
	"millrace/catalog/discover"
	"millrace/catalog/findings"
	"millrace/catalog/health"
	"millrace/catalog/merge"
	"millrace/catalog/promapi"
	"millrace/catalog/registry"
	"millrace/catalog/resources"
	"millrace/catalog/retire"
	"millrace/catalog/rules"
	"millrace/catalog/store"
	"millrace/catalog/trials"
	"millrace/catalog/usage"
	"millrace/client"
	"millrace/internal/web"
)

// Services are what the routes ask.
type Services struct {
	Access    *access.Service
	Registry  *registry.Service
	Discovery *discover.Service
	Datasets  *datasets.Service
	Health    *health.Service
	Alerts    *alert.Service
	Copies    *copies.Service
	Aliases   *aliases.Service
	Merges    *merge.Service
	Resources *resources.Service
	Rules     *rules.Service
	Findings  *findings.Service
	Trials    *trials.Service
	Usage     *usage.Service
	Retiring  *retire.Service
	Log       *slog.Logger
}

// API is an http.Handler.
type API struct {
	Services
	http.Handler
	routes []route
	// logFailure keeps an outage from filling the log.
	logFailure rate.Sometimes
}

// route is one operation.
type route struct {
	method, path, summary string
	// query names its parameters.
	query []string
	// in and out are the types of its bodies, or nil for none.
	in, out reflect.Type
	serve   func(*call) error
	// identify, unless nil, recognises callers that have no token of the catalog's.
	identify func(*http.Request) (access.Actor, error)
}

// call is a request whose caller has been recognised.
type call struct {
	*http.Request
	w     http.ResponseWriter
	ctx   context.Context
	actor access.Actor
	// paging and numbers have been checked.
	paging  client.Paging
	numbers map[string]int
}

// numeric names the parameters that are whole numbers.
var numeric = []string{"id", "limit", "version", "depth", "seconds"}

// none is the type of an absent body.
type none struct{}

func typeOf[T any]() reflect.Type {
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[none]() {
		return t
	}
	return nil
}

// maxBody allows for a heartbeat with the flows of large topologies.
const maxBody = 32 << 20

// taking makes a route whose request has a body.
func taking[In, Out any](method, path, summary string, answer func(*call, In) (Out, error), query ...string) route {
	r := route{method: method, path: path, summary: summary, query: query, in: typeOf[In](), out: typeOf[Out]()}
	r.serve = func(c *call) error {
		var in In
		if r.in != nil {
			// A later worker may say more of itself than this catalog knows of.
			if err := web.ReadJSON(c.Request, &in, maxBody, r.in != typeOf[client.Heartbeat]()); err != nil {
				return web.Problemf(http.StatusBadRequest, "the body cannot be read: %v; /openapi.json describes it", err)
			}
		}
		out, err := answer(c, in)
		switch {
		case err != nil:
		case r.out == nil:
			c.w.WriteHeader(http.StatusNoContent)
		default:
			web.SendJSON(c.w, out)
		}
		return err
	}
	return r
}

func giving[Out any](method, path, summary string, answer func(*call) (Out, error), query ...string) route {
	return taking(method, path, summary, func(c *call, _ none) (Out, error) { return answer(c) }, query...)
}

func get[Out any](path, summary string, answer func(*call) (Out, error), query ...string) route {
	return giving(http.MethodGet, path, summary, answer, query...)
}

func list[Out any](path, summary string, answer func(*call) (Out, error), query ...string) route {
	return get(path, summary, answer, append(query, "cursor", "limit")...)
}

func remove(path, summary string, do func(*call) error) route {
	return giving(http.MethodDelete, path, summary, func(c *call) (none, error) { return none{}, do(c) })
}

// New returns the API.
func New(services Services) *API {
	a := &API{Services: services, logFailure: rate.Sometimes{Interval: 10 * time.Second}}
	a.routes = slices.Concat(a.accessRoutes(), a.definitionRoutes(), a.datasetRoutes(), a.healthRoutes(), a.alertRoutes(), a.workerRoutes(), a.governanceRoutes(),
		a.aliasRoutes(), a.retiringRoutes(), a.copyRoutes(), a.mergeRoutes(),
		a.trialRoutes(),
		a.reportRoutes(),
	)
	mux := http.NewServeMux()
	for _, r := range a.routes {
		mux.HandleFunc(r.method+" "+r.path, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			if err := a.serve(r, w, request); err != nil {
				a.ProblemOf(request, err).Send(w)
			}
		})
	}
	mux.HandleFunc(promapi.Prefix, a.servePrometheus)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		web.Problemf(http.StatusNotFound, "there is no route %s %s; /openapi.json lists them", r.Method, r.URL.EscapedPath()).Send(w)
	})
	guard := http.NewCrossOriginProtection()
	guard.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		web.NewProblem(http.StatusForbidden, "another site's page may not change the catalog").Send(w)
	}))
	a.Handler = guard.Handler(mux)
	return a
}

var errOtherSite = web.NewProblem(http.StatusForbidden, "another site's page may not ask the catalog")

func (a *API) serve(r route, w http.ResponseWriter, request *http.Request) (err error) {
	// Such a page cannot read an answer, but a GET can make the catalog read a server.
	if site := request.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return errOtherSite
	}
	c := &call{Request: request, w: w, ctx: request.Context(), numbers: map[string]int{}}
	if r.identify == nil {
		r.identify = a.Access.Identify
	}
	if c.actor, err = r.identify(request); err != nil {
		return err
	}
	for _, name := range numeric {
		text := request.PathValue(name)
		if slices.Contains(r.query, name) {
			text = c.param(name)
		}
		number, err := strconv.ParseUint(text, 10, 31)
		if text != "" && (err != nil || name == "limit" && number > store.MaxLimit) {
			return web.Problemf(http.StatusBadRequest, "%s must be a whole number, and limit at most %d", name, store.MaxLimit)
		}
		c.numbers[name] = int(number)
	}
	c.paging = client.Paging{Cursor: c.param("cursor"), Limit: c.numbers["limit"]}
	return r.serve(c)
}

func (c *call) param(name string) string { return c.URL.Query().Get(name) }
func (c *call) name() string             { return c.PathValue("name") }

// ProblemOf takes any error but a problem for the database's, which may pass.
func (a *API) ProblemOf(r *http.Request, err error) *web.Problem {
	if problem, ok := errors.AsType[*web.Problem](err); ok {
		return problem
	}
	if r.Context().Err() == nil {
		a.logFailure.Do(func() { a.Log.Warn("the catalog is failing requests", "error", err) })
	}
	return web.NewProblem(http.StatusServiceUnavailable, "the catalog cannot use its database; its log has the cause")
}
