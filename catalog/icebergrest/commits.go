package icebergrest

import (
	"io"
	"net/http"

	"millrace/internal/web"
)

const maxCommitBytes = 16 << 20

// commitTable tells an engine that its commit has failed only if that is certain, since it then deletes the files.
func (c *call) commitTable() error {
	if c.warehouse.Commit == nil {
		return refuseWrite(c)
	}
	found, err := c.findTable()
	if err != nil {
		return err
	}
	// An engine may go on committing for days after one load.
	if err := c.noteUse(found.table); err != nil {
		return err
	}
	request, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxCommitBytes))
	if err != nil {
		return web.Problemf(http.StatusBadRequest, "the commit cannot be read, or has over %d MiB: %v", maxCommitBytes>>20, err)
	}
	found.Location, found.Metadata, err = c.warehouse.Commit(c.r.Context(), found.table, request)
	switch {
	case web.IsRefusal(err):
		return err
	case err != nil:
		return &failure{http.StatusInternalServerError, "CommitStateUnknownException", err.Error()}
	}
	return sendJSON(c.w, http.StatusOK, found)
}
