//go:build servers && readers

package iceberg

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	ice "github.com/apache/iceberg-go"

	"millrace/catalog/icebergrest"
	"millrace/internal/testenv"
)

// catalogsOf returns a REST URL for each of the names that catalogOf gives. Local tables are
// served by millrace's own endpoint.
func catalogsOf(t *testing.T, questions []question) map[string]string {
	urls := map[string]string{}
	for _, q := range questions {
		if name := q.catalogOf(); urls[name] == "" && name == "local" {
			endpoint := httptest.NewServer(icebergrest.New(guardedCatalog(q.URL)))
			t.Cleanup(endpoint.Close)
			urls[name] = endpoint.URL + "/iceberg"
		} else if urls[name] == "" {
			urls[name] = q.URL
		}
	}
	return urls
}

func (l *lake) catalogOf() string {
	if kind, _ := l.kind(); kind == sqliteCatalog {
		return "local"
	}
	return "remote"
}

func sparkSettings(t *testing.T, catalogs map[string]string) map[string]string {
	settings := map[string]string{"spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"}
	for name, url := range catalogs {
		prefix := "spark.sql.catalog." + name
		settings[prefix], settings[prefix+".type"], settings[prefix+".uri"] = "org.apache.iceberg.spark.SparkCatalog", "rest", url
		if name == "local" {
			settings[prefix+".token"] = "secret"
			continue
		}
		for key, value := range map[string]string{
			"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "client.region": testenv.S3Region, "s3.endpoint": testenv.SharedS3(t).Endpoint, "s3.path-style-access": "true",
			"s3.access-key-id": testenv.S3AccessKey, "s3.secret-access-key": testenv.S3SecretKey,
		} {
			settings[prefix+"."+key] = value
		}
	}
	return settings
}

func spark(t *testing.T, questions []question) []testenv.Outcome {
	var statements []string
	for _, q := range questions {
		statements = append(statements, q.sql(q.catalogOf()+"."+q.Table, "`", func(t ice.Type) string {
			switch t.(type) {
			case ice.StringType, ice.BinaryType:
				return "hex(%s)"
			case ice.DateType:
				return "unix_date(%s)"
			case ice.TimestampType, ice.TimestampTzType:
				return "unix_micros(CAST(%s AS timestamp))"
			}
			return "CAST(%s AS string)"
		}))
	}
	return testenv.RunSpark(t, sparkSettings(t, catalogsOf(t, questions)), statements...)
}

func trino(t *testing.T, questions []question) (outcomes []testenv.Outcome) {
	catalogs := catalogsOf(t, questions)
	const rest = "connector.name=iceberg\niceberg.catalog.type=rest\niceberg.rest-catalog.uri="
	server := testenv.StartTrino(t, map[string]string{
		"local": rest + catalogs["local"] + "\nfs.hadoop.enabled=true\niceberg.rest-catalog.security=OAUTH2\niceberg.rest-catalog.oauth2.token=secret",
		"remote": rest + catalogs["remote"] + fmt.Sprintf("\nfs.native-s3.enabled=true\ns3.path-style-access=true\ns3.endpoint=%s\ns3.region=%s\ns3.aws-access-key=%s\ns3.aws-secret-key=%s",
			testenv.SharedS3(t).Endpoint, testenv.S3Region, testenv.S3AccessKey, testenv.S3SecretKey),
	})
	for _, q := range questions {
		outcomes = append(outcomes, server.Run(t, q.sql(q.catalogOf()+"."+q.Table, `"`, func(t ice.Type) string {
			switch t.(type) {
			case ice.StringType:
				return "to_hex(to_utf8(%s))"
			case ice.BinaryType:
				return "to_hex(%s)"
			case ice.DateType:
				return "CAST(date_diff('day', DATE '1970-01-01', %s) AS varchar)"
			}
			return "CAST(%s AS varchar)"
		})))
	}
	return outcomes
}

// The engines' tests are not parallel, since each takes all of a small machine.
func TestReadersReadEveryKindOfTable(t *testing.T) {
	specimens := everySpecimen(t)
	t.Run("Spark", func(t *testing.T) { wantRead(t, spark, specimens) })
	t.Run("Trino", func(t *testing.T) { wantRead(t, trino, specimens) })
}

// Hazards 34 and 36, with Spark as the other engine.
func TestReaderSparkCompactsAndExpiresWithoutLoss(t *testing.T) {
	events := keyedEvents()
	s := restLake(t).partitionBy(events, "day(at)").sortBy(events, "name").specimen("shared", events).stir()
	call := func(procedure, options string) string {
		return fmt.Sprintf("CALL remote.system.%s(table => 'remote.%s', %s)", procedure, s.Table, options)
	}
	const all = "options => map('rewrite-all', 'true')"
	for _, outcome := range testenv.RunSpark(t, sparkSettings(t, map[string]string{"remote": s.URL}),
		call("rewrite_data_files", all), call("rewrite_position_delete_files", all), call("rewrite_manifests", "use_caching => false"),
		call("expire_snapshots", "older_than => TIMESTAMP '9999-01-01 00:00:00'"),
	) {
		outcome.Must(t)
	}
	equal(t, "snapshots", 1, s.snapshotCount())
	equal(t, "the last is ours", false, strings.Contains(fmt.Sprint(s.table().CurrentSnapshot().Summary), checkpointKey))
	s.stir().wantEvents()
	equal(t, "index rebuilds", 1, s.Counters()["index_rebuilds"])
	wantRead(t, pyIceberg, []*specimen{s})
}

func TestReaderHiveMetastore(t *testing.T) {
	l := newLake(t)
	l.URL = testenv.StartMetastore(t)
	l.wantWorkingCatalog()
}

func TestReaderJavaRESTCatalog(t *testing.T) {
	l := newLake(t)
	l.URL, l.Warehouse = testenv.StartJavaCatalog(t), ""
	l.sibling("first").wantWorkingCatalog()
	wantRead(t, pyIceberg, l.sibling("").everyKind())
}
