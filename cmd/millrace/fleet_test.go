package main

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"millrace/catalog/catalogtest"
)

// askCatalog returns what a command prints, with single spaces between words.
func askCatalog(t *testing.T, c *catalogtest.Catalog, cmd *cobra.Command, args ...string) (string, error) {
	var out bytes.Buffer
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	cmd.SetArgs(append(args, "--server", c.URL))
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	err := cmd.ExecuteContext(t.Context())
	t.Logf("%s\n%s", args, &out)
	return strings.Join(strings.Fields(out.String()), " "), err
}

func TestStatusShowsEachTask(t *testing.T) {
	c := catalogtest.New(t, catalogtest.Options{})
	c.SkewedFleet("odd\x1b")
	for _, target := range []string{"clicks", "clicks/counts"} {
		text, err := askCatalog(t, c, newStatus(), target)
		if !errors.Is(err, errFinding) || strings.Contains(text, "\x1b") {
			t.Errorf("%s: got %v, and %q", target, err, text)
		}
		for _, want := range []string{
			"clicks: starting, 625 MiB of state, 3 shards", "shard-2 pipeline-east east live 45.0s 8000 80% 500 MiB", "ago skewed", "checkpoints fail: odd",
			"main - - starting", "source bus.clicks live 0.0s 0 8000", "sink counts live 45.0s 0 10000", "(task shard-2 on worker pipeline-east)",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s: no %q", target, want)
			}
		}
	}
	if text, err := askCatalog(t, c, newWorkers()); err != nil || !strings.Contains(text, "pipeline-east pipeline east reporting 2 128 MiB of 512 MiB") {
		t.Errorf("got %v, and %q", err, text)
	}
}

func TestTeamSetChangesOnlyWhatIsNamed(t *testing.T) {
	c := catalogtest.New(t, catalogtest.Options{})
	for _, step := range [][2]string{
		{"set ads --memory 8GiB --tasks 50", "ads 0 of 50 0 B of 8.0 GiB"},
		{"set ads --notify slack=${SLACK}", "ads 0 of 50 0 B of 8.0 GiB slack ${SLACK}"},
		{"set ads --memory 0", "ads 0 of 50 0 B slack ${SLACK}"},
		{"list", "ads 0 of 50 0 B slack ${SLACK}"},
	} {
		if text, err := askCatalog(t, c, newTeam(), strings.Fields(step[0])...); err != nil || !strings.HasSuffix(text, step[1]) {
			t.Errorf("%s: got %v, and %q", step[0], err, text)
		}
	}
}
