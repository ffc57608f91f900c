package topology

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// spliced replaces some text that lies within one line of a file.
type spliced struct {
	at        Pos
	was, with string
}

// ChangedLine is a line of a file before and after, without its end.
type ChangedLine struct {
	Number int    `json:"line"`
	Before string `json:"before"`
	After  string `json:"after"`
}

var linePattern = regexp.MustCompile(`[^\r\n]*(\r\n|\r|\n|$)`)

// splice edits a file that has been read without a mistake.
func splice(content []byte, splices []spliced, problems *Problems) (edited Renamed) {
	slices.SortFunc(splices, func(a, b spliced) int { return cmp.Or(a.at.Line-b.at.Line, a.at.Column-b.at.Column) })
	// An alias gives the edits of its anchor again.
	splices = slices.Compact(splices)
	text, _ := decodeText(content)
	var result strings.Builder
	for i, line := range linePattern.FindAllString(text, -1) {
		count := 0
		for count < len(splices) && splices[count].at.Line == i+1 {
			count++
		}
		after := spliceLine(line, splices[:count], problems)
		if result.WriteString(after); after != line {
			edited.Lines = append(edited.Lines, ChangedLine{i + 1, strings.TrimRight(line, "\r\n"), strings.TrimRight(after, "\r\n")})
		}
		splices = splices[count:]
	}
	edited.Content, _ = encodingOf(content).NewEncoder().Bytes([]byte(result.String())) // Valid text always encodes.
	return edited
}

func spliceLine(line string, splices []spliced, problems *Problems) string {
	var result strings.Builder
	c := newCursor(line)
	for _, s := range splices {
		for c.rest != "" && int(c.at.column) < s.at.Column {
			result.WriteRune(c.next().r)
		}
		if int(c.at.column) != s.at.Column || !strings.HasPrefix(c.rest, s.was) {
			problems.Add(s.at, "%s comes from a variable or an escape here; write it out, and rename again", s.was)
			continue
		}
		result.WriteString(s.with)
		for range s.was {
			c.next()
		}
	}
	return result.String() + c.rest
}

// encodingOf is what decodeText reads content as.
func encodingOf(content []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(content, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(content, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(content, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return unicode.UTF8
}
