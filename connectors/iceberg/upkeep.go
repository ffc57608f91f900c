package iceberg

import (
	"log/slog"
	"sync"

	"millrace/connectors"
	"millrace/internal/status"
)

// Upkeep is behind after so many failures of one job in a row, or from when so many files wait
// to be merged until half as many do.
const (
	behindFailures = 3
	behindFiles    = 100
)

// upkeepLog is what status is told.
type upkeepLog struct {
	mu sync.Mutex
	// failing has each job whose last attempt failed.
	failing        map[string]status.Upkeep
	files, waiting int
	cluttered      bool
}

var _ connectors.Maintained = (*Sink)(nil)

// Upkeep implements connectors.Maintained. Its files are those of this process's last commit.
func (s *Sink) Upkeep() (upkeep status.Upkeep) {
	log := &s.upkept
	log.mu.Lock()
	defer log.mu.Unlock()
	for _, job := range log.failing {
		if job.Failures > upkeep.Failures {
			upkeep = job
		}
	}
	upkeep.Files, upkeep.Waiting, upkeep.Behind = log.files, log.waiting, log.cluttered || upkeep.Failures >= behindFailures
	return upkeep
}

// noteUpkeep records the outcome of work that a later commit takes up again.
func (s *Sink) noteUpkeep(work string, err error) {
	log := &s.upkept
	log.mu.Lock()
	defer log.mu.Unlock()
	if err == nil {
		delete(log.failing, work)
		return
	}
	err = s.classify(err)
	log.failing[work] = status.Upkeep{Failures: log.failing[work].Failures + 1, Error: work + ": " + err.Error()}
	s.upkeepFailures.Add(1)
	slog.Warn("Iceberg upkeep failed; a later commit tries again", "table", s.config.Table, "work", work, "error", err)
}

// countWaiting notes the small files that are due to be merged.
func (s *Sink) countWaiting() {
	waiting := 0
	for _, p := range s.limits.survey(s.files.data) {
		for _, tier := range s.limits.fullTiers(p) {
			waiting += len(tier)
		}
	}
	log := &s.upkept
	log.mu.Lock()
	defer log.mu.Unlock()
	log.files, log.waiting = len(s.files.data), waiting
	log.cluttered = waiting >= behindFiles || log.cluttered && waiting >= behindFiles/2
}
