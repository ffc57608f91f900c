package catalog

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/icebergrest"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// namedWarehouse is a warehouse under the names that the aliases give its tables.
type namedWarehouse struct {
	warehouses
	r     *http.Request
	actor access.Actor
	own   icebergrest.Warehouse
}

func (n namedWarehouse) warehouse() icebergrest.Warehouse {
	return icebergrest.Warehouse{Name: n.own.Name, Tables: n.tables, Metadata: n.metadata, Loaded: n.loaded, Commit: n.commit}
}

func splitName(name string) (connection string, table icebergrest.Table) {
	connection, rest, _ := strings.Cut(name, ".")
	at := strings.LastIndex(rest, ".")
	return connection, icebergrest.Table{Namespace: rest[:max(at, 0)], Name: rest[at+1:]}
}

func (n namedWarehouse) tables(ctx context.Context) ([]icebergrest.Table, error) {
	aliases, err := n.Aliases.Within(ctx, n.own.Name)
	if err != nil {
		return nil, n.ProblemOf(n.r, err)
	}
	tables, err := n.own.Tables(ctx)
	states := map[icebergrest.Table]string{}
	for _, alias := range aliases {
		_, table := splitName(alias.Name)
		states[table] = alias.State
	}
	tables = slices.DeleteFunc(tables, func(table icebergrest.Table) bool { return states[table] != "" })
	for table, state := range states {
		if state != client.NameDropped {
			tables = append(tables, table)
		}
	}
	return tables, err
}

// resolve returns the table that a name stands for, and the warehouse that has it.
func (n namedWarehouse) resolve(ctx context.Context, named icebergrest.Table) (alias client.Alias, _ icebergrest.Warehouse, _ icebergrest.Table, err error) {
	if alias, err = datasets.AliasOf(n.options.DB.Read(ctx), n.own.Name+"."+named.Namespace+"."+named.Name); err == nil {
		err = n.Aliases.Admit(ctx, n.actor.Name, alias)
	}
	warehouse := n.own
	if err == nil && alias.Target != alias.Name {
		var connection string
		if connection, named = splitName(alias.Target); connection != n.own.Name {
			// A grant on the name's connection is enough.
			warehouse, err = n.stored(n.r, n.actor, access.Root, connection)
		}
	}
	if err != nil {
		err = n.ProblemOf(n.r, err)
	}
	return alias, warehouse, named, err
}

func (n namedWarehouse) metadata(ctx context.Context, named icebergrest.Table) (string, []byte, error) {
	_, warehouse, table, err := n.resolve(ctx, named)
	if err != nil {
		return "", nil, err
	}
	return warehouse.Metadata(ctx, table)
}

func (n namedWarehouse) loaded(ctx context.Context, named icebergrest.Table, agent string) error {
	alias, warehouse, table, err := n.resolve(ctx, named)
	if err == nil {
		err = warehouse.Loaded(ctx, table, agent)
	}
	if err != nil || alias.Author == "" {
		return err
	}
	return n.Aliases.NoteRead(ctx, n.actor.Identity(), alias.Name, agent)
}

func (n namedWarehouse) commit(ctx context.Context, named icebergrest.Table, request []byte) (string, []byte, error) {
	alias, warehouse, table, err := n.resolve(ctx, named)
	if err != nil {
		return "", nil, err
	}
	if err := n.checkWriter(ctx, alias.Name); err != nil {
		return "", nil, n.ProblemOf(n.r, err)
	}
	location, metadata, err := warehouse.Commit(ctx, table, request)
	if err != nil {
		return "", nil, err
	}
	err = n.options.DB.Write(context.WithoutCancel(ctx), func(tx store.Session) error {
		return n.actor.Did(tx, "commit", "dataset", alias.Target, "as %s: %s", alias.Name, path.Base(location))
	})
	if err != nil {
		n.options.Log.Error("a commit at the Iceberg endpoint is missing from the audit log", "table", alias.Name, "by", n.actor.Name, "error", err)
	}
	return location, metadata, nil
}

func (n namedWarehouse) checkWriter(ctx context.Context, name string) error {
	read := n.options.DB.Read(ctx)
	d, err := datasets.Describe(read, name)
	if err != nil && web.StatusOf(err) != http.StatusNotFound {
		return err
	}
	if !slices.Contains(d.Tags, client.Writable) {
		return web.Problemf(http.StatusForbidden, "%s is read-only at millrace's Iceberg endpoint; if no topology writes it, its owner can allow commits by giving it the tag %s", name, client.Writable)
	}
	return cmp.Or(n.actor.NeedsTeam(client.Editor, cmp.Or(d.Owner, n.actor.Team), "commit to "+name), n.actor.NeedsGrant(read, n.own.Name, client.Write))
}
