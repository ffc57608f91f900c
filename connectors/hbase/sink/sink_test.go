//go:build servers

package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/connectors/connectortest"
	"millrace/connectors/hbase"
	"millrace/internal/row"
	"millrace/internal/testenv"
	"millrace/internal/wide"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// place is a table that does not exist yet, and is dropped with the test.
type place struct {
	*testing.T
	server *testenv.HBase
	config Config
}

func newPlace(t *testing.T) *place {
	server := testenv.SharedHBase(t)
	cluster := hbase.Open(hbase.Config{ZooKeeper: []string{server.ZooKeeper}, Timeout: time.Minute})
	p := &place{t, server, Config{Cluster: cluster, Table: server.TableName(), Family: "d"}}
	t.Cleanup(func() {
		p.must(errors.Join(cluster.Table(&wide.Table{Stored: p.config.Table}).Drop(context.Background()), cluster.Close()))
	})
	return p
}

func (p *place) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *place) open(layout connectors.Layout) *Sink {
	s, err := Open(p.config, layout)
	p.must(err)
	return s
}

func (p *place) claimed(layout connectors.Layout, fence connectors.Fence, want connectors.Cursor) *Sink {
	p.Helper()
	s := p.open(layout)
	got, err := s.Claim(p.Context(), fence)
	p.must(err)
	if !got.Same(want) {
		p.Fatalf("Claim gave %+v, want %+v", got, want)
	}
	return s
}

func (p *place) wantRows(want map[string]testenv.HBaseCells) {
	p.Helper()
	if diff := cmp.Diff(want, p.server.Rows(p, p.config.Table)); diff != "" {
		p.Fatalf("the rows (-want +got):\n%s", diff)
	}
}

func TestContract(t *testing.T) {
	connectortest.Sink(t, connectortest.Subject{Single: true, NewStore: func(t *testing.T) connectortest.Store {
		p := newPlace(t)
		return connectortest.Store{
			Open: func(layout connectors.Layout) connectors.Sink { return p.open(layout) },
			Steward: func() (connectors.Steward, string) {
				return Steward{hbase.Open(hbase.Config{ZooKeeper: []string{p.server.ZooKeeper}, Timeout: time.Minute})}, p.config.Table
			},
			Plant: func(connectors.Layout) {
				p.server.CreateTable(t, p.config.Table, "d")
				p.server.Put(t, p.config.Table, "theirs", testenv.HBaseCells{"d:name": "planted"})
			},
		}
	}})
}

// layoutOf is keyed by an id, and has a text column of each name.
func layoutOf(names ...string) connectors.Layout {
	layout := connectors.Layout{Owner: "shop/items", Columns: []row.Column{{Name: "id", Type: integer}}, Key: []int{0}, Zone: time.UTC}
	for _, name := range names {
		layout.Columns = append(layout.Columns, row.Column{Name: name, Type: text})
	}
	return layout
}

func at(epoch uint64) connectors.Cursor { return connectors.Cursor{Epoch: epoch} }

func (p *place) record(s *Sink, fields ...[]byte) connectors.Record {
	key, keyErr := s.codec.AppendKey(nil, fields)
	value, err := s.codec.AppendValue(nil, fields)
	p.must(errors.Join(keyErr, err))
	return connectors.Record{Key: key, Value: value, Weight: 1}
}

func (p *place) apply(s *Sink, from, to uint64, records ...connectors.Record) error {
	return s.Apply(p.Context(), func(yield func(connectors.Chunk, error) bool) { yield(records, nil) }, at(from), at(to))
}

