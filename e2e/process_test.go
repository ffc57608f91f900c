//go:build servers

package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"millrace/internal/app/api"
	"millrace/internal/servers"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

// output may be read while the process writes to it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(text)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is one start of the binary.
type process struct {
	*servers.Process
	project        *project
	cmd            *exec.Cmd
	name           string
	stdout, stderr output
}

// spawn starts a command, giving it the project's address and state if it takes them.
func (p *project) spawn(env []string, args ...string) *process {
	p.t.Helper()
	switch args[0] {
	case "run":
		args = append(args, "--listen", p.addr, "--state", p.state)
	case "status", "wait", "verify":
		args = append(args, "--server", "http://"+p.addr)
	case "plan", "resync":
		args = append(args, "--server", "http://"+p.addr, "--state", p.state)
	}
	return p.spawnExactly(env, args...)
}

func (p *project) spawnExactly(env []string, args ...string) *process {
	p.t.Helper()
	child := &process{project: p, cmd: exec.Command(binary, args...), name: strings.Join(slices.Concat(env, []string{"millrace"}, args), " ")}
	if args[0] == "run" && p.runUnder != nil {
		child.cmd = exec.Command(p.runUnder[0], slices.Concat(p.runUnder[1:], child.cmd.Args)...)
	}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MILLRACE_") })
	if slices.Contains([]string{"status", "wait", "apply", "plan", "check"}, args[0]) {
		// Collections while packages initialise are a third of such a command's CPU.
		inherited = append(inherited, "GOGC=1000")
	}
	child.cmd.Dir, child.cmd.Env = p.dir, slices.Concat(inherited, p.env, env)
	child.cmd.Stdout, child.cmd.Stderr = &child.stdout, &child.stderr
	var err error
	child.Process, err = servers.StartProcess(child.cmd)
	must(p.t, err)
	p.t.Cleanup(func() {
		child.Kill()
		p.checkForSecrets("the output of "+child.name, []byte(child.stdout.String()+child.stderr.String()))
		if p.t.Failed() && (args[0] == "run" || args[0] == "worker") {
			p.t.Logf("%s:\n%.6000s", child.name, &child.stderr)
		}
	})
	return child
}

func (c *process) ended() bool {
	select {
	case <-c.Exited():
		return true
	default:
		return false
	}
}

// exits waits for the process to end with this code.
func (c *process) exits(code int) *process {
	t := c.project.t
	t.Helper()
	testenv.Eventually(t, "the end of "+c.name, c.ended)
	if c.cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%s: %s, want exit status %d\n%.4000s%.4000s", c.name, c.cmd.ProcessState, code, &c.stdout, &c.stderr)
	}
	return c
}

// killed is the exit code of a process that a signal ended.
const killed = -1

func (c *process) terminate() {
	c.project.t.Helper()
	must(c.project.t, c.Signal(syscall.SIGTERM))
	c.exits(0)
}

// command runs a command to its end, and wants this exit code.
func (p *project) command(code int, args ...string) *process {
	p.t.Helper()
	return p.spawn(nil, args...).exits(code)
}

// start runs the topology in the background.
func (p *project) start(flags ...string) *process {
	p.t.Helper()
	return p.spawn(nil, append([]string{"run", p.file()}, flags...)...)
}

// startLive is start, returning once the sinks have caught up.
func (p *project) startLive(flags ...string) *process {
	p.t.Helper()
	running := p.start(flags...)
	p.wait()
	return running
}

func (p *project) wait() {
	p.t.Helper()
	p.command(0, "wait", p.name)
}

// traffic is input that keeps coming while a test waits for a condition.
type traffic interface {
	until(what string, condition func() bool)
}

// killAt runs the topology, with writes going on, until it dies at a kill point given as NAME@VISIT.
func (p *project) killAt(point string, writes traffic) {
	p.t.Helper()
	doomed := p.spawn([]string{"MILLRACE_KILL_AT=" + point}, "run", p.file())
	writes.until("the kill at "+point, doomed.ended)
	contains(p.t, doomed.exits(killed).stderr.String(), "killed at "+point+"\n")
}

// report is the process's status, which is empty while it does not listen yet.
func (c *process) report() status.Report {
	t := c.project.t
	t.Helper()
	if c.ended() {
		t.Fatalf("%s has ended: %s", c.name, c.cmd.ProcessState)
	}
	reports, err := api.Client{Server: c.project.addr}.Status(t.Context())
	if err != nil {
		return status.Report{}
	}
	return reports[0]
}

func (c *process) sink(name string) status.Sink {
	c.project.t.Helper()
	for _, sink := range c.report().Sinks {
		if sink.Name == name {
			return sink
		}
	}
	return status.Sink{}
}

func (c *process) source() status.Source {
	c.project.t.Helper()
	if sources := c.report().Sources; len(sources) > 0 {
		return sources[0]
	}
	return status.Source{}
}

func (c *process) sourceNamed(name string) status.Source {
	c.project.t.Helper()
	for _, source := range c.report().Sources {
		if source.Name == name {
			return source
		}
	}
	return status.Source{}
}

// get fetches a page, and wants this HTTP status.
func (p *project) get(code int, path string) string {
	p.t.Helper()
	response, err := http.Get("http://" + p.addr + path)
	must(p.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(p.t, err)
	p.checkForSecrets(path, body)
	if response.StatusCode != code {
		p.t.Errorf("GET %s: %s, want %d\n%s", path, response.Status, code, body)
	}
	return string(body)
}
