package icebergrest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"millrace/internal/web"
)

const (
	maxAgentBytes = 200
	// maxReportBytes is as much of a metrics report as is read, to keep its connection open.
	maxReportBytes = 1 << 20
)

type loadedTable struct {
	table    Table
	Location string          `json:"metadata-location"`
	Metadata json.RawMessage `json:"metadata"`
	// Config is where storage credentials would go.
	Config struct{} `json:"config"`
}

func (c *call) findTable() (found loadedTable, err error) {
	namespaces, names := readings(c.namespace), readings(c.name)
	for _, namespace := range namespaces {
		for _, name := range names {
			found.table = Table{Namespace: dotted(namespace), Name: name}
			if found.Location, found.Metadata, err = c.warehouse.Metadata(c.r.Context(), found.table); !errors.Is(err, ErrNoTable) {
				return found, err
			}
		}
	}
	// A missing namespace gets this type too: on it, Spark takes a.b.snapshots for a.b's metadata table.
	return found, notFound("NoSuchTableException", "warehouse %s has no table %.200s.%.200s", c.warehouse.Name, dotted(namespaces[0]), names[0])
}

func (c *call) checkTable() error {
	if _, err := c.findTable(); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

// loadTable sends every snapshot, which also serves a reader that asks for only those with a ref.
func (c *call) loadTable() error {
	found, err := c.findTable()
	if err != nil {
		return err
	}
	if err := c.noteUse(found.table); err != nil {
		return err
	}
	// A metadata file never changes.
	tag := fmt.Sprintf(`"%.16x"`, sha256.Sum256([]byte(found.Location)))
	c.w.Header().Set("ETag", tag)
	for held := range strings.SplitSeq(c.r.Header.Get("If-None-Match"), ",") {
		if held = strings.TrimSpace(held); held == "*" || strings.TrimPrefix(held, "W/") == tag {
			c.w.WriteHeader(http.StatusNotModified)
			return nil
		}
	}
	return sendJSON(c.w, http.StatusOK, found)
}

func (c *call) noteUse(table Table) error {
	if c.warehouse.Loaded == nil {
		return nil
	}
	err := c.warehouse.Loaded(c.r.Context(), table, agentOf(c.r))
	if err == nil || web.StatusOf(err) == http.StatusForbidden {
		return err
	}
	slog.Error("The Iceberg endpoint could not record a read", "warehouse", c.warehouse.Name, "error", err)
	return newFailure(http.StatusServiceUnavailable, "the read could not be recorded, so try again; the catalog's log has the cause")
}

// agentOf names the program that sent a request. Java's clients give only their HTTP library as
// the User-Agent, unless the engine sets one.
func agentOf(r *http.Request) string {
	agent := r.UserAgent()
	if agent == "" || strings.HasPrefix(agent, "Apache-HttpClient/") {
		agent = cmp.Or(r.Header.Get("X-Client-Version"), agent)
	}
	return strings.ToValidUTF8(agent[:min(len(agent), maxAgentBytes)], "")
}

// dropMetrics accepts the report that Java's clients send after each scan, and keeps nothing of it.
func (c *call) dropMetrics() error {
	_, _ = io.CopyN(io.Discard, c.r.Body, maxReportBytes)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