func TestWhatOtherClientsSee(t *testing.T) {
	p := newPlace(t)
	p.config.Encoding = wide.Java
	const one, null = "\x00\x00\x00\x01", "\xffescaped:%N"
	id, word := []byte{1}, []byte("word")
	s := p.claimed(layoutOf("name", "city"), 1, at(0))
	p.must(p.apply(s, 0, 1, p.record(s, id, word, []byte{}), p.record(s, nil, nil, nil)))
	p.wantRows(map[string]testenv.HBaseCells{one: {"d:id": one, "d:name": "word", "d:city": ""}, null: {"d:_": ""}})
	p.must(p.apply(s, 1, 2, p.record(s, id, nil, word), p.record(s, nil, word, nil)))
	p.wantRows(map[string]testenv.HBaseCells{one: {"d:id": one, "d:city": "word"}, null: {"d:name": "word"}})

	// The view loses a column, whose cells a resync must see and remove.
	s = p.claimed(layoutOf("name"), 2, at(2))
	narrow := p.record(s, id, nil)
	for chunk, err := range s.Scan(t.Context(), [][]byte{narrow.Key}) {
		p.must(err)
		if shown := s.codec.ShowValue(chunk[0].Value); shown["city"] != `"word"` || shown["id"] != "1" {
			t.Errorf("Scan shows %q", shown)
		}
	}
	p.must(errors.Join(p.apply(s, 2, 0), p.apply(s, 0, 3, narrow)))
	p.wantRows(map[string]testenv.HBaseCells{one: {"d:id": one}, null: {"d:name": "word"}})

	err := p.apply(s, 3, 4, p.record(s, id, bytes.Repeat(word, 3<<20)))
	if _, rejected := errors.AsType[*connectors.RejectedError](err); !rejected || connectors.IsRetry(err) || !strings.HasPrefix(err.Error(), "row 1: ") {
		t.Errorf("a cell of 12 MB gave %v", err)
	}

	p.server.DropTable(t, p.config.Table)
	if cursor, err := s.Cursor(t.Context()); err != nil || !cursor.Same(at(0)) {
		t.Errorf("a dropped table has the cursor %+v and %v", cursor, err)
	}
	p.claimed(layoutOf("name"), 2, at(0))
	p.wantRows(map[string]testenv.HBaseCells{})
}

func TestAFencedWriterStopsAtItsNextBatch(t *testing.T) {
	p := newPlace(t)
	old := p.claimed(layoutOf(), 1, at(0))
	err := old.Apply(t.Context(), func(yield func(connectors.Chunk, error) bool) {
		for i := 0; yield(connectors.Chunk{{Key: fmt.Append(nil, i), Weight: 1}}, nil); i++ {
			if i == batchRecords {
				p.claimed(layoutOf(), 2, at(0))
			}
		}
	}, at(0), at(1))
	if fenced, ok := errors.AsType[*connectors.FencedError](err); !ok || fenced.By != 2 {
		t.Fatalf("got %v, want a FencedError", err)
	}
	if rows := len(p.server.Rows(t, p.config.Table)); rows != batchRecords {
		t.Errorf("it wrote %d rows, want only the %d from before", rows, batchRecords)
	}
	p.claimed(layoutOf(), 2, at(0))
}

func TestRecordFormat(t *testing.T) {
	p := newPlace(t)
	stored, err := os.ReadFile("testdata/record-v1.json")
	p.must(err)
	s := p.claimed(layoutOf(), 1, at(0))
	p.must(s.ledger.Put(t.Context(), recordName, stored))
	got, err := s.Claim(t.Context(), 18446744073709551614)
	p.must(err)
	want := connectors.Cursor{
		History: "h", Epoch: 7, Plan: "p", Positions: map[string]connectors.Position{"shop": "at"},
		Through: time.Date(2024, 1, 31, 8, 0, 0, 0, time.UTC),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the cursor (-want +got):\n%s", diff)
	}

	p.must(s.ledger.Put(t.Context(), recordName, bytes.Replace(stored, []byte(`"version":1`), []byte(`"version":2`), 1)))
	if err := s.Check(t.Context()); !errors.As(err, new(*connectors.SetupError)) {
		t.Errorf("version 2 gave %v", err)
	}
}
