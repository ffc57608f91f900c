//go:build servers

package catalog_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

const aDay = 24 * time.Hour

// stored describes a table of the lake, whose folder is named after it unless the storage has one.
func stored(name string, storage client.Storage) client.Shape {
	shape := catalogtest.Table(name, "id")
	if storage.Path == "" {
		storage.Path = "s3://lake/" + name
	}
	shape.Storage = &storage
	return shape
}

// stock gives the server of the lake, or of the cache, its tables and has them discovered.
func (r rig) stock(connection string, tables ...client.Shape) {
	r.t.Helper()
	r.Servers.Set(map[string]string{"cache": "cache", "lake": ""}[connection], tables...)
	equal(r.t, got(r.Discover(r.t.Context(), connection))(r.t).Error, "")
}

// importLog covers some paths for the last days.
func (r rig) importLog(days int, text string, covers ...string) (client.Imported, error) {
	about := client.LogImport{Covers: covers}
	if covers != nil {
		about.From, about.To = r.Now().Add(-time.Duration(days)*aDay), r.Now()
	}
	return r.ImportLogs(r.t.Context(), about, func(yield func(client.LogFile, error) bool) {
		yield(client.LogFile{Name: "reads.csv", Content: strings.NewReader("time,path,reader\n" + text)}, nil)
	})
}

func (r rig) logLine(daysAgo int, path, reader string) string {
	return fmt.Sprintf("%d,%s,%s\n", r.Now().Add(-time.Duration(daysAgo)*aDay).Unix(), path, reader)
}

// load reads a table at the Iceberg endpoint.
func (r rig) load(table string) (status int, message string) {
	request := got(http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.URL+"/iceberg/v1/lake/namespaces/n/tables/"+table, nil))(r.t)
	response, err := http.DefaultClient.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	var answer struct{ Error struct{ Message string } }
	check(r.t, json.NewDecoder(response.Body).Decode(&answer))
	return response.StatusCode, answer.Error.Message
}

// tellJob tells of another engine's job, between two datasets given as their namespace, a space and their name.
func (r rig) tellJob(name, from, to string) {
	spell := func(dataset string) string {
		namespace, name, _ := strings.Cut(dataset, " ")
		return fmt.Sprintf(`[{"namespace": %q, "name": %q}]`, namespace, name)
	}
	check(r.t, r.SendLineage(r.t.Context(), fmt.Appendf(nil, `{"eventType": "COMPLETE", "job": {"namespace": "spark", "name": %q}, "inputs": %s, "outputs": %s}`, name, spell(from), spell(to))))
}

// feeding is a topology with a sink of each name, which writes to the cache if that starts with "keys".
func feeding(name string, sinks ...string) string {
	text := "version: 1\nname: " + name + "\nowner: shop-team\nviews:\n  all: SELECT id FROM shop.orders\nsinks:\n"
	for _, sink := range sinks {
		if strings.HasPrefix(sink, "keys") {
			text += fmt.Sprintf("  %s: {from: all, to: cache, key: \"%[1]s:{id}\"}\n", sink)
		} else {
			text += fmt.Sprintf("  %s: {from: all, to: lake, table: n.%[1]s}\n", sink)
		}
	}
	return text
}

// faulted patrols, and returns the datasets with an open finding of a rule.
func (r rig) faulted(rule string) (names []string) {
	r.t.Helper()
	equal(r.t, got(r.Patrol(r.t.Context()))(r.t).Rules[rule].Error, "")
	for _, finding := range got(r.Findings(r.t.Context(), client.FindingQuery{Rule: rule, State: client.FindingOpen}, client.Paging{}))(r.t).Items {
		names = append(names, finding.Resource)
	}
	slices.Sort(names)
	return names
}

// verdict is a single check's, which reads less of the catalog than a patrol does.
func (r rig) verdict(rule, dataset string) string {
	r.t.Helper()
	for _, v := range got(r.Check(r.t.Context(), client.KindDataset, dataset, false))(r.t).Verdicts {
		if v.Rule == rule {
			return v.Result + ": " + v.Summary + " " + strings.Join(v.Evidence, "; ")
		}
	}
	return ""
}

