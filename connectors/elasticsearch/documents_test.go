//go:build servers

package elasticsearch

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/internal/testenv"
)

func (x subject) wantStored(generation int, documents ...connectors.Document) {
	x.t.Helper()
	var ids []string
	for _, document := range documents {
		ids = append(ids, document.ID)
	}
	got, err := x.Get(x.t.Context(), generation, ids)
	must(x.t, err)
	if diff := cmp.Diff(documents, got, cmp.Comparer(bytes.Equal)); diff != "" {
		x.t.Errorf("Get (-want +got):\n%s", diff)
	}
}

func TestDocuments(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		x := newSubject(t, s).live()
		for name, test := range map[string]func(subject){
			"versions": versionsDecide, "spelling": idsAndSourcesComeBack, "bad ones": badDocumentsFailAlone,
			"dynamic column": dynamicColumnIsSearched, "many": manyDocuments, "bad query": badQueryIsRejected,
		} {
			t.Run(name, func(t *testing.T) { test(subject{x.SearchIndex, t, x.declared}) })
		}
	})
}

func versionsDecide(x subject) {
	x.write(1, item("v", 0, 0))
	x.wantStored(1, item("v", 0, 0))
	x.write(1, item("v", 5, 5), item("v", 4, 4), item("v", 5, 55), connectors.Document{ID: "v", Version: 5})
	x.wantStored(1, item("v", 5, 5), connectors.Document{ID: "never", Version: -1}, connectors.Document{Version: -1})
	x.write(1, connectors.Document{ID: "v", Version: 6})
	x.wantStored(1, connectors.Document{ID: "v", Version: 6})
	x.write(1, item("v", 1<<62, 7))
	x.wantStored(1, item("v", 1<<62, 7))
}

func idsAndSourcesComeBack(x subject) {
	var documents []connectors.Document
	for _, id := range []string{"\x00\x1f\x7f", "a\"b\\c\n", "é🙂\u2028", "../_all?x=%2F#", " ", "AAAA", "007", "7", strings.Repeat("é", maxID/2)} {
		documents = append(documents, connectors.Document{ID: id, Version: 1, Source: []byte(`{"z": 1.10, "a":"\u00e9<é>","n":12345678901234567890.50}`)})
	}
	x.write(1, documents...)
	x.wantStored(1, documents...)
}

func badDocumentsFailAlone(x subject) {
	tooMany := object{}
	for i := range 1001 {
		tooMany[fmt.Sprint("k", i)] = "v"
	}
	bad := map[string]connectors.Document{
		"qty":          item("b", 1, "many"),
		"failed to":    item("b", 1, strings.Repeat("many", 10_000)),
		"immense term": {ID: "b", Source: encode(object{"id": strings.Repeat("x", 40_000)})},
		"total fields": {ID: "b", Source: encode(object{"attrs": tooMany})},
		"513 bytes":    item(strings.Repeat("x", maxID+1), 1, 1),
		"0 bytes":      item("", 1, 1),
		"UTF-8":        item("\xff", 1, 1),
		"negative":     item("b", -1, 1),
		"one line":     {ID: "b", Source: []byte("{\n}")},
	}
	version := int64(0)
	for cause, document := range bad {
		version++
		errs := x.Write(x.t.Context(), 1, []connectors.Document{item("a", version, 1), document, item("c", version, 3)})
		wantKind(x.t, errs[1], "rejected", cause)
		if errs[0] != nil || errs[2] != nil || len(fmt.Sprint(errs[1])) > maxReason+10 {
			x.t.Errorf("beside %s: %v", cause, errs)
		}
		x.wantStored(1, item("a", version, 1), connectors.Document{ID: "b", Version: -1}, item("c", version, 3))
	}
}

func dynamicColumnIsSearched(x subject) {
	x.write(1, connectors.Document{ID: "d", Source: []byte(`{"attrs":{"colour":"Dark Red","made":"2024-01-31","size.eu":"42"},"undeclared":"x"}`)},
		connectors.Document{ID: "e", Source: []byte(`{"attrs":{"made":"last year"}}`)})
	for query, ids := range map[string]string{
		`{"attrs.colour":"Dark Red"}`: "d", `{"attrs.colour":"red"}`: "", `{"attrs.size.eu":"42"}`: "d", `{"attrs.made":"last year"}`: "e", `{"undeclared":"x"}`: "",
	} {
		want(x.t, x.found(1, `{"term":`+query+`}`), ids)
	}
}

