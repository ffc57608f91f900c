package resources

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"millrace/client"
)

// row is one of a file's, by the names that it spells.
type row struct {
	line   int
	values map[string]any
}

// ReadFile reads resources from CSV with a header, JSON Lines or a JSON array. Its error has a line for each mistake.
func ReadFile(kind client.Kind, file string, text []byte) (all []client.Resource, _ error) {
	if !kind.Pushed {
		return nil, errFound(kind.Name)
	}
	read := csvRows
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		read = jsonRows
	}
	rows, err := read(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var mistakes []error
	reported := map[string]bool{}
	for _, one := range rows {
		r, err := one.resource()
		if all = append(all, r); err == nil {
			_, err = entryOf(kind, r)
		}
		// A wrong header is one mistake, and not one for each row.
		if err != nil && !reported[err.Error()] && len(mistakes) < shownMistakes {
			reported[err.Error()], mistakes = true, append(mistakes, fmt.Errorf("%s:%d: %w", file, one.line, err))
		}
	}
	return all, errors.Join(mistakes...)
}

// plainName reads "Last Seen" as last_seen.
func plainName(name string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), "_")
}

func (r row) resource() (resource client.Resource, _ error) {
	resource.Features = map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		into, isOwn := map[string]*string{"name": &resource.Name, "owner": &resource.Owner}[plainName(name)]
		if value := r.values[name]; !isOwn {
			resource.Features[plainName(name)] = value
		} else if value != nil {
			text, isText := value.(string)
			if *into = text; !isText {
				return resource, fmt.Errorf("its %s must be text", name)
			}
		}
	}
	return resource, nil
}

func jsonRows(text []byte) (rows []row, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	inArray := bytes.TrimSpace(text)[0] == '['
	if inArray {
		_, _ = decoder.Token() // It is the bracket.
	}
	for line, counted := 1, 0; decoder.More(); {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], ", \t\r\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		r := row{line: line}
		if err := decoder.Decode(&r.values); err != nil {
			return nil, fmt.Errorf("line %d does not start a JSON object: %w", line, err)
		}
		for name, value := range r.values {
			// As text, a number keeps all its digits.
			if number, ok := value.(json.Number); ok {
				r.values[name] = number.String()
			}
		}
		rows = append(rows, r)
	}
	if rest := string(bytes.TrimSpace(text[decoder.InputOffset():])); inArray && rest != "]" || !inArray && rest != "" {
		return nil, errors.New("the JSON is cut short, or goes on after its end")
	}
	return rows, nil
}

func csvRows(text []byte) (rows []row, _ error) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	reader := csv.NewReader(bytes.NewReader(text))
	// No name of a column has one of these in it.
	if at := bytes.IndexAny(text, ",;\t|"); at >= 0 {
		reader.Comma = rune(text[at])
	}
	reader.FieldsPerRecord, reader.TrimLeadingSpace = -1, reader.Comma != '\t'
	var header []string
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w; put the whole cell in quotes, and double those inside it", err)
		}
		line, _ := reader.FieldPos(0)
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		switch {
		case strings.Join(cells, "") == "", slices.Equal(cells, header):
		case header == nil:
			header, err = cells, checkHeader(cells)
		default:
			r := row{line: line}
			r.values, err = byHeader(header, cells)
			rows = append(rows, r)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d %w", line, err)
		}
	}
}

func checkHeader(header []string) error {
	seen := map[string]bool{}
	for _, name := range header {
		if name = plainName(name); seen[name] && name != "" {
			return fmt.Errorf("names the column %s twice", name)
		}
		seen[name] = true
	}
	if !seen["name"] {
		return errors.New("must be a header, with a column `name` and one for each feature")
	}
	return nil
}

func byHeader(header, cells []string) (map[string]any, error) {
	values := map[string]any{}
	for i := range max(len(header), len(cells)) {
		switch named := i < len(header) && header[i] != ""; {
		case named && i >= len(cells), !named && i < len(cells) && cells[i] != "":
			return nil, errors.New("does not have one cell for each name in the header; quote a cell that has a comma in it")
		case named && cells[i] == "":
			values[header[i]] = nil
		case named:
			values[header[i]] = cells[i]
		}
	}
	return values, nil
}
