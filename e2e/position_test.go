//go:build servers

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/status"
	"millrace/internal/testenv"
)

// losePosition makes changes that no log will ever have.
func (p *project) losePosition(statements ...string) {
	p.t.Helper()
	p.exec(append(statements, "RESET BINARY LOGS AND GTIDS", "UPDATE orders SET quantity = quantity + 1 WHERE id = 2")...)
}

func TestLostPositionAndTheWaysOut(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.StartMySQL(t, testenv.MySQLOptions{GTID: true}))
	guarded := sink{name: "hashes", from: "sales", key: salesHashes.key, options: "max_delete: 50,"}
	writes := p.openShop(500, guarded)
	p.command(0, "run", p.file(), "--once")

	t.Log("it stops, and resync mends it with no process")
	p.losePosition("DELETE FROM orders WHERE id = 1")
	contains(t, p.start().exits(1).stderr.String(), "millrace resync")
	contains(t, p.command(1, "resync", topologyName).stderr.String(), "name the topology's file")
	p.command(0, "resync", p.file())
	p.compare(guarded)

	t.Log("beside another topology the process goes on, and resync starts it again")
	other := filepath.Join(p.dir, "other.yaml")
	elsewhere := testenv.SharedMySQL(t)
	database := elsewhere.NewDatabase(t)
	elsewhere.Exec(t, database, "CREATE TABLE t (id INT PRIMARY KEY)")
	header := strings.NewReplacer("name: "+topologyName, "name: other", p.mysql.Addr+"/"+p.databases["shop"], elsewhere.Addr+"/"+database).Replace(p.header())
	must(t, os.WriteFile(other, []byte(header+"sinks: {t: {from: shop.t, to: cache, key: 'other:{id}'}}"), 0o600))
	writes.write(20)
	p.losePosition("DELETE FROM orders WHERE id = 3")
	running := p.start(other)
	testenv.Eventually(t, "the stop", func() bool { return running.report().Kind == status.PositionLost })
	p.command(0, "resync", topologyName)
	writes.write(20)
	p.wantExact()

	t.Log("a write that was kept out of the log is wrong in our own copy too, which --repair mends")
	p.exec("SET sql_log_bin = OFF", "UPDATE customers SET name = 'unseen' WHERE id < 5")
	p.command(3, "verify", topologyName)
	p.command(0, "verify", topologyName, "--repair")
	p.wantExact()
	running.terminate()

	t.Log("on_lost_position asks nobody, but max_delete still holds")
	topology, err := os.ReadFile(p.file())
	must(t, err)
	p.write(strings.Replace(string(topology), "{type: mysql,", "{type: mysql, on_lost_position: snapshot,", 1))
	before := len(p.readRedis(guarded))
	p.losePosition("DELETE FROM orders WHERE id > 100")
	running = p.start()
	testenv.Eventually(t, "the resync to wait", func() bool { return running.sink(guarded.name).Held != nil })
	if now := len(p.readRedis(guarded)); now != before {
		t.Errorf("the sink went from %d rows to %d", before, now)
	}
	p.command(0, "resume", topologyName, "--allow-deletes", "--server", "http://"+p.addr)
	p.wantExact()
}
