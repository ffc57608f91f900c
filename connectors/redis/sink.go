// Package redis keeps a view in Redis, one key for each row, and looks rows up there.
package redis

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"

	"millrace/connectors"
)

// The bounds of an Apply that is one script call. Redis serves no one else while it runs.
const (
	atomicRecords = 100_000
	atomicBytes   = 32 << 20
)

// Config is a Redis sink's own settings.
type Config struct {
	URL string
	Key Template
	// Format is "hash", the default, or "json".
	Format string
	// TTL, unless zero, is how long a key lives after its last change.
	TTL time.Duration
}

// Sink is a connectors.Sink on Redis.
type Sink struct {
	*deployment
	layout     connectors.Layout
	keys       *keys
	format     format
	formatName string
	// ttl is in whole milliseconds, as Redis counts.
	ttl time.Duration
	// sinkKey names the sink's record, and recordKey this writer's. They differ for a shard.
	sinkKey, recordKey string
	fingerprint        string
	// share is nil for a single writer. deciding captures the part of a key that says whose it is.
	share    *connectors.Share
	deciding *regexp.Regexp
	division string
	// purging is set in a steward's sink, which only erases.
	purging *purge

	// held is the record as this writer last read or wrote it. Only Claim and Apply use it.
	held record
	// guards is the writer's hold on a cluster's slots, or nil if they are yet to be taken over.
	guards    *guards
	evictions evictionWatch
	// claimed says that this writer has held the record.
	claimed         atomic.Bool
	evictionResyncs atomic.Int64
}

var _ connectors.Sink = (*Sink)(nil)

// Open returns a sink without connecting. A key column that does not suit its place in the
// template, or no key column unless the layout is Single, gives a *TemplateError, and a wrong
// URL a *connectors.SetupError.
func Open(config Config, layout connectors.Layout) (*Sink, error) {
	config.Format = cmp.Or(config.Format, "hash")
	layout.Zone = cmp.Or(layout.Zone, time.UTC)
	if config.TTL != 0 && config.TTL < time.Millisecond {
		return nil, fmt.Errorf("a ttl of %s is too short; Redis counts in milliseconds", config.TTL)
	}
	keys, err := newKeys(config.Key, layout)
	if err != nil {
		return nil, err
	}
	format, err := newFormat(config.Format, layout)
	if err != nil {
		return nil, err
	}
	target, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	commands := neededCommands
	if target.mode == cluster {
		commands += " " + listingCommands
	}
	d, err := target.connect(commands, config.Key.glob(), reservedPrefix+"*")
	if err != nil {
		return nil, err
	}
	return &Sink{
		deployment: d, layout: layout, keys: keys, format: format, formatName: config.Format,
		ttl:         config.TTL.Truncate(time.Millisecond),
		sinkKey:     recordPrefix + config.Key.glob(),
		recordKey:   recordPrefix + config.Key.glob(),
		fingerprint: fingerprint(config, layout, target),
	}, nil
}

func fingerprint(config Config, layout connectors.Layout, target *target) string {
	text := fmt.Appendf(nil, "redis/1 %q %d %q %v %s %d %q",
		target.identity(), target.options.DB, config.Key.literals, layout.Key, config.Format, config.TTL, layout.Zone)
	for _, column := range layout.Columns {
		text = fmt.Appendf(text, " %q %s", column.Name, column.Type.Identity())
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// Overlaps reports whether two sinks could write one key at the same address and database.
func (s *Sink) Overlaps(other *Sink) bool {
	return s.sharesKeysWith(other.target) && (s.sinkKey == other.sinkKey || intersects(s.keys.pattern, other.keys.pattern))
}

// Traits implements connectors.Sink.
func (s *Sink) Traits() connectors.Traits {
	traits := connectors.Traits{Fingerprint: s.fingerprint, Expires: s.ttl > 0, ScanRepeats: true}
	if s.mode != cluster {
		traits.AtomicRecords, traits.AtomicBytes = atomicRecords, atomicBytes
	}
	return traits
}

// NewCodec implements connectors.Sink.
func (s *Sink) NewCodec() connectors.Codec { return codec{s.keys, s.format} }

// Counters implements connectors.Sink.
func (s *Sink) Counters() map[string]int64 {
	if count := s.evictionResyncs.Load(); count > 0 {
		return map[string]int64{"eviction_resyncs": count}
	}
	return nil
}
