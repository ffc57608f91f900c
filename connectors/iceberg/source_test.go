package iceberg

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

// follower keeps a copy of some columns of a table. The source waits in Emit between calls to catchUp.
type follower struct {
	testing.TB
	source  *Source
	read    connectors.TableRead
	batches chan *connectors.Batch
	ended   chan error
	stop    func()

	at      connectors.Position
	copies  map[string]int64
	changes int
	// fresh is a copy that is under way, and causes has why each but the first was made.
	fresh   map[string]int64
	causes  []string
	trouble atomic.Pointer[error]
}

func (l *lake) source() (*Source, error) {
	at := strings.LastIndex(l.Table, ".")
	return l.OpenSource(l.Context(), TableName{l.Table[:at], l.Table[at+1:]})
}

func (l *lake) follow(columns ...string) *follower {
	l.Helper()
	source, err := l.source()
	must(l, err)
	source.poll = time.Millisecond
	f := &follower{TB: l.TB, source: source, read: connectors.TableRead{Table: source.Table()}, fresh: map[string]int64{}}
	for _, name := range columns {
		f.read.Columns = append(f.read.Columns, slices.IndexFunc(f.read.Table.Columns, func(c row.TableColumn) bool { return c.Name == name }))
	}
	f.start()
	return f
}

// start reads on from the last position.
func (f *follower) start() {
	ctx, cancel := context.WithCancel(f.Context())
	batches, ended, done := make(chan *connectors.Batch), make(chan error, 1), make(chan struct{})
	request := connectors.ReadRequest{Tables: []connectors.TableRead{f.read}, From: f.at, Trouble: func(err error) { f.trouble.Store(&err) }, Emit: func(batch *connectors.Batch) error {
		select {
		case batches <- batch:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
	go func() {
		defer close(done)
		ended <- f.source.Read(ctx, request)
	}()
	f.batches, f.ended, f.stop = batches, ended, func() { cancel(); <-done }
	f.Cleanup(f.stop)
}

// next applies one batch.
func (f *follower) next() error {
	select {
	case err := <-f.ended:
		return err
	case batch := <-f.batches:
		if len(batch.Clear) > 0 {
			f.fresh, f.causes = map[string]int64{}, append(f.causes, batch.Cause)
		}
		into := f.fresh
		if batch.Mode.Live() && f.fresh != nil {
			f.copies, f.fresh = f.fresh, nil
		}
		if batch.Mode.Live() {
			into = f.copies
		}
		f.at = cmp.Or(batch.Position, f.at)
		for change := range batch.Changes.All() {
			var parts []string
			for _, column := range f.read.Columns {
				field, rest := row.Next(change.Row)
				part := "NULL"
				if change.Row = rest; field != nil {
					part = string(row.AppendText(nil, &f.read.Table.Columns[column].Type, field, time.UTC))
				}
				parts = append(parts, part)
			}
			equal(f, "bytes beyond the requested columns", 0, len(change.Row))
			into[strings.Join(parts, "|")] += change.Weight
			f.changes++
		}
		return nil
	}
}

// rows returns the copy once it has caught up.
func (f *follower) rows() []string {
	f.Helper()
	head, err := f.source.Head(f.Context())
	for must(f, err); !f.source.Reached(f.at, head); {
		must(f, f.next())
	}
	rows := []string{}
	for line, count := range f.copies {
		rows = append(rows, slices.Repeat([]string{line}, int(count))...)
	}
	slices.Sort(rows)
	return rows
}

// failure returns the error that ends the reading.
func (f *follower) failure() (err error) {
	for err == nil {
		err = f.next()
	}
	return err
}

func TestSourceFollowsRandomChanges(t *testing.T) {
	t.Parallel()
	w := newLake(t).partitionBy(itemLayout(), "name").claimed(itemLayout())
	w.shrink()
	w.limits.snapshots = 100
	random := rand.New(rand.NewPCG(8, 0))
	commit := func() (changes int) {
		var records []connectors.Record
		for _, n := range random.Perm(200)[:1+random.IntN(60)] {
			if _, held := w.model[int64(n)]; held {
				changes++
			}
			if random.IntN(3) == 0 {
				records = append(records, w.drop(int64(n)))
			} else {
				records, changes = append(records, w.put(int64(n), []string{"a", "b"}[random.IntN(2)])), changes+1
			}
		}
		w.apply(records...)
		return changes
	}
	commit()
	commit()
	f := w.follow("id", "name")
	equal(t, "copy", w.modelRows(), f.rows())
	for step := range 12 {
		want := f.changes
		if step%4 == 3 {
			f.stop()
		}
		for range 1 + step%3 {
			want += commit()
		}
		if step%4 == 3 {
			f.start()
		}
		equal(t, "rows", w.modelRows(), f.rows())
		equal(t, "changes, of which a compaction makes none", want, f.changes)
	}
	if w.Counters()["compactions"] == 0 {
		t.Fatal("nothing was compacted")
	}
}

func TestSourceReadsOnlyWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	equal(t, "rows of an empty table", []string{}, w.follow("id").rows())
	w.apply(w.putRange(1, 3*connectors.BatchChanges, "many")...)
	w.apply(w.drop(1))
	equal(t, "rows without columns", 3*connectors.BatchChanges-1, len(w.follow().rows()))
	equal(t, "columns in another order", "many|10", w.follow("name", "id").rows()[0])
}

func TestSourceFollowsARollback(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"), w.put(2, "a"))
	earlier := w.table().CurrentSnapshot().SnapshotID
	w.apply(w.drop(1), w.put(3, "b"))
	f := w.follow("id", "name")
	equal(t, "rows", []string{"2|a", "3|b"}, f.rows())
	w.updateForeign(table.NewSetSnapshotRefUpdate(table.MainBranch, earlier, table.BranchRef, 0, 0, 0))
	equal(t, "rows after the rollback", []string{"1|a", "2|a"}, f.rows())
}

func TestSourceCopiesAgainWhenItsPositionIsOfNoUse(t *testing.T) {
	t.Parallel()
	for want, upset := range map[string]func(w *writer) *writer{
		"which was the last one read, has expired": func(w *writer) *writer {
			w.apply(w.put(2, "b"))
			w.expireForeign()
			return w
		},
		"it has been made anew": func(w *writer) *writer {
			must(w, os.RemoveAll(w.Warehouse))
			w.claim(1)
			w.model, w.at = map[int64]string{}, connectors.Cursor{}
			w.apply(w.put(3, "c"))
			return w
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newLake(t).claimed(itemLayout())
			w.apply(w.put(1, "a"))
			f := w.follow("id", "name")
			equal(t, "rows", w.modelRows(), f.rows())
			f.stop()
			w = upset(w)
			f.start()
			equal(t, "rows", w.modelRows(), f.rows())
			if len(f.causes) != 1 || !strings.Contains(f.causes[0], want) {
				t.Fatalf("it was copied again for %q", f.causes)
			}
		})
	}
}

func TestSourceStopsByName(t *testing.T) {
	t.Parallel()
	for want, upset := range map[string]func(w *writer){
		"the current snapshot has lost a file": func(w *writer) {
			location, _ := localPath(w.files.data[0].FilePath())
			must(w, os.Remove(location))
			w.apply(w.drop(1))
		},
		"the column name of table shop.items has been dropped or retyped": func(w *writer) {
			w.layout.Columns = []row.Column{{Name: "id", Type: bigint}, {Name: "name", Type: bigint}}
			w.at = connectors.Cursor{}
			w.restart().apply()
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newLake(t).claimed(itemLayout())
			w.apply(w.put(1, "a"), w.put(2, "a"))
			f := w.follow("id", "name")
			equal(t, "rows", w.modelRows(), f.rows())
			upset(w)
			wantSetupError(t, f.failure(), want)
		})
	}
}

