// Package icebergrest serves Iceberg's REST catalog protocol, for reading tables and committing to some. A
// warehouse is a connection's name, and is also the prefix of its routes.
package icebergrest

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// Backend finds warehouses.
type Backend interface {
	// Open returns a warehouse that the sender of r may read. An empty name asks for the only one
	// there is. A refusal is a *web.Problem; any other error is logged, and not shown.
	Open(r *http.Request, warehouse string) (Warehouse, error)
}

// Warehouse is one Iceberg connection, as one caller sees it. The caller is shown its errors.
type Warehouse struct {
	Name   string
	Tables func(ctx context.Context) ([]Table, error)
	// Metadata returns a table's current metadata file, as JSON, or ErrNoTable.
	Metadata func(ctx context.Context, table Table) (location string, metadata []byte, err error)
	// Loaded, unless nil, records a load or a commit beforehand. If it fails, so does that.
	Loaded func(ctx context.Context, table Table, agent string) error
	// Commit, unless nil, takes a request's body, and returns the table as it then is. A *web.Problem with a
	// status below 500 says that nothing was committed.
	Commit func(ctx context.Context, table Table, request []byte) (location string, metadata []byte, err error)
}

// Table names one. A Namespace of several levels has dots between them.
type Table struct{ Namespace, Name string }

// ErrNoTable says that a warehouse has no such table.
var ErrNoTable = errors.New("no such table")

const root = "/iceberg/v1/"

// call is a request to a warehouse that its sender may read.
type call struct {
	w         http.ResponseWriter
	r         *http.Request
	warehouse Warehouse
	// namespace and name, a table's or a view's, are segments of the path, still escaped.
	namespace, name string
}

type route struct {
	method string
	// path follows /v1/{prefix}/.
	path  string
	serve func(*call) error
}

// routes are also the endpoints that readers are told of. The refused writes are among them because
// a client would otherwise fail by itself, without the reason.
var routes = []route{
	{http.MethodGet, "namespaces", (*call).listNamespaces},
	{http.MethodGet, "namespaces/{namespace}", (*call).loadNamespace},
	{http.MethodHead, "namespaces/{namespace}", (*call).loadNamespace},
	{http.MethodGet, "namespaces/{namespace}/tables", (*call).listTables},
	{http.MethodGet, "namespaces/{namespace}/tables/{table}", (*call).loadTable},
	{http.MethodHead, "namespaces/{namespace}/tables/{table}", (*call).checkTable},
	{http.MethodPost, "namespaces/{namespace}/tables/{table}", (*call).commitTable},
	{http.MethodPost, "namespaces/{namespace}/tables/{table}/metrics", (*call).dropMetrics},
	{http.MethodGet, "namespaces/{namespace}/views", (*call).listViews},
	{http.MethodGet, "namespaces/{namespace}/views/{view}", (*call).loadView},
	{http.MethodHead, "namespaces/{namespace}/views/{view}", (*call).loadView},

	{http.MethodPost, "namespaces", refuseWrite},
	{http.MethodDelete, "namespaces/{namespace}", refuseWrite},
	{http.MethodPost, "namespaces/{namespace}/properties", refuseWrite},
	{http.MethodPost, "namespaces/{namespace}/register", refuseWrite},
	{http.MethodPost, "namespaces/{namespace}/tables", refuseWrite},
	{http.MethodDelete, "namespaces/{namespace}/tables/{table}", refuseWrite},
	{http.MethodPost, "namespaces/{namespace}/views", refuseWrite},
	{http.MethodPost, "tables/rename", refuseWrite},
	{http.MethodPost, "transactions/commit", refuseWrite},
}

// New returns the handler of all paths that start with /iceberg/.
func New(backend Backend) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, no-cache")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if err := serve(backend, w, r); err != nil {
			sendError(w, err)
		}
	})
}

func serve(backend Backend, w http.ResponseWriter, r *http.Request) error {
	path, versioned := strings.CutPrefix(r.URL.EscapedPath(), root)
	prefix, path, _ := strings.Cut(path, "/")
	name, err := url.PathUnescape(prefix)
	isConfig := prefix == "config" && path == "" && r.Method == http.MethodGet
	switch {
	case isConfig:
		name = r.URL.Query().Get("warehouse")
	case !versioned || err != nil || name == "" || path == "":
		return errNoRoute
	case prefix == "oauth" && path == "tokens":
		return sendJSON(w, http.StatusBadRequest, map[string]string{
			"error":             "unsupported_grant_type",
			"error_description": "millrace issues no tokens here: give the reader a token of the catalog as `token`, not as `credential`",
		})
	}
	c := &call{w: w, r: r}
	if c.warehouse, err = backend.Open(r, name); err != nil {
		return refusal(err)
	}
	if isConfig {
		return c.config()
	}
	for _, route := range routes {
		if route.method == r.Method && c.match(route.path, path) {
			return route.serve(c)
		}
	}
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return errNoRoute
	}
	return refuseWrite(c)
}

// match reports whether a path fits a route's, and notes its names. An http.ServeMux would decode
// them, after which + and %2B look the same.
func (c *call) match(pattern, path string) bool {
	wanted := strings.Split(pattern, "/")
	given := strings.SplitN(path, "/", len(wanted)+1)
	if len(given) != len(wanted) {
		return false
	}
	for i, segment := range given {
		switch wanted[i] {
		case "{namespace}":
			c.namespace = segment
		case "{table}", "{view}":
			c.name = segment
		case segment:
		default:
			return false
		}
	}
	return true
}

func (c *call) config() error {
	endpoints := make([]string, len(routes))
	for i, route := range routes {
		endpoints[i] = route.method + " /v1/{prefix}/" + route.path
	}
	return sendJSON(c.w, http.StatusOK, map[string]any{
		"defaults":  struct{}{},
		"overrides": map[string]string{"prefix": url.PathEscape(c.warehouse.Name)},
		"endpoints": endpoints,
	})
}
