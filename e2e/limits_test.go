//go:build servers && limits

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/testenv"
)

const memoryCap = 1 << 30

// capped is a project whose process must stay under the cap, with three quarters of it as its budget.
type capped struct {
	*project
	running *process
	began   time.Time
}

func newCapped(t *testing.T, statements ...string) *capped {
	c := &capped{project: newProject(t, testenv.StartMySQL(t, testenv.MySQLOptions{Flags: []string{"--max-allowed-packet=1G", "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G"}}))}
	c.exec(append([]string{"SET cte_max_recursion_depth = 100000000"}, statements...)...)
	return c
}

func (c *capped) run() {
	c.save()
	c.running, c.began = c.start("--memory", "768MiB"), time.Now()
	c.settle("the first load")
}

// patiently is command without its time limit.
func (c *capped) patiently(command string) {
	p := c.spawn(nil, command, c.name)
	if err := p.Wait(); err != nil {
		c.t.Fatalf("%s: %v\n%s", command, err, &p.stderr)
	}
}

func (c *capped) settle(what string) {
	c.patiently("wait")
	report := c.running.report()
	c.t.Logf("%s: done at %s, with %d MiB of state, and lately at most %d MiB resident", what, time.Since(c.began).Round(time.Second), report.StateBytes>>20, report.Process.PeakResidentBytes>>20)
}

// finish ends the process, and has verify compare its sinks.
func (c *capped) finish() {
	c.running.terminate()
	// Linux counts in KiB.
	peak := c.running.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	if c.t.Logf("the peak was %d MiB", peak>>20); peak > memoryCap {
		c.t.Error("that is over the cap")
	}
	verifier := c.spawn(nil, "verify", c.file())
	if err := verifier.Wait(); err != nil || strings.Count(verifier.stdout.String(), " rows, no difference\n") != len(c.sinks) {
		c.t.Fatalf("verify: %v\n%.2000s%.2000s", err, &verifier.stdout, &verifier.stderr)
	}
	c.t.Log(&verifier.stdout)
}

func TestLimitOneTransaction(t *testing.T) {
	c := newCapped(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	c.sinks = []sink{{name: "cached", from: "shop.t", key: "t:{id}"}, {name: "lake", from: "shop.t", table: "shop.t"}}
	c.run()
	c.exec("SET cte_max_recursion_depth = 100000000", fill("t", 5_000_000, "n, n % 1000"))
	c.settle("5,000,000 inserts")
	c.exec("UPDATE t SET n = n + 1")
	c.settle("5,000,000 updates")
	c.finish()
}

func TestLimitFanOut(t *testing.T) {
	c := newCapped(t, "CREATE TABLE shops (id INT PRIMARY KEY, name VARCHAR(40))", "INSERT INTO shops VALUES (1, 'old'), (2, 'other')",
		"CREATE TABLE orders (id INT PRIMARY KEY, shop INT)", fill("orders", 2_000_010, "n, IF(n > 10, 1, 2)"),
		"ALTER TABLE orders ADD FOREIGN KEY (shop) REFERENCES shops (id) ON UPDATE CASCADE")
	c.views["named"] = "SELECT o.id, o.shop, s.name FROM shop.orders o JOIN shop.shops s ON s.id = o.shop"
	c.sinks = []sink{{name: "cached", from: "named", key: "o:{id}"}, {name: "lake", from: "named", table: "shop.named"}}
	c.run()
	c.exec("UPDATE shops SET name = 'new' WHERE id = 1")
	c.settle("one row that joins 2,000,000")
	c.exec("UPDATE shops SET id = 3 WHERE id = 1")
	c.settle("one row that cascades to 2,000,000")
	c.finish()
}

func TestLimitLargeValues(t *testing.T) {
	const values = 20
	insert := func(id int) string {
		return fmt.Sprintf("INSERT INTO files VALUES (%d, 0, REPEAT(MD5(%[1]d), 2000000))", id)
	}
	c := newCapped(t, "CREATE TABLE files (id INT PRIMARY KEY, n INT, content LONGTEXT)")
	for id := range values {
		c.exec(insert(id))
	}
	c.sinks = []sink{{name: "cached", from: "shop.files", key: "file:{id}"}, {name: "lake", from: "shop.files", table: "shop.files"}}
	c.run()
	c.exec(insert(values), insert(values+1), "UPDATE files SET n = 1 WHERE id = 0", "DELETE FROM files WHERE id = 1")
	c.settle("single changes")
	c.exec("UPDATE files SET content = CONCAT(content, '.') WHERE id > 10")
	c.settle("one transaction that changes the last byte of 11")
	c.patiently("resync")
	c.settle("a resync")
	c.finish()
}

func TestLimitLargeState(t *testing.T) {
	// The server computes the wide column as it is read, so only the state holds it.
	const rows = 10 * memoryCap / 2048
	c := newCapped(t, "CREATE TABLE wide (id INT PRIMARY KEY, kind INT, body VARBINARY(2048) AS (REPEAT(UNHEX(MD5(id + kind)), 128)) VIRTUAL)",
		"CREATE TABLE kinds (id INT PRIMARY KEY, label INT)", fill("kinds", 10_000, "n, n % 100"),
		"SET sql_log_bin = OFF", fill("wide (id, kind)", rows, "n, 1 + n % 10000"))
	c.views["sums"] = "SELECT k.label, COUNT(*) AS n, SUM(CRC32(w.body)) AS total FROM shop.wide w JOIN shop.kinds k ON k.id = w.kind GROUP BY k.label"
	c.sinks = []sink{{name: "sums", from: "sums", key: "sum:{label}"}}
	c.run()
	if size := c.running.report().StateBytes; size < 10*memoryCap {
		t.Errorf("the state has only %d bytes", size)
	}
	c.exec("UPDATE wide SET kind = 1 + kind % 10000 WHERE id % 100 = 0", "UPDATE kinds SET label = label + 1 WHERE id <= 100")
	c.settle("changes all over it")
	c.finish()
}
