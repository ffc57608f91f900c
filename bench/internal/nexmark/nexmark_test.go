//go:build servers

package nexmark

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/bench/internal/broker"
	"millrace/internal/testenv"
)

func TestEveryQueryGivesItsAnswer(t *testing.T) {
	ctx, bus := t.Context(), broker.Broker(testenv.StartKafka(t).Addr)
	job := Job{Binary: buildMillrace(t), Dir: t.TempDir(), Broker: bus, Queries: Queries()}
	must(t, CreateTopics(ctx, bus))
	_, err := job.Run(ctx)
	must(t, err)
	// Many batches and 100 s of event time, so that windows close, state is freed and a day ends.
	h, err := Produce(ctx, bus, Stream{Seed: 1, Events: 50_000, Rate: 500})
	must(t, err)
	_, err = job.Run(ctx)
	must(t, err)
	for _, query := range Queries() {
		t.Run(query, func(t *testing.T) {
			rows, err := job.Result(ctx, query)
			must(t, err)
			if must(t, rows.MustEqual(h.Answer(query))); rows.Rows() == 0 {
				t.Error("the answer is empty, so it proves little")
			}
		})
	}
}

func buildMillrace(t *testing.T) string {
	// Listing the folders keeps `go test` from reusing a result after the binary's code has changed.
	must(t, filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "../.." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}))
	binary := filepath.Join(t.TempDir(), "millrace")
	if output, err := exec.Command("go", "build", "-tags", "servers,killpoints", "-o", binary, "millrace/cmd/millrace").CombinedOutput(); err != nil {
		t.Fatalf("building millrace: %v\n%s", err, output)
	}
	return binary
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
