package hbase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tsuna/gohbase/pb"

	"millrace/connectors"
	"millrace/connectors/hbase/rpc"
	"millrace/internal/wide"
)

const (
	defaultNamespace = "default"
	// adminTimeout bounds the making or removal of a table, which moves files and regions.
	adminTimeout = 2 * time.Minute
	// mostRegions bounds those of a new table with salted keys.
	mostRegions = 32
)

// Check implements connectors.Store.
func (s *store) Check(ctx context.Context) error {
	schema, err := s.describe(ctx)
	if err != nil || schema == nil {
		return s.classify(err)
	}
	faults := s.missingFamilies(schema)
	if _, err := s.client.Regions(ctx, s.stored); !IsMissing(err) {
		faults = append(faults, s.classify(err))
	}
	return errors.Join(faults...)
}

func (s *store) missingFamilies(schema *pb.TableSchema) (faults []error) {
	for _, family := range s.declared.Families {
		if slices.ContainsFunc(schema.ColumnFamilies, func(f *pb.ColumnFamilySchema) bool { return string(f.Name) == family.Name }) {
			continue
		}
		settings := fmt.Sprintf("NAME => '%s', VERSIONS => 1", family.Name)
		if family.TTL > 0 {
			settings += ", TTL => " + seconds(family.TTL)
		}
		faults = append(faults, &connectors.SetupError{
			Cause:  fmt.Sprintf("%s, table %s: there is no column family %s", s.name, s.stored, family.Name),
			Remedy: fmt.Sprintf("in the hbase shell, run: alter '%s', {%s}", s.stored, settings),
		})
	}
	return faults
}

// Create implements connectors.Store.
func (s *store) Create(ctx context.Context) error {
	request := &pb.CreateTableRequest{TableSchema: s.schemaOf(s.declared.Families)}
	buckets := s.declared.Key.Salt
	for i, regions := 1, min(buckets, mostRegions); i < regions; i++ {
		request.SplitKeys = append(request.SplitKeys, []byte{byte(i * buckets / regions)})
	}
	schema, err := s.create(ctx, request)
	if err != nil {
		return s.classify(err)
	}
	return errors.Join(s.missingFamilies(schema)...)
}

// Drop implements connectors.Store. The ledgers go first, so that none outlives the rows it speaks of.
func (s *store) Drop(ctx context.Context) error {
	if err := s.dropLedgers(ctx); err != nil {
		return err
	}
	return s.classify(s.drop(ctx))
}

// Families lists those that a table has, or none if there is no such table.
func (c *Cluster) Families(ctx context.Context, stored string) (names []string, _ error) {
	t := table{c, storedName(stored)}
	schema, err := t.describe(ctx)
	for _, family := range schema.GetColumnFamilies() {
		names = append(names, string(family.Name))
	}
	return names, t.classify(err)
}

func (t table) tableName() *pb.TableName {
	namespace, name, qualified := strings.Cut(t.stored, ":")
	if !qualified {
		namespace, name = defaultNamespace, t.stored
	}
	return &pb.TableName{Namespace: []byte(namespace), Qualifier: []byte(name)}
}

func (t table) schemaOf(families []wide.Family) *pb.TableSchema {
	schema := &pb.TableSchema{TableName: t.tableName()}
	for _, family := range families {
		settings := []*pb.BytesBytesPair{attribute("VERSIONS", "1")}
		if family.TTL > 0 {
			settings = append(settings, attribute("TTL", seconds(family.TTL)))
		}
		schema.ColumnFamilies = append(schema.ColumnFamilies, &pb.ColumnFamilySchema{Name: []byte(family.Name), Attributes: settings})
	}
	return schema
}

func attribute(name, value string) *pb.BytesBytesPair {
	return &pb.BytesBytesPair{First: []byte(name), Second: []byte(value)}
}

func seconds(ttl time.Duration) string {
	return strconv.FormatInt(int64((ttl+time.Second-1)/time.Second), 10)
}

// describe returns nil for a table that does not exist.
func (t table) describe(ctx context.Context) (*pb.TableSchema, error) {
	var response pb.GetTableDescriptorsResponse
	err := t.client.Master(ctx, "GetTableDescriptors", &pb.GetTableDescriptorsRequest{TableNames: []*pb.TableName{t.tableName()}}, &response)
	if err != nil || len(response.TableSchema) == 0 {
		return nil, err
	}
	return response.TableSchema[0], nil
}

// create returns the table's schema, which is not the one asked for if the table was there.
func (t table) create(ctx context.Context, request *pb.CreateTableRequest) (*pb.TableSchema, error) {
	// An existing table is used without the right to create one.
	_, err := t.client.Regions(ctx, t.stored)
	if IsMissing(err) {
		err = t.createMissing(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	schema, err := t.describe(ctx)
	if err == nil && schema == nil {
		err = rpc.ErrNoTable
	}
	return schema, err
}

func (t table) createMissing(ctx context.Context, request *pb.CreateTableRequest) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	for {
		err := t.client.Procedure(ctx, "CreateTable", request, new(pb.CreateTableResponse))
		if err == nil || rpc.Threw(err, "TableExistsException") {
			_, err = t.client.Regions(ctx, t.stored)
		}
		if !rpc.Threw(err, "NamespaceNotFoundException") {
			return err
		}
		namespace := &pb.CreateNamespaceRequest{NamespaceDescriptor: &pb.NamespaceDescriptor{Name: t.tableName().Namespace}}
		err = t.client.Master(ctx, "CreateNamespace", namespace, new(pb.CreateNamespaceResponse))
		if err != nil && !rpc.Threw(err, "NamespaceExistException") {
			return err
		}
		// The master answers before the namespace can be used.
		time.Sleep(50 * time.Millisecond)
	}
}

func (t table) drop(ctx context.Context) error {
	if schema, err := t.describe(ctx); schema == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	err := t.client.Procedure(ctx, "DisableTable", &pb.DisableTableRequest{TableName: t.tableName()}, new(pb.DisableTableResponse))
	if err == nil || rpc.Threw(err, "TableNotEnabledException") {
		err = t.client.Procedure(ctx, "DeleteTable", &pb.DeleteTableRequest{TableName: t.tableName()}, new(pb.DeleteTableResponse))
	}
	if rpc.Threw(err, "TableNotFoundException") {
		return nil
	}
	return err
}
