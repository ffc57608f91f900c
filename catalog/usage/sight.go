package usage

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

const (
	// logLag is how far imports may trail the present.
	logLag = 48 * time.Hour
	// seam is the largest gap between two spans that are taken for one, as when the first ends at 23:59.
	seam = time.Minute
)

// sight is what makes readers seen.
type sight struct {
	covered      map[string][]client.Coverage
	endpointOnly map[string]bool
}

const selectCoverage = "SELECT path, from_at, to_at FROM log_coverage "

func coverageFields(c *client.Coverage) []any {
	return []any{&c.Path, store.Time(&c.From), store.Time(&c.To)}
}

func readSight(s store.Session) (all client.Sight, err error) {
	if all.Logs, err = store.List(s, selectCoverage+"ORDER BY path, from_at", nil, coverageFields); err == nil {
		all.EndpointOnly, err = store.Values[string](s, "SELECT connection FROM endpoint_only ORDER BY connection")
	}
	return all, err
}

func (g *sight) read(s store.Session, _ scope[int64]) error {
	all, err := readSight(s)
	g.covered, g.endpointOnly = map[string][]client.Coverage{}, map[string]bool{}
	for _, span := range all.Logs {
		g.covered[span.Path] = append(g.covered[span.Path], span)
	}
	for _, connection := range all.EndpointOnly {
		g.endpointOnly[connection] = true
	}
	return err
}

// joined returns spans in order, with those that overlap or touch made one.
func joined(spans []client.Coverage) (whole []client.Coverage) {
	slices.SortFunc(spans, func(a, b client.Coverage) int { return a.From.Compare(b.From) })
	for _, span := range spans {
		if last := len(whole) - 1; last < 0 || span.From.Sub(whole[last].To) > seam {
			whole = append(whole, span)
		} else if span.To.After(whole[last].To) {
			whole[last].To = span.To
		}
	}
	return whole
}

// limit is what keeps earlier reads from being seen.
type limit int

const (
	notListed limit = iota
	noLogs
	logsEnded
	logsBegin
	watchBegins
)

// visibility says since when a dataset's reads are all seen.
type visibility struct {
	since time.Time
	limit limit
	// logsEnd is where the last of its logs do.
	logsEnd time.Time
}

func (g *sight) of(n *node, now time.Time) visibility {
	switch {
	case n.watchedSince.IsZero():
		return visibility{since: now, limit: notListed}
	case g.endpointOnly[n.connection] && n.kind == topology.Iceberg && !n.storage.Loose:
		return visibility{since: n.watchedSince, limit: watchBegins}
	}
	var spans []client.Coverage
	for address := range upward(n.address) {
		spans = append(spans, g.covered[address]...)
	}
	if spans = joined(spans); len(spans) == 0 {
		return visibility{since: now, limit: noLogs}
	}
	switch last := spans[len(spans)-1]; {
	case now.Sub(last.To) > logLag:
		return visibility{since: now, limit: logsEnded, logsEnd: last.To}
	case last.From.After(n.watchedSince):
		return visibility{since: last.From, limit: logsBegin}
	}
	return visibility{since: n.watchedSince, limit: watchBegins}
}

func (v visibility) reason(n *node) string {
	switch {
	case v.limit == notListed:
		return "discovery has not listed it, so the catalog has not been watching it"
	case v.limit == watchBegins:
		return "the catalog has been watching it only since " + day(v.since)
	case v.limit == logsBegin:
		return "the imported logs cover it without a gap only since " + day(v.since)
	case v.limit == logsEnded:
		return "the imported logs that cover it end on " + day(v.logsEnd)
	case n.kind == topology.Iceberg:
		return "its files can be read directly, and no imported log covers them"
	}
	return fmt.Sprintf("its %s server does not tell the catalog who reads it, and no imported log covers it", n.kind)
}

func (v visibility) remedy(n *node) string {
	switch v.limit {
	case notListed:
		return "have an admin register a connection to its server, if there is none"
	case watchBegins:
		return "wait until it has been watched for long enough"
	case logsBegin:
		return "import the earlier logs, with `millrace catalog reads import`"
	case logsEnded:
		return "import the logs since then, with `millrace catalog reads import`; they may be up to two days behind"
	}
	covers := cmp.Or(serverOf(n.address), "FOLDER")
	if n.kind == topology.Iceberg && !n.storage.Loose {
		return fmt.Sprintf("import its storage's access logs with `millrace catalog reads import --covers %s`, or if no one reads the files but through "+
			"the catalog, say so with `millrace catalog reads endpoint-only %s`", covers, n.connection)
	}
	return fmt.Sprintf("export its reads as time, path and reader, with the paths that `millrace catalog usage` shows, and import them with `millrace catalog reads import --covers %s`", covers)
}

// Sight returns the spans that logs cover, and the warehouses that need none.
func (s *Service) Sight(ctx context.Context) (client.Sight, error) { return readSight(s.DB.Read(ctx)) }

// SetEndpointOnly gives or takes back an admin's word that a warehouse is read only through the catalog.
func (s *Service) SetEndpointOnly(ctx context.Context, actor access.Actor, connection string, only bool) error {
	if err := actor.Needs(client.Admin, "say how a warehouse is read"); err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx store.Session) error {
		statement := "DELETE FROM endpoint_only WHERE connection = ?"
		if only {
			statement = "REPLACE INTO endpoint_only VALUES (?)"
			if found, err := tx.Scan("SELECT 1 FROM connections WHERE name = ? AND type = ? AND version > 0", store.Args{connection, topology.Iceberg}, new(int)); !found {
				return cmp.Or[error](err, web.Problemf(http.StatusNotFound, "there is no registered Iceberg connection %q; see `millrace catalog connections`", connection))
			}
		}
		return cmp.Or(tx.Exec(statement, connection), actor.Did(tx, "endpoint-only", client.KindConnection, connection, "%t", only))
	})
}

// ForgetCoverage takes back what imports have said of a path.
func (s *Service) ForgetCoverage(ctx context.Context, actor access.Actor, path string) error {
	if err := actor.Needs(client.Admin, "take back what logs cover"); err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx store.Session) error {
		if found, err := tx.Change("DELETE FROM log_coverage WHERE path = ? AND ? <> ''", normalize(path), path); !found {
			return cmp.Or[error](err, web.Problemf(http.StatusNotFound, "no import has said that it covers %q; `millrace catalog reads list` has the paths", path))
		}
		return actor.Did(tx, "forget", "logs", normalize(path), "")
	})
}

func cover(tx store.Session, span client.Coverage) error {
	spans, err := store.List(tx, selectCoverage+"WHERE path = ?", store.Args{span.Path}, coverageFields)
	if err = cmp.Or(err, tx.Exec("DELETE FROM log_coverage WHERE path = ?", span.Path)); err != nil {
		return err
	}
	for _, c := range joined(append(spans, span)) {
		err = cmp.Or(err, tx.Exec("INSERT INTO log_coverage VALUES (?, ?, ?)", c.Path, store.Millis(c.From), store.Millis(c.To)))
	}
	return err
}
