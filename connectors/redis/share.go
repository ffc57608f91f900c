package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/row"
)

// Shards that share a sink have a record each. The sink's own then has no cursor, and says who owns the keys, how many
// shards there are, and the highest of their fences. A claim for another division removes the shards' records in one step,
// which shuts all their writers out.

// shardsField of the sink's record is 0 or missing for a single writer. Otherwise it has their number, and then
// the place in the key that decides and its collation.
const shardsField = "shards"

var _ connectors.Shareable = (*Sink)(nil)

// CanShare implements connectors.Shareable. On a cluster no one step could shut the writers of every slot out.
func (s *Sink) CanShare() bool { return s.mode != cluster }

// Share implements connectors.Shareable.
func (s *Sink) Share(share connectors.Share) {
	s.share, s.recordKey = &share, s.shardKey(share.Index, share.Count)
	deciding := slices.Index(s.layout.Key, share.Column)
	s.division = fmt.Sprint(share.Count, " by ", deciding, " ", s.layout.Columns[share.Column].Type.Collation)
	s.deciding = regexp.MustCompile("^" + s.keys.template.capturing(deciding, s.keys.valuesOf) + "$")
}

func (s *Sink) shardKey(index, count int) string {
	return fmt.Sprintf("%sv1:shard:%d/%d:%s", reservedPrefix, index+1, count, s.keys.template.glob())
}

// shards is 0 for a single writer.
func (s *Sink) shards() int {
	if s.share == nil {
		return 0
	}
	return s.share.Count
}

func (s *Sink) shardKeys(count int) (keys []string) {
	for index := range count {
		keys = append(keys, s.shardKey(index, count))
	}
	return keys
}

// keepShare leaves those of the sink's keys that are this writer's. One that no row could have is the first shard's.
func (s *Sink) keepShare(keys []string) []string {
	if s.share == nil {
		return keys
	}
	owns, t := s.share.Owner(), &s.layout.Columns[s.share.Column].Type
	return slices.DeleteFunc(keys, func(key string) bool {
		printed := s.deciding.FindStringSubmatch(key)[1]
		if printed == nullInKey {
			return !owns(nil)
		}
		text, err := url.PathUnescape(printed)
		var packed []byte
		if isString(t) {
			packed = row.AppendBytes(nil, []byte(text))
		} else {
			packed, err = row.AppendParsed(nil, t, []byte(text), s.layout.Zone)
		}
		if err != nil {
			return s.share.Index != 0
		}
		field, _ := row.Next(packed)
		return !owns(field)
	})
}

// claimShareScript is claimScript for a change of shards, or for one of them. KEYS has the sink's record, the
// writer's, and then those to remove.
var claimShareScript = goredis.NewScript(`
local sink, own = KEYS[1], KEYS[2]
local seenOwner, seenFence, seenShards, seenOwn, owner, highest, shards, fence, stamp = unpack(ARGV)
local stored = redis.call('HMGET', sink, 'owner', 'fence', 'shards')
if (stored[1] or '') ~= seenOwner or (stored[2] or '0') ~= seenFence or (stored[3] or '0') ~= seenShards then return 0 end
local held = #KEYS == 2 and redis.call('HMGET', own, 'fence', 'cursor') or {}
if #KEYS == 2 and (held[1] or '0') ~= seenOwn then return 0 end
redis.call('HSET', sink, 'owner', owner, 'fence', highest, 'stamp', stamp, 'cursor', '{}', 'shards', shards, unpack(ARGV, 10))
if #KEYS > 2 then redis.call('DEL', unpack(KEYS, 3)) end
if own ~= sink then redis.call('HSET', own, 'owner', owner, 'fence', fence, 'stamp', stamp, 'cursor', held[2] or '{}') end
return 1`)

// claimShare is a turn of Claim where either side has shards. It returns the writer's record once it holds that.
func (s *Sink) claimShare(ctx context.Context, whole record, fence connectors.Fence) (*record, error) {
	keys, own := []string{s.sinkKey, s.recordKey}, record{}
	if whole.division == s.division && whole.owner == s.layout.Owner {
		var err error
		if own, err = s.readRecord(ctx); err != nil {
			return nil, err
		}
	} else {
		own.fence, keys = whole.fence, slices.Concat(keys, s.shardKeys(whole.shards), s.shardKeys(s.shards()))
	}
	switch {
	case own.fence > fence:
		return nil, &connectors.FencedError{By: own.fence}
	case own.stamp != "" && own.fence == fence:
		return &own, nil
	}
	if _, err := s.checkMode(ctx); err != nil {
		return nil, err
	}
	arguments := []any{
		whole.owner, uint64(whole.fence), cmp.Or(whole.division, "0"), uint64(own.fence),
		s.layout.Owner, uint64(max(whole.fence, fence)), cmp.Or(s.division, "0"), uint64(fence), rand.Text(),
	}
	return nil, s.classify(claimShareScript.Run(ctx, s.client, keys, append(arguments, s.aboutFields()...)...).Err())
}

// eraseRecords removes the writer's record, and after the last shard's the sink's.
func (s *Sink) eraseRecords(ctx context.Context) error {
	if err := s.client.Del(ctx, s.recordKey).Err(); err != nil || s.share == nil {
		return s.classify(err)
	}
	for _, key := range s.shardKeys(s.shards()) {
		if other, err := s.readRecordAt(ctx, key); err != nil || other.stamp != "" {
			return err
		}
	}
	return s.classify(s.client.Del(ctx, s.sinkKey).Err())
}
