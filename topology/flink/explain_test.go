//go:build flink

package flink

import (
	"strings"
	"testing"

	"millrace/internal/testenv"
)

// An archive's comment says so if Flink can plan its script, with the connectors at hand and without a server.
// Each line after that is something that the plan must have.
const plannable = "Flink plans this.\n"

func TestFlinkPlansTheGoldenScripts(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for path, archive := range goldenFiles(t) {
		_, wanted, is := strings.Cut(string(archive.Comment), plannable)
		if !is {
			continue
		}
		t.Run(path, func(t *testing.T) {
			script := strings.NewReplacer("EXECUTE STATEMENT SET", "EXPLAIN STATEMENT SET", "/data/lake", t.TempDir()).Replace(string(archive.Files[1].Data))
			printed := testenv.StartFlink(t, script).Wait(t)
			_, plan, _ := strings.Cut(printed, "== Optimized Execution Plan ==")
			if got, want := strings.Count(plan, "\nSink("), strings.Count(script, "\nINSERT INTO "); got != want {
				t.Errorf("the plan has %d sinks, want %d:\n%s", got, want, printed)
			}
			for part := range strings.Lines(wanted) {
				if !strings.Contains(plan, strings.TrimSpace(part)) {
					t.Errorf("no %q in:\n%s", part, plan)
				}
			}
		})
	}
}
