package redis

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/client"
	"millrace/connectors"
)

// aboutField of a sink's record holds its about, and adoptedField is there once a sink has had adopt.
const (
	aboutField   = "about"
	adoptedField = "adopted"
)

// about tells a sink's keys from others once the sink is gone. It is a stored format.
type about struct {
	// Pattern is a regular expression for the keys.
	Pattern string `json:"pattern"`
	// Fields are those that a hash may have, or none if values are JSON.
	Fields     []string `json:"fields,omitempty"`
	TTLSeconds int64    `json:"ttl_seconds,omitempty"`
}

// aboutFields returns the names and values that a claim adds to the record.
func (s *Sink) aboutFields() []any {
	if s.purging != nil {
		return nil
	}
	described := about{Pattern: s.keys.pattern, TTLSeconds: int64(s.ttl / time.Second)}
	if s.formatName == "hash" {
		for _, column := range s.layout.Columns {
			described.Fields = append(described.Fields, column.Name)
		}
	}
	encoded, _ := json.Marshal(described) // It is plain data.
	if s.layout.Adopt {
		return []any{aboutField, encoded, adoptedField, 1}
	}
	return []any{aboutField, encoded}
}

// Steward implements connectors.Steward for families of keys.
type Steward struct{ *deployment }

// OpenSteward does not connect.
func OpenSteward(url string) (*Steward, error) {
	server, err := openDeployment(url, neededCommands, "*")
	return &Steward{server}, err
}

// sinkOf returns as much of a sink as its record's key tells.
func (w *Steward) sinkOf(glob string) *Sink {
	literals := parseFamily(glob).literals
	return &Sink{
		deployment: w.deployment, sinkKey: recordPrefix + glob, recordKey: recordPrefix + glob, format: &jsonFormat{},
		keys: &keys{template: Template{literals, make([]Placeholder, len(literals)-1)}},
	}
}

// Inspect implements connectors.Steward. It takes a family for present without looking for its keys.
func (w *Steward) Inspect(ctx context.Context, glob string) (*client.Storage, error) {
	found, _, err := w.inspect(ctx, w.sinkOf(glob))
	return &found, err
}

func (w *Steward) inspect(ctx context.Context, s *Sink) (found client.Storage, described about, _ error) {
	stored, err := s.readRecord(ctx)
	if err != nil || stored.stamp == "" {
		return found, described, err
	}
	found = client.Storage{Writer: stored.owner, Fence: uint64(stored.fence), Mark: stored.stamp}
	for _, key := range s.shardKeys(stored.shards) {
		shard, err := s.readRecordAt(ctx, key)
		if found.Mark += shard.stamp[:min(len(shard.stamp), 8)]; err != nil {
			return found, described, err
		}
	}
	values, err := w.client.HMGet(ctx, s.recordKey, aboutField, adoptedField).Result()
	if err != nil {
		return found, described, w.classify(err)
	}
	switch text, _ := values[0].(string); {
	case json.Unmarshal([]byte(text), &described) != nil || described.Pattern == "":
		found.Kept = "an earlier release wrote its record, which does not tell its keys from others; `millrace remove FILE --with-data` can"
	case values[1] != nil:
		found.Kept = connectors.Adopted
	}
	found.RetentionSeconds = described.TTLSeconds
	return found, described, nil
}

// Purge implements connectors.Steward.
func (w *Steward) Purge(ctx context.Context, glob string, seen client.Storage) (connectors.Purged, error) {
	s := w.sinkOf(glob)
	now, described, err := w.inspect(ctx, s)
	if err != nil || now.Writer == "" {
		// The record goes last.
		return connectors.Purged{}, err
	}
	if err := connectors.CheckSame(now, seen); err != nil {
		return connectors.Purged{}, err
	}
	p := &purge{fields: described.Fields}
	if p.own, err = regexp.Compile("^" + described.Pattern + "$"); err == nil {
		p.rivals, err = w.rivalsOf(ctx, glob, described)
	}
	if err != nil {
		return connectors.Purged{}, err
	}
	// Every key of the family is looked at, to name those that stay.
	s.layout.Owner, s.keys.own, s.purging = seen.Writer, regexp.MustCompile(""), p
	err = s.Erase(ctx)
	if p.left > 1 {
		p.Left += fmt.Sprintf(" and %d more keys", p.left-1)
	}
	return p.Purged, err
}

// rivalsOf returns a test for the keys of each other sink that could have some of a sink's.
func (w *Steward) rivalsOf(ctx context.Context, glob string, own about) (rivals []func(string) bool, _ error) {
	records, _, err := w.list(ctx, recordPrefix+"*", math.MaxInt, 0)
	for i := 0; i < len(records) && err == nil; i++ {
		var described about
		other := strings.TrimPrefix(records[i], recordPrefix)
		_, described, err = w.inspect(ctx, w.sinkOf(other))
		switch pattern, unfit := regexp.Compile("^" + described.Pattern + "$"); {
		case other == glob:
		case described.Pattern == "" || unfit != nil:
			rivals = append(rivals, parseFamily(other).matches)
		case intersects(described.Pattern, own.Pattern):
			rivals = append(rivals, pattern.MatchString)
		}
	}
	return rivals, err
}

// purge is an Erase that spares each key whose name or value the sink could not have written, or whose name another could.
type purge struct {
	connectors.Purged
	own    *regexp.Regexp
	rivals []func(key string) bool
	fields []string
	left   int
}

func (p *purge) spare(key string) {
	if p.left++; p.left == 1 {
		p.Left = (*keys)(nil).ShowKey([]byte(key))
	}
}

// choose returns those of some keys that are to go.
func (p *purge) choose(ctx context.Context, server *deployment, keys []string) (chosen []string, _ error) {
	pipe := server.client.Pipeline()
	fits := make([]func() (bool, error), len(keys))
	for i, key := range keys {
		if p.own.MatchString(key) && !slices.ContainsFunc(p.rivals, func(has func(string) bool) bool { return has(key) }) {
			fits[i] = p.read(ctx, pipe, key)
		}
	}
	if err := server.exec(ctx, pipe); err != nil {
		return nil, err
	}
	for i, key := range keys {
		if fits[i] == nil {
			p.spare(key)
		} else if fit, err := fits[i](); fit && err == nil {
			chosen = append(chosen, key)
		} else if !errors.Is(err, goredis.Nil) {
			p.spare(key)
		}
	}
	return chosen, nil
}

// read queues a look at a key, whose outcome the function gives once the pipeline has run.
func (p *purge) read(ctx context.Context, pipe goredis.Pipeliner, key string) func() (bool, error) {
	if p.fields == nil {
		reply := pipe.Get(ctx, key)
		return func() (bool, error) { return strings.HasPrefix(reply.Val(), "{"), reply.Err() }
	}
	reply := pipe.HGetAll(ctx, key)
	return func() (bool, error) {
		for name := range reply.Val() {
			if name != emptyRowField && !slices.Contains(p.fields, name) {
				return false, nil
			}
		}
		return true, reply.Err()
	}
}
