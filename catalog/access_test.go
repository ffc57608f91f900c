//go:build servers

package catalog_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/catalog/access"
	"millrace/catalog/catalogtest"
	"millrace/client"
)

// ask sends a request as if from an address, and returns the answer.
func (r rig) ask(method, url, from string, headers ...string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequestWithContext(r.t.Context(), method, url, strings.NewReader("{}")), httptest.NewRecorder()
	request.RemoteAddr = from
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	r.Service.ServeHTTP(answer, request)
	return answer
}

const here, afar = "127.0.0.1:5000", "192.0.2.1:5000"

func TestWhoNeedsAToken(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		const me, team = "http://127.0.0.1:7420/v1/me", "http://127.0.0.1:7420/v1/teams/x"
		bearer := "Bearer " + c.Member("ads", client.Viewer)
		for name, test := range map[string]struct {
			answer *httptest.ResponseRecorder
			want   int
		}{
			"loopback":            {c.ask("GET", me, here), 200},
			"afar":                {c.ask("GET", me, afar), 401},
			"afar with a token":   {c.ask("GET", me, afar, "Authorization", bearer), 200},
			"a wrong token":       {c.ask("GET", me, here, "Authorization", bearer+"x"), 401},
			"a rebound name":      {c.ask("GET", "http://rebound.example:7420/v1/me", here), 401},
			"a local proxy":       {c.ask("GET", me, here, "X-Forwarded-For", "192.0.2.1"), 401},
			"another site's GET":  {c.ask("GET", me, here, "Sec-Fetch-Site", "cross-site"), 403},
			"another port's PUT":  {c.ask("PUT", team, here, "Sec-Fetch-Site", "same-site"), 403},
			"an old browser's":    {c.ask("PUT", team, here, "Origin", "http://other.example"), 403},
			"a viewer's, locally": {c.ask("PUT", team, here, "Authorization", bearer), 403},
			"the lake from afar":  {c.ask("GET", "http://127.0.0.1:7420/iceberg/v1/config", afar), 401},
		} {
			if test.answer.Code != test.want {
				t.Errorf("%s: %d, want %d: %s", name, test.answer.Code, test.want, test.answer.Body)
			}
		}
		guarded := c.replica(catalogtest.Options{Token: "the process's own"})
		equal(t, guarded.ask("GET", me, here).Code, 401)
		equal(t, got(guarded.Me(t.Context()))(t), client.Identity{Name: "root", Role: client.Admin})
		session := got(guarded.OpenSession(t.Context()))(t).Secret
		equal(t, got(guarded.As(session).Me(t.Context()))(t).Name, "root")
		refused(t, errOf(c.replica(catalogtest.Options{Token: "changed"}).As(session).Me(t.Context())), 401)
	})
}

func TestTokensAndSessionsEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		holder := c.As(c.Member("ads", client.Editor))
		first, second := c.As(got(holder.OpenSession(ctx))(t).Secret), c.As(got(holder.OpenSession(ctx))(t).Secret)
		equal(t, got(first.Me(ctx))(t), client.Identity{Name: "ads-editor", Team: "ads", Role: client.Editor})
		refused(t, errOf(first.OpenSession(ctx)), 400)
		check(t, first.CloseSession(ctx))
		refused(t, errOf(first.Me(ctx)), 401)
		check(t, errOf(second.Me(ctx)))

		check(t, c.RevokeToken(ctx, "ads-editor"))
		viewer := c.As(c.Member("ads", client.Viewer))
		c.Member("ads", client.Editor)
		refused(t, errOf(holder.Me(ctx)), 401, "revoked")
		refused(t, errOf(second.Me(ctx)), 401)
		equal(t, len(got(c.Tokens(ctx, client.Paging{}))(t).Items), 2)
		equal(t, got(viewer.Teams(ctx, client.Paging{}))(t).Items, []client.Team{{Name: "ads"}})
		check(t, c.DeleteTeam(ctx, "ads"))
		refused(t, errOf(viewer.Me(ctx)), 401)

		refused(t, errOf(c.CreateToken(ctx, client.Identity{Name: "root", Role: client.Admin})), 409)
		refused(t, errOf(c.CreateToken(ctx, client.Identity{Name: "a", Role: client.Editor})), 400, "no team")
		refused(t, errOf(c.CreateToken(ctx, client.Identity{Name: "a", Role: "editr"})), 400, `try "editor"`)
		refused(t, errOf(c.CreateToken(ctx, client.Identity{Name: "a b", Role: client.Admin})), 400, "cannot name a token")
		refused(t, errOf(c.PutTeam(ctx, client.Team{Name: "a", Notify: []client.Notify{{Type: "slack", URL: "https://hooks.example/T"}}})), 400, "is a secret")
	})
}

