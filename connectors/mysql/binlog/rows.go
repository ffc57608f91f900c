package binlog

import (
	"encoding/binary"
	"math/bits"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors/mysql/wire"
)

// Extent is what one side's images have. The zero Extent is whole rows.
type Extent struct {
	// columns has a bit for each column that is there.
	columns []byte
	// differences says that a JSON value may be only what changed in it.
	differences bool
}

// Whole reports whether the images have every value.
func (e Extent) Whole() bool { return e.columns == nil && !e.differences }

// Flags of a rows event. Since 9.6 MySQL logs what foreign keys do, and says so.
const statementEnd, noForeignKeyChecks, loggedCascades = 1, 2, 16

var rowsKinds = [256]Kind{
	writeRowsEvent: Insert, writeRowsEventV1: Insert, mariaCompressedWriteEvent: Insert,
	updateRowsEvent: Update, updateRowsEventV1: Update, mariaCompressedUpdateEvent: Update, partialUpdateEvent: Update,
	deleteRowsEvent: Delete, deleteRowsEventV1: Delete, mariaCompressedDeleteEvent: Delete,
	omittedRowsEvent: Omitted,
}

func (r *Reader) readRows(kind byte, body []byte) (err error) {
	if len(body) < tableIDSize+4 || !r.Open {
		return corrupt("rows event")
	}
	table, flags, body := r.tables[tableID(body)], body[tableIDSize], body[tableIDSize+2:]
	if flags&statementEnd != 0 && len(r.tables) > maxTableMaps {
		clear(r.tables)
	}
	if table == nil {
		return corrupt("rows event, which names no table")
	}
	if table.Watched < 0 {
		return nil
	}
	step := &r.step
	if step.Kind, step.Table, step.NoCascades = rowsKinds[kind], table, flags&(noForeignKeyChecks|loggedCascades) != 0; step.Kind == Omitted {
		return nil
	}
	if kind >= writeRowsEvent && kind <= partialUpdateEvent {
		body = body[min(int(binary.LittleEndian.Uint16(body)), len(body)):]
	}
	count, body, ok := wire.LengthEncoded(body)
	if !ok || count != uint64(len(table.columns)) {
		return corrupt("rows event")
	}
	if step.Before, step.After = (Extent{}), (Extent{}); step.Kind != Insert {
		step.Before, body = table.readExtent(body)
	}
	if step.Kind != Delete {
		step.After, body = table.readExtent(body)
	}
	if body == nil {
		return corrupt("rows event")
	}
	if step.Images, step.After.differences = body, kind == partialUpdateEvent; kind >= mariaCompressedWriteEvent {
		step.Images, err = inflate(body)
	}
	return err
}

// readExtent returns no rest if there are too few bytes.
func (t *TableMap) readExtent(body []byte) (extent Extent, rest []byte) {
	size := (len(t.columns) + 7) / 8
	if len(body) < size {
		return extent, nil
	}
	if t.count(body[:size]) < len(t.columns) {
		extent.columns = body[:size]
	}
	return extent, body[size:]
}

// count leaves out the bits that pad a bitmap of the columns.
func (t *TableMap) count(bitmap []byte) (count int) {
	for i, b := range bitmap {
		count += bits.OnesCount8(b & byte(1<<min(len(t.columns)-8*i, 8)-1))
	}
	return count
}

func isSet(bitmap []byte, bit int) bool { return bitmap[bit>>3]>>(bit&7)&1 != 0 }

// These stand for values that an image lacks, and are told by their address.
var leftOut, patched = []byte{0}, []byte{0}

func isLeftOut(cell []byte) bool { return len(cell) == 1 && &cell[0] == &leftOut[0] }

func isUnknown(cell []byte) bool { return isLeftOut(cell) || len(cell) == 1 && &cell[0] == &patched[0] }

// Complete gives an image after an update the values that it leaves out, since those did not change.
func Complete(after, before [][]byte) {
	for i, cell := range after {
		if isLeftOut(cell) {
			after[i] = before[i]
		}
	}
}

// Split cuts the first image off images. It fills cells, which must be Width long, with each
// column's stored bytes, or nil for NULL. Unless the extent is Whole, see Decoder.Known.
func (t *TableMap) Split(cells [][]byte, images []byte, extent Extent) (rest []byte, err error) {
	var differing []byte
	if extent.differences {
		if differing, images, err = t.readDifferences(images); err != nil {
			return nil, err
		}
	}
	present := len(t.columns)
	if extent.columns != nil {
		present = t.count(extent.columns)
	}
	at, bit := (present+7)/8, -1
	if len(images) < at || at == 0 {
		return nil, corrupt("row")
	}
	for i := range t.columns {
		if extent.columns != nil && !isSet(extent.columns, i) {
			cells[i] = leftOut
			continue
		}
		if bit++; isSet(images, bit) {
			cells[i] = nil
			continue
		}
		column := &t.columns[i]
		size := column.size
		if column.prefix > 0 {
			if at += column.prefix; at > len(images) {
				return nil, corrupt("row")
			}
			size = int(wire.LittleEndian(images[at-column.prefix : at]))
		}
		if size > len(images)-at {
			return nil, corrupt("row")
		}
		cells[i] = images[at : at+size]
		at += size
	}
	if differing != nil {
		for bit, i := range t.jsonColumns() {
			if isSet(differing, bit) && len(cells[i]) == 0 {
				cells[i] = leftOut
			} else if isSet(differing, bit) {
				cells[i] = patched
			}
		}
	}
	return images[at:], nil
}

// readDifferences cuts off a bitmap of the JSON columns that the image has only differences of, if there is one.
func (t *TableMap) readDifferences(images []byte) (differing, rest []byte, err error) {
	options, rest, ok := wire.LengthEncoded(images)
	size := (len(t.jsonColumns()) + 7) / 8
	switch {
	case ok && options == 0:
		return nil, rest, nil
	case !ok || len(rest) < size:
		return nil, nil, corrupt("row")
	}
	return rest[:size], rest[size:], nil
}

func (t *TableMap) jsonColumns() (columns []int) {
	for i, column := range t.columns {
		if column.kind == mysql.MYSQL_TYPE_JSON {
			columns = append(columns, i)
		}
	}
	return columns
}
