package topology

import "unicode/utf8"

// NewText returns a string that is not from a topology's file, as the whole of a file of that name.
func NewText(file, value string) Text {
	t := Text{Value: value, Pos: Pos{file, 1, 1}, places: make([]place, len(value))}
	at := place{line: 1}
	for i := range len(value) {
		if utf8.RuneStart(value[i]) {
			at.column++
		}
		if t.places[i] = at; value[i] == '\n' {
			at = place{line: at.line + 1}
		}
	}
	return t
}
