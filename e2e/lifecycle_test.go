//go:build servers

package e2e

import (
	"os"
	"strings"
	"testing"
)

// slowLake commits only for a waiter, or when the process ends.
var slowLake = sink{name: "sales_lake", from: "sales", table: "shop.sales", options: "commit: 1h,"}

func TestRunOnceCommitsEverySinkAndEnds(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 1000, salesHashes, slowLake)
	if printed := p.command(0, "run", p.file(), "--once").stdout.String(); printed != "" {
		t.Errorf("logs belong on stderr, but stdout has:\n%s", printed)
	}
	p.verify()
	// Writes that never pause must not keep it from ending.
	writes.during(p.start("--once"))
	writes.write(300)
	p.command(0, "run", p.file(), "--once")
	p.compare(p.sinks...)
}

func TestSIGTERMDeliversWhatWasRead(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 1000, salesHashes, slowLake)
	running := p.startLive()
	writes.write(300)
	p.command(0, "wait", topologyName+"/"+salesHashes.name)
	running.terminate()
	p.compare(p.sinks...)
}

func TestSIGTERMDuringTheCopy(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 10000, salesHashes)
	p.mysqlOptions = "?snapshot_range_rows=1"
	p.save()
	running := p.start()
	writes.until("the copy to begin", func() bool { return len(running.source().Snapshot) > 0 })
	running.terminate()
	p.mysqlOptions = ""
	p.save()
	p.start()
	p.wantExact()
}

func TestSecondProcessFencesTheFirst(t *testing.T) {
	t.Parallel()
	for _, s := range []sink{salesHashes, visitsLake} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			p, writes := newShop(t, 1000, s)
			first, other := p.startLive(), p.elsewhere()
			second := other.start()
			writes.until("the first process to end", first.ended)
			contains(t, first.exits(1).stderr.String(), "another millrace process has taken this sink over")
			other.wait()
			other.verify()

			t.Log("the first takes it back, from its own older state")
			p.start()
			writes.until("the second process to end", second.ended)
			second.exits(1)
			p.wantExact()
		})
	}
}

func TestStateFolderServesOneProcess(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 200, salesHashes)
	p.startLive()
	other := p.elsewhere()
	other.state = p.state
	contains(t, other.start().exits(2).stderr.String(), p.state, "stop that process first")
	other = p.elsewhere()
	other.addr = p.addr
	contains(t, other.start().exits(2).stderr.String(), p.addr, "--listen")
	writes.write(50)
	p.wantExact()
}

func TestLostOrRestoredStateEndsWithRightSinks(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 2000, salesHashes, salesLake, visitsLake)
	p.command(0, "run", p.file(), "--once")
	backup := p.elsewhere()
	backup.copyStateOf(p)

	must(t, os.RemoveAll(p.state))
	writes.write(20)
	running := p.startLive()
	p.compare(salesHashes)
	p.verify()
	if written, rows := running.sink(salesHashes.name).Records, len(p.answer(salesHashes)); written == 0 || written > int64(rows/2) {
		t.Errorf("%d of %d rows were written, which is not just the difference", written, rows)
	}
	writes.write(200)
	p.wait()
	running.terminate()

	writes.write(200)
	backup.start()
	backup.wantExact()
}

func TestEditedTopologyEndsWithRightSinks(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 1000, salesHashes, salesLake)
	p.command(0, "run", p.file(), "--once")
	for _, edit := range [][2]string{
		{"<> 'void'", "= 'open'"},
		{"o.quantity * p.price", "o.quantity * p.price * 1.5"},
		{"c.tier,", "o.memo,"},
		{"LEFT JOIN", "JOIN"},
	} {
		t.Logf("%s becomes %s", edit[0], edit[1])
		p.views["sales"] = strings.Replace(p.views["sales"], edit[0], edit[1], 1)
		p.save()
		writes.write(100)
		p.command(0, "run", p.file(), "--once")
		p.compare(salesHashes)
		p.verify()
	}
	p.sinks = []sink{{name: salesHashes.name, from: "sales", key: salesHashes.key, json: true}, salesDocuments, salesLake}
	p.save()
	p.startLive()
	writes.write(100)
	p.wantExact()
}

func TestForeignDataIsRefusedWithoutAdopt(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 200, sink{name: "theirs", from: "shop.products", table: salesLake.table})
	p.command(0, "run", p.file(), "--once")
	theirs := p.sinks[0]
	must(t, p.cache.MSet(t.Context(), "sale:999999", "theirs", "sale:1:notes", "not of the sink's shape").Err())

	p.sinks = []sink{salesHashes, salesLake}
	p.save()
	for _, command := range []string{"check", "run"} {
		contains(t, p.command(2, command, p.file()).stderr.String(), "sink hashes", "sink sales_lake", "adopt: true")
	}
	if keys := p.cache.Keys(t.Context(), "*").Val(); len(keys) != 2 {
		t.Errorf("a refused sink wrote to Redis, which has %q", keys)
	}
	p.compare(theirs)

	for i := range p.sinks {
		p.sinks[i].options += "adopt: true,"
	}
	p.save()
	p.command(0, "run", p.file(), "--once")
	if p.cache.Del(t.Context(), "sale:1:notes").Val() != 1 {
		t.Error("a key that the template cannot produce was deleted")
	}
	p.compare(p.sinks...)
}
