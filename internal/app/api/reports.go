package api

import (
	"context"
	"errors"
	"net/http"

	"millrace/client"
	"millrace/internal/rollup"
	"millrace/internal/web"
)

// LiveReports answers from the minutes that a topology's reports keep. A target's Sink names the report.
type LiveReports interface {
	ReportData(ctx context.Context, target Target, q client.ReportQuery) (client.ReportData, error)
	ReportValues(ctx context.Context, target Target, dimension string, q client.ReportQuery) (client.ReportValues, error)
}

// askReport answers with a report's rows, or with a dimension in the path that one's values.
func (p worker) askReport(r *http.Request, target Target) (answer any, _ error) {
	values := r.URL.Query()
	values.Del("task")
	q, err := rollup.ParseQuery(values)
	target.Sink = r.PathValue("report")
	if dimension := r.PathValue("dimension"); err == nil && dimension != "" {
		answer, err = p.ReportValues(r.Context(), target, dimension, q)
	} else if err == nil {
		answer, err = p.ReportData(r.Context(), target, q)
	}
	if errors.As(err, new(rollup.Mistake)) {
		err = web.NewProblem(http.StatusBadRequest, err.Error())
	}
	return answer, err
}
