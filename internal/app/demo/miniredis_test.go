package demo

import (
	"testing"

	"millrace/connectors"
	"millrace/connectors/connectortest"
	"millrace/connectors/redis"
)

func TestTheRedisSinkKeepsItsContractOnMiniredis(t *testing.T) {
	for _, format := range []string{"hash", "json"} {
		t.Run(format, func(t *testing.T) {
			connectortest.Sink(t, connectortest.Subject{Single: true, NewStore: func(t *testing.T) connectortest.Store {
				server, err := startMiniredis(anyPort)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(server.Close)
				return connectortest.Store{
					Open: func(layout connectors.Layout) connectors.Sink {
						key := "item"
						for _, column := range layout.Key {
							key += ":{" + layout.Columns[column].Name + "}"
						}
						template, err := redis.ParseTemplate(key)
						if err != nil {
							t.Fatal(err)
						}
						sink, err := redis.Open(redis.Config{URL: "redis://" + server.Addr(), Key: template, Format: format}, layout)
						if err != nil {
							t.Fatal(err)
						}
						return sink
					},
					Plant: func(connectors.Layout) { server.HSet("item:99", "a", "b") },
					Steward: func() (connectors.Steward, string) {
						steward, err := redis.OpenSteward("redis://" + server.Addr())
						if err != nil {
							t.Fatal(err)
						}
						return steward, "item:*"
					},
				}
			}})
		})
	}
}
