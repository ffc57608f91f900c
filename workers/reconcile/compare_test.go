package reconcile

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/row"
	"millrace/internal/state"
)

// sideOf has columns as in "id int; v text", and a reading for each text as in "1,a 2,NULL". The last stands from then on.
func sideOf(t *testing.T, columns, key string, readings ...string) Side {
	t.Helper()
	side := Side{Key: strings.Fields(key)}
	for declared := range strings.SplitSeq(columns, "; ") {
		name, kind, _ := strings.Cut(declared, " ")
		parsed, err := row.ParseType(kind)
		if err != nil {
			t.Fatal(err)
		}
		side.Columns = append(side.Columns, Column{Name: name, Type: parsed})
	}
	all := side.Columns
	side.Read = func(_ context.Context, columns []int, yield func([][]byte, int64) error) error {
		for line := range strings.FieldsSeq(readings[0]) {
			values, fields := strings.Split(line, ","), make([][]byte, len(columns))
			for i, column := range columns {
				fields[i] = fieldOf(t, &all[column].Type, values[column])
			}
			if err := yield(fields, 1); err != nil {
				return err
			}
		}
		readings = readings[min(1, len(readings)-1):]
		return nil
	}
	return side
}

func fieldOf(t *testing.T, kind *row.Type, text string) []byte {
	t.Helper()
	packed, err := row.AppendParsed(nil, kind, []byte(text), time.UTC)
	switch special, found := map[string]float64{"NaN": math.NaN(), "Inf": math.Inf(1), "-0": math.Copysign(0, -1)}[text]; {
	case text == "NULL":
		return nil
	case found && kind.Kind == row.Double:
		packed = row.AppendFloat(nil, special)
	case err != nil:
		t.Fatal(err)
	}
	field, _ := row.Next(packed)
	return field
}

