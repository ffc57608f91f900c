package app

import (
	"maps"
	"os"
	"slices"
	"strings"

	"millrace/client"
	"millrace/topology"
	"millrace/topology/planner"
)

// namesIn lists the datasets that a file and more tables name.
func namesIn(doc *topology.Document, more [][2]string) (names []string) {
	for _, mention := range doc.Mentions(os.LookupEnv, planner.TablesIn) {
		names = append(names, mention.Name)
	}
	for _, table := range more {
		names = append(names, table[0]+"."+table[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// aliasesFor leaves out those of a connection that the file declares otherwise, since it may lead to another server.
func aliasesFor(bundle client.Bundle, declared map[string]string) map[string]string {
	aliases := maps.Clone(bundle.Aliases)
	maps.DeleteFunc(aliases, func(name, _ string) bool {
		connection, _, _ := strings.Cut(name, ".")
		own, declares := declared[connection]
		return declares && own != bundle.Connections[connection]
	})
	return aliases
}

// resolveInSQL puts each alias's target in its place.
func resolveInSQL(sql string, aliases map[string]string) (string, error) {
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		edits, err := planner.Rename(topology.NewText(queryName, sql), alias, aliases[alias])
		if err != nil {
			return "", err
		}
		slices.SortFunc(edits, func(a, b topology.Edit) int { return b.Start - a.Start })
		for _, edit := range edits {
			sql = sql[:edit.Start] + edit.With + sql[edit.End:]
		}
	}
	return sql, nil
}
