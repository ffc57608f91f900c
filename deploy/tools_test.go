//go:build servers

package deploy

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/goccy/go-yaml"

	"millrace/internal/servers"
)

var (
	helm               = servers.Program{Name: "helm", Package: "helm"}
	kubernetesValidate = servers.Program{Name: "kubernetes-validate", Package: "kubernetes-validate"}
	compose            = servers.Program{Name: "docker-compose", Package: "compose"}
	goreleaser         = servers.Program{Name: "goreleaser", Package: "goreleaser"}
	promtool           = servers.Program{Name: "promtool", Package: "promtool"}
)

func command(t *testing.T, program servers.Program, args ...string) *exec.Cmd {
	t.Helper()
	path, err := program.Cached()
	must(t, err)
	return exec.CommandContext(t.Context(), path, args...)
}

// output is the standard output of a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, text, &complaints)
	}
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := yaml.MarshalWithOptions(value, yaml.JSON())
	must(t, err)
	return string(text)
}
