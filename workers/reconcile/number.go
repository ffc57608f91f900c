package reconcile

import (
	"bytes"
	"slices"
	"strconv"
)

// number is 0.digits times ten to the power of point. digits neither starts nor ends with a zero.
type number struct {
	negative bool
	digits   []byte
	point    int
}

// maxExponent is beyond any double's, and keeps a short text from being spelled in megabytes.
const maxExponent = 400

// parseNumber reads a decimal with any sign and exponent, or true or false, with its digits in room.
func parseNumber(room, text []byte) (n number, ok bool) {
	switch string(text) {
	case "true":
		return number{digits: append(room, '1'), point: 1}, true
	case "false":
		return n, true
	}
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		n.negative, text = text[0] == '-', text[1:]
	}
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.Atoi(string(text[at+1:]))
		if err != nil || exponent < -maxExponent || exponent > maxExponent {
			return n, false
		}
		n.point, text = exponent, text[:at]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	all := append(append(room, whole...), fraction...)
	if len(all) == 0 || slices.ContainsFunc(all, func(b byte) bool { return b-'0' > 9 }) {
		return n, false
	}
	n.digits = bytes.TrimLeft(all, "0")
	n.point += len(whole) - (len(all) - len(n.digits))
	n.digits = bytes.TrimRight(n.digits, "0")
	return n, true
}

// round goes half away from zero, and may alter n's digits.
func (n number) round(decimals int) number {
	kept := n.point + decimals
	switch {
	case kept >= len(n.digits):
	case kept < 0:
		n.digits = nil
	case n.digits[kept] < '5':
		n.digits = bytes.TrimRight(n.digits[:kept], "0")
	default:
		if head := bytes.TrimRight(n.digits[:kept], "9"); len(head) > 0 {
			head[len(head)-1]++
			n.digits = head
		} else {
			n.digits, n.point = append(n.digits[:0], '1'), n.point+1
		}
	}
	return n
}

// append writes no exponent, and no sign for zero.
func (n number) append(dst []byte) []byte {
	if len(n.digits) == 0 {
		return append(dst, '0')
	}
	if n.negative {
		dst = append(dst, '-')
	}
	for at := min(n.point-1, 0); at < max(n.point, len(n.digits)); at++ {
		if at == n.point {
			dst = append(dst, '.')
		}
		if at >= 0 && at < len(n.digits) {
			dst = append(dst, n.digits[at])
		} else {
			dst = append(dst, '0')
		}
	}
	return dst
}
