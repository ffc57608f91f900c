package mysql

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/statement"
)

func storedPositions(t testing.TB) []string {
	text, err := os.ReadFile("testdata/positions-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func TestStoredPositionsStillRead(t *testing.T) {
	for _, text := range storedPositions(t) {
		if p, err := parsePosition(connectors.Position(text)); err != nil || string(p.text()) != text {
			t.Errorf("%s: got %+v, %v", text, p, err)
		}
	}
	// Stored positions hold digests.
	if got := digest(""); got != "ef46db3751d8" {
		t.Errorf("the digest has become %s", got)
	}
}

func TestUnusablePositionsAreRefused(t *testing.T) {
	for text, want := range map[connectors.Position]string{
		`binlog.000001:4`:         "not a MySQL position",
		`{"mysql":2,"file":[]}`:   "a later millrace",
		`{"mysql":1}`:             "incomplete",
		`{"mysql":1,"gtids":"x"}`: "GTID",
		`{"mysql":1,"file":"f","tables":["t"],"copy":[{"through":["1' OR '1"]}]}`: "malformed key",
	} {
		err := Open(Config{}).Read(t.Context(), connectors.ReadRequest{From: text})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestReached(t *testing.T) {
	const origin = "3e11fa47-71ca-11e1-9e33-c80aa9429562:"
	at := func(server, file string, offset uint64, gtids string) connectors.Position {
		p := position{Server: server, Point: binlog.Point{File: file, Offset: offset}}
		if gtids != "" {
			p.gtids, _ = parseGTIDs(origin+gtids, false)
		}
		return p.text()
	}
	copying := connectors.Position(storedPositions(t)[1])
	for _, test := range []struct {
		have, want connectors.Position
		reached    bool
	}{
		{at("a", "log.000001", 9, ""), at("a", "log.000001", 9, ""), true},
		{at("a", "log.000001", 9, ""), at("a", "log.000001", 1<<32+1, ""), false},
		{at("a", "log.1000000", 4, ""), at("a", "log.999999", 9, ""), true},
		{at("a", "log.000002", 9, ""), at("b", "log.000001", 9, ""), false},
		{at("a", "log.000001", 9, "1-5"), at("b", "log.000002", 9, "1-4"), true},
		{at("a", "log.000002", 9, "1-3:5"), at("b", "log.000001", 9, "1-4"), false},
		{copying, copying, false},
		{"", at("a", "log.000001", 4, ""), false},
	} {
		if Open(Config{}).Reached(test.have, test.want) != test.reached {
			t.Errorf("Reached(%s, %s) is not %t", test.have, test.want, test.reached)
		}
	}
}

func FuzzPosition(f *testing.F) {
	for _, text := range storedPositions(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parsePosition(connectors.Position(text))
		if err != nil {
			return
		}
		if second, err := parsePosition(first.text()); err != nil || second.text() != first.text() || second.covers(first) != first.exact() {
			t.Errorf("%s does not read back as itself: %v", first.text(), err)
		}
	})
}

func TestStoredNotesStillRead(t *testing.T) {
	r := &reading{watch: &watchList{tables: []*watched{{name: statement.Name{Database: "shop", Table: "orders"}}}}}
	content, err := os.ReadFile("testdata/notes-v1.json")
	if err != nil || json.Unmarshal(content, &r.notes) != nil {
		t.Fatal("the fixture cannot be read", err)
	}
	r.recallShapes()
	orders := r.watch.tables[0]
	for offset, want := range []string{"id n", "extra id n"} {
		if got := orders.columnsAt(binlog.Point{File: "binlog.000002", Offset: 899 + uint64(offset)}); strings.Join(got, " ") != want {
			t.Errorf("the columns are %q, want %s", got, want)
		}
	}
	log := binlog.NewReader(nil, binlog.Point{}, func(string, string) int { return 0 })
	log.Open = true
	var kinds []binlog.Kind
	for log.Replay(r.notes[preparedNote+"X'78',X'',1"]); log.Ready(); {
		step, err := log.Next()
		if kinds = append(kinds, step.Kind); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Contains(kinds, binlog.Delete) {
		t.Errorf("the prepared transaction has the steps %v", kinds)
	}
}
