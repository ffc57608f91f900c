// Package app wires topologies to their connectors and workers. It is what the commands do.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/hbase"
	"millrace/internal/app/viewtest"
	"millrace/internal/plan"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
)

// Job is a topology that is planned and has its connectors, none of which has written anything.
type Job struct {
	Topology *topology.Topology
	Planned  *planner.Result
	// Sinks matches Planned.Sinks, and plan is Planned's, unless the job is one task's part.
	Sinks []pipeline.Sink
	plan  *plan.Plan
	part
	reports   []*liveReport
	resources Resources
	sources   map[string]connectors.Source
	lookups   map[string]connectors.Lookup
	hbase     map[string]*hbase.Cluster
}

// Resources is what a job may use if it runs.
type Resources struct {
	// Dir is the folder under which each topology has its own.
	Dir    string
	Memory int64
	// crew is nil, and task empty, outside a fleet.
	crew *crew
	task string
	// traceless says that its reading must not be taken for the topology's own.
	traceless bool
}

// Prepare reads a file and its sources' schemas. It reports every mistake that it can find at once.
func Prepare(ctx context.Context, source topology.Source, resources Resources) (*Job, error) {
	t, problems, err := read(source)
	if err != nil {
		return nil, err
	}
	for i := 0; resources.traceless && i < len(t.Connections); i++ {
		leaveNoTrace(&t.Connections[i], false)
	}
	job := &Job{Topology: t, resources: resources, sources: map[string]connectors.Source{}, lookups: map[string]connectors.Lookup{}}
	schemas, unreachable := job.openSources(ctx, &problems)
	var more topology.Problems
	job.Planned, more = planner.Plan(t, schemas)
	problems = append(problems, more...)
	job.openSinks(resources, &problems)
	job.openReports(&problems)
	if len(problems) == 0 && unreachable == nil && len(job.Sinks)+len(job.reports)+len(declaredTables(t)) == 0 {
		problems.Add(topology.Pos{File: t.File, Line: 1, Column: 1}, "the topology has no sink; add one under `sinks`")
	}
	if len(problems) > 0 && len(problems) == len(job.Planned.Awaited) && !IsMistake(unreachable) {
		err = awaitedError{problems.Err()}
	} else if err = errors.Join(problems.Err(), unreachable); err == nil {
		err = job.takePart()
	}
	if err != nil {
		return nil, errors.Join(err, job.Close())
	}
	return job, nil
}

// read returns what of a file has no mistake, and the mistakes in the rest.
func read(source topology.Source) (t *topology.Topology, problems topology.Problems, err error) {
	if t, err = source.Parse(os.LookupEnv); err != nil && !errors.As(err, &problems) {
		return nil, nil, Mistake(err)
	}
	settleTopics(t, &problems)
	return t, problems, nil
}

// addLines reports each line of an error as a problem.
func addLines(problems *topology.Problems, at topology.Pos, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		problems.Add(at, "%s", line)
	}
}

// Test runs the cases of a file whose names hold the text only. It connects to nothing.
func Test(file, only string) ([]viewtest.Outcome, error) {
	source, err := topology.ReadSource(file)
	if err != nil {
		return nil, Mistake(err)
	}
	source.Offline = true
	t, problems, err := read(source)
	if err := cmp.Or(err, problems.Err()); err != nil {
		return nil, err
	}
	return viewtest.Run(t, only)
}

// Check asks each server whether it is set up for the job. Errors of sinks that may pass by
// themselves come back apart, as outages.
func (j *Job) Check(ctx context.Context) (notes []string, outages, err error) {
	notes = j.Planned.Notes
	for _, name := range slices.Sorted(maps.Keys(j.sources)) {
		if reads := pipeline.Reads(j.Planned.Plan, name); len(reads) > 0 {
			found, failure := j.sources[name].Check(ctx, reads, j.Topology.Zone)
			notes, err = append(notes, found...), errors.Join(err, within(placeOf(name), failure))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.lookups)) {
		if len(pipeline.Reads(j.Planned.Plan, name)) > 0 {
			err = errors.Join(err, within(placeOf(name), j.lookups[name].Check(ctx)))
		}
	}
	for _, sink := range j.Sinks {
		failure := within("sink "+sink.Name, sink.Sink.Check(ctx))
		if connectors.IsRetry(failure) && !IsMistake(failure) {
			outages = errors.Join(outages, failure)
		} else {
			err = errors.Join(err, failure)
		}
	}
	return notes, outages, err
}

// placeOf says what the name of a source stands for.
func placeOf(source string) string {
	if strings.Contains(source, ".") {
		return "table " + source
	}
	return "connection " + source
}

// Close closes the connectors.
func (j *Job) Close() error {
	var errs []error
	for _, source := range j.sources {
		errs = append(errs, source.Close())
	}
	for _, lookup := range j.lookups {
		errs = append(errs, lookup.Close())
	}
	for _, sink := range slices.Concat(j.Sinks, j.senders) {
		errs = append(errs, sink.Sink.Close())
	}
	for _, cluster := range j.hbase {
		errs = append(errs, cluster.Close())
	}
	return errors.Join(errs...)
}

// within names where an error arose, on each line if it is several joined.
func within(place string, err error) error {
	joined, ok := err.(interface{ Unwrap() []error }) // only an outermost join is a list
	switch {
	case err == nil:
		return nil
	case !ok:
		return fmt.Errorf("%s: %w", place, err)
	}
	var each []error
	for _, one := range joined.Unwrap() {
		each = append(each, within(place, one))
	}
	return errors.Join(each...)
}

type mistakeError struct{ error }

func (e mistakeError) Unwrap() error { return e.error }

// Mistake marks an error in what the user gave: a file, a flag or an argument.
func Mistake(err error) error { return mistakeError{err} }

// IsMistake reports whether a file, a flag or a server's setting must change.
func IsMistake(err error) bool {
	return errors.As(err, new(mistakeError)) || errors.As(err, new(topology.Problems)) || errors.As(err, new(*connectors.SetupError))
}
