package mysql

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/statement"
	"millrace/internal/status"
)

// statement works out what DDL, or a write that was logged as its text, did to the watched tables.
func (f *follower) statement(ctx context.Context, query *binlog.Query) error {
	analysis := statement.Analyse(query)
	if analysis.DefinesIn(f.wants) && (f.reviewedOn != f.server || f.reviewed.Before(f.log.At)) {
		if err := f.review(ctx, query); err != nil {
			return err
		}
	}
	var changed []int
	cause := "it cannot be told what this did to the rows: "
	for number, table := range f.watch.tables {
		effect := analysis.On(table.name, f.watch.foldCase)
		if effect == statement.Writes {
			changed = append(changed, f.watch.affected(number)...)
			cause = "a write was logged as a statement, and may have run triggers or functions; have every session use binlog_format=ROW: "
		}
		if effect == statement.None || effect == statement.Writes {
			continue
		}
		before := table.columnsAt(f.at.Point)
		after := analysis.Reshape(before)
		f.txn.reshaped = append(f.txn.reshaped, reshaping{table, after})
		switch {
		case effect == statement.Replaces, effect == statement.Rewrites && table.read == nil:
			// Under another name, or through a key that is gone by now, it may have set cascades off.
			changed = append(changed, f.watch.affected(number)...)
		case table.read == nil:
		case effect == statement.Empties && f.at.exact():
			f.txn.emptied = append(f.txn.emptied, number)
		case effect != statement.Defines, after == nil, table.generates && analysis.Redefines(),
			slices.ContainsFunc(table.read.columns, func(c binlog.Column) bool { return analysis.Touches(c.Name, before) }):
			changed = append(changed, number)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return f.copyAgain(cause+query.Excerpt(), changed)
}

// wants reports whether a database has a watched table, or may come to have a wanted one.
func (r *reading) wants(database string) bool {
	return slices.ContainsFunc(r.watch.tables, func(table *watched) bool { return strings.EqualFold(table.name.Database, database) }) ||
		slices.ContainsFunc(r.source.config.Databases, func(pattern string) bool {
			matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(database))
			return matched || strings.EqualFold(pattern, database)
		})
}

// review has the consumer look at the catalog, once that shows some DDL, and then does so itself.
// One review serves all the DDL that has been logged so far.
func (f *follower) review(ctx context.Context, query *binlog.Query) error {
	if f.due {
		if err := f.flush(false); err != nil {
			return err
		}
	}
	var settled binlog.Point
	var now *watchList
	err := f.source.with(ctx, func(conn *session) (err error) {
		if settled, err = f.source.settle(ctx, conn); err == nil {
			now, err = f.fitted(ctx, newCatalog(conn))
		}
		return err
	})
	switch {
	case connectors.FailureOf(err) == status.SchemaChange:
		return fmt.Errorf("after %s: %w", query.Excerpt(), err)
	case err != nil:
		return err
	case f.watch.differs(now):
		f.outdated = true
		return errReadAgain
	}
	f.reviewed, f.reviewedOn = settled, f.server
	return nil
}

// fitted returns what to watch, if the consumer agrees that its request still fits the tables.
func (r *reading) fitted(ctx context.Context, catalog *catalog) (*watchList, error) {
	if r.request.Altered != nil {
		if err := r.request.Altered(ctx); connectors.IsRetry(err) || err != nil && ctx.Err() != nil {
			return nil, err
		} else if err != nil {
			return nil, connectors.OfKind(status.SchemaChange, err)
		}
	}
	for i := range r.request.Tables {
		read := &r.request.Tables[i]
		t, err := catalog.find(nameOf(&read.Table))
		if err != nil {
			return nil, err
		}
		if t != nil && t.resolve(read) != nil {
			if err := checkEngine(t); err != nil {
				return nil, connectors.OfKind(status.SchemaChange, err)
			}
			continue
		}
		misfit := errors.New("table " + nameOf(&read.Table).String() + " no longer has the columns or the key that were asked for")
		if r.misfits++; r.misfits < patientRounds {
			// The consumer may have looked at another moment, and 5.7's catalog shows DDL half done.
			return nil, connectors.Retry(misfit)
		}
		return nil, connectors.OfKind(status.SchemaChange, misfit)
	}
	r.misfits = 0
	return newWatchList(catalog, r.charsets, r.request.Tables)
}
