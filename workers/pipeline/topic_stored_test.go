package pipeline

import (
	"encoding/json"
	"os"
	"testing"

	"millrace/workers/dead"
)

// The fixture is of a rebuild that has yet to hear from its sink. It has an undelivered append
// outbox, a keyed one with the rows before, a dead record and a dropped one.
func TestStoredFormat1ResumesTopics(t *testing.T) {
	const fixture = "testdata/state-v1/topics"
	b := newBus(t)
	events, keyed := b.outlet("events", allOfA), b.outlet("keyed", allOfK)
	keyed.forgets, keyed.traits.Before = true, true
	sinks := []any{&events.cursor, &events.entries, &keyed.cursor, &keyed.entries}
	b.a.add("1=a", "2=!b", "dropped")
	b.k.add("1=a")
	if *writeFixture {
		b.start()
		b.expectList("events", "1=a")
		b.expectList("keyed", "1=a")
		_, err := b.task.Drop(b.context(), dead.Selection{IDs: []string{"0@2"}})
		must(t, err)
		events.setDown(true)
		keyed.setDown(true)
	}
	b.a.add("3=c")
	b.k.add("1=b")
	if *writeFixture {
		b.awaitRead("a")
		b.awaitRead("k")
		b.resnapshot()
		b.stop()
		must(t, os.CopyFS(fixture+"/state", os.DirFS(b.config.Dir)))
		content, err := json.Marshal(sinks)
		must(t, err)
		must(t, os.WriteFile(fixture+"/sinks.json", content, 0o644))
		return
	}
	must(t, os.CopyFS(b.config.Dir, os.DirFS(fixture+"/state")))
	content, err := os.ReadFile(fixture + "/sinks.json")
	must(t, err)
	must(t, json.Unmarshal(content, &sinks))
	b.a.records[3] = "3=only the outbox knows"
	b.start()
	b.expectList("keyed", "1=a", "1=b<a")
	b.expectList("events", "1=a", "3=c")
	b.expectDead("a/0@1 2=!b: name is too loud")
	if b.log.has("reading that again") {
		t.Fatal("the stored state was not used")
	}
}
