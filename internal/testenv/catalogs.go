package testenv

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/servers"
)

var (
	//go:embed Metastore.java
	metastoreSource []byte
	//go:embed JavaCatalog.java
	javaCatalogSource []byte
)

// StartMetastore starts the Hive metastore that Spark comes with, on Derby, and returns its URL.
func StartMetastore(t testing.TB) string {
	t.Helper()
	return "thrift://" + startOnSparksJars(t, metastoreSource, "The metastore is ready",
		"-Ddatanucleus.schema.autoCreateAll=true", "-Ddatanucleus.connectionPoolingType=dbcp", "-Dhive.metastore.schema.verification=false",
		"-Dhive.metastore.disallow.incompatible.col.type.changes=false", "-Dhive.metastore.warehouse.dir="+t.TempDir())
}

// StartJavaCatalog starts a REST catalog made of Iceberg's Java library, with a local warehouse, and returns its URL.
func StartJavaCatalog(t testing.TB) string {
	t.Helper()
	return "http://" + startOnSparksJars(t, javaCatalogSource, "The catalog is ready", "-Dsun.net.httpserver.nodelay=true")
}

// startOnSparksJars runs a Java source file, which is given a port and a folder, and returns its address.
func startOnSparksJars(t testing.TB, source []byte, readyText string, flags ...string) string {
	t.Helper()
	java, lib := installed(t, "spark-jars")
	python, err := servers.Program{Name: "python", Package: "pyspark"}.Cached()
	must(t, err)
	var path []string
	for _, pattern := range []string{filepath.Dir(python) + "/../lib/*/site-packages/pyspark/jars/*.jar", lib + "/bonecp-*.jar", lib + "/iceberg-spark-runtime-*.jar"} {
		jars, err := filepath.Glob(pattern)
		must(t, err)
		path = append(path, jars...)
	}
	dir, port := t.TempDir(), freePort(t)
	must(t, os.WriteFile(filepath.Join(dir, "Server.java"), source, 0o600))
	command := exec.Command(java, append(flags, "-XX:TieredStopAtLevel=1", "-cp", strings.Join(path, ":"), "Server.java", port, "file://"+dir)...)
	command.Dir = dir
	startLogging(t, command, readyText)
	return "127.0.0.1:" + port
}
