package api

import (
	"net/http"

	"millrace/client"
)

func (a *API) mergeRoutes() []route {
	s := a.Merges
	return []route{
		taking(http.MethodPost, "/v1/merge", "Take in what another catalog holds, or report what clashes", func(c *call, merge client.Merge) (client.MergeReport, error) {
			return s.Merge(c.ctx, c.actor, merge)
		}),
		list("/v1/holdings/{kind}", "Give a merging catalog what this one holds", func(c *call) (client.Page[client.Holding], error) {
			return s.Holdings(c.ctx, c.actor, c.PathValue("kind"), c.paging)
		}),
	}
}
