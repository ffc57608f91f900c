package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

const (
	failuresPrefix   = reservedPrefix + "v1:failures:"
	failuresCommands = "+eval +evalsha +hget +hset +hdel +zadd +zrem +zcard +zrange +unlink +select +info"

	maxRetrying = 1_000_000
	maxDead     = 100_000
	// failuresPerCall keeps a script from holding the server for more than a few milliseconds.
	failuresPerCall  = 500
	failuresPatience = 5 * time.Second
)

// Failures is a connectors.Failures on Redis. It keeps times to the millisecond, and a
// reason's first kilobyte.
type Failures struct {
	*deployment
	name string
	// entries is a hash by row key. Each of its keys is in one of two sorted sets: retry, scored by
	// when it is due, or dead, where all score 0 and so sort by their bytes.
	entries, retry, dead string
	mark                 string
	marks                markWatch

	maxRetrying, maxDead int
	patience             time.Duration
}

var _ connectors.Failures = (*Failures)(nil)

// OpenFailures returns the lists of a name such as "topology/index", without connecting.
func OpenFailures(url, name string) (*Failures, error) {
	d, err := openDeployment(url, failuresCommands, reservedPrefix+"*")
	if err != nil {
		return nil, err
	}
	prefix := failuresPrefix + "{" + name + "}:"
	return &Failures{
		deployment: d, name: name, entries: prefix + "entries", retry: prefix + "retry", dead: prefix + "dead", mark: prefix + "mark",
		maxRetrying: maxRetrying, maxDead: maxDead, patience: failuresPatience,
	}, nil
}

// Check implements connectors.Failures. A server that is down or read-only gives a connectors.Retry.
func (f *Failures) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	err := f.checkCommands(ctx, f.entries, "HGET k", "HSET k v", "HDEL k", "ZADD 0 k", "ZREM k", "ZCARD", "ZRANGE 0 0", "UNLINK")
	if err != nil {
		return err
	}
	return f.checkEviction(ctx, "the retry list and the dead list", false)
}

// run gives a script the four keys.
func (f *Failures) run(ctx context.Context, script *goredis.Script, args ...any) *goredis.Cmd {
	ctx, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	reply := script.Run(ctx, f.client, []string{f.entries, f.retry, f.dead, f.mark}, args...)
	reply.SetErr(f.classify(reply.Err()))
	return reply
}

var (
	//go:embed failures_add.lua
	addSource string
	addScript = goredis.NewScript(addSource)
)

// Add implements connectors.Failures. When a list is full, the failures that need no room on it are still stored.
func (f *Failures) Add(ctx context.Context, failures []connectors.Failure) error {
	var full error
	revision := rand.Text()
	for some := range slices.Chunk(failures, failuresPerCall) {
		args := []any{f.maxRetrying, f.maxDead, revision}
		for _, failure := range some {
			failure.Revision = revision
			args = append(args, failure.Key, encodeFailure(failure))
		}
		note := f.marks.expect()
		reply, err := f.run(ctx, addScript, args...).StringSlice()
		if err != nil {
			return err
		}
		found := parseMark(reply[0], reply[1])
		note(found, mark{cmp.Or(found.birth, revision), found.serial + 1})
		switch outcome := reply[2:]; {
		case len(outcome) == 0:
		case outcome[0] == "unknown":
			return unknownEntry([]byte(outcome[1]))
		case outcome[1] == "dead":
			full = fmt.Errorf("the dead list of %s is %w, at %d keys; correct their rows, and replay them with `millrace dead`", f.name, connectors.ErrListFull, f.maxDead)
		default:
			full = fmt.Errorf("the retry list of %s is %w, at %d keys; it drains once Kafka and the index take writes again", f.name, connectors.ErrListFull, f.maxRetrying)
		}
	}
	return connectors.Retry(full)
}

// The scripts that read return a key and its entry for each failure.
const withEntries = `
local found = {}
for _, key in ipairs(keys) do
  local entry = redis.call('HGET', KEYS[1], key)
  if entry then
    found[#found + 1] = key
    found[#found + 1] = entry
  end
end
return found`

