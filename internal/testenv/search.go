package testenv

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/servers"
)

// Search is a running Elasticsearch or OpenSearch node. Both are their makers' reduced
// distributions: no scripts, no language analyzers, no _reindex and no _delete_by_query.
type Search struct {
	// URL is the address as a topology gives it, with the account if there is one.
	URL string
	// Engine is "elasticsearch" or "opensearch".
	Engine string

	server *servers.Search
}

// SearchOptions describes a node of a test's own.
type SearchOptions = servers.SearchOptions

type searchEngine struct {
	name  string
	start func(context.Context, SearchOptions) (*servers.Search, error)
}

var (
	elasticsearch = searchEngine{"elasticsearch", servers.StartElasticsearch}
	openSearch    = searchEngine{"opensearch", servers.StartOpenSearch}
)

// SharedElasticsearch returns the test binary's one node, or the one whose URL is in
// MILLRACE_TEST_ELASTICSEARCH. Its users keep to names from NewName, and do not stop it.
func SharedElasticsearch(t testing.TB) *Search {
	t.Helper()
	return elasticsearch.share(t, &shared.elasticsearch)
}

// SharedOpenSearch is the same for OpenSearch and MILLRACE_TEST_OPENSEARCH.
func SharedOpenSearch(t testing.TB) *Search {
	t.Helper()
	return openSearch.share(t, &shared.openSearch)
}

// EachSearch runs test as a subtest on the shared node of each engine.
func EachSearch(t *testing.T, test func(t *testing.T, s *Search)) {
	t.Helper()
	t.Run(elasticsearch.name, func(t *testing.T) { test(t, SharedElasticsearch(t)) })
	t.Run(openSearch.name, func(t *testing.T) { test(t, SharedOpenSearch(t)) })
}

// StartElasticsearch starts a node of the test's own, with any extra settings, until the test ends.
func StartElasticsearch(t testing.TB, settings ...string) *Search {
	t.Helper()
	return StartElasticsearchWith(t, SearchOptions{Settings: settings})
}

// StartOpenSearch is the same for OpenSearch.
func StartOpenSearch(t testing.TB, settings ...string) *Search {
	t.Helper()
	return openSearch.own(t, SearchOptions{Settings: settings})
}

// StartElasticsearchWith is StartElasticsearch with every option.
func StartElasticsearchWith(t testing.TB, options SearchOptions) *Search {
	t.Helper()
	return elasticsearch.own(t, options)
}

func (e searchEngine) own(t testing.TB, options SearchOptions) *Search {
	t.Helper()
	s := e.launch(t, options)
	t.Cleanup(func() { must(t, s.server.Close()) })
	return s
}

func (e searchEngine) share(t testing.TB, server **Search) *Search {
	t.Helper()
	return share(t, server, func(string) *Search {
		if running := os.Getenv("MILLRACE_TEST_" + strings.ToUpper(e.name)); running != "" {
			return &Search{URL: running, Engine: e.name}
		}
		return e.launch(t, SearchOptions{})
	})
}

func (e searchEngine) launch(t testing.TB, options SearchOptions) *Search {
	t.Helper()
	server, err := e.start(context.Background(), options)
	must(t, err)
	address := url.URL{Scheme: "http", Host: server.Addr}
	if options.Password != "" {
		address.User = url.UserPassword(servers.SearchUser, options.Password)
	}
	s := &Search{URL: address.String(), Engine: e.name, server: server}
	s.awaitHealth(t)
	return s
}

func (s *Search) awaitHealth(t testing.TB) {
	t.Helper()
	Eventually(t, "the health of "+s.Engine, func() bool {
		status, _ := s.Request(t, http.MethodGet, "/_cluster/health?wait_for_status=yellow", "")
		return status == http.StatusOK
	})
}

// closeShared ends a shared node, if this process started one.
func (s *Search) closeShared() {
	if s == nil || s.server == nil {
		return
	}
	if err := s.server.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// NewName returns an unused name for an index or alias. When the test ends, every index whose
// name starts with it is deleted.
func (s *Search) NewName(t testing.TB) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:10])
	t.Cleanup(func() {
		var indexes map[string]json.RawMessage
		must(t, json.Unmarshal(s.Do(t, http.MethodGet, "/"+name+"*/_alias?expand_wildcards=all", ""), &indexes))
		for index := range indexes {
			s.Request(t, http.MethodDelete, "/"+index, "")
		}
	})
	return name
}

// Request sends JSON, or nothing, to a path such as "/articles/_search", and returns the answer.
func (s *Search) Request(t testing.TB, method, path, body string) (status int, answer []byte) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), eventuallyDeadline)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // The node may be restarted before the next.
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	answer, err = io.ReadAll(response.Body)
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode, answer
}

// Do is Request for one that must succeed.
func (s *Search) Do(t testing.TB, method, path, body string) []byte {
	t.Helper()
	status, answer := s.Request(t, method, path, body)
	if status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	return answer
}

// Pause freezes a node of the test's own, which then accepts connections and answers nothing.
func (s *Search) Pause(t testing.TB) {
	t.Helper()
	freeze(t, s.server.Process)
}

// Resume ends a pause.
func (s *Search) Resume(t testing.TB) {
	t.Helper()
	must(t, s.server.Signal(syscall.SIGCONT))
}

// Kill ends a node of the test's own as a crash would.
func (s *Search) Kill() { s.server.Kill() }

// Start starts a killed node on the same port and data.
func (s *Search) Start(t testing.TB) {
	t.Helper()
	must(t, s.server.Restart(context.Background()))
	s.awaitHealth(t)
}
