package catalogtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"millrace/catalog/icebergrest"
	"millrace/catalog/registry"
	"millrace/client"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// Servers stands in for those behind connections. Views are planned by the real planner, with every column a bigint.
type Servers struct {
	// OnPurge, unless nil, is called before a table is purged, and may fail that.
	OnPurge func(table string) error

	mu     sync.Mutex
	tables map[string][]client.Shape
}

// Table describes one, keyed by its first column.
func Table(name string, columns ...string) client.Shape {
	shape := client.Shape{Table: name, Key: columns[:1]}
	for _, column := range columns {
		shape.Fields = append(shape.Fields, client.Field{Name: column, Type: "bigint"})
	}
	return shape
}

// Set gives the server of a host its tables. A host that was never set is down.
func (s *Servers) Set(host string, tables ...client.Shape) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables == nil {
		s.tables = map[string][]client.Shape{}
	}
	s.tables[host] = tables
}

func hostOf(c *topology.Connection) string {
	if parsed, err := url.Parse(string(c.URL)); err == nil && c.URL != "" {
		return parsed.Hostname()
	}
	host, _, _ := strings.Cut(strings.Join(c.Brokers, ""), ":")
	return host
}

// Address implements catalog.Servers.
func (*Servers) Address(c *topology.Connection) string { return c.Type + "://" + hostOf(c) }

func (s *Servers) locate(c *topology.Connection, shape client.Shape) client.Shape {
	shape.Location, shape.Connection, shape.Type = cmp.Or(shape.Location, client.Location{Namespace: s.Address(c), Name: shape.Table}), c.Name.Value, c.Type
	return shape
}

// Discover implements catalog.Servers.
func (s *Servers) Discover(_ context.Context, c *topology.Connection) (shapes []client.Shape, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tables, up := s.tables[hostOf(c)]
	if !up {
		return nil, errors.New(hostOf(c) + " does not answer")
	}
	for _, table := range tables {
		shapes = append(shapes, s.locate(c, table))
	}
	return shapes, nil
}

// Sample implements catalog.Servers, with one row whose values name their columns.
func (*Servers) Sample(_ context.Context, _ *topology.Connection, shape client.Shape) (client.Sample, error) {
	sample := client.Sample{Rows: [][]*string{nil}}
	for _, field := range shape.Fields {
		sample.Columns, sample.Rows[0] = append(sample.Columns, field.Name), append(sample.Rows[0], new("some "+field.Name))
	}
	return sample, nil
}

// Preview implements catalog.Servers.
func (s *Servers) Preview(ctx context.Context, source topology.Source, view string) (client.Sample, error) {
	planned, err := s.Plan(ctx, source, client.Flow{})
	flow := planned.Flow
	if at := slices.IndexFunc(flow.Nodes, func(node client.Node) bool { return node.Name == view }); at >= 0 {
		return s.Sample(ctx, nil, client.Shape{Fields: flow.Nodes[at].Fields})
	}
	return client.Sample{}, errors.Join(err, fmt.Errorf("no view %q", view))
}

