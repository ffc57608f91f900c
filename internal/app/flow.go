package app

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/connectors/redis"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// FlowOf describes what a topology reads, computes and writes. It holds no secret, and equal
// topologies over equal tables give equal flows. Without planned it has no view and no sink.
func FlowOf(t *topology.Topology, planned *planner.Result) client.Flow {
	f := flowBuilder{t: t, planned: planned, flow: client.Flow{Nodes: []client.Node{}, Notify: t.Notify, Names: t.Names}, places: map[string]int{}, used: map[string]bool{}}
	if planned != nil {
		f.flow.State, f.flow.Inventory, f.flow.Unbounded = planned.Plan.StateID(), planned.Plan.Inventory().String(), planned.Warnings
		for _, view := range planned.Views {
			f.addView(view)
		}
		for _, sink := range planned.Sinks {
			f.addSink(sink)
		}
		for _, report := range planned.Reports {
			f.addReport(report)
		}
	}
	// The gateway serves every HBase table, whether or not anything reads it.
	for _, table := range declaredTables(t) {
		f.addTable(planner.Table{Connection: table.Schema.Database, Schema: &table.Schema})
	}
	for _, index := range t.Indexes {
		f.addIndex(index)
	}
	f.addPolicies()
	for i := range t.Connections {
		if c := &t.Connections[i]; f.used[c.Name.Value] {
			f.flow.Connections = append(f.flow.Connections, client.Connection{Name: c.Name.Value, Type: c.Type, Address: AddressOf(c)})
		}
	}
	slices.SortFunc(f.flow.Connections, func(a, b client.Connection) int { return cmp.Compare(a.Name, b.Name) })
	return f.flow
}

type flowBuilder struct {
	t       *topology.Topology
	planned *planner.Result
	flow    client.Flow
	// places has the index of each node by its ID, and used the names of the connections.
	places map[string]int
	used   map[string]bool
}

func nodeID(kind, name string) string { return kind + ":" + name }

func tableNodeID(connection, table string) string {
	return nodeID(client.TableNode, connection+"."+table)
}

func (f *flowBuilder) add(node client.Node) {
	node.ID = nodeID(node.Kind, node.Name)
	f.places[node.ID], f.flow.Nodes = len(f.flow.Nodes), append(f.flow.Nodes, node)
}

func (f *flowBuilder) use(connection string) *topology.Connection {
	f.used[connection] = true
	return f.t.Connection(connection)
}

func (f *flowBuilder) addTable(table planner.Table) (id string) {
	id = tableNodeID(table.Connection, table.Schema.Name)
	if _, added := f.places[id]; !added {
		f.add(client.Node{Kind: client.TableNode, Name: table.Connection + "." + table.Schema.Name, Shape: new(tableShape(f.use(table.Connection), table.Schema))})
	}
	// A reader that only drafts would need does not run. Of a table that is both copied and looked up, the copy can lag.
	node := &f.flow.Nodes[f.places[id]]
	if f.runs(table.Source) && (node.Part == "" || !table.Schema.Remote) {
		node.Part = nodeID(client.SourceNode, table.Source)
	}
	return id
}

func (f *flowBuilder) runs(source string) bool {
	return f.planned != nil && slices.ContainsFunc(f.planned.Plan.Tables, func(t *plan.Table) bool { return t.Source == source })
}

func tableShape(c *topology.Connection, schema *row.Table) client.Shape {
	if at := slices.IndexFunc(c.Tables, func(t topology.Table) bool { return t.Name.Value == schema.Name }); at >= 0 {
		return declaredShape(c, c.Tables[at])
	}
	shape := locate(c, schema.Name)
	if schema.Folder != "" {
		shape.Location = folderLocation(schema.Folder)
	}
	columns, key := discover.ColumnsOf(schema)
	shape.Fields, shape.Key = fieldsOf(columns), key
	return shape
}

func declaredShape(c *topology.Connection, table topology.Table) client.Shape {
	shape := locate(c, storedName(table))
	if c.Type == topology.Kafka {
		shape.Format = table.Format
		// The connector has the last word on what may be NULL.
		if settled, err := topicOf(&topology.Topology{}, table).Schema(); err == nil {
			table.Schema = settled
		}
	}
	columns, key := discover.ColumnsOf(&table.Schema)
	if shape.Table, shape.Fields = table.Name.Value, fieldsOf(columns); !table.Schema.Stream {
		shape.Key = key
	}
	return shape
}

func fieldsOf(columns []discover.Column) (fields []client.Field) {
	for _, c := range columns {
		fields = append(fields, client.Field{Name: c.Name, Type: c.Type, Nullable: c.Nullable})
	}
	return fields
}

