//go:build servers

package catalog_test

import (
	"net/http"
	"testing"

	"millrace/client"
)

func TestReadersAndWritersFollowANameThatMoves(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, admin := t.Context(), c.Catalog.Catalog
		c.withShop().MustApply(feeding("sales", "fed"))
		c.stock("lake", written("read", "gone", "1"), written("heir", "gone", "1"), written("fed", "sales", "1"), written("next", "sales", "1"), written("spent", "gone", "1"))
		c.load("read")
		check(t, c.MoveName(ctx, "lake.read", "lake.heir"))
		contains(t, c.refusal(admin, "lake.heir"), "it is read by local")

		// Until a worker has run the version that follows the name, lineage has its sink at the old table.
		got(c.ChangeAlias(ctx, "lake.fed", client.AliasChange{Target: "lake.next", Move: true, Force: true}))(t)
		contains(t, c.refusal(admin, "lake.fed~old"), "its name has moved to lake.next")

		c.retire(admin, client.Retiring{Datasets: []string{"lake.spent"}})
		refused(t, c.MoveName(ctx, "lake.heir", "lake.spent"), http.StatusConflict, "millrace restore lake.spent")
	})
}

func TestACopyIsAReader(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().stock("lake", written("n.a", "gone", "1"), written("n.b", "gone", "1"))
		got(c.ChangeAlias(ctx, "lake.n.alias", client.AliasChange{Target: "lake.n.a"}))(t)
		team := c.notifying("webhook", 0)
		got(c.Annotate(ctx, "lake.n.a", client.Annotation{Owner: new("shop-team")}))(t)
		id := c.retire(c.Catalog.Catalog, client.Retiring{Datasets: []string{"lake.n.a"}}).Retirements[0].ID
		got(c.ReportCopy(ctx, client.Copy{Source: "lake.n.alias", Destination: "lake.cold.a", State: client.CopySending, StartedAt: c.Now()}))(t)
		held := c.after(7*aDay, id)
		equal(t, held.State, client.Held)
		contains(t, held.Obstacles[0], "by lake.cold.a (a copy, ")
		c.after(aDay, id)
		check(t, c.Service.Flush(ctx))
		equal(t, each(taken[client.Notice](t, team), func(n client.Notice) string { return n.Status }), []string{client.NoticeHeld})

		got(c.ReportCopy(ctx, client.Copy{Source: "lake.n.b", Destination: "lake.cold.b", State: client.CopySwitched, StartedAt: c.Now()}))(t)
		equal(t, c.refusal(c.Catalog.Catalog, "lake.n.b"), "")
	})
}

func TestOneServerUnderTwoHostNamesKeepsItsData(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, admin := t.Context(), c.Catalog.Catalog
		c.withShop().MustApply(feeding("sales", "keys"))
		c.MustApply("version: 1\nconnections:\n  again: {type: redis, url: 'redis://again/0'}\n  former: {type: redis, url: 'redis://former/0'}\n")
		// The sink was at former before its last start.
		for connection, fence := range map[string]uint64{"cache": 2, "again": 2, "former": 1} {
			keys := written("keys", "sales", "1")
			keys.Storage.Path, keys.Storage.Fence = "", fence
			c.Servers.Set(connection, keys)
			equal(t, got(c.Discover(ctx, connection))(t).Error, "")
		}
		c.Skip(2 * aDay)
		equal(t, c.faulted("orphan-table"), []string{"former.keys"})
		contains(t, c.refusal(admin, "again.keys"), "may also be that of cache.keys")
		equal(t, c.refusal(admin, "former.keys"), "")
		c.tellJob("warm", "redis://again keys", "s3://other warm")
		contains(t, c.refusal(admin, "cache.keys"), "it is read by the job spark/warm")
	})
}

func TestWhatAListingHasMissedIsNotDeletedUnchecked(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		table := written("missed", "gone", "1")
		c.withShop().stock("lake", table)
		id := c.retire(c.Catalog.Catalog, client.Retiring{Datasets: []string{"lake.missed"}}).Retirements[0].ID
		got(c.Annotate(t.Context(), "lake.missed", client.Annotation{Tags: &[]string{client.Keep}}))(t)
		c.stock("lake")
		c.Servers.Set("", table)
		equal(t, c.after(7*aDay, id).State, client.Held)
		c.stock("lake", table)
		contains(t, c.after(aDay, id).Obstacles[0], "the tag keep")
	})
}
