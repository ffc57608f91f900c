package expr

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestASCIIWeightsAgreeWithTheirCollations(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	text := func(most int) (s []byte) {
		for range r.IntN(most + 1) {
			s = append(s, []string{"a", "A", "b", "l", "L", "s", "&", " ", "\t", "\x00", "\x01", "é", "·"}[r.IntN(1+r.IntN(13))]...)
		}
		return s
	}
	for name := range asciiWeightsOf {
		fast, slow := collationNamed(name), collationNamed(name)
		if slow.ascii = nil; !fast.ascii.covers([]byte("Plain text, 100%")) {
			t.Errorf("%s has no weights for plain text", name)
		}
		weigh := func(s []byte) {
			if got, want := fast.appendWeights([]byte{1}, s), slow.appendWeights([]byte{1}, s); !bytes.Equal(got, want) {
				t.Fatalf("%s weighs %q as %x, want %x", name, s, got, want)
			}
		}
		for pair := range 1 << 14 {
			weigh([]byte{byte(pair >> 7), byte(pair & 127)})
		}
		quick, thorough := finder{collation: fast, units: !rawBytes}, finder{collation: slow, units: !rawBytes}
		for range 5000 {
			within, sought, from := text(12), text(3), r.IntN(5)
			weigh(within)
			got, _ := quick.locate(within, sought, from)
			if want, _ := thorough.locate(within, sought, from); got != want {
				t.Fatalf("%s finds %q in %q from %d at %d, want %d", name, sought, within, from, got, want)
			}
		}
	}
}
