package pipeline

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

func TestAKeyedTopicIsCopiedAndThenUpserted(t *testing.T) {
	b := newBus(t)
	b.outlet("out", allOfK)
	b.k.add("1=a", "2=b", "1=c", "2", "9", "3=d")
	b.start()
	b.expectList("out", "1=c", "3=d")
	b.k.add("3=e", "3=f", "1", "1", "4=g")
	b.expectHeld("out", "3=f", "4=g")
}

func TestAStreamWaitsForTheTablesThatItJoins(t *testing.T) {
	b := newBus(t)
	b.outlet("out", aJoinK).forgets = true
	for i := range 300 {
		b.k.add(fmt.Sprint("1=", i))
	}
	b.a.add("1=x")
	b.start()
	b.expectList("out", "1=x299")
}

func TestAStreamWaitsAfterARestartToo(t *testing.T) {
	b := newBus(t)
	b.outlet("out", aJoinK).forgets = true
	b.start()
	b.expectList("out")
	b.stop()
	for i := range 300 {
		b.k.add(fmt.Sprint("1=", i))
	}
	b.a.add("1=x")
	b.start()
	b.expectList("out", "1=x299")
}

// flood never runs dry, and is inside a transaction after every other batch.
type flood struct{ *logTopic }

func (flood) Read(_ context.Context, request connectors.ReadRequest) error {
	for i := 0; ; i++ {
		batch := &connectors.Batch{Mode: connectors.Upsert}
		if batch.Changes.Add(0, 1, row.AppendBytes(row.AppendInt(nil, 1), fmt.Append(nil, i))); i%2 == 0 {
			batch.Position = offset(i)
		}
		if err := request.Emit(batch); err != nil {
			return err
		}
	}
}

func TestABusyFeedDoesNotStarveAnother(t *testing.T) {
	b := newBus(t)
	b.config.Sources["k"] = flood{b.k}
	b.outlet("busy", allOfK)
	b.outlet("out", allOfA)
	b.start()
	for range 5 {
		b.a.events(20)
		b.expectList("out", b.a.records...)
	}
}

func TestAStreamReachesItsSinkInOrderAndItsOffsetsAreStored(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.a.events(40_000)
	b.a.add("2000000=same", "2000000=same")
	b.start()
	b.expectList("out", b.a.records...)
	var stored connectors.Position
	if b.a.with(func() { stored = b.a.stored() }); stored != "40002" || out.scans > 0 {
		t.Fatalf("stored %q after %d scans", stored, out.scans)
	}
}

func TestAFullOutboxPausesOnlyItsOwnTopics(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.outlet("other", allOfB)
	b.config.OutboxLimit = 1000
	b.start()
	b.expectList("out")
	out.setDown(true)
	b.a.events(3000)
	testenv.Eventually(t, "the topic pauses", func() bool { return b.source("a").State == status.Paused })
	b.b.events(500)
	b.expectList("other", b.b.records...)
	if a := b.source("a"); !strings.Contains(a.Pause, "sink out") || a.Behind == 0 && a.Changes == 3000 {
		t.Fatalf("%+v", a)
	}
	b.start()
	out.setDown(false)
	b.expectList("out", b.a.records...)
}

func TestAFlushedSinkGoesOnWithAWarningAndCanBeFilledAgain(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.a.events(5)
	b.start()
	must(t, b.wait("out"))
	testenv.Eventually(t, "the outbox is trimmed", func() (trimmed bool) {
		b.a.events(1)
		must(t, b.wait("out"))
		b.task.shared.look(func() { trimmed = b.task.boxes[0].mark.Floor > 2 })
		return trimmed
	})
	out.flush()
	b.a.events(3)
	must(t, b.wait("out"))
	if got := out.list(); len(got) < 3 || len(got) == len(b.a.records) || !slices.Equal(got, b.a.records[len(b.a.records)-len(got):]) || !b.log.has("not as it was left") {
		t.Fatal(got)
	}
	b.stop()
	out.flush()
	b.resnapshot()
	b.expectList("out", b.a.records...)
}

func TestAnEditKeepsAnotherSinksOutboxThatTheLogNoLongerHas(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.a.events(10)
	b.start()
	must(t, b.wait("out"))
	out.setDown(true)
	b.a.events(20)
	b.awaitRead("a")
	b.stop()
	b.a.first = 25
	b.a.events(5)
	b.outlet("added", countsOfA).keyed = true
	b.start()
	testenv.Eventually(t, "the stream waits", func() bool { return strings.Contains(b.source("a").Pause, "what sink out holds") })
	b.start()
	out.setDown(false)
	b.expectList("out", b.a.records...)
}

