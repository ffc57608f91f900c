//go:build servers

package catalog_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"millrace/catalog/catalogtest"
	"millrace/client"
	"millrace/internal/status"
)

// reporting is the flow of a report on the connection shop, which leads to a host.
func reporting(host string) *client.Flow {
	return &client.Flow{
		Nodes:       []client.Node{{ID: "view:spending", Kind: client.ViewNode, Name: "spending"}},
		Connections: []client.Connection{{Name: "shop", Type: "mysql", Address: "mysql://" + host}},
		Reports:     []client.LiveReport{{Name: "spending", Connections: []string{"shop"}, Measures: []client.ReportMeasure{{Name: "total"}}}},
	}
}

func TestAWorkerThatRunsNoViewsLeavesReportsAsTheyAre(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withShop(), t.Context()
	c.Beat("views", reporting("private"), live("sales"))
	beat := c.Heartbeat("indexes", &client.Flow{Nodes: []client.Node{{ID: "index:posts", Kind: client.IndexNode, Name: "posts"}}}, live("sales"))
	beat.Worker.Role = client.IndexRole
	got(c.Report(ctx, beat))(t)
	got(c.LiveReport(ctx, "sales", "spending"))(t)
	refused(t, errOf(c.editor("finance").ReportData(ctx, "sales", "spending", client.ReportQuery{})), http.StatusForbidden, "is not the catalog's")
}

func TestAnAlertShowsAReportsValuesOnlyToItsReaders(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withShop(), t.Context()
	owner, reader, stranger := c.As(c.Member("shop-team", client.Viewer)), c.editor("finance"), c.As(c.Member("ads", client.Viewer))
	said := live("sales")
	said.LiveReports = []status.LiveReport{{Name: "spending", Condition: status.Condition{State: status.Live}, Crossings: []status.Crossing{
		{Alert: "much", Group: "email=u1@example.com", Summary: "total of report spending was 900 where email=u1@example.com"},
	}}}
	c.Beat("w", reporting("db"), said)
	shows := func(as client.Catalog) []bool {
		return each([]string{
			fmt.Sprint(got(as.Alerts(ctx, client.AlertQuery{}, client.Paging{}))(t)), string(got(as.Status(ctx))(t)), fmt.Sprint(got(as.Check(ctx, client.KindTopology, "sales", false))(t)),
		}, func(text string) bool {
			contains(t, text, "much")
			return strings.Contains(text, "u1@example.com")
		})
	}
	// What rules see ends up in findings, which are for everyone.
	equal(t, shows(owner), []bool{true, true, false})
	equal(t, shows(reader), []bool{true, true, false})
	equal(t, shows(stranger), []bool{false, false, false})
}
