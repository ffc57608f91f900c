package iceberg

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

func parsePartitions(columns []row.Column, terms ...string) ([]Partition, error) {
	return parseAll(ParsePartition, columns, terms...)
}

func parseAll[T any](parse func(string, []row.Column, []T) (T, error), columns []row.Column, terms ...string) (parsed []T, _ error) {
	for _, term := range terms {
		next, err := parse(term, columns, parsed)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, next)
	}
	return parsed, nil
}

func (l *lake) partitionBy(layout connectors.Layout, terms ...string) *lake {
	l.Helper()
	var err error
	l.PartitionBy, err = parsePartitions(layout.Columns, terms...)
	must(l, err)
	return l
}

// wantRowsInTheirPartitions has iceberg-go work out the partition of each row from the table's specs.
func (w *writer) wantRowsInTheirPartitions() {
	w.Helper()
	metadata := w.table().Metadata()
	files, err := w.catalog.storage.readFileSet(w.Context(), metadata.CurrentSnapshot(), nil)
	must(w, err)
	equal(w, "delete files without their data file", 0, len(files.loose))
	for _, file := range files.data {
		for _, deletes := range file.deletes {
			equal(w, "partition of a delete file", file.partition, partitionOf(deletes))
		}
		for _, term := range metadata.PartitionSpecByID(int(file.SpecID())).Fields() {
			source, _ := metadata.CurrentSchema().FindFieldByID(term.SourceID())
			must(w, file.readLive(w.Context(), []ice.NestedField{source}, func(_ uint32, packed []byte) error {
				var want any
				if field, _ := row.Next(packed); field != nil {
					want = term.Transform.Apply(ice.Optional[ice.Literal]{Valid: true, Val: literalOf(source.Type, field)}).Val.Any()
				}
				equal(w, "partition of a row", fmt.Sprint(want), fmt.Sprint(file.Partition()[term.FieldID]))
				return nil
			}))
		}
	}
}

func literalOf(t ice.Type, field []byte) ice.Literal {
	switch t.(type) {
	case ice.StringType:
		return ice.NewLiteral(string(field))
	case ice.DateType:
		return ice.NewLiteral(ice.Date(row.Int64(field)))
	case ice.Int64Type:
		return ice.NewLiteral(row.Int64(field))
	}
	return ice.NewLiteral(ice.Timestamp(row.Int64(field)))
}

var termColumns = []row.Column{
	{Name: "at", Type: row.Type{Kind: row.Datetime}}, {Name: "born", Type: row.Type{Kind: row.Date}}, {Name: "Province", Type: text},
	{Name: "score", Type: row.Type{Kind: row.Double}}, {Name: "DATE(at)", Type: row.Type{Kind: row.Date}},
	{Name: "price", Type: row.Type{Kind: row.Decimal, Precision: 5}}, {Name: "tenant", Type: row.Type{Kind: row.Int, Size: 8, Unsigned: true}},
}

func TestWrongPartitionTermsAreExplained(t *testing.T) {
	t.Parallel()
	for terms, want := range map[string]string{
		"":                  `no column ""`,
		"days(at)":          "cannot be partitioned by days(); write a column's name, alone or inside hour(), day()",
		"bucket(16, at)":    "cannot be partitioned by bucket()",
		"day(att)":          `no column "att"; choose from at, born, Province`,
		"day(at":            `no column "day(at"`,
		"month(province)":   "month() needs a DATE, DATETIME or TIMESTAMP, and Province is text",
		"hour(born)":        "born is a DATE, which has no hours; write day(born)",
		"score":             "score is double",
		"price;tenant":      "tenant is the second DECIMAL or BIGINT UNSIGNED column",
		"day(at);hour(at)":  "already partitioned by at",
		"province;Province": "already partitioned by Province",
	} {
		_, err := parsePartitions(termColumns, strings.Split(terms, ";")...)
		wantSetupError(t, err, want)
	}
	layout := layoutOf(nil, termColumns...)
	w := newLake(t).partitionBy(layout, " HOUR ( `at` ) ", "province", "year(born)", "DATE(at)").claimed(layout)
	var names []string
	for _, field := range fieldsOf(w.table().Spec()) {
		names = append(names, field.Name)
	}
	equal(t, "names", []string{"at_hour", "Province", "born_year", "DATE_at_"}, names)
	equal(t, "spec", "[hour(at), Province, year(born), DATE(at)]", showSpec(w.table().Spec(), w.table().Schema()))
}