func TestIdleTablesAreToldFromTheirLookAlikes(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, old := t.Context(), client.Storage{CreatedAt: c.Now().Add(-100 * aDay)}
		at := func(path string) client.Storage { return client.Storage{CreatedAt: old.CreatedAt, Path: path} }
		tables := []client.Shape{
			stored("retained", client.Storage{CreatedAt: old.CreatedAt, RetentionSeconds: 365 * 86400}), stored("outlived", client.Storage{CreatedAt: old.CreatedAt, RetentionSeconds: 90 * 86400}),
			stored("outer", at("s3://lake/nest")), stored("inner", at("s3://lake/nest/inner")), stored("around", at("s3://lake/burrow")), stored("within", at("s3://lake/burrow/a/b")),
			stored("twin_a", at("s3://lake/twins")), stored("twin_b", at("s3a://lake/twins/")), stored("elsewhere", at("s3://pond/elsewhere")),
		}
		for name := range strings.FieldsSeq("idle logged logged_2 long_ago upkept exempt reported by_spark merged sibling read_sibling unseen_sibling both_a both_b") {
			tables = append(tables, stored(name, old))
		}
		// Another engine has put it in a folder of its own choice.
		tables = append(tables, stored("loaded", old))
		tables[len(tables)-1].Location = client.Location{Namespace: "s3://lake", Name: "loaded"}
		c.withShop().stock("lake", tables...)
		c.stock("cache", stored("keys", client.Storage{Path: "redis://cache/0/keys:*", CreatedAt: old.CreatedAt}))
		for _, text := range []string{feeding("one", "sibling", "read_sibling"), feeding("two", "unseen_sibling", "keys"), feeding("three", "both_a", "both_b")} {
			c.MustApply(text)
		}
		got(c.Annotate(ctx, "lake.exempt", client.Annotation{Tags: &[]string{client.Keep}}))(t)
		reported := got(c.Dataset(ctx, "lake.reported"))(t).Shape
		c.Beat("worker-1", &client.Flow{Nodes: []client.Node{{Kind: client.TableNode, Shape: &reported}, {Kind: client.ReportNode, Name: "visits"}}}, live("charts"))
		c.tellJob("report", "s3://lake by_spark", "s3://other report")
		c.tellJob("compact", "s3://lake merged", "s3://lake merged")

		got(c.importLog(90, "", "s3://lake"))(t)
		equal(t, c.faulted("idle-table"), nil)
		contains(t, c.verdict("idle-table", "lake.idle"), "unknown", "has been watching it only since")

		c.Skip(61 * aDay)
		c.stock("lake", append(tables, stored("young", client.Storage{CreatedAt: c.Now().Add(-aDay)}))...)
		contains(t, c.verdict("idle-table", "lake.idle"), "unknown", "logs that cover it end on", "reads import")
		c.load("loaded")
		log := c.logLine(59, "s3a://lake/logged/data/1.parquet", "bi") + c.logLine(61, "s3://lake/long_ago/data/1.parquet", "bi") + c.logLine(1, "s3://lake/nowhere/x", "bi") +
			c.logLine(1, "s3://lake/upkept/data/1.parquet", "millrace") + c.logLine(1, "s3://lake/upkept/metadata/1.metadata.json", "crawler")
		for folder := range strings.FieldsSeq("nest/inner burrow twins read_sibling") {
			log += c.logLine(1, "s3://lake/"+folder+"/data/1.parquet", "bi")
		}
		got(c.importLog(30, log, "s3://lake/"))(t)
		equal(t, c.faulted("idle-table"), nil)
		contains(t, c.verdict("idle-table", "lake.idle"), "unknown", "without a gap only since")

		for range 2 {
			in := got(c.importLog(62, log, "s3://lake"))(t)
			equal(t, [5]int64{in.Records, in.Reads, int64(in.Datasets), in.Unmatched, in.Ignored}, [5]int64{9, 6, 7, 1, 2})
			equal(t, len(got(c.Sight(ctx))(t).Logs), 1)
			equal(t, len(got(c.Usage(ctx, "lake.logged"))(t).Reads), 1)
		}
		idle := []string{"lake.both_a", "lake.both_b", "lake.idle", "lake.logged_2", "lake.long_ago", "lake.outlived", "lake.upkept"}
		equal(t, c.faulted("idle-table"), idle)
		for name := range strings.FieldsSeq("retained outer inner around within twin_a twin_b logged exempt loaded reported by_spark sibling read_sibling young") {
			contains(t, name+" "+c.verdict("idle-table", "lake."+name), name+" pass")
		}
		contains(t, c.verdict("idle-table", "lake.long_ago"), "finding", "its last reader was bi (imported log, ")
		contains(t, c.verdict("idle-table", "lake.elsewhere"), "unknown", "can be read directly", "--covers s3://pond", "endpoint-only lake")
		contains(t, c.verdict("idle-table", "lake.unseen_sibling"), "unknown", "shares its job with cache.keys")
		contains(t, c.verdict("idle-table", "cache.keys"), "unknown", "its redis server does not tell")
		contains(t, c.verdict("idle-table", "shop.customers"), "unknown", "its mysql server does not tell")

		// Each way to make reads seen settles what was unknown.
		check(t, c.SetEndpointOnly(ctx, "lake", true))
		contains(t, c.verdict("idle-table", "lake.elsewhere"), "finding")
		got(c.importLog(61, "", "redis://cache/0"))(t)
		contains(t, c.verdict("idle-table", "lake.unseen_sibling"), "finding")
		got(c.importLog(0, c.logLine(2, "redis://cache/0/keys:17", "web")))(t)
		contains(t, c.verdict("idle-table", "lake.unseen_sibling"), "pass")
		check(t, c.SetEndpointOnly(ctx, "lake", false))
		check(t, c.ForgetCoverage(ctx, "s3://lake"))
		equal(t, c.faulted("idle-table"), nil)
	})
}

