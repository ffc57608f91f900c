package elasticsearch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"millrace/client"
	"millrace/connectors"
)

// Steward implements connectors.Steward and connectors.Scavenger. An alias stands for all of its generations.
type Steward struct{ *Cluster }

var generationName = regexp.MustCompile(`^(.+)` + infix + `[1-9]\d*$`)

// Unlisted implements connectors.Scavenger, with the aliases that have generations and are on none of them.
func (w Steward) Unlisted(ctx context.Context) ([]string, error) {
	indexes, err := w.describe(ctx, "*"+infix+"*")
	live := map[string]bool{}
	for name, index := range indexes {
		if match := generationName.FindStringSubmatch(name); match != nil {
			live[match[1]] = live[match[1]] || index.hasAlias(match[1])
		}
	}
	maps.DeleteFunc(live, func(_ string, is bool) bool { return is })
	return slices.Sorted(maps.Keys(live)), err
}

// Inspect implements connectors.Steward.
func (w Steward) Inspect(ctx context.Context, name string) (*client.Storage, error) {
	found, _, err := w.inspect(ctx, name)
	return found, err
}

// inspect also returns the generations, if it is those that the name stands for.
func (w Steward) inspect(ctx context.Context, name string) (_ *client.Storage, generations []string, _ error) {
	if checkName(name) != nil {
		return &client.Storage{}, nil, nil
	}
	indexes, err := w.describe(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	found := &client.Storage{}
	if indexes[name] != nil {
		err = w.readSink(ctx, name, indexes[name], found)
	} else if generations, err = w.readGenerations(ctx, name, &indexes, found); len(indexes) == 0 {
		return nil, nil, err
	}
	for _, index := range indexes {
		millis, _ := strconv.ParseInt(index.Settings.Index.Created, 10, 64)
		if at := time.UnixMilli(millis).UTC(); millis > 0 && (found.CreatedAt.IsZero() || at.Before(found.CreatedAt)) {
			found.CreatedAt = at
		}
	}
	if err == nil && found.Writer != "" {
		err = w.weigh(ctx, slices.Sorted(maps.Keys(indexes)), found)
	}
	return found, generations, err
}

func (w Steward) sinkOf(name, owner string) *Sink {
	return &Sink{cluster: w.Cluster, index: name, layout: connectors.Layout{Owner: owner}}
}

func (w Steward) readSink(ctx context.Context, name string, index *description, found *client.Storage) error {
	s := w.sinkOf(name, "")
	stored, err := s.readRecord(ctx)
	if found.ID, found.Writer = index.id(), s.ownerOf(place{stored, index}); found.Writer == "" {
		return err
	}
	if found.Fence, found.Mark = uint64(stored.Fence), strconv.FormatInt(stored.Stamp, 10); stored.Adopted {
		found.Kept = connectors.Adopted
	}
	return err
}

// readGenerations adds an alias's generations to the indexes that it is on.
func (w Steward) readGenerations(ctx context.Context, alias string, indexes *map[string]*description, found *client.Storage) (generations []string, _ error) {
	all, err := w.describe(ctx, alias+infix+"*")
	maps.DeleteFunc(all, func(name string, _ *description) bool {
		_, is := (&index{alias: alias}).number(name)
		return !is
	})
	if err != nil || len(all) == 0 {
		return nil, err
	}
	// The highest is deleted last, and so names them all until the end.
	generations = slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	var last mark
	for _, name := range slices.Backward(generations) {
		var m mark
		if json.Unmarshal(all[name].Mappings.Meta, &m) != nil || m.Owner == "" || last.Owner != "" && m.Owner != last.Owner {
			found.Kept = "the index " + name + " is named like one of its generations, and is not"
		} else if last.Owner == "" {
			last, found.Writer, found.ID = m, m.Owner, all[name].id()
		}
	}
	for name := range *indexes {
		if all[name] == nil {
			found.Kept = "the alias is also on the index " + name + ", which is no generation of it"
		}
	}
	*indexes = all
	return generations, nil
}

// weigh adds to the mark the operations that the indexes have taken, from anyone. An account that may not ask learns the rest.
func (w Steward) weigh(ctx context.Context, names []string, found *client.Storage) error {
	var answer struct {
		Indices map[string]struct {
			Shards map[string][]struct {
				Routing struct{ Primary bool }
				Store   struct {
					Bytes int64 `json:"size_in_bytes"`
				}
				Sequence struct {
					Last int64 `json:"max_seq_no"`
				} `json:"seq_no"`
			}
		}
	}
	err := w.call(ctx, esapi.IndicesStatsRequest{Index: names, Metric: []string{"store"}, Level: "shards"}, &answer)
	if connectors.IsRetry(err) {
		return err
	}
	var operations int64
	for _, index := range answer.Indices {
		for _, copies := range index.Shards {
			for _, shard := range copies {
				if shard.Routing.Primary {
					operations, found.Bytes = operations+shard.Sequence.Last+1, found.Bytes+shard.Store.Bytes
				}
			}
		}
	}
	found.Mark += fmt.Sprint("/", operations)
	return nil
}

// Purge implements connectors.Steward.
func (w Steward) Purge(ctx context.Context, name string, seen client.Storage) (purged connectors.Purged, _ error) {
	now, generations, err := w.inspect(ctx, name)
	if err == nil && now != nil {
		purged.Bytes, err = now.Bytes, connectors.CheckSame(*now, seen)
	}
	if err != nil {
		return purged, err
	}
	for _, generation := range generations {
		if err := w.change(ctx, esapi.IndicesDeleteRequest{Index: []string{generation}}); err != nil && !isGone(err) {
			return purged, err
		}
	}
	return purged, w.sinkOf(name, seen.Writer).Erase(ctx)
}
