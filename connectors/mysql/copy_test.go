//go:build servers

package mysql

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/testenv"
)

// copied returns the sizes of the Copy batches that held rows.
func (r *run) copied() (sizes []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, batch := range r.batches {
		if batch.Mode == connectors.Copy && r.sizes[i] > 0 {
			sizes = append(sizes, r.sizes[i])
		}
	}
	return sizes
}

func (r *run) cleared() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.batches, func(b connectors.Batch) bool { return b.Mode == connectors.Copy && len(b.Clear) > 0 })
}

func testKeyRanges(t *testing.T, server *testenv.MySQL) {
	const rows, rangeRows = 12, 5
	for _, test := range []struct {
		columns, values string
		whole           bool
	}{
		{columns: "k BIGINT PRIMARY KEY", values: "(n - 6) * 1500000000000000000"},
		{columns: "k BIGINT UNSIGNED PRIMARY KEY", values: "18446744073709551615 - n"},
		{columns: "tenant INT, k INT ZEROFILL, PRIMARY KEY (tenant, k)", values: "1, n"},
		{columns: "a INT, b INT, c INT, PRIMARY KEY (c, a, b)", values: "n % 2, -n, n % 3"},
		{columns: "k VARCHAR(8) COLLATE utf8mb4_general_ci PRIMARY KEY", values: "CONCAT(CHAR(64 + n + n % 2 * 32), '''\\\\')"},
		{columns: "k CHAR(8) PRIMARY KEY", values: "CONCAT('é', REPEAT('\\t', n % 4), IF(n > 3, n, ''))"},
		{columns: "k VARCHAR(8) CHARSET gbk PRIMARY KEY, v INT", values: "CHAR(0xb0a0 + n USING gbk), n"},
		{columns: "k VARBINARY(12) PRIMARY KEY", values: "REPEAT(x'00', n - 1)"},
		{columns: "k DECIMAL(40,20) PRIMARY KEY", values: "-12345678901234567890 + n * 0.00000000000000000001"},
		{columns: "d DATE, k TIMESTAMP(3), PRIMARY KEY (d, k)", values: "IF(n < 7, '0000-00-00', '2024-02-31'), FROM_UNIXTIME(1000000000 + n / 1000)"},
		{columns: "y YEAR, k TIME(2), PRIMARY KEY (y, k)", values: "IF(n < 7, 0, 2000), SEC_TO_TIME((n - 9) / 4)"},
		{columns: "v INT UNIQUE, k INT NOT NULL UNIQUE", values: "NULL, n"},
		{columns: "k INT PRIMARY KEY) PARTITION BY HASH (k", values: "n"},
		{columns: "e ENUM('z', 'a'), k INT, PRIMARY KEY (e, k)", values: "n % 2 + 1, n", whole: true},
		{columns: "k FLOAT PRIMARY KEY", values: "n / 7", whole: true},
		{columns: "k TEXT, PRIMARY KEY (k(3))", values: "REPEAT(CONCAT(n, '-'), 9)", whole: true},
		{columns: "a INT, b INT, PRIMARY KEY (a, b DESC)", values: "1, n", whole: serverIs(t, server, "8") || serverIs(t, server, "mariadb")},
	} {
		t.Run(test.columns, func(t *testing.T) {
			f := newFixture(t, server, "SET sql_mode = 'ALLOW_INVALID_DATES'", "CREATE TABLE t ("+test.columns+")", fill("t", rows, test.values))
			f.config.SnapshotRangeRows = rangeRows
			want := []int{5, 5, 2}
			if test.whole {
				want = []int{rows}
			}
			r := f.request().start(checkpoint{}, nil).matches()
			if got := r.copied(); !slices.Equal(got, want) {
				t.Errorf("copied in batches of %v, want %v", got, want)
			}
			r.end()
			f.start(r.checkpoints[1], nil).matches()
		})
	}
}

