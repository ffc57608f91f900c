//go:build servers

package iceberg

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/google/go-cmp/cmp"

	"millrace/internal/row"
	"millrace/internal/testenv"
)

// question asks an engine for a table's rows: all, or those where a column has a value.
type question struct {
	*specimen
	// column is -1 for all rows.
	column int
	value  []byte
	// counts asks only how many there are, which engines answer from the metadata.
	counts bool
}

// engine answers questions with rows of text, in which bytes and strings are in hexadecimal.
type engine func(t *testing.T, questions []question) []testenv.Outcome

func (s *specimen) questions() []question {
	questions := []question{{specimen: s, column: -1}, {specimen: s, column: -1, counts: true}}
	for _, column := range s.lookUps {
		for _, key := range slices.Sorted(maps.Keys(s.rows)) {
			if value := fieldAt(s.rows[key][0], column); value != nil {
				questions = append(questions, question{specimen: s, column: column, value: value})
				break
			}
		}
	}
	return questions
}

// condition is in the SQL that all the engines share.
func (q question) condition() string {
	if q.column < 0 {
		return "true"
	}
	c := &q.columns[q.column]
	if c.held.Equals(ice.PrimitiveTypes.String) {
		return fmt.Sprintf("%s = '%s'", c.name, q.value)
	}
	return c.name + " = " + c.show(q.value)
}

// sql spells the question for an engine, given how that reads a column of each type as text.
func (q question) sql(from string, quote string, asText func(ice.Type) string) string {
	terms := []string{fmt.Sprintf(asText(ice.PrimitiveTypes.Int64), "count(*)")}
	if !q.counts {
		terms = nil
		for _, c := range q.columns {
			terms = append(terms, fmt.Sprintf(asText(c.held), quote+c.name+quote))
		}
	}
	statement := fmt.Sprintf("SELECT %s FROM %s", strings.Join(terms, ", "), from)
	if q.column >= 0 {
		statement += " WHERE " + q.condition()
	}
	return statement
}

func (q question) answer() (rows [][]string) {
	for _, copies := range q.rows {
		for _, packed := range copies {
			if q.column >= 0 && !bytes.Equal(fieldAt(packed, q.column), q.value) {
				continue
			}
			var values []string
			for i, c := range q.columns {
				values = append(values, canonical(c.held, heldText(c, fieldAt(packed, i))))
			}
			rows = append(rows, values)
		}
	}
	if q.counts {
		return [][]string{{strconv.Itoa(len(rows))}}
	}
	return rows
}

func heldText(c column, field []byte) string {
	if field != nil {
		switch c.held.(type) {
		case ice.StringType, ice.BinaryType:
			return hex.EncodeToString(field)
		case ice.DateType, ice.TimestampType, ice.TimestampTzType:
			return strconv.FormatInt(row.Int64(field), 10)
		}
	}
	return c.show(field)
}

// canonical gives each value one spelling. A time may come as its days or microseconds, or as text.
func canonical(t ice.Type, text string) string {
	if text == "NULL" {
		return text
	}
	switch t.(type) {
	case ice.StringType, ice.BinaryType:
		return strings.ToLower(text)
	case ice.Float64Type:
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return fmt.Sprint(number)
		}
	case ice.DecimalType:
		if number, ok := new(big.Rat).SetString(text); ok {
			return number.RatString()
		}
	case ice.TimestampType, ice.TimestampTzType:
		if at, err := time.Parse(time.DateTime, strings.TrimSuffix(text, " UTC")); err == nil {
			return strconv.FormatInt(at.UnixMicro(), 10)
		}
	}
	return text
}

func wantRead(t *testing.T, ask engine, specimens []*specimen) {
	t.Helper()
	var questions []question
	for _, s := range specimens {
		questions = append(questions, s.questions()...)
	}
	outcomes := ask(t, questions)
	equal(t, "answers", len(questions), len(outcomes))
	for i, q := range questions {
		what, got, want := fmt.Sprintf("%s where %.60s (count: %t)", q.Table, q.condition(), q.counts), outcomes[i].Rows, q.answer()
		for _, values := range got {
			for c := 0; c < len(values) && !q.counts; c++ {
				values[c] = canonical(q.columns[c].held, values[c])
			}
		}
		slices.SortFunc(got, slices.Compare)
		slices.SortFunc(want, slices.Compare)
		if outcomes[i].Error != "" {
			t.Errorf("%s: %.700s", what, outcomes[i].Error)
		} else if diff := cmp.Diff(want, got); len(want)+len(got) > 0 && diff != "" {
			t.Errorf("%s (-want +got):\n%.2000s", what, diff)
		}
	}
}

func pyIceberg(t *testing.T, questions []question) (outcomes []testenv.Outcome) {
	var asked []map[string]any
	for _, q := range questions {
		catalog := q.Access.storageProperties()
		if catalog["uri"] = q.URL; strings.HasPrefix(q.URL, "sqlite:") {
			catalog["uri"] = "sqlite:///" + q.catalogPath()
		}
		asked = append(asked, map[string]any{"catalog": catalog, "table": q.Table, "where": q.condition(), "counts": q.counts})
	}
	testenv.RunPython(t, "pyiceberg", asked, &outcomes, "testdata/ask_pyiceberg.py")
	return outcomes
}

func clickHouse(t *testing.T, questions []question) []testenv.Outcome {
	var statements []string
	for _, q := range questions {
		// It reads a folder, and must be told which metadata file is the catalog's.
		current := q.latest.Load()
		folder, _ := plainLocation(current.metadata.Location())
		settings := "SETTINGS iceberg_metadata_file_path = '" + current.location[strings.LastIndex(current.location, "metadata/"):] + "'"
		from := fmt.Sprintf("icebergLocal('%s', %s)", folder, settings)
		if key, inS3 := strings.CutPrefix(folder, "s3://"); inS3 {
			from = fmt.Sprintf("icebergS3('%s/%s', '%s', '%s', %s)", q.Access.Endpoint, key, q.Access.AccessKey, q.Access.SecretKey, settings)
		}
		statements = append(statements, q.sql(from, "`", func(t ice.Type) string {
			switch t.(type) {
			case ice.StringType, ice.BinaryType:
				return "hex(%s)"
			case ice.DateType:
				return "toString(toInt32(%s))"
			case ice.TimestampType, ice.TimestampTzType:
				return "toString(toUnixTimestamp64Micro(%s))"
			}
			return "toString(%s)"
		}))
	}
	return testenv.RunClickHouse(t, statements...)
}

func TestPyIcebergAndClickHouseReadEveryKindOfTable(t *testing.T) {
	t.Parallel()
	specimens := everySpecimen(t)
	t.Run("PyIceberg", func(t *testing.T) { wantRead(t, pyIceberg, specimens) })
	t.Run("ClickHouse", func(t *testing.T) { wantRead(t, clickHouse, specimens) })
}
