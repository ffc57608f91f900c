//go:build servers

package deploy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

const versionPrinter = `package main

import (
	"fmt"
	"runtime/debug"
)

func main() {
	info, _ := debug.ReadBuildInfo()
	fmt.Print(info.Main.Version)
}
`

// A small program stands in for millrace. It is built for this machine and with the usual flags, which the build cache has.
func TestAReleaseIsStampedAndReproducible(t *testing.T) {
	config := decode[map[string]any](t, read(t, "goreleaser.yaml"))
	build, platform := config["builds"].([]any)[0].(map[string]any), runtime.GOOS+"_"+runtime.GOARCH
	build["targets"], build["env"] = []string{platform}, nil
	build["flags"] = slices.DeleteFunc(build["flags"].([]any), func(flag any) bool { return flag == "-trimpath" })

	dir := t.TempDir()
	inCheckout := func(cmd *exec.Cmd) string {
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "RELEASE=v1.2.3")
		return output(t, cmd)
	}
	must(t, os.CopyFS(filepath.Join(dir, "deploy", "systemd"), os.DirFS("systemd")))
	for _, file := range []string{".gitignore", "README.md", "docs/commands.md", "deploy/prometheus/rules.yml", "deploy/grafana/millrace.json"} {
		write(t, filepath.Join(dir, file), read(t, "../"+file))
	}
	write(t, filepath.Join(dir, "go.mod"), "module millrace\n\ngo 1.26\n")
	write(t, filepath.Join(dir, "cmd", "millrace", "main.go"), versionPrinter)
	write(t, filepath.Join(dir, ".goreleaser.yaml"), encode(t, config))
	for _, args := range []string{"init", "add .", "-c user.name=Test -c user.email=test@example.com commit -m Start", "tag v1.2.3"} {
		inCheckout(exec.Command("git", strings.Fields(args)...))
	}

	name, results := "millrace_v1.2.3_"+platform, filepath.Join(dir, "bin", "release")
	archive := filepath.Join(results, name+".tar.gz")
	release := func() string {
		inCheckout(command(t, goreleaser, "release", "--snapshot", "--clean"))
		return read(t, filepath.Join(results, "SHA256SUMS"))
	}
	sums := release()
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(t, archive))), name); sums != want {
		t.Errorf("SHA256SUMS is %q, want %q", sums, want)
	}
	for _, file := range []string{"README.md", "deploy/systemd/env/common.env"} {
		must(t, os.Chtimes(filepath.Join(dir, file), time.Time{}, time.Now().Add(-time.Hour)))
		must(t, os.Chmod(filepath.Join(dir, file), 0o666))
	}
	if again := release(); again != sums {
		t.Errorf("one commit gives %q and then %q", sums, again)
	}

	unpacked := t.TempDir()
	output(t, exec.Command("tar", "-xzf", archive, "-C", unpacked))
	if version := output(t, exec.Command(filepath.Join(unpacked, name, "millrace"))); version != "v1.2.3" {
		t.Errorf("the program's version is %q", version)
	}
	// Two releases within a second would not show this.
	program, err := os.Stat(filepath.Join(unpacked, name, "millrace"))
	if must(t, err); time.Since(program.ModTime()) < time.Hour {
		t.Errorf("the program has the time of its build, %s", program.ModTime())
	}
	read(t, filepath.Join(unpacked, name, "deploy/systemd/millrace@catalog.service.d/serve.conf"))
}
