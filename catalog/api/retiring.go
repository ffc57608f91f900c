package api

import (
	"errors"
	"io"
	"iter"
	"net/http"
	"slices"

	"millrace/catalog/accesslog"
	"millrace/client"
	"millrace/internal/web"
)

func (a *API) retiringRoutes() []route { return slices.Concat(a.usageRoutes(), a.retirementRoutes()) }

func (a *API) usageRoutes() []route {
	s := a.Usage
	const endpointOnly = "/v1/reads/endpoint-only/{name}"
	return []route{
		get("/v1/datasets/{name}/usage", "Say how a dataset is stored, who reads it, and since when readers are seen", func(c *call) (client.Usage, error) {
			return s.Get(c.ctx, c.name())
		}),
		get("/v1/reads", "List what imported logs cover, and the warehouses that need none", func(c *call) (client.Sight, error) { return s.Sight(c.ctx) }),
		giving(http.MethodPost, "/v1/reads/logs", "Import logs of reads: the body is one log of any size, or multipart with several", func(c *call) (client.Imported, error) {
			about, err := c.logImport()
			if err != nil {
				return client.Imported{}, err
			}
			return s.Import(c.ctx, c.actor, about, c.logFiles())
		}, "covers", "from", "to", "root", "zone", "ignore", "skip_bad"),
		giving(http.MethodDelete, "/v1/reads/logs", "Take back what imports have said that they cover of a path", func(c *call) (none, error) {
			return none{}, s.ForgetCoverage(c.ctx, c.actor, c.param("path"))
		}, "path"),
		giving(http.MethodPut, endpointOnly, "Say that a warehouse is read only through the catalog", func(c *call) (none, error) {
			return none{}, s.SetEndpointOnly(c.ctx, c.actor, c.name(), true)
		}),
		remove(endpointOnly, "Take back that a warehouse is read only through the catalog", func(c *call) error { return s.SetEndpointOnly(c.ctx, c.actor, c.name(), false) }),
	}
}

func (c *call) logImport() (about client.LogImport, err error) {
	query := c.URL.Query()
	about = client.LogImport{Covers: query["covers"], Ignore: query["ignore"], Root: c.param("root"), Zone: c.param("zone"), SkipBad: c.param("skip_bad") == "true"}
	if about.From, about.To, err = accesslog.ParseSpan(c.param("from"), c.param("to"), about.Zone); err != nil {
		return about, web.NewProblem(http.StatusBadRequest, err.Error())
	}
	return about, nil
}

func (c *call) logFiles() iter.Seq2[client.LogFile, error] {
	return func(yield func(client.LogFile, error) bool) {
		parts, err := c.MultipartReader()
		if err != nil {
			yield(client.LogFile{Content: c.Body}, nil)
			return
		}
		for {
			// Only a whole body ends in a plain EOF.
			part, err := parts.NextPart()
			if err != nil {
				if err != io.EOF { // A wrapped one is a body that broke off.
					yield(client.LogFile{}, errors.New("the body breaks off"))
				}
				return
			}
			if !yield(client.LogFile{Name: part.FileName(), Content: part}, nil) {
				return
			}
		}
	}
}

func (a *API) retirementRoutes() []route {
	s := a.Retiring
	const one = "/v1/retirements/{id}"
	id := func(c *call) int64 { return int64(c.numbers["id"]) }
	return []route{
		taking(http.MethodPost, "/v1/retirements", "Plan, and retire, some datasets with the jobs that feed them", func(c *call, asked client.Retiring) (client.RetirementPlan, error) {
			return s.Retire(c.ctx, c.actor, asked)
		}),
		list("/v1/retirements", "List retirements, newest first", func(c *call) (client.Page[client.Retirement], error) {
			return s.List(c.ctx, client.RetirementQuery{Team: c.param("team"), Pending: c.param("pending") == "true"}, c.paging)
		}, "team", "pending"),
		get(one, "Describe a retirement", func(c *call) (client.Retirement, error) { return s.Get(c.ctx, id(c)) }),
		taking(http.MethodPost, one+"/restore", "Plan, and undo, a retirement", func(c *call, consent client.Consent) (client.RetirementPlan, error) {
			return s.Restore(c.ctx, c.actor, id(c), consent)
		}),
		giving(http.MethodPost, one+"/confirm", "Let a retirement go on in spite of the reads and writes so far", func(c *call) (client.Retirement, error) {
			return s.Confirm(c.ctx, c.actor, id(c))
		}),
		get("/v1/savings", "Add up what retirements have saved, by team", func(c *call) (client.SavingsReport, error) { return s.Savings(c.ctx) }),
		taking(http.MethodPut, "/v1/prices", "Set the prices of storage and of processors", func(c *call, prices client.Prices) (client.Prices, error) {
			return s.SetPrices(c.ctx, c.actor, prices)
		}),
	}
}