var (
	dueScript  = goredis.NewScript(`local keys = redis.call('ZRANGE', KEYS[2], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[2])` + withEntries)
	deadScript = goredis.NewScript(`local keys = redis.call('ZRANGE', KEYS[3], ARGV[1], '+', 'BYLEX', 'LIMIT', 0, ARGV[2])` + withEntries)
	findScript = goredis.NewScript(`local keys = ARGV` + withEntries)
)

func (f *Failures) read(ctx context.Context, script *goredis.Script, args ...any) ([]connectors.Failure, error) {
	found, err := f.run(ctx, script, args...).StringSlice()
	if err != nil {
		return nil, err
	}
	var failures []connectors.Failure
	for pair := range slices.Chunk(found, 2) {
		failure, err := decodeFailure([]byte(pair[0]), pair[1])
		if err != nil {
			return nil, err
		}
		failures = append(failures, failure)
	}
	return failures, nil
}

// Due implements connectors.Failures.
func (f *Failures) Due(ctx context.Context, now time.Time, limit int) ([]connectors.Failure, error) {
	return f.read(ctx, dueScript, now.UnixMilli(), max(limit, 0))
}

// Dead implements connectors.Failures.
func (f *Failures) Dead(ctx context.Context, after []byte, limit int) ([]connectors.Failure, error) {
	from := "-"
	if after != nil {
		from = "(" + string(after)
	}
	return f.read(ctx, deadScript, from, max(limit, 0))
}

// Find implements connectors.Failures.
func (f *Failures) Find(ctx context.Context, keys [][]byte) ([]connectors.Failure, error) {
	var failures []connectors.Failure
	for some := range slices.Chunk(keys, failuresPerCall) {
		args := make([]any, len(some))
		for i, key := range some {
			args[i] = key
		}
		found, err := f.read(ctx, findScript, args...)
		if err != nil {
			return nil, err
		}
		failures = append(failures, found...)
	}
	return failures, nil
}

// removeScript is given a key for each failure, and how its entry must start.
var removeScript = goredis.NewScript(`
local removed = 0
for i = 1, #ARGV, 2 do
  local key, start = ARGV[i], ARGV[i + 1]
  if string.sub(redis.call('HGET', KEYS[1], key) or '', 1, #start) == start then
    removed = removed + redis.call('HDEL', KEYS[1], key)
    redis.call('ZREM', KEYS[2], key)
    redis.call('ZREM', KEYS[3], key)
  end
end
return removed`)

// Remove implements connectors.Failures.
func (f *Failures) Remove(ctx context.Context, failures []connectors.Failure) (removed int, err error) {
	for some := range slices.Chunk(failures, failuresPerCall) {
		var args []any
		for _, failure := range some {
			args = append(args, failure.Key, entryFormat+" "+failure.Revision+" ")
		}
		count, err := f.run(ctx, removeScript, args...).Int()
		if removed += count; err != nil {
			return removed, err
		}
	}
	return removed, nil
}

var (
	countScript = goredis.NewScript(`return {
  redis.call('ZCARD', KEYS[2]), redis.call('ZCARD', KEYS[3]), redis.call('HGET', KEYS[4], 'birth') or '', redis.call('HGET', KEYS[4], 'serial') or '0'}`)
	dropScript = goredis.NewScript(`return redis.call('UNLINK', unpack(KEYS))`)
)

// Count implements connectors.Failures.
func (f *Failures) Count(ctx context.Context) (retrying, dead int64, err error) {
	note := f.marks.expect()
	reply, err := f.run(ctx, countScript).Slice()
	if err != nil {
		return 0, 0, err
	}
	found := parseMark(fmt.Sprint(reply[2]), fmt.Sprint(reply[3]))
	note(found, found)
	retrying, _ = reply[0].(int64)
	dead, _ = reply[1].(int64)
	return retrying, dead, nil
}

// Drop implements connectors.Failures.
func (f *Failures) Drop(ctx context.Context) error { return f.run(ctx, dropScript).Err() }
