package health

import (
	"slices"

	"millrace/catalog/store"
	"millrace/internal/status"
)

// Running is a topology as its workers have it now.
type Running struct {
	Owner string
	// Applied says that it is the catalog's to stop.
	Applied bool
	// Reports are those of the workers that still report.
	Reports []status.Report
}

// Running returns the zero value for a topology that is not known.
func (s *Service) Running(in store.Session, name string) (Running, error) {
	t, err := load(in, name)
	if t == nil {
		return Running{}, err
	}
	s.ageForReader(t)
	running := Running{Owner: t.owner, Applied: t.Version > 0}
	for _, w := range t.everyone() {
		if w.reporting() {
			running.Reports = append(running.Reports, w.Report)
		}
	}
	return running, nil
}

// Writes reports whether a worker says that it has a sink or an index, and has not removed that.
func (r Running) Writes(part string) bool {
	return slices.ContainsFunc(r.Reports, func(report status.Report) bool {
		return slices.ContainsFunc(report.Sinks, func(s status.Sink) bool { return s.Name == part && s.State != status.Removed }) ||
			slices.ContainsFunc(report.Indexes, func(x status.Index) bool { return x.Name == part })
	})
}

// Opening reports whether a worker has yet to say what it writes.
func (r Running) Opening() bool {
	return slices.ContainsFunc(r.Reports, func(report status.Report) bool { return len(report.Sinks)+len(report.Indexes) == 0 })
}
