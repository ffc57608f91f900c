package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/status"
)

// slot is one of the parts that a cluster divides keys into, and moves between nodes whole.
type slot uint16

const slotCount = 16384

// crcTable is for CRC-16/XMODEM, which the cluster specification prescribes.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

// slotOf hashes the text in a key's first braces, or the whole key if there is none.
func slotOf(key string) slot {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return slot(crc % slotCount)
}

// slotTags has the lowest number that hashes to each slot. They are part of stored keys' names.
var slotTags = sync.OnceValue(func() (tags []string) {
	tags = make([]string, slotCount)
	for number, missing := 0, slotCount; missing > 0; number++ {
		text := strconv.Itoa(number)
		if at := slotOf(text); tags[at] == "" {
			tags[at] = "{" + text + "}"
			missing--
		}
	}
	return tags
})

// tag puts a key in the slot, unless a brace comes before it.
func (s slot) tag() string { return slotTags()[s] }

func everySlot() []slot {
	slots := make([]slot, slotCount)
	for i := range slots {
		slots[i] = slot(i)
	}
	return slots
}

const (
	// absentPrefix starts the names of keys that are never written.
	absentPrefix = reservedPrefix + "v1:absent:"
	// movePatience is how long a call waits for its slot to arrive before that counts as a failure.
	movePatience, movePoll = 10 * time.Second, 20 * time.Millisecond
)

// slotCall is one run of a script, with key as its KEYS[1].
type slotCall struct {
	slot      slot
	key       string
	arguments []any
	reply     *goredis.Cmd
}

// runInSlots makes each call, perhaps more than once, on the node that has the whole of its slot.
// While a slot's keys lie on two nodes, both refuse a call that names two keys of which one is
// missing. So each call names an absent key too, and is sent again until the move has ended.
func (d *deployment) runInSlots(ctx context.Context, script *goredis.Script, calls []*slotCall) error {
	send := script.EvalSha
	for deadline := time.Now().Add(movePatience); len(calls) > 0; {
		pipe := d.client.Pipeline()
		for _, call := range calls {
			call.reply = send(ctx, pipe, []string{call.key, absentPrefix + call.slot.tag()}, call.arguments...)
		}
		_, _ = pipe.Exec(ctx) // Each reply has its own error.
		var again []*slotCall
		var pause time.Duration
		for _, call := range calls {
			err := call.reply.Err()
			switch r, _ := replyOf(err); {
			case err == nil:
			case r.startsWith("NOSCRIPT"):
				again, send = append(again, call), script.Eval
			case !r.startsWith(movingReplies...):
				return d.classify(err)
			case time.Now().After(deadline):
				return connectors.Retry(connectors.OfKind(status.Refusing, fmt.Errorf(
					"slot %d of %s is still being moved; if no resharding is under way, run redis-cli --cluster fix", call.slot, d.server())))
			default:
				again, pause = append(again, call), movePoll
			}
		}
		if calls = again; pause > 0 {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
