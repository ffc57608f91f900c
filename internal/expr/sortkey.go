package expr

import (
	"bytes"
	endian "encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"millrace/internal/row"
)

// opSortKey has a letter in its option for each argument. State stores its bytes, so a change to
// their form rebuilds users' state.
const opSortKey = "sort key"

const (
	ascending  = 'a'
	descending = 'd'
)

// Ordering is one term of an ORDER BY.
type Ordering struct {
	Value      *Expr
	Descending bool
}

// SortKey gives bytes that order as the terms do, NULL being least. None is a prefix of another.
func SortKey(terms ...Ordering) *Expr {
	if len(terms) == 0 {
		return textLiteral(nil, binaryCollation)
	}
	values, directions := make([]*Expr, len(terms)), bytes.Repeat([]byte{ascending}, len(terms))
	for i, term := range terms {
		if values[i] = term.Value; term.Descending {
			directions[i] = descending
		}
	}
	return derived(opSortKey, string(directions), values...)
}

// CheckOrder refuses a value that SortKey would not order as MySQL does.
func CheckOrder(e *Expr) error {
	switch classOf(e) {
	case opaqueClass:
		return errors.New("a JSON or geometry value cannot be ordered; take its text with ->>, and CAST that if it is a number")
	case textClass:
		_, err := coerce([]*Expr{e}, true)
		return err
	}
	return nil
}

func buildSortKey(c *compiler, e *Expr) any {
	parts := each(e.args, c.sortPart)
	var key []byte
	return func(fields [][]byte) ([]byte, bool) {
		key = key[:0]
		for i, part := range parts {
			start := len(key)
			if key = part(key, fields); e.option[i] == descending {
				for at := start; at < len(key); at++ {
					key[at] = ^key[at]
				}
			}
		}
		return key, true
	}
}

// sortPart appends a zero byte for NULL, and otherwise bytes that do not start with one.
func (c *compiler) sortPart(e *Expr) appender {
	switch own := classOf(e); {
	case isLabelled(e):
		return appending(c.ordinal(e), func(dst []byte, v int64) []byte { return endian.BigEndian.AppendUint64(append(dst, 1), uint64(v)) })
	case own == realClass:
		return appending(c.real(e), func(dst []byte, v float64) []byte {
			return endian.BigEndian.AppendUint64(append(dst, 1), uint64(orderedBits(v))^1<<63)
		})
	case own == textClass || own == opaqueClass:
		coll := collationNamed(collationOf(e))
		if coll.rules == nil {
			coll = collationNamed(binaryCollation)
		}
		var weights []byte
		return appending(c.text(e), func(dst, text []byte) []byte {
			weights = coll.appendKey(weights[:0], text)
			return coll.appendOrdered(append(dst, 1), weights)
		})
	default:
		// An integer in the fewest bytes orders by its sign, then its length, then its bytes.
		return appending(c.field(e), func(dst, field []byte) []byte {
			if int8(field[0]) < 0 {
				return append(append(dst, byte(128-len(field))), field...)
			}
			return append(append(dst, byte(128+len(field))), field...)
		})
	}
}

// orderedBits rises with v.
func orderedBits(v float64) int64 {
	if v < 0 {
		return -int64(math.Float64bits(-v))
	}
	return int64(math.Float64bits(math.Abs(v)))
}

// appendOrdered appends a result of appendKey so that bytes.Compare agrees with compareKeys.
// A string ends in endless padding, so each pad says whether what follows the padding is less or greater.
func (c *collation) appendOrdered(dst, key []byte) []byte {
	const beforeLess, end, beforeGreater = 0, 1, 2
	pad := c.space
	if len(pad) == 0 {
		for zero := bytes.IndexByte(key, 0); zero >= 0; zero = bytes.IndexByte(key, 0) {
			dst, key = append(append(dst, key[:zero+1]...), beforeGreater), key[zero+1:]
		}
		return append(append(dst, key...), 0, end)
	}
	for len(key) > 0 {
		pads := 0
		for ; bytes.HasPrefix(key, pad); key = key[len(pad):] {
			pads++
		}
		unit := key[:min(len(pad), len(key))]
		for range pads {
			if dst = append(append(dst, pad...), beforeGreater); bytes.Compare(unit, pad) < 0 {
				dst[len(dst)-1] = beforeLess
			}
		}
		dst, key = append(dst, unit...), key[len(unit):]
	}
	return append(append(dst, pad...), end)
}

