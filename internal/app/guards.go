package app

import (
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
)

// keepDeleted gives a layout the column that `mode: keep_deleted` needs. It is not ok if the view cannot have that mode.
func (o *sinkOpener) keepDeleted(planned planner.Sink, layout *connectors.Layout) (ok bool) {
	view, at := planned.View, planned.Declared.ModeAt
	switch {
	case view.Append:
		o.problems.Add(at, "no row ever leaves %s, so there is none to keep; remove the mode", view.Name)
	case len(view.Key) == 0 && !view.Single:
		o.problems.Add(at, "a deleted row is kept under its key, and rows of %s can repeat; %s", view.Name, keylessRemedy(view))
	case slices.ContainsFunc(view.Columns, func(c row.Column) bool { return strings.EqualFold(c.Name, connectors.DeletedAt.Name) }):
		o.problems.Add(at, "%s has a column %s already; rename it with AS, or leave it out", view.Name, connectors.DeletedAt.Name)
	default:
		layout.Columns, layout.KeepDeleted = append(slices.Clip(layout.Columns), connectors.DeletedAt), true
	}
	return layout.KeepDeleted
}

// guarded returns a sink with its max_delete and its schedule. A topology's schedule passes over views that cannot be verified.
func (o *sinkOpener) guarded(planned planner.Sink, target reconcile.Target) pipeline.Sink {
	declared, view := planned.Declared, planned.View
	sink := pipeline.Sink{
		Name: planned.Name, Target: target, View: view.View, Freshness: declared.Freshness,
		MaxDelete: new(reconcile.DeleteLimit(declared.MaxDelete)),
	}
	switch {
	case declared.Verify.Every == 0:
	case o.verifiable(view):
		sink.VerifyEvery = declared.Verify.Every
	case declared.Verify.At != topology.Pos{}:
		o.problems.Add(declared.Verify.At, "the state does not keep all rows of %s, so there is nothing to compare the sink with; remove verify from it", view.Name)
	}
	return sink
}
