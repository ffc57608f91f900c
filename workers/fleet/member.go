package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// requestTime allows for a join, which waits for the other members.
	requestTime = time.Minute
	leaveTime   = 3 * time.Second
)

// ErrNotGiven says that a task is no longer this member's.
var ErrNotGiven = errors.New("the task has been given to another worker")

// Member is a worker in its group. Its tasks go on while the brokers cannot be reached, since sinks have fences.
type Member struct {
	group connectors.Group
	log   *slog.Logger
	wake  chan struct{}

	mu    sync.Mutex
	facts facts
	// tasks is nil until the catalog has been heard.
	tasks []Task
	given map[string]bool
	// stale says that the group is to be joined again.
	stale bool
	// unplaced is nil unless it leads.
	unplaced map[string]string
	// confirmedAt is when the latest request began that showed given to be current.
	confirmedAt time.Time
	// dealt is signalled after each join, and heard closed after each answer.
	dealt, heard chan struct{}
}

// NewMember offers some memory to tasks.
func NewMember(group connectors.Group, name, zone string, memory int64, log *slog.Logger) *Member {
	return &Member{
		group: group, log: log, facts: facts{Name: name, Zone: zone, Memory: memory}, stale: true,
		wake: make(chan struct{}, 1), dealt: make(chan struct{}, 1), heard: make(chan struct{}),
	}
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Offer tells it all the tasks that there are.
func (m *Member) Offer(tasks []Task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tasks == nil || !slices.EqualFunc(tasks, m.tasks, func(a, b Task) bool { b.grown = false; return a == b }) {
		had := map[string]int64{}
		for _, task := range m.tasks {
			had[task.ID] = task.Memory
		}
		m.stale = m.stale || m.unplaced != nil || len(m.facts.Unknown) > 0
		m.tasks, m.facts.Unknown = append([]Task{}, tasks...), nil
		for i, task := range tasks {
			m.tasks[i].grown = had[task.ID] > 0 && task.Memory > had[task.ID]
		}
		signal(m.wake)
	}
}

// Dealt is signalled when Given may have changed.
func (m *Member) Dealt() <-chan struct{} { return m.dealt }

// Given returns the tasks that it is to run, and those that it is yet to Release.
func (m *Member) Given() (given map[string]bool, held []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.given), slices.Clone(m.facts.Held)
}

// Release says that a task does not run here, so that another worker may have it.
func (m *Member) Release(task string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.given[task] && !slices.ContainsFunc(m.tasks, func(known Task) bool { return known.ID == task }) {
		m.facts.Unknown = append(m.facts.Unknown, task)
	}
	delete(m.given, task)
	m.facts.Held, m.stale = slices.DeleteFunc(m.facts.Held, func(held string) bool { return held == task }), true
	signal(m.wake)
}

// Unplaced says why no worker has some tasks. Only the group's leader knows.
func (m *Member) Unplaced() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.unplaced)
}

// Joined reports whether it has ever been in the group.
func (m *Member) Joined() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.given != nil
}

// Confirm returns once the group has shown the task to be this member's still. No successor can have begun before the call.
func (m *Member) Confirm(ctx context.Context, task string) error {
	for since := time.Now(); ; {
		m.mu.Lock()
		given, confirmed, heard := m.given[task], m.confirmedAt.After(since), m.heard
		m.mu.Unlock()
		if !given {
			return ErrNotGiven
		} else if confirmed {
			return nil
		}
		signal(m.wake)
		select {
		case <-heard:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Run keeps it in the group until ctx ends, and then leaves. It returns early only for a setting that must change.
func (m *Member) Run(ctx context.Context) error {
	for failing := false; ctx.Err() == nil; {
		wake, err := m.wake, m.turn(ctx)
		switch {
		case errors.Is(err, connectors.ErrRejoin):
			continue
		case errors.As(err, new(*connectors.SetupError)) && !m.Joined():
			return err
		case err != nil:
			if wake = nil; !failing && ctx.Err() == nil {
				m.log.Warn("cannot reach the group; what is running goes on", "error", err)
			}
		case failing:
			m.log.Info("the group is back")
		}
		failing = err != nil
		select {
		case <-time.After(heartbeatEvery):
		case <-wake:
		case <-ctx.Done():
		}
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
	defer cancel()
	if err := m.group.Leave(leaving); err != nil {
		m.log.Warn("cannot leave the group, so its tasks move only once its session has timed out", "error", err)
	}
	return nil
}

func (m *Member) turn(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	m.mu.Lock()
	tasks, joining := m.tasks, m.stale
	said, _ := json.Marshal(m.facts) // Strings and numbers always encode.
	m.stale = m.stale && tasks == nil
	m.mu.Unlock()
	if tasks == nil {
		return nil
	}
	began := time.Now()
	if joining {
		err = m.join(ctx, tasks, said)
	} else {
		err = m.group.Heartbeat(ctx)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stale = m.stale || errors.Is(err, connectors.ErrRejoin) || joining && err != nil; err == nil {
		m.confirmedAt = began
	}
	close(m.heard)
	m.heard = make(chan struct{})
	return err
}

func (m *Member) join(ctx context.Context, tasks []Task, said []byte) error {
	var unplaced map[string]string
	text, generation, err := m.group.Join(ctx, said, func(all map[string][]byte) map[string][]byte {
		members, texts := map[string]facts{}, map[string][]byte{}
		for id, text := range all {
			var member facts
			if json.Unmarshal(text, &member) == nil {
				members[id] = member
			}
		}
		var shares map[string]share
		shares, unplaced = deal(tasks, members)
		for id, own := range shares {
			texts[id], _ = json.Marshal(own) // Strings always encode.
		}
		return texts
	})
	var own share
	if err == nil {
		err = json.Unmarshal(text, &own)
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.given, m.unplaced, m.facts.Generation = map[string]bool{}, unplaced, generation
	m.stale = m.stale || unplaced != nil && !slices.Equal(tasks, m.tasks)
	for _, task := range own.Tasks {
		m.given[task] = true
	}
	m.facts.Held = slices.Compact(slices.Sorted(slices.Values(append(m.facts.Held, own.Tasks...))))
	m.facts.Leaving = slices.DeleteFunc(slices.Clone(m.facts.Held), func(task string) bool { return m.given[task] })
	signal(m.dealt)
	return nil
}
