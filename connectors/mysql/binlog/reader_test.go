package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/row"
)

// dump is a list of events.
type dump struct {
	events [][]byte
	next   int
}

func (d *dump) Event() ([]byte, error) {
	if d.next == len(d.events) {
		return nil, io.EOF
	}
	d.next++
	return d.events[d.next-1], nil
}

func sampleFile(t testing.TB) []byte {
	file, err := os.ReadFile("testdata/sample.binlog")
	if err != nil {
		t.Fatal(err)
	}
	const magicSize = 4
	return file[magicSize:]
}

func splitEvents(file []byte) (events [][]byte) {
	for len(file) >= headerSize+checksumSize {
		size := min(max(int(binary.LittleEndian.Uint32(file[9:])), headerSize+checksumSize), len(file))
		events, file = append(events, bytes.Clone(file[:size])), file[size:]
	}
	return events
}

// seal gives an event the right size and checksum.
func seal(event []byte) []byte {
	end := len(event) - checksumSize
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	binary.LittleEndian.PutUint32(event[end:], crc32.ChecksumIEEE(event[:end]))
	return event
}

// ordersTransaction returns the events of the sample's five-row transaction.
func ordersTransaction(t testing.TB) [][]byte {
	events := splitEvents(sampleFile(t))
	first := slices.IndexFunc(events, func(event []byte) bool { return event[4] == tableMapEvent }) - 2
	return events[first : first+13]
}

func watchAll(string, string) int { return 0 }

// readAll returns copies of the steps that matter, and the error that ended them.
func readAll(reader *Reader) (steps []Step, err error) {
	defer reader.Close()
	for {
		step, err := reader.Next()
		if err != nil {
			return steps, err
		}
		if step.Kind != Other {
			steps = append(steps, *step)
			steps[len(steps)-1].Images = bytes.Clone(step.Images)
		}
	}
}

func kindsOf(steps []Step) (kinds []Kind) {
	for _, step := range steps {
		kinds = append(kinds, step.Kind)
	}
	return kinds
}

func TestStepsOfTheSample(t *testing.T) {
	steps, err := readAll(NewReader(&dump{events: splitEvents(sampleFile(t))}, Point{}, watchAll))
	want := []Kind{
		Begin, Statement, Commit, Begin, Insert, Insert, Insert, Update, Delete, Commit, Begin, Statement, Commit,
		Begin, Insert, Commit, Begin, Insert, Commit, Begin, Prepare, Begin, CommitPrepared, Commit,
	}
	if got := kindsOf(steps); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v, want %v", got, err, want)
	}
	tagged := steps[13]
	if gtid := tagged.GTID; gtid.Tag != "nightly" || gtid.Number != 300 || gtid.Server[0] != 0xaa || gtid.Server[15] != 0xee {
		t.Errorf("the tagged GTID is %+v", gtid)
	}
	if tagged.Committed <= steps[10].Committed || tagged.Committed >= steps[16].Committed {
		t.Errorf("the tagged transaction's time, %d, is not between its neighbours'", tagged.Committed)
	}
	if query := steps[1].Query; query.Database != "shop" || !query.UTF8 || !slices.Equal(query.Accessed, []string{"shop"}) {
		t.Errorf("the first statement is %+v", query)
	}
	if prepared, committed := steps[20].Name, steps[22].Name; prepared == "" || prepared != committed {
		t.Errorf("%q was prepared, and %q committed", prepared, committed)
	}
}

// Since 11.4, MariaDB gives only a transaction's first and last events their positions.
func TestEventsWithoutPositions(t *testing.T) {
	const start = 1000
	events, end := append(ordersTransaction(t), ordersTransaction(t)...), uint32(start)
	for _, event := range events {
		end += uint32(len(event))
		if binary.LittleEndian.PutUint32(event[13:], end); event[4] == tableMapEvent || rowsKinds[event[4]] != Other {
			binary.LittleEndian.PutUint32(event[13:], 0)
		}
		seal(event)
	}
	for from, want := range map[uint32]int{start: 14, (start + end) / 2: 7} {
		reader := NewReader(&dump{events: events}, Point{Offset: uint64(from)}, watchAll)
		reader.At.Offset = start
		if steps, err := readAll(reader); !errors.Is(err, io.EOF) || len(steps) != want || reader.At.Offset != uint64(end) {
			t.Errorf("from %d: got %d steps up to %s and %v, want %d", from, len(steps), reader.At, err, want)
		}
	}
}

func TestOffsetsPassFourGiB(t *testing.T) {
	const start, step = 1<<32 - 5000, 1000
	events := append(ordersTransaction(t), ordersTransaction(t)...)
	for i, event := range events {
		// One event ends exactly on the boundary.
		binary.LittleEndian.PutUint32(event[13:], uint32(start+uint64(i+1)*step))
		seal(event)
	}
	for from, want := range map[uint64]int{start: 14, start + 13*step: 7} {
		reader := NewReader(&dump{events: events}, Point{Offset: from}, watchAll)
		reader.At.Offset = start
		steps, err := readAll(reader)
		if !errors.Is(err, io.EOF) || len(steps) != want || reader.At.Offset != start+26*step {
			t.Errorf("from %d: got %d steps up to %s and %v, want %d", from, len(steps), reader.At, err, want)
		}
	}
}

