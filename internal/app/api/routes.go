package api

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"millrace/catalog/access"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
	"millrace/workers/dead"
	"millrace/workers/gateway"
	"millrace/workers/index"
)

// Serve answers for a worker until ctx ends, and returns once every request has.
func Serve(ctx context.Context, listener net.Listener, backend Backend, token string) error {
	return serve(ctx, listener, worker{backend, token}.routes())
}

type worker struct {
	Backend
	token string
}

func (p worker) routes() http.Handler {
	mux := newMux(p.Catalog(), append(p.Collectors(), status.Collector(p.Reports), p.Gateway())...)
	mux.Handle("GET /healthz", probe(p, status.Report.Stops, false))
	mux.Handle("GET /readyz", probe(p, status.Report.Unready, true))
	handle := func(pattern string, answer func(r *http.Request, target Target) (any, error)) {
		mux.Handle(pattern, p.guarded(func(w http.ResponseWriter, r *http.Request) {
			body, err := answer(r, Target{r.PathValue("topology"), r.URL.Query().Get("sink")})
			reply(w, r, body, err)
		}))
	}
	handle("GET /v1/status", func(*http.Request, Target) (any, error) { return status.Statuses{Topologies: p.Reports()}, nil })
	handle("POST /v1/topologies/{topology}/wait", func(r *http.Request, target Target) (any, error) {
		return struct{}{}, p.Wait(r.Context(), target)
	})
	handle("POST /v1/topologies/{topology}/verify", func(r *http.Request, target Target) (any, error) {
		verdicts, err := p.Verify(r.Context(), target, r.URL.Query().Get("repair") == "true")
		return Verdicts{verdicts}, err
	})
	handle("GET /v1/topologies/{topology}/file", func(r *http.Request, target Target) (any, error) {
		return p.TopologyFile(r.Context(), target.Topology)
	})
	handle("POST /v1/topologies/{topology}/pause", func(r *http.Request, target Target) (any, error) { return p.Pause(r.Context(), target) })
	handle("POST /v1/topologies/{topology}/resume", withFlag("allow_deletes", p.Resume))
	handle("POST /v1/topologies/{topology}/resync", withFlag("dry_run", p.Resync))
	handle("POST /v1/topologies/{topology}/remove", withRemoval(p.Remove))
	handle("GET /v1/topologies/{topology}/dead", func(r *http.Request, target Target) (any, error) {
		return p.DeadPage(r.Context(), target.Topology, r.URL.Query().Get("after"))
	})
	handle("POST /v1/topologies/{topology}/dead/replay", withSelection(p.Replay))
	handle("POST /v1/topologies/{topology}/dead/drop", withSelection(p.Drop))
	handle("POST /v1/topologies/{topology}/threads", func(r *http.Request, target Target) (any, error) {
		var change index.LimitsChange
		if err := readBody(r, &change, `{"min": 2, "max": 32, "lag_records": 10000} or {"reset": true}`); err != nil {
			return nil, err
		}
		limits, err := p.Threads(r.Context(), target, change)
		return Threads{limits}, err
	})
	handle("GET /v1/topologies/{topology}/reports/{report}/data", p.askReport)
	handle("GET /v1/topologies/{topology}/reports/{report}/values/{dimension}", p.askReport)
	mux.Handle("GET /v1/topologies/{topology}/policies/{policy}", p.guarded(func(w http.ResponseWriter, r *http.Request) {
		p.Gateway().ServePolicy(w, r, r.PathValue("topology"), r.PathValue("policy"))
	}))
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == openAPIPath && r.Method == http.MethodGet && p.Catalog() != nil:
			describe(w, r, p.Catalog(), p.Gateway())
		case gateway.Serves(r):
			p.Gateway().ServeHTTP(w, r)
		default:
			mux.ServeHTTP(w, r)
		}
	}))
}

// guarded admits a request, and holds its topology. One with a token of the embedded catalog's goes
// there, and if its holder may ask, comes back with a ticket.
func (p worker) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if secret := web.Bearer(r); p.Catalog() != nil && secret != p.token && access.IsToken(secret) {
			p.Catalog().ServeHTTP(w, r)
			return
		}
		if err := p.authorize(r); err != nil {
			reply(w, r, nil, err)
			return
		}
		if name := r.PathValue("topology"); name != "" {
			held(p, name, w, r, next)
			return
		}
		next(w, r)
	}
}

// probe answers anyone with 200, or with 503 and a line for each fault.
func probe(backend Backend, faults func(status.Report) []string, ready bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if lines := backend.Faults(faults, ready); len(lines) > 0 {
			http.Error(w, strings.Join(lines, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// authorize asks for a ticket, or for the token if there is one. Without one it admits only this machine.
func (p worker) authorize(r *http.Request) error {
	switch secret := web.Bearer(r); {
	case p.token != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(p.token)) == 1:
	case strings.HasPrefix(secret, access.TicketPrefix):
		if err := p.Redeem(r.Context(), client.Ticket{Secret: secret, Request: web.Line(r)}); err != nil {
			return web.Problemf(http.StatusForbidden, "the worker could not check the catalog's ticket: %v", err)
		}
	case p.token != "":
		return web.NewProblem(http.StatusUnauthorized, "the process wants its token; give it with --token or MILLRACE_TOKEN")
	case !web.IsLocal(r):
		return web.NewProblem(http.StatusForbidden, "the process has no token, so it answers this only on loopback; start it with --token, and give the same here")
	}
	return nil
}

// maxBodyBytes is enough to name every record of a full dead list.
const maxBodyBytes = 16 << 20

func readBody(r *http.Request, into any, example string) error {
	if err := web.ReadJSON(r, into, maxBodyBytes, true); err != nil {
		return web.Problemf(http.StatusBadRequest, "%v; send %s", err, example)
	}
	return nil
}

func reply(w http.ResponseWriter, r *http.Request, body any, err error) {
	if err == nil {
		web.SendJSON(w, body)
		return
	}
	if errors.Is(err, context.Canceled) && r.Context().Err() != nil {
		err = context.Cause(r.Context())
	}
	failure := web.NewProblem(http.StatusServiceUnavailable, err.Error())
	if errors.As(err, new(dead.SelectionError)) || errors.As(err, new(index.LimitsError)) {
		failure = web.NewProblem(http.StatusBadRequest, err.Error())
	}
	errors.As(err, &failure)
	failure.Send(w)
}