func TestANewSinkGetsTheStreamFromWhereItsReadingBegan(t *testing.T) {
	b := newBus(t)
	b.outlet("out", allOfA)
	b.a.latest = true
	b.a.events(10)
	b.start()
	b.expectList("out")
	b.a.events(10)
	b.expectList("out", b.a.records[10:]...)
	b.outlet("added", allOfA)
	b.start()
	b.a.events(10)
	b.expectList("added", b.a.records[10:]...)
	b.expectList("out", b.a.records[10:]...)
}

func TestAnEditedViewGoesOnFromItsSink(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.a.add("1=a")
	b.start()
	must(t, b.wait("out"))
	out.setDown(true)
	b.a.add("2=b")
	b.awaitRead("a")
	b.stop()
	out.sql = "SELECT id, UPPER(name) AS upper_name FROM bus.a"
	out.setDown(false)
	b.a.add("3=c")
	b.start()
	b.expectList("out", "1=a", "2=B", "3=C")
}

func TestRecordsLostWithTheStateStopTheTaskUntilTheyAreGivenUp(t *testing.T) {
	b := newBus(t)
	b.outlet("out", allOfA)
	b.a.add("1=a")
	b.start()
	must(t, b.wait("out"))
	b.loseState()
	b.a.add("2=b", "3=c")
	b.a.first = 2
	b.start()
	b.expectFailure(`holds its records up to "1", and the topic now begins at "2"`)
	b.resnapshot()
	b.expectList("out", "1=a", "3=c")
}

func TestABackupThatReadPastAnUnreachableSinkStopsIt(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.start()
	must(t, b.wait("out"))
	restore := b.backUp()
	b.start()
	b.a.events(1)
	must(t, b.wait("out"))
	restore()
	out.setDown(true)
	b.a.events(20)
	b.start()
	b.awaitRead("a")
	out.setDown(false)
	b.expectFailure("--resnapshot")
	b.resnapshot()
	b.expectList("out", b.a.records...)
}

func TestASinkOutlastsMoreRestartsThanAreRemembered(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfA)
	b.start()
	for range 3 {
		b.a.events(3)
		must(t, b.wait("out"))
	}
	out.setDown(true)
	for range maxHistories + 2 {
		b.a.events(1)
		b.awaitRead("a")
		b.start()
	}
	out.setDown(false)
	b.expectList("out", b.a.records...)
}

func TestSinksThatEachLeadOnAStreamAreRefused(t *testing.T) {
	b := newBus(t)
	for name, positions := range map[string]map[string]connectors.Position{"x": {"a": "1", "b": "2"}, "y": {"a": "2", "b": "1"}} {
		out := b.outlet(name, aJoinB)
		out.forgets, out.cursor = true, connectors.Cursor{History: name, Positions: positions}
	}
	b.start()
	b.expectFailure("were written by different runs")
}

// Whatever befalls the state, each sink gets each row once.
func TestAppendSinksGetNeitherDuplicatesNorGaps(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b, random := newBus(t), rand.New(rand.NewPCG(seed, 0))
			sinks := []*outlet{b.outlet("one", allOfA), b.outlet("two", allOfA), b.outlet("pairs", aJoinB)}
			sinks[1].traits.AtomicRecords, sinks[2].forgets = 100, true
			b.config.OutboxLimit = 3000
			b.start()
			restore := b.backUp()
			b.start()
			for step := range 60 {
				for range random.IntN(12) {
					topic := []*logTopic{b.a, b.b}[random.IntN(2)]
					topic.add(fmt.Sprintf("%d=(%d)", random.IntN(40), len(topic.records)))
				}
				sink := sinks[random.IntN(len(sinks))]
				switch random.IntN(12) {
				case 0:
					sink.setDown(true)
				case 1:
					sink.setDown(false)
				case 2:
					b.start()
				case 3:
					b.resnapshot()
				case 4:
					b.loseState()
					b.start()
				case 5:
					if step%2 == 0 {
						b.outlet("extra", allOfK)
					} else {
						delete(b.outlets, "extra")
					}
					b.start()
				case 6:
					restore = b.backUp()
					b.start()
				case 7:
					// A backup is safe only if its sinks can be asked.
					restore()
					for _, sink := range sinks {
						sink.setDown(false)
					}
					b.start()
					must(t, b.wait("pairs"))
					must(t, b.wait("one"))
					must(t, b.wait("two"))
				case 8, 9:
					if !slices.ContainsFunc(sinks, func(o *outlet) bool { return o.down }) {
						must(t, b.wait("pairs"))
					}
				}
			}
			var pairs []string
			for _, sink := range sinks {
				sink.setDown(false)
			}
			for _, left := range b.a.records {
				for _, right := range b.b.records {
					if id, name, _ := strings.Cut(right, "="); strings.HasPrefix(left, id+"=") {
						pairs = append(pairs, left+name)
					}
				}
			}
			b.expectList("one", b.a.records...)
			b.expectList("two", b.a.records...)
			b.expectHeld("pairs", pairs...)
		})
	}
}

