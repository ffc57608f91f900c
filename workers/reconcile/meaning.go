package reconcile

import (
	"bytes"
	"strconv"
	"time"

	"millrace/internal/jsontext"
	"millrace/internal/row"
)

// meaning is what the values of two columns are compared as. Later ones win where text meets them.
type meaning uint8

const (
	asText meaning = iota
	asJSON
	asDuration
	asMoment
	asExact
	asRounded
)

func meaningOf(kind row.Kind) meaning {
	switch kind {
	case row.Int, row.Year, row.Bit, row.Decimal:
		return asExact
	case row.Float, row.Double:
		return asRounded
	case row.Date, row.Datetime, row.Timestamp:
		return asMoment
	case row.Time:
		return asDuration
	case row.JSON:
		return asJSON
	}
	return asText
}

// speller writes one side's values of a column so that those which mean the same are the same bytes.
type speller struct {
	from    row.Type
	meaning meaning
	zone    *time.Location
	// coarse says that one of the two columns is a FLOAT of which only six digits were stored.
	coarse bool
	// spelled is the Column's.
	spelled bool
	text    []byte
}

func spellers(a, b Column, zones [2]*time.Location) (pair [2]speller) {
	shared := max(meaningOf(a.Type.Kind), meaningOf(b.Type.Kind))
	if a.Type.Kind == row.Timestamp && b.Type.Kind == row.Timestamp && !a.Spelled && !b.Spelled && zones[0].String() == zones[1].String() {
		// In UTC no hour repeats.
		zones = [2]*time.Location{time.UTC, time.UTC}
	}
	for side, column := range [...]Column{a, b} {
		column.Type.ZeroFill = 0
		pair[side] = speller{from: column.Type, meaning: shared, zone: zones[side], coarse: a.Coarse || b.Coarse, spelled: column.Spelled}
	}
	return pair
}

var (
	anyMoment   = row.Type{Kind: row.Datetime, Scale: 6}
	anyDuration = row.Type{Kind: row.Time, Scale: 6}
)

// spell returns nil only for NULL, and otherwise what is valid until its next call. A value that
// cannot have the meaning keeps its own text, which is then like none that can.
func (s *speller) spell(field []byte) []byte {
	if field == nil || s.meaning == asText {
		return field
	}
	own := meaningOf(s.from.Kind)
	switch s.text = row.Reuse(s.text); {
	case s.spelled:
		s.text = appendWidened(s.text, s.from.Kind, field)
	case own == asRounded:
		s.text = strconv.AppendFloat(s.text, row.Float64(field), 'f', -1, 64)
	case own == asMoment:
		at := row.Civil(row.Int64(field))
		if s.from.Kind == row.Timestamp {
			at = at.In(s.zone)
		}
		var packed [16]byte
		s.text = s.appendClock(s.text, &anyMoment, row.AppendInt(packed[:0], int64(at)))
		return s.text
	case own == asDuration && s.meaning == asExact:
		// An Iceberg sink stores a TIME as its microseconds.
		s.text = strconv.AppendInt(s.text, row.Int64(field), 10)
	case own == asDuration:
		s.text = trimFraction(row.AppendText(s.text, &anyDuration, field, s.zone))
		return s.text
	default:
		s.text = row.AppendText(s.text, &s.from, field, s.zone)
	}
	if spelled, ok := s.respell(s.text); ok {
		return spelled
	}
	if len(s.text) == 0 {
		return []byte{}
	}
	return s.text
}

// appendWidened gives a FLOAT's text the digits that it has as a double, which is how rows hold it.
func appendWidened(dst []byte, kind row.Kind, text []byte) []byte {
	if kind == row.Float {
		if v, err := strconv.ParseFloat(string(text), 32); err == nil {
			return strconv.AppendFloat(dst, v, 'f', -1, 64)
		}
	}
	return append(dst, text...)
}

func (s *speller) appendClock(dst []byte, t *row.Type, packed []byte) []byte {
	field, _ := row.Next(packed)
	return trimFraction(row.AppendText(dst, t, field, s.zone))
}

// respell reads text as the meaning, in the room behind it.
func (s *speller) respell(text []byte) (_ []byte, ok bool) {
	var err error
	switch s.meaning {
	case asExact, asRounded:
		s.text, ok = s.appendNumber(text, text)
	case asJSON:
		var longer []byte
		if longer, err = jsontext.Normalize(text, text); err == nil {
			s.text, ok = longer, true
		}
	default:
		t := &anyMoment
		if s.meaning == asDuration {
			t = &anyDuration
		}
		var packed []byte
		if packed, err = row.AppendParsed(nil, t, text, s.zone); err == nil {
			s.text, ok = s.appendClock(text, t, packed), true
		}
	}
	return s.text[len(text):], ok
}

const (
	// Decimals is how many of a float's are compared.
	Decimals = 4
	// A float is first rounded to noiseDecimals, so that 0.12345 goes one way however its last bits fell.
	noiseDecimals = 9
	coarseDigits  = 6
)

func (s *speller) appendNumber(dst, text []byte) (_ []byte, ok bool) {
	if s.coarse {
		if v, err := strconv.ParseFloat(string(text), 32); err == nil {
			text = strconv.AppendFloat(nil, v, 'e', coarseDigits-1, 64)
		}
	}
	var room [48]byte
	n, ok := parseNumber(room[:0], bytes.TrimSpace(text))
	if !ok {
		return dst, false
	}
	if s.meaning == asRounded {
		n = n.round(noiseDecimals).round(Decimals)
	}
	return n.append(dst), true
}

// trimFraction takes the zeros off a text that ends in a point and digits.
func trimFraction(text []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
}
