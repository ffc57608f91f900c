package vitals

import (
	"math"
	"testing"
	"time"
)

func TestProcessorTimeIsDividedByWork(t *testing.T) {
	var d Divider
	var cores map[string]float64
	start, used := time.Unix(1e9, 0), 50.0
	if first := d.Divide(start, used, map[string]int64{"busy": 0, "quiet": 0}); len(first) > 0 {
		t.Errorf("at first: %v", first)
	}
	for minute := int64(1); minute <= 12*60; minute++ {
		// It takes two cores for its first ten minutes, and then half of one.
		if used += 30; minute <= 10 {
			used += 90
		}
		cores = d.Divide(start.Add(time.Duration(minute)*time.Minute), used, map[string]int64{"busy": minute * 60 * 8 * idleWork, "quiet": 0})
	}
	if math.Abs(cores["busy"]-0.45) > 0.001 || math.Abs(cores["quiet"]-0.05) > 0.001 {
		t.Errorf("got %v", cores)
	}
	if CPUSeconds() <= 0 {
		t.Error("the process has had no processor time")
	}
}
