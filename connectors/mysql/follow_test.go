//go:build servers

package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/testenv"
)

// recovered checks that trouble was reported and then withdrawn.
func (r *run) recovered() {
	r.t.Helper()
	r.until("the trouble to pass", func() bool {
		return len(r.troubles) >= 2 && connectors.IsRetry(r.troubles[0]) && r.troubles[len(r.troubles)-1] == nil
	})
}

func testCutInCopy(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", fill("t", 2000, "n, REPEAT('x', 2000)")).request()
	f.config.SnapshotWorkers = 1
	f.behindProxy().budget.Store(1_500_000)
	r := f.start(checkpoint{}, nil).matches()
	if r.recovered(); r.cleared() {
		t.Error("the copy started over")
	}
}

func testCutInTransaction(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, n INT)").request()
	proxy := f.behindProxy()
	r := f.start(checkpoint{}, nil).matches()
	// A row takes nine bytes, so one cut comes before any of the transaction is emitted, and one after.
	for i, budget := range []int64{20_000, 120_000} {
		proxy.budget.Store(budget)
		f.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", -i), fill("t", 30_000, fmt.Sprintf("n + %d, n", i*30_000)))
		r.until("the cut", func() bool { return proxy.budget.Load() <= 0 })
		r.matches().recovered()
	}
}

func testSilentConnection(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY)").request()
	proxy := f.behindProxy()
	f.config.Timeout = 3 * time.Second
	r := f.start(checkpoint{}, nil).matches()
	proxy.silence()
	f.exec("INSERT INTO t VALUES (9)")
	r.matches().recovered()
}

func testBatches(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, "CREATE TABLE t (id INT PRIMARY KEY, n INT, unused INT)", fill("t", 1500, "n, 0, 0")).request("t:n")
	stored := f.start(checkpoint{}, nil).matches().end()
	f.exec(slices.Repeat([]string{"UPDATE t SET n = n + 1", "UPDATE t SET unused = unused + 1"}, 3)...)
	r := f.start(stored, nil).matches()
	r.until("a batch that says it has caught up", func() bool { return r.batches[len(r.batches)-1].CaughtUp })
	r.end()
	var transactions int
	for i, batch := range r.batches {
		transactions += len(batch.Ends)
		if batch.Position == "" || r.sizes[i] != 3000*len(batch.Ends) || r.sizes[i] > 0 && (batch.Oldest.IsZero() || batch.Through.Before(batch.Oldest)) {
			t.Errorf("batch %d, of %d changes, is not whole transactions with their times: %+v", i, r.sizes[i], batch)
		}
	}
	if transactions != 3 {
		t.Errorf("got %d transactions, want the 3 that changed a requested column", transactions)
	}
}

func TestValuesLargerThanAPacket(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), "CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB)").request()
	r := f.start(checkpoint{}, nil).matches()
	// The first row's packet in a result is exactly the largest that there can be.
	f.exec("INSERT INTO t VALUES (1, REPEAT('x', 16777215 - 10)), (2, REPEAT('ab', 9000000)), (3, 'c')")
	r.matches()
	if got := f.start(checkpoint{}, nil).matches().copied(); !slices.Equal(got, []int{1, 1, 1}) {
		t.Errorf("copied batches of %v rows, want each alone", got)
	}
}

func TestEmitErrorEndsRead(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), "CREATE TABLE t (id INT PRIMARY KEY)").request()
	for _, mode := range []connectors.Mode{connectors.Copy, connectors.Exact} {
		refusal := connectors.Retry(errors.New("the consumer's own"))
		err := f.open().Read(t.Context(), connectors.ReadRequest{Tables: f.reads, Emit: func(batch *connectors.Batch) error {
			if batch.Mode == mode {
				return refusal
			}
			return nil
		}})
		if !errors.Is(err, refusal) {
			t.Errorf("in mode %d got %v", mode, err)
		}
	}
	r := f.start(checkpoint{}, nil).matches()
	if r.end(); !errors.Is(r.err, context.Canceled) {
		t.Errorf("a cancelled Read returned %v", r.err)
	}
}

func TestABatchEndsAtAStop(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), "CREATE TABLE t (id INT PRIMARY KEY)").request()
	source, enough, notes, changes := f.open(), errors.New("enough"), connectors.Notes{}, 0
	read := func(request connectors.ReadRequest, far func(connectors.Position) bool) (at connectors.Position) {
		request.Tables, request.Notes, request.Emit = f.reads, maps.Clone(notes), func(batch *connectors.Batch) error {
			maps.Copy(notes, batch.Notes)
			changes += len(slices.Collect(batch.Changes.All()))
			if at = batch.Position; batch.Mode.Live() && far(at) {
				return enough
			}
			return nil
		}
		if err := source.Read(t.Context(), request); !errors.Is(err, enough) {
			t.Fatal(err)
		}
		return at
	}
	from := read(connectors.ReadRequest{}, func(connectors.Position) bool { return true })
	f.exec("INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
	stop, err := source.Head(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.exec("INSERT INTO t VALUES (3)")
	at := read(connectors.ReadRequest{From: from, Stops: []connectors.Position{stop}}, func(at connectors.Position) bool { return source.Reached(at, stop) })
	if changes != 2 || !source.Reached(stop, at) {
		t.Errorf("%d changes came up to %s, and the stop is %s", changes, at, stop)
	}
}

func TestServerIDInUse(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), "CREATE TABLE t (id INT PRIMARY KEY)").request()
	f.config.ServerID = 77
	first := f.start(checkpoint{}, nil).matches()
	f.start(checkpoint{}, nil).matches()
	<-first.done
	wantError(t, first.err, "server_id")
}

func TestTheServerAndTheLogAgreeOnAShare(t *testing.T) {
	for _, kind := range []string{"BIGINT", "BIGINT UNSIGNED", "INT(12) ZEROFILL"} {
		f := newFixture(t, testenv.SharedMySQL(t), "CREATE TABLE t (id INT PRIMARY KEY, v TEXT, side "+kind+")",
			strings.Replace(fill("t", 9000, "n, n, ELT(n % 5, n, -n, 0, 18446744073709551615 - n)"), "INSERT", "INSERT IGNORE", 1)).request()
		for index := range 3 {
			split := plan.Split{Shard: plan.Shard{Index: index, Count: 3}, Key: expr.Column(0, f.reads[0].Table.Columns[2].Type)}
			f.reads[0].Share = &connectors.Share{Index: index, Count: 3, Column: 2, Owner: split.Owner}
			r := f.start(checkpoint{}, nil).matches()
			f.exec(fmt.Sprintf("UPDATE t SET side = id + %d, v = 'moved' WHERE id %% 7 = %[1]d", index), fmt.Sprintf("DELETE FROM t WHERE id %% 11 = %d", index))
			r.matches().end()
		}
	}
}