// addInputs adds what a view's own SQL reads, and returns their IDs.
func (f *flowBuilder) addInputs(lineage planner.Lineage) (ids []string) {
	for _, table := range lineage.Tables {
		if id := f.addTable(table); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	for _, view := range lineage.Views {
		ids = append(ids, f.addView(view))
	}
	return ids
}

func (f *flowBuilder) addView(view *planner.View) (id string) {
	id = nodeID(client.ViewNode, view.Name)
	if _, added := f.places[id]; added {
		return id
	}
	declared := f.t.Views[slices.IndexFunc(f.t.Views, func(v topology.View) bool { return v.Name.Value == view.Name })]
	fields := f.fieldsOfView(view)
	f.add(client.Node{
		Kind: client.ViewNode, Name: view.Name, Inputs: f.addInputs(view.Lineage()), SQL: declared.Written, Fields: fields, Key: namesAt(fields, view.Key),
	})
	return id
}

func (f *flowBuilder) fieldsOfView(view *planner.View) (fields []client.Field) {
	for i, c := range view.Columns {
		if c.Computed && f.showsVariable(c.Name) {
			c.Name = fmt.Sprintf("(column %d)", i+1)
		}
		fields = append(fields, client.Field{Name: c.Name, Type: discover.TypeName(c.Type), Nullable: c.Type.Nullable})
	}
	return fields
}

// showsVariable reports whether a name is text that only the expanded SQL has. An expression without AS is named by its text.
func (f *flowBuilder) showsVariable(name string) bool {
	return slices.ContainsFunc(f.t.Views, func(v topology.View) bool { return strings.Contains(v.SQL.Value, name) }) &&
		!slices.ContainsFunc(f.t.Views, func(v topology.View) bool { return strings.Contains(v.Written, name) })
}

func namesAt(fields []client.Field, columns []int) (names []string) {
	for _, i := range columns {
		names = append(names, fields[i].Name)
	}
	return names
}

func (f *flowBuilder) addSink(sink planner.Sink) {
	to, lineage := f.use(sink.Declared.To.Value), sink.View.Lineage()
	shape := locate(to, sinkTarget(to, sink))
	shape.Fields = f.fieldsOfView(sink.View)
	if shape.Key = namesAt(shape.Fields, sinkKey(to, sink)); to.Type == topology.Kafka {
		shape.Format = sink.Declared.Format
	}
	node := client.Node{Kind: client.SinkNode, Name: sink.Name, Part: nodeID(client.SinkNode, sink.Name), Shape: &shape}
	if sink.Table == "" {
		node.Inputs = []string{f.addView(sink.View)}
	} else {
		node.Inputs = f.addInputs(lineage)
	}
	trace := func(column string, origins []planner.Origin) {
		for _, o := range origins {
			node.Origins = append(node.Origins, client.Origin{Column: column, Table: tableNodeID(o.Connection, o.Table), From: o.Column})
		}
	}
	for i, origins := range lineage.Columns {
		trace(shape.Fields[i].Name, origins)
	}
	if trace("", lineage.Rows); sink.Declared.KeepDeleted {
		shape.Fields = append(shape.Fields, client.Field{Name: connectors.DeletedAt.Name, Type: discover.TypeName(connectors.DeletedAt.Type), Nullable: true})
	}
	f.add(node)
}

// sinkTarget is the server's name for what a sink writes.
func sinkTarget(to *topology.Connection, sink planner.Sink) string {
	written, table := sink.Declared.Table.Value, sink.Table
	switch to.Type {
	case topology.Redis:
		return familyOf(redisKey(sink).Value)
	case topology.Kafka:
		written = cmp.Or(sink.Declared.Topic.Value, sink.Name)
	case topology.Elasticsearch:
		written, table = sink.Declared.Index.Value, strings.ToLower(table)
	}
	return strings.ReplaceAll(written, tablePlaceholder, table)
}

// sinkKey returns the columns by which a sink replaces a row.
func sinkKey(to *topology.Connection, sink planner.Sink) (key []int) {
	var names []string
	switch {
	case sink.View.Append && holdsBags(to):
		return nil
	case to.Type == topology.Redis:
		template, _ := redis.ParseTemplate(redisKey(sink).Value) // One with a mistake names no column.
		for _, placeholder := range template.Columns() {
			names = append(names, placeholder.Name)
		}
	case len(sink.Declared.KeyColumns) > 0:
		for _, column := range sink.Declared.KeyColumns {
			names = append(names, column.Value)
		}
	default:
		return sink.View.Key
	}
	for _, name := range names {
		if at := slices.IndexFunc(sink.View.Columns, func(c row.Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
			key = append(key, at)
		}
	}
	return key
}

func (f *flowBuilder) addIndex(index topology.Index) {
	f.use(index.Via.Value)
	f.use(index.Failures.Value)
	name, table := index.Name.Value, index.Def.Table
	from := tableNodeID(table.Connection, table.Name)
	source, shape := f.flow.Nodes[f.places[from]].Shape, locate(f.use(index.To.Value), index.Def.Name)
	node := client.Node{Kind: client.IndexNode, Name: name, Inputs: []string{from}, Part: nodeID(client.IndexNode, name), Shape: &shape}
	for _, indexed := range index.Def.Fields {
		field := source.Fields[indexed.Column]
		shape.Fields, node.Origins = append(shape.Fields, field), append(node.Origins, client.Origin{Column: field.Name, Table: from, From: field.Name})
	}
	shape.Key = source.Key
	f.add(node)
}

func (f *flowBuilder) addPolicies() {
	for _, policy := range f.t.Policies {
		described := client.Policy{Topology: f.t.Name, Name: policy.Name, Type: policy.Type}
		for _, param := range policy.Params {
			kind := discover.TypeName(param.Type)
			switch {
			case param.Boolean:
				kind = "boolean"
			case param.Type.Kind == row.Text && param.Type.Precision == 0:
				kind = "text" // It has no limit.
			}
			described.Params = append(described.Params, client.PolicyParam{Name: param.Name, Type: kind, List: param.List, Optional: param.Optional})
		}
		if f.flow.Policies = append(f.flow.Policies, described); policy.CacheIn != "" {
			f.use(policy.CacheIn)
		}
	}
}
