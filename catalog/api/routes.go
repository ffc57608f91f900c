package api

import (
	"encoding/json"
	"net/http"
	"time"

	"millrace/catalog/openlineage"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
)

func (a *API) accessRoutes() []route {
	s := a.Access
	return []route{
		get("/v1/me", "The caller's identity", func(c *call) (client.Identity, error) { return c.actor.Identity(), nil }),
		get("/v1/owners/{name}", "The team that answers for an owner, who may be a person", func(c *call) (client.Owner, error) { return s.Owner(c.ctx, c.name()) }),
		giving(http.MethodPost, "/v1/session", "Exchange a token for a session of 12 hours", func(c *call) (client.Secret, error) {
			return s.OpenSession(c.ctx, c.actor, web.Bearer(c.Request))
		}),
		remove("/v1/session", "End the caller's session", func(c *call) error { return s.CloseSession(c.ctx, web.Bearer(c.Request)) }),
		list("/v1/teams", "List teams", func(c *call) (client.Page[client.Team], error) { return s.Teams(c.ctx, c.paging) }),
		taking(http.MethodPut, "/v1/teams/{name}", "Create or replace a team", func(c *call, team client.Team) (client.Team, error) {
			team.Name = c.name()
			return s.PutTeam(c.ctx, c.actor, team)
		}),
		remove("/v1/teams/{name}", "Delete a team, with its tokens and grants", func(c *call) error { return s.DeleteTeam(c.ctx, c.actor, c.name()) }),
		list("/v1/tokens", "List tokens", func(c *call) (client.Page[client.Token], error) { return s.Tokens(c.ctx, c.actor, c.paging) }),
		taking(http.MethodPost, "/v1/tokens", "Create a token", func(c *call, holder client.Identity) (client.Secret, error) {
			return s.CreateToken(c.ctx, c.actor, holder)
		}),
		remove("/v1/tokens/{name}", "Revoke a token", func(c *call) error { return s.RevokeToken(c.ctx, c.actor, c.name()) }),
		taking(http.MethodPut, "/v1/connections/{name}/grants/{team}", "Let a team read or write a connection", func(c *call, grant client.Grant) (client.Grant, error) {
			grant.Team = c.PathValue("team")
			return grant, s.Grant(c.ctx, c.actor, c.name(), grant)
		}),
		remove("/v1/connections/{name}/grants/{team}", "Take a grant away", func(c *call) error { return s.RevokeGrant(c.ctx, c.actor, c.name(), c.PathValue("team")) }),
		list("/v1/audit", "Read the audit log", func(c *call) (client.Page[client.AuditEntry], error) {
			return s.Audit(c.ctx, c.actor, c.param("object"), c.paging)
		}, "object"),
		taking(http.MethodPost, "/v1/tickets/redeem", "Check a request that the catalog has passed on to a worker", func(c *call, ticket client.Ticket) (none, error) {
			return none{}, s.Redeem(c.ctx, ticket)
		}),
	}
}

func (a *API) definitionRoutes() []route {
	s := a.Registry
	const one = "/v1/definitions/{kind}/{name}"
	return []route{
		taking(http.MethodPost, "/v1/apply", "Plan and store a file's connections, topology and policies", func(c *call, file client.Application) (client.Plan, error) {
			return s.Apply(c.ctx, c.actor, file)
		}),
		taking(http.MethodPost, "/v1/preview", "Read some rows of a draft's view", func(c *call, draft client.Draft) (client.Sample, error) {
			return s.Preview(c.ctx, c.actor, draft)
		}),
		list("/v1/definitions/{kind}", "List the current definitions of a kind", func(c *call) (client.Page[client.Definition], error) {
			return s.List(c.ctx, c.PathValue("kind"), c.paging)
		}),
		get(one, "Read a definition", func(c *call) (client.Definition, error) {
			return s.Get(c.ctx, c.PathValue("kind"), c.name(), c.numbers["version"])
		}, "version"),
		list(one+"/versions", "List a definition's versions", func(c *call) (client.Page[client.Definition], error) {
			return s.Versions(c.ctx, c.PathValue("kind"), c.name(), c.paging)
		}),
		taking(http.MethodPost, one+"/rollback", "Store an earlier version again", func(c *call, rollback client.Rollback) (client.Plan, error) {
			return s.RollBack(c.ctx, c.actor, c.PathValue("kind"), c.name(), rollback)
		}),
		taking(http.MethodPost, one+"/remove", "Withdraw a definition", func(c *call, consent client.Consent) (client.Plan, error) {
			return s.Remove(c.ctx, c.actor, c.PathValue("kind"), c.name(), consent)
		}),
		taking(http.MethodPost, "/v1/resolve", "Look up the registered connections that a file names", func(c *call, needs client.Needs) (client.Bundle, error) {
			return s.Resolve(c.ctx, c.actor, needs)
		}),
		get("/v1/assignments", "List the topologies that the caller may run", func(c *call) (client.Assignments, error) {
			return s.Assignments(c.ctx, c.actor, c.param("revision"))
		}, "revision"),
	}
}

