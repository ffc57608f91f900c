package testenv

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/servers"
)

//go:embed FlinkScript.java
var flinkScript []byte

// Flink is one JVM that runs SQL scripts. It has the connectors for MySQL, Kafka and Iceberg.
type Flink struct {
	process *servers.Process
	log     string
}

// StartFlink runs the scripts in turn, until they or the test end.
func StartFlink(t testing.TB, scripts ...string) *Flink {
	t.Helper()
	java, lib := installed(t, "flink")
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "FlinkScript.java"), flinkScript, 0o600))
	command := exec.Command(java, "-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir="+dir,
		"-Dfile.encoding=UTF-8", "-Duser.timezone=UTC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-cp", filepath.Join(lib, "*"), "FlinkScript.java")
	for i, script := range scripts {
		name := strconv.Itoa(i) + ".sql"
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o600))
		command.Args = append(command.Args, name)
	}
	command.Dir = dir
	f := &Flink{log: filepath.Join(dir, "flink.log")}
	var err error
	f.process, err = servers.StartLogged(command, f.log)
	must(t, err)
	t.Cleanup(f.process.Kill)
	return f
}

// MustRun fails the test if Flink has ended.
func (f *Flink) MustRun(t testing.TB) {
	t.Helper()
	select {
	case <-f.process.Exited():
		t.Fatalf("Flink has ended:\n%s", f.output(t))
	default:
	}
}

// Wait returns what Flink printed, and fails the test if a statement failed.
func (f *Flink) Wait(t testing.TB) string {
	t.Helper()
	if err := f.process.Wait(); err != nil {
		t.Fatalf("Flink: %v\n%s", err, f.output(t))
	}
	return f.output(t)
}

// output leaves out the frames of stack traces.
func (f *Flink) output(t testing.TB) string {
	t.Helper()
	logged, err := os.ReadFile(f.log)
	must(t, err)
	var kept strings.Builder
	for line := range strings.Lines(string(logged)) {
		if !strings.HasPrefix(line, "\tat ") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
