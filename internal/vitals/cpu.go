package vitals

import (
	"math"
	"syscall"
	"time"
)

const (
	// memory halves the weight of what went before it, so that a first load is soon forgotten.
	memory = time.Hour
	// idleWork is what a second of waiting counts as, in records.
	idleWork = 100
)

// CPUSeconds is the processor time that the process has had.
func CPUSeconds() float64 {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // It fails only for a wrong argument.
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
}

// Divider divides a process's processor time among its topologies, by the records that each has handled. It serves one goroutine.
type Divider struct {
	at     time.Time
	used   float64
	shares map[string]share
}

type share struct {
	work          int64
	used, seconds float64
}

// Divide takes the processor time and each topology's work so far. It returns the cores that each has lately
// kept busy, for those that it has been told of before.
func (d *Divider) Divide(now time.Time, used float64, work map[string]int64) (cores map[string]float64) {
	seconds, weights, total := now.Sub(d.at).Seconds(), map[string]float64{}, 0.0
	for name, done := range work {
		// A count starts again with its topology.
		if last := d.shares[name].work; done >= last {
			done -= last
		}
		weights[name] = float64(done) + idleWork*seconds
		total += weights[name]
	}
	fade, shares := math.Exp2(-seconds/memory.Seconds()), map[string]share{}
	cores = map[string]float64{}
	for name, done := range work {
		s, known := d.shares[name]
		if s.work = done; known && seconds > 0 {
			s.used, s.seconds = s.used*fade+(used-d.used)*weights[name]/total, s.seconds*fade+seconds
			cores[name] = math.Round(s.used/s.seconds*1e5) / 1e5
		}
		shares[name] = s
	}
	d.at, d.used, d.shares = now, used, shares
	return cores
}
