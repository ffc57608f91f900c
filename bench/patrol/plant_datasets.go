package main

import (
	"context"
	"time"

	"millrace/client"
)

// idleTables has a look-alike for each condition of idleness, and beside it a table that only just meets that.
func (t team) idleTables() {
	aged := func(what string, age, retention time.Duration) *table {
		one := t.table(what)
		one.Storage.CreatedAt, one.Storage.RetentionSeconds, one.late = t.ago(age), int64(retention.Seconds()), age < history
		return one
	}
	for range 3 {
		t.wantOf(idleTable, found,
			t.table("never read"), aged("64 days old", 64*day, 0), aged("past its retention", 200*day, 199*day),
			t.read(t.table("logged 61 days ago"), 61*day), t.load(t.table("loaded 61 days ago"), 61*day),
			t.readBy("millrace", t.table("read only for upkeep"), day), t.tag(t.table("with another tag"), "", "keeper"),
			t.tableIn(vault, "never loaded"), t.add(t.db, t.nameFor("never queried")), t.stored(cache, t.nameFor("keys never read")))
		t.wantOf(idleTable, passes,
			aged("59 days old", 59*day, 0), aged("within its retention", 200*day, 201*day), t.tag(t.table("exempt"), "", client.Keep),
			t.read(t.table("logged 59 days ago"), 59*day), t.load(t.table("loaded 59 days ago"), 59*day), t.load(t.tableIn(vault, "loaded"), day),
			t.read(t.add(t.db, t.nameFor("queried")), day), t.read(t.stored(cache, t.nameFor("keys that are read")), day))

		beside := func(other *table, suffix, what string) *table { return t.table(what).at(other.Storage.Path + suffix) }
		twin, outer, inner := t.read(t.table("read twin"), day), t.read(t.table("read around another"), day), t.table("around one that is read")
		second := beside(twin, "", "twin of one that is read")
		second.Location = client.Location{} // Only one of them is named by the folder.
		t.wantOf(idleTable, passes, twin, second, outer, beside(outer, "/a/b", "inside one that is read"), inner, t.read(beside(inner, "/a", "read inside another"), day))

		short, long, nest := t.read(t.table("read prefix"), day), t.table("prefix of one that is read"), t.table("around an idle one")
		t.wantOf(idleTable, passes, short, t.read(beside(long, "_2", "read longer name"), day))
		t.wantOf(idleTable, found, beside(short, "_2", "longer than one that is read"), long, nest, beside(nest, "/a", "inside an idle one"))
	}
}

// idleJobs is about readers by lineage, and tables that share a job.
func (t team) idleJobs() {
	fed := t.unread("feeding no one").running()
	t.wantOf(idleTable, found, fed.sink(lake), fed.sink(cache))
	t.wantOf(idleTable, passes, fed.source)

	logged, loaded := t.unread("with a logged sink").running(), t.unread("with a loaded sink").running()
	t.wantOf(idleTable, passes, logged.sink(lake), t.read(logged.sink(cache), 59*day), loaded.sink(lake), t.load(loaded.sink(lake), 59*day))

	input, sibling, output := t.table("read by a job"), t.table("sibling of one read by a job"), t.table("read by a second job")
	last, compacted := t.table("last of a chain"), t.table("only compacted")
	t.job("first", input, sibling, output)
	t.job("second", output, last)
	t.job("compaction", compacted, compacted)
	t.wantOf(idleTable, passes, input, sibling, output)
	t.wantOf(idleTable, found, last, compacted)

	shared := t.table("of the nightly job")
	t.nightly = append(t.nightly, shared)
	t.wantOf(idleTable, passes, shared)
}

// partlyLogged has folders of the lake, with the spans that their logs cover, from one time ago to another.
var partlyLogged = []struct {
	folder string
	spans  [][2]time.Duration
}{
	{"short_logs", [][2]time.Duration{{59 * day, 0}}},
	{"ended_logs", [][2]time.Duration{{history, 3 * day}}},
	{"broken_logs", [][2]time.Duration{{history, 31 * day}, {30 * day, 0}}},
}

