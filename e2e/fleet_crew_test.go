//go:build servers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"millrace/client"
	"millrace/internal/testenv"
)

// crew is a project's fleet: a catalog, and workers as local processes.
type crew struct {
	office
	broker            *testenv.Kafka
	name, checkpoints string
	serving           *process
	workers           []*hand
}

// hand is a worker, through its restarts.
type hand struct {
	*process
	role, addr, state string
	flags             []string
}

func newCrew(p *project, broker *testenv.Kafka) *crew {
	c := &crew{office: p.office(), broker: broker, name: "fleet" + port(p.addr), checkpoints: filepath.Join(p.dir, "checkpoints")}
	c.startCatalog()
	return c
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

func (c *crew) startCatalog() { c.serving = c.serve("catalog", "serve") }

func (c *crew) hire(role string, flags ...string) *hand {
	h := &hand{role: role, addr: testenv.FreeAddr(c.t), flags: flags}
	h.state, c.workers = filepath.Join(c.dir, role+port(h.addr)), append(c.workers, h)
	c.start(h)
	return h
}

func (c *crew) start(h *hand) {
	args := []string{
		"worker", h.role, "--catalog", "http://" + c.server, "--kafka", c.broker.Addr, "--fleet", c.name,
		"--listen", h.addr, "--state", h.state, "--session-timeout", "4s",
	}
	if h.role == client.PipelineRole {
		args = append(args, "--checkpoints", c.checkpoints, "--checkpoint-every", "1s")
	}
	h.process = c.spawnExactly(nil, append(args, h.flags...)...)
}

func (h *hand) signal(signal syscall.Signal) { must(h.project.t, h.Signal(signal)) }

func (c *crew) wipe(h *hand) {
	h.Kill()
	must(c.t, os.RemoveAll(h.state))
	c.start(h)
}

// tasks has those of a topology that are live, by name.
func (c *crew) tasks(topology string) map[string]*hand {
	known, _ := c.api().Topology(c.t.Context(), topology)
	tasks := map[string]*hand{}
	for _, task := range known.Tasks {
		at := slices.IndexFunc(c.workers, func(h *hand) bool { return strings.HasSuffix(task.Worker, ":"+port(h.addr)) && !h.ended() })
		if at >= 0 && task.State == "live" {
			tasks[task.Name] = c.workers[at]
		}
	}
	return tasks
}

// settled reports whether so many tasks are live, on so many workers, and none on the one that is out.
func (c *crew) settled(topology string, tasks, workers int, out *hand) bool {
	live, used := c.tasks(topology), map[*hand]bool{}
	for _, h := range live {
		used[h] = true
	}
	return len(live) == tasks && len(used) == workers && !used[out]
}

func (c *crew) captureName() string {
	return "capture-" + strings.NewReplacer(".", "-", ":", "-").Replace(c.mysql.Addr)
}

// applyShards applies the project's views and sinks.
func (c *crew) applyShards(shards int) string {
	c.t.Helper()
	c.save()
	text, err := os.ReadFile(c.file())
	must(c.t, err)
	return c.apply(fmt.Sprintf("version: 1\nname: %s\nshards: %d\n%s", topologyName, shards, strings.TrimPrefix(string(text), c.header())))
}

// wantExact has `verify` find nothing, and compares every sink with MySQL by itself.
func (c *crew) wantExact() {
	c.t.Helper()
	c.do(0, "wait", topologyName)
	c.compare(c.sinks...)
	printed := c.do(0, "verify", topologyName)
	if clean := strings.Count(printed, " rows, no difference\n"); clean < len(c.sinks) || clean != strings.Count(printed, "\n") {
		c.t.Fatalf("verify printed:\n%s", printed)
	}
}

func (p *project) binlogReaders() int64 {
	conn := p.mysql.Root(p.t, "")
	defer conn.Close()
	result, err := conn.Execute("SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")
	must(p.t, err)
	count, err := result.GetInt(0, 0)
	must(p.t, err)
	return count
}
