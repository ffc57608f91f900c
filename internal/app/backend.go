package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/catalog"
	"millrace/client"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/workers/gateway"
	"millrace/workers/index"
)

// Gateway implements api.Backend.
func (r *Runner) Gateway() *gateway.Gateway { return r.gateway }

// Catalog implements api.Backend.
func (r *Runner) Catalog() *catalog.Catalog {
	if r.own == nil {
		return nil
	}
	return r.own.Catalog
}

// Redeem implements api.Backend.
func (r *Runner) Redeem(ctx context.Context, ticket client.Ticket) error {
	if r.link == nil {
		return errors.New("the process has no catalog")
	}
	return r.link.Redeem(ctx, ticket)
}

// Reports implements api.Backend.
func (r *Runner) Reports() []status.Report {
	reports := []status.Report{}
	r.eachSlot(func(s *slot) { reports = append(reports, r.reportOf(s)) })
	return reports
}

// Faults implements api.Backend. A fleet's worker is not to be restarted, or kept from its work, for one topology's sake.
func (r *Runner) Faults(of func(status.Report) []string, ready bool) (lines []string) {
	if r.crew == nil {
		for _, report := range r.Reports() {
			lines = append(lines, of(report)...)
		}
	} else if ready && !r.crew.member.Joined() {
		lines = []string{"it has not joined its group yet"}
	}
	return lines
}

// Hold implements api.Backend.
func (r *Runner) Hold(ctx context.Context, name string) (context.Context, func(), error) {
	name = slotID(ctx, name)
	if s, _ := r.slot(name); r.follower != nil && (s == nil || s.duty.digest != "") {
		// What was applied a moment ago is meant. If the catalog is down, what is running will do.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		_ = r.follower.refresh(brief)
		cancel()
	}
	if s, _ := r.slot(name); s != nil && api.Anew(ctx) && s.recopiedAt.Before(api.AskedAt(ctx)) {
		r.renew(s, func(next *slot) { next.recopy, next.resnapshot, next.recopiedAt = true, true, time.Now() })
	}
	r.changing.RLock()
	defer r.changing.RUnlock()
	s, err := r.slot(name)
	if err != nil {
		return nil, nil, err
	}
	if s.leaving.Load() {
		return nil, nil, api.NotFound(name + " is moving to another worker")
	}
	if failed := s.failure.Load(); failed != nil && failed.opening {
		return nil, nil, fmt.Errorf("%s could not start: %w", name, failed.error)
	}
	s.requests.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })
	return ctx, func() { detach(); cancel(nil); s.requests.Done() }, nil
}

// selection is what a target covers of a running topology.
type selection struct {
	*slot
	// sinks says that it covers some, so that job and task are set.
	sinks   bool
	indexes []*index.Index
}

// slotID names the slot that a request to a topology means.
func slotID(ctx context.Context, topology string) string { return taskID(topology, api.TaskOf(ctx)) }

func (r *Runner) slot(id string) (*slot, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var names []string
	for _, s := range r.slots {
		if names = append(names, s.name); s.id == id {
			return s, nil
		}
	}
	if r.crew != nil {
		return nil, api.NotFound(fmt.Sprintf("this worker has no such task as %q; give --server the catalog's address, which knows where each task is", id))
	}
	return nil, api.NotFound(fmt.Sprintf("this process runs no topology %q%s", id, topology.Suggest(id, names)))
}

// find waits for whatever the target covers to have started.
func (r *Runner) find(ctx context.Context, target api.Target) (found selection, err error) {
	if found.slot, err = r.slot(slotID(ctx, target.Topology)); err != nil {
		return found, err
	}
	var names []string
	if service := found.service; service != nil {
		for _, x := range service.indexes {
			names = append(names, x.Name())
		}
		if found.indexes = service.indexesOf(target); target.Sink == "" || len(found.indexes) > 0 {
			if err := service.opening.await(ctx); err != nil || target.Sink != "" {
				return found, err
			}
		}
	}
	if found.views != nil {
		if err := found.views.await(ctx); err != nil {
			return found, err
		}
		for _, sink := range found.job.Planned.Sinks {
			names = append(names, sink.Name)
		}
		for _, report := range found.job.reports {
			names = append(names, report.Name)
		}
		found.sinks = slices.ContainsFunc(names, target.Includes)
	}
	if !found.sinks && target.Sink != "" {
		return found, api.NotFound(fmt.Sprintf("%s has no sink %q%s", target.Topology, target.Sink, topology.Suggest(target.Sink, names)))
	}
	return found, nil
}

// Wait implements api.Backend.
func (r *Runner) Wait(ctx context.Context, target api.Target) error {
	found, err := r.find(ctx, target)
	if err == nil && found.sinks && len(found.job.unread()) > 0 {
		// Its reading of their DDL may be behind.
		err = r.review(ctx, found.slot, found.job)
	}
	if err == nil && found.sinks {
		err = found.task.Wait(ctx, found.job.feeding(target.Includes))
	}
	if err != nil {
		return err
	}
	return eachIndex(found.indexes, func(x *index.Index) error { return found.service.wait(ctx, x) })
}

// Verify implements api.Backend.
func (r *Runner) Verify(ctx context.Context, target api.Target, repair bool) (verdicts []api.Verdict, _ error) {
	found, err := r.find(ctx, target)
	if err == nil && found.sinks {
		verdicts, err = r.keeperOf(found.slot).verify(ctx, target.Includes, func(string) bool { return repair })
	}
	if err == nil && found.service != nil {
		verdicts = append(verdicts, found.service.Verify(ctx, target, repair)...)
	}
	return verdicts, err
}

// Threads implements api.Backend.
func (r *Runner) Threads(ctx context.Context, target api.Target, change index.LimitsChange) (limits []api.IndexLimits, _ error) {
	s, err := r.slot(slotID(ctx, target.Topology))
	if err != nil {
		return nil, err
	}
	if s.service == nil || len(s.service.indexesOf(target)) == 0 {
		return nil, api.NotFound(fmt.Sprintf("%s names no index; `millrace status` lists them", target))
	}
	for _, x := range s.service.indexesOf(target) {
		now, err := x.ChangeLimits(ctx, change)
		if err != nil {
			return nil, err
		}
		limits = append(limits, api.IndexLimits{Topology: s.name, Index: x.Name(), Limits: now})
	}
	return limits, nil
}
