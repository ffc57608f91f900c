package api

import (
	"net/http"
	"net/url"

	"millrace/catalog/promapi"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/rollup"
	"millrace/internal/status"
	"millrace/internal/web"
)

func (a *API) reportRoutes() []route {
	const one = "/v1/topologies/{name}/reports/{report}"
	find := func(c *call) (client.LiveReport, error) {
		return a.Health.LiveReport(c.ctx, c.name(), c.PathValue("report"))
	}
	ask := func(c *call, path string, answer any) error {
		report, err := find(c)
		if err != nil {
			return err
		}
		q, err := rollup.ParseQuery(c.URL.Query())
		if err != nil {
			return web.NewProblem(http.StatusBadRequest, err.Error())
		}
		return a.askReport(c, report, path, q, answer)
	}
	return []route{
		list("/v1/reports", "List the live reports", func(c *call) (client.Page[client.LiveReport], error) { return a.Health.LiveReports(c.ctx, c.paging) }),
		get(one, "Describe a report", find),
		get(one+"/data", "Roll a report's minutes up", func(c *call) (data client.ReportData, err error) {
			err = ask(c, "data", &data)
			return data, err
		}, rollup.Parameters...),
		get(one+"/values/{dimension}", "List the values of a report's dimension", func(c *call) (values client.ReportValues, err error) {
			err = ask(c, "values/"+url.PathEscape(c.PathValue("dimension")), &values)
			return values, err
		}, "from", "to", "filter", "limit"),
	}
}

// askReport has the worker that keeps a report answer a caller who may read it. The rows only pass through.
func (a *API) askReport(c *call, report client.LiveReport, path string, q client.ReportQuery, answer any) error {
	if err := a.Health.AdmitToReport(c.ctx, c.actor, report); err != nil {
		return err
	}
	reach, err := a.Health.Reach(c.ctx, report.Topology)
	if err != nil {
		return err
	}
	// A relay goes by the topology in the path, which not every route has.
	named := *c
	named.Request = c.Clone(c.ctx)
	named.SetPathValue("name", report.Topology)
	r := &relay{API: a, call: &named, reach: reach}
	asked := question{method: http.MethodGet, path: "/v1/topologies/" + url.PathEscape(report.Topology) + "/reports/" + url.PathEscape(report.Name) + "/" + path, query: q.Values()}
	if tasks := len(reach.Tasks); tasks > 0 {
		if asked.task = status.MainTask; reach.Tasks[tasks-1].Overdue {
			return r.ownerless(asked.task)
		}
		return r.ask(c.ctx, asked, tasks, answer)
	}
	address := reach.Any("").Address
	if address == "" {
		return noWorker("no worker of %s is reporting, and a report's rows are with its worker; see `millrace diagnose %[1]s`", report.Topology)
	}
	return r.exchange(c.ctx, asked, address, answer)
}

// servePrometheus answers as Prometheus would, for tools that know no other way to ask.
func (a *API) servePrometheus(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	err := a.serve(route{serve: func(c *call) error { return promapi.Serve(c.w, c.Request, callersReports{a, c}) }}, w, r)
	if err != nil {
		promapi.Refuse(w, a.ProblemOf(r, err))
	}
}

// callersReports is the reports as one caller may read them.
type callersReports struct {
	*API
	call *call
}

func (r callersReports) List() (all []client.LiveReport, _ error) {
	for paging := (client.Paging{Limit: store.MaxLimit}); ; {
		page, err := r.Health.LiveReports(r.call.ctx, paging)
		if all, paging.Cursor = append(all, page.Items...), page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
}

func (r callersReports) Data(report client.LiveReport, q client.ReportQuery) (data client.ReportData, err error) {
	err = r.askReport(r.call, report, "data", q, &data)
	return data, err
}
