// Package fleet is how a worker gets tasks from its group, and takes their state over from whoever had them.
package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
)

// Task is a piece of work that one worker does at a time.
type Task struct {
	ID string
	// Tasks of one Family go to different workers as far as they can.
	Family string
	Zone   string
	Memory int64
	// grown says that the last change to the tasks raised its Memory.
	grown bool
}

// facts are what a member tells the leader. Workers of different releases exchange them, and shares, as JSON.
type facts struct {
	Name   string `json:"name"`
	Zone   string `json:"zone,omitempty"`
	Memory int64  `json:"memory"`
	// Held are the tasks that it has not stopped yet, and Generation is when it was last given any.
	Held       []string `json:"held,omitempty"`
	Generation int64    `json:"generation"`
	// Leaving are those of them that it was not given then.
	Leaving []string `json:"leaving,omitempty"`
	// Unknown are those that it was given and that its catalog does not have.
	Unknown []string `json:"unknown,omitempty"`
}

type share struct {
	Tasks []string `json:"tasks"`
}

// hand is a member during a deal.
type hand struct {
	facts
	id       string
	reserved int64
	families map[string]int
}

func (h *hand) count(task Task, sign int) {
	h.reserved += int64(sign) * task.Memory
	if task.Family != "" {
		h.families[task.Family] += sign
	}
}

func (h *hand) suits(task Task) bool {
	return (task.Zone == "" || task.Zone == h.Zone) && !slices.Contains(h.Unknown, task.ID)
}

// cost is what a task adds to the sum of the members' squared loads. A move lowers that sum, so moves come to an end.
func (h *hand) cost(task Task) float64 { return float64(2*h.reserved+task.Memory) / float64(h.Memory) }

// deal returns each member's tasks, and why no one can have some. A task that moves is given to no one until its holder
// has stopped it, and stays where it is unless that spreads its family or the load better.
func deal(tasks []Task, members map[string]facts) (shares map[string]share, unplaced map[string]string) {
	shares, unplaced = map[string]share{}, map[string]string{}
	var hands []*hand
	holders := map[string]*hand{}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		h := &hand{facts: members[id], id: id, families: map[string]int{}}
		hands, shares[id] = append(hands, h), share{}
		for _, task := range h.Held {
			// The other was dropped from the group, and has woken up.
			other := holders[task]
			if other == nil || cmp.Or(first(slices.Contains(h.Leaving, task), slices.Contains(other.Leaving, task)), cmp.Compare(h.Generation, other.Generation)) > 0 {
				holders[task] = h
			}
		}
	}
	tasks = slices.Clone(tasks)
	// What has no worker is placed first, and of that what is hardest to place. What has grown pushes nothing out.
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(first(holders[a.ID] == nil, holders[b.ID] == nil), first(!a.grown, !b.grown), first(a.Zone != "", b.Zone != ""),
			cmp.Compare(b.Memory, a.Memory), first(a.Family != "", b.Family != ""), cmp.Compare(a.ID, b.ID))
	})
	for _, task := range tasks {
		if holder := holders[task.ID]; holder != nil && !task.grown {
			holder.count(task, 1)
		}
	}
	give := func(h *hand, task string) { shares[h.id] = share{append(shares[h.id].Tasks, task)} }
	for _, task := range tasks {
		holder := holders[task.ID]
		if delete(holders, task.ID); holder != nil && !task.grown {
			holder.count(task, -1)
		}
		best := choose(hands, holder, task)
		if best == nil {
			unplaced[task.ID] = whyUnplaced(hands, task)
			continue
		}
		if best.count(task, 1); holder == nil || holder == best {
			give(best, task.ID)
		}
	}
	// The holder's catalog may be ahead of the leader's. If not, it lets go by itself.
	for task, holder := range holders {
		give(holder, task)
	}
	return shares, unplaced
}

func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func choose(hands []*hand, holder *hand, task Task) (best *hand) {
	for _, h := range hands {
		if !h.suits(task) || h.reserved+task.Memory > h.Memory {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(h.families[task.Family], best.families[task.Family]), cmp.Compare(h.cost(task), best.cost(task)), first(h == holder, best == holder)) < 0 {
			best = h
		}
	}
	return best
}

func whyUnplaced(hands []*hand, task Task) string {
	where := ""
	if task.Zone != "" {
		where = " in zone " + task.Zone
	}
	switch {
	case slices.ContainsFunc(hands, func(h *hand) bool { return h.suits(task) }):
		return fmt.Sprintf("no worker%s has %s of its --memory free", where, humanize.IBytes(uint64(task.Memory)))
	case slices.ContainsFunc(hands, func(h *hand) bool { return task.Zone == "" || h.Zone == task.Zone }):
		return "the catalog does not show it to any worker" + where
	}
	return "there is no worker" + where
}
