//go:build servers

package elasticsearch

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/connectors/connectortest"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

var keyword = Mapping{Type: "keyword", JSON: []byte(`{"type":"keyword"}`)}

func TestSinkContract(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		connectortest.Sink(t, connectortest.Subject{Single: true, NewStore: func(t *testing.T) connectortest.Store {
			// The reduced distribution of Elasticsearch has no unsigned_long.
			config := SinkConfig{Cluster: Config{URL: s.URL}, Index: s.NewName(t)}
			if s.Engine == "elasticsearch" {
				config.Mappings = map[string]Mapping{"huge": keyword, "bits": keyword}
			}
			return connectortest.Store{
				Open: func(layout connectors.Layout) connectors.Sink {
					sink, err := OpenSink(config, layout)
					must(t, err)
					return sink
				},
				Steward: func() (connectors.Steward, string) {
					cluster, err := Open(config.Cluster)
					must(t, err)
					return Steward{cluster}, config.Index
				},
				Plant: func(connectors.Layout) {
					s.Do(t, http.MethodPut, "/"+config.Index+"/_doc/99?version_type=external&version=1700000000000", `{"id": 99}`)
				},
			}
		}})
	})
}

func epoch(n uint64) connectors.Cursor {
	if n == 0 {
		return connectors.Cursor{}
	}
	return connectors.Cursor{History: "h", Epoch: n}
}

// writer drives a sink with the key id, the number qty and the date day.
type writer struct {
	*Sink
	t *testing.T
}

func newWriter(t *testing.T, address, index string, mappings map[string]Mapping) writer {
	t.Helper()
	sink, err := OpenSink(SinkConfig{Cluster: Config{URL: address}, Index: index, Mappings: mappings}, connectors.Layout{
		Owner: testOwner, Key: []int{0},
		Columns: []row.Column{{Name: "id", Type: row.Type{Kind: row.Text}}, {Name: "qty", Type: row.Type{Kind: row.Int}}, {Name: "day", Type: row.Type{Kind: row.Date}}},
	})
	must(t, err)
	t.Cleanup(func() { must(t, sink.Close()) })
	return writer{sink, t}
}

func (w writer) claim(fence connectors.Fence, at uint64) writer {
	w.t.Helper()
	cursor, err := w.Claim(w.t.Context(), fence)
	must(w.t, err)
	want(w.t, cursor.Epoch, at)
	return w
}

func put(id string, qty any) connectors.Record {
	return connectors.Record{Key: []byte(id), Value: encode(object{"qty": qty}), Weight: 1}
}

func (w writer) apply(from, to uint64, records ...connectors.Record) error {
	return w.Apply(w.t.Context(), func(yield func(connectors.Chunk, error) bool) { yield(records, nil) }, epoch(from), epoch(to))
}

// searched returns the ids that a search finds, with no refresh first.
func searched(t *testing.T, s *testenv.Search, pattern, query string) string {
	t.Helper()
	return hitIDs(t, s.Do(t, http.MethodPost, "/"+pattern+"/_search", `{"query":`+query+`}`))
}

func TestAppliedRowsAreSearchableAndTheRecordIsNot(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		name := s.NewName(t)
		// An empty index may be made beforehand, with settings and analyzers of its own.
		s.Do(t, http.MethodPut, "/"+name, `{"settings":{"refresh_interval":-1,"number_of_shards":2,"analysis":{"analyzer":{"words":{"tokenizer":"standard"}}}}}`)
		w := newWriter(t, s.URL, name, map[string]Mapping{"id": {Type: "text", JSON: []byte(`{"type":"text","analyzer":"words"}`)}})
		must(t, w.Check(t.Context()))
		must(t, w.claim(1, 0).apply(0, 1, put("a", 9), put("b", 10),
			connectors.Record{Key: []byte("c"), Value: []byte(`{"id":"two Words","day":"0000-00-00"}`), Weight: 1}))
		s.Do(t, http.MethodPost, "/"+w.recordIndex()+"/_refresh", "")
		want(t, searched(t, s, name+"*", everything), "a b c")
		want(t, searched(t, s, name, `{"range":{"qty":{"gt":9}}}`), "b")
		want(t, searched(t, s, name, `{"term":{"id":"Words"}}`), "c")
	})
}

