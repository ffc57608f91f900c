package access

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
	"millrace/topology"
)

// unstatedMemory is the default of `memory`, for a topology that was applied before there were placements.
const unstatedMemory = 128 << 20

// quotaOf returns nil for a team that has none.
func quotaOf(s store.Session, team string) (*client.Capacity, error) {
	var quota client.Capacity
	found, err := s.Scan("SELECT memory, tasks FROM quotas WHERE team = ?", store.Args{team}, &quota.MemoryBytes, &quota.Tasks)
	if !found {
		return nil, err
	}
	return &quota, err
}

func setQuota(tx store.Session, team string, quota client.Capacity) error {
	switch {
	case quota.MemoryBytes < 0 || quota.Tasks < 0:
		return web.NewProblem(http.StatusBadRequest, "a quota is not negative; 0 is no limit")
	case quota == client.Capacity{}:
		return tx.Exec("DELETE FROM quotas WHERE team = ?", team)
	}
	return tx.Exec("REPLACE INTO quotas VALUES (?, ?, ?)", team, quota.MemoryBytes, quota.Tasks)
}

// claim is what one applied topology asks of a fleet.
type claim struct {
	topology, team string
	// memory is that of each task.
	tasks, memory int64
}

func (c claim) addTo(total client.Capacity) client.Capacity {
	return client.Capacity{MemoryBytes: total.MemoryBytes + c.tasks*cmp.Or(c.memory, unstatedMemory), Tasks: total.Tasks + c.tasks}
}

func claimOf(p topology.Placement) claim {
	return claim{tasks: int64(len(status.TasksOf(p.Shards))), memory: p.Memory}
}

// claimsOf returns those of the teams whose names are from first to last, and of their people.
func claimsOf(s store.Session, first, last string) ([]claim, error) {
	directory, err := ReadDirectory(s)
	if err != nil {
		return nil, err
	}
	claims, err := store.List(s, `SELECT d.name, v.owner, COALESCE(p.tasks, 1), COALESCE(p.memory, 0) FROM definitions d
		JOIN versions v ON v.kind = d.kind AND v.name = d.name AND v.version = d.version LEFT JOIN placements p ON p.topology = d.name
		WHERE d.kind = ? AND (v.owner BETWEEN ? AND ? OR v.owner NOT IN (SELECT name FROM teams))`, store.Args{client.KindTopology, first, last},
		func(c *claim) []any { return []any{&c.topology, &c.team, &c.tasks, &c.memory} })
	for i := range claims {
		claims[i].team = directory.TeamOf(claims[i].team)
	}
	return slices.DeleteFunc(claims, func(c claim) bool { return c.team < first || c.team > last }), err
}

// addQuotas fills in the quota and usage of teams, which are in order of their names.
func addQuotas(s store.Session, teams []client.Team) error {
	if len(teams) == 0 {
		return nil
	}
	claims, err := claimsOf(s, teams[0].Name, teams[len(teams)-1].Name)
	usage := map[string]client.Capacity{}
	for _, c := range claims {
		usage[c.team] = c.addTo(usage[c.team])
	}
	for i := 0; i < len(teams) && err == nil; i++ {
		teams[i].Usage = usage[teams[i].Name]
		teams[i].Quota, err = quotaOf(s, teams[i].Name)
	}
	return err
}

// Place notes what a topology's new version asks of a fleet.
func Place(tx store.Session, name string, p topology.Placement) error {
	c := claimOf(p)
	return tx.Exec("REPLACE INTO placements VALUES (?, ?, ?)", name, c.tasks, c.memory)
}

// CheckQuota refuses a new version of a topology that would take more of something than it has now, and
// leave its team over the limit on that.
func CheckQuota(s store.Session, owner, name string, p topology.Placement) error {
	team, err := TeamOf(s, owner)
	if err != nil {
		return err
	}
	quota, err := quotaOf(s, team)
	if quota == nil {
		return err
	}
	claims, err := claimsOf(s, team, team)
	if err != nil {
		return err
	}
	var usage, others client.Capacity
	for _, c := range claims {
		if usage = c.addTo(usage); c.topology != name {
			others = c.addTo(others)
		}
	}
	own, after := claimOf(p).addTo(client.Capacity{}), claimOf(p).addTo(others)
	var excesses, flags []string
	check := func(flag string, spell func(int64) string, limit, own, before, after int64) {
		if limit > 0 && after > limit && after > before {
			excesses = append(excesses, fmt.Sprintf("%s, which would take team %s from %s to %s, over its quota of %s", spell(own), team, spell(before), spell(after), spell(limit)))
			flags = append(flags, flag)
		}
	}
	const mebibyte = 1 << 20
	check(fmt.Sprint("--tasks ", after.Tasks), spellTasks, quota.Tasks, own.Tasks, usage.Tasks, after.Tasks)
	check(fmt.Sprintf("--memory %dMiB", (after.MemoryBytes+mebibyte-1)/mebibyte), spellBytes, quota.MemoryBytes, own.MemoryBytes, usage.MemoryBytes, after.MemoryBytes)
	if excesses == nil {
		return nil
	}
	return web.Problemf(http.StatusForbidden, "%s needs %s; lower its `shards` or `memory`, shrink or remove another of the team's topologies, or ask an admin for `millrace catalog team set %s %s`",
		name, strings.Join(excesses, ", and "), team, strings.Join(flags, " "))
}

func spellBytes(n int64) string { return humanize.IBytes(uint64(n)) }

func spellTasks(n int64) string { return english.Plural(int(n), "task", "") }
