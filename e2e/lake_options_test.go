//go:build servers

package e2e

import (
	"slices"
	"testing"

	"millrace/internal/testenv"
)

func TestExpiredRowsAreNoFaultAndAreNotRevived(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE events (id INT PRIMARY KEY, at DATETIME)",
		"INSERT INTO events VALUES (1, UTC_TIMESTAMP() - INTERVAL 40 DAY), (2, UTC_TIMESTAMP() - INTERVAL 20 DAY), (3, UTC_TIMESTAMP()), (4, NULL)")
	keep := func(period string, flags []string, want ...string) {
		t.Helper()
		p.sinks = []sink{{name: "recent", from: "shop.events", table: "shop.events", options: "commit: 100ms, write_mode: copy_on_write, keep_rows: {column: at, for: " + period + "},"}}
		p.save()
		p.start(append(flags, "--once")...).exits(0)
		var ids []string
		for _, r := range p.readLake("shop.events") {
			ids = append(ids, r["id"])
		}
		if slices.Sort(ids); !slices.Equal(ids, want) {
			t.Fatalf("for %s the table keeps %v, want %v", period, ids, want)
		}
		p.verify()
	}
	keep("30d", nil, "2", "3", "4")
	keep("10d", []string{"--resnapshot"}, "3", "4")
	keep("50d", nil, "1", "2", "3", "4")

	t.Log("a young row that is missing is still a fault")
	p.exec("INSERT INTO events VALUES (5, UTC_TIMESTAMP()), (6, UTC_TIMESTAMP() - INTERVAL 60 DAY)")
	contains(t, p.command(3, "verify", p.file()).stdout.String(), "id=5", "1 differ")
}

func TestMistakesInIcebergOptionsArePlaced(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 10, sink{name: "wrong", from: "sales", table: "shop.sales", options: "sort_by: [id, totl], bloom: nothing, keep_rows: {column: customer, for: 1d},"})
	contains(t, p.command(2, "check", p.file()).stderr.String(),
		`:25: sink wrong: the view has no column "totl"`, `the view has no column "nothing"`, "keep_rows needs a DATE, DATETIME or TIMESTAMP, and customer is")
}

func TestAValueOf64MBReachesTheLake(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE files (id INT PRIMARY KEY, content LONGTEXT)", "INSERT INTO files VALUES (2, 'small')")
	p.sinks = []sink{{name: "files", from: "shop.files", table: "shop.files", options: "commit: 100ms,"}}
	p.save()
	p.startLive()
	p.exec("INSERT INTO files VALUES (1, REPEAT('0123456789abcdef', 64000000 / 16))")
	p.wait()
	p.compare(p.sinks...)
}
