package kafka

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"millrace/connectors/kafka/avrojson"
	"millrace/internal/jsonscan"
	"millrace/internal/row"
)

// converter turns JSON values into typed fields, by the habits of a format.
type converter struct {
	format   Format
	decimals string
	zone     *time.Location

	unescaped, decoded, spelled []byte
}

// unavailable is what Debezium sends for a large value that its database did not log.
const unavailable = "__debezium_unavailable_value"

// appendValue appends a value that is not null.
func (c *converter) appendValue(dst []byte, t *row.Type, value jsonscan.Value, e encoding) ([]byte, error) {
	if v, ok := smallInteger(value.Raw); ok && t.Kind == row.Int && (t.Size == 8 || v>>(8*t.Size-1) == 0) {
		return row.AppendInt(dst, v), nil
	}
	text, err := value.TextIn(&c.unescaped)
	if err != nil {
		return nil, err
	}
	if c.format == Debezium && string(text) == unavailable {
		return nil, errors.New("the connector did not have the value; have the database log whole rows")
	}
	if e.meaning == unstated {
		if e, err = c.presume(t, value, text); err != nil {
			return nil, err
		}
	}
	switch {
	case c.format == Canal && (t.Kind == row.Enum || t.Kind == row.Set):
		text = c.fromOrdinal(t, text)
	case !value.IsString():
		if t.Kind == row.Decimal && value.IsObject() {
			text, err = c.variableDecimal(text)
		}
	case e.meaning == base64Bytes, e.meaning == base64Decimal, e.meaning == base64Bits:
		text, err = c.fromBase64(text, e)
	case t.Kind == row.JSON && e.meaning != jsonText:
		text = value.Raw
	case t.Kind == row.Bytes && c.format == Canal:
		text, err = c.fromLatin1(text)
	}
	if err != nil {
		return nil, err
	}
	return c.appendText(dst, t, text, e)
}

// smallInteger reads the commonest value of all: up to 18 digits, and nothing else.
func smallInteger(text []byte) (v int64, ok bool) {
	for _, b := range text {
		if b-'0' > 9 {
			return 0, false
		}
		v = v*10 + int64(b-'0')
	}
	return v, len(text) <= 18
}

// appendText appends what text spells. Producers send empty text for a number or a time that they lack.
func (c *converter) appendText(dst []byte, t *row.Type, text []byte, e encoding) ([]byte, error) {
	switch t.Kind {
	case row.Text, row.Enum, row.Set, row.Bytes, row.Geometry:
	case row.Date, row.Datetime, row.Timestamp, row.Time:
		if n, ok := parseCount(text); ok {
			return c.appendCount(dst, t, n, e)
		}
		fallthrough
	default:
		if len(text) == 0 {
			return row.AppendNull(dst), nil
		}
	}
	return row.AppendParsed(dst, t, text, c.zone)
}

// presume gives the encoding that the format uses for a type, where no schema says.
func (c *converter) presume(t *row.Type, value jsonscan.Value, text []byte) (e encoding, err error) {
	switch {
	case t.Kind == row.JSON && (c.format == Debezium || c.format == Canal):
		e.meaning = jsonText
	case c.format == Canal:
	case t.Kind == row.Bytes, t.Kind == row.Geometry:
		e.meaning = base64Bytes
	case c.format != Debezium:
	case t.Kind == row.Bit:
		e.meaning = base64Bits
	case t.Kind == row.Date:
		e = encoding{meaning: sinceLocalEpoch, unit: day}
	case t.Kind == row.Time:
		e = encoding{meaning: duration, unit: time.Microsecond}
	case isInstant(*t):
		// A count beyond the year 9999 comes from a column that is finer than it was declared.
		const lastMillisecond = 253402300799999
		e = encoding{meaning: sinceLocalEpoch, unit: time.Millisecond}
		if n, _ := parseCount(text); t.Scale > 3 || n.whole > lastMillisecond {
			e.unit = time.Microsecond
		}
	case t.Kind == row.Decimal && value.IsString():
		return c.presumeDecimal(t, text)
	}
	return e, nil
}

// presumeDecimal tells Debezium's "precise" mode from its "string" mode.
func (c *converter) presumeDecimal(t *row.Type, text []byte) (encoding, error) {
	packed := encoding{meaning: base64Decimal, scale: t.Scale}
	switch {
	case c.decimals == DecimalsBase64:
		return packed, nil
	case c.decimals == DecimalsString, len(text) == 0, len(text)%4 != 0, bytes.ContainsAny(text, ".-"):
		return encoding{}, nil
	case len(bytes.Trim(text, "0123456789")) > 0:
		return packed, nil
	}
	return encoding{}, fmt.Errorf("%.40q can be a number or base64; set the table's decimals to string or to base64, as the connector writes them", text)
}

func (c *converter) fromBase64(text []byte, e encoding) (_ []byte, err error) {
	if c.decoded, err = base64.StdEncoding.AppendDecode(c.decoded[:0], text); err != nil {
		return nil, fmt.Errorf("%.40q is not base64, in which JSON carries bytes", text)
	}
	switch e.meaning {
	case base64Decimal:
		return c.spellDecimal(c.decoded, e.scale)
	case base64Bits:
		var word [8]byte
		if copy(word[:], c.decoded) < len(c.decoded) {
			return nil, fmt.Errorf("%.40q has more than 64 bits", text)
		}
		c.spelled = strconv.AppendUint(c.spelled[:0], binary.LittleEndian.Uint64(word[:]), 10)
		return c.spelled, nil
	}
	return c.decoded, nil
}

func (c *converter) spellDecimal(unscaled []byte, scale int) (_ []byte, err error) {
	var ok bool
	if c.spelled, ok = avrojson.AppendDecimal(c.spelled[:0], unscaled, scale); !ok {
		return nil, fmt.Errorf("%d bytes are not a decimal of scale %d", len(unscaled), scale)
	}
	return c.spelled, nil
}

// variableDecimal reads Debezium's form for a number whose column has no scale.
func (c *converter) variableDecimal(object []byte) ([]byte, error) {
	var decimal struct {
		Scale int
		Value []byte
	}
	if json.Unmarshal(object, &decimal) != nil || decimal.Value == nil {
		return nil, fmt.Errorf("%.40q is not a number", object)
	}
	return c.spellDecimal(decimal.Value, decimal.Scale)
}

// fromOrdinal gives the labels that Canal's number stands for: an enum's place, or a set's bits.
func (c *converter) fromOrdinal(t *row.Type, text []byte) []byte {
	n, err := strconv.ParseUint(string(text), 10, 64)
	switch {
	case err != nil, t.Kind == row.Enum && n-1 >= uint64(len(t.Labels)), t.Kind == row.Set && n>>len(t.Labels) != 0:
		return text
	case t.Kind == row.Enum:
		return append(c.spelled[:0], t.Labels[n-1]...)
	}
	c.spelled = c.spelled[:0]
	for i, label := range t.Labels {
		if n>>i&1 != 0 {
			c.spelled = append(append(c.spelled, ','), label...)
		}
	}
	return bytes.TrimPrefix(c.spelled, []byte(","))
}

// fromLatin1 undoes Canal's writing of each byte as one character.
func (c *converter) fromLatin1(text []byte) ([]byte, error) {
	c.decoded = c.decoded[:0]
	for _, character := range string(text) {
		if character > 0xff {
			return nil, fmt.Errorf("%.40q is not bytes as Canal writes them; declare the column as text", text)
		}
		c.decoded = append(c.decoded, byte(character))
	}
	return c.decoded, nil
}
