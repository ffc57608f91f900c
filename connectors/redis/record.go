package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// recordPrefix, then the template's glob, names the hash that holds a sink's record. Templates
// that differ only in their columns' names therefore meet at one record.
const recordPrefix = reservedPrefix + "v1:sink:"

// record says who writes a sink and what it holds. It is a stored format.
//   - Every claim and every write draws a new stamp, and a write needs the record that its writer
//     last saw. So a call that arrives after its writer gave up on it, or a server that has lost
//     some calls, is noticed even while the cursor stands still.
//   - The stamp is empty only where Redis has no record.
type record struct {
	owner  string
	fence  connectors.Fence
	stamp  string
	cursor connectors.Cursor
	// evicted is 0 where the record lacks evictedField.
	evicted int64
	// division is the shardsField, and shards its number. Both are zero for a single writer.
	division string
	shards   int
}

// claimScript takes the record over if its owner and fence are still the ones that were read.
// It ignores the stamp, so that a busy writer cannot keep its successor out.
var claimScript = goredis.NewScript(`
local record, seenOwner, seenFence, owner, fence, stamp = KEYS[1], unpack(ARGV)
local stored = redis.call('HMGET', record, 'owner', 'fence')
if (stored[1] or '') ~= seenOwner or (stored[2] or '0') ~= seenFence then return 0 end
redis.call('HSET', record, 'owner', owner, 'fence', fence, 'stamp', stamp, unpack(ARGV, 6))
if stored[1] ~= owner then redis.call('HSET', record, 'cursor', '{}') end
return 1`)

func (s *Sink) readRecord(ctx context.Context) (record, error) {
	return s.readRecordAt(ctx, s.recordKey)
}

func (s *Sink) readRecordAt(ctx context.Context, key string) (record, error) {
	// On a cluster the hash has thousands of other fields.
	names := []string{"owner", "fence", "stamp", "cursor", evictedField, shardsField}
	values, err := s.client.HMGet(ctx, key, names...).Result()
	if err != nil && !isWrongType(err) {
		return record{}, s.classify(err)
	}
	fields := map[string]string{}
	for i, value := range values {
		if text, found := value.(string); found {
			fields[names[i]] = text
		}
	}
	if err == nil && len(fields) == 0 {
		return record{}, nil
	}
	fence, err := strconv.ParseUint(fields["fence"], 10, 64)
	stored := record{owner: fields["owner"], fence: connectors.Fence(fence), stamp: fields["stamp"]}
	stored.evicted, _ = strconv.ParseInt(fields[evictedField], 10, 64)
	if _, _ = fmt.Sscan(fields[shardsField], &stored.shards); stored.shards > 0 {
		stored.division = fields[shardsField]
	}
	if errors.Join(err, json.Unmarshal([]byte(fields["cursor"]), &stored.cursor)) != nil || stored.stamp == "" {
		return record{}, &connectors.SetupError{
			Cause:  fmt.Sprintf("the key %q in %s is not a record that millrace wrote", key, s.server()),
			Remedy: fmt.Sprintf("run DEL %q there, and set adopt: true on the sink", key),
		}
	}
	return stored, nil
}

func encodeCursor(cursor connectors.Cursor) ([]byte, error) {
	encoded, err := json.Marshal(cursor)
	if err != nil {
		return nil, fmt.Errorf("encode the cursor: %w", err)
	}
	return encoded, nil
}

// Cursor implements connectors.Sink.
func (s *Sink) Cursor(ctx context.Context) (connectors.Cursor, error) {
	stored, err := s.readRecord(ctx)
	return stored.cursor, err
}

// Claim implements connectors.Sink.
func (s *Sink) Claim(ctx context.Context, fence connectors.Fence) (connectors.Cursor, error) {
	for {
		stored, err := s.readOwnRecord(ctx)
		switch {
		case err != nil:
			return connectors.Cursor{}, err
		case stored.shards > 0 || s.share != nil:
			own, err := s.claimShare(ctx, stored, fence)
			if err != nil {
				return connectors.Cursor{}, err
			}
			if own != nil {
				return s.hold(ctx, *own)
			}
			continue
		case stored.fence > fence:
			return connectors.Cursor{}, &connectors.FencedError{By: stored.fence}
		case stored.stamp != "" && stored.fence == fence && stored.owner == s.layout.Owner:
			return s.hold(ctx, stored)
		}
		// Check is passed over for a server that is down at the start.
		if _, err := s.checkMode(ctx); err != nil {
			return connectors.Cursor{}, err
		}
		// The next turn reads who won.
		err = claimScript.Run(ctx, s.client, []string{s.recordKey},
			append([]any{stored.owner, uint64(stored.fence), s.layout.Owner, uint64(fence), rand.Text()}, s.aboutFields()...)...).Err()
		if err != nil {
			return connectors.Cursor{}, s.classify(err)
		}
	}
}