// write runs a session's statements until the returned function is called.
func (f *fixture) write(next func() string) (stop func()) {
	conn := f.server.Root(f.t, f.database)
	ctx, cancel := context.WithCancel(f.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for ctx.Err() == nil {
			for statement := range strings.SplitSeq(next(), ";") {
				if _, err := conn.Execute(statement); err != nil {
					f.t.Errorf("%s: %v", statement, err)
					return
				}
			}
		}
	})
	stop = func() {
		cancel()
		writing.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func testWritesDuringCopy(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE a (id INT PRIMARY KEY, n INT)", "CREATE TABLE b (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)",
		"CREATE TABLE c (n INT)", fill("a", 200, "n * 2, 0"), fill("b", 200, "CONCAT('k', n * 2), 0"), fill("c", 20, "n % 3"))
	f.config.SnapshotRangeRows = 60
	random := rand.New(rand.NewPCG(1, 2))
	stop := f.write(func() string {
		return fmt.Sprintf([]string{
			"INSERT IGNORE INTO a VALUES (%d, %d)", "DELETE FROM a WHERE id IN (%d, %d)", "UPDATE IGNORE a SET id = %d WHERE id = %d",
			"REPLACE INTO b VALUES ('K%d', %d)", "UPDATE IGNORE b SET k = 'k%d' WHERE k = 'k%d'",
			"BEGIN;UPDATE a SET n = n + 1 WHERE id > %d LIMIT 9;DELETE FROM b WHERE k = 'k%d';COMMIT",
		}[random.IntN(6)], random.IntN(400), random.IntN(400))
	})
	p := pauseWhen(once(func(b *connectors.Batch) bool { return b.Mode == connectors.Copy && b.Progress[2].Done }))
	r := f.request().start(checkpoint{}, p)
	r.during(p, func() { f.exec("UPDATE c SET n = 7 LIMIT 2", "UPDATE a SET n = -1 LIMIT 3") })
	r.catchUp()
	stop()
	r.matches().end()
	modes := map[connectors.Mode]int{}
	for _, batch := range r.batches {
		modes[batch.Mode]++
	}
	if len(modes) != 3 {
		t.Errorf("got these numbers of batches by mode, want some of each: %v", modes)
	}
	// Every position of the copy, and the first few after it.
	for _, from := range r.checkpoints[:min(len(r.checkpoints), len(r.batches)-modes[connectors.Exact]+4)] {
		f.start(from, nil).matches().end()
	}
}

func testRestartDuringCopy(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE u (n INT)", fill("t", 1000, "n, 0"), fill("u", 5000, "n % 9"))
	f.config.SnapshotRangeRows = 200
	first := f.request().start(checkpoint{}, nil).matches()
	first.end()
	f.exec("DELETE FROM t WHERE id IN (10, 900)", "UPDATE t SET n = 7 WHERE id = 20", "DELETE FROM u LIMIT 3")
	if got, want := f.start(first.checkpoints[2], nil).matches().copied(), []int{200, 200, 199, 4096, 901}; !slices.Equal(got, want) {
		t.Errorf("after id 400, copied batches of %v, want %v", got, want)
	}
	half := slices.IndexFunc(first.batches, func(b connectors.Batch) bool { return b.Progress[1].Rows > 0 })
	if !f.start(first.checkpoints[half], nil).matches().cleared() {
		t.Error("half a table without a key was not cleared")
	}
}

func testCascadesDuringCopy(t *testing.T, server *testenv.MySQL) {
	for _, test := range []struct {
		name, tables, writes string
		again                bool
	}{
		{name: "children first", tables: "b", writes: "DELETE FROM b WHERE id = 1;DELETE FROM a WHERE id = 1"},
		{name: "one fires", tables: "b", writes: "DELETE FROM a WHERE id = 1"},
		{name: "the parent returns", tables: "b", writes: "REPLACE INTO a VALUES (1);INSERT INTO b VALUES (10, 1)"},
		{name: "through an unread table", tables: "c", writes: "DELETE FROM a WHERE id = 1", again: true},
		{name: "through a read table", tables: "b c", writes: "DELETE FROM a WHERE id = 1", again: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := familyFixture(t, server)
			p := pauseInCopy(1)
			r := f.request(strings.Fields(test.tables)...).start(checkpoint{}, p)
			r.during(p, func() { f.exec(strings.Split(test.writes, ";")...) })
			if again := test.again && serverIs(t, server, "unlogged-cascades"); r.matches().cleared() != again {
				t.Errorf("copied again: %t, want %t", !again, again)
			}
		})
	}
	t.Run("every time", func(t *testing.T) {
		f := familyFixture(t, server)
		p := pauseWhen(func(b *connectors.Batch) bool { return b.Mode == connectors.Copy && b.Progress[1].Done })
		r := f.request("b", "c").start(checkpoint{}, p)
		rounds := 1
		if serverIs(t, server, "unlogged-cascades") {
			rounds++
		}
		for range rounds {
			r.during(p, func() { f.exec("DELETE FROM a LIMIT 1") })
		}
		if causes := r.matches().causes(); len(causes) != rounds-1 {
			t.Errorf("copied again for %q, want %d copies in all", causes, rounds)
		}
	})
}

