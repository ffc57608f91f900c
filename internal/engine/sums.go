package engine

import (
	"errors"
	"math"
	"math/big"

	"millrace/internal/row"
)

func intOrZero(field []byte) int64 {
	if field == nil {
		return 0
	}
	return row.Int64(field)
}

type count struct {
	presence bool
	n        int64
}

func (c *count) load(_, memo []byte) { c.n = intOrZero(memo) }

func (c *count) add(_ [][]byte, weight int64) error {
	c.n += weight
	return nil
}

func (c *count) save(results, memos []byte) ([]byte, []byte, error) {
	switch {
	case !c.presence:
		results = row.AppendInt(results, c.n)
	case c.n > 0:
		results = row.AppendInt(results, 1)
	default:
		results = row.AppendNull(results)
	}
	return results, row.AppendInt(memos, c.n), nil
}

type total struct{ count }

func (t *total) add(args [][]byte, weight int64) error {
	t.n += row.Int64(args[0]) * weight
	return nil
}

// sum's total is small + wide, so that most additions need no big number.
type sum struct {
	n, small          int64
	wide, term, times big.Int
}

func (s *sum) load(result, memo []byte) {
	s.n, s.small = 0, 0
	s.wide.SetInt64(0)
	if result != nil {
		s.include(result, 1)
		s.n = row.Int64(memo)
	}
}

func (s *sum) add(args [][]byte, weight int64) error {
	s.n += weight
	s.include(args[0], weight)
	return nil
}

func (s *sum) include(field []byte, weight int64) {
	// Under these bounds neither the product nor the total overflows.
	const valueBytes, weightLimit, totalLimit = 6, 1 << 14, 1 << 62
	if len(field) <= valueBytes && max(weight, -weight) < weightLimit && max(s.small, -s.small) < totalLimit {
		s.small += row.Int64(field) * weight
		return
	}
	s.wide.Add(&s.wide, s.term.Mul(row.Big(&s.term, field), s.times.SetInt64(weight)))
}

func (s *sum) save(results, memos []byte) ([]byte, []byte, error) {
	switch {
	case s.n == 0:
		results = row.AppendNull(results)
	case s.wide.Sign() == 0:
		results = row.AppendInt(results, s.small)
	default:
		results = row.AppendBig(results, s.wide.Add(&s.wide, s.term.SetInt64(s.small)))
	}
	return results, row.AppendInt(memos, s.n), nil
}

// floatSum holds its total exactly, as mantissa × 2^exponent. A rounded one would depend on the
// order of the changes, and would drift as rows came and went.
type floatSum struct {
	n, exponent           int64
	mantissa, term, times big.Int
	memo                  []byte
}

func (s *floatSum) load(_, memo []byte) {
	s.n, s.exponent = 0, 0
	s.mantissa.SetInt64(0)
	if memo != nil {
		var fields [3][]byte
		row.Split(fields[:], memo)
		s.n, s.exponent = row.Int64(fields[0]), row.Int64(fields[1])
		row.Big(&s.mantissa, fields[2])
	}
}

func (s *floatSum) add(args [][]byte, weight int64) error {
	const bits = 53
	s.n += weight
	fraction, power := math.Frexp(row.Float64(args[0]))
	s.term.Mul(s.term.SetInt64(int64(fraction*(1<<bits))), s.times.SetInt64(weight))
	if exponent := int64(power - bits); exponent < s.exponent {
		s.mantissa.Lsh(&s.mantissa, uint(s.exponent-exponent))
		s.exponent = exponent
	} else {
		s.term.Lsh(&s.term, uint(exponent-s.exponent))
	}
	s.mantissa.Add(&s.mantissa, &s.term)
	return nil
}

func (s *floatSum) save(results, memos []byte) ([]byte, []byte, error) {
	if s.n == 0 {
		return row.AppendNull(results), row.AppendNull(memos), nil
	}
	zeros := s.mantissa.TrailingZeroBits()
	if s.exponent += int64(zeros); s.mantissa.Rsh(&s.mantissa, zeros).Sign() == 0 {
		s.exponent = 0
	}
	exact := new(big.Float).SetInt(&s.mantissa)
	total, _ := exact.SetMantExp(exact, int(s.exponent)).Float64()
	if math.IsInf(total, 0) {
		return nil, nil, errors.New("a SUM is out of range for a DOUBLE; filter out the rows with the largest values")
	}
	s.memo = row.AppendBig(row.AppendInt(row.AppendInt(s.memo[:0], s.n), s.exponent), &s.mantissa)
	return row.AppendFloat(results, total), row.AppendBytes(memos, s.memo), nil
}
