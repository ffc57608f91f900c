package planner

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
	"millrace/topology"
)

// cte is one name of a WITH clause, and leads to those that it can see.
type cte struct {
	node     *sqlparser.CommonTableExpr
	env      environment
	relation *relation
}

// declare returns the names that a statement can see. Each is bound when it is first used.
func (b *binder) declare(with *sqlparser.With, env environment) *cte {
	if with == nil {
		return env.ctes
	}
	if with.Recursive {
		b.fail(b.tokens.find("recursive"), "WITH RECURSIVE is not supported; join the table to itself once for each level")
	}
	for _, node := range with.CTEs {
		env.ctes = &cte{node: node, env: env.inner()}
	}
	return env.ctes
}

// named finds what a name in FROM stands for, or reports it and returns nil.
func (k *block) named(node *sqlparser.AliasedTableExpr, name sqlparser.TableName, at int) *relation {
	connection, bare := NameOf(name)
	if connection != "" {
		return k.baseTable(node, connection, bare, at)
	}
	for named := k.ctes; named != nil; named = named.env.ctes {
		if named.node.ID.String() == bare {
			if named.relation == nil {
				named.relation = k.derivedTable(named.node.Subquery, bare, named.node.Columns, named.env)
			}
			return named.relation
		}
	}
	if declared := k.views[bare]; declared != nil {
		if declared.binding {
			k.fail(at, "view %s reads itself through %s; a view cannot be recursive", bare, k.name)
		} else if view := k.declaredView(k.reporter.copyOf(declared)); view != nil {
			k.server.inline(node, bare, view)
			k.mentions.views = append(k.mentions.views, view)
			return view.relation
		}
		return nil
	}
	if bare == "dual" {
		return numbers(1)
	}
	if !k.topology.Broken[bare] {
		k.failBare(bare, at)
	}
	return nil
}

func (k *block) failBare(name string, at int) {
	connection := "connection"
	if sources := k.sourceNames(); len(sources) == 1 {
		connection = sources[0]
	}
	if suggestion := topology.Suggest(name, slices.Sorted(maps.Keys(k.views))); strings.HasPrefix(suggestion, "; try") && len(name) > 3 {
		k.fail(at, "no view %q (a table is written %s.%[1]s)%[3]s", name, connection, suggestion)
		return
	}
	k.fail(at, "name the table with its connection: %s.%s", connection, name)
}

// tableID tells tables apart, also when two connections lead to one.
type tableID struct{ source, database, name string }

func (k *block) baseTable(node *sqlparser.AliasedTableExpr, connection, name string, at int) *relation {
	b, alias := k.binder, cmp.Or(node.As.String(), name)
	schema, ok := b.schema(connection, b.sql.At(at), &b.mistakes)
	if !ok {
		return nil
	}
	found := slices.IndexFunc(schema.Tables, func(t row.Table) bool { return t.Name == name })
	if found < 0 && schema.Lake != nil {
		b.reportAbsent(schema.Lake, connection, name, b.sql.At(at))
		return nil
	}
	if found < 0 {
		b.fail(at, "no table %q in %s, %s%s", name, connection, schema.whyAbsent(), topology.Suggest(name, tableNames(schema.Tables)))
		return nil
	}
	table := schema.Tables[found]
	var r *relation
	if shards := schema.Shards[name]; shards != nil {
		b.server.inlineShards(node, &table, shards, alias)
		r = b.shardedTable(connection, table, shards, at)
	} else {
		source := schema.sourceOf(name)
		if lookup := schema.Lookups[name]; slices.Contains(k.hinted, alias) && lookup != "" {
			source, table.Remote = lookup, true
		}
		table, source = b.ownReader(connection, table, source)
		b.server.read(source, connection, table.Database)
		r = b.tableOf(table, source, connection)
	}
	if r != nil {
		b.mentions.tables = append(b.mentions.tables, r)
	}
	return r
}

func (p *planner) tableOf(table row.Table, source, connection string) *relation {
	id := tableID{source, table.Database, table.Name}
	if p.tables[id] == nil {
		p.tables[id] = newTable(table, source)
		p.tables[id].connection, p.tables[id].declared = connection, p.schemas[connection].DeclaredBy != ""
	}
	return p.tables[id]
}

func newTable(table row.Table, source string) *relation {
	r := &relation{name: table.Name, table: &table, source: source}
	for i, c := range table.Columns {
		if table.Remote && c.Type.Kind == row.Text && slices.Contains(table.Key, i) {
			// A remote key is found by its exact spelling.
			c.Type.Collation = "utf8mb4_0900_bin"
		}
		r.columns = append(r.columns, column{TableColumn: c})
	}
	return r
}

func numbers(count int) *relation {
	return &relation{name: "constant rows", numbers: count, columns: []column{hidden(countType)}}
}

// derivedTable returns nil after a mistake.
func (b *binder) derivedTable(node sqlparser.TableStatement, name string, renamed sqlparser.Columns, env environment) *relation {
	env.naming = len(renamed) == 0
	result, near := b.statement(node, env), b.placeOf(node)
	if result == nil {
		return nil
	}
	if len(renamed) > 0 && len(renamed) != len(result.names) {
		b.fail(near.find(), "%s names %d columns, and its SELECT has %d", name, len(renamed), len(result.names))
		return nil
	}
	for i, column := range renamed {
		result.names[i] = column.String()
	}
	return b.asRelation(result, name, near.find())
}
