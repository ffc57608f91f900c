package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"millrace/bench/internal/meter"
	"millrace/bench/internal/tally"
	"millrace/internal/servers"
)

const (
	keyPrefix = "row:"
	// ownKeys starts those in which millrace keeps its cursor.
	ownKeys = "millrace:"
)

// redisOutput is a server that one contender has to itself.
type redisOutput struct {
	workload
	server *servers.Server
	client *redis.Client
}

func openRedis(ctx context.Context, dir string, w workload) (output, error) {
	server, err := servers.StartRedis(ctx, servers.RedisOptions{Dir: dir})
	if err != nil {
		return nil, err
	}
	return &redisOutput{w, server, redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: meter.Deadline})}, nil
}

func (r *redisOutput) close() {
	r.client.Close()
	r.server.Kill()
}

const sumScript = `local sum = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do sum = sum + redis.call('HGET', key, ARGV[2]) end
return sum`

func (r *redisOutput) orders(ctx context.Context) (int, error) {
	if r.counter != "" {
		return r.client.Eval(ctx, sumScript, nil, keyPrefix+"*", r.counter).Int()
	}
	keys, err := r.client.DBSize(ctx).Result()
	if err != nil || keys > 10 {
		return int(keys), err
	}
	// Those few may be a cursor's.
	return 0, nil
}

func (r *redisOutput) holds(ctx context.Context, markers []int) (bool, error) {
	var keys []string
	for _, id := range markers {
		keys = append(keys, keyPrefix+strconv.Itoa(id))
	}
	found, err := r.client.Exists(ctx, keys...).Result()
	return int(found) == len(keys), err
}

// received leaves in the benchmark's own questions, which are about a hundredth.
func (r *redisOutput) received(ctx context.Context) (uint64, error) {
	info := r.client.InfoMap(ctx, "stats")
	bytes, err := strconv.ParseUint(info.Item("Stats", "total_net_input_bytes"), 10, 64)
	return bytes, errors.Join(info.Err(), err)
}

// rows puts a key that is not its row's among the fields, which makes the row wrong.
func (r *redisOutput) rows(ctx context.Context) (tally.Tally, error) {
	keys, err := r.client.Keys(ctx, "*").Result()
	if err != nil {
		return nil, err
	}
	rows := tally.Tally{}
	var fields []tally.Field
	for page := range slices.Chunk(slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, ownKeys) }), 5000) {
		pipeline := r.client.Pipeline()
		for _, key := range page {
			pipeline.HGetAll(ctx, key)
		}
		answers, err := pipeline.Exec(ctx)
		if err != nil {
			return nil, err
		}
		for i, answer := range answers {
			hash := answer.(*redis.MapStringStringCmd).Val()
			if fields = fields[:0]; page[i] != keyPrefix+hash[r.key] {
				hash["key"] = page[i]
			}
			for name, value := range hash {
				fields = append(fields, tally.Field{Name: name, Value: value})
			}
			rows[tally.NewRow(fields)]++
		}
	}
	return rows, nil
}

func (r *redisOutput) bare(gone, added []tally.Row) (func(context.Context) error, error) {
	var commands []byte
	add := func(words ...string) {
		commands = fmt.Appendf(commands, "*%d\r\n", len(words))
		for _, word := range words {
			commands = append(append(append(strconv.AppendInt(append(commands, '$'), int64(len(word)), 10), "\r\n"...), word...), "\r\n"...)
		}
	}
	for _, row := range gone {
		add("DEL", keyPrefix+row.Value(r.key))
	}
	for _, row := range added {
		words := []string{"HSET", keyPrefix + row.Value(r.key)}
		for _, field := range row.Fields() {
			words = append(words, field.Name, field.Value)
		}
		add(words...)
	}
	add("QUIT")
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.server.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		// Redis holds its answers for as long as it takes.
		if _, err = conn.Write(commands); err == nil {
			_, err = io.Copy(io.Discard, conn)
		}
		return err
	}, nil
}