// hold takes up a record that this writer has claimed, and returns the cursor that the rows bear out.
func (s *Sink) hold(ctx context.Context, claimed record) (connectors.Cursor, error) {
	if claimed.stamp != s.held.stamp {
		s.guards = nil
	}
	s.held = claimed
	s.claimed.Store(true)
	if s.mode == cluster {
		if err := s.claimGuards(ctx); err != nil {
			return connectors.Cursor{}, err
		}
	}
	if err := s.noticeEvictions(ctx); err != nil {
		return connectors.Cursor{}, err
	}
	return s.held.cursor, nil
}

var (
	//go:embed commit.lua
	commitSource string
	commitScript = goredis.NewScript(commitSource)
)

// commitFields stores a cursor and further names and values in the record, if that is still the held one.
func (s *Sink) commitFields(ctx context.Context, to connectors.Cursor, fields ...any) error {
	cursor, err := encodeCursor(to)
	if err != nil {
		return err
	}
	stamp := rand.Text()
	arguments := append([]any{uint64(s.held.fence), s.held.stamp, stamp, "cursor", cursor}, fields...)
	written, err := commitScript.Run(ctx, s.client, []string{s.recordKey}, arguments...).Bool()
	if err != nil {
		return s.classify(err)
	}
	if !written {
		return s.explainRefusal(ctx)
	}
	s.held.stamp, s.held.cursor = stamp, to
	return nil
}

// readOwnRecord reads the record, and refuses keys that are not this sink's to take.
func (s *Sink) readOwnRecord(ctx context.Context) (record, error) {
	const remedy = "give the sink another key prefix, or set adopt: true to let it overwrite and delete such keys"
	if s.layout.Adopt {
		return s.readRecordAt(ctx, s.sinkKey)
	}
	stored, owner, key, err := s.readOwner(ctx)
	switch {
	case err != nil, owner == s.layout.Owner, owner == "" && key == "":
		return stored, err
	case owner == "":
		return stored, &connectors.SetupError{
			Cause:  fmt.Sprintf("%s already has keys of this sink's pattern, such as %q, and no record that millrace wrote them", s.server(), key),
			Remedy: remedy,
		}
	}
	return stored, &connectors.SetupError{
		Cause:  fmt.Sprintf("the keys %q in %s belong to the sink %s", s.keys.template.glob(), s.server(), owner),
		Remedy: remedy,
	}
}

// readOwner reads the record and says whose the keys are. Where no one is known to own them, key is one of them, if there is any.
func (s *Sink) readOwner(ctx context.Context) (stored record, owner, key string, err error) {
	if stored, err = s.readRecordAt(ctx, s.sinkKey); err != nil || stored.stamp != "" {
		return stored, stored.owner, "", err
	}
	if s.claimed.Load() {
		// The record was evicted or deleted under this writer's eyes, and any keys that are left are its own.
		return stored, s.layout.Owner, "", nil
	}
	if key, err = s.anyKey(ctx); err != nil || key == "" {
		return stored, "", "", err
	}
	// A writer may have claimed the sink and written that key during the search.
	if stored, err = s.readRecordAt(ctx, s.sinkKey); err != nil || stored.stamp != "" || s.mode != cluster {
		return stored, stored.owner, key, err
	}
	// The record's node may have lost it, while the others have their keys.
	texts, err := s.readGuards(ctx, []slot{slotOf(key)})
	return stored, parseGuard(texts[slotOf(key)]).owner, key, err
}

// checkHeld says how the stored record differs from the held one, if it does.
func (s *Sink) checkHeld(ctx context.Context) error {
	stored, err := s.readRecord(ctx)
	switch {
	case err != nil:
		return err
	case stored.fence > s.held.fence:
		return &connectors.FencedError{By: stored.fence}
	case stored.stamp != s.held.stamp:
		return connectors.ErrCursorMoved
	}
	return nil
}

// explainRefusal says why a write was refused.
func (s *Sink) explainRefusal(ctx context.Context) error {
	return cmp.Or(s.checkHeld(ctx), connectors.ErrCursorMoved)
}
