package nexmark

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed nexmark.sql
var flinkSQL string

// queryHeading comes before each query, and has the key of one whose rows change.
var queryHeading = regexp.MustCompile(`(?m)^-- (q\d+)(?:, by (.*))?\n`)

// kafkaOptions batch and compress as millrace's client does.
const kafkaOptions = `'properties.bootstrap.servers' = '%s', 'value.format' = 'json', 'value.json.timestamp-format.standard' = 'ISO-8601',
  'value.json.encode.decimal-as-plain-number' = 'true', 'properties.max.poll.records' = '10000', 'properties.compression.type' = 'snappy',
  'properties.batch.size' = '1000000', 'properties.linger.ms' = '50', 'properties.receive.buffer.bytes' = '-1'`

// FlinkScript returns the statements for a job of one query, and writes the side table's file for them.
func (j Job) FlinkScript(h *History) (string, error) {
	var labels strings.Builder
	for _, row := range h.sides {
		fmt.Fprintln(&labels, row.Label)
	}
	sideFile, query, options := filepath.Join(j.Dir, "side.txt"), j.Queries[0], fmt.Sprintf(kafkaOptions, j.Broker)
	parts := queryHeading.Split(flinkSQL, -1)
	script := strings.NewReplacer("${KAFKA}", options, "${SIDE}", sideFile).Replace(parts[0])
	for i, heading := range queryHeading.FindAllStringSubmatch(flinkSQL, -1) {
		if heading[1] != query {
			continue
		}
		script += "CREATE TEMPORARY VIEW answer AS " + parts[i+1] + "\n\n"
		switch key := heading[2]; {
		case query == LakeQuery:
			script += fmt.Sprintf("CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '%s');\n\n"+
				"CREATE DATABASE lake.nexmark;\n\nSINK lake.nexmark.q10 (COLUMNS) PARTITIONED BY (`day`, `minute`);\n", filepath.Join(j.Dir, "lake"))
		case key == "":
			script += fmt.Sprintf("SINK results (COLUMNS) WITH ('connector' = 'kafka', 'topic' = '%s', %s);\n", j.Prefix+query, options)
		default:
			script += fmt.Sprintf("SINK results (COLUMNS, PRIMARY KEY (%s) NOT ENFORCED) WITH ('connector' = 'upsert-kafka', 'topic' = '%s', %s, 'key.format' = 'json',\n"+
				"  'sink.buffer-flush.max-rows' = '50000', 'sink.buffer-flush.interval' = '1s');\n", key, j.Prefix+query, options)
		}
	}
	return script, os.WriteFile(sideFile, []byte(labels.String()), 0o600)
}
