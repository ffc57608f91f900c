package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors/discover"
)

const (
	discoverCommands = "+scan +dbsize +type +hscan +getrange +lrange +sscan +zrange +memory|usage +select"
	// listedPages bounds the pages of keys that are fetched, and searchedPages those that the server only searches.
	listedPages, searchedPages = 100, 1000
	// proposalKeys is how many keys of a family are read for its columns.
	proposalKeys = 50
	// longestString is how much of a string is read, and elements how many of a list or a set.
	longestString, elements = 64 << 10, 10
	valueColumn             = "value"
)

// Discover describes the families of keys in order of name: those that are declared or that a sink
// writes, and those that a sample of the other keys suggests.
func Discover(ctx context.Context, url string, declared []string) ([]discover.Dataset, error) {
	server, err := openDeployment(url, discoverCommands, "*")
	if err != nil {
		return nil, err
	}
	defer server.Close()
	if _, err := server.checkMode(ctx); err != nil {
		return nil, err
	}
	keys, whole, err := server.list(ctx, "*", listedPages, 0)
	if err != nil {
		return nil, err
	}
	records, scale := keys, 1.0
	if !whole {
		total, err := server.size(ctx)
		if err != nil {
			return nil, err
		}
		scale = float64(total) / float64(max(len(keys), 1))
		if records, _, err = server.list(ctx, recordPrefix+"*", searchedPages, 0); err != nil {
			return nil, err
		}
	}
	known := slices.Clone(declared)
	for _, key := range records {
		if glob, isRecord := strings.CutPrefix(key, recordPrefix); isRecord {
			known = append(known, glob)
		}
	}
	families := sortIntoFamilies(keys, known)
	var datasets []discover.Dataset
	for _, glob := range slices.Sorted(maps.Keys(families)) {
		datasets = append(datasets, discover.Dataset{Name: glob, Rows: new(int64(float64(len(families[glob])) * scale))})
	}
	if err := discover.CheckCount(len(datasets)); err != nil {
		return nil, err
	}
	return datasets, discover.Detail(ctx, datasets, func(ctx context.Context, d *discover.Dataset) error {
		some := families[d.Name]
		some = some[:min(len(some), proposalKeys)]
		entries, err := server.entries(ctx, some)
		if len(entries) > 0 {
			d.Columns = append([]discover.Column{{Name: discover.KeyColumn, Type: "text"}}, discover.ProposeShared(entries)...)
			d.Key, d.Proposed, d.Bytes = []string{discover.KeyColumn}, true, server.memoryOf(ctx, some, *d.Rows)
		}
		return err
	})
}

