//go:build servers

package catalog_test

import (
	"strings"
	"testing"

	"millrace/client"
)

func TestAQuotaStopsGrowthButNotShrinking(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, editor := t.Context(), c.withShop().editor("shop-team")
		limit := func(memory, tasks int64) {
			got(c.PutTeam(ctx, client.Team{Name: "shop-team", Quota: &client.Capacity{MemoryBytes: memory, Tasks: tasks}}))(t)
		}
		apply := func(text string, consent client.Consent) error {
			plan, err := editor.Apply(ctx, client.Application{Text: text, Consent: consent})
			equal(t, plan.Mistakes, nil)
			return err
		}
		team := func() client.Team { return got(c.Teams(ctx, client.Paging{}))(t).Items[0] }
		other := strings.NewReplacer("name: sales", "name: other", "order:", "other:").Replace(sales)

		limit(1<<30, 6)
		check(t, apply(sales+"shards: 4\nmemory: 200MiB\n", client.Consent{}))
		equal(t, team().Usage, client.Capacity{MemoryBytes: 1000 << 20, Tasks: 5})
		refused(t, apply(other+"memory: 100MiB\n", client.Consent{DryRun: true}), 403, "other needs 100 MiB", "from 1000 MiB to 1.1 GiB", "quota of 1.0 GiB", "team set shop-team --memory 1100MiB`")
		refused(t, apply(other+"shards: 2\nmemory: 8MiB\n", client.Consent{}), 403, "needs 3 tasks", "quota of 6 tasks", "--tasks 8`")
		check(t, apply(other+"memory: 24MiB\n", client.Consent{}))

		limit(100<<20, 2)
		check(t, apply(sales+"shards: 3\nmemory: 200MiB\n", client.Consent{}))
		check(t, apply(sales+"shards: 3\nmemory: 200MiB\nfreshness: 5s\n", client.Consent{}))
		refused(t, errOf(editor.RollBack(ctx, client.KindTopology, "sales", client.Rollback{Version: 1})), 403, "--tasks 6 --memory 1024MiB")
		got(editor.Remove(ctx, client.KindTopology, "sales", client.Consent{}))(t)
		equal(t, team().Usage, client.Capacity{MemoryBytes: 24 << 20, Tasks: 1})

		// A topology that changes hands is new to the team that gets it.
		c.MustApply(strings.Replace(sales, "shop-team", "ads", 1) + "shards: 2\n")
		refused(t, errOf(c.Apply(ctx, client.Application{Text: sales + "shards: 2\n"})), 403, "384 MiB, which would take team shop-team")

		refused(t, errOf(editor.PutTeam(ctx, client.Team{Name: "shop-team", Quota: &client.Capacity{}})), 403)
		refused(t, errOf(c.PutTeam(ctx, client.Team{Name: "shop-team", Quota: &client.Capacity{Tasks: -1}})), 400)
		equal(t, got(c.PutTeam(ctx, client.Team{Name: "shop-team"}))(t).Quota, &client.Capacity{MemoryBytes: 100 << 20, Tasks: 2})
		limit(0, 0)
		equal(t, team().Quota, nil)
		c.MustApply(sales + "shards: 64\n")
	})
}