func FuzzParsePartition(f *testing.F) {
	for _, seed := range []string{"day(at)", "`Province`", "hour(``)", "day(day(at))", "DATE(at)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, term string) {
		p, err := ParsePartition(term, termColumns, nil)
		if err == nil && !p.transform.CanTransform(heldType(termColumns[p.column])) {
			t.Fatalf("%q was accepted, and Iceberg has no such partitioning", term)
		}
	})
}

func eventLayout() connectors.Layout {
	layout := layoutOf(nil, row.Column{Name: "id", Type: bigint}, row.Column{Name: "name", Type: text}, row.Column{Name: "at", Type: row.Type{Kind: row.Datetime}})
	layout.Append = true
	return layout
}

func timeField(at time.Time) []byte { return intField(int64(row.CivilOf(at))) }

// event returns a row of eventLayout, some hours into 2024.
func (w *writer) event(id int64, name string, hours int) connectors.Record {
	w.model[id] = name
	return w.record(1, intField(id), textField(name), timeField(time.Date(2024, 1, 1, hours, 30, 0, 0, time.UTC)))
}

func (w *writer) wantEvents() {
	w.Helper()
	equal(w, "rows by iceberg-go", w.modelRows(), w.libraryRows(table.WithSelectedFields("id", "name")))
	equal(w, "upkeep failures", 0, w.Counters()["upkeep_failures"])
	w.wantRowsInTheirPartitions()
}

func TestTimeUnitsAgreeWithTheLibrary(t *testing.T) {
	t.Parallel()
	for _, term := range []string{"hour(at)", "day(at)", "month(at)", "year(at)", "at", "day(born)", "month(born)", "year(born)", "born"} {
		layout := layoutOf(nil, termColumns[:2]...)
		w := newLake(t).partitionBy(layout, term).claimed(layout)
		records := []connectors.Record{w.record(1, intField(0), intField(0))}
		for _, year := range []int{1000, 1970, 2024, 9999} {
			for _, offset := range []time.Duration{-time.Microsecond, 0, 60*24*time.Hour - time.Microsecond} {
				at := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Add(offset)
				records = append(records, w.record(1, timeField(at), timeField(at.Truncate(24*time.Hour))))
			}
		}
		w.apply(records...)
		equal(t, "rows by "+term, len(records), len(w.scanRows()))
		w.wantRowsInTheirPartitions()
	}
}

// churnPartitions makes seeded commits to a keyed table whose rows move between partitions. Restarts
// take turns among the given partitionings.
func churnPartitions(t *testing.T, commits int, partitionings ...[]string) *writer {
	layout := eventLayout()
	layout.Key, layout.Append = []int{0}, false
	random := rand.New(rand.NewPCG(5, 0))
	w := newLake(t).partitionBy(layout, partitionings[0]...).claimed(layout)
	w.shrink()
	compactions := int64(0)
	for commit := range commits {
		var records []connectors.Record
		for range 1 + random.IntN(1<<random.IntN(9)) {
			if id := random.Int64N(300); random.IntN(4) == 0 {
				records = append(records, w.drop(id))
			} else {
				records = append(records, w.event(id, []string{"north", "south"}[random.IntN(2)], random.IntN(72)))
			}
		}
		w.apply(records...)
		if commit%10 == 8 {
			w.wantEvents()
			compactions += w.Counters()["compactions"]
			w.partitionBy(layout, partitionings[(commit/10+1)%len(partitionings)]...)
			if w = w.restart(); commit%20 == 8 {
				must(t, os.RemoveAll(w.CacheDir))
			}
		}
	}
	if compactions == 0 {
		t.Fatal("nothing was compacted")
	}
	w.wantEvents()
	return w
}

func TestKeyedRowsMoveBetweenPartitions(t *testing.T) {
	t.Parallel()
	churnPartitions(t, 30, []string{"day(at)", "name"}).wantNoStrays()
}

