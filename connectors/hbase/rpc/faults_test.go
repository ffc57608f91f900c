//go:build servers

package rpc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"go.uber.org/goleak"

	"millrace/internal/testenv"
)

const (
	testTable = "rows"
	testRows  = 3500
	lease     = time.Second
)

// tamperedLink shows a test each reply, and breaks if told to lose one.
type tamperedLink struct {
	hrpc.RegionClient
	lose func(hrpc.Call, hrpc.RPCResult) bool
}

func (l tamperedLink) QueueRPC(sent hrpc.Call) {
	forwarded := *sent.(*call)
	forwarded.result = make(chan hrpc.RPCResult, 1)
	l.RegionClient.QueueRPC(&forwarded)
	select {
	case result := <-forwarded.result:
		if l.lose(sent, result) {
			l.Close()
			result = hrpc.RPCResult{Error: region.ErrClientClosed}
		}
		sent.(*call).cells = forwarded.cells
		sent.ResultChan() <- result
	case <-sent.Context().Done():
	}
}

type trial struct {
	*testing.T
	*Client
	hbase *testenv.HBase
}

func newTrial(t *testing.T, hbase *testenv.HBase) trial {
	client := NewClient([]string{hbase.ZooKeeper}, "/hbase", time.Minute)
	t.Cleanup(client.Close)
	return trial{t, client, hbase}
}

// tamper must come before the client's first call.
func (t trial) tamper(lose func(hrpc.Call, hrpc.RPCResult) bool) {
	direct := t.newLink
	t.newLink = func(s server) hrpc.RegionClient { return tamperedLink{direct(s), lose} }
}

func keyOf(i int) []byte { return fmt.Appendf(nil, "row%05d", i) }

func putOf(key []byte, size int) *Operation {
	value := make([]byte, size)
	return &Operation{Key: key, Size: 2 * size, Mutations: []*pb.MutationProto{{
		MutateType: pb.MutationProto_PUT.Enum(),
		ColumnValue: []*pb.MutationProto_ColumnValue{{Family: []byte("d"), QualifierValue: []*pb.MutationProto_ColumnValue_QualifierValue{
			{Qualifier: []byte("a"), Value: value}, {Qualifier: []byte("b"), Value: value},
		}}},
	}}}
}

func (t trial) run(ctx context.Context, operations ...*Operation) (err error) {
	t.Client.Run(ctx, testTable, operations)
	for _, o := range operations {
		err = errors.Join(err, o.Err)
	}
	return err
}

func (t trial) read(ctx context.Context) error {
	get := &Operation{Key: keyOf(1), Get: new(pb.Get)}
	if err := t.run(ctx, get); err != nil {
		return err
	}
	if len(get.Row.Cells) != 2 {
		t.Fatalf("the row has %d cells", len(get.Row.Cells))
	}
	return nil
}

// scanAll wants every row once, whole and in order. It calls between after the first batch.
func (t trial) scanAll(between func()) {
	t.Helper()
	seen := 0
	for rows, err := range t.Scan(t.Context(), testTable, new(pb.Scan)) {
		if err != nil {
			t.Fatalf("after %d rows: %v", seen, err)
		}
		for _, row := range rows {
			if string(row.Key) != string(keyOf(seen)) || len(row.Cells) != 2 {
				t.Fatalf("row %d is %s, with %d cells", seen, row.Key, len(row.Cells))
			}
			seen++
		}
		if between != nil {
			between()
			between = nil
		}
	}
	if seen != testRows {
		t.Fatalf("the scan ended after %d rows of %d", seen, testRows)
	}
}