// list returns, in order, the keys that some pages of a SCAN find, and whether there are no others.
// Unless enough is 0, it stops at that many.
func (d *deployment) list(ctx context.Context, glob string, pages, enough int) (keys []string, whole bool, _ error) {
	unfinished, err := d.primaries(ctx)
	if err != nil {
		return nil, false, err
	}
	// A cluster's nodes take turns, since a family with a hash tag lies on only one.
	cursors := map[*goredis.Client]uint64{}
	for ; pages > 0 && len(unfinished) > 0 && (enough == 0 || len(keys) < enough); pages-- {
		primary := unfinished[0]
		page, next, err := primary.Scan(ctx, cursors[primary], glob, scanPage).Result()
		if err != nil {
			return nil, false, d.classify(err)
		}
		keys, cursors[primary], unfinished = append(keys, page...), next, unfinished[1:]
		if next != 0 {
			unfinished = append(unfinished, primary)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), len(unfinished) == 0, nil
}

func (d *deployment) size(ctx context.Context) (keys int64, _ error) {
	err := d.onPrimaries(ctx, func(primary *goredis.Client) error {
		count, err := primary.DBSize(ctx).Result()
		keys += count
		return d.classify(err)
	})
	return keys, err
}

// memoryOf estimates a family's from some of its keys.
func (d *deployment) memoryOf(ctx context.Context, keys []string, count int64) *int64 {
	pipe, total := d.client.Pipeline(), int64(0)
	sizes := make([]*goredis.IntCmd, len(keys))
	for i, key := range keys {
		sizes[i] = pipe.MemoryUsage(ctx, key)
	}
	if d.exec(ctx, pipe) != nil {
		return nil
	}
	for _, size := range sizes {
		total += size.Val()
	}
	return new(total * count / int64(len(keys)))
}

// entries reads the start of each key's value, however large that is. Keys that have gone are left out.
func (d *deployment) entries(ctx context.Context, keys []string) (entries []discover.Entry, _ error) {
	pipe := d.client.Pipeline()
	types := make([]*goredis.StatusCmd, len(keys))
	for i, key := range keys {
		types[i] = pipe.Type(ctx, key)
	}
	if err := d.exec(ctx, pipe); err != nil {
		return nil, err
	}
	var reads []func() discover.Entry
	for i, key := range keys {
		if kind := types[i].Val(); kind != "none" {
			reads = append(reads, readStart(ctx, pipe, key, kind))
		}
	}
	if err := d.exec(ctx, pipe); err != nil {
		return nil, err
	}
	for _, read := range reads {
		entries = append(entries, read())
	}
	return entries, nil
}

// readStart queues a read, whose result the function gives once the pipeline has run.
func readStart(ctx context.Context, pipe goredis.Pipeliner, key, kind string) func() discover.Entry {
	single := func(value string) discover.Entry {
		return discover.Entry{Key: []byte(key), Values: map[string][]byte{valueColumn: []byte(value)}}
	}
	listed := func(members []string) discover.Entry {
		return single(fmt.Sprintf("%s: %s", kind, strings.Join(members[:min(len(members), elements)], ", ")))
	}
	switch kind {
	case "hash":
		reply := pipe.HScan(ctx, key, 0, "", discover.MaxColumns)
		return func() discover.Entry {
			entry := discover.Entry{Key: []byte(key), Values: map[string][]byte{}}
			pairs, _ := reply.Val()
			for i := 0; i+1 < len(pairs); i += 2 {
				if pairs[i] != emptyRowField {
					entry.Values[pairs[i]] = []byte(pairs[i+1])
				}
			}
			return entry
		}
	case "string":
		reply := pipe.GetRange(ctx, key, 0, longestString-1)
		return func() discover.Entry {
			if entry, isObject := discover.EntryOf([]byte(key), []byte(reply.Val())); isObject {
				return entry
			}
			return single(reply.Val())
		}
	case "list":
		reply := pipe.LRange(ctx, key, 0, elements-1)
		return func() discover.Entry { return listed(reply.Val()) }
	case "zset":
		reply := pipe.ZRange(ctx, key, 0, elements-1)
		return func() discover.Entry { return listed(reply.Val()) }
	case "set":
		reply := pipe.SScan(ctx, key, 0, "", elements)
		return func() discover.Entry { members, _ := reply.Val(); return listed(members) }
	}
	return func() discover.Entry { return single(kind) }
}

// Sample reads some keys of a family.
func Sample(ctx context.Context, url, glob string) (discover.Sample, error) {
	f := parseFamily(glob)
	if prefix := f.literals[0]; strings.HasPrefix(prefix, reservedPrefix) || len(f.literals) > 1 && strings.HasPrefix(reservedPrefix, prefix) {
		return discover.Sample{}, errors.New("millrace's own keys are not shown; choose a family with another prefix")
	}
	server, err := openDeployment(url, discoverCommands, glob)
	if err != nil {
		return discover.Sample{}, err
	}
	defer server.Close()
	if _, err := server.checkMode(ctx); err != nil {
		return discover.Sample{}, err
	}
	keys, whole := f.literals, true
	if len(f.literals) > 1 {
		if keys, whole, err = server.list(ctx, glob, searchedPages, discover.SampleRows); err != nil {
			return discover.Sample{}, err
		}
	}
	// A star also matches colons, so a:* finds the keys of a:*:b, which are taken only if it has none of its own.
	if own := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.Count(key, ":") != strings.Count(glob, ":") }); len(own) > 0 {
		keys = own
	}
	entries, err := server.entries(ctx, keys[:min(len(keys), discover.SampleRows)])
	sample := discover.SampleOf(discover.KeyColumn, entries)
	if !whole && !sample.Full() {
		sample.Note = "only some of the server's keys were searched"
	}
	return sample, err
}
