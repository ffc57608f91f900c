package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"time"

	"millrace/internal/servers"
)

const (
	readyDeadline = 2 * time.Minute
	// absence outlasts a worker's session, so that its tasks are seen to move.
	absence = 30 * time.Second
)

// member is the catalog or a worker.
type member struct {
	name, url, logFile string
	command            func() *exec.Cmd
	process            *servers.Process
}

func (m *member) start() error {
	// The log of a run that has ended says why it did.
	log, err := os.OpenFile(m.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := m.command()
	cmd.Stdout, cmd.Stderr = log, log
	m.process, err = servers.StartProcess(cmd)
	return err
}

func (m *member) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyDeadline)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.url+"/readyz", nil)
	if err != nil {
		return err
	}
	for pause(ctx, 100*time.Millisecond) {
		select {
		case <-m.process.Exited():
			return fmt.Errorf("%s has ended:\n%s", m.name, servers.LogTail(m.logFile))
		default:
		}
		if response, err := http.DefaultClient.Do(request); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return nil
			}
		}
	}
	return fmt.Errorf("%s is not ready after %s:\n%s", m.name, readyDeadline, servers.LogTail(m.logFile))
}

// keepRunning starts it again whenever it ends, until ctx does.
func (m *member) keepRunning(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.process.Exited():
		}
		fmt.Printf("%s has ended, and comes back in %s.\n", m.name, absence)
		if !pause(ctx, absence) {
			return nil
		}
		if err := m.start(); err != nil {
			return err
		}
		fmt.Printf("%s is back, as process %d.\n", m.name, m.process.PID())
	}
}

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