func TestRolesAndGrants(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop()
		apply := func(as client.Catalog, text string) error {
			plan, err := as.Apply(ctx, client.Application{Text: text})
			equal(t, mistakes(plan), "")
			return err
		}
		owner, viewer := c.As(c.Member("shop-team", client.Editor)), c.As(c.Member("shop-team", client.Viewer))
		refused(t, apply(viewer, sales), 403, "the role editor")
		refused(t, apply(owner, sales), 403, "millrace catalog grant cache shop-team write")
		refused(t, errOf(owner.Preview(ctx, client.Draft{Text: sales, View: "bought"})), 403)
		refused(t, errOf(viewer.Sample(ctx, "shop.orders")), 403, "may not read the connection shop")
		refused(t, errOf(owner.Resolve(ctx, client.Needs{Tables: map[string][]string{"shop": nil}})), 403)
		got(c.Grant(ctx, "shop", client.Grant{Team: "shop-team", Access: client.Read}))(t)
		got(c.Grant(ctx, "cache", client.Grant{Team: "shop-team", Access: client.Read}))(t)
		refused(t, apply(owner, sales), 403, "may not write")
		got(c.Grant(ctx, "cache", client.Grant{Team: "shop-team", Access: client.Write}))(t)
		check(t, apply(owner, sales))
		equal(t, got(owner.Preview(ctx, client.Draft{Text: sales, View: "bought"}))(t).Columns, []string{"id", "email", "total"})
		equal(t, got(viewer.Sample(ctx, "shop.customers"))(t).Columns, []string{"id", "email"})

		stranger := c.editor("ads")
		refused(t, apply(stranger, strings.Replace(sales, "shop-team", "ads", 1)), 403, "only team shop-team")
		refused(t, apply(stranger, strings.Replace(sales, "name: sales", "name: mine", 1)), 403, "that owner")
		refused(t, errOf(stranger.Remove(ctx, client.KindTopology, "sales", client.Consent{})), 403)
		equal(t, got(stranger.Assignments(ctx, ""))(t).Topologies, nil)
		refused(t, apply(owner, strings.Replace(connections, "@db", "@elsewhere", 1)), 403, "names secrets")
		refused(t, errOf(owner.Remove(ctx, client.KindConnection, "lake", client.Consent{})), 403)
		for _, err := range []error{
			errOf(owner.Audit(ctx, "", client.Paging{})), errOf(owner.Tokens(ctx, client.Paging{})), errOf(owner.PutTeam(ctx, client.Team{Name: "x"})),
			errOf(owner.CreateToken(ctx, client.Identity{Name: "x", Role: client.Admin})), owner.RevokeToken(ctx, "ads-editor"), owner.DeleteTeam(ctx, "ads"),
			errOf(owner.Grant(ctx, "lake", client.Grant{Team: "shop-team", Access: client.Read})), owner.RevokeGrant(ctx, "shop", "ads"),
		} {
			refused(t, err, 403, "the role admin")
		}
		check(t, c.RevokeGrant(ctx, "shop", "shop-team"))
		refused(t, errOf(viewer.Sample(ctx, "shop.orders")), 403)

		log := got(c.Audit(ctx, "connection/shop", client.Paging{}))(t).Items
		equal(t, each(log, func(e client.AuditEntry) string { return fmt.Sprint(e.Actor, " ", e.Action, " ", e.Detail) }), []string{
			"local revoke from shop-team", "local grant read to ads", "shop-team-editor preview for sales", "local grant read to shop-team", "local create version 1",
		})
	})
}

func TestOnlyAnAdminNamesAVariable(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		editor := c.withShop().editor("shop-team")
		for _, text := range []string{
			strings.Replace(sales, "o.total", "'${SHOP_PASSWORD}' AS total", 1),
			strings.Replace(sales, "order:", "${file:/etc/hostname}:", 1),
			sales + "notify: {url: \"http://127.0.0.1:1/${SHOP_PASSWORD}\"}\n",
		} {
			refused(t, errOf(editor.Apply(ctx, client.Application{Text: text, Consent: client.Consent{DryRun: true}})), 403, "may be a secret")
			refused(t, errOf(editor.Preview(ctx, client.Draft{Text: text, View: "bought"})), 403, "may be a secret")
		}
		notified := sales + "notify: {url: \"${ONCALL_URL}\"}\n"
		c.MustApply(notified)
		equal(t, got(editor.Apply(ctx, client.Application{Text: strings.Replace(notified, "o.total", "o.memo", 1)}))(t).Applied, true)

		for url, why := range map[string]string{"${ONCALL_URL}": "", "${SHOP_PASSWORD}": "is ignored until an admin"} {
			receipt := got(editor.Report(ctx, c.Heartbeat("w", &client.Flow{Notify: []client.Notify{{Type: "webhook", URL: url}}}, live("sales"))))(t)
			if contains(t, receipt.Refused["sales"], why); why == "" {
				equal(t, receipt.Refused, nil)
			}
		}
		equal(t, got(c.Topology(ctx, "sales"))(t).Flow.Notify[0].URL, "${ONCALL_URL}")
		contains(t, got(c.editor("ads").Report(ctx, c.Heartbeat("w", nil, live("sales"))))(t).Refused["sales"], "only team shop-team")
	})
}