func familyFixture(t *testing.T, server *testenv.MySQL) *fixture {
	return newFixture(t, server, "CREATE TABLE a (id INT PRIMARY KEY)",
		"CREATE TABLE b (id INT PRIMARY KEY, a INT, CONSTRAINT b_a FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE)",
		"CREATE TABLE c (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE)",
		fill("a", 9, "n"), fill("b", 9, "n, n"), fill("c", 9, "n, n"))
}

func testDDLAroundCopy(t *testing.T, server *testenv.MySQL) {
	for ddl, again := range map[string]bool{
		"ALTER TABLE t ADD extra INT FIRST, DROP unused": false, "ALTER TABLE t MODIFY unused INT FIRST": false,
		"TRUNCATE t": true, "ALTER TABLE t DROP n, ADD n INT DEFAULT 7": true, "RENAME TABLE t TO old, ghost TO t": true,
	} {
		t.Run(ddl, func(t *testing.T) {
			f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, n INT, unused INT)", fill("t", 90, "n, n, -n"),
				"CREATE TABLE ghost (n INT, id INT PRIMARY KEY)", fill("ghost", 50, "-n, n")).request("t:n")
			f.config.SnapshotRangeRows, f.config.SnapshotWorkers = 10, 1
			p := pauseInCopy(20)
			r := f.start(checkpoint{}, p)
			r.during(p, func() {
				f.exec("UPDATE t SET n = n + 1", ddl, "UPDATE t SET n = n + 1", "INSERT INTO t (id, n) VALUES (0, 0)")
			})
			if r.matches().cleared() != again {
				t.Errorf("copied again: %t, want %t", !again, again)
			}
			r.end()
			f.start(r.checkpoints[2], nil).matches()
		})
	}
}

func testAddedTable(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable, "CREATE TABLE u LIKE t", "CREATE TABLE v LIKE t", fill("t", 5, "n, n"), fill("u", 7, "n, n"), fill("v", 9, "n, n"))
	from := f.request("t", "v").start(checkpoint{}, nil).matches().end()
	f.exec("UPDATE t, u, v SET t.n = 0, u.n = 0, v.n = 0")
	// u is new, and of v the consumer wants a fresh copy.
	from.tables, from.fresh, f.stale = slices.Insert(from.tables, 1, map[string]stored{}), make(state, 3), []int{2}
	if got := f.request().start(from, nil).matches().copied(); !slices.Equal(got, []int{7, 9}) {
		t.Errorf("copied batches of %v rows, want only u and v", got)
	}
}

func testReview(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable).request()
	source := f.open()
	f.altered = func(ctx context.Context) error {
		if tables, err := source.Tables(ctx, f.database); err != nil || len(tables) == 1 {
			return err
		}
		return errors.New("there is a new table")
	}
	r := f.start(checkpoint{}, nil).matches()
	f.exec("CREATE INDEX by_n ON t (n)", "INSERT INTO t VALUES (1, 1)")
	r.matches()
	sound := f.truth()
	f.exec("CREATE TABLE u (id INT)", "INSERT INTO t VALUES (2, 2)")
	r.stops("CREATE TABLE u", "there is a new table")
	f.expect(r.last().tables, sound)
}

func TestSnapshotCap(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), plainTable, fill("t", 300, "n, n")).request()
	f.config.SnapshotRowsPerSecond = 200
	began := time.Now()
	f.start(checkpoint{}, nil).matches()
	// No machine is quick enough to fail a lower bound.
	if took := time.Since(began); took < 1400*time.Millisecond {
		t.Errorf("300 rows took %s at 200 a second", took)
	}
}

// Writes may or may not leave the reader a gap, but it is never wrong.
func testBusyKeylessTable(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE t (n INT)").request()
	stop := f.write(func() string { return "INSERT INTO t VALUES (1)" })
	runs := []*run{f.start(checkpoint{}, nil), f.start(checkpoint{}, nil), f.start(checkpoint{}, nil)}
	for _, r := range runs {
		r.until("a copy or a complaint", func() bool { return r.model.exact || len(r.troubles) > 0 })
	}
	stop()
	for _, r := range runs {
		if r.matches().end(); len(r.troubles) > 0 && !strings.Contains(r.troubles[0].Error(), "has no key") {
			t.Errorf("it complained of %v", r.troubles[0])
		}
	}
}