func TestAnImportThatWouldMisleadIsRefusedWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().stock("lake", stored("t", client.Storage{Path: "hdfs://nn:8020/w/t"}))
		good := c.logLine(1, "/w/t/part-0", "bi")
		refused(t, errOf(c.importLog(9, good+"yesterday,/w/t/part-0,bi\n", "hdfs://nn:8020/w")), http.StatusBadRequest, "reads.csv: line 3", "is not a time")
		refused(t, errOf(c.importLog(9, good, "hdfs://nn:8020/x")), http.StatusBadRequest, "no record is of a path", "hdfs://nn:8020/w/t/part-0")
		refused(t, errOf(c.importLog(9, c.logLine(20, "/w/t/part-0", "bi"), "hdfs://nn:8020/w")), http.StatusBadRequest, "outside the span")
		refused(t, errOf(c.importLog(9, good, "lake")), http.StatusBadRequest, "not a whole path")
		refused(t, errOf(c.ImportLogs(ctx, client.LogImport{Covers: []string{"/w"}}, func(func(client.LogFile, error) bool) {})), http.StatusBadRequest, "covers, from and to together")
		refused(t, errOf(c.editor("bi").ImportLogs(ctx, client.LogImport{}, func(func(client.LogFile, error) bool) {})), http.StatusForbidden)
		equal(t, len(got(c.Sight(ctx))(t).Logs)+len(got(c.Usage(ctx, "lake.t"))(t).Reads), 0)

		contains(t, got(c.importLog(9, good, "hdfs://nn:8020/w"))(t).Warnings[0], "the rest of the span is taken to be without reads")
		equal(t, got(c.Usage(ctx, "lake.t"))(t).Reads[0].Reader, "bi")
	})
}

func TestOrphansAndSmallFilesAreToldFromTheirLookAlikes(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, since := t.Context(), c.Now().Add(-aDay/2)
		list := func(mark string) {
			c.stock("cache", stored("keys", client.Storage{Writer: "one/keys", Mark: "1"}), stored("keys_busy", client.Storage{Writer: "afar/keys", Mark: mark}), stored("keys_theirs", client.Storage{}))
			c.stock("lake",
				stored("fed", client.Storage{Writer: "one/fed", WrittenAt: since}), stored("dropped", client.Storage{Writer: "one/dropped", WrittenAt: since}),
				stored("unplanned", client.Storage{Writer: "later/unplanned", WrittenAt: since}), stored("foreign", client.Storage{WrittenAt: since}),
				stored("files", client.Storage{Loose: true, WrittenAt: since, Files: 900, SmallFiles: 900}), stored("sparks", client.Storage{Loose: true, WrittenAt: since}),
				stored("crumbs", client.Storage{Files: 900, SmallFiles: 900, Partitions: 3}), stored("daily", client.Storage{Files: 900, SmallFiles: 900, Partitions: 900}))
		}
		c.withShop()
		list("1")
		c.MustApply(feeding("one", "fed", "dropped", "keys"))
		c.Beat("worker-1", &client.Flow{}, live("later"))
		c.tellJob("export", "mysql://x:3306 a.b", "s3://lake sparks")
		c.MustApply(feeding("one", "fed"))
		equal(t, c.faulted("orphan-table"), nil)

		c.Skip(2 * aDay)
		list("2")
		equal(t, c.faulted("orphan-table"), []string{"cache.keys", "lake.dropped", "lake.files"})
		contains(t, c.verdict("orphan-table", "lake.dropped"), "one/dropped, is gone")
		contains(t, c.verdict("orphan-table", "lake.unplanned")+c.verdict("orphan-table", "lake.sparks"), "pass:  pass:")
		equal(t, c.faulted("small-files"), []string{"lake.crumbs"})

		// A single check may ask the server.
		c.Servers.Set("", stored("crumbs", client.Storage{Files: 3, SmallFiles: 0, Partitions: 3}))
		equal[any](t, got(c.Check(ctx, client.KindDataset, "lake.crumbs", true))(t).Features["files"], json.Number("3"))
	})
}