// Plan implements catalog.Servers. A sink's dataset has the sink's name.
func (s *Servers) Plan(ctx context.Context, source topology.Source, before client.Flow) (result registry.Planned, _ error) {
	var flow client.Flow
	t, err := source.Parse(func(string) (string, bool) { return "1", true })
	if err != nil {
		return result, err
	}
	schemas, tables := planner.Declared(t), map[string]client.Shape{}
	for i, c := range t.Connections {
		flow.Connections = append(flow.Connections, client.Connection{Name: c.Name.Value, Type: c.Type, Address: s.Address(&c)})
		shapes, err := s.Discover(ctx, &t.Connections[i])
		if err != nil && c.Type == topology.MySQL {
			return result, err
		}
		schema := planner.Schema{Source: c.Name.Value}
		for _, shape := range shapes {
			table := row.Table{Database: c.Name.Value, Name: shape.Table, Key: []int{0}, Uniques: [][]int{{0}}}
			for _, field := range shape.Fields {
				table.Columns = append(table.Columns, row.TableColumn{Name: field.Name, Type: row.Type{Kind: row.Int}})
			}
			schema.Tables, tables[c.Name.Value+"."+shape.Table] = append(schema.Tables, table), shape
		}
		if c.Type == topology.MySQL {
			schemas[c.Name.Value] = schema
		}
	}
	planned, problems := planner.Plan(t, schemas)
	if err := problems.Err(); err != nil {
		return result, err
	}
	flow.State, flow.Inventory, flow.Notify = planned.Plan.StateID(), planned.Plan.Inventory().String(), t.Notify
	for _, sink := range planned.Sinks {
		s.addSink(&flow, t.Connection(sink.Declared.To.Value), sink, tables)
	}
	for _, policy := range t.Policies {
		flow.Policies = append(flow.Policies, client.Policy{Name: policy.Name, Type: policy.Type})
		if policy.Table != nil {
			addNode(&flow, client.Node{Kind: client.TableNode, Name: policy.Table.String()})
		}
	}
	var held plan.Inventory
	if json.Unmarshal([]byte(before.Inventory), &held) == nil {
		result.Effects = planned.Effects(held, nil)
	}
	flow.Unbounded = planned.Warnings
	result.Flow, result.Warnings = flow, planned.Warnings
	return result, nil
}

func (s *Servers) addSink(flow *client.Flow, to *topology.Connection, sink planner.Sink, tables map[string]client.Shape) {
	view, lineage := client.Node{Kind: client.ViewNode, Name: sink.View.Name}, sink.View.Lineage()
	written := client.Node{Kind: client.SinkNode, Name: sink.Name, Part: "sink:" + sink.Name}
	trace := func(column string, origins []planner.Origin) {
		for _, o := range origins {
			name := o.Connection + "." + o.Table
			id := addNode(flow, client.Node{Kind: client.TableNode, Name: name, Part: "source:" + o.Connection, Shape: new(tables[name])})
			if written.Origins = append(written.Origins, client.Origin{Column: column, Table: id, From: o.Column}); !slices.Contains(view.Inputs, id) {
				view.Inputs = append(view.Inputs, id)
			}
		}
	}
	for i, column := range sink.View.Columns {
		view.Fields = append(view.Fields, client.Field{Name: column.Name, Type: "bigint"})
		trace(column.Name, lineage.Columns[i])
	}
	for _, column := range sink.View.Key {
		view.Key = append(view.Key, view.Fields[column].Name)
	}
	trace("", lineage.Rows)
	written.Inputs, written.Shape = []string{addNode(flow, view)}, new(s.locate(to, client.Shape{Table: sink.Name, Fields: view.Fields, Key: view.Key}))
	addNode(flow, written)
}

func addNode(flow *client.Flow, node client.Node) (id string) {
	if node.ID = node.Kind + ":" + node.Name; !slices.ContainsFunc(flow.Nodes, func(had client.Node) bool { return had.ID == node.ID }) {
		flow.Nodes = append(flow.Nodes, node)
	}
	return node.ID
}

// Warehouse implements catalog.Servers, with tables that have no metadata to speak of.
func (s *Servers) Warehouse(c *topology.Connection) icebergrest.Warehouse {
	return icebergrest.Warehouse{
		Name:   c.Name.Value,
		Tables: func(context.Context) ([]icebergrest.Table, error) { return nil, nil },
		Metadata: func(_ context.Context, table icebergrest.Table) (string, []byte, error) {
			return "/lake/" + table.Name, []byte("{}"), nil
		},
	}
}

// TableShape implements catalog.Servers.
func (s *Servers) TableShape(c *topology.Connection, table icebergrest.Table) client.Shape {
	return s.locate(c, client.Shape{Table: table.Name})
}
