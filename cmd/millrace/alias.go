package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"millrace/client"
)

func newAlias() *cobra.Command {
	changing := func(cmd *cobra.Command, change func(args []string) client.AliasChange) *cobra.Command {
		return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Alias, error) {
			wanted := change(args)
			wanted.Force, _ = cmd.Flags().GetBool("force") // Not every command has it.
			return catalog.ChangeAlias(ctx, args[0], wanted)
		}, printNames)
	}
	setting := func(use, short, state string) *cobra.Command {
		return changing(&cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}, func([]string) client.AliasChange { return client.AliasChange{State: state} })
	}
	add := changing(&cobra.Command{
		Use: "add NEW EXISTING", Short: "Give a dataset another name", Args: cobra.ExactArgs(2), Example: "millrace alias add lake.ads.stock lake.ads.inventory",
	}, func(args []string) client.AliasChange { return client.AliasChange{Target: args[1]} })
	move := changing(&cobra.Command{
		Use: "move NAME TARGET", Short: "Have all names of a dataset stand for another one", Args: cobra.ExactArgs(2),
		Long: "Applied topologies that use the names restart on the target. No data is copied: `millrace copy --switch` does both.",
	}, func(args []string) client.AliasChange { return client.AliasChange{Target: args[1], Move: true} })
	move.Flags().Bool("force", false, "move although some topologies cannot follow")
	drop := setting("drop NAME", "Stop a name from working, once nothing uses it", client.NameDropped)
	drop.Flags().Bool("force", false, "drop it although a running file has it, or it was read in the last 7 days")
	return group("alias", "Give datasets further names, see who uses each, and take names away", add,
		asking(&cobra.Command{Use: "list", Short: "List the names of all datasets that have several", Args: cobra.NoArgs},
			func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.Alias, error) {
				return everything(ctx, catalog.Aliases)
			}, func(cmd *cobra.Command, aliases []client.Alias) {
				printTable(cmd, "NAME\tSTATE\tSTANDS FOR\tCHANGED\tBY", "No dataset has an alias.", aliases, func(a client.Alias) []any { return []any{a.Name, a.State, a.Target, a.At, a.Author} })
			}),
		asking(&cobra.Command{Use: "users NAME", Short: "Show who uses each name of a dataset, and their owners", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Alias, error) {
				return catalog.Names(ctx, args[0])
			}, printNames),
		setting("close NAME", "Refuse a name to all who do not use it yet", client.NameClosed),
		setting("open NAME", "Let everyone use a closed or dropped name again", client.NameOpen), drop, move,
		telling(&cobra.Command{Use: "forget NAME", Short: "Free a dropped name for another use", Args: cobra.ExactArgs(1)}, "The name %s is free.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.ForgetAlias(ctx, args[0])
			}))
}

func printNames(cmd *cobra.Command, names []client.Alias) {
	var lines [][]any
	for _, alias := range names {
		if len(alias.Users) == 0 {
			lines = append(lines, []any{alias.Name, alias.State, "no one", "-", "-"})
		}
		for _, user := range alias.Users {
			lines = append(lines, []any{alias.Name, alias.State, user.Name, cmp.Or(user.Owner, "-"), howUsed(user)})
		}
	}
	printTable(cmd, "NAME\tSTATE\tUSED BY\tOWNER\tHOW", "It has no name that a topology can use.", lines, func(line []any) []any { return line })
}

func howUsed(user client.NameUser) string {
	verb := "reads it"
	if user.Writes {
		verb = "writes it"
	}
	switch user.Way {
	case client.ByFile:
		return verb + ", run from a file"
	case client.ByPattern:
		return verb + ", without spelling the name"
	case client.ByEndpoint:
		return "loaded it at the Iceberg endpoint, last at " + moment(user.LastAt)
	}
	return verb
}