// manyDocuments need several requests to be written, and several pages to be read.
func manyDocuments(x subject) {
	var documents []connectors.Document
	padding := encode(object{"padding": strings.Repeat("x", bulkBytes/pageSize)})
	for i := range 2*pageSize + 100 {
		documents = append(documents, connectors.Document{ID: fmt.Sprint("many", i), Version: int64(i)})
		if i%2 == 0 {
			documents[i].Source = padding
		}
	}
	x.write(1, documents...)
	x.wantStored(1, documents...)
	listed := map[string]int{}
	for ids, err := range x.IDs(x.t.Context(), 1) {
		must(x.t, err)
		for _, id := range ids {
			listed[id]++
		}
	}
	for i, document := range documents {
		want(x.t, listed[document.ID], 1-i%2)
	}
}

func badQueryIsRejected(x subject) {
	x.write(1, item("q", 1, 1))
	must(x.t, x.Refresh(x.t.Context(), 1))
	for cause, query := range map[string]string{
		"nonsense": `{"query":{"nonsense":{}}}`, "many": `{"query":{"term":{"qty":"many"}}}`, "window": `{"from":20000}`,
		"buckets": `{"aggs":{"h":{"histogram":{"field":"qty","interval":1,"extended_bounds":{"min":0,"max":70000}}}}}`,
	} {
		_, err := x.Search(x.t.Context(), []byte(query))
		wantKind(x.t, err, "rejected", cause)
	}
}

// Hazard 45.
func TestStaleWriteDoesNotReviveADeletedDocument(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		x := newSubject(t, s)
		x.declared.Settings = []byte(`{"gc_deletes":"1s"}`)
		x.live().write(1, item("d", 1, 1), connectors.Document{ID: "d", Version: 3})
		// A plain delete, made later, shows when the server has forgotten those of that time.
		plain := "/" + x.declared.Name + "/_doc/plain?version_type=external&version="
		s.Request(t, http.MethodDelete, plain+"3", "")
		testenv.Eventually(t, "the plain delete to be forgotten", func() bool {
			status, _ := s.Request(t, http.MethodPut, plain+"2", "{}")
			return status == http.StatusCreated
		})
		x.write(1, item("d", 2, 2))
		want(t, x.found(1, everything), "plain")
	})
}

func TestPurge(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		x := newSubject(t, s).live()
		// The proxy lets something happen between a purge's search and its deletes.
		var meanwhile atomic.Pointer[func()]
		front := proxy(t, s, func(w http.ResponseWriter, r *http.Request, node http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/_bulk") {
				(*meanwhile.Load())()
			}
			node.ServeHTTP(w, r)
		})
		front.Start()
		purger := subjectAt(t, Config{URL: front.URL}, x.declared)
		purge := func(before time.Time, between func()) (int, error) {
			meanwhile.Store(&between)
			return purger.Purge(t.Context(), 1, before)
		}

		x.write(1, item("kept", 1, 1), connectors.Document{ID: "old", Version: 2}, connectors.Document{ID: "back", Version: 3})
		purged, err := purge(time.Now().Add(-time.Hour), func() {})
		must(t, err)
		want(t, purged, 0)
		purged, err = purge(time.Now(), func() { x.write(1, item("back", 4, 4)) })
		must(t, err)
		want(t, purged, 1)
		x.wantStored(1, item("kept", 1, 1), connectors.Document{ID: "old", Version: -1}, item("back", 4, 4))
		x.write(1, item("old", 3, 3), connectors.Document{ID: "kept", Version: 9})
		want(t, x.found(1, everything), "back old")

		_, err = purge(time.Now(), func() { must(t, x.Delete(t.Context(), 1)) })
		wantKind(t, err, "gone", "")
		want(t, string(s.Do(t, http.MethodGet, "/"+x.declared.Name+"*", "")), "{}")
	})
}

func TestBlockedOrClosedIndexIsRetried(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		x := newSubject(t, s).live()
		path, documents := "/"+x.declared.Name+"-millrace-1", []connectors.Document{item("a", 1, 1)}
		s.Do(t, http.MethodPut, path+"/_settings", `{"index.blocks.write":true}`)
		wantKind(t, x.Write(t.Context(), 1, documents)[0], "retry", "blocked")
		s.Do(t, http.MethodPut, path+"/_settings", `{"index.blocks.write":null}`)
		s.Do(t, http.MethodPost, path+"/_close", "")
		wantKind(t, x.Write(t.Context(), 1, documents)[0], "retry", "closed")
		_, err := x.Search(t.Context(), []byte(`{}`))
		wantKind(t, err, "retry", "closed")
		want(t, x.generations(), "1 live=true retired=false")
	})
}
