// Package vitals reads a process's memory, and the room on its disk.
package vitals

import (
	"fmt"
	"math"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"millrace/internal/status"
)

const (
	// Peaks are kept for between one and two peakWindows, and the collector's share is taken likewise.
	peakWindow  = time.Minute
	shareWindow = 10 * time.Second
	// reuse is how long a reading serves, since every topology's report has one.
	reuse = 200 * time.Millisecond
)

// Meter reads one process. Its peaks are the highest of its own readings. It may be used concurrently.
type Meter struct {
	dir    string
	budget int64

	mu     sync.Mutex
	last   status.Process
	readAt time.Time
	// Each pair has the older first.
	peaks [2]peak
	marks [2]collecting
	limit int64
}

type peak struct {
	since          time.Time
	resident, live int64
}

// collecting is the processor time that garbage had taken at some moment.
type collecting struct {
	at      time.Time
	seconds float64
}

// New returns a Meter. The state folder need not exist yet, and is empty for a process without one.
func New(stateDir string, memoryBudget int64) *Meter {
	return &Meter{dir: stateDir, budget: memoryBudget}
}

// Read returns the figures as they are now.
func (m *Meter) Read() *status.Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); now.Sub(m.readAt) >= reuse {
		m.last, m.readAt = m.read(now), now
	}
	return new(m.last)
}

func (m *Meter) read(now time.Time) status.Process {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gomemlimit:bytes"}, {Name: "/sched/gomaxprocs:threads"},
		{Name: "/cpu/classes/gc/total:cpu-seconds"}, {Name: "/cpu/classes/gc/mark/idle:cpu-seconds"},
	}
	metrics.Read(samples)
	p := status.Process{BudgetBytes: m.budget, LiveBytes: int64(samples[0].Value.Uint64())}
	p.ResidentBytes, _ = Resident()
	if limit := samples[1].Value.Uint64(); limit < math.MaxInt64 {
		p.HeapLimitBytes = int64(limit)
	}
	if m.dir != "" {
		p.DiskFreeBytes, p.DiskTotalBytes = Disk(m.dir)
	}

	if now.Sub(m.peaks[1].since) >= peakWindow {
		m.peaks, m.limit = [2]peak{m.peaks[1], {since: now}}, groupLimit(os.DirFS("/"))
	}
	older, newer := m.peaks[0], &m.peaks[1]
	newer.resident, newer.live = max(newer.resident, p.ResidentBytes), max(newer.live, p.LiveBytes)
	p.PeakResidentBytes, p.PeakLiveBytes, p.LimitBytes = max(older.resident, newer.resident), max(older.live, newer.live), m.limit

	// Marking on a processor that would otherwise be idle holds nothing up.
	mark := collecting{now, samples[3].Value.Float64() - samples[4].Value.Float64()}
	if m.marks[1].at.IsZero() {
		m.marks = [2]collecting{mark, mark}
	} else if now.Sub(m.marks[1].at) >= shareWindow {
		m.marks = [2]collecting{m.marks[1], mark}
	}
	available := max(now.Sub(m.marks[0].at).Seconds(), 1) * float64(samples[2].Value.Uint64())
	p.GCShare = math.Round(min((mark.seconds-m.marks[0].seconds)/available, 1)*1000) / 1000
	return p
}

// Resident is the size of the process's resident set and of the files' part in it, or 0 where the system does not tell.
func Resident() (all, files int64) {
	text, _ := os.ReadFile("/proc/self/statm")
	var mapped int64
	_, _ = fmt.Sscan(string(text), &mapped, &all, &files)
	return all * int64(os.Getpagesize()), files * int64(os.Getpagesize())
}
