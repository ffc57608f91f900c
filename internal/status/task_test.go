package status

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func shardWriting(number int, rate float64, stateBytes int64) Report {
	return Report{
		Topology: "shop", State: Live, StateBytes: stateBytes, Task: &Task{Name: ShardTask(number), Shards: 3, Fence: 7},
		Sinks: []Sink{{Name: "cache", Condition: Condition{State: Live}, RecordsPerSecond: rate}},
	}
}

func TestOnlyAFleetsSeriesHaveATask(t *testing.T) {
	first, second, claiming, alone := shardWriting(1, 0, 1), shardWriting(2, 0, 2), shardWriting(2, 0, 3), shardWriting(1, 0, 4)
	first.Task.Checkpoint = Checkpoint{At: time.Now(), Bytes: 9, Error: "denied"}
	claiming.Task.Fence, alone.Topology, alone.Task = 0, "solo", nil
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(func() []Report { return []Report{first, claiming, second, alone} }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetName() + "=" + label.GetValue()
			}
			series[strings.TrimPrefix(name, "millrace_")] = metric.GetGauge().GetValue()
		}
	}
	for name, want := range map[string]float64{
		"state_bytes task=shard-1 topology=shop":                                               1,
		"state_bytes task=shard-2 topology=shop":                                               2,
		"state_bytes topology=solo":                                                            4,
		"checkpoint_bytes task=shard-1 topology=shop":                                          9,
		"checkpoint_failing task=shard-1 topology=shop":                                        1,
		"alert_condition alert=CheckpointFailing part=task:shard-1 task=shard-1 topology=shop": 1,
	} {
		if series[name] != want {
			t.Errorf("%s is %v, want %v", name, series[name], want)
		}
	}
	if _, has := series["checkpoint_age_seconds task=shard-2 topology=shop"]; has {
		t.Error("a task without a checkpoint has an age of one")
	}
}

func TestSkew(t *testing.T) {
	failing := shardWriting(2, 0, 0)
	failing.Sinks[0].State = Retrying
	for name, c := range map[string]struct {
		shards []Report
		skewed []bool
	}{
		"even":            {[]Report{shardWriting(1, 900, 0), shardWriting(2, 400, 0), shardWriting(3, 500, 0)}, []bool{false, false, false}},
		"a hot shard":     {[]Report{shardWriting(1, 100, 0), shardWriting(2, 900, 0), shardWriting(3, 100, 0)}, []bool{false, true, false}},
		"a large shard":   {[]Report{shardWriting(1, 0, 1<<30), shardWriting(2, 0, 1<<20)}, []bool{true, false}},
		"a trickle":       {[]Report{shardWriting(1, 9, 1<<20), shardWriting(2, 0, 1)}, []bool{false, false}},
		"another is down": {[]Report{shardWriting(1, 900, 0), failing}, []bool{false, false}},
	} {
		var skewed []bool
		for _, load := range Loads(c.shards) {
			skewed = append(skewed, load.Skewed)
		}
		if !slices.Equal(skewed, c.skewed) {
			t.Errorf("%s: got %v, want %v", name, skewed, c.skewed)
		}
	}
}