func TestSinkNoticesWhatIsDeleted(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		name := s.NewName(t)
		w := newWriter(t, s.URL, name, nil).claim(1, 0)
		must(t, w.apply(0, 1, put("a", 1)))

		s.Do(t, http.MethodDelete, "/"+name, "")
		wantKind(t, w.apply(1, 2, connectors.Record{Key: []byte("a"), Weight: -1}), "moved", "")
		want(t, string(s.Do(t, http.MethodGet, "/"+name+"*", "")), "{}")
		must(t, w.claim(1, 0).apply(0, 3, put("b", 1)))

		s.Do(t, http.MethodDelete, "/"+name, "")
		s.Do(t, http.MethodPut, "/"+name, "")
		cursor, err := w.Cursor(t.Context())
		must(t, err)
		want(t, cursor.Epoch, 0)
		wantKind(t, w.apply(3, 4), "moved", "")
		must(t, w.claim(1, 0).apply(0, 5, put("c", 1)))

		s.Do(t, http.MethodDelete, "/"+w.recordIndex(), "")
		wantKind(t, w.apply(5, 6, put("d", 1)), "moved", "")
		_, err = w.Claim(t.Context(), 1)
		wantKind(t, err, "setup", "adopt: true")
		want(t, searched(t, s, name+"*", everything), "c")
	})
}

func TestMappingsThatDoNotFit(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		name := s.NewName(t)
		wantKind(t, newWriter(t, s.URL, name, map[string]Mapping{"qty": {JSON: []byte(`{"type":"lung"}`)}}).Check(t.Context()), "setup", "lung")
		w := newWriter(t, s.URL, name, nil).claim(1, 0)

		retyped := newWriter(t, s.URL, name, map[string]Mapping{"qty": keyword})
		wantKind(t, retyped.Check(t.Context()), "setup", `holds "qty" as long`)
		_, err := retyped.Claim(t.Context(), 2)
		wantKind(t, err, "setup", "delete the index")
		_, err = newWriter(t, s.URL, name, map[string]Mapping{"qty": {Type: "long", JSON: []byte(`{"type":"long","index":false}`)}}).Claim(t.Context(), 2)
		wantKind(t, err, "setup", "cannot take the sink's mappings")

		err = w.apply(0, 1, put("a", 1), put("b", "many"))
		for _, part := range []string{"refuses the row b", "[qty]", "many", "convert the value"} {
			wantKind(t, err, "", part)
		}
		w.claim(1, 0)
		s.Do(t, http.MethodPut, "/"+name+"/_doc/a?version_type=external&version=9000000000000000000", "{}")
		wantKind(t, w.apply(0, 1, put("a", 2)), "", "another program")

		s.Do(t, http.MethodPut, "/"+name+"-bare", `{"mappings":{"_source":{"enabled":false}}}`)
		wantKind(t, newWriter(t, s.URL, name+"-bare", nil).Check(t.Context()), "setup", "_source")
		s.Do(t, http.MethodPut, "/"+name+"/_alias/"+name+"-alias", "")
		wantKind(t, newWriter(t, s.URL, name+"-alias", nil).Check(t.Context()), "setup", "is an alias")
	})
}

func TestStoredRecordOfVersion1(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-v1.json")
	must(t, err)
	s := testenv.SharedElasticsearch(t)
	name := s.NewName(t)
	w := newWriter(t, s.URL, name, nil).claim(1, 0)
	path := "/" + name + "-millrace-CURSOR/_doc/sink"
	s.Do(t, http.MethodPut, path, strings.Replace(string(stored), "INDEX", w.held.Index, 1))
	_, err = w.Claim(t.Context(), 1)
	if fenced, ok := errors.AsType[*connectors.FencedError](err); !ok || fenced.By != 18446744073709551613 {
		t.Fatalf("got %v", err)
	}
	must(t, w.claim(18446744073709551613, 7).apply(7, 8, put("a", 1)))
	hits, err := w.cluster.get(t.Context(), name+"-millrace-WRITER-9000000000000000001", []string{"a"})
	must(t, err)
	want(t, hits[0].Version, 9000000000000000003)

	s.Do(t, http.MethodPut, path, `{"version":2,"cursor":[]}`)
	wantKind(t, w.Check(t.Context()), "setup", "format 2")
}
