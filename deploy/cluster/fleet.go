package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"millrace/internal/servers"
)

const (
	captureWorkers  = 2
	pipelineWorkers = 3
	// Two workers have room for the example's five tasks.
	pipelineMemory = "512MiB"
)

// fleet is a catalog, which is its first member, and the workers.
type fleet struct {
	program, dir string
	members      []*member
}

func (f *fleet) catalogURL() string { return f.members[0].url }

func (f *fleet) start(ctx context.Context, broker string) error {
	if err := f.add(ctx, "catalog", "catalog", "serve"); err != nil {
		return err
	}
	joining := []string{"--catalog", f.catalogURL(), "--kafka", broker}
	for _, role := range []struct {
		name    string
		workers int
		flags   []string
	}{
		{"capture", captureWorkers, nil},
		{"pipeline", pipelineWorkers, []string{"--checkpoints", filepath.Join(f.dir, "checkpoints"), "--memory", pipelineMemory}},
	} {
		for i := range role.workers {
			if err := f.add(ctx, fmt.Sprint(role.name, "-", i+1), slices.Concat([]string{"worker", role.name}, joining, role.flags)...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fleet) add(ctx context.Context, name string, args ...string) error {
	addr, err := servers.FreeAddr()
	if err != nil {
		return err
	}
	args = append(args, "--listen", addr, "--state", filepath.Join(f.dir, name))
	m := &member{
		name: name, url: "http://" + addr, logFile: filepath.Join(f.dir, name+".log"),
		command: func() *exec.Cmd { return f.command(args...) },
	}
	if err := m.start(); err != nil {
		return err
	}
	f.members = append(f.members, m)
	return m.awaitReady(ctx)
}

// command leaves out the user's MILLRACE_ variables, which may name a real fleet.
func (f *fleet) command(args ...string) *exec.Cmd {
	cmd := exec.Command(f.program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MILLRACE_") })
	cmd.Env = append(cmd.Env, "ADS_PASSWORD="+examplePassword)
	return cmd
}

// ask runs a command against the catalog.
func (f *fleet) ask(ctx context.Context, args ...string) error {
	return servers.RunLogged(ctx, f.command(append(args, "--server", f.catalogURL())...), filepath.Join(f.dir, "command.log"))
}

// kill spares the workers their last checkpoint, since the folder goes too.
func (f *fleet) kill() {
	for _, m := range f.members {
		if m.process != nil {
			m.process.Kill()
		}
	}
}
