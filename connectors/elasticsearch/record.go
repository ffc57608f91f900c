package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"millrace/connectors"
)

const (
	recordVersion = 1
	recordID      = "sink"
	writerInfix   = infix + "WRITER-"
)

// record says who writes a sink and what it holds. It is a stored format.
type record struct {
	Version int              `json:"version"`
	Owner   string           `json:"owner"`
	Fence   connectors.Fence `json:"fence"`
	// Index is the id of the index that the cursor speaks of.
	Index string `json:"index"`
	// Stamp is the last version that documents were given. Writer is the stamp of the claim.
	Stamp  int64             `json:"stamp"`
	Writer int64             `json:"writer"`
	Cursor connectors.Cursor `json:"cursor"`
	// Adopted says that one of the index's sinks has had adopt.
	Adopted bool `json:"adopted,omitempty"`

	revision revision
}

// revision tells one write of a document from all others. It is zero if there is no document.
type revision struct {
	Sequence int `json:"_seq_no"`
	Term     int `json:"_primary_term"`
}

// nextStamp goes by the clock too, to be above the versions of adopted documents, and of those
// whose record was lost.
func (r record) nextStamp() int64 { return max(r.Stamp+1, time.Now().UnixNano()) }

func (s *Sink) recordIndex() string { return s.index + infix + "cursor" }
func (s *Sink) recordAlias() string { return s.index + infix + "CURSOR" }

func (s *Sink) writerAlias(writer int64) string {
	return s.index + writerInfix + strconv.FormatInt(writer, 10)
}

// writers lists the claims that can write to the index.
func (s *Sink) writers(index *description) (writers []int64) {
	for alias := range index.Aliases {
		if digits, found := strings.CutPrefix(alias, s.index+writerInfix); found {
			if writer, err := strconv.ParseInt(digits, 10, 64); err == nil {
				writers = append(writers, writer)
			}
		}
	}
	return writers
}

func (s *Sink) createRecordIndex(ctx context.Context) error {
	return s.cluster.create(ctx, s.recordIndex(), object{
		"settings": object{"hidden": true, "number_of_shards": 1, "auto_expand_replicas": "0-1"},
		"mappings": object{"enabled": false},
		"aliases":  object{s.recordAlias(): object{"is_hidden": true}},
	})
}

// readRecord returns the zero record if there is none.
func (s *Sink) readRecord(ctx context.Context) (record, error) {
	hits, err := s.cluster.get(ctx, s.recordIndex(), []string{recordID})
	switch {
	case isGone(err):
		return record{}, nil
	case err != nil || !hits[0].Found:
		return record{}, err
	}
	stored := record{revision: hits[0].revision}
	switch err := json.Unmarshal(hits[0].Source, &stored); {
	case stored.Version > recordVersion:
		return record{}, laterFormat(s.recordIndex(), stored.Version, recordVersion)
	case err != nil || stored.Version != recordVersion || stored.Owner == "":
		return record{}, s.foreignRecord()
	}
	return stored, nil
}

func (s *Sink) foreignRecord() error {
	return &connectors.SetupError{
		Cause:  fmt.Sprintf("the index %s in %s is not as millrace left it", s.recordIndex(), s.cluster.name),
		Remedy: "delete it, and set adopt: true on the sink",
	}
}

// replaceRecord stores next, if the stored record is still of next's revision, and makes it the held one.
func (s *Sink) replaceRecord(ctx context.Context, next record) error {
	request := esapi.IndexRequest{Index: s.recordAlias(), DocumentID: recordID, RequireAlias: new(true), Body: bytes.NewReader(encode(next))}
	if next.revision == (revision{}) {
		request.OpType = "create"
	} else {
		request.IfSeqNo, request.IfPrimaryTerm = &next.revision.Sequence, &next.revision.Term
	}
	var written revision
	if err := s.cluster.call(ctx, request, &written); err != nil {
		return err
	}
	s.held = next
	s.held.revision = written
	return nil
}

func isConflict(err error) bool { return refusalIn(err).status == http.StatusConflict }
