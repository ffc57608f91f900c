package redis

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// scanPage is about how many keys one round trip lists or reads.
const scanPage = 1000

// What go-redis makes of PTTL's two negative replies.
const (
	neverExpires time.Duration = -1
	isGone       time.Duration = -2
)

// Scan implements connectors.Sink. A key of the wrong type, or whose expiry the sink's ttl could
// not have set, has a value that no row has.
func (s *Sink) Scan(ctx context.Context, keys [][]byte) iter.Seq2[connectors.Chunk, error] {
	pages := s.storedKeys(ctx)
	if len(keys) > 0 {
		pages = s.givenKeys(keys)
	}
	return func(yield func(connectors.Chunk, error) bool) {
		var pace pace
		for page, err := range pages {
			for page = s.keepShare(page); err == nil && len(page) > 0; {
				some := page[:min(len(page), pace.next())]
				var chunk connectors.Chunk
				chunk, err = s.readKeys(ctx, some)
				page = page[len(some):]
				if pace.learn(chunk); len(chunk) > 0 && !yield(chunk, nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func (s *Sink) keepOwn(keys []string) []string {
	return slices.DeleteFunc(keys, func(key string) bool { return !s.keys.own.MatchString(key) })
}

func (s *Sink) givenKeys(keys [][]byte) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for part := range slices.Chunk(keys, scanPage) {
			page := make([]string, len(part))
			for i, key := range part {
				page[i] = string(key)
			}
			if !yield(s.keepOwn(page), nil) {
				return
			}
		}
	}
}

// storedKeys yields, in pages that may be empty, the keys that the template could have produced.
func (s *Sink) storedKeys(ctx context.Context) iter.Seq2[[]string, error] {
	switch template := s.keys.template; {
	case len(template.placeholders) == 0:
		return func(yield func([]string, error) bool) {
			if life, err := s.client.PTTL(ctx, template.literals[0]).Result(); err != nil || life != isGone {
				yield([]string{template.literals[0]}, s.classify(err))
			}
		}
	case s.mode == cluster:
		return s.clusterKeys(ctx)
	}
	return s.serverKeys(ctx, s.client.(*goredis.Client))
}

func (s *Sink) serverKeys(ctx context.Context, server *goredis.Client) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		// A SCAN cursor means nothing to a restarted server. On one connection a restart is an
		// error, where the pool would go on and skip keys.
		conn := server.Conn()
		defer func() { _ = conn.Close() }()
		glob := s.keys.template.glob()
		for cursor := uint64(0); ; {
			page, next, err := conn.Scan(ctx, cursor, glob, scanPage).Result()
			if !yield(s.keepOwn(page), s.classify(err)) || err != nil || next == 0 {
				return
			}
			cursor = next
		}
	}
}

// anyKey returns a key that the template could have produced, or "" if Redis has none.
func (s *Sink) anyKey(ctx context.Context) (string, error) {
	for page, err := range s.storedKeys(ctx) {
		if err != nil {
			return "", err
		}
		if len(page) > 0 {
			return page[0], nil
		}
	}
	return "", nil
}

func (s *Sink) readKeys(ctx context.Context, keys []string) (connectors.Chunk, error) {
	values := make([]func() ([]byte, error), len(keys))
	lives := make([]*goredis.DurationCmd, len(keys))
	pipe := s.client.Pipeline()
	for i, key := range keys {
		values[i], lives[i] = s.format.read(ctx, pipe, key), pipe.PTTL(ctx, key)
	}
	if err := s.exec(ctx, pipe); err != nil {
		return nil, err
	}
	chunk := make(connectors.Chunk, 0, len(keys))
	for i, key := range keys {
		value, err := values[i]()
		switch life := lives[i].Val(); {
		case errors.Is(err, goredis.Nil), life == isGone:
			continue
		case isWrongType(err):
			value = s.format.flag(nil, "is of another Redis type")
		case s.ttl == 0 && life != neverExpires:
			value = s.format.flag(value, "expires, though the sink has no ttl")
		case s.ttl > 0 && (life == neverExpires || life > s.ttl):
			value = s.format.flag(value, "outlives the sink's ttl")
		}
		chunk = append(chunk, connectors.Record{Key: []byte(key), Value: value, Weight: 1})
	}
	return chunk, nil
}
