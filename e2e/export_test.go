//go:build servers

package e2e

import (
	"testing"

	"millrace/internal/testenv"
)

func TestExportFillsInTablesOrRefusesAllAtOnce(t *testing.T) {
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE slots (id INT PRIMARY KEY, price DECIMAL(6,2), name VARCHAR(9))")
	p.views["priced"] = "SELECT id, price FROM shop.slots"
	p.sinks = []sink{{name: "cached", from: "priced", key: "slot:{id}"}}
	p.save()
	script := p.command(0, "export", "flink", p.file(), "--redis-connector", "print").stdout.String()
	contains(t, script, "`price` DECIMAL(6, 2)", "'password' = '${MYSQL_PASSWORD}'", "INSERT INTO `sink:cached`")

	p.views["priced"], p.views["wrong"] = "SELECT id, MD5(name) AS hash FROM shop.slots", "SELECT prise FROM shop.slots"
	p.save()
	refused := p.command(2, "export", "flink", p.file())
	contains(t, refused.stderr.String(), ":10:16: MD5 has no translation", `no column "prise"`, "--redis-connector")
	if printed := refused.stdout.String(); printed != "" {
		t.Errorf("a refused export printed:\n%s", printed)
	}
}