// opMeasure is an integer that never falls as its argument rises in its domain. Indexes store it.
const opMeasure = "measure"

func measure(d domain, e *Expr) *Expr {
	m := derived(opMeasure, "", e)
	m.domain = d
	return m
}

// Moment is a date's wall clock in a zone, as the integer of its row.Civil.
func Moment(e *Expr, zone *time.Location) *Expr {
	return measure(domain{class: civilClass}, e.inZone(zone))
}

func buildMeasure(c *compiler, e *Expr) any {
	switch arg := e.args[0]; e.domain.class {
	case civilClass:
		return mapped(c.comparedDate(arg), func(v row.Civil) int64 { return int64(v) })
	case durationClass:
		return mapped(c.duration(arg), func(v duration) int64 { return int64(v) })
	case textClass:
		coll := collationNamed(e.domain.collation)
		var ordered []byte
		return mapped(c.key(e.domain, arg), func(key []byte) int64 {
			ordered = append(coll.appendOrdered(ordered[:0], key), make([]byte, 8)...)
			return int64(endian.BigEndian.Uint64(ordered) ^ 1<<63)
		})
	case realClass:
		return mapped(c.real(arg), orderedBits)
	default:
		return mapped(mapped(c.decimal(arg), new(calculator).toReal), orderedBits)
	}
}

// Threshold is a comparison whose result, when Bound moves, changes only where Subject lies between
// its old and new values, or anywhere if one of those is NULL. Both are integers, and a NULL
// Subject's result never changes.
type Threshold struct {
	Subject, Bound *Expr
	// Whole says that the comparison is all of the expression. Expires says also that it is not TRUE
	// for a Subject below Bound, and that Bound never falls as its slots rise.
	Whole, Expires bool
}

// Thresholds returns the comparisons within e that have a moving slot in one operand alone. It is
// not ok if such a slot is read in any other way.
func (e *Expr) Thresholds(moving func(slot int) bool) (found []Threshold, ok bool) {
	return e.thresholds(moving, true)
}

func (e *Expr) thresholds(moving func(int) bool, outermost bool) (found []Threshold, ok bool) {
	if e.op == opColumn {
		return nil, !moving(e.slot)
	}
	if _, compares := mirrored[e.op]; compares && tolerance(e) == 0 || e.op == "between" {
		if t, fits := e.threshold(moving); fits {
			t.Whole, t.Expires = outermost, t.Expires && outermost
			return []Threshold{t}, true
		}
	}
	for _, arg := range e.args {
		more, ok := arg.thresholds(moving, false)
		if !ok {
			return nil, false
		}
		found = append(found, more...)
	}
	return found, true
}

func (e *Expr) threshold(moving func(int) bool) (t Threshold, ok bool) {
	at := -1
	for i, arg := range e.args {
		slots := arg.Slots()
		if !slices.ContainsFunc(slots, moving) {
			continue
		}
		if at >= 0 || slices.ContainsFunc(slots, func(slot int) bool { return !moving(slot) }) {
			return t, false
		}
		at = i
	}
	if at < 0 || at == 0 && e.op == "between" || e.domain.class == opaqueClass {
		return t, false
	}
	subject, op := e.args[0], e.op
	if at == 0 {
		subject, op = e.args[1], mirrored[op]
	}
	lower := op == ">" || op == ">=" || op == "=" || op == "between" && at == 1
	return Threshold{Subject: measure(e.domain, subject), Bound: measure(e.domain, e.args[at]), Expires: lower && e.args[at].Rises()}, true
}

// Rises reports whether e, which reads one date or number, surely never falls as that rises.
func (e *Expr) Rises() bool {
	if e.op == opColumn {
		return true
	}
	if len(e.args) == 0 || slices.ContainsFunc(e.args[1:], func(arg *Expr) bool { return arg.variable }) {
		return false
	}
	switch e.op {
	case "*":
		if factor, _ := constant(e.args[1], (*compiler).real); factor <= 0 {
			return false
		}
	case "date_add", "date_sub", "date", "as datetime", "unix_timestamp", "+", "-", opTumble:
	default:
		return false
	}
	return e.args[0].Rises()
}
