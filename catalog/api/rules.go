package api

import (
	"net/http"
	"slices"
	"strconv"

	"millrace/catalog/access"
	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/web"
)

func (a *API) governanceRoutes() []route {
	return slices.Concat(a.resourceRoutes(), a.ruleRoutes(), a.findingRoutes(), a.qualityRoutes())
}

func (a *API) resourceRoutes() []route {
	s := a.Resources
	const one = "/v1/kinds/{kind}"
	return []route{
		get("/v1/kinds", "List the kinds of resource, with their features", func(c *call) ([]client.Kind, error) {
			kinds, err := s.Kinds(s.DB.Read(c.ctx))
			return resources.Described(kinds), err
		}),
		get(one, "Describe a kind", func(c *call) (client.Kind, error) {
			kind, err := s.Kind(s.DB.Read(c.ctx), c.PathValue("kind"))
			if err != nil {
				return client.Kind{}, err
			}
			return kind.Kind, nil
		}),
		taking(http.MethodPut, one, "Define a kind", func(c *call, kind client.Kind) (client.Kind, error) {
			kind.Name = c.PathValue("kind")
			return s.Define(c.ctx, c.actor, kind, a.Rules.Vet)
		}),
		remove(one, "Remove a kind, with its resources", func(c *call) error { return s.Undefine(c.ctx, c.actor, c.PathValue("kind"), a.Rules.Vet) }),
		list(one+"/resources", "List resources, with their features", func(c *call) (client.Page[client.Resource], error) {
			return s.List(c.ctx, c.actor, c.PathValue("kind"), c.paging)
		}),
		taking(http.MethodPost, one+"/resources", "Push resources in", func(c *call, push client.Push) (client.Pushed, error) {
			return s.Push(c.ctx, c.actor, c.PathValue("kind"), push)
		}),
		get(one+"/resources/{name}", "Run the rules on one resource", func(c *call) (client.Check, error) {
			return a.Rules.Check(c.ctx, c.actor, c.PathValue("kind"), c.name(), c.param("live") == "true")
		}, "live"),
		remove(one+"/resources/{name}", "Delete a resource that was pushed", func(c *call) error { return s.Delete(c.ctx, c.actor, c.PathValue("kind"), c.name()) }),
	}
}

func (a *API) ruleRoutes() []route {
	s := a.Rules
	const one = "/v1/rules/{name}"
	return []route{
		get("/v1/rules", "List the rules", func(c *call) ([]client.Rule, error) { return s.List(c.ctx) }),
		get(one, "Read a rule", func(c *call) (client.Rule, error) { return s.Get(c.ctx, c.name(), c.numbers["version"]) }, "version"),
		list(one+"/versions", "List a rule's versions", func(c *call) (client.Page[client.Rule], error) { return s.Versions(c.ctx, c.name(), c.paging) }),
		taking(http.MethodPatch, one, "Store, tune or turn off a rule", func(c *call, change client.RuleChange) (client.Rule, error) {
			return s.Change(c.ctx, c.actor, c.name(), change)
		}),
		remove(one, "Withdraw a rule, or return a shipped one to what it was", func(c *call) error { return s.Remove(c.ctx, c.actor, c.name()) }),
		taking(http.MethodPost, "/v1/check", "Run the rules on a topology's file", func(c *call, file client.Application) (client.Check, error) {
			return a.Registry.Check(c.ctx, c.actor, file)
		}),
		list("/v1/clearances", "List the datasets that may hold personal data", func(c *call) (client.Page[client.Clearance], error) {
			return a.Datasets.Clearances(c.ctx, c.paging)
		}),
		taking(http.MethodPut, "/v1/clearances/{name}", "Clear a dataset for personal data", func(c *call, clearance client.Clearance) (client.Clearance, error) {
			clearance.Dataset = c.name()
			return a.Datasets.Clear(c.ctx, c.actor, clearance, s.Now())
		}),
		remove("/v1/clearances/{name}", "Revoke a clearance", func(c *call) error { return a.Datasets.RevokeClearance(c.ctx, c.actor, c.name()) }),
		get("/v1/patrol", "Describe the last patrol", func(c *call) (client.Patrol, error) { return s.LastPatrol(c.ctx) }),
		giving(http.MethodPost, "/v1/patrol", "Run all rules over all resources now", func(c *call) (client.Patrol, error) { return s.Patrol(c.ctx, c.actor) }),
	}
}

func (a *API) findingRoutes() []route {
	s := a.Findings
	const one = "/v1/findings/{id}"
	outcome := taking(http.MethodPost, one+"/outcome", "Take the outcome of a finding that was reported, with its callback's secret as the token", func(c *call, outcome client.Outcome) (none, error) {
		return none{}, s.TakeOutcome(c.ctx, c.actor, int64(c.numbers["id"]), outcome)
	})
	outcome.identify = func(r *http.Request) (access.Actor, error) {
		id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64) // No secret is that of finding 0.
		return s.Caller(r.Context(), id, web.Bearer(r))
	}
	return []route{
		outcome,
		taking(http.MethodPost, one+"/dispute", "Dispute a finding", func(c *call, dispute client.Dispute) (client.RuleFinding, error) {
			return s.Dispute(c.ctx, c.actor, int64(c.numbers["id"]), dispute.Reason)
		}),
		taking(http.MethodPost, one+"/ruling", "Settle a dispute", func(c *call, ruling client.Ruling) (client.RuleFinding, error) {
			return s.Settle(c.ctx, c.actor, int64(c.numbers["id"]), ruling)
		}),
		list("/v1/findings", "List what rules have found", func(c *call) (client.Page[client.RuleFinding], error) {
			return s.List(c.ctx, client.FindingQuery{Rule: c.param("rule"), Kind: c.param("kind"), Resource: c.param("resource"), Team: c.param("team"), State: c.param("state")}, c.paging)
		}, "rule", "kind", "resource", "team", "state"),
		get(one, "Read a finding", func(c *call) (client.RuleFinding, error) { return s.Get(c.ctx, int64(c.numbers["id"])) }),
	}
}

func (a *API) qualityRoutes() []route {
	s := a.Rules.Quality
	return []route{
		get("/v1/board", "List the teams by their quality score", func(c *call) (client.Board, error) { return s.Board(c.ctx) }),
		taking(http.MethodPut, "/v1/board/bar", "Set the score that teams must keep", func(c *call, bar client.Bar) (client.Board, error) { return s.SetBar(c.ctx, c.actor, bar) }),
		giving(http.MethodPost, "/v1/board/teams/{name}/lift", "End a team's warning or barring", func(c *call) (client.Standing, error) {
			return s.Lift(c.ctx, c.actor, c.name())
		}),
	}
}
