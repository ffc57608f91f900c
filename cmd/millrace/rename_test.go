package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"millrace/topology"
)

// In this file, @ is the view's name.
const toRename = `version: 1
name: sales   # sales, as before
x-both: &both {from: @, to: cache}
views:
  "@": SELECT id, total FROM db.sales
  best: |
    -- The größte of the sales.
    SELECT 'größte' AS kind, MAX(@.total) AS sales
    FROM   @
  folded: >-
    SELECT id
    FROM @ WHERE total > ${LEAST:-1}
  quoted: "SELECT '\u00e9' AS e FROM @"
  secretive: SELECT id FROM db.t WHERE pin = ${UNSET}
sinks:
  sales: {<<: *both, key: "sales:{id}"}
  again: {<<: *both, key: "again:{id}"}
  plain: {from: '@', to: cache, key: sales}
reports:
  daily: {from: @, time: @.at, dimensions: [sales, {big: @.total > 9}], measures: {sales: distinct(@.id)}, where: "sales <> 'sales.id'"}
tests:
  cases:
    sales:
      - expect: {@: [{id: 1}], best: [{sales: 1}]}`

func named(name string) string { return strings.ReplaceAll(toRename, "@", name) }

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestRenameKeepsAllOtherBytes(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"plain":        func(text string) string { return text },
		"BOM and CRLF": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n" },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		},
	} {
		file := writeFile(t, save(named("sales")))
		output, code := millrace(t, "rename", "sales", "all_deals", file)
		if got := readFile(t, file); code != 0 || got != save(named("all_deals")) || !strings.HasSuffix(output, ": 9 lines changed\n") {
			t.Errorf("%s: exit %d, %s\n%s", name, code, output, got)
		}
	}
}

func TestRenameFindsADatasetWhereverItIsNamed(t *testing.T) {
	const text = `version: 1
name: store   # store.old
views:
  old: SELECT TABLE.id FROM CONN.TABLE JOIN store.older USING (id)
sinks:
  old:   {from: CONN.TABLE, to: other, table: old}
  kept:  {from: old, to: CONN, table: "TABLE"}
  every: {from: "store.*", to: store, table: "{table}"}
reports:
  old: {from: CONN.TABLE, time: CONN.TABLE.at, where: old > TABLE.id}
indexes:
  old: {from: CONN.TABLE}
policies:
  one: {type: row, table: CONN.TABLE}
gateway:
  tokens: {app: {read: [old, CONN.TABLE], write: CONN.TABLE}}
tests:
  tables: {CONN.TABLE: {key: id}}
  rows: {CONN.TABLE: []}
  cases:
    one:
      - {insert: {CONN.TABLE: [[1]]}, expect: {old: [[1]]}}
`
	with := func(connection, table string) string {
		return strings.NewReplacer("CONN", connection, "TABLE", table).Replace(text)
	}
	file := writeFile(t, with("store", "old"))
	output, code := millrace(t, "rename", "store.old", "vault.new", file, "--server", "none")
	if got := readFile(t, file); code != 0 || got != with("vault", "new") || !strings.Contains(output, "millrace alias add vault.new store.old") {
		t.Errorf("exit %d, %s\n%s", code, output, got)
	}
}

func TestRenameDryRunOnlyPrints(t *testing.T) {
	file := writeFile(t, named("sales"))
	output, code := millrace(t, "rename", "sales", "deals", file, "--dry-run")
	if code != 0 || !strings.Contains(output, "@@ -9 +9 @@\n-    FROM   sales\n+    FROM   deals\n") || readFile(t, file) != named("sales") {
		t.Errorf("exit %d:\n%s", code, output)
	}
}

func TestRenameKeepsLinksAndPermissions(t *testing.T) {
	file := writeFile(t, named("sales"))
	link := filepath.Join(t.TempDir(), "link.yaml")
	if err := errors.Join(os.Symlink(file, link), os.Chmod(file, 0o640)); err != nil {
		t.Fatal(err)
	}
	output, code := millrace(t, "rename", "sales", "deals", link, writeFile(t, "version: 1\nname: other\n"))
	if info, err := os.Stat(file); code != 0 || err != nil || info.Mode() != 0o640 || readFile(t, file) != named("deals") {
		t.Errorf("exit %d, %v, %v:\n%s", code, info, err, output)
	}
}

func TestRenameWritesNothingAfterAMistake(t *testing.T) {
	const views = "views:\n  sales: SELECT 1\n"
	for _, c := range []struct{ from, to, other, want string }{
		{"sale", "deals", "", `no file has the name "sale"; try "sales"`},
		{"db.sales", "deals", "", "cannot name a dataset"},
		{"db.sale", "db.deals", "", `try "db.sales"`},
		{"bus.sales", "bus.deals", "sinks:\n  sales: {from: v, to: bus}\n", ":2:3: this sink writes to bus.sales only because of its own name"},
		{"sales", "a.b", "", "cannot name a view"},
		{"sales", "null", "", "YAML does not read null as a word"},
		{"sales", "Best", "", `:6:3: there is already a view named "best"`},
		{"sales", "daily", "", `the report "daily" is a view of that name`},
		{"sales", "deals", "views: [", "t.yaml:1:"},
		{"sales", "deals", views + "  v: SELECT 1 FROM ${VIEW:-sales}\n", ":3:20: sales comes from a variable"},
		{"sales", "deals", views + "  v: SELECT ${UNSET} FROM sales\n", "UNSET is not set"},
		{"sales", "deals", views + "sinks:\n  s: {from: &name sales, key: *name}\n", ":4:26: this shares an anchor"},
	} {
		sound, other := writeFile(t, named("sales")), writeFile(t, cmp.Or(c.other, "version: 1\n"))
		output, code := millrace(t, "rename", c.from, c.to, sound, other)
		if code != exitMistake || !strings.Contains(output, c.want) || readFile(t, sound) != named("sales") {
			t.Errorf("%+v: exit %d, %s", c, code, output)
		}
	}
}

func TestTheExamplesPassTheirTestsWithEveryViewRenamed(t *testing.T) {
	examples, _ := filepath.Glob("../../examples/*/*.yaml")
	renamed := 0
	for _, example := range examples {
		original := readFile(t, example)
		file := writeFile(t, original)
		doc, err := topology.ReadDocument(file, []byte(original))
		if err != nil {
			t.Fatal(err)
		}
		var commands [][]string
		for _, view := range doc.Views() {
			commands = slices.Insert(commands, len(commands)/2, []string{"rename", view, view + "_2", file}, []string{"rename", view + "_2", view, file})
			renamed++
		}
		for _, command := range slices.Insert(commands, len(commands)/2, []string{"test", file}) {
			if output, code := millrace(t, command...); code != 0 {
				t.Fatalf("%s: %v: exit %d\n%s", example, command, code, output)
			}
		}
		if back := readFile(t, file); back != original {
			t.Errorf("%s, renamed there and back, is:\n%s", example, back)
		}
	}
	if renamed < 5 {
		t.Errorf("only %d views were found", renamed)
	}
}
