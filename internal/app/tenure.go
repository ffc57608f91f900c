package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"millrace/connectors"
	"millrace/connectors/kafka/journal"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/workers/fleet"
	"millrace/workers/pipeline"
)

const (
	// idleCheckpoints is how many intervals a task waits if only its positions have moved.
	idleCheckpoints = 20
	// lastCheckpointTime bounds the one before a task moves. Without it the next owner only has more to do.
	lastCheckpointTime = 10 * time.Minute
	originLook         = 100 * time.Millisecond
	// unusedFor is how long a worker keeps the folder of a task that it does not have.
	unusedFor = time.Hour
)

// tenure is a slot's time as the owner of its task.
type tenure struct {
	lease   *fleet.Lease
	streams map[string]fleet.Stream
	// read names those of them that this task reads.
	read []string

	// saving guards the lease, and the task's counts at the last checkpoint.
	saving         sync.Mutex
	commits, edits uint64
	last           atomic.Pointer[status.Checkpoint]
}

// taskDir has a folder for each topology that has a task of that name here.
func taskDir(root, task string) string { return filepath.Join(root, "tasks", task) }

// takeOver claims a slot's task, and brings its state folder up to the last checkpoint.
func (r *Runner) takeOver(ctx context.Context, s *slot, job *Job) (*tenure, error) {
	crew := r.crew
	ran, err := crew.shelf.Version(ctx, s.name)
	if err != nil {
		return nil, err
	}
	if ran > s.duty.Version && r.follower.heardAt.Load() < s.madeAt.UnixNano() {
		return nil, connectors.Retry(fmt.Errorf("another worker has run version %d, and the catalog cannot be asked for that", ran))
	}
	lease, err := crew.shelf.Take(ctx, fleet.Claim{
		Topology: s.name, Task: s.duty.task, Version: s.duty.Version, Above: s.above,
		Confirm: func(ctx context.Context) error { return connectors.Retry(crew.member.Confirm(ctx, s.id)) },
	})
	if err != nil {
		return nil, err
	}
	s.fence.Store(uint64(lease.Fence()))
	t := &tenure{lease: lease}
	if t.streams, err = job.carryStreams(ctx, lease, s.resnapshot); err != nil {
		return nil, err
	}
	t.read = slices.DeleteFunc(slices.Collect(maps.Keys(t.streams)), func(source string) bool { return len(pipeline.Reads(job.plan, source)) == 0 })
	began := time.Now()
	downloaded, err := lease.Restore(ctx, s.stateDir())
	if downloaded > 0 {
		s.log.Info("restored the checkpoint", "size", humanize.IBytes(uint64(downloaded)), "took", time.Since(began).Round(time.Millisecond))
	}
	last := lease.Last()
	t.last.Store(&status.Checkpoint{At: last.At, Bytes: last.Bytes})
	return t, err
}

// carryStreams returns the streams whose records stay in the topology's results for good. It refuses to have
// other tasks compute those again, if that would give other results.
func (j *Job) carryStreams(ctx context.Context, lease *fleet.Lease, anew bool) (map[string]fleet.Stream, error) {
	streams := map[string]fleet.Stream{}
	for _, view := range j.Planned.Plan.Views {
		for _, source := range j.Planned.Plan.StreamsOf(view) {
			if view.Forgets || !slices.Contains(view.Lasting, source) {
				continue
			}
			own, other := lease.Stream(source)
			now := fleet.Stream{Readers: j.readersOf(source)}
			if !anew {
				now.Origin = cmp.Or(own.Origin, other.Origin)
			}
			if streams[source] = now; now.Origin == "" || own.Readers == now.Readers {
				continue
			}
			whole, err := j.sources[source].(connectors.Topic).Retains(ctx, now.Origin)
			cause := source + " no longer has the first records that were read"
			if whole {
				cause = "it looks rows up on arrival and would now find today's"
			}
			if err != nil {
				return nil, within("source "+source, err)
			} else if !whole || view.LooksUp && cmp.Or(own.Readers, other.Readers) != now.Readers {
				return nil, &connectors.SetupError{
					Cause:  fmt.Sprintf("view %s is to be computed again by other tasks, and would change, since %s; the state is left as it was", view.Name, cause),
					Remedy: fmt.Sprintf("put `shards` and the views back, or run `millrace resync %s --resnapshot` to accept results from what the topic still has", j.Topology.Name),
				}
			}
		}
	}
	return streams, nil
}

func (t *tenure) origins() map[string]connectors.Position {
	origins := map[string]connectors.Position{}
	for source, stream := range t.streams {
		origins[source] = stream.Origin
	}
	return origins
}

// placed reports whether each stream that the task reads has an origin among these.
func (t *tenure) placed(origins map[string]connectors.Position) bool {
	return !slices.ContainsFunc(t.read, func(source string) bool { return origins[source] == "" })
}

// checkpoint makes one unless due, which is told whether more than positions has changed, says otherwise.
func (s *slot) checkpoint(ctx context.Context, due func(edited bool) bool) error {
	t := s.tenure
	t.saving.Lock()
	defer t.saving.Unlock()
	commits, edits := s.task.Progress()
	if commits == t.commits && edits == t.edits || !due(edits != t.edits) {
		return nil
	}
	streams := maps.Clone(t.streams)
	for source, origin := range s.task.Origins() {
		if stream, lasts := streams[source]; lasts {
			streams[source] = fleet.Stream{Origin: origin, Readers: stream.Readers}
		}
	}
	outgoing := s.stateDir() + ".outgoing"
	var saved fleet.Saved
	err := os.RemoveAll(outgoing)
	if err == nil {
		err = s.task.Snapshot(outgoing)
	}
	if err == nil {
		saved, err = t.lease.Save(ctx, outgoing, streams)
	}
	next := *t.last.Load()
	if err = errors.Join(err, os.RemoveAll(outgoing)); err == nil {
		t.commits, t.edits = commits, edits
		next = status.Checkpoint{At: saved.At, Bytes: saved.Bytes, UploadedBytes: next.UploadedBytes + saved.Uploaded}
	} else if ctx.Err() == nil {
		if next.Error == "" {
			s.log.Warn("cannot make a checkpoint; the task goes on", "error", err)
			next.FailingSince = time.Now()
		}
		next.Error = err.Error()
	}
	t.last.Store(&next)
	return err
}

