//go:build servers

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/status"
	"millrace/internal/testenv"
)

func (p *project) office() office { return office{project: p, server: p.addr} }

func TestPauseResyncAndRepair(t *testing.T) {
	t.Parallel()
	guarded := salesHashes
	guarded.options = "max_delete: 10%,"
	p, writes := newShop(t, 300, guarded, salesLake)
	o, ctx := p.office(), t.Context()
	running := p.startLive()

	contains(t, o.do(0, "pause", "store/hashes"), "store/hashes: paused")
	contains(t, o.do(2, "pause", "store/hash"), `try "hashes"`)
	before := p.readRedis(guarded)
	writes.write(20)
	running.Kill()
	p.start()
	contains(t, o.do(1, "wait", "store"), "sink hashes is paused")
	contains(t, o.do(0, "status"), "paused since")
	contains(t, o.do(3, "resync", "store/hashes"), "since it is paused")
	if diff := cmp.Diff(before, p.readRedis(guarded)); diff != "" {
		t.Fatal(diff)
	}
	o.do(0, "resume", p.file())
	p.wait()
	p.compare(guarded)

	spoil := func(strays int) {
		for i := range strays {
			must(t, p.cache.HSet(ctx, fmt.Sprint("sale:", 9000+i), "id", i).Err())
		}
		must(t, p.cache.HSet(ctx, "sale:"+p.answer(guarded)[0]["id"], "total", "wrong").Err())
	}
	spoil(2)
	contains(t, o.do(0, "resync", "store", "--dry-run"), "would write 1 and delete 2", "would write 0 and delete 0")
	contains(t, o.do(0, "resync", "store/hashes"), "wrote 1 and deleted 2")
	p.compare(guarded)
	spoil(2)
	contains(t, o.do(0, "verify", p.file(), "--repair"), "3 repaired, no difference left")
	p.compare(guarded)

	spoil(100)
	contains(t, o.do(3, "resync", "store/hashes", "--dry-run"), "delete 100, which is over max_delete")
	contains(t, o.do(3, "verify", "store/hashes", "--repair"), "101 differing", "not repaired: its resync would delete 100")
	contains(t, o.do(3, "status"), "ResyncHeld")
	contains(t, p.get(http.StatusOK, "/metrics"), `millrace_resync_held_deletes{sink="hashes",topology="store"} 100`)
	testenv.Eventually(t, "the alert", func() bool { return strings.Contains(o.do(0, "alerts"), "ResyncHeld") })
	contains(t, o.do(3, "diagnose", "store"), "[held_resync]", "millrace resume store/hashes --allow-deletes")
	contains(t, o.do(3, "resume", "store"), "add --allow-deletes")
	if p.cache.Exists(ctx, "sale:9099").Val() != 1 {
		t.Fatal("the resync has deleted without consent")
	}
	o.do(0, "resume", "store", "--allow-deletes")
	p.wantExact()
}

func TestVerificationOnASchedule(t *testing.T) {
	t.Parallel()
	watched, mended := salesHashes, salesDocuments
	watched.options, mended.options = "verify: 1s,", "verify: {every: 1s, repair: true},"
	p, _ := newShop(t, 100, watched, mended)
	o, running := p.office(), p.startLive()
	must(t, p.cache.Del(t.Context(), "sale:1", "doc:1").Err())
	testenv.Eventually(t, "the alert and the repair", func() bool {
		return running.sink("hashes").Verification.Failed() && p.cache.Exists(t.Context(), "doc:1").Val() == 1
	})
	contains(t, p.get(http.StatusOK, "/metrics"), `millrace_verify_differing_keys{sink="hashes",topology="store"} 1`,
		`millrace_alert_condition{alert="VerificationFailed",part="sink:documents",topology="store"} 0`)

	t.Log("the verdict outlasts a restart, and a repair by hand ends it")
	running.terminate()
	p.sinks[0].options = "verify: 7d,"
	p.save()
	running = p.startLive()
	contains(t, o.do(3, "status"), "VerificationFailed: sink hashes differed from its source in 1 of its keys")
	o.do(0, "verify", "store/hashes", "--repair")
	if v := running.sink("hashes").Verification; v.Failed() || v.Repaired != 1 {
		t.Fatalf("%+v", v)
	}
	p.compare(p.sinks...)
}

