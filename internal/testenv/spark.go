package testenv

import (
	_ "embed"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed spark.py
var sparkScript string

// RunSpark runs statements in one local Spark, which has Iceberg, OpenLineage and MySQL's driver.
func RunSpark(t testing.TB, settings map[string]string, statements ...string) (got []Outcome) {
	t.Helper()
	java, lib := installed(t, "spark-jars")
	java, err := filepath.EvalSymlinks(java)
	must(t, err)
	var jars []string
	for _, name := range []string{"iceberg-spark-runtime", "iceberg-aws-bundle", "openlineage-spark", "mysql-connector-j"} {
		found, err := filepath.Glob(filepath.Join(lib, name+"*.jar"))
		must(t, err)
		jars = append(jars, found...)
	}
	for name, value := range map[string]string{
		"master": "local[2]", "ui.enabled": "false", "driver.host": "127.0.0.1", "driver.port": freePort(t), "blockManager.port": freePort(t),
		"driver.extraClassPath": strings.Join(jars, ":"), "driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
		"sql.shuffle.partitions": "2", "sql.session.timeZone": "UTC", "sql.warehouse.dir": t.TempDir(),
	} {
		settings["spark."+name] = value
	}
	input := map[string]any{"java": filepath.Dir(filepath.Dir(java)), "settings": settings, "statements": statements}
	RunPython(t, "pyspark", input, &got, "-c", sparkScript)
	return got
}
