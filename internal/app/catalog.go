package app

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"millrace/catalog"
	"millrace/catalog/icebergrest"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/topology"
)

// catalogFile is in the state folder, where no topology can have its name.
const catalogFile = "catalog.db"

// CatalogOptions say where a catalog is kept, and how it behaves.
type CatalogOptions struct {
	catalog.Settings
	// Database is a mysql:// URL, or empty for a SQLite file in Dir.
	Dir, Database string
	Token         string
	Log           *slog.Logger
}

// Catalog is one with its database open.
type Catalog struct {
	*catalog.Catalog
	db *store.DB
}

// OpenCatalog creates or migrates the database. Close must follow.
func OpenCatalog(ctx context.Context, options CatalogOptions) (*Catalog, error) {
	db, err := openDatabase(ctx, options)
	if errors.Is(err, store.ErrBadURL) {
		err = Mistake(err)
	}
	if err != nil {
		return nil, err
	}
	return &Catalog{catalog.New(catalog.Options{Settings: options.Settings, DB: db, Servers: servers{}, Comparer: compareInCatalog, Token: options.Token, Log: options.Log}), db}, nil
}

func openDatabase(ctx context.Context, options CatalogOptions) (*store.DB, error) {
	if options.Database == "" {
		return store.OpenSQLite(ctx, filepath.Join(options.Dir, catalogFile))
	}
	address, err := topology.ExpandURL(options.Database, os.LookupEnv)
	if err != nil {
		return nil, Mistake(err)
	}
	return store.OpenMySQL(ctx, string(address))
}

// HasCatalog reports whether a state folder holds one.
func HasCatalog(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, catalogFile))
	return err == nil
}

// Close closes the database.
func (c *Catalog) Close() error { return c.db.Close() }

// servers gives the catalog the real connectors.
type servers struct{}

func (servers) Address(c *topology.Connection) string { return AddressOf(c) }

func (servers) Discover(ctx context.Context, c *topology.Connection) ([]client.Shape, error) {
	shapes, err := Discover(ctx, c)
	if err != nil {
		return nil, err
	}
	return withStorage(ctx, c, shapes), nil
}

func (servers) Sample(ctx context.Context, c *topology.Connection, shape client.Shape) (client.Sample, error) {
	return SampleOf(ctx, c, shape)
}

func (servers) Warehouse(c *topology.Connection) icebergrest.Warehouse { return WarehouseOf(c) }

func (servers) TableShape(c *topology.Connection, table icebergrest.Table) client.Shape {
	return locate(c, table.Namespace+"."+table.Name)
}

// planningMemory only sizes sinks that are never written to.
const planningMemory = 64 << 20

func (servers) Plan(ctx context.Context, source topology.Source, before client.Flow) (registry.Planned, error) {
	job, err := Prepare(ctx, source, Resources{Memory: planningMemory})
	if err != nil {
		return registry.Planned{}, err
	}
	return registry.Planned{Flow: FlowOf(job.Topology, job.Planned), Effects: job.EffectsAfter(before), Warnings: job.Planned.Warnings}, job.Close()
}

func (servers) Preview(ctx context.Context, source topology.Source, view string) (client.Sample, error) {
	t, problems, err := read(source)
	if err != nil {
		return client.Sample{}, err
	}
	if err := problems.Err(); err != nil {
		return client.Sample{}, err
	}
	return PreviewOf(ctx, t, view)
}
