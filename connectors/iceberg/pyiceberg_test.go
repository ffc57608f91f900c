//go:build servers

package iceberg

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

func itemLines(rows []map[string]*string) []string {
	lines := []string{}
	for _, values := range rows {
		lines = append(lines, *values["id"]+"|"+*values["name"])
	}
	slices.Sort(lines)
	return lines
}

func TestPyIcebergReadsRandomChanges(t *testing.T) {
	t.Parallel()
	w := churn(newLake(t), 7, 80)
	w.apply(w.put(1, "updated"), w.drop(2))
	w.wantModel()
	equal(t, "rows by PyIceberg", w.modelRows(), itemLines(testenv.ReadIceberg(t, w.catalogPath(), w.Table)))
}

// Trap 3.
func TestPyIcebergFiltersFindLongValues(t *testing.T) {
	t.Parallel()
	w, long := longValues(t)
	equal(t, "rows", []string{"1501|" + long}, itemLines(testenv.ReadIcebergWhere(t, w.catalogPath(), w.Table, "name > 'm'")[0]))
}

func TestPyIcebergReadsOddNamesAndAnEvolvedTable(t *testing.T) {
	t.Parallel()
	l := lakeIn(t, filepath.Join(t.TempDir(), "my café"))
	l.Table = "shop.the items/#1"
	w := l.claimed(itemLayout())
	w.apply(w.put(1, "a"), w.put(2, "b"))
	must(t, w.Close())

	layout, fields := itemLayout(), [][]byte{intField(1), textField("a")}
	want := map[string]*string{"id": new("1"), "name": new("a")}
	for _, name := range []string{"COUNT(*)", "a.b", ".c", "1st", "Name", "名前", "😀 \"x\"", "pos", "a b", "a_x20b"} {
		layout.Columns = append(layout.Columns, row.Column{Name: name, Type: text})
		fields, want[name] = append(fields, textField(name)), new(name)
	}
	w = l.claimed(layout)
	w.apply(w.record(1, fields...), w.drop(2))
	equal(t, "rows", []map[string]*string{want}, testenv.ReadIceberg(t, l.catalogPath(), l.Table))
}

// sample is a packed field and what a reader must show for it.
type sample struct {
	field []byte
	want  string
}

const isNull = "\x00NULL"

func integers(values ...int64) (samples []sample) {
	for _, v := range values {
		samples = append(samples, sample{intField(v), fmt.Sprint(v)})
	}
	return samples
}

func decimals(values ...string) (samples []sample) {
	for _, v := range values {
		samples = append(samples, sample{decimalField(v), v})
	}
	return samples
}

func texts(values ...string) (samples []sample) {
	for _, v := range values {
		samples = append(samples, sample{textField(v), v})
	}
	return samples
}

type typeCase struct {
	name    string
	source  row.Type
	held    string
	samples []sample
}

