package catalog

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/icebergrest"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// warehouses offers the registered Iceberg connections to the REST endpoint.
type warehouses struct{ *Catalog }

// Open implements icebergrest.Backend.
func (w warehouses) Open(r *http.Request, name string) (warehouse icebergrest.Warehouse, _ error) {
	actor, err := w.Access.Identify(r)
	if err == nil && name == "" {
		name, err = w.only(r.Context(), actor)
	}
	if err != nil {
		return warehouse, err
	}
	if warehouse, err = w.stored(r, actor, actor, name); err != nil {
		return warehouse, err
	}
	return namedWarehouse{w, r, actor, warehouse}.warehouse(), nil
}

// stored returns a warehouse that grantee may read, with its tables under their own names, and actor as their reader.
func (w warehouses) stored(r *http.Request, actor, grantee access.Actor, name string) (warehouse icebergrest.Warehouse, _ error) {
	connection, err := w.Discovery.Connection(r.Context(), grantee, name)
	if err != nil {
		return warehouse, err
	}
	if connection.Type != topology.Iceberg {
		return warehouse, web.Problemf(http.StatusNotFound, "%s is a %s connection, and a warehouse is an Iceberg one", name, connection.Type)
	}
	warehouse = w.options.Servers.Warehouse(connection)
	warehouse.Loaded = func(ctx context.Context, table icebergrest.Table, agent string) error {
		shape := w.options.Servers.TableShape(connection, table)
		listed, err := datasets.ShapeOf(w.options.DB.Read(ctx), name, shape.Table)
		if listed != nil {
			// Another engine's table lies where only discovery has seen.
			shape.Location = listed.Location
		}
		// A read that is refused is recorded too, since it shows that someone needs the table.
		if err := cmp.Or(err, w.Datasets.NoteRead(ctx, actor, shape, agent), w.Retiring.Refusal(ctx, shape.Location)); err != nil {
			return w.ProblemOf(r, err)
		}
		return nil
	}
	return warehouse, nil
}

// only returns the one warehouse that an actor may read.
func (w warehouses) only(ctx context.Context, actor access.Actor) (string, error) {
	names, err := store.Values[string](w.options.DB.Read(ctx), `SELECT name FROM connections c WHERE type = ? AND version > 0
		AND (? OR EXISTS (SELECT 1 FROM grants WHERE connection = c.name AND team = ?)) ORDER BY name LIMIT 20`, topology.Iceberg, actor.IsAdmin(), actor.Team)
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", web.Problemf(http.StatusForbidden, "%s may read no Iceberg connection; an admin can register one, and grant %s on it", actor.Name, client.Read)
	case len(names) > 1:
		return "", web.Problemf(http.StatusBadRequest, "set `warehouse` to one of %s", strings.Join(names, ", "))
	}
	return names[0], nil
}
