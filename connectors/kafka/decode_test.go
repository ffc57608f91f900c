package kafka

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/internal/row"
)

var shanghai = time.FixedZone("+08:00", 8*3600)

// outcome spells a record's changes with spaces between, or its rejection after a "!".
func outcome(source *Source, record *kgo.Record) string {
	read := readAll(source)
	changes, err := source.newDecoder(read).decode(context.Background(), nil, record)
	if err != nil {
		return "!" + err.Error()
	}
	return strings.Join(spell(read, changes, source.table.zone()), " ")
}

// expect takes a want that starts with "!" as a part of the reason.
func expect(t *testing.T, what any, got, want string) {
	t.Helper()
	if reason, rejected := strings.CutPrefix(want, "!"); got != want && (!rejected || !strings.HasPrefix(got, "!") || !strings.Contains(got, reason)) {
		t.Errorf("%q\n gave %s\n want %s", what, got, want)
	}
}

// bytesOrNil makes "" a key or a value that is null.
func bytesOrNil(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

type recordCase struct{ key, value, want string }

func expectAll(t *testing.T, table Table, cases []recordCase) {
	t.Helper()
	table.Name, table.Zone = "t", shanghai
	source := open(t, Config{}, table)
	for _, c := range cases {
		expect(t, c.key+" "+c.value, outcome(source, &kgo.Record{Key: bytesOrNil(c.key), Value: bytesOrNil(c.value)}), c.want)
	}
}

var jsonValues = []struct{ declared, value, want string }{
	{"bigint", `"9007199254740993"`, "9007199254740993"},
	{"int", `1.2e3`, "1200"},
	{"int", `""`, "NULL"},
	{"int not null", `""`, "!field v: it is missing or null"},
	{"int not null", `null`, "!declared not null"},
	{"int", `"many"`, `!field v: "many" is not a number`},
	{"int", `[1]`, "!field v"},
	{"tinyint", `300`, "!field v: \"300\" is out of the range"},
	{"tinyint", `128`, "!out of the range"},
	{"tinyint unsigned", `255`, "255"},
	{"bigint", `9223372036854775808`, "!out of the range"},
	{"boolean", `true`, "1"},
	{"decimal(36,18)", `123456789012345678.000000000000000001`, "123456789012345678.000000000000000001"},
	{"decimal(12,2)", `"1234"`, "1234.00"},
	{"double", `"NaN"`, "!field v"},
	{"text", `"a\n\u00e9\ud83d\ude00"`, "a\né😀"},
	{"text", `""`, ""},
	{"text", `12.50`, "12.50"},
	{"text", `{"a": 1}`, `{"a": 1}`},
	{"text", `"\ud83d"`, "!field v"},
	{"text", "\"\xff\"", "!field v"},
	{"blob", `"aGk="`, "hi"},
	{"blob", `"hi there"`, "!not base64"},
	{"json", `{"bb":[1,{}],"a":null}`, `{"a": null, "bb": [1, {}]}`},
	{"json", `"{}"`, `"{}"`},
	{"json", `null`, "NULL"},
	{"datetime(3)", `1706688000`, "2024-01-31 16:00:00.000"},
	{"datetime(3)", `1706688000.25`, "2024-01-31 16:00:00.250"},
	{"datetime(3)", `1.706688000123E12`, "2024-01-31 16:00:00.123"},
	{"datetime(3)", `"1706688000123"`, "2024-01-31 16:00:00.123"},
	{"datetime(3)", `1706688000123500`, "2024-01-31 16:00:00.124"},
	{"datetime(6)", `1706688000123456000`, "2024-01-31 16:00:00.123456"},
	{"datetime(3)", `-1.5`, "1970-01-01 07:59:58.500"},
	{"datetime", `4102444800000`, "2100-01-01 08:00:00"},
	{"datetime", `20240131080000`, "2024-01-31 08:00:00"},
	{"datetime", `"2024-01-31T08:00:00Z"`, "2024-01-31 16:00:00"},
	{"datetime", `"2024-01-31 08:00:00"`, "2024-01-31 08:00:00"},
	{"datetime", `99999999999999999999`, "!field v"},
	{"datetime", `1e300`, "!field v"},
	{"datetime", `"yesterday"`, "!field v"},
	{"timestamp(3)", `1706688000123`, "2024-01-31 16:00:00.123"},
	{"timestamp", `"2024-01-31T08:00:00-05:00"`, "2024-01-31 21:00:00"},
	{"timestamp", `4102444800`, "!declare the column as a datetime"},
	{"date", `19753`, "2024-01-31"},
	{"date", `"20240131"`, "2024-01-31"},
	{"date", `1706659200000`, "2024-01-31"},
	{"date", `1706630400000`, "2024-01-31"},
	{"date", `1706688000000`, "!has a time of day"},
	{"time", `"08:30:00"`, "08:30:00"},
	{"time", `30600`, "!has no unit"},
}

func TestJSONValues(t *testing.T) {
	for _, c := range jsonValues {
		if !strings.HasPrefix(c.want, "!") {
			c.want = "+" + c.want
		}
		expectAll(t, Table{Columns: declare(t, "v "+c.declared)}, []recordCase{{"", `{"v":` + c.value + `}`, c.want}})
	}
}

var jsonRecords = []recordCase{
	{"", "\xef\xbb\xbf {\n\"id\" : 1 , \"userName\":\"ann\"}\r\n", "+1|ann"},
	{"", `{"extra":{"id":9,"list":[1,"}"]},"ID":1,"USERNAME":"ann"}`, "+1|ann"},
	{"", `{"id":1,"ID":2,"username":"a","username":"b"}`, "+1|b"},
	{"", `{"\u0069d":1}`, "+1|NULL"},
	{"", `{}`, "+NULL|NULL"},
	{"", "\x00\x00\x00\x00\x07{\"id\":1}", "+1|NULL"},
	{"", `{"schema":{"type":"struct","fields":[]},"payload":{"id":1}}`, "+1|NULL"},
	{"", `{"schema":"v2","payload":"x","id":1}`, "+1|NULL"},
	{"k", ``, ""},
	{"k", `null`, ""},
	{"", `{"id":`, "!the text ends after 6 bytes"},
	{"", `{"id":1}{"id":2}`, "!expected the end of the text at byte 9"},
	{"", `{"id":1,"extra":nul}`, "!at byte 17"},
	{"", `[{"id":1}]`, "!expected an object"},
	{"", "\x00\x00\x00\x00\x07\x02", "!may be Avro"},
}

func TestJSONRecords(t *testing.T) {
	expectAll(t, Table{Columns: declare(t, "id int", "userName text")}, jsonRecords)
	expectAll(t, Table{Columns: declare(t, "schema text", "payload json")}, []recordCase{{"", `{"schema":"v2","payload":{"id":1}}`, `+v2|{"id": 1}`}})
}

func TestKeysOfJSONRecords(t *testing.T) {
	expectAll(t, Table{Columns: declare(t, "name text", "id bigint"), Key: []string{"id"}}, []recordCase{
		{`9`, `{"id":1,"name":"ann"}`, "+1|ann"},
		{`1`, `{"name":"ann"}`, "+1|ann"},
		{`1`, ``, "-1|NULL"},
		{`"1"`, `null`, "-1|NULL"},
		{`{"ID":1}`, ``, "-1|NULL"},
		{`{"schema":{"type":"struct"},"payload":{"id":1}}`, `{"schema":null,"payload":null}`, "-1|NULL"},
		{`{"schema":null,"payload":1}`, ``, "-1|NULL"},
		{"\x00\x00\x00\x00\x00\x00\x01\x00", ``, "-256|NULL"},
		{"\xff\xff\xff\xfe", ``, "--2|NULL"},
		{`1234`, ``, "-1234|NULL"},
		{`abcd`, ``, "!field id"},
		{`{"other":1}`, ``, "!field id: it is missing or null in both"},
		{``, `{"name":"ann"}`, "!field id: it is missing or null in both"},
	})
	expectAll(t, Table{Columns: declare(t, "shop text", "sku text"), Key: []string{"shop", "sku"}}, []recordCase{
		{`{"sku":"b","shop":"a"}`, ``, "-a|b"},
		{`a`, ``, "!field shop"},
	})
	expectAll(t, Table{Columns: declare(t, "k text <key", "v int"), Key: []string{"k"}}, []recordCase{
		{`{"any":"text"}`, `{"k":"no","v":1}`, `+{"any":"text"}|1`},
		{`a`, ``, "-a|NULL"},
	})
}

func TestHeaders(t *testing.T) {
	source := open(t, Config{}, Table{Name: "t", Columns: declare(t, "n int <header", "at datetime <header:Sent", "none text <header", "all json <headers")})
	record := &kgo.Record{Value: []byte("{}"), Headers: []kgo.RecordHeader{
		{Key: "n", Value: []byte("1")}, {Key: "n", Value: []byte("2")}, {Key: "Sent", Value: []byte("1706688000")}, {Key: "raw", Value: []byte{0xff}}, {Key: "no"},
	}}
	expect(t, "headers", outcome(source, record), `+2|2024-01-31 08:00:00|NULL|{"n": "2", "no": null, "raw": "base64:type252:/w==", "Sent": "1706688000"}`)
}

func TestOnlyRequestedColumnsAreDecoded(t *testing.T) {
	source := open(t, Config{}, Table{Name: "t", Columns: declare(t, "a int", "b int", "c int")})
	read := connectors.TableRead{Table: source.schema, Columns: []int{2, 0}}
	changes, err := source.Decode(t.Context(), read, connectors.Rejected{ID: "0@0", Value: []byte(`{"a":1,"b":"wrong","c":3}`)}, time.Time{})
	must(t, err)
	equal(t, "the row", spell(read, changes, time.UTC), []string{"+3|1"})
}

const bid = `{"auction":1007,"bidder":2001,"price":73134520,"channel":"channel-7568",` +
	`"url":"https://www.example.com/rswp/bsu/_gzj/item.htm?query=1\u0026channel_id=163053568","dateTime":%s,` +
	`"extra":"tjegpemlelrhcglaovelrtxwcwcintpbbhwbeouwwlvnsjmyuyfhkwzpiklkyedvyglbgbyjrzgabajb"}`

func bidTable(t testing.TB, name string) Table {
	return Table{
		Name: name, Time: EventTime{Column: "dateTime", Lateness: time.Hour},
		Columns: declare(t, "auction bigint", "bidder bigint", "price bigint", "channel text", "url text", "dateTime datetime(3)", "extra text"),
	}
}

// bidDecoder returns a function that decodes one of Nexmark's bids.
func bidDecoder(t testing.TB, at string, columns ...int) (decode func(), size int) {
	source := open(t, Config{}, bidTable(t, "bid"))
	d, record := source.newDecoder(connectors.TableRead{Table: source.schema, Columns: columns}), &kgo.Record{Value: fmt.Appendf(nil, bid, at)}
	var changes connectors.Changes
	return func() {
		var err error
		if changes, err = d.decode(context.Background(), changes[:0], record); err != nil {
			t.Fatal(err)
		}
	}, len(record.Value)
}

var bidTimes = map[string]string{"millis": "1706688000123", "text": `"2024-01-31 08:00:00.123"`}

func TestDecodingJSONAllocatesNothing(t *testing.T) {
	for name, at := range bidTimes {
		decode, _ := bidDecoder(t, at, 0, 1, 2, 3, 4, 5, 6)
		equal(t, "allocations with "+name, testing.AllocsPerRun(10, decode), 0)
	}
}

// The reader asks this of every record.
func TestAskingWhetherToRetryAllocatesNothing(t *testing.T) {
	equal(t, "allocations", testing.AllocsPerRun(10, func() { connectors.IsRetry(nil) }), 0)
}

func BenchmarkJSON(b *testing.B) {
	for name, at := range bidTimes {
		for _, columns := range [][]int{{0, 5}, {0, 1, 2, 3, 4, 5, 6}} {
			b.Run(fmt.Sprintf("%s/%d columns", name, len(columns)), func(b *testing.B) {
				decode, size := bidDecoder(b, at, columns...)
				b.SetBytes(int64(size))
				for b.Loop() {
					decode()
				}
			})
		}
	}
}

// FuzzDecode checks that any record gives an error or whole rows that fit their types, and that
// nothing of one record is left over for the next.
func FuzzDecode(f *testing.F) {
	columns := declare(f, "id bigint", "v datetime(3)", "userName varchar(8)", "price decimal(12,2)", "day date", "span time(6)",
		"stamp timestamp(3)", "raw blob", "bits bit(16)", "doc json", "tags set('x','y','z')", "state enum('new','paid')", "ratio double")
	var sources []*Source
	var reused []*decoder
	for _, format := range []Format{JSON, Debezium, Canal} {
		source := open(f, Config{}, Table{Name: "t", Format: format, Columns: columns, Key: []string{"id"}, Zone: shanghai})
		sources, reused = append(sources, source), append(reused, source.newDecoder(readAll(source)))
	}
	for _, c := range jsonValues {
		f.Add([]byte("1"), []byte(`{"v":`+c.value+`}`))
	}
	for _, cases := range [][]recordCase{jsonRecords, debeziumRecords, canalRecords, capturedRuns(f)["bare"], capturedRuns(f)["schema"][:1]} {
		for _, c := range cases {
			f.Add([]byte(c.key), []byte(c.value))
		}
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		record := &kgo.Record{Key: bytesOrNil(string(key)), Value: bytesOrNil(string(value))}
		for i, source := range sources {
			changes, err := reused[i].decode(t.Context(), nil, record)
			fresh, freshErr := source.newDecoder(readAll(source)).decode(t.Context(), nil, record)
			if string(changes) != string(fresh) || (err == nil) != (freshErr == nil) {
				t.Fatalf("%s: a used decoder gives %q, %v, and a new one %q, %v", source.table.Format, changes, err, fresh, freshErr)
			}
			for change := range changes.All() {
				var again []byte
				rest := change.Row
				for _, column := range source.schema.Columns {
					var field []byte
					if field, rest = row.Next(rest); field == nil {
						again = row.AppendNull(again)
					} else if again, err = row.AppendParsed(again, &column.Type, row.AppendText(nil, &column.Type, field, shanghai), shanghai); err != nil {
						t.Fatalf("%s holds what its type cannot: %v", column.Name, err)
					}
				}
				if string(again) != string(change.Row) || change.Row[0] == 0 {
					t.Fatalf("%s: the row %q reads back as %q", source.table.Format, change.Row, again)
				}
			}
		}
	})
}
