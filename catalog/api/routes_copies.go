package api

import (
	"net/http"

	"millrace/client"
)

func (a *API) copyRoutes() []route {
	s := a.Copies
	const one = "/v1/copies/{name}"
	return []route{
		list("/v1/copies", "List copies of Iceberg tables, by destination", func(c *call) (client.Page[client.Copy], error) { return s.List(c.ctx, c.paging) }),
		get(one, "Say how far a copy has come", func(c *call) (client.Copy, error) { return s.Get(c.ctx, c.name()) }),
		taking(http.MethodPut, one, "Take a copy's report of its progress", func(c *call, progress client.Copy) (client.Copy, error) {
			progress.Destination = c.name()
			return s.Report(c.ctx, c.actor, progress)
		}),
		remove(one, "Take a copy off the list", func(c *call) error { return s.Forget(c.ctx, c.actor, c.name()) }),
	}
}
