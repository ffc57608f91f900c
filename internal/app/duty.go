package app

import (
	"cmp"
	"maps"
	"os"
	"slices"

	"millrace/client"
	"millrace/connectors/mysql"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/workers/fleet"
)

// duty is something that the catalog has for the process's role: a topology, or in a fleet one task.
type duty struct {
	// Outside a fleet only its ID is set, to the topology's name.
	fleet.Task
	client.Bundle
	// digest changes with all that it must be restarted for.
	digest string
	notify []client.Notify

	// task is empty outside a fleet.
	task   string
	shards int
	// accounts are those that the topologies have on the server of a capture.
	accounts []mysql.Config
}

func taskID(topology, task string) string {
	if task == "" {
		return topology
	}
	return topology + "/" + task
}

// captureMemory is about what a capture buffers.
const captureMemory = 16 << 20

// reading is what a bundle has for a role. It is kept, since thousands are offered anew with each change to one.
type reading struct {
	duties []duty
	// servers has the MySQL servers that it reads, and zone where it runs.
	servers []server
	zone    string
}

func readBundle(bundle client.Bundle, digest, role string) (read reading) {
	whole := duty{Task: fleet.Task{ID: bundle.Name}, Bundle: bundle, digest: digest}
	if role == "" {
		return reading{duties: []duty{whole}}
	}
	t, err := sourceOf(bundle).Parse(os.LookupEnv)
	switch {
	case role == CaptureRole:
		for i, c := range t.Connections {
			if c.Type == topology.MySQL && (err != nil || t.HasViews()) {
				read.servers = append(read.servers, serversOf(&t.Connections[i], new(topology.Problems))...)
			}
		}
		read.zone = t.Placement.Zone
	case err == nil && !hasWorkFor(t, role):
	case role == PipelineRole:
		// A task that cannot start says why.
		whole.notify, whole.shards = t.Notify, min(max(t.Placement.Shards, 1), topology.MaxShards)
		for _, name := range status.TasksOf(whole.shards) {
			one := whole
			one.task, one.Task = name, fleet.Task{ID: taskID(bundle.Name, name), Zone: t.Placement.Zone, Memory: t.Placement.Memory}
			if name != status.MainTask {
				one.Family = bundle.Name
			}
			read.duties = append(read.duties, one)
		}
	default:
		read.duties = []duty{whole}
	}
	return read
}

// capturesOf gives each server one capture. That is held to a zone if all its readers are.
func capturesOf(readings []reading) (duties []duty) {
	captures := map[string]*duty{}
	for _, read := range readings {
		for _, s := range read.servers {
			name := "capture-" + serverName(s.config.Addr)
			d := captures[name]
			if d == nil {
				d = &duty{Task: fleet.Task{ID: taskID(name, status.MainTask), Zone: read.zone, Memory: captureMemory}, Bundle: client.Bundle{Name: name}, task: status.MainTask, shards: 1}
				captures[name] = d
			}
			if d.Zone != read.zone {
				d.Zone = ""
			}
			same := func(c mysql.Config) bool {
				return c.User == s.config.User && c.Password == s.config.Password && c.TLS == s.config.TLS
			}
			if c := s.config; !slices.ContainsFunc(d.accounts, same) {
				d.accounts = append(d.accounts, mysql.Config{Addr: c.Addr, User: c.User, Password: c.Password, TLS: c.TLS, Timeout: c.Timeout})
				d.digest = digestOf([]any{d.digest, c.User, c.Password, c.TLS})
			}
		}
	}
	for _, d := range slices.SortedFunc(maps.Values(captures), func(a, b *duty) int { return cmp.Compare(a.ID, b.ID) }) {
		duties = append(duties, *d)
	}
	return duties
}
