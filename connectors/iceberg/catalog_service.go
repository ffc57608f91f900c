package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	icecatalog "github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// service is a catalog on a server, which iceberg-go's client speaks to. The next metadata file
// is made there from our updates, under requirements that stand for the base.
type service struct {
	connection Connection
	table      TableName

	mu sync.Mutex
	// spare is a client that no call is using.
	spare icecatalog.Catalog
}

// use lends work a client of its own, since not every kind can be shared. One that fails is not used again.
func (s *service) use(ctx context.Context, work func(context.Context, icecatalog.Catalog) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	client := s.swapSpare(nil)
	if client == nil {
		client, err = s.connection.connect(ctx)
	}
	if err == nil {
		// Hive's client ignores a context, and gives up only when its socket is closed.
		lent := client
		stop := context.AfterFunc(ctx, func() { _ = closeClient(lent) })
		if err = work(ctx, client); stop() {
			if err == nil {
				client = s.swapSpare(client)
			}
			_ = closeClient(client)
		}
	}
	if err != nil {
		return classifyRemote(fmt.Errorf("catalog %s: %w", s.connection.URL, err))
	}
	return nil
}

func (s *service) swapSpare(client icecatalog.Catalog) icecatalog.Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	client, s.spare = s.spare, client
	return client
}

func closeClient(client icecatalog.Catalog) error {
	if closer, ok := client.(icecatalog.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (s *service) close() error                 { return closeClient(s.swapSpare(nil)) }
func (s *service) locate(context.Context) error { return nil }
func (s *service) checkWritable() error         { return nil }

func (s *service) isREST() bool {
	kind, _ := s.connection.kind()
	return kind == restCatalog
}

func (s *service) namespace() table.Identifier { return strings.Split(s.table.Namespace, ".") }

func (s *service) identifier() table.Identifier { return append(s.namespace(), s.table.Name) }

func (s *service) list(ctx context.Context) (names []TableName, _ error) {
	var namespaces []table.Identifier
	err := s.use(ctx, func(ctx context.Context, client icecatalog.Catalog) (err error) {
		namespaces, err = client.ListNamespaces(ctx, nil)
		return err
	})
	for i := 0; err == nil && i < len(namespaces); i++ {
		namespace := namespaces[i]
		err = s.use(ctx, func(ctx context.Context, client icecatalog.Catalog) error {
			for name, err := range client.ListTables(ctx, namespace) {
				if err != nil {
					return err
				}
				names = append(names, TableName{strings.Join(namespace, "."), name[len(name)-1]})
			}
			if !s.isREST() {
				return nil
			}
			children, err := client.ListNamespaces(ctx, namespace)
			for _, child := range children {
				// A catalog with one level answers with its top namespaces again.
				if len(child) == len(namespace)+1 && slices.Equal(child[:len(namespace)], namespace) {
					namespaces = append(namespaces, child)
				}
			}
			return err
		})
	}
	return names, err
}

// loadTable returns nil if there is none.
func (s *service) loadTable(ctx context.Context) (loaded *table.Table, err error) {
	err = s.use(ctx, func(ctx context.Context, client icecatalog.Catalog) (err error) {
		loaded, err = client.LoadTable(ctx, s.identifier())
		if errors.Is(err, icecatalog.ErrNoSuchTable) || errors.Is(err, icecatalog.ErrNoSuchNamespace) {
			return nil
		}
		return err
	})
	return loaded, err
}

func (s *service) load(ctx context.Context, known string) (string, table.Metadata, error) {
	loaded, err := s.loadTable(ctx)
	switch {
	case err != nil || loaded == nil:
		return "", nil, err
	case loaded.MetadataLocation() == "":
		return "", nil, setupError("use a table that has been committed", "the catalog gives no metadata file for table %s", s.table)
	case loaded.MetadataLocation() == known:
		return known, nil, nil
	}
	return loaded.MetadataLocation(), loaded.Metadata(), nil
}

func (s *service) loadJSON(ctx context.Context) (string, []byte, error) {
	location, metadata, err := s.load(ctx, "")
	if err != nil || location == "" {
		return "", nil, err
	}
	encoded, err := json.Marshal(metadata)
	return location, encoded, err
}

// tableFiles connects to the table's bucket, with the keys that the catalog hands out if it does.
func (s *service) tableFiles(ctx context.Context, location string) (iceio.IO, error) {
	loaded, err := s.loadTable(ctx)
	if err != nil {
		return nil, err
	}
	bucket, _ := splitObject(location)
	var files iceio.IO
	if home, _ := splitObject(metadataLocationOf(loaded)); home == bucket {
		files, err = loaded.FS(ctx)
	} else {
		files, err = iceio.LoadFS(ctx, s.connection.Access.storageProperties(), "s3://"+bucket)
	}
	return files, classifyRemote(err)
}

func metadataLocationOf(loaded *table.Table) string {
	if loaded == nil {
		return ""
	}
	return loaded.MetadataLocation()
}

func (s *service) prepare(ctx context.Context, blank table.Metadata) error {
	spec := blank.PartitionSpec()
	options := []icecatalog.CreateTableOpt{icecatalog.WithPartitionSpec(&spec), icecatalog.WithProperties(blank.Properties())}
	if !s.isREST() {
		options = append(options, icecatalog.WithLocation(blank.Location()))
	}
	return s.use(ctx, func(ctx context.Context, client icecatalog.Catalog) error {
		namespace := s.namespace()
		for depth := range namespace {
			// Asking first spares an account that may create tables and no namespace.
			exists, err := client.CheckNamespaceExists(ctx, namespace[:depth+1])
			if err == nil && !exists {
				err = client.CreateNamespace(ctx, namespace[:depth+1], map[string]string{})
			}
			if err != nil && !errors.Is(err, icecatalog.ErrNamespaceAlreadyExists) {
				return err
			}
		}
		_, err := client.CreateTable(ctx, s.identifier(), blank.CurrentSchema(), options...)
		if errors.Is(err, icecatalog.ErrTableAlreadyExists) {
			return nil
		}
		return err
	})
}

func (s *service) commit(ctx context.Context, c *change, updates []table.Update) (location string, metadata table.Metadata, err error) {
	if err := syncNames(c.outputs); err != nil {
		return "", nil, err
	}
	// No requirement covers a property or a new tag.
	if err := s.checkStill(ctx, c.base.location); err != nil {
		return "", nil, err
	}
	err = s.use(ctx, func(ctx context.Context, client icecatalog.Catalog) (err error) {
		metadata, location, err = client.CommitTable(ctx, s.identifier(), requirementsOf(c.base), updates)
		if errors.Is(err, table.ErrCommitFailed) || errors.Is(err, icecatalog.ErrNoSuchTable) {
			return fmt.Errorf("%w: %w", errConflict, err)
		}
		return err
	})
	if err != nil {
		// Even a conflict may be with this very commit, if a proxy or an SDK sent it twice.
		return "", nil, inDoubt{err}
	}
	return location, metadata, nil
}

// checkStill narrows the time in which a change that the server would not object to can come.
func (s *service) checkStill(ctx context.Context, location string) error {
	current, _, err := s.load(ctx, location)
	if err == nil && current != location {
		return errConflict
	}
	return err
}

func (s *service) drop(ctx context.Context, location string) error {
	if err := s.checkStill(ctx, location); err != nil {
		return err
	}
	return s.use(ctx, func(ctx context.Context, client icecatalog.Catalog) error {
		return client.DropTable(ctx, s.identifier())
	})
}

func requirementsOf(base *version) []table.Requirement {
	var head *int64
	if base.head() != 0 {
		head = new(base.head())
	}
	m := base.metadata
	return []table.Requirement{
		table.AssertTableUUID(m.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, head),
		table.AssertCurrentSchemaID(m.CurrentSchema().ID), table.AssertLastAssignedFieldID(m.LastColumnID()),
		table.AssertDefaultSpecID(m.DefaultPartitionSpec()), table.AssertDefaultSortOrderID(m.DefaultSortOrder()),
	}
}
