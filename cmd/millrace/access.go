package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
	"millrace/topology"
)

func printTeams(cmd *cobra.Command, teams []client.Team) {
	printTable(cmd, "TEAM\tTASKS\tMEMORY\tALERTS GO TO", "There is no team.", teams, func(team client.Team) []any {
		var places []string
		for _, place := range team.Notify {
			places = append(places, place.Type+" "+place.URL)
		}
		tasks, memory := humanize.Comma(team.Usage.Tasks), size(team.Usage.MemoryBytes)
		if team.Quota != nil && team.Quota.Tasks > 0 {
			tasks += " of " + humanize.Comma(team.Quota.Tasks)
		}
		if team.Quota != nil && team.Quota.MemoryBytes > 0 {
			memory += " of " + size(team.Quota.MemoryBytes)
		}
		return []any{team.Name, tasks, memory, strings.Join(places, ", ")}
	})
}

// memoryLimit is a size, or 0 for none.
type memoryLimit struct{ byteSize }

func (m *memoryLimit) String() string {
	if m.byteSize == 0 {
		return "0"
	}
	return m.byteSize.String()
}

func (m *memoryLimit) Set(text string) error {
	if m.byteSize = 0; text == "0" {
		return nil
	}
	return m.byteSize.Set(text)
}

// teamNamed returns a team as it is, or as it would start, with a Quota that is not nil.
func teamNamed(ctx context.Context, catalog client.Catalog, name string) (client.Team, error) {
	teams, err := everything(ctx, catalog.Teams)
	team := client.Team{Name: name}
	if at := slices.IndexFunc(teams, func(t client.Team) bool { return t.Name == name }); at >= 0 {
		team = teams[at]
	}
	team.Quota = cmp.Or(team.Quota, &client.Capacity{})
	return team, err
}

func newTeam() *cobra.Command {
	set := &cobra.Command{
		Use: "set NAME", Short: "Create a team, replace where its alerts go, or set its quota",
		Long:    "A limit that is not named stays as it is. With only limits named, so do the places for alerts.",
		Example: "millrace catalog team set ads --notify 'slack=${ADS_SLACK_URL}'\nmillrace catalog team set ads --memory 8GiB --tasks 50", Args: cobra.ExactArgs(1),
	}
	places := set.Flags().StringArray("notify", nil, "TYPE=URL, where TYPE is webhook, slack or alertmanager; may be repeated")
	after := span(30 * time.Second)
	set.Flags().Var(&after, "after", "how long a condition must hold before it is sent")
	var memory memoryLimit
	set.Flags().Var(&memory, "memory", "the most that the tasks of its topologies may reserve together; 0 lifts the limit")
	tasks := set.Flags().Uint32("tasks", 0, "the most tasks that its topologies may have together; 0 lifts the limit")
	asking(set, func(ctx context.Context, catalog client.Catalog, args []string) (team client.Team, err error) {
		team.Name = args[0]
		if flags := set.Flags(); flags.Changed("memory") || flags.Changed("tasks") {
			if team, err = teamNamed(ctx, catalog, args[0]); err != nil {
				return team, err
			}
			if flags.Changed("memory") {
				team.Quota.MemoryBytes = int64(memory.byteSize)
			}
			if flags.Changed("tasks") {
				team.Quota.Tasks = int64(*tasks)
			}
			if flags.Changed("notify") {
				team.Notify = nil
			}
		}
		for _, place := range *places {
			kind, address, found := strings.Cut(place, "=")
			if !found || strings.Contains(kind, "/") {
				return team, app.Mistake(errors.New("write --notify as TYPE=URL, as in 'slack=${SLACK_URL}'"))
			}
			team.Notify = append(team.Notify, client.Notify{Type: kind, URL: address, AfterSeconds: time.Duration(after).Seconds()})
			if err := topology.CheckNotify(team.Notify[len(team.Notify)-1]); err != nil {
				return team, app.Mistake(err)
			}
		}
		return catalog.PutTeam(ctx, team)
	}, func(cmd *cobra.Command, team client.Team) { printTeams(cmd, []client.Team{team}) })
	return group("team", "List, set or delete teams", set,
		asking(&cobra.Command{Use: "list", Short: "List teams, with what they use of their quotas", Args: cobra.NoArgs},
			func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.Team, error) {
				return everything(ctx, catalog.Teams)
			}, printTeams),
		telling(&cobra.Command{Use: "delete NAME", Short: "Delete a team, with its tokens and grants", Args: cobra.ExactArgs(1)}, "Deleted team %s.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.DeleteTeam(ctx, args[0])
			}))
}

func newToken() *cobra.Command {
	create := &cobra.Command{Use: "create NAME", Short: "Print a new token, which cannot be shown again", Args: cobra.ExactArgs(1)}
	var holder client.Identity
	create.Flags().StringVar(&holder.Team, "team", "", "the team that it belongs to; only an admin needs none")
	create.Flags().StringVar(&holder.Role, "role", client.Viewer, "viewer, editor or admin")
	asking(create, func(ctx context.Context, catalog client.Catalog, args []string) (client.Secret, error) {
		holder.Name = args[0]
		return catalog.CreateToken(ctx, holder)
	}, func(cmd *cobra.Command, token client.Secret) { cmd.Println(token.Secret) })
	return group("token", "List, create or revoke tokens", create,
		asking(&cobra.Command{Use: "list", Short: "List tokens", Args: cobra.NoArgs},
			func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.Token, error) {
				return everything(ctx, catalog.Tokens)
			},
			func(cmd *cobra.Command, tokens []client.Token) {
				printTable(cmd, "TOKEN\tTEAM\tROLE\tCREATED", "There is no token.", tokens, func(t client.Token) []any { return []any{t.Name, t.Team, t.Role, t.CreatedAt} })
			}),
		telling(&cobra.Command{Use: "revoke NAME", Short: "End a token and its sessions", Args: cobra.ExactArgs(1)}, "Revoked token %s.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.RevokeToken(ctx, args[0])
			}))
}

func newGrant() *cobra.Command {
	return telling(&cobra.Command{Use: "grant CONNECTION TEAM read|write|none", Short: "Set what a team may do with a connection", Args: cobra.ExactArgs(3)},
		"On %s, team %s now has the access: %s.", func(ctx context.Context, catalog client.Catalog, args []string) error {
			if args[2] == "none" {
				return catalog.RevokeGrant(ctx, args[0], args[1])
			}
			_, err := catalog.Grant(ctx, args[0], client.Grant{Team: args[1], Access: args[2]})
			return err
		})
}

func newAudit() *cobra.Command {
	cmd := &cobra.Command{Use: "audit [KIND/NAME]", Short: "Show who changed or read what, newest first", Args: cobra.MaximumNArgs(1)}
	limit := cmd.Flags().Uint("limit", 50, "the most to list, up to 1000")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.Page[client.AuditEntry], error) {
		return catalog.Audit(ctx, strings.Join(args, ""), client.Paging{Limit: int(*limit)})
	}, func(cmd *cobra.Command, page client.Page[client.AuditEntry]) {
		printTable(cmd, "AT\tWHO\tDID\tTO", "The log has nothing.", page.Items, func(e client.AuditEntry) []any { return []any{e.At, e.Actor, e.Action, e.Object, e.Detail} })
	})
}
