// Package accesslog reads logs of who has opened which file: S3's server access logs, HDFS's audit logs, and CSV
// or JSON Lines of time, path and reader.
package accesslog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLineBytes = 1 << 20
	// maxTitleLines may stand above a CSV header.
	maxTitleLines = 20
)

// Record is one access.
type Record struct {
	At           time.Time
	Path, Reader string
	// IsRead says that it got a file's content, and was not millrace's upkeep.
	IsRead bool
}

// BadLine is one that cannot be read. Reading can go on after it.
type BadLine struct {
	Line   int
	Reason string
}

func (e *BadLine) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// format reads one line. It gives errNoRecord for one that stands for no access.
type format func(line string, zone *time.Location) (Record, error)

var (
	errNoRecord = errors.New("no record")
	errNoFormat = errors.New("it is not an S3 access log, an HDFS audit log, JSON Lines, or CSV with a header that has time, path and reader")
)

// Read yields a log's records. Times without a zone are in the given one, and none may be after latest.
// Any error but a *BadLine is the last.
func Read(input io.Reader, zone *time.Location, latest time.Time) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		lines, err := linesOf(input)
		if err != nil {
			yield(Record{}, err)
			return
		}
		var parse format
		number, titles := 0, 0
		for lines.Scan() {
			number++
			// Files that were joined may each have had a byte order mark.
			line := strings.Trim(lines.Text(), " \uFEFF")
			if strings.Trim(line, " \t,;|\"") == "" {
				continue
			}
			if parse == nil {
				if parse = formatOf(line); parse == nil {
					if titles++; titles > maxTitleLines {
						break
					}
					continue
				}
			}
			record, err := parse(line, zone)
			if err == nil && record.At.After(latest) {
				err = fmt.Errorf("its time, %s, is in the future", record.At.Format(time.RFC3339))
			}
			if errors.Is(err, errNoRecord) {
				continue
			} else if err != nil {
				err = &BadLine{number, err.Error()}
			}
			if !yield(record, err) {
				return
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(Record{}, fmt.Errorf("line %d is longer than %d MiB; give each record a line of its own", number+1, maxLineBytes>>20))
		case err != nil:
			yield(Record{}, fmt.Errorf("it breaks off after line %d: %w", number, err))
		case parse == nil && titles > 0:
			yield(Record{}, errNoFormat)
		}
	}
}

func linesOf(input io.Reader) (*bufio.Scanner, error) {
	buffered := bufio.NewReader(input)
	if input = buffered; startsWith(buffered, "\x1f\x8b") {
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("its gzip is damaged: %w", err)
		}
		input = unpacked
	}
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(splitLines)
	return lines, nil
}

func startsWith(input *bufio.Reader, mark string) bool {
	start, _ := input.Peek(len(mark)) // A failure is met again by the next read.
	return string(start) == mark
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEnd bool) (advance int, line []byte, _ error) {
	at := bytes.IndexAny(data, "\r\n")
	switch {
	case at < 0 && atEnd && len(data) > 0:
		return len(data), data, nil
	case at < 0, data[at] == '\r' && at+1 == len(data) && !atEnd:
		return 0, nil, nil
	case bytes.HasPrefix(data[at:], []byte("\r\n")):
		return at + 2, data[:at], nil
	}
	return at + 1, data[:at], nil
}

// formatOf returns nil for a line that starts no log.
func formatOf(line string) format {
	switch {
	case strings.HasPrefix(line, "{"):
		return readJSON
	case s3Line.MatchString(line):
		return readS3
	case hdfsLine.MatchString(line):
		return readHDFS
	}
	return tableUnder(line)
}
