package rollup

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"slices"
	"strconv"

	"millrace/client"
	"millrace/internal/row"
)

// maxRead bounds the stored rows that one pass over a range reads.
const maxRead = 50_000_000

// span is the minutes from one up to another, in steps or with a step of 0 as a whole.
type span struct{ from, to, step Minute }

// cell is a group in a step. Either may be all.
type cell struct{ group, step int32 }

// amount is a part's value in a cell.
type amount struct {
	// known says that some row had a value. Otherwise a sum is NULL.
	known bool
	exact big.Int
	float float64
}

func (a *amount) add(other *amount) {
	a.known, a.float = a.known || other.known, a.float+other.float
	a.exact.Add(&a.exact, &other.exact)
}

// amounts lacks the cells that have no rows.
type amounts map[cell]*amount

func (m amounts) at(c cell) *amount {
	if m[c] == nil {
		m[c] = &amount{}
	}
	return m[c]
}

// tally is some parts rolled up: each group in each step, each group over all steps, and all together.
type tally struct {
	*Report
	// parts is indexed as the report's are.
	parts []amounts
}

// pass is one reading of a span.
type pass struct {
	*Report
	History
	span
	groups *grouping
	read   int
}

func (r *Report) tally(ctx context.Context, h History, parts []int, groups *grouping, over span) (t tally, err error) {
	t = tally{r, make([]amounts, len(r.Parts))}
	p := pass{Report: r, History: h, span: over, groups: groups}
	for i := 0; i < len(parts) && err == nil; i++ {
		if part := parts[i]; r.Parts[part].Kind == client.DistinctMeasure {
			t.parts[part], err = p.countValues(ctx, part)
		} else {
			t.parts[part], err = p.addUp(ctx, part)
		}
	}
	return t, err
}

// each visits what follows the dimensions in each of a part's rows that pass the filters.
func (p *pass) each(ctx context.Context, part int, visit func(c cell, values []byte) error) error {
	cursor := p.Sets[part].Cursor()
	var key []byte
	for minute := p.from; minute < p.to; minute++ {
		c := cell{step: all}
		if p.step > 0 {
			c.step = int32((minute.floor(p.step) - p.from.floor(p.step)) / p.step)
		}
		key = minute.AppendKey(key[:0])
		for cursor.Seek(key); cursor.Next(); p.read++ {
			rest := cursor.Item()[len(key):]
			dimensions := row.Prefix(rest, len(p.Dimensions))
			var err error
			if c.group, err = p.groups.of(dimensions); c.group != none {
				err = visit(c, rest[len(dimensions):])
			}
			if err != nil {
				return err
			}
		}
		if p.read > maxRead {
			return mistakef("the range has over %d million stored rows; shorten it, or ask for fewer distinct counts", maxRead/1_000_000)
		}
		if err := errors.Join(cursor.Err(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func isFloat(t row.Type) bool { return t.Kind == row.Double || t.Kind == row.Float }

func (p *pass) addUp(ctx context.Context, part int) (amounts, error) {
	found, float := amounts{}, isFloat(p.Parts[part].Values[0])
	var one amount
	err := p.each(ctx, part, func(c cell, values []byte) error {
		field, _ := row.Next(values)
		one.float, one.known = 0, field != nil
		switch one.exact.SetInt64(0); {
		case field == nil:
		case float:
			one.float = row.Float64(field)
		case row.IsInt64(field):
			one.exact.SetInt64(row.Int64(field))
		default:
			row.Big(&one.exact, field)
		}
		if found.at(c).add(&one); c.step != all {
			found.at(cell{c.group, all}).add(&one)
		}
		found.at(cell{all, all}).add(&one)
		return nil
	})
	return found, err
}

// countValues sorts by value, group and step, in bounded memory. Each value then counts once in each cell that has it.
func (p *pass) countValues(ctx context.Context, part int) (amounts, error) {
	types := p.Parts[part].Values
	keyOf, err := newKeyer(types...)
	if err != nil {
		return nil, err
	}
	fields := make([][]byte, len(types))
	var key []byte
	var place [8]byte
	err = p.each(ctx, part, func(c cell, values []byte) (err error) {
		if row.Split(fields, values); slices.ContainsFunc(fields, func(field []byte) bool { return field == nil }) {
			return nil
		}
		key, err = keyOf(key[:0], fields)
		binary.BigEndian.PutUint64(place[:], uint64(c.group)<<32|uint64(uint32(c.step)))
		p.Scratch.Add(key, place[:], 1)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, p.Scratch.Reset())
	}
	counts, lastGroup := map[cell]int64{}, int32(none)
	key = key[:0]
	err = p.Scratch.Drain(func(item []byte, _ int64) error {
		value, at := item[:len(item)-len(place)], binary.BigEndian.Uint64(item[len(item)-len(place):])
		c := cell{int32(at >> 32), int32(at)}
		if !bytes.Equal(value, key) {
			key, lastGroup = append(key[:0], value...), none
			counts[cell{all, all}]++
		}
		if c.group != lastGroup {
			counts[cell{c.group, all}]++
		}
		if lastGroup = c.group; c.step != all {
			counts[c]++
		}
		return nil
	})
	found := amounts{}
	for c, count := range counts {
		a := found.at(c)
		a.known = true
		a.exact.SetInt64(count)
	}
	return found, err
}

// number returns a part's value, or nil for NULL. A cell with no rows has 0.
func (t tally) number(part int, c cell) *big.Rat {
	a, p := t.parts[part][c], t.Parts[part]
	switch {
	case a == nil:
		return new(big.Rat)
	case !a.known:
		return nil
	case p.Kind != client.SumMeasure:
		return new(big.Rat).SetInt(&a.exact)
	case isFloat(p.Values[0]):
		return new(big.Rat).SetFloat64(a.float)
	}
	return new(big.Rat).SetFrac(&a.exact, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(p.Values[0].Scale)), nil))
}

// value returns a measure's, or nil for NULL.
func (t tally) value(m Measure, c cell) *big.Rat {
	value := t.number(m.Part, c)
	if m.Divisor < 0 || value == nil {
		return value
	}
	divisor := t.number(m.Divisor, c)
	if divisor == nil || divisor.Sign() == 0 {
		return nil
	}
	return value.Mul(value.Quo(value, divisor), m.Factor)
}

// spell gives a count or a decimal all its digits, and anything else those of the nearest double.
func (r *Report) spell(m Measure, value *big.Rat) *json.Number {
	switch part := r.Parts[m.Part]; {
	case value == nil:
		return nil
	case m.Divisor < 0 && part.Kind != client.SumMeasure:
		return new(json.Number(value.FloatString(0)))
	case m.Divisor < 0 && !isFloat(part.Values[0]):
		return new(json.Number(value.FloatString(part.Values[0].Scale)))
	}
	nearest, _ := value.Float64()
	if math.IsInf(nearest, 0) {
		return nil
	}
	if size := math.Abs(nearest); size != 0 && (size < 1e-9 || size >= 1e21) {
		return new(json.Number(strconv.FormatFloat(nearest, 'e', -1, 64)))
	}
	return new(json.Number(strconv.FormatFloat(nearest, 'f', -1, 64)))
}
