//go:build servers

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testenv"
)

// hazard is a way in which others have gone wrong. $ starts its tables' names.
type hazard struct {
	name, setup, view string
	// Each step is statements, and then the rows that Redis has, as their values in order.
	steps [][2]string
	// lake is what PyIceberg reads at the end, if that is not the same. It is asked of the first five, which are about types.
	lake string
}

var hazards = []hazard{
	{name: "unsigned integers", setup: "CREATE TABLE $ (id BIGINT UNSIGNED PRIMARY KEY, a INT UNSIGNED, b MEDIUMINT UNSIGNED)", view: "SELECT id, a, b FROM shop.$",
		steps: [][2]string{{"INSERT INTO $ VALUES (18446744073709551615, 4000000000, 16777215)", "18446744073709551615 4000000000 16777215"}}},
	{name: "decimals", setup: "CREATE TABLE $ (id INT PRIMARY KEY, g INT, d DECIMAL(36,18))", view: "SELECT g, SUM(d) AS total FROM shop.$ GROUP BY g",
		steps: [][2]string{{"INSERT INTO $ VALUES (1, 1, 0.000000421700000000), (2, 1, 123456789012345678.000000000000000001)", "1 123456789012345678.000000421700000001"}}},
	{name: "zero dates", setup: "CREATE TABLE $ (id INT PRIMARY KEY, dt DATETIME NOT NULL)", view: "SELECT id, dt FROM shop.$",
		steps: [][2]string{{"SET sql_mode = '';INSERT INTO $ VALUES (1, 0), (2, '1970-01-01')", "1 0000-00-00 00:00:00|2 1970-01-01 00:00:00"}}, lake: "1 NULL|2 1970-01-01 00:00:00"},
	{name: "negative times", setup: "CREATE TABLE $ (id INT PRIMARY KEY, d TIME(2))", view: "SELECT id, d FROM shop.$",
		steps: [][2]string{{"INSERT INTO $ VALUES (1, '-00:00:00.35'), (2, '-838:59:59'), (3, '100:00:00')", "1 -00:00:00.35|2 -838:59:59.00|3 100:00:00.00"}}, lake: "1 -350000|2 -3020399000000|3 360000000000"},
	{name: "bits", setup: "CREATE TABLE $ (id INT PRIMARY KEY, a BIT(16), b BIT(64))", view: "SELECT id, a, b FROM shop.$",
		steps: [][2]string{{"INSERT INTO $ VALUES (1, 0x0A01, 0x8000000000000003)", "1 2561 9223372036854775811"}}},
	{name: "enums and sets", setup: "CREATE TABLE $ (id INT PRIMARY KEY, e ENUM('new','paid'), s SET('x','y','z'));INSERT INTO $ VALUES (1, 'paid', 'x,z')",
		view: "SELECT e, s, COUNT(*) AS n FROM shop.$ GROUP BY e, s", steps: [][2]string{{"INSERT INTO $ VALUES (2, 'paid', 'x,z')", "paid x,z 2"}}},
	{name: "JSON", setup: `CREATE TABLE $ (id INT PRIMARY KEY, j JSON, n INT);INSERT INTO $ VALUES (1, '{"k":2e16,"m":3.0}', 1), (2, '1', 1)`, view: "SELECT id, j, n FROM shop.$",
		steps: [][2]string{{"UPDATE $ SET n = 2", `1 {"k": 2e16, "m": 3.0} 2|2 1 2`}, {"DELETE FROM $ WHERE id = 1", "2 1 2"}}},
	{name: "character sets", setup: "CREATE TABLE $ (id INT PRIMARY KEY, a VARCHAR(9) CHARSET gbk, b VARCHAR(9) CHARSET latin1)", view: "SELECT id, a, b FROM shop.$",
		steps: [][2]string{{"INSERT INTO $ VALUES (1, '山水', 'é€')", "1 山水 é€"}}},
	{name: "invisible columns", setup: "CREATE TABLE $ (id INT INVISIBLE PRIMARY KEY, a INT, h INT INVISIBLE, g INT AS (a * 2) VIRTUAL, z INT)", view: "SELECT id, a, h, g, z FROM shop.$",
		steps: [][2]string{{"INSERT INTO $ (id, a, h, z) VALUES (1, 4, 7, 9)", "1 4 7 8 9"}}},
	{name: "no primary key", setup: "CREATE TABLE $ (a INT, b INT);INSERT INTO $ VALUES (1, 1), (1, 1), (2, 2)", view: "SELECT b, SUM(a) AS total FROM shop.$ GROUP BY b",
		steps: [][2]string{{"UPDATE $ SET b = 5 WHERE a = 1 LIMIT 1", "1 1|2 2|5 1"}}},
	{name: "a new primary key", setup: "CREATE TABLE $ (id INT PRIMARY KEY, v CHAR(1));INSERT INTO $ VALUES (1, 'p')", view: "SELECT id, v FROM shop.$",
		steps: [][2]string{{"UPDATE $ SET id = 2", "2 p"}}},
	{name: "TRUNCATE", setup: "CREATE TABLE $ (id INT PRIMARY KEY)", view: "SELECT id, (SELECT COUNT(*) FROM shop.$) AS n FROM shop.$",
		steps: [][2]string{{"INSERT INTO $ VALUES (1), (2);TRUNCATE $;INSERT INTO $ VALUES (3)", "3 1"}}},
	{name: "cascades", setup: "CREATE TABLE $_up (id INT PRIMARY KEY);CREATE TABLE $ (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES $_up (id) ON DELETE CASCADE);" +
		"INSERT INTO $_up VALUES (1), (2);INSERT INTO $ VALUES (1, 1), (2, 1), (3, 2)", view: "SELECT id FROM shop.$", steps: [][2]string{{"DELETE FROM $_up WHERE id = 1", "3"}}},
	{name: "savepoints", setup: "CREATE TABLE $ (id INT PRIMARY KEY)", view: "SELECT id FROM shop.$",
		steps: [][2]string{{"BEGIN;INSERT INTO $ VALUES (1);SAVEPOINT s;INSERT INTO $ VALUES (2);ROLLBACK TO s;INSERT INTO $ VALUES (3);COMMIT", "1|3"}}},
	{name: "a minimal row image", setup: "CREATE TABLE $ (id INT PRIMARY KEY, a INT, b INT);INSERT INTO $ VALUES (1, 5, 6)", view: "SELECT id, a, b FROM shop.$",
		steps: [][2]string{{"SET binlog_row_image = MINIMAL;UPDATE $ SET a = 7", "1 7 6"}}},
	{name: "an update of a joined row", setup: "CREATE TABLE $ (id INT PRIMARY KEY, n INT, shop INT);CREATE TABLE $_shop (id INT PRIMARY KEY, name TEXT);" +
		"INSERT INTO $ VALUES (1, 0, 7);INSERT INTO $_shop VALUES (7, 'seven'), (8, 'eight')", view: "SELECT o.id, o.n, s.name FROM shop.$ o LEFT JOIN shop.$_shop s ON o.shop = s.id",
		steps: [][2]string{{"UPDATE $ SET n = 1", "1 1 seven"}, {"UPDATE $ SET shop = 8", "1 1 eight"}}},
	{name: "an outer join's row of NULLs", setup: "CREATE TABLE $ (k INT PRIMARY KEY);CREATE TABLE $_b (id INT PRIMARY KEY, k INT)", view: "SELECT b.id, a.k FROM shop.$ a LEFT JOIN shop.$_b b ON a.k = b.k",
		steps: [][2]string{{"INSERT INTO $_b VALUES (1, 6);DELETE FROM $_b;INSERT INTO $ VALUES (6)", "NULL 6"}, {"INSERT INTO $_b VALUES (1, 6), (2, 6)", "1 6|2 6"},
			{"DELETE FROM $_b WHERE id = 1", "2 6"}, {"DELETE FROM $_b", "NULL 6"}}},
	{name: "a sum of NULLs", setup: "CREATE TABLE $ (g INT, v INT);INSERT INTO $ VALUES (1, 8), (1, NULL)", view: "SELECT g, COUNT(*) AS n, SUM(v) AS total, MAX(v) AS most FROM shop.$ GROUP BY g",
		steps: [][2]string{{"DELETE FROM $ WHERE v = 8", "1 1 NULL NULL"}, {"DELETE FROM $", ""}, {"INSERT INTO $ VALUES (1, 4)", "1 1 4 4"}}},
	{name: "collations", setup: "CREATE TABLE $ (code VARCHAR(9));CREATE TABLE $_b (code VARCHAR(9))", view: "SELECT a.code, COUNT(*) AS n FROM shop.$ a JOIN shop.$_b b USING (code) GROUP BY a.code",
		steps: [][2]string{{"INSERT INTO $ VALUES ('Rex'), ('rex');INSERT INTO $_b VALUES ('REX')", "Rex 2"}}},
}

