package redis

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

const (
	cachePrefix   = reservedPrefix + "v1:cache:"
	cacheCommands = "+eval +evalsha +get +set +del +select"

	maxCachedBytes = 1 << 20
	// cachePatience is what a slow server can cost a request, and cacheRest how long it is then left alone.
	cachePatience = 100 * time.Millisecond
	cacheRest     = time.Second
	// leaseTime is how long others wait for a process that died. A live one renews its lease.
	leaseTime = 2 * time.Second

	firstPoll, slowestPoll = 2 * time.Millisecond, 50 * time.Millisecond
)

// A cache's key holds one of these marks and what follows it. The key's name has the format's version.
const (
	valueMark = "v"
	// leaseMark is followed by a token of the caller that is computing.
	leaseMark = "l"
	// tooLargeMark spares the processes from taking turns at an answer that none can keep.
	tooLargeMark = "x"
)

// Cache is a connectors.Cache on Redis. It keeps answers of up to 1 MiB.
type Cache struct {
	*deployment
	prefix  string
	flights flights
	// restUntil is nil while the server answers.
	restUntil atomic.Pointer[time.Time]

	patience, rest, leaseTime time.Duration
}

var _ connectors.Cache = (*Cache)(nil)

// OpenCache does not connect. Caches with one prefix, such as a topology's name, share their answers.
func OpenCache(url, prefix string) (*Cache, error) {
	d, err := openDeployment(url, cacheCommands, reservedPrefix+"*")
	if err != nil {
		return nil, err
	}
	return &Cache{deployment: d, prefix: cachePrefix + prefix + ":", patience: cachePatience, rest: cacheRest, leaseTime: leaseTime}, nil
}

// Check returns what would keep answers from being cached, which Fetch does not report.
func (c *Cache) Check(ctx context.Context) error {
	return c.checkCommands(ctx, c.prefix, "GET", "SET v", "DEL")
}

// Fetch implements connectors.Cache. It is a hit whenever this caller did not compute.
func (c *Cache) Fetch(ctx context.Context, key string, ttl time.Duration, compute func(context.Context) ([]byte, error)) ([]byte, bool, error) {
	var kept bool
	value, shared, err := c.flights.share(ctx, key, func() (value []byte, err error) {
		value, kept, err = c.fetch(ctx, c.nameOf(key), ttl, compute)
		return value, err
	})
	return value, err == nil && (shared || kept), err
}

// nameOf hashes a key, which may be long and hold what a user searched for.
func (c *Cache) nameOf(key string) string {
	return fmt.Sprintf("%s%x", c.prefix, sha256.Sum256([]byte(key)))
}

// claimLeaseScript returns what a key holds, having put the lease there if it held nothing. It
// reads first, so that a server which is out of memory still gives what it has.
var claimLeaseScript = goredis.NewScript(`
local held = redis.call('GET', KEYS[1])
if held then return held end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return ARGV[1]`)

// replaceLeaseScript does nothing if the lease has run out, since a newer answer may be there by now.
var replaceLeaseScript = goredis.NewScript(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return '' end
if tonumber(ARGV[3]) > 0 then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) else redis.call('DEL', KEYS[1]) end
return ''`)

func (c *Cache) fetch(ctx context.Context, name string, ttl time.Duration, compute func(context.Context) ([]byte, error)) (_ []byte, kept bool, _ error) {
	lease := leaseMark + rand.Text()
	for poll := firstPoll; ; poll = min(2*poll, slowestPoll) {
		switch held := c.ask(ctx, claimLeaseScript, name, lease, c.leaseTime.Milliseconds()); {
		case strings.HasPrefix(held, valueMark):
			return []byte(held[len(valueMark):]), true, nil
		case held == lease:
			value, err := c.computeUnder(ctx, name, lease, ttl, compute)
			return value, false, err
		case !strings.HasPrefix(held, leaseMark):
			value, err := compute(ctx)
			return value, false, err
		}
		select {
		case <-ctx.Done():
			return nil, false, ctx.Err()
		case <-time.After(poll):
		}
	}
}

// computeUnder holds a lease while it computes, and then leaves the answer in its place, or nothing.
func (c *Cache) computeUnder(ctx context.Context, name, lease string, ttl time.Duration, compute func(context.Context) ([]byte, error)) ([]byte, error) {
	var renewing sync.WaitGroup
	computed := make(chan struct{})
	renewing.Go(func() {
		for {
			select {
			case <-computed:
				return
			case <-time.After(c.leaseTime / 4):
				c.ask(ctx, replaceLeaseScript, name, lease, lease, c.leaseTime.Milliseconds())
			}
		}
	})
	replacement, lifetime := "", time.Duration(0)
	defer func() {
		close(computed)
		renewing.Wait()
		c.ask(ctx, replaceLeaseScript, name, lease, replacement, lifetime.Milliseconds())
	}()
	value, err := compute(ctx)
	switch {
	case err != nil:
	case len(value) > maxCachedBytes:
		replacement, lifetime = tooLargeMark, ttl
	default:
		replacement, lifetime = valueMark+string(value), ttl
	}
	return value, err
}

// ask returns a script's reply, or nothing if the server fails or is being left alone.
func (c *Cache) ask(ctx context.Context, script *goredis.Script, name string, args ...any) string {
	// After a rest, one caller tries the server while the others go on without it.
	if until := c.restUntil.Load(); until != nil && (time.Now().Before(*until) || !c.restUntil.CompareAndSwap(until, c.restEnd())) {
		return ""
	}
	// A caller that gives up says nothing of the server, and must still hand its lease back.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.patience)
	defer cancel()
	reply, err := script.Run(ctx, c.client, []string{name}, args...).Text()
	if err != nil && !goredis.IsOOMError(err) {
		c.restUntil.Store(c.restEnd())
	} else {
		c.restUntil.Store(nil)
	}
	return reply
}

func (c *Cache) restEnd() *time.Time { return new(time.Now().Add(c.rest)) }
