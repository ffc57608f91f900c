// Package row is the packed form that rows have everywhere between a source and a sink.
//
// A row is its fields one after another. A field is a uvarint, 0 for NULL and otherwise one
// more than the payload's length, followed by the payload. So rows are split, joined and
// compared without their types, and a row's leading fields are a prefix of its bytes.
// Each value of a type has exactly one encoding.
//
// Once split, a field is its payload, and nil is NULL.
package row

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
)

// AppendNull appends a NULL field.
func AppendNull(dst []byte) []byte { return append(dst, 0) }

// AppendBytes appends a field that is never NULL, even when payload is nil.
func AppendBytes(dst, payload []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(payload))+1), payload...)
}

// AppendField appends a field as Split returned it.
func AppendField(dst, field []byte) []byte {
	if field == nil {
		return AppendNull(dst)
	}
	return AppendBytes(dst, field)
}

// AppendInt appends a field that holds v.
func AppendInt(dst []byte, v int64) []byte {
	size := bits.Len64(uint64(v^(v>>63)))/8 + 1
	dst = binary.BigEndian.AppendUint64(append(dst, byte(size+1)), uint64(v)<<(64-8*size))
	return dst[:len(dst)-8+size]
}

// AppendUint appends a field that holds v.
func AppendUint(dst []byte, v uint64) []byte {
	if v <= math.MaxInt64 {
		return AppendInt(dst, int64(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, 10, 0), v)
}

// AppendBig appends a field that holds v.
func AppendBig(dst []byte, v *big.Int) []byte {
	if v.IsInt64() {
		return AppendInt(dst, v.Int64())
	}
	magnitude := v
	if v.Sign() < 0 {
		magnitude = new(big.Int).Not(v)
	}
	payload := magnitude.FillBytes(make([]byte, magnitude.BitLen()/8+1))
	if v.Sign() < 0 {
		for i := range payload {
			payload[i] = ^payload[i]
		}
	}
	return AppendBytes(dst, payload)
}

// AppendFloat appends a Float or Double field.
func AppendFloat(dst []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, 9), math.Float64bits(v))
}

// IsInt64 reports whether an integer field fits an int64.
func IsInt64(field []byte) bool { return len(field) <= 8 }

// Int64 reads an integer field. Of a wider one it gives the low 64 bits.
func Int64(field []byte) int64 {
	v := int64(int8(field[0]))
	for _, b := range field[1:] {
		v = v<<8 | int64(b)
	}
	return v
}

// Uint64 reads an unsigned integer field.
func Uint64(field []byte) uint64 { return uint64(Int64(field)) }

// Big reads an integer field of any width into dst, and returns dst.
func Big(dst *big.Int, field []byte) *big.Int {
	dst.SetBytes(field)
	if int8(field[0]) < 0 {
		dst.Sub(dst, new(big.Int).Lsh(big.NewInt(1), uint(8*len(field))))
	}
	return dst
}

// Float64 reads a Float or Double field.
func Float64(field []byte) float64 { return math.Float64frombits(binary.BigEndian.Uint64(field)) }

// Next returns the first field of packed and the bytes after it.
func Next(packed []byte) (field, rest []byte) {
	head, width := uint64(packed[0]), 1
	if head == 0 {
		return nil, packed[1:]
	}
	if head >= 0x80 {
		head, width = binary.Uvarint(packed)
	}
	end := width + int(head) - 1
	return packed[width:end:end], packed[end:]
}

// Split fills fields with the leading fields of packed. They share its memory.
func Split(fields [][]byte, packed []byte) {
	for i := range fields {
		fields[i], packed = Next(packed)
	}
}

// Prefix returns the bytes of the first n fields of packed.
func Prefix(packed []byte, n int) []byte {
	rest := packed
	for range n {
		_, rest = Next(rest)
	}
	return packed[:len(packed)-len(rest)]
}

// Reuse empties a buffer for the next row, or lets go of one that a huge row has swollen.
func Reuse(buffer []byte) []byte {
	if cap(buffer) > 2<<20 {
		return []byte{}
	}
	return buffer[:0]
}
