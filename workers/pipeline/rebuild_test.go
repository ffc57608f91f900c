package pipeline

import (
	"errors"
	"strings"
	"testing"

	"millrace/connectors"
)

const (
	countsOfA   = "SELECT id, CAST(COUNT(*) AS CHAR) AS name FROM bus.a GROUP BY id"
	lookedUpInK = "SELECT /*+ LOOKUP(k) */ a.id, MAX(k.name) AS name FROM bus.a JOIN bus.k ON k.id = a.id GROUP BY a.id"
	// An id serves as a day, and that of 99999 is yet to come.
	recent    = "FROM_DAYS(719528 + id) > CURDATE()"
	recentOfA = "SELECT id, name FROM bus.a WHERE " + recent
)

// tryEdit returns the error of a start that must fail.
func (b *bus) tryEdit() error {
	b.t.Helper()
	b.stop()
	b.plan()
	task, err := Open(b.context(), b.config)
	if err == nil {
		b.t.Fatal("the edit was accepted", task.Close())
	}
	return err
}

func (b *bus) expectRefusal(parts ...string) {
	b.t.Helper()
	err := b.tryEdit()
	for _, part := range append(parts, "undo the edit", "--resnapshot") {
		if !errors.As(err, new(*connectors.SetupError)) || !strings.Contains(err.Error(), part) {
			b.t.Fatalf("got %v, want a refusal with %q", err, part)
		}
	}
}

func TestAnEditDoesNotRecountWhatTheTopicHasLost(t *testing.T) {
	// The first changes what is stored, and the second only needs the stream again.
	for _, added := range []string{aJoinK, allOfA} {
		b := newBus(t)
		b.outlet("out", countsOfA).keyed = true
		b.a.add("1=a", "1=b")
		b.start()
		b.expectHeld("out", "1=2")
		b.stop()
		b.a.first = 1
		b.outlet("added", added)
		b.a.outage = errDown
		if err := b.tryEdit(); !connectors.IsRetry(err) {
			t.Fatal(err)
		}
		b.a.outage = nil
		b.expectRefusal("view v_out", "a no longer has")

		delete(b.outlets, "added")
		b.a.add("1=c")
		b.start()
		b.expectHeld("out", "1=3")

		// A view of another stream costs this one nothing.
		b.outlet("elsewhere", allOfB)
		b.start()
		b.expectHeld("out", "1=3")

		b.outlet("added", added)
		b.resnapshot()
		b.expectHeld("out", "1=2")
		b.outlet("harmless", allOfB)
		b.start()
		b.expectHeld("out", "1=2")
	}
}

func TestAnEditDoesNotLookUpAgain(t *testing.T) {
	b := newBus(t)
	b.outlet("out", lookedUpInK).keyed = true
	b.k.add("1=old")
	b.start()
	b.expectHeld("out")
	b.outlet("before_any_record", allOfB)
	b.start()
	b.a.add("1=x")
	b.expectHeld("out", "1=old")
	b.k.add("1=new")
	b.outlet("added", countsOfA)
	b.expectRefusal("view v_out", "looks rows up")
	b.resnapshot()
	b.expectHeld("out", "1=new")
}

func TestANewTotalCountsWhatTheTopicStillHas(t *testing.T) {
	b := newBus(t)
	b.outlet("events", allOfA)
	b.a.add("1=a", "1=b")
	b.start()
	must(t, b.wait("events"))
	b.stop()
	b.a.first = 1
	b.outlet("out", countsOfA).keyed = true
	b.start()
	b.expectHeld("out", "1=1")
	b.outlet("harmless", allOfK)
	b.start()
	b.expectHeld("out", "1=1")
}

func TestRowsThatAgeOutAreNeitherGuardedNorSpared(t *testing.T) {
	b := newBus(t)
	b.outlet("plain", recentOfA)
	b.outlet("looked_up", "SELECT id, name FROM (SELECT /*+ LOOKUP(k) */ a.id, k.name FROM bus.a JOIN bus.k ON k.id = a.id) e WHERE "+recent)
	b.k.add("99998=k", "99999=k")
	b.a.add("99998=a", "99999=b")
	b.start()
	b.expectHeld("plain", "99998=a", "99999=b")
	b.expectHeld("looked_up", "99998=k", "99999=k")
	b.stop()
	b.a.first = 1
	b.outlet("added", allOfA)
	b.start()
	b.expectHeld("plain", "99999=b")
	b.expectHeld("looked_up", "99999=k")
}

func TestRowsAreSparedIfOneUseOfTheStreamLasts(t *testing.T) {
	b := newBus(t)
	out := b.outlet("out", recentOfA+" UNION ALL "+countsOfA)
	b.a.add("1=a", "2=b")
	b.start()
	b.expectHeld("out", "1=1", "2=1")
	b.stop()
	b.a.first = 1
	b.resnapshot()
	if b.expectHeld("out", "1=1", "2=1"); !b.log.has("empty the sink") {
		t.Fatal("no remedy was given")
	}
	b.stop()
	out.flush()
	b.start()
	b.expectHeld("out", "2=1")
}