func (a *API) datasetRoutes() []route {
	s := a.Datasets
	const one = "/v1/datasets/{name}"
	return []route{
		list("/v1/connections", "List connections", func(c *call) (client.Page[client.Connection], error) { return s.Connections(c.ctx, c.paging) }),
		get("/v1/connections/{name}", "Describe a connection", func(c *call) (client.Connection, error) { return s.Connection(c.ctx, c.name()) }),
		giving(http.MethodPost, "/v1/connections/{name}/discover", "List a connection's datasets now", func(c *call) (client.Connection, error) {
			return a.Discovery.Now(c.ctx, c.actor, c.name())
		}),
		list("/v1/datasets", "Search datasets", func(c *call) (client.Page[client.Dataset], error) { return s.Search(c.ctx, c.param("q"), c.paging) }, "q"),
		get(one, "Describe a dataset", func(c *call) (client.Dataset, error) { return s.Get(c.ctx, c.name()) }),
		taking(http.MethodPatch, one, "Set an owner, a description or tags", func(c *call, change client.Annotation) (client.Dataset, error) {
			return s.Annotate(c.ctx, c.actor, c.name(), change)
		}),
		list(one+"/schemas", "List a dataset's schema versions", func(c *call) (client.Page[client.Schema], error) { return s.Schemas(c.ctx, c.name(), c.paging) }),
		get(one+"/sample", "Read some of a dataset's rows", func(c *call) (client.Sample, error) { return a.Discovery.Sample(c.ctx, c.actor, c.name()) }),
		get(one+"/lineage", "Follow a dataset or a column upstream and downstream", func(c *call) (client.Lineage, error) {
			return s.Lineage(c.ctx, c.name(), client.LineageQuery{Column: c.param("column"), Direction: c.param("direction"), Depth: c.numbers["depth"]})
		}, "column", "direction", "depth"),
		get(one+"/impact", "Say what breaks if a dataset or a column is dropped", func(c *call) (client.Impact, error) {
			return s.Impact(c.ctx, c.name(), c.param("column"))
		}, "column"),
		list(one+"/readers", "List who has loaded a table through the Iceberg endpoint", func(c *call) (client.Page[client.Reader], error) {
			return s.Readers(c.ctx, c.name(), c.paging)
		}),
		taking(http.MethodPost, "/api/v1/lineage", "Take another engine's OpenLineage event", func(c *call, event json.RawMessage) (none, error) {
			job, err := openlineage.Parse(event)
			if err != nil {
				return none{}, web.NewProblem(http.StatusBadRequest, err.Error())
			}
			if job.Namespace == openlineage.Namespace {
				// It is one of the catalog's own, come round again.
				return none{}, nil
			}
			return none{}, s.Receive(c.ctx, c.actor, job)
		}),
	}
}

func (a *API) healthRoutes() []route {
	s := a.Health
	const one = "/v1/topologies/{name}"
	return []route{
		taking(http.MethodPost, "/v1/heartbeats", "Take a worker's heartbeat", func(c *call, beat client.Heartbeat) (client.Receipt, error) {
			return s.Receive(c.ctx, c.actor, beat)
		}),
		get("/v1/status", "What `millrace status --json` prints", func(c *call) (answer status.Statuses, err error) {
			if answer.Topologies, err = s.Reports(c.ctx); err != nil {
				return answer, err
			}
			return answer, s.WithholdCrossings(c.ctx, c.actor, answer.Topologies)
		}),
		list("/v1/topologies", "List topologies, the worst first", func(c *call) (client.Overview, error) {
			return s.Overview(c.ctx, client.OverviewQuery{Text: c.param("q"), Owner: c.param("owner"), Health: c.param("health")}, c.paging)
		}, "q", "owner", "health"),
		get(one, "Describe a topology", func(c *call) (client.Topology, error) { return s.Topology(c.ctx, c.name()) }),
		remove(one, "Forget a topology's silent workers", func(c *call) error { return s.Forget(c.ctx, c.actor, c.name()) }),
		get(one+"/history", "Read up to a day of lag, rates and threads", func(c *call) ([]client.Moment, error) {
			return s.History(c.ctx, c.name(), time.Duration(c.numbers["seconds"])*time.Second)
		}, "seconds"),
		get(one+"/diagnosis", "Say what is wrong, and what to do", func(c *call) (client.Diagnosis, error) {
			return s.Diagnose(c.ctx, c.name(), c.param("chain") == "true")
		}, "chain"),
		get(one+"/openlineage", "Give a topology's lineage as OpenLineage events", func(c *call) ([]json.RawMessage, error) {
			t, err := s.Topology(c.ctx, c.name())
			if t.Flow == nil {
				return []json.RawMessage{}, err
			}
			return openlineage.Events(t.Name, t.Owner, *t.Flow, openlineage.Running, t.Flow.State, time.Now()), err
		}),
		get("/v1/workers", "List a fleet's workers, with their tasks", func(c *call) ([]client.FleetWorker, error) { return s.Fleet(c.ctx) }),
		list("/v1/policies", "List policies", func(c *call) (client.Page[client.Policy], error) { return s.Policies(c.ctx, c.paging) }),
	}
}

func (a *API) alertRoutes() []route {
	s := a.Alerts
	return []route{
		list("/v1/alerts", "List open alerts, or resolved ones", func(c *call) (client.Page[client.Alert], error) {
			page, err := s.List(c.ctx, client.AlertQuery{Topology: c.param("topology"), Resolved: c.param("resolved") == "true"}, c.paging)
			if err != nil {
				return page, err
			}
			return page, a.Health.WithholdAlerts(c.ctx, c.actor, page.Items)
		}, "topology", "resolved"),
		giving(http.MethodPost, "/v1/alerts/{id}/ack", "Acknowledge an alert", func(c *call) (client.Alert, error) {
			return s.Acknowledge(c.ctx, c.actor, int64(c.numbers["id"]))
		}),
		list("/v1/silences", "List silences", func(c *call) (client.Page[client.Silence], error) { return s.Silences(c.ctx, c.paging) }),
		taking(http.MethodPost, "/v1/silences", "Silence a topology's alerts", func(c *call, silence client.Silence) (client.Silence, error) {
			return s.Silence(c.ctx, c.actor, silence)
		}),
		remove("/v1/silences/{id}", "End a silence", func(c *call) error { return s.Unsilence(c.ctx, c.actor, int64(c.numbers["id"])) }),
	}
}