func (w *world) partialLogs() {
	for _, logs := range partlyLogged {
		for _, span := range logs.spans {
			w.at(0, func(ctx context.Context, r *rig) error {
				return r.importLog(ctx, w.ago(span[0]), w.ago(span[1]), nil, "s3://lake/"+logs.folder)
			})
		}
	}
}

// unseenReads has tables that are idle in all else.
func (t team) unseenReads() {
	for _, logs := range partlyLogged {
		one := t.table(unsure + logs.folder)
		t.wantOf(idleTable, unknown, one.at("s3://lake/"+logs.folder+"/"+one.Table))
	}
	newcomer := t.table(unsure + "listed only today")
	newcomer.late = true
	mixed := t.unread(unsure + "with an unseen sink").running()
	t.wantOf(idleTable, unknown,
		t.tableIn(pond, unsure+"with no logs"), t.stored(sessions, t.nameFor(unsure+"keys with no logs")), newcomer, mixed.sink(lake), mixed.sink(sessions))
	t.wantOf(idleTable, passes, t.load(t.tableIn(pond, "loaded with no logs"), day), t.tag(t.tableIn(pond, "exempt with no logs"), "", client.Keep))
}

// orphans are all read, but for one, so that each is at fault under one rule.
func (t team) orphans() {
	shrunk := t.topology("that lost two sinks").running()
	table, keys := t.read(shrunk.sink(lake), day), t.read(shrunk.sink(cache), day)
	// Redis does not tell when it was written. Discovery sees only that its cursor stands still.
	keys.Storage.WrittenAt, keys.Storage.Mark = time.Time{}, "42"
	t.at(10*day, func(ctx context.Context, r *rig) error { return r.apply(ctx, shrunk.text(shrunk.sinks[:1])) })
	t.wantOf(orphanTable, found, table, keys)
	t.wantOf(orphanTable, passes, shrunk.sinks[0])

	removed := t.unread("removed")
	left := removed.sink(lake)
	t.topologies--
	t.at(10*day, func(ctx context.Context, r *rig) error {
		return errOf(r.Remove(ctx, client.KindTopology, removed.name, client.Consent{}))
	})
	t.wantOf(orphanTable, found, left)
	t.wantOf(idleTable, found, left, removed.source)

	for range 3 {
		files, making, exported := t.table("files of no table"), t.table("files of a table being made"), t.table("files that a job writes")
		kept, afar := t.tag(t.table("exempt files"), "", client.Keep), t.read(t.table("written under another catalog"), day)
		files.Storage.Loose, making.Storage.Loose, exported.Storage.Loose, kept.Storage.Loose = true, true, true, true
		making.late, making.Storage.WrittenAt = true, t.ago(2*time.Hour)
		afar.late, afar.Storage.WrittenAt, afar.Storage.Writer = true, t.ago(2*time.Hour), "afar/out"
		t.job("export", t.table("exported"), exported)
		t.wantOf(orphanTable, found, files)
		t.wantOf(orphanTable, passes, making, exported, kept, afar, t.read(t.table("another engines"), day))
	}
}

func (t team) smallFiles() {
	having := func(what string, files, small, partitions int64) *table {
		one := t.read(t.table(what), day)
		one.Storage.Files, one.Storage.SmallFiles, one.Storage.Partitions = files, small, partitions
		return one
	}
	for range 3 {
		t.wantOf(smallFiles, found, having("never compacted", 50_000, 50_000, 1), having("mostly small files", 3000, 2000, 30))
		t.wantOf(smallFiles, passes, having("tiny", 30, 30, 1), having("a file a partition", 900, 900, 900), having("mostly full files", 9000, 400, 3))
	}
}
