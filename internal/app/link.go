package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"millrace/client"
	"millrace/internal/app/query"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
)

// Resolver finds registered connections.
type Resolver interface {
	Resolve(ctx context.Context, needs client.Needs) (client.Bundle, error)
}

// link is a worker's way to a catalog, in its process or beyond it.
type link interface {
	Resolver
	Report(ctx context.Context, beat client.Heartbeat) (client.Receipt, error)
	Assignments(ctx context.Context, revision string) (client.Assignments, error)
	Redeem(ctx context.Context, ticket client.Ticket) error
}

// linkTimeout bounds a worker's wait for the catalog.
const linkTimeout = 10 * time.Second

// ReadSource reads a file, and has a catalog, unless that is nil, fill in the connections that it leaves out.
func ReadSource(ctx context.Context, file string, from Resolver) (topology.Source, error) {
	source, err := topology.ReadSource(file)
	if err != nil {
		return source, Mistake(err)
	}
	source, _, err = withRegistered(ctx, source, from, nil)
	return source, err
}

// withRegistered resolves the connections and aliases that a source uses, and those of more tables.
func withRegistered(ctx context.Context, source topology.Source, from Resolver, more [][2]string) (_ topology.Source, aliases map[string]string, _ error) {
	doc, err := topology.ReadDocument(source.File, source.Content)
	if err != nil || from == nil {
		// Parsing reports the mistakes.
		return source, nil, nil
	}
	needs, declared := client.Needs{Tables: map[string][]string{}, Names: namesIn(doc, more)}, doc.Entries("connections")
	for name, use := range doc.Uses(os.LookupEnv, planner.TablesIn) {
		needs.Tables[name] = use.Tables
	}
	for _, table := range more {
		needs.Tables[table[0]] = append(needs.Tables[table[0]], table[1])
	}
	for name := range declared {
		delete(needs.Tables, name)
	}
	if len(needs.Tables)+len(needs.Names) == 0 {
		return source, nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	bundle, err := from.Resolve(ctx, needs)
	source.Registered = bundle.Connections
	switch refused := web.StatusOf(err); {
	case err == nil:
		source.Names, aliases = needs.Names, aliasesFor(bundle, declared)
		source.Content, err = planner.Renamer(os.LookupEnv).Resolve(source.File, source.Content, aliases)
		return source, aliases, err
	case len(needs.Tables) == 0:
	case refused == http.StatusForbidden, refused == http.StatusGone:
		return source, nil, err
	case len(declared) == 0:
		return source, nil, Mistake(fmt.Errorf("%s declares no connection, and the catalog could not give it any: %w", source.File, err))
	}
	// A file that has connections of its own has more likely misspelt one, which parsing will say.
	return source, nil, nil
}

// remembering is a link that keeps the catalog's last answers in the state folder, so that a worker can
// start while the catalog is down. They hold references to secrets, and none itself.
type remembering struct {
	link
	// catalog is its URL, since another's answers would be wrong.
	catalog, dir string
	log          *slog.Logger
}

// memory is a stored format.
type memory[T any] struct {
	Version int    `json:"version"`
	Catalog string `json:"catalog"`
	Answer  T      `json:"answer"`
}

const memoryVersion = 1

func (r remembering) Resolve(ctx context.Context, needs client.Needs) (client.Bundle, error) {
	bundle, err := r.link.Resolve(ctx, needs)
	return recall(r, filepath.Join(r.dir, "registered-"+digestOf(needs)+".json"), bundle, err)
}

func (r remembering) Assignments(ctx context.Context, revision string) (client.Assignments, error) {
	assigned, err := r.link.Assignments(ctx, revision)
	if revision != "" && (err != nil || assigned.Revision == revision) {
		return assigned, err
	}
	return recall(r, filepath.Join(r.dir, "assignments.json"), assigned, err)
}

// recall stores an answer or, if the catalog is down, returns the last one in its place.
func recall[T any](r remembering, path string, answer T, failure error) (T, error) {
	if web.IsRefusal(failure) {
		return answer, failure
	}
	if failure == nil {
		text, err := json.Marshal(memory[T]{memoryVersion, r.catalog, answer})
		if err = errors.Join(err, os.MkdirAll(r.dir, 0o750)); err == nil {
			err = renameio.WriteFile(path, text, 0o600)
		}
		if err != nil {
			r.log.Warn("cannot keep the catalog's answer, so a restart will need the catalog", "error", err)
		}
		return answer, nil
	}
	var kept memory[T]
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &kept)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && kept.Catalog != r.catalog:
		return answer, failure
	case err != nil || kept.Version != memoryVersion:
		return answer, fmt.Errorf("%w; and its last answer, in %s, is damaged or of a later millrace", failure, path)
	}
	r.log.Warn("the catalog does not answer, so its last answer is used", "error", failure)
	return kept.Answer, nil
}

// source is the query's file, or with none an empty topology, and the registered connections that its SQL may name.
// It resolves the aliases in the SQL.
func (o *QueryOptions) source(ctx context.Context) (source topology.Source, err error) {
	source = topology.Source{File: "the query", Content: []byte("{version: 1, name: query}")}
	if o.File != "" {
		if source, err = topology.ReadSource(o.File); err != nil {
			return source, Mistake(err)
		}
	}
	names, err := query.Names(o.SQL)
	if err != nil {
		return source, err
	}
	// Only SQL that parses shows which names are tables, and other SQL needs its connections too, to be told its mistake.
	tables := planner.TablesIn(o.SQL)
	for _, name := range names {
		if len(name.Parts) > 1 {
			tables = append(tables, [2]string(name.Parts[:2]))
		}
	}
	source, aliases, err := withRegistered(ctx, source, o.Catalog, tables)
	if err == nil {
		o.SQL, err = resolveInSQL(o.SQL, aliases)
	}
	return source, err
}
