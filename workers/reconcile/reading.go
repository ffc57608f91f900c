package reconcile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"

	"millrace/client"
	"millrace/internal/row"
	"millrace/internal/state"
)

// sum counts rows and adds their hashes, modulo 2^128. Unlike an XOR it tells two copies of a row from none.
type sum struct {
	count     int64
	high, low uint64
}

func sumOf(spelled []byte, copies int64) sum {
	hash := sha256.Sum256(spelled)
	high, low := binary.BigEndian.Uint64(hash[:]), binary.BigEndian.Uint64(hash[8:])
	carry, product := bits.Mul64(low, uint64(copies))
	return sum{copies, high*uint64(copies) + carry, product}
}

func (s sum) plus(other sum) sum {
	low, carry := bits.Add64(s.low, other.low, 0)
	return sum{s.count + other.count, s.high + other.high + carry, low}
}

func (s sum) minus(other sum) sum {
	low, borrow := bits.Sub64(s.low, other.low, 0)
	return sum{s.count - other.count, s.high - other.high - borrow, low}
}

func (s sum) total() *client.Total {
	return &client.Total{Rows: s.count, Checksum: fmt.Sprintf("%016x%016x", s.high, s.low)}
}

// bundle is the rows that one side has under a key.
type bundle struct {
	sum
	// sample is one of them: one that the other side lacks, if there is such.
	sample []byte
	odd    bool
}

// reader reads both sides into one sorted list, of each row's key, its values and its side.
type reader struct {
	pairing
	sides   [2]Side
	scratch *state.Scratch
}

func (r *reader) add(ctx context.Context, side int) error {
	var key, head, rest []byte
	spelled := make([][]byte, len(r.names))
	return r.sides[side].Read(ctx, r.places[side], func(fields [][]byte, weight int64) error {
		key, rest = row.Reuse(key), row.Reuse(rest)
		for i, field := range fields {
			spelled[i] = r.spellers[i][side].spell(field)
			rest = row.AppendField(rest, spelled[i])
		}
		for _, i := range r.key {
			key = row.AppendField(key, spelled[i])
		}
		head, rest = row.AppendBytes(row.Reuse(head), key), append(rest, byte(side))
		r.scratch.Add(head, rest, weight)
		return ctx.Err()
	})
}

// read visits every key of either side, in bounded memory however many rows one has. What it passes is valid only during the visit.
func (r *reader) read(ctx context.Context, visit func(key []byte, rows [2]bundle)) (totals [2]sum, _ error) {
	for side := range r.sides {
		if err := r.add(ctx, side); err != nil {
			return totals, fmt.Errorf("%s: %w", r.sides[side].Name, err)
		}
	}
	var key, current []byte
	var rows [2]bundle
	var copies [2]int64
	endRow := func() {
		for side := range rows {
			b, odd := &rows[side], copies[side] > copies[1-side]
			if copies[side] > 0 && (b.count == 0 || odd && !b.odd) {
				b.sample, b.odd = append(row.Reuse(b.sample), current...), odd
			}
			if copies[side] > 0 {
				b.sum = b.plus(sumOf(current, copies[side]))
			}
		}
		copies = [2]int64{}
	}
	endKey := func() {
		if rows[0].count+rows[1].count > 0 {
			visit(key, rows)
		}
		for side := range rows {
			totals[side], rows[side].sum = totals[side].plus(rows[side].sum), sum{}
		}
	}
	err := r.scratch.Drain(func(item []byte, weight int64) error {
		itemKey, rest := row.Next(item)
		spelled, side := rest[:len(rest)-1], rest[len(rest)-1]
		if len(r.key) == 0 {
			itemKey = spelled
		}
		if !bytes.Equal(spelled, current) {
			endRow()
			current = append(row.Reuse(current), spelled...)
		}
		if !bytes.Equal(itemKey, key) {
			endKey()
			key = append(row.Reuse(key), itemKey...)
		}
		if copies[side] += weight; weight < 0 {
			return fmt.Errorf("%s has lost a row that it never had", r.sides[side].Name)
		}
		return ctx.Err()
	})
	endRow()
	endKey()
	return totals, err
}