func TestPartitioningChangesWithoutAResync(t *testing.T) {
	t.Parallel()
	w := churnPartitions(t, 40, nil, []string{"day(at)"}, []string{"name", "day(at)"}, []string{"day(at)"})
	equal(t, "specs", 3, len(w.table().Metadata().PartitionSpecs()))
	equal(t, "last partition field", 1001, *w.table().Metadata().LastPartitionSpecID())
	w.wantNoStrays()

	must(t, w.Close())
	_, err := w.open(layoutOf([]int{0}, append(slices.Clone(w.layout.Columns), row.Column{Name: "at_day", Type: text})...)).Claim(t.Context(), 99)
	wantSetupError(t, err, "partition field named at_day")
}

func TestBagCopiesCancelWhileTheyWait(t *testing.T) {
	t.Parallel()
	layout := itemLayout()
	layout.Key = nil
	w := newLake(t).partitionBy(layout, "name").claimed(layout)
	copies := func(weight int64, name string) connectors.Record {
		return w.record(weight, intField(1), textField(name))
	}
	w.apply(copies(1, "a"), copies(3, "b"), copies(1, "c"), copies(-1, "b"), copies(-1, "c"))
	equal(t, "rows", []string{"1|a", "1|b", "1|b"}, w.libraryRows())
	w.apply(copies(-2, "b"))
	equal(t, "rows", []string{"1|a"}, w.libraryRows())
}

// Not parallel, since it counts the process's open files.
func TestOneCommitTouchesManyPartitions(t *testing.T) {
	const partitions, each = 300, 100
	l := newLake(t).partitionBy(eventLayout(), "hour(at)")
	l.Memory = minMemory
	w := l.claimed(eventLayout())
	var records []connectors.Record
	for id := range partitions * each {
		records = append(records, w.event(int64(id), "an event with a name long enough to fill the memory", id%partitions))
	}
	openFiles := func() int {
		open, err := os.ReadDir("/dev/fd")
		must(t, err)
		return len(open)
	}
	before := openFiles()
	must(t, w.try(during(func() {
		if opened := openFiles() - before; opened > 30 {
			t.Errorf("%d files are open", opened)
		}
	}, records...)))
	equal(t, "data files", partitions, len(w.filesIn(dataFolder)))
	w.wantEvents()
}

func TestFailedCommitLeavesNoRowWaiting(t *testing.T) {
	t.Parallel()
	w := newLake(t).partitionBy(eventLayout(), "day(at)").claimed(eventLayout())
	records := []connectors.Record{w.event(1, "a", 0), w.event(2, "b", 24)}
	err := w.try(func(yield func(connectors.Chunk, error) bool) { _ = yield(records, nil) && yield(nil, os.ErrClosed) })
	if err == nil {
		t.Fatal("the commit was made")
	}
	w.claim(1)
	w.apply(records...)
	w.wantEvents()
}

func TestPartitionsAreMergedInOneSnapshot(t *testing.T) {
	t.Parallel()
	const partitions = 6
	w := newLake(t).partitionBy(eventLayout(), "day(at)").claimed(eventLayout())
	for commit := range fanIn {
		var records []connectors.Record
		for day := range partitions {
			records = append(records, w.event(int64(commit*partitions+day), "a", 24*day))
		}
		w.apply(records...)
	}
	equal(t, "data files", partitions, len(w.files.data))
	equal(t, "snapshots", 1+fanIn+1, w.snapshotCount())
	w.wantEvents()
}

func TestAppendingNeverReadsFinishedPartitions(t *testing.T) {
	t.Parallel()
	w := newLake(t).partitionBy(eventLayout(), "hour(at)").claimed(eventLayout())
	w.shrink()
	var id int64
	fill := func(hour int) {
		for range fanIn + 1 {
			id++
			w.apply(w.event(id, "a", hour))
		}
	}
	for hour := range 5 {
		fill(hour)
	}
	finished, settled := w.files.data, w.files.manifests[0]
	hidden := t.TempDir()
	move := func(away bool) {
		for _, file := range finished {
			from, _ := localPath(file.FilePath())
			to := filepath.Join(hidden, filepath.Base(from))
			if !away {
				from, to = to, from
			}
			must(t, os.Rename(from, to))
		}
	}
	move(true)
	w = w.restart()
	fill(5)
	fill(6)
	move(false)
	equal(t, "compactions", 2, w.Counters()["compactions"])
	equal(t, "oldest manifest", settled.FilePath(), w.files.manifests[0].FilePath())
	cached, err := os.ReadDir(w.CacheDir)
	must(t, err)
	equal(t, "entries in the cache folder", 0, len(cached))
	w.wantEvents()
	w.wantNoStrays()
}
