package iceberg

import (
	"testing"

	ice "github.com/apache/iceberg-go"

	"millrace/connectors"
	"millrace/connectors/connectortest"
)

func testContract(t *testing.T, open func(*testing.T) *lake) {
	connectortest.Sink(t, connectortest.Subject{Bags: true, NewStore: func(t *testing.T) connectortest.Store {
		l := open(t)
		return connectortest.Store{
			Open: func(layout connectors.Layout) connectors.Sink {
				config := l.Config
				config.CacheDir = t.TempDir()
				sink, err := Open(config, layout)
				must(t, err)
				return sink
			},
			Steward: func() (connectors.Steward, string) { return l.Steward(), l.Table },
			Plant: func(connectors.Layout) {
				l.createForeign(itemSchema(ice.PrimitiveTypes.Int64))
				l.appendForeign(`[{"id": 7, "name": "planted"}, {"id": 7, "name": "twice"}]`)
			},
		}
	}})
}

func TestContract(t *testing.T) { testContract(t, func(t *testing.T) *lake { return newLake(t) }) }