func TestTablesAreListedOrRefused(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	_, err := l.ListTables(t.Context())
	wantSetupError(t, err, "there is no Iceberg catalog at")
	l.Table = "later.items"
	l.createForeign(itemSchema(ice.PrimitiveTypes.Int64), icecatalog.WithProperties(ice.Properties{"format-version": "3"}))
	_, err = l.source()
	wantSetupError(t, err, "table later.items has Iceberg format 3")
	l.Table = "shop.daily.items"
	_, err = l.source()
	wantSetupError(t, err, "the catalog has no table shop.daily.items")
	l.claimed(itemLayout())
	names, err := l.ListTables(t.Context())
	must(t, err)
	equal(t, "names", []TableName{{"later", "items"}, {"shop.daily", "items"}}, names)

	db, err := sql.Open("sqlite", l.catalogPath())
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "UPDATE iceberg_tables SET metadata_location = 'gs://bucket/1.metadata.json'")
	must(t, err)
	_, err = l.source()
	wantSetupError(t, err, "gs://bucket/1.metadata.json is in neither a local folder nor S3")
}

func TestStoredSourcePositionIsRead(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/positions-v1.txt")
	must(t, err)
	lines := strings.Split(string(stored), "\n")
	for i, want := range []position{{1 << 62, 7, 1_700_000_000_000, "0191e2a4", 2, wholeCopy}, {5, 0, 1_700_000_000_001, "ffe1b2c3", 0, 12}} {
		got, err := decodePosition(connectors.Position(lines[i]))
		if must(t, err); got != want || string(got.encode()) != lines[i] {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	_, err = decodePosition("iceberg2 1 1 1")
	wantSetupError(t, err, "is not a position")
}
