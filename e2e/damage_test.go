//go:build servers

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDamagedStateIsNamedAndLosesNothing(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 2000, salesHashes)
	p.command(0, "run", p.file(), "--once")
	scramble := func(path string) error {
		content, err := os.ReadFile(path)
		for i := 0; i < len(content); i += 50 {
			content[i] ^= 0xff
		}
		if err != nil {
			return err
		}
		return os.WriteFile(path, content, 0o600)
	}
	halve := func(path string) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return os.Truncate(path, info.Size()/2)
	}
	refused := 0
	for _, files := range []string{"runs/*", "*.sst", "*.log", "MANIFEST-*", "marker.*", "OPTIONS-*"} {
		for name, harm := range map[string]func(string) error{"scrambled": scramble, "halved": halve, "removed": os.Remove} {
			t.Log(files, name)
			damaged := p.elsewhere()
			must(t, os.RemoveAll(damaged.state))
			damaged.copyStateOf(p)
			paths, err := filepath.Glob(filepath.Join(damaged.state, topologyName, "state", files))
			must(t, err)
			for _, path := range paths {
				must(t, harm(path))
			}
			writes.write(5)
			// What is left may be an earlier commit, or nothing, and both are gone on from.
			run := damaged.start("--once")
			if _ = run.Wait(); run.cmd.ProcessState.ExitCode() != 0 {
				refused++
				if said := run.exits(1).stderr.String(); !strings.Contains(said, "is damaged") || !strings.Contains(said, damaged.state) || strings.Contains(said, "goroutine") {
					t.Errorf("%s %s:\n%.1500s", files, name, said)
				}
				must(t, os.RemoveAll(filepath.Join(damaged.state, topologyName, "state")))
				damaged.command(0, "run", p.file(), "--once")
			}
			p.compare(salesHashes)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
