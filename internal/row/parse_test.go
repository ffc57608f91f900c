package row

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func mustType(t testing.TB, text string) *Type {
	t.Helper()
	parsed, err := ParseType(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return &parsed
}

func newYork(t testing.TB) *time.Location {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

var wrongTypes = map[string]string{
	"":                        "expected a MySQL type",
	"string":                  `try "text"`,
	"LONG":                    `try "bigint"`,
	"varchr(3)":               `try "varchar"`,
	"xyzzy":                   "MySQL's types include",
	"array<int>":              `try "json"`,
	"varchar":                 "as in varchar(64)",
	"decimal(12":              "cannot read",
	"decimal(2,3)":            "as in decimal(12,2)",
	"decimal(66)":             "from 1 to 65",
	"datetime(9)":             "from 0 to 6",
	"int(x)":                  "not a whole number",
	"json(1)":                 "nothing in parentheses",
	"enum(a,b)":               "labels in quotes",
	"enum('a',)":              "labels in quotes",
	"enum('a','a')":           "appears twice",
	"set('a,b')":              "none holds a comma",
	"int primary key":         `cannot read "primary key"`,
	"text unsigned":           "does not apply to text",
	"int collate utf8mb4_bin": "does not apply to int",
	"text collate german":     "not a collation",
	"text charset gbk":        "name a collation",
}

func TestParseTypeGivesTheRemedy(t *testing.T) {
	for text, want := range wrongTypes {
		if _, err := ParseType(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

// parsings give what a value prints as, or after a ! some of why it is refused.
var parsings = []struct{ declared, text, want string }{
	{"int", " +0012 ", "12"},
	{"int", "12.00", "12"},
	{"int", "1.2E3", "1200"},
	{"int", "1200e-2", "12"},
	{"int", "0e999999999", "0"},
	{"int unsigned", "-0.0", "0"},
	{"boolean", "TRUE", "1"},
	{"bit", "false", "0"},
	{"bigint", "-9223372036854775808", "-9223372036854775808"},
	{"bigint", "9223372036854775808", "!out of the range of bigint"},
	{"bigint unsigned", "18446744073709551616", "!out of the range"},
	{"bigint", "1e999999999", "!out of the range"},
	{"int", "12.5", "!not a whole number"},
	{"int", "", "!not a number"},
	{"int", "1e", "!not a number"},
	{"int", "12 apples", `!"12 apples" is not a number`},
	{"year", "24", "!out of the range"},
	{"decimal(4,2)", ".5", "0.50"},
	{"decimal(4,2)", "1.005", "!more digits after the point"},
	{"decimal(4,2)", "100", "!out of the range of decimal(4,2)"},
	{"decimal(40,2)", "-1.5e30", "-1500000000000000000000000000000.00"},
	{"double", "NaN", "!not a number"},
	{"double", "0x10", "!not a number"},
	{"double", "1e309", "!out of the range"},
	{"float", "1e39", "!out of the range"},
	{"date", "2024/1/31", "2024-01-31"},
	{"date", "2024-01-31T00:00:00+08:00", "2024-01-31"},
	{"date", "2024-01-31 00:00:00.1", "!has a time of day"},
	{"date", "2023-02-29", "!not a day of the calendar"},
	{"date", "31.01.2024", "!as in 2024-01-31"},
	{"date", "2024-00-00", "2024-00-00"},
	{"datetime", "2024-01-31", "2024-01-31 00:00:00"},
	{"datetime", "2024-01-31T08:30", "2024-01-31 08:30:00"},
	{"datetime", "2024-01-31T08:00:00Z", "2024-01-31 03:00:00"},
	{"datetime", "2024-01-31 08:00:00 UTC", "2024-01-31 03:00:00"},
	{"datetime(3)", "2024-07-31T08:00:00,123999999+0530", "2024-07-30 22:30:00.124"},
	{"datetime", "2024-12-31 23:59:59.5", "2025-01-01 00:00:00"},
	{"datetime", "9999-12-31 23:59:59.5", "!outside the years"},
	{"datetime", "2024-01-31 24:00:00", "!not a date and time"},
	{"datetime", "2024-01-31 08:00:00 EST", "!not a date and time"},
	{"datetime", "1706688000", "!not a date and time"},
	{"timestamp", "0000-00-00 00:00:00", "0000-00-00 00:00:00"},
	{"timestamp", "2024-01-31T08:00:00-05", "2024-01-31 08:00:00"},
	{"timestamp", "2024-03-10 02:30:00", "!the clocks of America/New_York skip"},
	{"timestamp", "2040-01-01", "!declare the column as a datetime"},
	{"time(1)", "-1:02", "-01:02:00.0"},
	{"time", "839:00:00", "!beyond"},
	{"varchar(2)", "é😀", "é😀"},
	{"varchar(2)", "abc", "!has 3 characters, and the column holds 2"},
	{"text", "\xff", "!not UTF-8"},
	{"varbinary(2)", "é😀", "!has 6 bytes"},
	{"enum('new','paid')", "PAID", "paid"},
	{"enum('new','paid') collate utf8mb4_bin", "PAID", "!not among the labels"},
	{"set('a','b','c')", "c,a,c", "a,c"},
	{"set('a','b','c')", "a,d", `!has "d", which is not among`},
	{"json", `{"bb":1,"a":[1.50]}`, `{"a": [1.5], "bb": 1}`},
	{"json", `"` + strings.Repeat("x", 20000) + `"`, `"` + strings.Repeat("x", 20000) + `"`},
	{"json", `{"a":`, "!is not JSON"},
}

func TestAppendParsed(t *testing.T) {
	zone := newYork(t)
	for _, c := range parsings {
		declared := mustType(t, c.declared)
		packed, err := AppendParsed([]byte("v="), declared, []byte(c.text), zone)
		if reason, refused := strings.CutPrefix(c.want, "!"); refused {
			if err == nil || !strings.Contains(err.Error(), reason) || string(packed) != "v=" {
				t.Errorf("%q as %s gave %q, %v; want the refusal %q", c.text, c.declared, packed, err, reason)
			}
		} else if err != nil {
			t.Errorf("%q as %s: %v", c.text, c.declared, err)
		} else if got := AppendText(nil, declared, payload(packed[2:]), zone); string(got) != c.want {
			t.Errorf("%q as %s prints as %.80q, want %.80q", c.text, c.declared, got, c.want)
		}
	}
}

func TestRepeatedHourIsTheFirst(t *testing.T) {
	timestamp := mustType(t, "timestamp")
	packed, err := AppendParsed(nil, timestamp, []byte("2024-11-03 01:30:00"), newYork(t))
	if err != nil {
		t.Fatal(err)
	}
	if got := AppendText(nil, timestamp, payload(packed), time.UTC); string(got) != "2024-11-03 05:30:00" {
		t.Errorf("got %s in UTC", got)
	}
}

var plainValues = map[string]string{
	"bigint": "1234567890123", "decimal(12,2)": "1234.50", "double": "-12.3456", "boolean": "true", "varchar(64)": "Guangdong",
	"datetime(3)": "2024-01-31T08:00:00.123+08:00", "timestamp": "2024-01-31 08:00:00", "date": "2024-01-31", "enum('a','b')": "b",
	"datetime(6)": "2024-01-15 08:00:00.123456",
}

func TestPlainValuesAllocateNothing(t *testing.T) {
	buffer, zone := make([]byte, 0, 64), newYork(t)
	for name, value := range plainValues {
		declared, text := mustType(t, name), []byte(value)
		var err error
		if count := testing.AllocsPerRun(10, func() { _, err = AppendParsed(buffer, declared, text, zone) }); count > 0 || err != nil {
			t.Errorf("%s: %v allocations, %v", name, count, err)
		}
	}
}

func TestTheUsualDatetimeReadsAsAnyOtherDoes(t *testing.T) {
	random, taken := rand.New(rand.NewPCG(1, 1)), 0
	for range 100_000 {
		declared := &Type{Kind: Datetime, Scale: random.IntN(7)}
		text := fmt.Appendf(nil, "%04d-%02d-%02d %02d:%02d:%02d.%07d", random.IntN(10_000), random.IntN(14), random.IntN(33),
			random.IntN(25), random.IntN(61), random.IntN(61), random.IntN(1e7))
		text = text[:len(text)-random.IntN(10)]
		if random.IntN(2) == 0 {
			const others = "09/:-. Tt,Z+"
			text[random.IntN(len(text))] = others[random.IntN(len(others))]
		}
		got, ok := parseUsualDatetime(declared, text)
		if !ok {
			continue
		}
		taken++
		if want, err := parseAnyCivil(declared, text, time.UTC); err != nil || got != want {
			t.Fatalf("%q at scale %d is %x, want %x, %v", text, declared.Scale, got, want, err)
		}
	}
	if taken < 10_000 {
		t.Errorf("only %d texts were usual", taken)
	}
}

func BenchmarkAppendParsed(b *testing.B) {
	for name, value := range plainValues {
		b.Run(name, func(b *testing.B) {
			buffer, declared, text := make([]byte, 0, 64), mustType(b, name), []byte(value)
			for b.Loop() {
				if _, err := AppendParsed(buffer, declared, text, time.UTC); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// FuzzAppendParsed checks that whatever is taken prints as text that gives the same field.
func FuzzAppendParsed(f *testing.F) {
	for _, c := range parsings {
		f.Add(c.declared, c.text[:min(len(c.text), 200)])
	}
	for declared := range wrongTypes {
		f.Add(declared, "1")
	}
	zone := time.FixedZone("", 8*3600)
	f.Fuzz(func(t *testing.T, spelling, text string) {
		declared, err := ParseType(spelling)
		if err != nil {
			return
		}
		packed, err := AppendParsed(nil, &declared, []byte(text), zone)
		if err != nil {
			return
		}
		field, rest := Next(packed)
		if field == nil || len(rest) > 0 {
			t.Fatalf("%q is not one field", packed)
		}
		printed := AppendText(nil, &declared, field, zone)
		// These print fewer digits than they hold.
		if declared.Kind == Float || declared.Kind == Double && declared.Scale < FreeScale {
			return
		}
		if again, err := AppendParsed(nil, &declared, printed, zone); err != nil || !bytes.Equal(again, packed) {
			t.Errorf("%q is %x and prints as %q, which gives %x, %v", text, packed, printed, again, err)
		}
	})
}
