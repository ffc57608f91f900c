package redis

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// slotsPerListing bounds the keys that are held while single slots are listed.
const slotsPerListing = 16

// listSlotScript lists every key of the slot ARGV[1]. Redis lowers the limit to their number.
var listSlotScript = goredis.NewScript(`return redis.call('CLUSTER', 'GETKEYSINSLOT', ARGV[1], '2147483647')`)

// clusterKeys is storedKeys on a cluster. A key that moves can slip between two nodes' scans, so
// each slot that no node had to itself for the whole of its scan is then listed singly.
func (s *Sink) clusterKeys(ctx context.Context) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		primaries, err := s.primaries(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		var scanned [slotCount]bool
		for _, primary := range primaries {
			before, err := s.slotsAtRest(ctx, primary)
			if err != nil {
				yield(nil, err)
				return
			}
			for page, err := range s.serverKeys(ctx, primary) {
				if !yield(page, err) || err != nil {
					return
				}
			}
			after, err := s.slotsAtRest(ctx, primary)
			if err != nil {
				yield(nil, err)
				return
			}
			for at := range scanned {
				scanned[at] = scanned[at] || before[at] && after[at]
			}
		}
		for some := range slices.Chunk(slices.DeleteFunc(everySlot(), func(at slot) bool { return scanned[at] }), slotsPerListing) {
			if page, err := s.slotKeys(ctx, some); !yield(page, err) || err != nil {
				return
			}
		}
	}
}

func (s *Sink) slotKeys(ctx context.Context, slots []slot) (keys []string, _ error) {
	calls := make([]*slotCall, len(slots))
	for i, at := range slots {
		calls[i] = &slotCall{slot: at, key: s.guardKey(at), arguments: []any{int(at)}}
	}
	if err := s.runInSlots(ctx, listSlotScript, calls); err != nil {
		return nil, err
	}
	for _, call := range calls {
		listed, err := call.reply.StringSlice()
		if err != nil {
			return nil, err
		}
		keys = append(keys, s.keepOwn(listed)...)
	}
	return keys, nil
}

func (d *deployment) slotsAtRest(ctx context.Context, node *goredis.Client) (*[slotCount]bool, error) {
	nodes, err := node.ClusterNodes(ctx).Result()
	return parseSlotsAtRest(nodes), d.classify(err)
}

// parseSlotsAtRest marks the slots that the node which answered CLUSTER NODES has, and is not handing over.
func parseSlotsAtRest(nodes string) *[slotCount]bool {
	const flagsField, firstSlotField = 2, 8
	var atRest [slotCount]bool
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) < firstSlotField || !strings.Contains(fields[flagsField], "myself") {
			continue
		}
		// Slots are spelled 7 or 7-9, and are followed by those on the move: [7->-NODE] or [7-<-NODE].
		for _, field := range fields[firstSlotField:] {
			field, moving := strings.CutPrefix(field, "[")
			first, last, _ := strings.Cut(field, "-")
			from, err := strconv.ParseUint(first, 10, 14)
			to, _ := strconv.ParseUint(last, 10, 14)
			for at := from; err == nil && at <= max(from, to) && at < slotCount; at++ {
				atRest[at] = !moving
			}
		}
	}
	return &atRest
}
