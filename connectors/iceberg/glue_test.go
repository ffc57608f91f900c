//go:build servers

package iceberg

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// fakeGlue answers the calls that iceberg-go makes, since Glue cannot be run anywhere else than at AWS.
type fakeGlue struct {
	mu sync.Mutex
	// databases has each one's tables by name.
	databases map[string]map[string]map[string]any
	versions  int
}

type glueCall struct {
	CatalogID, Name, DatabaseName, VersionID string
	DatabaseInput                            struct{ Name string }
	TableInput                               map[string]any
}

func (g *fakeGlue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call glueCall
	answer, refusal := map[string]any(nil), "InvalidInputException"
	if json.NewDecoder(r.Body).Decode(&call) == nil && call.CatalogID == "123456789012" {
		g.mu.Lock()
		defer g.mu.Unlock()
		answer, refusal = g.answer(strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."), call)
	}
	if refusal != "" {
		w.WriteHeader(http.StatusBadRequest)
		answer = map[string]any{"__type": refusal}
	}
	_ = json.NewEncoder(w).Encode(answer) // The client reports a broken reply.
}

func (g *fakeGlue) answer(operation string, call glueCall) (_ map[string]any, refusal string) {
	tables := g.databases[call.DatabaseName]
	name, _ := call.TableInput["Name"].(string)
	switch {
	case operation == "CreateDatabase":
		g.databases[call.DatabaseInput.Name] = map[string]map[string]any{}
	case operation == "GetDatabase" && g.databases[call.Name] != nil:
		return map[string]any{"Database": map[string]any{"Name": call.Name}}, ""
	case operation == "GetDatabases":
		var list []map[string]string
		for name := range g.databases {
			list = append(list, map[string]string{"Name": name})
		}
		return map[string]any{"DatabaseList": list}, ""
	case operation == "GetTables":
		return map[string]any{"TableList": slices.Collect(maps.Values(tables))}, ""
	case operation == "GetTable" && tables[call.Name] != nil:
		return map[string]any{"Table": tables[call.Name]}, ""
	case operation == "DeleteTable":
		delete(tables, call.Name)
	case operation == "UpdateTable" && tables[name]["VersionId"] != call.VersionID:
		return nil, "ConcurrentModificationException"
	case operation == "CreateTable" && tables[name] == nil, operation == "UpdateTable":
		g.versions++
		call.TableInput["VersionId"], call.TableInput["DatabaseName"] = strconv.Itoa(g.versions), call.DatabaseName
		tables[name] = call.TableInput
	default:
		return nil, "EntityNotFoundException"
	}
	return map[string]any{}, ""
}

func TestGlueCatalog(t *testing.T) {
	glue := httptest.NewServer(&fakeGlue{databases: map[string]map[string]map[string]any{}})
	t.Cleanup(glue.Close)
	t.Setenv("AWS_ENDPOINT_URL_GLUE", glue.URL)
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false")
	l := newLake(t).inS3()
	l.URL = "glue:123456789012"
	l.wantWorkingCatalog()
}
