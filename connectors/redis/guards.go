package redis

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// guardPrefix, then a slot's tag and the template's glob, names a guard.
const guardPrefix = reservedPrefix + "v1:guard:"

// guard does for one slot of a cluster what the record does for a single server. It lies in that
// slot, so it is moved, replicated and lost together with the slot's rows. Its text is a stored format.
type guard struct {
	fence connectors.Fence
	// claim is drawn at each take-over, which so shuts out the calls that a writer gave up on.
	claim string
	// version is 0 where there is no guard, and rises with each write.
	version uint64
	owner   string
}

func (g guard) String() string {
	if g.version == 0 {
		return ""
	}
	return fmt.Sprintf("%d %s %d %s", g.fence, g.claim, g.version, g.owner)
}

// parseGuard takes a text that is no guard for a lost one.
func parseGuard(text string) guard {
	fields := strings.SplitN(text, " ", 4)
	if len(fields) < 4 {
		return guard{}
	}
	fence, fenceErr := strconv.ParseUint(fields[0], 10, 64)
	version, versionErr := strconv.ParseUint(fields[2], 10, 64)
	if fenceErr != nil || versionErr != nil {
		return guard{}
	}
	return guard{connectors.Fence(fence), fields[1], version, fields[3]}
}

func (s *Sink) guardKey(at slot) string { return guardPrefix + at.tag() + s.keys.template.glob() }

// readGuards returns the texts of those that exist.
func (s *Sink) readGuards(ctx context.Context, slots []slot) (map[slot]string, error) {
	pipe, replies, glob := s.client.Pipeline(), make([]*goredis.StringCmd, len(slots)), s.keys.template.glob()
	for i, at := range slots {
		replies[i] = pipe.Get(ctx, guardPrefix+at.tag()+glob)
	}
	if err := s.exec(ctx, pipe); err != nil {
		return nil, err
	}
	texts := map[slot]string{}
	for i, reply := range replies {
		if reply.Val() != "" {
			texts[slots[i]] = reply.Val()
		}
	}
	return texts, nil
}

// guards is one writer's hold on a cluster, from a take-over until anything goes wrong.
//   - Rows are written only by a call that finds its slot's guard as this writer left it.
//   - A take-over claims the record and then every guard, and whoever makes a guard checks the
//     record before writing under it. So a replaced writer is shut out of every slot.
//   - The record lists each guard's version, and is written after the rows. A guard with another
//     version has lost rows, unless it is newer than the record: then a write broke off, and is repeated.
type guards struct {
	sink  *Sink
	claim string
	// versions has each guard's, and unlisted those that the record has wrong.
	versions, unlisted map[slot]uint64
	newest             uint64
	lastSurvey         survey
}

// The record's further fields on a cluster are this one, and one named by the number of each slot in use.
const newestField = "version"

var (
	//go:embed write_slot.lua
	writeSlotSource string
	writeSlotScript = goredis.NewScript(storeSource + writeSlotSource)
)

// claimGuards follows the claim of the record. It sets the cursor to zero if a node has lost rows.
func (s *Sink) claimGuards(ctx context.Context) error {
	if g := s.guards; g != nil {
		// After a failure the guards may be anywhere, so they are kept only on success.
		s.guards = nil
		intact, err := g.intact(ctx)
		if intact {
			s.guards = g
		}
		if intact || err != nil {
			return err
		}
	}
	g := &guards{
		sink: s, claim: rand.Text()[:10], versions: map[slot]uint64{}, unlisted: map[slot]uint64{},
		lastSurvey: survey{dials: s.dials.Load()},
	}
	if err := g.takeOver(ctx); err != nil {
		return err
	}
	if err := g.compareWithRecord(ctx); err != nil {
		return err
	}
	s.guards = g
	return nil
}

// text is this writer's guard at a version.
func (g *guards) text(version uint64) string {
	return guard{g.sink.held.fence, g.claim, version, g.sink.layout.Owner}.String()
}

// nextVersion follows the clock, so that a dump from before a flush is older than all that came after.
func (g *guards) nextVersion() uint64 {
	g.newest = max(g.newest+1, uint64(time.Now().UnixMicro()))
	return g.newest
}

// replacement is a call of writeSlotScript, to which a block may be appended.
func (g *guards) replacement(at slot, old, next string) *slotCall {
	s := g.sink
	return &slotCall{slot: at, key: s.guardKey(at), arguments: []any{old, next, s.ttl.Milliseconds(), s.format.fields()}}
}

