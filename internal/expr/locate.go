package expr

import (
	"bytes"
	"unicode/utf8"
)

// locator is LOCATE or INSTR, given where its text and the sought string are among the arguments.
func locator(textAt, soughtAt int, params []class) operator {
	return operator{
		params: params, optional: len(params) - 2,
		infer: func(e *Expr) error {
			own, err := coerce(e.args[textAt:textAt+1], false)
			if err != nil {
				return err
			}
			e.Type, e.domain = intType(10, false), domain{textClass, own.collation}
			e.coercibility, e.ascii = own.coercibility, own.ascii
			if err := checkCollation(own.collation); err != nil {
				return err
			}
			return checkRecoding(e.args[soughtAt], own.collation)
		},
		build: func(c *compiler, e *Expr) any {
			name := e.domain.collation
			f := &finder{collation: collationNamed(name), units: units(name != binaryCollation)}
			return ternary(c.text(e.args[textAt]), c.textIn(e.args[soughtAt], name), c.optionalCount(e, 2, 1), f.locate)
		},
	}
}

type finder struct {
	collation    *collation
	units        units
	want, window []byte
}

// locate follows MySQL in comparing the sought string with runs of just as many stored bytes.
func (f *finder) locate(text, sought []byte, from int) (int64, bool) {
	if from < 1 || from-1 > f.units.count(text) {
		return 0, true
	}
	start := f.units.offset(text, from-1)
	if len(sought) == 0 && isUTF8(f.collation.name) {
		// MySQL forgets to turn this position back from bytes into characters.
		return int64(start + 1), true
	}
	text = text[start:]
	if ascii := f.collation.ascii; ascii.covers(sought) && ascii.covers(text) {
		if at := ascii.index(text, sought); at >= 0 {
			return int64(from + at), true
		}
		return 0, true
	}
	f.want = f.collation.appendWeights(f.want[:0], sought)
	stored := units(f.collation.name != binaryCollation && !isUTF8(f.collation.name))
	size := stored.count(sought)
	for position := from; ; position++ {
		window := text[:stored.offset(text, size)]
		if stored.count(window) < size {
			return 0, true
		}
		f.window = f.collation.appendWeights(f.window[:0], window)
		if bytes.Equal(f.window, f.want) && (f.collation.isUCA() || f.units == rawBytes || utf8.Valid(window)) {
			return int64(position), true
		}
		text = text[f.units.width(text):]
	}
}
