//go:build servers

package nexmark

import (
	"testing"

	"millrace/bench/internal/broker"
	"millrace/internal/testenv"
)

func TestEveryQueryGivesItsAnswer(t *testing.T) {
	ctx, bus := t.Context(), broker.Broker(testenv.StartKafka(t).Addr)
	must(t, testenv.ListSources("../../.."))
	binary, err := testenv.BuildMillrace(t.TempDir())
	must(t, err)
	job := Job{Binary: binary, Dir: t.TempDir(), Broker: bus, Queries: Queries()}
	must(t, CreateTopics(ctx, bus))
	_, err = job.Run(ctx)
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
