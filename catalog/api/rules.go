package api

import (
	"net/http"
	"slices"

	"millrace/catalog/resources"
	"millrace/client"
)

func (a *API) governanceRoutes() []route {
	return slices.Concat(a.resourceRoutes(), a.ruleRoutes(), a.findingRoutes())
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
		get("/v1/patrol", "Describe the last patrol", func(c *call) (client.Patrol, error) { return s.LastPatrol(c.ctx) }),
		giving(http.MethodPost, "/v1/patrol", "Run all rules over all resources now", func(c *call) (client.Patrol, error) { return s.Patrol(c.ctx, c.actor) }),
	}
}

func (a *API) findingRoutes() []route {
	s := a.Findings
	const one = "/v1/findings/{id}"
	return []route{
		list("/v1/findings", "List what rules have found", func(c *call) (client.Page[client.RuleFinding], error) {
			return s.List(c.ctx, client.FindingQuery{Rule: c.param("rule"), Kind: c.param("kind"), Resource: c.param("resource"), Team: c.param("team"), State: c.param("state")}, c.paging)
		}, "rule", "kind", "resource", "team", "state"),
		get(one, "Read a finding", func(c *call) (client.RuleFinding, error) { return s.Get(c.ctx, int64(c.numbers["id"])) }),
	}
}