func always(bool) bool { return true }

// runTask is runViews in a fleet.
func (r *Runner) runTask(ctx context.Context, s *slot) error {
	running, stop := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { r.watchTables(running, s) })
	helpers.Go(func() { stop(r.keepCheckpoints(running, s)) })
	err := r.keeperOf(s).run(running)
	if cause := context.Cause(running); err == nil && errors.As(cause, new(*connectors.FencedError)) {
		err = cause
	}
	stop(nil)
	helpers.Wait()
	// A slot that replaces this one has the folder.
	if cause := context.Cause(ctx); !errors.As(err, new(*connectors.FencedError)) && (!errors.Is(cause, api.ErrReplaced) || errors.Is(cause, errHandedOver)) {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTime)
		defer cancel()
		_ = s.checkpoint(last, always) // It is logged.
	}
	return err
}

// keepCheckpoints returns once ctx ends, or the task has a later owner.
func (r *Runner) keepCheckpoints(ctx context.Context, s *slot) error {
	every, tidied := r.crew.CheckpointEvery, s.duty.task != status.MainTask
	placed := s.tenure.placed(s.tenure.origins())
	for next := time.Now().Add(rand.N(every)); ; {
		pause := time.Until(next)
		if !placed {
			pause = min(pause, originLook)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		// Where a stream began is saved at once, as a successor's `latest` would be later.
		if !placed && s.tenure.placed(s.task.Origins()) {
			placed = true
		} else if time.Now().Before(next) {
			continue
		}
		next = time.Now().Add(every)
		err := s.checkpoint(ctx, func(edited bool) bool { return edited || time.Since(s.tenure.last.Load().At) > idleCheckpoints*every })
		if errors.As(err, new(*connectors.FencedError)) {
			return err
		}
		if err == nil && !tidied && s.task.Report().State == status.Live {
			tasks := status.TasksOf(s.duty.shards)
			tidied = r.crew.forget(ctx, s, func(task string) bool { return !slices.Contains(tasks, task) }, s.job.topics) == nil
		}
	}
}

// forget deletes the checkpoints of some of a topology's tasks, and its exchanges but for some topics. Should a
// later version's topic go with those, its shards fill it again.
func (c *crew) forget(ctx context.Context, s *slot, gone func(task string) bool, keep map[string]bool) error {
	return errors.Join(s.tenure.lease.Forget(ctx, gone), journal.DropOthers(ctx, c.Kafka, c.exchangePrefix(s.name), keep))
}

var (
	errHandedOver  = fmt.Errorf("the task is leaving this worker: %w", api.ErrReplaced)
	errNoSuchShard = fmt.Errorf("the topology has fewer shards now: %w", api.ErrReplaced)
)

// handOver stops a task that is no longer this worker's, or no longer exists, and then lets the group give it away.
func (f *follower) handOver(s *slot) {
	duties, cause := f.wanted(), errHandedOver
	applied := slices.ContainsFunc(duties, func(d duty) bool { return d.Name == s.name })
	if applied && !slices.ContainsFunc(duties, func(d duty) bool { return d.ID == s.id }) {
		cause = errNoSuchShard
	}
	s.log.Info("the task leaves this worker")
	s.end(cause)
	<-s.ended
	retired := false
	f.retire(s.id, func(old *slot) *slot {
		if retired = old == s; retired {
			return nil
		}
		return old
	})
	if !retired {
		return
	}
	defer f.crew.member.Release(s.id)
	if s.tenure == nil || s.tenure.last.Load().Error != "" && s.fencedBy() == 0 {
		return
	}
	err := os.RemoveAll(filepath.Join(s.resources.Dir, s.name))
	if !applied && s.task.Removed("") {
		ctx, cancel := context.WithTimeout(f.life, lastCheckpointTime)
		defer cancel()
		err = errors.Join(err, f.crew.forget(ctx, s, func(task string) bool { return task == s.duty.task }, nil))
	}
	if err != nil {
		s.log.Warn("cannot delete its state", "error", err)
	}
}

// removeUnusedFolders is for those of tasks that a restarted worker did not get back.
func (f *follower) removeUnusedFolders() {
	f.mu.Lock()
	defer f.mu.Unlock()
	running := f.applied()
	folders, _ := filepath.Glob(filepath.Join(taskDir(f.options.Dir, "*"), "*")) // The pattern is sound.
	for _, folder := range folders {
		if running[taskID(filepath.Base(folder), filepath.Base(filepath.Dir(folder)))] != nil {
			continue
		}
		if err := os.RemoveAll(folder); err != nil {
			f.options.Log.Warn("cannot delete the folder of a task that has moved", "error", err)
		}
	}
}

func (r *Runner) describeTask(s *slot) *status.Task {
	task := &status.Task{Name: s.duty.task, Shards: s.duty.shards, Worker: r.crew.worker, Zone: r.crew.Zone, Fence: s.fence.Load(), MemoryBytes: s.duty.Memory}
	if s.views != nil && s.views.succeeded() {
		task.Checkpoint = *s.tenure.last.Load()
	}
	return task
}
