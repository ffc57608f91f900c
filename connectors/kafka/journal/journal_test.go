//go:build servers

package journal

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/internal/testenv"
)

func TestAHangingTransactionCostsOnlyTheTopic(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, broker := t.Context(), testenv.StartKafka(t)
	j, err := Open(Config{Cluster: kafka.Config{Brokers: []string{broker.Addr}}, Topic: "log", Partitions: 1})
	must(err)
	defer j.Close()
	first, before, err := j.Claim(ctx)
	must(err)
	first.Close()
	stranger, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr), kgo.TransactionalID("forgotten"))
	must(err)
	defer stranger.Close()
	must(errors.Join(stranger.BeginTransaction(), stranger.ProduceSync(ctx, &kgo.Record{Topic: "log"}).FirstErr()))

	if _, _, err = j.Claim(ctx); !connectors.IsRetry(err) || !errors.Is(err, errHanging) {
		t.Fatalf("got %v", err)
	}
	var next connectors.Appender
	var after connectors.Extent
	testenv.Eventually(t, "a new topic", func() bool {
		next, after, err = j.Claim(ctx)
		return err == nil
	})
	defer next.Close()
	must(errors.Join(next.Append(ctx, []byte("head"), nil), next.Commit(ctx)))
	if page, err := j.Read(ctx, after.ID, 0); err != nil || len(page.Entries) != 1 || after.ID == before.ID {
		t.Errorf("got %+v, %v", page, err)
	}
}
