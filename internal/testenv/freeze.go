package testenv

import (
	"errors"
	"syscall"
	"testing"

	"millrace/internal/servers"
)

// freeze returns once every thread of a running server has stopped. After the signal alone, some may still answer.
func freeze(t testing.TB, server *servers.Process) {
	t.Helper()
	must(t, server.Signal(syscall.SIGSTOP))
	Eventually(t, "the server to stop", func() bool {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(server.PID(), &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid > 0 || errors.Is(err, syscall.ECHILD)
	})
}
