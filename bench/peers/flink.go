package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func launchFlink(ctx context.Context, c contender, dir string) (_ *jvm, began time.Time, _ error) {
	heap := "1g"
	if c.has(onHeap) {
		heap = "6g"
	}
	return launchJVM(ctx, "flink", heap, dir, "FlinkPeer", "RedisSink")
}

// never is far longer than a race, since Flink takes its first checkpoint at a random time within the interval.
const never = 240 * time.Hour

func flinkTime(d time.Duration) string { return fmt.Sprint(d.Milliseconds(), "ms") }

func (c contender) flinkSettings(dir string, checkpoints time.Duration) map[string]string {
	frozenFor := flinkTime(never)
	set := map[string]string{
		"parallelism.default": "1", "pipeline.object-reuse": "true", "restart-strategy.type": "none", "table.local-time-zone": "UTC",
		"table.exec.sink.upsert-materialize": "NONE", "table.exec.source.cdc-events-duplicate": "false",
		"state.backend.type": "hashmap", "state.backend.rocksdb.use-bloom-filter": "true", "taskmanager.memory.managed.size": "1g",
		"execution.checkpointing.dir": "file://" + filepath.Join(dir, "checkpoints"), "execution.checkpointing.incremental": "true",
		"execution.checkpointing.interval": flinkTime(checkpoints), "execution.checkpointing.timeout": frozenFor,
		"heartbeat.timeout": frozenFor, "pekko.ask.timeout": frozenFor, "rest.bind-port": "0",
		"rest.address": "127.0.0.1", "rest.bind-address": "127.0.0.1", "jobmanager.bind-host": "127.0.0.1", "taskmanager.bind-host": "127.0.0.1",
	}
	if c.has(onRocksDB) {
		set["state.backend.type"] = "rocksdb"
	}
	if c.has(miniBatch) {
		set["table.exec.mini-batch.enabled"], set["table.exec.mini-batch.allow-latency"], set["table.exec.mini-batch.size"] = "true", "1s", "50000"
	}
	if c.has(parallel) {
		set["parallelism.default"] = "2"
	}
	if c.has(prompt) {
		set["execution.buffer-timeout.interval"] = "1ms"
	}
	return set
}

func (c contender) writeFlinkJob(dir, script string, checkpoints time.Duration) (string, error) {
	var text strings.Builder
	set := c.flinkSettings(dir, checkpoints)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		fmt.Fprintf(&text, "SET '%s' = '%s';\n\n", key, set[key])
	}
	file := filepath.Join(dir, "job.sql")
	return file, os.WriteFile(file, []byte(text.String()+script), 0o600)
}

var flinkTypes = strings.NewReplacer(
	" id,", " id BIGINT,", "customer_id", "customer_id INT", "product_id", "product_id INT", "qty", "qty INT", "price", "price DECIMAL(10, 2)",
	"status", "status STRING", "created_at", "created_at TIMESTAMP(3)", "note", "note STRING")

// flinkSource declares only the columns that a SELECT of one table has.
func (r *race) flinkSource(read string, serverID int) string {
	columns, table, _ := strings.Cut(strings.TrimPrefix(read, "SELECT"), " FROM shop.")
	columns = map[string]string{
		"orders": flinkTypes.Replace(columns), "customers": "id INT, name STRING, region STRING", "products": "id INT, title STRING, category STRING",
	}[table]
	return fmt.Sprintf(`CREATE TABLE shop.%s (%s, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'mysql-cdc', 'hostname' = '127.0.0.1', 'port' = '%s', 'username' = 'peer', 'password' = 'peer',
  'database-name' = 'shop', 'table-name' = '%[1]s', 'server-id' = '%[4]d-%d', 'server-time-zone' = 'UTC',
  'jdbc.properties.useSSL' = 'false', 'jdbc.properties.allowPublicKeyRetrieval' = 'true',
  'debezium.connect.keep.alive' = 'false', 'debezium.poll.interval.ms' = '%d', 'scan.incremental.snapshot.chunk.size' = '50000');

`, table, columns, r.shop.Server.Port(), serverID, serverID+9, pollMillis)
}

// pollMillis is how long Debezium, inside Flink CDC too, sleeps on an empty queue. Its default is 500.
const pollMillis = 1

func (r *race) startFlink(ctx context.Context, e *entry) (began time.Time, err error) {
	if e.jvm, began, err = launchFlink(ctx, e.contender, e.dir); err == nil {
		e.process, e.job = e.jvm.Process, func(dir string, to output) (string, error) { return r.flinkJob(e, dir, to) }
	}
	return began, err
}

func (r *race) flinkJob(e *entry, dir string, to output) (file string, _ error) {
	// A checkpoint that fell due during a freeze would be charged to every part, however long the interval.
	script, checkpoints := "CREATE DATABASE shop;\n\n", never
	for i, read := range r.reads {
		script += r.flinkSource(read, e.serverID+10*i)
	}
	script += "CREATE TEMPORARY VIEW answer AS " + r.view + ";\n\n"
	switch out := to.(type) {
	case *redisOutput:
		flush := 100
		if e.has(prompt) {
			flush = 1
		}
		script += fmt.Sprintf("SINK kept (COLUMNS, PRIMARY KEY (%s) NOT ENFORCED) WITH ('connector' = 'redis', 'port' = '%s', 'prefix' = '%s', 'flush-ms' = '%d');",
			r.key, out.server.Port(), keyPrefix, flush)
	case lakeOutput:
		// Without upserts, only updates and deletes cost a row in a delete file.
		checkpoints = 5 * time.Second
		script += fmt.Sprintf("CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '%s');\n\nCREATE DATABASE lake.shop;\n\n"+
			"SINK lake.shop.orders (COLUMNS, PRIMARY KEY (id) NOT ENFORCED) WITH ('format-version' = '2', 'write.parquet.compression-level' = '1');", filepath.Join(dir, "lake"))
	}
	return e.writeFlinkJob(dir, script, checkpoints)
}