func TestKeepDeletedKeepsEachRowsLastValues(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(20))", fill("notes", 6, "n, 'first'"), "CREATE TABLE bag (id INT)")
	const keep = "mode: keep_deleted,"
	p.sinks = []sink{{name: "bag", from: "shop.bag", table: "a.bag", options: keep}}
	p.save()
	contains(t, p.command(2, "check", p.file()).stderr.String(), "a deleted row is kept under its key")
	p.sinks = []sink{
		{name: "hashes", from: "shop.notes", key: "note:{id}", options: keep},
		{name: "documents", from: "shop.notes", key: "doc:{id}", json: true, options: keep},
		{name: "lake", from: "shop.notes", table: "a.notes", options: keep},
	}
	p.save()
	// want is each row's id and body, with a cross for a deleted one. It returns when those were deleted.
	want := func(rows string) map[string]string {
		t.Helper()
		p.wait()
		times := map[string]string{}
		for _, s := range p.sinks {
			var held []record
			if s.table != "" {
				held = p.readLake(s.table)
			} else {
				held = slices.Collect(maps.Values(p.readRedis(s)))
			}
			var got []string
			for _, r := range held {
				line := r["id"] + ":" + r["body"]
				if at := r["_deleted_at"]; at != "" {
					line, times[s.name+r["id"]] = line+"+", at
				}
				got = append(got, line)
			}
			if slices.Sort(got); strings.Join(got, " ") != rows {
				t.Fatalf("%s holds %s, want %s", s.name, got, rows)
			}
		}
		p.verify()
		return times
	}
	p.command(0, "run", p.file(), "--once")

	t.Log("transactions that are read in one batch")
	p.exec("DELETE FROM notes WHERE id <= 2", "UPDATE notes SET body = 'last' WHERE id = 3", "DELETE FROM notes WHERE id = 3",
		"INSERT INTO notes VALUES (7, 'brief'), (2, 'back')", "DELETE FROM notes WHERE id = 7",
		"BEGIN", "INSERT INTO notes VALUES (8, 'never')", "DELETE FROM notes WHERE id = 8", "COMMIT")
	running := p.startLive()
	earlier := want("1:first+ 2:back 3:last+ 4:first 5:first 6:first 7:brief+")
	if at, err := time.Parse(time.DateTime, earlier["hashes1"]); err != nil || at.Year() < 2025 {
		t.Errorf("_deleted_at is %s: %v", at, err)
	}

	t.Log("a repair, and a resync from a new state, mark rows and leave the marked ones")
	must(t, p.cache.HSet(t.Context(), "note:4", "_deleted_at", "2020-01-01 00:00:00").Err())
	must(t, p.cache.Set(t.Context(), "doc:9", "no row", 0).Err())
	contains(t, p.office().do(0, "verify", "store", "--repair"), "hashes: 4 rows, 1 repaired", "documents: 4 rows, 1 repaired")
	running.terminate()
	p.exec("DELETE FROM notes WHERE id = 5", "INSERT INTO notes VALUES (1, 'again')")
	must(t, os.RemoveAll(p.state))
	p.startLive()
	later := want("1:again 2:back 3:last+ 4:first 5:first+ 6:first 7:brief+")
	if later["lake3"] != earlier["lake3"] || later["hashes7"] != earlier["hashes7"] {
		t.Errorf("the times %v have become %v", earlier, later)
	}
}

func TestRemovingFromAFile(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 100, salesHashes, salesDocuments, salesLake)
	o, running, ctx := p.office(), p.startLive(), t.Context()
	must(t, p.cache.Set(ctx, "sale:1:stats", "someone else's", 0).Err())
	keys := func(pattern string) int { return len(p.cache.Keys(ctx, pattern).Val()) }

	contains(t, o.do(2, "remove", "store/hashes", "--with-data"), "deletes the keys sale:* in Redis", "add --yes")
	o.do(0, "remove", "store/hashes", "--with-data", "--yes", "--dry-run")
	if keys("sale:*") < 50 {
		t.Fatal("keys were deleted without consent")
	}
	o.do(0, "remove", "store/hashes", "--with-data", "--yes")
	contains(t, o.do(0, "remove", p.file(), "documents", "--yes"), "leaves the keys doc:*")
	documents := p.readRedis(salesDocuments)
	writes.write(20)
	running.terminate()
	running = p.startLive()
	if keys("*sale:*") != 1 || running.sink("hashes").State != status.Removed || !cmp.Equal(documents, p.readRedis(salesDocuments)) {
		t.Fatalf("%d keys are left, and the sinks are %+v", keys("*sale:*"), running.report().Sinks)
	}
	o.do(0, "resume", "store/hashes")
	o.do(0, "verify", "store")
	o.do(0, "verify", p.file())

	elsewhere := office{project: p, server: testenv.FreeAddr(t)}
	contains(t, elsewhere.do(2, "remove", p.file(), "--with-data", "--yes", "--state", p.state), "name that process with --server")
	running.terminate()
	o.do(0, "remove", p.file(), "--with-data", "--yes", "--state", p.state)
	files, _ := filepath.Glob(filepath.Join(p.dir, "lake", "*", "*"))
	if _, err := os.Stat(filepath.Join(p.state, topologyName)); keys("*") != 1 || len(files) > 0 || err == nil {
		t.Fatalf("left: the keys %s, the files %s, and the state (%v)", p.cache.Keys(ctx, "*").Val(), files, err)
	}
}

func TestLeversAndRemovalThroughACatalog(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 100, salesHashes, salesDocuments)
	o, ctx := office{project: p, server: testenv.FreeAddr(t)}, t.Context()
	o.serve("catalog", "serve")
	o.apply(o.connections())
	o.apply(shortSales(salesView) + "  documents: {from: sales, to: cache, key: \"doc:{id}\", format: json}\n")
	p.spawn(nil, "run", "--catalog", "http://"+o.server)
	o.do(0, "wait", "store")

	contains(t, o.do(0, "pause", "store"), "store/hashes: paused", "store/documents: paused")
	writes.write(20)
	must(t, p.cache.HSet(ctx, "sale:9000", "id", 9000).Err())
	o.do(0, "resume", "store")
	contains(t, o.do(0, "resync", "store/hashes"), "deleted 1")
	o.do(0, "wait", "store")
	p.compare(p.sinks...)
	contains(t, o.do(0, "catalog", "audit", "topology/store"), "pause", "resume", "resync")

	contains(t, o.do(0, "remove", "store/documents", "--with-data", "--yes"), "update topology store (version 2)", "deletes the keys doc:*")
	if text := o.do(0, "catalog", "get", "store"); strings.Contains(text, "documents") || len(p.cache.Keys(ctx, "*doc:*").Val()) > 0 {
		t.Fatalf("the sink or its keys are left:\n%s", text)
	}
	contains(t, o.do(2, "remove", "store/hashes", "--yes"), "remove the topology")
	o.do(0, "wait", "store")
	o.do(0, "remove", "store", "--with-data", "--yes")
	testenv.Eventually(t, "the end of its state and its keys", func() bool {
		_, err := os.Stat(filepath.Join(p.state, topologyName))
		return err != nil && p.cache.DBSize(ctx).Val() == 0
	})
}