func (c *slotCall) succeeded() bool { return c.reply.Val() == int64(1) }

// takeOver keeps the guards' versions, so that breaking it off hides no loss.
func (g *guards) takeOver(ctx context.Context) error {
	s := g.sink
	for slots := everySlot(); len(slots) > 0; {
		texts, err := s.readGuards(ctx, slots)
		if err != nil {
			return err
		}
		var calls []*slotCall
		for at, text := range texts {
			found := parseGuard(text)
			if found.fence > s.held.fence {
				return &connectors.FencedError{By: found.fence}
			}
			g.versions[at] = max(found.version, 1)
			calls = append(calls, g.replacement(at, text, g.text(g.versions[at])))
		}
		if err := s.runInSlots(ctx, writeSlotScript, calls); err != nil {
			return err
		}
		slots = nil
		for _, call := range calls {
			if !call.succeeded() {
				slots = append(slots, call.slot)
				delete(g.versions, call.slot)
			}
		}
	}
	return nil
}

func (g *guards) compareWithRecord(ctx context.Context) error {
	s := g.sink
	fields, err := s.client.HGetAll(ctx, s.recordKey).Result()
	if err != nil {
		return s.classify(err)
	}
	if fields["stamp"] != s.held.stamp {
		return s.explainRefusal(ctx)
	}
	number := func(field string) uint64 {
		value, _ := strconv.ParseUint(fields[field], 10, 64) // A field that is missing counts as 0.
		return value
	}
	committed, lost := number(newestField), false
	g.newest = committed
	for _, at := range everySlot() {
		if version := g.versions[at]; version != number(strconv.Itoa(int(at))) {
			g.unlisted[at], g.newest, lost = version, max(g.newest, version), lost || version <= committed
		}
	}
	switch {
	case lost:
		return g.commit(ctx, connectors.Cursor{})
	case committed == 0:
		return g.guardStoredKeys(ctx)
	}
	return nil
}

// guardStoredKeys is for adopted keys: one that is right is never written, but may still be lost.
func (g *guards) guardStoredKeys(ctx context.Context) error {
	used := map[slot]bool{}
	for page, err := range g.sink.storedKeys(ctx) {
		if err != nil {
			return err
		}
		for _, key := range page {
			used[slotOf(key)] = true
		}
	}
	return g.create(ctx, slices.Collect(maps.Keys(used)))
}

// create makes the guards that some slots lack.
func (g *guards) create(ctx context.Context, slots []slot) error {
	unguarded := map[slot]*block{}
	for _, at := range slots {
		if g.versions[at] == 0 {
			unguarded[at] = nil
		}
	}
	if len(unguarded) == 0 {
		return nil
	}
	// The first look spares a successor the guards of a writer that is long replaced.
	if err := g.sink.checkHeld(ctx); err != nil {
		return err
	}
	if err := g.advance(ctx, unguarded); err != nil {
		return err
	}
	// A take-over that read these slots before they had guards has changed the record by now.
	return g.sink.checkHeld(ctx)
}

// advance gives each slot's guard a new version, and stores its block unless that is nil.
func (g *guards) advance(ctx context.Context, blocks map[slot]*block) error {
	version, calls := g.nextVersion(), make([]*slotCall, 0, len(blocks))
	next := g.text(version)
	for at, b := range blocks {
		call := g.replacement(at, g.text(g.versions[at]), next)
		if b != nil {
			call.arguments = append(call.arguments, b.deletes.bytes(), b.puts.bytes())
		}
		calls = append(calls, call)
	}
	if err := g.sink.runInSlots(ctx, writeSlotScript, calls); err != nil {
		return err
	}
	for _, call := range calls {
		if !call.succeeded() {
			return g.sink.explainRefusal(ctx)
		}
		g.versions[call.slot], g.unlisted[call.slot] = version, version
	}
	return nil
}

// commit stores a cursor, with the versions of the guards that it vouches for.
func (g *guards) commit(ctx context.Context, to connectors.Cursor) error {
	fields := []any{newestField, g.nextVersion()}
	for at, version := range g.unlisted {
		fields = append(fields, int(at), version)
	}
	err := g.sink.commitFields(ctx, to, fields...)
	if err == nil {
		clear(g.unlisted)
	}
	return err
}
