package testenv

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Trino is a server's URL.
type Trino string

// StartTrino starts one node with only the Iceberg plugin, and these catalogs' properties.
func StartTrino(t testing.TB, catalogs map[string]string) Trino {
	t.Helper()
	java, _ := installed(t, "java-25")
	_, lib := installed(t, "trino")
	home, dir, port := filepath.Join(lib, "trino-server-476"), t.TempDir(), freePort(t)
	must(t, os.MkdirAll(filepath.Join(dir, "etc", "catalog"), 0o700))
	must(t, os.Mkdir(filepath.Join(dir, "plugin"), 0o700))
	must(t, os.Symlink(filepath.Join(home, "plugin", "iceberg"), filepath.Join(dir, "plugin", "iceberg")))
	for name, properties := range catalogs {
		must(t, os.WriteFile(filepath.Join(dir, "etc", "catalog", name+".properties"), []byte(properties), 0o600))
	}
	config := "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\nhttp-server.log.enabled=false\n" +
		"http-server.http.port=" + port + "\ndiscovery.uri=http://127.0.0.1:" + port + "\n"
	must(t, os.WriteFile(filepath.Join(dir, "etc", "config.properties"), []byte(config), 0o600))

	command := exec.Command(java, "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties",
		"-cp", filepath.Join(home, "lib", "*"), "io.trino.server.TrinoServer")
	command.Dir = dir
	startLogging(t, command, "Loading plugin", "Added catalog", "SERVER STARTED")
	return Trino("http://127.0.0.1:" + port)
}

// Run returns a statement's outcome. Every column must be text.
func (server Trino) Run(t testing.TB, statement string) (got Outcome) {
	t.Helper()
	// For some seconds after its start, Trino takes queries that it has no node to run.
	Eventually(t, "a node of Trino's", func() bool {
		got = server.ask(t, statement)
		return !strings.Contains(got.Error, "NO_NODES_AVAILABLE")
	})
	return got
}

// ask follows a statement's pages to its end.
func (server Trino) ask(t testing.TB, statement string) (got Outcome) {
	t.Helper()
	method, next := http.MethodPost, string(server)+"/v1/statement"
	for next != "" {
		request, err := http.NewRequestWithContext(t.Context(), method, next, strings.NewReader(statement))
		must(t, err)
		request.Header.Set("X-Trino-User", "test")
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		var page struct {
			NextURI string
			Data    [][]any
			Error   json.RawMessage
		}
		err = json.NewDecoder(response.Body).Decode(&page)
		must(t, response.Body.Close())
		must(t, err)
		for _, values := range page.Data {
			texts := make([]string, len(values))
			for i, value := range values {
				texts[i] = fmt.Sprint(cmp.Or[any](value, "NULL"))
			}
			got.Rows = append(got.Rows, texts)
		}
		got.Error = string(page.Error)
		method, next, statement = http.MethodGet, page.NextURI, ""
	}
	return got
}