func TestAWorkerGetsATicketAndNoToken(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		var ticket client.Ticket
		worker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ticket = client.Ticket{Secret: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), Request: r.Method + " " + r.URL.RequestURI()}
			_, _ = fmt.Fprint(w, `{"removed": 2, "total": 2}`)
		}))
		defer worker.Close()
		owner, viewer := c.withShop().editor("shop-team"), c.As(c.Member("shop-team", client.Viewer))
		c.MustApply(sales)
		refused(t, owner.Wait(ctx, "sales"), 503, "no worker")
		beat := c.Heartbeat("w", &client.Flow{}, live("sales"))
		beat.Worker.Address = worker.URL + "/elsewhere?"
		refused(t, errOf(owner.Report(ctx, beat)), 400, "--advertise")
		beat.Worker.Address = worker.URL
		got(owner.Report(ctx, beat))(t)

		all := client.DeadSelection{All: true}
		refused(t, errOf(viewer.ReplayDead(ctx, "sales", all)), 403)
		refused(t, errOf(c.editor("ads").Dead(ctx, "sales", "")), 403)
		equal(t, got(viewer.Dead(ctx, "sales", ""))(t).Total, 2)
		equal(t, got(owner.ReplayDead(ctx, "sales", all))(t).Removed, 2)
		refused(t, errOf(c.As(ticket.Secret).Me(ctx)), 401)
		refused(t, owner.Redeem(ctx, client.Ticket{Secret: ticket.Secret, Request: "POST /v1/topologies/other/dead/drop"}), 403)
		check(t, owner.Redeem(ctx, ticket))
		refused(t, owner.Redeem(ctx, ticket), 403)
		equal(t, got(c.Audit(ctx, "topology/sales", client.Paging{}))(t).Items[0].Action, "replay")
	})
}

func TestTheIcebergEndpointRecordsWhoReadWhat(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		const table = "http://lake.example/iceberg/v1/lake/namespaces/ads/tables/inventory"
		bearer := "Bearer " + c.withShop().Member("bi", client.Viewer)
		equal(t, c.ask("GET", table, afar, "Authorization", bearer).Code, 403)
		got(c.Grant(t.Context(), "lake", client.Grant{Team: "bi", Access: client.Read}))(t)
		contains(t, c.ask("GET", "http://lake.example/iceberg/v1/config", afar, "Authorization", bearer).Body.String(), `"prefix":"lake"`)
		for range 2 {
			equal(t, c.ask("GET", table, afar, "Authorization", bearer, "User-Agent", "Trino").Code, 200)
		}
		readers := got(c.Readers(t.Context(), "lake.inventory", client.Paging{}))(t).Items
		equal(t, readers, []client.Reader{{Dataset: "lake.inventory", Name: "bi-viewer", Team: "bi", Agent: "Trino", Reads: 2, LastAt: readers[0].LastAt}})
		equal(t, got(c.Impact(t.Context(), "lake.inventory", ""))(t).Readers, readers)
	})
}

func TestAPersonsTeamAnswersForWhatTheyOwn(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, pager := t.Context(), []client.Notify{{Type: "webhook", URL: "http://127.0.0.1:9/ads"}}
		ads, web := c.withShop().editor("ads"), c.editor("web")
		got(c.PutTeam(ctx, client.Team{Name: "ads", Notify: pager, Quota: &client.Capacity{Tasks: 1}}))(t)
		theirs := client.Application{Text: strings.Replace(sales, "shop-team", "U101", 1)}
		refused(t, errOf(ads.Apply(ctx, theirs)), http.StatusForbidden)
		c.push(client.KindPerson, client.Resource{Name: "u101", Owner: "Ads"})
		got(ads.Apply(ctx, theirs))(t)
		refused(t, errOf(web.Remove(ctx, client.KindTopology, "sales", client.Consent{})), http.StatusForbidden, "only team ads")
		refused(t, errOf(c.Apply(ctx, client.Application{Text: strings.NewReplacer("name: sales", "name: more", "served", "kept").Replace(theirs.Text)})), http.StatusForbidden, "over its quota")
		equal(t, got(access.NotifyOf(c.Service.Rules.DB.Read(ctx), "U101"))(t), pager)
		equal(t, got(web.Owner(ctx, "U101"))(t).Team, "ads")

		before := got(ads.Assignments(ctx, ""))(t)
		equal(t, []int{len(before.Topologies), len(got(web.Assignments(ctx, ""))(t).Topologies)}, []int{1, 0})
		c.push(client.KindPerson, client.Resource{Name: "u101", Owner: "web"})
		equal(t, []int{len(got(ads.Assignments(ctx, ""))(t).Topologies), len(got(web.Assignments(ctx, before.Revision))(t).Topologies)}, []int{0, 1})
	})
}