func TestUnreadableLogs(t *testing.T) {
	event := func(kind byte, body string) []byte {
		header := make([]byte, headerSize)
		header[4], header[13] = kind, 1
		return seal(append(header, body+"\x00\x00\x00\x00"...))
	}
	orders, damaged := ordersTransaction(t), ordersTransaction(t)
	damaged[3][headerSize+20] ^= 1
	for want, events := range map[string][][]byte{
		"checksum":         damaged,
		"cache overflowed": {event(incidentEvent, "\x01\x00\x10cache overflowed")},
		"unknown type 99":  {event(99, "")},
		"no end":           {orders[0], orders[1], orders[0]},
		"no beginning":     {orders[12]},
		"names no table":   {orders[0], orders[1], orders[3]},
	} {
		if _, err := readAll(NewReader(&dump{events: events}, Point{}, watchAll)); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// everyColumn guesses a type for each column from its layout.
func everyColumn(table *TableMap) (columns []Column) {
	for i, l := range table.columns {
		for kind := row.Int; kind <= row.Geometry; kind++ {
			t := row.Type{Kind: kind, Size: l.size, Precision: l.precision, Scale: l.scale, Labels: []string{"new", "paid"}}
			if l.holds(&t) && (kind != row.Text || i%2 == 0) {
				columns = append(columns, Column{Index: i, Type: t})
				break
			}
		}
	}
	return columns
}

// rowReader decodes every column of every row.
type rowReader struct {
	table   *TableMap
	decoder *Decoder
	cells   [][]byte
	packed  []byte
}

func (r *rowReader) read(table *TableMap, images []byte, yield func(packed []byte)) (err error) {
	if r.table != table {
		r.table, r.cells = table, make([][]byte, table.Width())
		if r.decoder, err = NewDecoder(table, everyColumn(table)); err != nil {
			return err
		}
	}
	for len(images) > 0 {
		if images, err = table.Split(r.cells, images, Extent{}); err != nil {
			return err
		}
		if r.packed, err = r.decoder.Append(r.packed[:0], r.cells); err != nil {
			return err
		}
		yield(r.packed)
	}
	return nil
}

func TestDecodeOrders(t *testing.T) {
	steps, _ := readAll(NewReader(&dump{events: ordersTransaction(t)}, Point{}, watchAll))
	var rows rowReader
	var got []string
	err := rows.read(steps[4].Table, steps[4].Images, func(packed []byte) {
		for _, column := range rows.decoder.columns {
			var field []byte
			field, packed = row.Next(packed)
			got = append(got, string(row.AppendText(nil, &column.Type, field, time.UTC)))
		}
	})
	const want = "1|7|12.50|2024-01-31 08:00:00|first|new|1|7|12.50|2024-01-31 08:00:00|first|paid"
	if err != nil || strings.Join(got, "|") != want {
		t.Errorf("got %q, %v", got, err)
	}
}

// replayOrders returns a function that reads and decodes the five-row transaction once more.
func replayOrders(t testing.TB) func() {
	events := &dump{events: ordersTransaction(t)}
	reader := NewReader(events, Point{}, watchAll)
	var rows rowReader
	return func() {
		for events.next = 0; events.next < len(events.events); {
			step, err := reader.Next()
			if err == nil && step.Kind >= Insert && step.Kind <= Delete {
				err = rows.read(step.Table, step.Images, func([]byte) {})
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestTransactionsAllocateNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(10, replayOrders(t)); allocations != 0 {
		t.Errorf("a transaction allocates %v times", allocations)
	}
}

func BenchmarkFiveRowTransaction(b *testing.B) {
	replay := replayOrders(b)
	b.ReportAllocs()
	for b.Loop() {
		replay()
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(sampleFile(f))
	f.Add(bytes.Join(ordersTransaction(f), nil))
	f.Fuzz(func(_ *testing.T, file []byte) {
		events := splitEvents(file)
		for _, event := range events {
			seal(event)
		}
		_, _ = readAll(NewReader(&dump{events: events}, Point{}, watchAll))
	})
}

func sampleRows(f *testing.F) []Step {
	steps, _ := readAll(NewReader(&dump{events: splitEvents(sampleFile(f))}, Point{}, watchAll))
	return slices.DeleteFunc(steps, func(step Step) bool { return step.Kind < Insert || step.Kind > Delete })
}

func FuzzRows(f *testing.F) {
	for _, step := range sampleRows(f) {
		_, columns := cutName(step.Table.description)
		_, columns = cutName(columns)
		f.Add(columns, step.Images)
	}
	f.Fuzz(func(t *testing.T, columns, images []byte) {
		table := new(TableMap)
		if table.readColumns(columns) != nil {
			return
		}
		_ = new(rowReader).read(table, images, func(packed []byte) {
			if len(row.Prefix(packed, table.Width())) != len(packed) {
				t.Errorf("%q is not a row of %d fields", packed, table.Width())
			}
		})
	})
}

func FuzzJSON(f *testing.F) {
	const kindsRow, jsonColumn = 5, 14
	step := sampleRows(f)[kindsRow]
	cells := make([][]byte, step.Table.Width())
	if _, err := step.Table.Split(cells, step.Images, step.After); err != nil {
		f.Fatal(err)
	}
	f.Add(cells[jsonColumn])
	f.Fuzz(func(_ *testing.T, document []byte) { _, _ = AppendJSON(nil, document, false) })
}