func TestAViewThatForgetsIsUpsertedButNeverCutDown(t *testing.T) {
	for _, before := range []bool{false, true} {
		b := newBus(t)
		out := b.outlet("out", allOfK)
		out.forgets, out.traits.Before = true, before
		b.k.add("1=a", "2=b", "3=c")
		b.start()
		b.expectHeld("out", "1=a", "2=b", "3=c")
		b.loseState()
		b.k.first = 1
		b.k.add("2=d")
		b.start()
		b.expectHeld("out", "1=a", "2=d", "3=c")
		if before {
			b.expectList("out", "1=a", "2=b", "3=c", "2=d<b")
		} else if out.scans > 0 {
			t.Fatal("the sink was scanned")
		}
	}
}

func TestACountIsNotReplacedByThatOfTheRecordsThatAreLeft(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", "SELECT id, CAST(COUNT(*) AS CHAR) AS name FROM bus.a GROUP BY id")
	out.forgets, out.keyed = true, true
	b.a.add("1=a", "1=b", "2=c")
	b.start()
	b.expectHeld("out", "1=2", "2=1")
	b.loseState()
	b.a.first = 1
	b.a.add("2=d")
	b.start()
	b.expectHeld("out", "1=2", "2=2")
}

func TestAnEmptiedBagThatForgetsIsNotAskedToRemoveWhatItLacks(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfK)
	out.forgets, out.keyed = true, false
	b.k.add("1=a", "2=b")
	b.start()
	b.expectHeld("out", "1=a", "2=b")
	out.setDown(true)
	b.k.add("1=c", "3=d")
	b.awaitRead("k")
	out.flush()
	out.setDown(false)
	b.expectHeld("out", "1=c", "2=b", "3=d")
}

func TestAResyncDeletesOnlyWhatTheWholeLogLacks(t *testing.T) {
	b := newBus(t)
	b.outlet("out", allOfK)
	b.k.add("1=a", "2=b", "3=c")
	b.start()
	must(t, b.wait("out"))
	b.loseState()
	b.k.add("3")
	b.start()
	b.expectHeld("out", "1=a", "2=b")
	b.loseState()
	b.k.first = 1
	b.outlets["out"].setDown(true)
	b.start()
	b.awaitRead("k")
	b.start()
	b.outlets["out"].setDown(false)
	b.expectHeld("out", "1=a", "2=b")
}

func TestARebuiltViewOfAStreamCatchesUpBeforeItIsCompared(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", aJoinK)
	b.k.add("1=k")
	b.a.events(2000)
	b.a.add("1=x")
	b.start()
	b.expectList("out", "1=xk")
	b.loseState()
	b.start()
	if b.expectList("out", "1=xk"); out.scans != 2 {
		t.Fatalf("%d scans", out.scans)
	}
}

func TestASingleRowIsReplacedUnderItsEmptyKey(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", "SELECT COUNT(*) AS id, MAX(name) AS name FROM bus.k HAVING id > 0")
	out.keyed, out.single, out.traits.Before = true, true, true
	b.k.add("1=a")
	b.start()
	for _, record := range []string{"2=b", "1", "2"} {
		must(t, b.wait("out"))
		b.k.add(record)
	}
	b.expectList("out", "all=a", "all=b<a", "all=b<b", "-all<b")
}

func TestBeforeIsTheValueAheadOfAllMergedEpochs(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", allOfK)
	out.traits.Before = true
	b.k.add("1=a", "2=b", "3=c")
	b.start()
	must(t, b.wait("out"))
	out.setDown(true)
	for _, record := range []string{"1=d", "1=e", "2=f", "2", "3=g", "3=c", "4=h", "4", "5=i", "5=j"} {
		b.k.add(record)
		b.awaitRead("k")
	}
	b.stop()
	out.setDown(false)
	b.start()
	b.expectList("out", "1=a", "2=b", "3=c", "1=e<a", "-2<b", "5=j")
}