func comparer(t *testing.T) func(Comparison) client.Compared {
	t.Helper()
	store, err := state.Open(t.TempDir(), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return func(c Comparison) client.Compared {
		t.Helper()
		outcome, err := Compare(t.Context(), c, store.Scratch())
		if err != nil {
			t.Fatal(err)
		}
		if same := *outcome.A == *outcome.B; same != (outcome.OnlyInA+outcome.OnlyInB+outcome.Changed+outcome.Undecided == 0) {
			t.Errorf("the totals %v and %v do not fit %+v", outcome.A, outcome.B, outcome)
		}
		return outcome
	}
}

func TestValuesAreComparedByMeaning(t *testing.T) {
	compare := comparer(t)
	for line := range strings.Lines(`int 7 = decimal(9,3) 7.000
		int 7 = text 007
		int 1 = text true
		int 0 ≠ text
		int 0 ≠ int NULL
		text NULL ≠ text
		text a ≠ text A
		text 7 ≠ text 7.0
		text abc = blob abc
		bigint 9007199254740993 ≠ decimal(20,0) 9007199254740992
		decimal(9,6) 1.000010 ≠ decimal(9,6) 1.000020
		double 1.00001 = double 1.00004
		double 1.00004 ≠ double 1.00006
		double 0.12345 = double 0.12344999999999999
		double 0.12345 = decimal(9,5) 0.12345
		double -0.99995 = int -1
		double 1e21 = text 1000000000000000000000
		float 0.1 = double 0.1
		double -0 = double 0
		double -0.00001 = double 0
		double NaN = double NaN
		double NaN ≠ double 0
		double NaN ≠ double NULL
		double Inf ≠ double 1e308
		date 2024-01-31 = datetime(3) 2024-01-31T00:00:00
		datetime 2024-01-31T08:00:00 = text 2024-01-31T09:00:00+01:00
		datetime(6) 2024-01-31T08:00:00.000001 ≠ timestamp 2024-01-31T08:00:00
		time 08:30:00 = time(3) 08:30:00.000
		time -00:00:01 = bigint -1000000
		time 08:30:10 ≠ text 08:30:01
		json {"a":1} = text {"a":1}
		json "1" ≠ json 1
		int 20240131 ≠ date 2024-01-31`) {
		parts := regexp.MustCompile(`(\S+) (\S*) (=|≠) (\S+) ?(\S*)`).FindStringSubmatch(line)
		got := compare(Comparison{A: sideOf(t, "k int; v "+parts[1], "k", "1,"+parts[2]), B: sideOf(t, "V "+parts[4]+"; K bigint", "", parts[5]+",1")})
		if (got.Verdict == client.Match) != (parts[3] == "=") || parts[3] == "≠" && got.Columns["v"] != 1 {
			t.Errorf("%s: %+v", parts[0], got)
		}
	}
}

func summary(c client.Compared) string {
	text := fmt.Sprintf("%s -%d +%d ~%d ?%d", c.Verdict, c.OnlyInA, c.OnlyInB, c.Changed, c.Undecided)
	show := func(values []*string) (shown []string) {
		for _, value := range values {
			shown = append(shown, *value)
		}
		return shown
	}
	for _, d := range c.Rows {
		text += fmt.Sprintf("; %s %v %v %d%v %d%v", d.Kind, show(d.Key), d.Columns, d.RowsInA, show(d.A), d.RowsInB, show(d.B))
	}
	return text
}

func TestDifferingRowsAreFoundWhileBothSidesChange(t *testing.T) {
	compare := comparer(t)
	hot := func(format string, from int) (readings string) {
		for i := range 2 * rounds {
			readings += fmt.Sprintf(format+"|", from+i)
		}
		return readings
	}
	for _, c := range []struct{ key, a, b, want string }{
		{"", "1,a 2,b", "2,b 1,a", "match -0 +0 ~0 ?0"},
		{"", "1,a 1,a", "2,b 2,b", "differs -2 +2 ~0 ?0; only_in_a [] [id v] 2[1 a] 0[]; only_in_b [] [id v] 0[] 2[2 b]"},
		{"", "1,a 1,a 1,a", "1,a", "differs -2 +0 ~0 ?0; only_in_a [] [id v] 3[1 a] 1[1 a]"},
		{"id", "1,a 2,b", "1,b 2,a", "differs -0 +0 ~2 ?0; changed [1] [v] 1[a] 1[b]; changed [2] [v] 1[b] 1[a]"},
		{"id", "1,a 1,b 1,z", "1,a 1,c 1,z", "differs -0 +0 ~1 ?0; changed [1] [v] 3[b] 3[c]"},
		{"id", "1,a", "1,a 1,a 2,b", "differs -0 +1 ~1 ?0; changed [1] [] 1[] 2[]; only_in_b [2] [v] 0[] 1[b]"},
		// B is always one reading behind.
		{"id", hot("1,%d", 1), hot("1,%d", 0), "match -0 +0 ~0 ?0"},
		{"id", hot("1,%d 2,x", 1), hot("1,%d 2,y", 0), "differs -0 +0 ~1 ?0; changed [2] [v] 1[x] 1[y]"},
		{"id", hot("1,%d", 0), hot("1,%d", 100), "undecided -0 +0 ~0 ?1; undecided [1] [v] 1[6] 1[106]"},
		{"", hot("1,%d", 0), hot("1,%d", 100), "undecided -0 +0 ~0 ?2"},
		{"", "1,a|1,b", "1,z|1,b", "match -0 +0 ~0 ?0"},
	} {
		a, b := sideOf(t, "id int; v text", c.key, strings.Split(c.a, "|")...), sideOf(t, "id int; v text", "", strings.Split(c.b, "|")...)
		if got := summary(compare(Comparison{A: a, B: b})); got != c.want {
			t.Errorf("%q and %q:\n got %s\nwant %s", c.a, c.b, got, c.want)
		}
	}
}

func TestColumnsThatAreNotComparedAreNoMatch(t *testing.T) {
	compare := comparer(t)
	c := Comparison{A: sideOf(t, "id int; old int; at int", "id", "1,2,3"), B: sideOf(t, "id int; new int; at int", "", "1,2,4"), Ignore: []string{"AT"}}
	if got := compare(c); got.Verdict != client.Differs || fmt.Sprint(got.Dropped, got.Added, got.Ignored, got.Changed) != "[old] [new] [at] 0" {
		t.Errorf("%+v", got)
	}
	c.Ignore, c.B.Columns[2].Unreadable = []string{"old", "new"}, true
	if got := compare(c); got.Verdict != client.Undecided || fmt.Sprint(got.Unread) != "[at]" {
		t.Errorf("%+v", got)
	}
	c.Key = []string{"idd"}
	if _, err := c.pair(new(client.Compared)); err == nil || !strings.Contains(err.Error(), `"id"`) {
		t.Errorf("a misspelt key gives %v", err)
	}
}

func TestMoreRowsThanMemoryInAnyOrder(t *testing.T) {
	const rows = 40_000
	lines := make([]string, rows)
	for i := range lines {
		lines[i] = fmt.Sprintf("%d,%064d", i, i)
	}
	a := sideOf(t, "id int; v text", "id", strings.Join(lines, " "))
	rand.New(rand.NewPCG(1, 2)).Shuffle(rows, func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	got := comparer(t)(Comparison{A: a, B: sideOf(t, "id int; v text", "", strings.Join(lines[300:], " ")), Level: func() bool { return true }})
	if got.OnlyInA != 300 || got.OnlyInB+got.Changed != 0 || got.A.Rows != rows || len(got.Rows) != MaxFindings {
		t.Errorf("%d, %d, %d and %d shown", got.OnlyInA, got.OnlyInB, got.Changed, len(got.Rows))
	}
}

func FuzzNumbersRoundAsFractionsDo(f *testing.F) {
	for _, seed := range []string{"0", "-0.00005", "9.99995", "1e-7", "120e2", ".5", "5.", "-", "1e999", "0.00004999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, ok := parseNumber(nil, []byte(text))
		exact, valid := new(big.Rat), false
		if ok && text != "true" && text != "false" {
			_, valid = exact.SetString(text)
		}
		if !valid {
			return
		}
		want := string(trimFraction([]byte(exact.FloatString(Decimals))))
		if got := string(n.round(Decimals).append(nil)); got != want && "-"+got != want {
			t.Errorf("%q rounds to %s, not %s", text, got, want)
		}
	})
}
