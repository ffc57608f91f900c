//go:build servers

package sink

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/connectors/connectortest"
	"millrace/connectors/kafka"
	"millrace/internal/testenv"
)

func TestContract(t *testing.T) {
	for _, format := range []kafka.Format{kafka.JSON, kafka.Debezium} {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			connectortest.Sink(t, connectortest.Subject{
				Bags: format == kafka.Debezium, Single: true, Append: true,
				NewStore: func(t *testing.T) connectortest.Store {
					broker := testenv.SharedKafka(t)
					config := configFor(broker, format)
					return connectortest.Store{
						Open: func(layout connectors.Layout) connectors.Sink {
							layout.Comparable = true
							return must(Open(config, layout))
						},
						Steward: func() (connectors.Steward, string) { return must(OpenSteward(config.Cluster)), config.Topic },
						Plant: func(connectors.Layout) {
							broker.CreateTopic(t, config.Topic, 3)
							for partition := range int32(3) {
								for _, key := range [][]byte{[]byte(`{"id":1}`), []byte("\x00\x00\x00\x00\x07avro"), {}, nil} {
									broker.Produce(t, &kgo.Record{Topic: config.Topic, Partition: partition, Key: key, Value: []byte(`{"id": 1}`)})
								}
							}
						},
					}
				},
			})
		})
	}
}