// Each runs through the log, and a second state then finds by a snapshot that there is nothing to write.
func TestHazardsOfValuesAndViews(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	exec := func(name, statements string) {
		p.exec(strings.Split(strings.ReplaceAll(statements, "$", name), ";")...)
	}
	columns := make([][]string, len(hazards))
	for i, h := range hazards {
		name := fmt.Sprint("h", i)
		exec(name, h.setup)
		p.views[name] = strings.ReplaceAll(h.view, "$", name)
		result, err := p.mysql.Root(t, p.databases["shop"]).Execute(strings.ReplaceAll(p.views[name], "shop.", ""))
		must(t, err)
		for _, field := range result.Fields {
			columns[i] = append(columns[i], string(field.Name))
		}
		key := name + ":{" + strings.Join(columns[i], "}:{") + "}"
		p.sinks = append(p.sinks, sink{name: name, from: name, key: key}, sink{name: name + "_lake", from: name, table: "h." + name})
	}
	p.save()
	show := func(i int, records []record) string {
		var rows []string
		for _, r := range records {
			var values []string
			for _, column := range columns[i] {
				value, present := r[column]
				if !present {
					value = "NULL"
				}
				values = append(values, value)
			}
			rows = append(rows, strings.Join(values, " "))
		}
		slices.Sort(rows)
		return strings.Join(rows, "|")
	}
	running := p.startLive()
	for i, h := range hazards {
		name := fmt.Sprint("h", i)
		for _, step := range h.steps {
			exec(name, step[0])
			p.command(0, "wait", topologyName+"/"+name)
			if got := show(i, slices.Collect(maps.Values(p.readRedis(p.sinks[2*i])))); got != step[1] {
				t.Errorf("%s: after %s, Redis has %q, want %q", h.name, step[0], got, step[1])
			}
		}
	}
	p.wait()
	p.verify()
	running.terminate()
	for i, h := range hazards[:5] {
		if got, want := show(i, p.readLake(p.sinks[2*i+1].table)), cmp.Or(h.lake, h.steps[len(h.steps)-1][1]); got != want {
			t.Errorf("%s: Iceberg has %q, want %q", h.name, got, want)
		}
	}
	for _, s := range p.elsewhere().startLive().report().Sinks {
		if s.Records > 0 {
			t.Errorf("the snapshot gave %s other rows than the log had", s.Name)
		}
	}
}