func typeCases() []typeCase {
	nines := func(n int) string { return strings.Repeat("9", n) }
	decimal := func(precision, scale int) row.Type {
		return row.Type{Kind: row.Decimal, Precision: precision, Scale: scale}
	}
	double := func(v float64, want string) sample { return sample{row.AppendFloat(nil, v), want} }
	return []typeCase{
		{"signed", bigint, "long", integers(math.MinInt64, -1, 0, math.MaxInt64)},
		{"uint", row.Type{Kind: row.Int, Size: 4, Unsigned: true, ZeroFill: 10}, "long", integers(0, 16777215, 4000000000)},
		{"ubig", row.Type{Kind: row.Int, Size: 8, Unsigned: true}, "decimal(20, 0)", decimals("0", "128", "18446744073709551615")},
		{"bit16", row.Type{Kind: row.Bit, Precision: 16}, "long", integers(2561)},
		{"bit64", row.Type{Kind: row.Bit, Precision: 64}, "decimal(20, 0)", decimals("9223372036854775811")},
		{"year", row.Type{Kind: row.Year}, "long", integers(0, 2155)},
		{"time", row.Type{Kind: row.Time, Scale: 2}, "long", integers(-350_000, -3020399e6, 360000e6)},
		{"d9", decimal(9, 2), "decimal(9, 2)", decimals("-9999999.99", "0.00", "9999999.99")},
		{"d18", decimal(18, 0), "decimal(18, 0)", decimals("-"+nines(18), nines(18))},
		{"d19", decimal(19, 19), "decimal(19, 19)", decimals("-0."+nines(19), "0."+nines(19))},
		{"d36", decimal(36, 18), "decimal(36, 18)", decimals("0.000000421700000000", "123456789012345678.000000000000000001", "-0.000000000000000128")},
		{"d38", decimal(38, 0), "decimal(38, 0)", decimals("-"+nines(38), "-1", nines(38))},
		{"d65", decimal(65, 30), "string", decimals("-"+nines(35)+"."+nines(30), "0."+strings.Repeat("0", 30))},
		{"sum", decimal(65, 2), "decimal(38, 2)", decimals(nines(36) + ".99")},
		{"float", row.Type{Kind: row.Float}, "double", []sample{double(float64(float32(0.1)), "0.10000000149011612")}},
		{"double", row.Type{Kind: row.Double}, "double", []sample{
			double(-math.MaxFloat64, "-1.7976931348623157e308"), double(5e-324, "5e-324"), double(math.Copysign(0, -1), "-0"),
			double(0, "0"), double(1e15, "1e15"), double(100, "100"),
		}},
		{"date", row.Type{Kind: row.Date}, "date", []sample{
			{civilField(0, 1, 1, 0, 0, 0, 0), "0000-01-01"}, {civilField(1969, 12, 31, 0, 0, 0, 0), "1969-12-31"},
			{civilField(9999, 12, 31, 0, 0, 0, 0), "9999-12-31"}, {civilField(2023, 2, 29, 0, 0, 0, 0), isNull}, {civilField(2024, 0, 0, 0, 0, 0, 0), isNull},
		}},
		{"datetime", row.Type{Kind: row.Datetime, Scale: 6}, "timestamp", []sample{
			{civilField(1000, 1, 1, 0, 0, 0, 1), "1000-01-01 00:00:00.000001"}, {civilField(1970, 1, 1, 0, 0, 0, 0), "1970-01-01 00:00:00"},
			{civilField(9999, 12, 31, 23, 59, 59, 999999), "9999-12-31 23:59:59.999999"}, {intField(0), isNull},
		}},
		{"stamp", row.Type{Kind: row.Timestamp}, "timestamptz", []sample{{civilField(2038, 1, 19, 3, 14, 7, 0), "2038-01-19 03:14:07"}, {intField(0), isNull}}},
		{"text", text, "string", texts("", "\x00", "山水é€", "a"+strings.Repeat("😀", 20), strings.Repeat("\U0010FFFF", 20))},
		{"enum", row.Type{Kind: row.Enum}, "string", texts("paid")},
		{"tags", row.Type{Kind: row.Set}, "string", texts("", "x,z")},
		{"json", row.Type{Kind: row.JSON}, "string", texts(`{"k": 2e16}`, `"`+strings.Repeat("j", 1<<20)+`"`)},
		{"bytes", row.Type{Kind: row.Bytes}, "binary", texts("", "\x00\xfe", strings.Repeat("\xff", 20))},
		{"shape", row.Type{Kind: row.Geometry}, "binary", texts("\xe6\x10\x00\x00\x01\x01")},
		{"nothing", row.Type{Kind: row.Null}, "string", nil},
	}
}

// Hazards 1 to 5. The rows pass through a compaction, and so through our reader, before PyIceberg reads them.
func TestPyIcebergReadsEveryTypeAtItsExtremes(t *testing.T) {
	t.Parallel()
	cases, layout := typeCases(), layoutOf([]int{0}, row.Column{Name: "id", Type: bigint})
	for _, c := range cases {
		c.source.Nullable = true
		layout.Columns = append(layout.Columns, row.Column{Name: c.name, Type: c.source, Computed: c.name == "sum"})
	}
	w := newLake(t).claimed(layout)
	var want []map[string]*string
	var records []connectors.Record
	for id := range 7 {
		fields, values := [][]byte{intField(int64(id))}, map[string]*string{"id": new(fmt.Sprint(id))}
		for _, c := range cases {
			value := sample{row.AppendNull(nil), isNull}
			if id < len(c.samples) {
				value = c.samples[id]
			}
			if fields, values[c.name] = append(fields, value.field), nil; value.want != isNull {
				values[c.name] = &value.want
			}
		}
		want, records = append(want, values), append(records, w.record(1, fields...))
		w.apply(records[id])
	}
	equal(t, "compactions", 1, w.Counters()["compactions"])
	equal(t, "zero dates", 4, w.Counters()["zero_dates"])
	schema := w.table().Schema()
	for i, c := range cases {
		equal(t, "type of "+c.name, c.held, schema.Field(i+1).Type.String())
	}

	// Each filter looks for a value at one end of a file's bounds.
	ends := []struct {
		filter string
		id     int
	}{
		{"signed < -1", 0}, {"d9 < -1.00", 0}, {"d9 > 1.00", 2}, {"d36 < 0.000000000000000000", 2}, {"d36 > 1.000000000000000000", 1},
		{"d19 < 0.0000000000000000000", 0}, {"ubig > 128", 2}, {"double < -1.0", 0}, {"date > '9999-12-30'", 2},
		{"text > '\U0010FFFF'", 4}, {"text = 'a" + strings.Repeat("😀", 20) + "'", 3},
	}
	filters := []string{"true"}
	for _, end := range ends {
		filters = append(filters, end.filter)
	}
	scans := testenv.ReadIcebergWhere(t, w.catalogPath(), w.Table, filters...)
	slices.SortFunc(scans[0], func(a, b map[string]*string) int { return strings.Compare(*a["id"], *b["id"]) })
	equal(t, "rows", want, scans[0])
	for i, end := range ends {
		equal(t, end.filter, want[end.id:end.id+1], scans[i+1])
	}
}
