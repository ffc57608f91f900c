package testenv

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/servers"
)

// installed returns the Java of one of tools/install.py's packages, and the folder of its jars.
func installed(t testing.TB, name string) (java, lib string) {
	t.Helper()
	java, err := servers.Program{Name: "java", Package: name}.Cached()
	must(t, err)
	return java, filepath.Join(filepath.Dir(java), "..", "lib")
}

func freePort(t testing.TB) string {
	t.Helper()
	_, port, err := net.SplitHostPort(FreeAddr(t))
	must(t, err)
	return port
}

// startLogging runs a server until the test ends, and returns once it has logged each stage.
// Its start can outlast one wait, so each stage has its own.
func startLogging(t testing.TB, command *exec.Cmd, stages ...string) {
	t.Helper()
	log := filepath.Join(command.Dir, "server.log")
	process, err := servers.StartLogged(command, log)
	must(t, err)
	t.Cleanup(process.Kill)
	for _, stage := range stages {
		Eventually(t, stage, func() bool {
			select {
			case <-process.Exited():
				t.Fatalf("the server ended:\n%s", servers.LogTail(log))
			default:
			}
			text, err := os.ReadFile(log)
			return err == nil && strings.Contains(string(text), stage)
		})
	}
}
