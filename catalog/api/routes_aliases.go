package api

import (
	"net/http"

	"millrace/client"
)

func (a *API) aliasRoutes() []route {
	s := a.Aliases
	return []route{
		list("/v1/aliases", "List the names of the datasets that have several", func(c *call) (client.Page[client.Alias], error) { return s.List(c.ctx, c.paging) }),
		get("/v1/datasets/{name}/names", "List a dataset's names, and who uses each", func(c *call) ([]client.Alias, error) { return s.Names(c.ctx, c.name()) }),
		taking(http.MethodPut, "/v1/aliases/{name}", "Add, move, close, open or drop a name", func(c *call, change client.AliasChange) ([]client.Alias, error) {
			return s.Change(c.ctx, c.actor, c.name(), change)
		}),
		remove("/v1/aliases/{name}", "Free a dropped name for another use", func(c *call) error { return s.Forget(c.ctx, c.actor, c.name()) }),
	}
}
