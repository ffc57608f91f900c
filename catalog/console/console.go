// Package console is the catalog's pages. It knows the catalog only through package client, so the
// API alone decides who may do what.
package console

import (
	"maps"
	"net/http"
	"strings"
)

// maxFormBytes leaves room for a topology of the largest size, percent-encoded.
const maxFormBytes = 4 << 20

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Serves reports whether a request is the console's.
func Serves(r *http.Request) bool {
	return r.URL.Path == "/" || r.URL.Path == "/console" || strings.HasPrefix(r.URL.Path, "/console/")
}

// routes are those that need a caller whom the API knows.
var routes = map[string]func(*visit) error{
	"GET /{$}":           (*visit).overview,
	"GET /console/{$}":   func(v *visit) error { return v.redirect("/") },
	"/console/":          func(*visit) error { return refusal(http.StatusNotFound, "The console has no such page.") },
	"GET /console/audit": (*visit).audit,
	"GET /console/fleet": (*visit).fleet,

	"GET /console/topologies/{name}":                 (*visit).topology,
	"GET /console/topologies/{name}/indexes/{index}": (*visit).index,
	"GET /console/topologies/{name}/versions":        (*visit).versions,
	"POST /console/topologies/{name}/rollback":       (*visit).rollBack,
	"GET /console/topologies/{name}/dead":            (*visit).deadList,
	"POST /console/topologies/{name}/dead":           (*visit).settleDead,

	"GET /console/alerts":             (*visit).alerts,
	"POST /console/alerts/{id}/ack":   (*visit).acknowledge,
	"POST /console/silences":          (*visit).silence,
	"POST /console/silences/{id}/end": (*visit).unsilence,

	"GET /console/datasets":                (*visit).search,
	"GET /console/datasets/{name}":         (*visit).columns,
	"POST /console/datasets/{name}":        (*visit).annotate,
	"GET /console/datasets/{name}/sample":  (*visit).sample,
	"GET /console/datasets/{name}/lineage": (*visit).lineage,
	"GET /console/datasets/{name}/impact":  (*visit).impact,
	"GET /console/datasets/{name}/schemas": (*visit).schemas,
	"GET /console/datasets/{name}/readers": (*visit).readers,

	"GET /console/aliases":                (*visit).aliases,
	"GET /console/merge":                  (*visit).merge,
	"POST /console/merge":                 (*visit).merge,
	"GET /console/datasets/{name}/names":  (*visit).names,
	"POST /console/datasets/{name}/names": (*visit).changeAlias,

	"GET /console/datasets/{name}/usage":     (*visit).usage,
	"GET /console/retirements":               (*visit).retirements,
	"GET /console/retirements/new":           (*visit).retire,
	"POST /console/retirements/new":          (*visit).retire,
	"POST /console/retirements/prices":       (*visit).setPrices,
	"GET /console/retirements/{id}":          (*visit).retirement,
	"POST /console/retirements/{id}/restore": (*visit).restore,
	"POST /console/retirements/{id}/confirm": (*visit).confirmRetirement,

	"GET /console/connections":                  (*visit).connections,
	"GET /console/connections/{name}":           (*visit).connection,
	"POST /console/connections/{name}/discover": (*visit).discover,
	"POST /console/connections/{name}/grants":   (*visit).grant,
	"GET /console/register":                     (*visit).registrationForm,
	"POST /console/register":                    (*visit).register,

	"GET /console/comparisons":      (*visit).comparisons,
	"GET /console/comparisons/{id}": (*visit).comparison,
	"GET /console/compare":          (*visit).comparisonForm,
	"POST /console/compare":         (*visit).compare,
	"POST /console/canaries":        (*visit).applyCanary,

	"GET /console/reports":                 (*visit).reports,
	"GET /console/reports/new":             (*visit).makeReport,
	"POST /console/reports/new":            (*visit).makeReport,
	"GET /console/reports/{name}/{report}": (*visit).report,

	"GET /console/copies":                (*visit).copies,
	"POST /console/copies/{name}/forget": (*visit).forgetCopy,

	"GET /console/policies":                 (*visit).policies,
	"GET /console/policies/{name}/{policy}": (*visit).policy,

	"GET /console/builder":  (*visit).openBuilder,
	"POST /console/builder": (*visit).build,
	"POST /console/drill":   (*visit).drill,
}

// New returns the console of the catalog whose API is api.
func New(api http.Handler) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(*visit) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			v := &visit{api: api, w: w, r: r, ctx: r.Context()}
			if err := v.begin(serve); err != nil {
				v.fail(err)
			}
		})
	}
	all := maps.Clone(routes)
	maps.Copy(all, governanceRoutes)
	for pattern, serve := range all {
		handle(pattern, func(v *visit) error {
			if err := v.identify(); err != nil {
				return err
			}
			return serve(v)
		})
	}
	handle("GET /console/sign-in", (*visit).resumeSession)
	handle("POST /console/sign-in", (*visit).signIn)
	handle("POST /console/sign-out", (*visit).signOut)
	mux.HandleFunc("GET /console/static/{file}", serveStatic)

	guarded := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}
