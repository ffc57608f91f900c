//go:build servers

package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/servers"
)

var systemdAnalyze = servers.Program{Name: "systemd-analyze", Package: "systemd"}

func TestTheUnitIsValidForEachRole(t *testing.T) {
	const unit, catalogDropIn = "millrace@.service", "millrace@catalog.service.d/serve.conf"
	dir := t.TempDir()
	// systemd wants the program to exist.
	program, err := os.Executable()
	must(t, err)
	for _, file := range []string{unit, catalogDropIn} {
		write(t, filepath.Join(dir, file), strings.ReplaceAll(read(t, "systemd/"+file), "/usr/local/bin/millrace", program))
	}
	verify := command(t, systemdAnalyze, "verify")
	for _, role := range []string{"catalog", "capture", "pipeline", "index", "gateway"} {
		verify.Args = append(verify.Args, filepath.Join(dir, "millrace@"+role+".service"))
		text := read(t, "systemd/"+unit) + read(t, "systemd/env/"+role+".env")
		switch role {
		case "catalog":
			text += read(t, "systemd/"+catalogDropIn)
		case "capture", "pipeline":
			// The other roles pass over some of it.
			text += read(t, "systemd/env/common.env")
		}
		starts := regexp.MustCompile(`ExecStart=\S+ (.*)`).FindAllStringSubmatch(strings.ReplaceAll(text, "%i", role), -1)
		checkInvocation(t, role, strings.Fields(starts[len(starts)-1][1]), variablesIn(text))
	}
	// A misspelt setting is only a warning. The system's own units may have some too.
	if text, err := verify.CombinedOutput(); err != nil || strings.Contains(string(text), "millrace@") {
		t.Errorf("systemd-analyze: %v\n%s", err, text)
	}
}
