package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// evictedField of the record has the servers' count of evicted keys from before the last resync.
const evictedField = "evicted"

const (
	// evictionPoll is how often a busy writer asks, and hiddenPoll how often one does that may not run INFO.
	evictionPoll, hiddenPoll = time.Second, time.Minute
	// A resync of a server that is still too small evicts more, so each that follows another soon waits twice as long.
	leastMendGap, mostMendGap = 5 * time.Second, 10 * time.Minute
)

// evictionWatch paces the search for evicted keys, which leave no trace but in a server's counter.
type evictionWatch struct {
	askedAt, mendedAt time.Time
	hidden            bool
	gap               time.Duration
}

// mayMend reports whether a resync is due for an eviction that is seen now, and counts it if so.
func (w *evictionWatch) mayMend(now time.Time) bool {
	since := now.Sub(w.mendedAt)
	switch {
	case since < w.gap:
		return false
	case since > 2*mostMendGap:
		w.gap = leastMendGap
	default:
		w.gap = min(2*w.gap, mostMendGap)
	}
	w.mendedAt = now
	return true
}

// noticeEvictions sets the cursor to zero, which asks for a resync, if keys may have been evicted since the last.
func (s *Sink) noticeEvictions(ctx context.Context) error {
	w := &s.evictions
	if !s.layout.Comparable || w.hidden && time.Since(w.askedAt) < hiddenPoll {
		return nil
	}
	var count int64
	w.askedAt, w.hidden = time.Now(), false
	err := s.onPrimaries(ctx, func(primary *goredis.Client) error {
		info, err := s.info(ctx, primary, "stats", "memory")
		// Under any other policy the count may be from before it was changed.
		if w.hidden = info == ""; info != "" && (s.ttl > 0 || !strings.HasPrefix(info.item("maxmemory_policy"), "volatile-")) {
			evicted, _ := strconv.ParseInt(info.item("evicted_keys"), 10, 64) // A server without the counter evicts nothing.
			count += evicted
		}
		return err
	})
	if w.hidden = w.hidden && err == nil; err != nil || count == 0 || count == s.held.evicted {
		return err
	}
	if !s.held.cursor.Same(connectors.Cursor{}) {
		if !w.mayMend(time.Now()) {
			return nil
		}
		s.evictionResyncs.Add(1)
	}
	if err = s.commitFields(ctx, connectors.Cursor{}, evictedField, count); err == nil {
		s.held.evicted = count
	}
	return err
}

// facts is the answer to INFO. The client's own parser costs more than all else that an idle sink does.
type facts string

func (f facts) item(name string) string {
	_, rest, _ := strings.Cut(string(f), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// info returns none for a server that hides INFO, as some hosted ones do.
func (d *deployment) info(ctx context.Context, primary *goredis.Client, sections ...string) (facts, error) {
	text, failure := primary.Info(ctx, sections...).Result()
	if err := d.classify(failure); failure != nil && (connectors.IsRetry(err) || !errors.As(failure, new(goredis.Error))) {
		return "", err
	}
	return facts(text), nil
}

// checkEviction reads INFO, since hosted servers hide CONFIG. One that hides INFO too passes.
func (d *deployment) checkEviction(ctx context.Context, keys string, expiring bool) error {
	return d.onPrimaries(ctx, func(primary *goredis.Client) error {
		info, err := d.info(ctx, primary, "memory")
		if info == "" {
			return err
		}
		policy := info.item("maxmemory_policy")
		evicts := strings.HasPrefix(policy, "allkeys-") || expiring && strings.HasPrefix(policy, "volatile-")
		if !evicts || info.item("maxmemory") == "0" {
			return nil
		}
		return &connectors.SetupError{
			Cause:  fmt.Sprintf("%s has maxmemory-policy %s, so it may drop %s", d.describe(primary), policy, keys),
			Remedy: "run CONFIG SET maxmemory-policy noeviction, and keep that in its configuration",
		}
	})
}