func TestFaults(t *testing.T) {
	hbase := testenv.StartHBase(t, fmt.Sprint("hbase.client.scanner.timeout.period=", lease.Milliseconds()), "hbase.server.thread.wakefrequency=100")
	hbase.CreateTable(t, testTable, "d")
	var puts []*Operation
	for i := range testRows {
		puts = append(puts, putOf(keyOf(i), 10))
	}
	// This row takes two replies.
	puts[1500] = putOf(keyOf(1500), batchBytes)
	if err := newTrial(t, hbase).run(t.Context(), puts...); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		name string
		test func(trial)
	}{
		{"a scan loses a reply", scanLosesAReply},
		{"a read is repeated and a write is not", readsAloneAreRepeated},
		{"a scanner's lease expires", leaseExpires},
		{"the server freezes", serverFreezes},
		{"the server dies under a scan", serverDies},
	} {
		t.Run(step.name, func(t *testing.T) { step.test(newTrial(t, hbase)) })
	}
}

func scanLosesAReply(t trial) {
	var untilLoss atomic.Int64
	t.tamper(func(sent hrpc.Call, _ hrpc.RPCResult) bool { return sent.Name() == "Scan" && untilLoss.Add(-1) == 0 })
	t.scanAll(nil)
	for nth := range int64(5) {
		untilLoss.Store(nth + 1)
		if t.scanAll(nil); untilLoss.Load() > 0 {
			t.Fatalf("the scan had no reply %d", nth+1)
		}
	}
}

func readsAloneAreRepeated(t trial) {
	var loseNext atomic.Bool
	t.tamper(func(hrpc.Call, hrpc.RPCResult) bool { return loseNext.Swap(false) })
	for _, lose := range []bool{false, true} {
		loseNext.Store(lose)
		if err := t.read(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	loseNext.Store(true)
	if err := t.run(t.Context(), putOf(keyOf(1), 10)); !errors.Is(err, errLost) {
		t.Fatalf("a write whose reply was lost gave %v", err)
	}
	if err := t.run(t.Context(), putOf(keyOf(1), 10)); err != nil {
		t.Fatal(err)
	}
}

// Asking after a lease would renew it, so the pause grows until the server says that one expired. Hazard 48.
func leaseExpires(t trial) {
	var expired atomic.Bool
	t.tamper(func(_ hrpc.Call, result hrpc.RPCResult) bool {
		if result.Error != nil && strings.Contains(result.Error.Error(), "UnknownScannerException") {
			expired.Store(true)
		}
		return false
	})
	pause := lease
	testenv.Eventually(t, "a lease to expire", func() bool {
		pause += lease / 2
		t.scanAll(func() { time.Sleep(pause) })
		return expired.Load()
	})
}

func (t trial) wantFailure(what string, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := try(ctx); err == nil || errors.Is(err, ErrNoTable) {
		t.Fatalf("%s gave %v while the server was away", what, err)
	}
}

func (t trial) wantFailures() {
	t.Helper()
	// It is more than a socket's buffers hold.
	t.wantFailure("a write", func(ctx context.Context) error { return t.run(ctx, putOf(keyOf(1500), 8<<20)) })
	t.wantFailure("a read", t.read)
	t.wantFailure("a scan", func(ctx context.Context) error {
		for _, err := range t.Scan(ctx, testTable, new(pb.Scan)) {
			return err
		}
		return nil
	})
}

func serverFreezes(t trial) {
	before := goleak.IgnoreCurrent()
	closed := newTrial(t.T, t.hbase)
	if err := closed.read(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.hbase.Pause(t)
	defer t.hbase.Resume(t)
	closed.wantFailures()
	t.wantFailures()
	closed.Close()
	if err := closed.read(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("a closed client gave %v", err)
	}
	testenv.Eventually(t, "the goroutines of a closed client to end", func() bool { return goleak.Find(before) == nil })
	t.hbase.Resume(t)
	t.scanAll(nil)
}

func serverDies(t trial) {
	t.scanAll(func() {
		t.hbase.Kill()
		t.wantFailures()
		t.hbase.Start(t)
	})
	if err := t.run(t.Context(), putOf(keyOf(1), 10)); err != nil {
		t.Fatal(err)
	}
}
