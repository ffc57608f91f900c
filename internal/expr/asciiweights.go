package expr

import (
	endian "encoding/binary"
	"slices"
	"sync"
	"unicode/utf8"

	"vitess.io/vitess/go/mysql/collations/colldata"
)

// asciiWeights has a collation's weight for each byte, or zero for one that is not ASCII or that the collation ignores.
type asciiWeights [256]uint16

// asciiWeightsOf has the usual collations in which no ASCII letters combine, and which have one level of weights.
var asciiWeightsOf = weighOnce(
	"utf8mb4_0900_ai_ci", "utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb3_general_ci", "utf8mb3_unicode_ci")

func weighOnce(collations ...string) map[string]func() *asciiWeights {
	all := map[string]func() *asciiWeights{}
	for _, name := range collations {
		all[name] = sync.OnceValue(func() *asciiWeights { return weighASCII(colldata.Lookup(knownCollations.LookupByName(name))) })
	}
	return all
}

func weighASCII(rules colldata.Collation) *asciiWeights {
	var w asciiWeights
	for b := range byte(utf8.RuneSelf) {
		if weight := rules.WeightString(nil, []byte{b}, 0); len(weight) == 2 {
			w[b] = endian.BigEndian.Uint16(weight)
		}
	}
	return &w
}

func (w *asciiWeights) covers(text []byte) bool {
	return w != nil && !slices.ContainsFunc(text, func(b byte) bool { return w[b] == 0 })
}

// append is ok only for a text that w covers.
func (w *asciiWeights) append(dst, text []byte) (_ []byte, ok bool) {
	if w == nil {
		return nil, false
	}
	for _, b := range text {
		if w[b] == 0 {
			return nil, false
		}
		dst = endian.BigEndian.AppendUint16(dst, w[b])
	}
	return dst, true
}

// index returns where a text first weighs the same as sought, or -1. w covers both.
func (w *asciiWeights) index(text, sought []byte) int {
	for at := 0; at+len(sought) <= len(text); at++ {
		same := 0
		for same < len(sought) && w[text[at+same]] == w[sought[same]] {
			same++
		}
		if same == len(sought) {
			return at
		}
	}
	return -1
}
