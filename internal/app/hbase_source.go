package app

import (
	"millrace/connectors/hbase"
	hbasesource "millrace/connectors/hbase/source"
	"millrace/topology"
	"millrace/topology/planner"
)

// hbaseCluster returns the one client that a connection's tables share. Close closes it.
func (j *Job) hbaseCluster(connection *topology.Connection) *hbase.Cluster {
	name := connection.Name.Value
	if j.hbase == nil {
		j.hbase = map[string]*hbase.Cluster{}
	}
	if j.hbase[name] == nil {
		j.hbase[name] = openHBaseOf(connection)
	}
	return j.hbase[name]
}

// openHBaseTable opens a table both ways, since the plan that chooses is yet to be made.
func (j *Job) openHBaseTable(connection *topology.Connection, table topology.Table) {
	cluster := j.hbaseCluster(connection)
	j.sources[planner.SourceName(table)] = hbasesource.Open(cluster.Table(table.Wide), hbasesource.Config{Table: table.Wide, Sweep: table.Sweep, Compare: table.Compare})
	j.lookups[planner.LookupName(table)] = hbasesource.OpenLookup(cluster.Table(table.Wide), table.Wide)
}
