package accesslog

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/client"
)

// The fields of a plain record. Only the first two are needed.
const (
	timeField = iota
	pathField
	readerField
	operationField
	fieldCount
)

// fieldNames are in lower case, without spaces, hyphens and underscores. Earlier ones go first.
var fieldNames = [fieldCount][]string{
	timeField:      {"time", "timestamp", "@timestamp", "eventtime", "datetime", "at", "ts", "date"},
	pathField:      {"path", "filepath", "file", "location", "uri", "url", "src"},
	readerField:    {"reader", "user", "username", "requester", "principal", "account"},
	operationField: {"operation", "op", "action", "cmd", "method"},
}

// notReads are the operations that are known to be none. Any other counts, since a doubt must keep a table.
var notReads = []string{"write", "put", "putobject", "create", "append", "delete", "deleteobject", "rename", "list", "liststatus", "head", "headobject", "stat", "getfileinfo"}

var separators = strings.NewReplacer(" ", "", "_", "", "-", "")

func simple(name string) string { return separators.Replace(strings.ToLower(strings.TrimSpace(name))) }

// placesOf finds each field among some names, or gives -1.
func placesOf(names []string) (places [fieldCount]int) {
	for field, spellings := range fieldNames {
		places[field] = -1
		for i := 0; i < len(spellings) && places[field] < 0; i++ {
			places[field] = slices.IndexFunc(names, func(name string) bool { return simple(name) == spellings[i] })
		}
	}
	return places
}

func plainRecord(values []string, places [fieldCount]int, zone *time.Location) (r Record, err error) {
	value := func(field int) string {
		if at := places[field]; at >= 0 && at < len(values) {
			return strings.TrimSpace(values[at])
		}
		return ""
	}
	if value(timeField) == "" || value(pathField) == "" {
		return r, errors.New("it needs a time and a path")
	}
	r.Path, r.Reader = value(pathField), cmp.Or(value(readerField), "someone")
	r.IsRead = r.Reader != "millrace" && r.Reader != client.Upkeep && !slices.Contains(notReads, simple(value(operationField)))
	r.At, err = ParseTime(value(timeField), zone)
	return r, err
}

func readJSON(line string, zone *time.Location) (Record, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return Record{}, fmt.Errorf("it is not a JSON object on one line: %w", err)
	}
	var names, values []string
	for name, raw := range object {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		names, values = append(names, name), append(values, text)
	}
	return plainRecord(values, placesOf(names), zone)
}

// tableUnder returns the format of the CSV that a line is the header of, or the first of whose times, paths and readers it has.
func tableUnder(first string) format {
	for _, delimiter := range ",;\t|" {
		header, err := split(first, delimiter)
		if err != nil || len(header) < 2 {
			continue
		}
		places := placesOf(header)
		if _, err := ParseTime(strings.TrimSpace(header[0]), time.UTC); err == nil && len(header) == 3 && strings.Contains(header[1], "/") {
			places, header = [fieldCount]int{0, 1, 2, -1}, nil
		} else if places[timeField] < 0 || places[pathField] < 0 {
			continue
		}
		width := max(len(header), 3)
		return func(line string, zone *time.Location) (Record, error) {
			values, err := split(line, delimiter)
			switch {
			case err != nil:
				return Record{}, errors.New("a quote in it is not closed, or not doubled")
			case slices.Equal(values, header):
				return Record{}, errNoRecord
			case len(values) > width && strings.Join(values[width:], "") != "":
				return Record{}, fmt.Errorf("it has %d fields, and the first line %d; quote a value that holds %q", len(values), width, delimiter)
			}
			return plainRecord(values, places, zone)
		}
	}
	return nil
}

func split(line string, delimiter rune) ([]string, error) {
	if !strings.Contains(line, `"`) {
		return strings.Split(line, string(delimiter)), nil
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma, reader.TrimLeadingSpace = delimiter, delimiter != '\t'
	return reader.Read()
}
