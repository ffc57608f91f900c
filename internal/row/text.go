package row

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"time"
)

// AppendText appends a field that is not NULL as the mysql client prints it in a session
// whose time zone is zone. A Bit is printed as its number.
func AppendText(dst []byte, t *Type, field []byte, zone *time.Location) []byte {
	start := len(dst)
	switch t.Kind {
	case Int, Bit, Decimal:
		dst = appendScaled(dst, field, t.Scale)
	case Year:
		return appendDigits(dst, int(Int64(field)), 4)
	case Float, Double:
		dst = appendReal(dst, t, Float64(field))
	case Date:
		return appendDate(dst, Civil(Int64(field)))
	case Datetime:
		return appendDatetime(dst, Civil(Int64(field)), t.Scale)
	case Timestamp:
		return appendDatetime(dst, Civil(Int64(field)).In(zone), t.Scale)
	case Time:
		return appendDuration(dst, Int64(field), t.Scale)
	default:
		return append(dst, field...)
	}
	return padZeros(dst, start, t.ZeroFill)
}

// padZeros widens dst[start:] to width with leading zeros.
func padZeros(dst []byte, start, width int) []byte {
	for len(dst)-start < width {
		dst = slices.Insert(dst, start, '0')
	}
	return dst
}

func appendScaled(dst, field []byte, scale int) []byte {
	start := len(dst)
	if IsInt64(field) {
		dst = strconv.AppendInt(dst, Int64(field), 10)
	} else {
		dst = Big(new(big.Int), field).Append(dst, 10)
	}
	if scale == 0 {
		return dst
	}
	if dst[start] == '-' {
		start++
	}
	dst = append(padZeros(dst, start, scale+1), 0)
	point := len(dst) - scale - 1
	copy(dst[point+1:], dst[point:])
	dst[point] = '.'
	return dst
}

func appendReal(dst []byte, t *Type, v float64) []byte {
	if t.Scale < FreeScale {
		return appendFixed(dst, v, t.Scale)
	}
	var scratch [32]byte
	if t.Kind == Float {
		// MySQL shows six significant digits of a FLOAT.
		v, _ = strconv.ParseFloat(string(strconv.AppendFloat(scratch[:0], v, 'e', 5, 64)), 64)
	}
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], v, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	if exponent >= -15 && (exponent < 15 || len(fraction) > exponent) {
		return strconv.AppendFloat(dst, v, 'f', -1, 64)
	}
	return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
}

// appendFixed writes zeros in place of the digits that a double does not hold.
func appendFixed(dst []byte, v float64, scale int) []byte {
	start := len(dst)
	dst = strconv.AppendFloat(dst, v, 'f', -1, 64)
	_, fraction, hasPoint := bytes.Cut(dst[start:], []byte("."))
	if len(fraction) > scale {
		return strconv.AppendFloat(dst[:start], v, 'f', scale, 64)
	}
	if !hasPoint && scale > 0 {
		dst = append(dst, '.')
	}
	for range scale - len(fraction) {
		dst = append(dst, '0')
	}
	return dst
}

func appendDigits(dst []byte, v, width int) []byte {
	dst = append(dst, '0', '0', '0', '0', '0', '0')[:len(dst)+width]
	for i, left := len(dst)-1, uint32(v); left > 0; i, left = i-1, left/10 {
		dst[i] = byte('0' + left%10)
	}
	return dst
}

// appendPair appends a separator and two digits.
func appendPair(dst []byte, separator byte, v int) []byte {
	return append(dst, separator, '0'+uint8(v)/10, '0'+uint8(v)%10)
}

func appendDate(dst []byte, c Civil) []byte {
	year, month, day := c.Date()
	return appendPair(appendPair(appendDigits(dst, year, 4), '-', month), '-', day)
}

func appendDatetime(dst []byte, c Civil, scale int) []byte {
	hour, minute, second, micro := c.Clock()
	return appendClock(append(appendDate(dst, c), ' '), hour, minute, second, micro, scale)
}

func appendDuration(dst []byte, micros int64, scale int) []byte {
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	seconds := int(micros / 1e6)
	return appendClock(dst, seconds/3600, seconds/60%60, seconds%60, int(micros%1e6), scale)
}

func appendClock(dst []byte, hour, minute, second, micro, scale int) []byte {
	if hour >= 100 {
		dst = strconv.AppendInt(dst, int64(hour/100), 10)
	}
	dst = appendPair(appendPair(append(dst, '0'+uint8(hour%100/10), '0'+uint8(hour%10)), ':', minute), ':', second)
	if scale == 0 {
		return dst
	}
	dst = appendDigits(append(dst, '.'), micro, 6)
	return dst[:len(dst)-6+scale]
}
