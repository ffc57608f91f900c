package fleet

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// settle deals until no member has a task to stop, as a group does, and counts the moves.
func settle(t rapid.TB, tasks []Task, members map[string]facts) (unplaced map[string]string, moves int) {
	for round := range 100 {
		var shares map[string]share
		shares, unplaced = deal(tasks, members)
		for id, own := range shares {
			for other, member := range members {
				if other != id && slices.ContainsFunc(own.Tasks, func(task string) bool { return slices.Contains(member.Held, task) }) {
					t.Fatalf("%s is given a task that %s has not stopped", id, other)
				}
			}
		}
		before := moves
		for id, member := range members {
			moves += len(slices.DeleteFunc(slices.Clone(member.Held), func(task string) bool { return slices.Contains(shares[id].Tasks, task) }))
			member.Held, member.Generation = shares[id].Tasks, int64(round)
			members[id] = member
		}
		if moves == before {
			return unplaced, moves
		}
	}
	t.Fatal("the tasks go on moving")
	return nil, 0
}

func sharded(name string, shards int) []Task {
	tasks := []Task{{ID: name + "/main", Memory: 1}}
	for shard := range shards {
		tasks = append(tasks, Task{ID: fmt.Sprint(name, "/", shard), Family: name, Memory: 1})
	}
	return tasks
}

func TestDealsSettleWithinZonesAndBudgets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zones := rapid.SampledFrom([]string{"", "", "east", "west"})
		var tasks []Task
		for i := range rapid.IntRange(0, 12).Draw(t, "topologies") {
			zone, memory := zones.Draw(t, "zone"), rapid.Int64Range(1, 8).Draw(t, "memory")
			for _, task := range sharded(fmt.Sprint(i), rapid.IntRange(0, 5).Draw(t, "shards")) {
				task.Zone, task.Memory = zone, memory
				tasks = append(tasks, task)
			}
		}
		members := map[string]facts{}
		for range 8 {
			id := fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "member"))
			if _, in := members[id]; in {
				delete(members, id)
			} else {
				members[id] = facts{Zone: zones.Draw(t, "zone"), Memory: rapid.Int64Range(4, 80).Draw(t, "room")}
			}
			unplaced, _ := settle(t, tasks, members)
			owners := map[string]int{}
			for id, member := range members {
				room := member.Memory
				for _, task := range tasks {
					if slices.Contains(member.Held, task.ID) {
						if owners[task.ID], room = owners[task.ID]+1, room-task.Memory; room < 0 || task.Zone != "" && task.Zone != member.Zone {
							t.Fatalf("%s cannot have %s", id, task.ID)
						}
					}
				}
			}
			for _, task := range tasks {
				if (owners[task.ID] == 1) == (unplaced[task.ID] != "") {
					t.Fatalf("%s has %d owners, and the reason %q", task.ID, owners[task.ID], unplaced[task.ID])
				}
			}
		}
	})
}

func TestANewWorkerTakesOnlyItsShare(t *testing.T) {
	tasks, members := sharded("wide", 4), map[string]facts{}
	for i := range 35 {
		tasks = append(tasks, sharded(fmt.Sprint(i), 0)...)
	}
	for _, id := range []string{"a", "b", "c"} {
		members[id] = facts{Memory: 100}
	}
	settle(t, tasks, members)
	members["d"] = facts{Memory: 100}
	if _, moves := settle(t, tasks, members); moves > 11 {
		t.Errorf("%d tasks moved", moves)
	}
	for id, member := range members {
		shards := slices.DeleteFunc(slices.Clone(member.Held), func(task string) bool {
			return !slices.Contains(sharded("wide", 4)[1:], Task{ID: task, Family: "wide", Memory: 1})
		})
		if len(member.Held) != 10 || len(shards) != 1 {
			t.Errorf("%s has %v", id, member.Held)
		}
	}
}

func TestAWokenWorkerLosesWhatItsSuccessorHasAndKeepsWhatTheLeaderDoesNotKnow(t *testing.T) {
	shares, unplaced := deal([]Task{{ID: "x", Memory: 1}, {ID: "hidden", Memory: 1}}, map[string]facts{
		"a": {Memory: 9, Held: []string{"x", "new"}, Generation: 1, Unknown: []string{"hidden"}},
		"b": {Memory: 9, Held: []string{"x"}, Generation: 2, Unknown: []string{"hidden"}},
	})
	if diff := cmp.Diff(map[string]share{"a": {[]string{"new"}}, "b": {[]string{"x"}}}, shares); diff != "" || !maps.Equal(unplaced, map[string]string{"hidden": "the catalog does not show it to any worker"}) {
		t.Error(diff, unplaced)
	}
}

func TestATaskThatGrowsPushesNoOtherOut(t *testing.T) {
	member := NewMember(nil, "", "", 0, nil)
	member.Offer([]Task{{ID: "a", Memory: 600}, {ID: "b", Memory: 300}})
	member.Offer([]Task{{ID: "a", Memory: 600}, {ID: "b", Memory: 500}})
	members := map[string]facts{"only": {Memory: 1024, Held: []string{"a", "b"}}}
	if unplaced, _ := settle(t, member.tasks, members); unplaced["b"] == "" || !slices.Equal(members["only"].Held, []string{"a"}) {
		t.Errorf("it has %v, and %v are unplaced", members["only"].Held, unplaced)
	}
}

func TestAWorkerThatIsStillStoppingALostTaskDoesNotGetItBack(t *testing.T) {
	held := []string{"a"}
	shares, _ := deal([]Task{{ID: "a", Memory: 1}}, map[string]facts{"first": {Memory: 9, Held: held, Leaving: held}, "second": {Memory: 9, Held: held}})
	if !slices.Equal(shares["second"].Tasks, held) {
		t.Errorf("got %v", shares)
	}
}
