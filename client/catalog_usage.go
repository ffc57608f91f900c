package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"mime/multipart"
	"net/http"
	"net/url"
	"time"
)

// Keep is the tag that exempts a dataset from being found idle or orphaned, and from being retired.
const Keep = "keep"

// Writable is the tag that lets other engines commit to an Iceberg table at the catalog's endpoint, under any of its names.
const Writable = "endpoint-writes"

// Upkeep is in the user agent of the requests to S3 that millrace makes to write and tidy a table.
const Upkeep = "millrace-upkeep"

// Storage is what a server says of how a dataset is stored. What it does not say is zero.
type Storage struct {
	// Path is the folder of its files.
	Path string `json:"path,omitempty"`
	// Loose says that it is only files, which no table owns.
	Loose bool `json:"loose,omitempty"`
	// CreatedAt is the earliest time at which it is known to have existed.
	CreatedAt time.Time `json:"created_at,omitzero"`
	WrittenAt time.Time `json:"written_at,omitzero"`
	// RetentionSeconds is how long it keeps a row, or 0 if for ever.
	RetentionSeconds int64 `json:"retention_seconds,omitempty"`
	Bytes            int64 `json:"bytes,omitempty"`
	// Files counts its data files, SmallFiles those under 8 MiB, and Partitions those that have any.
	Files      int64 `json:"files,omitempty"`
	SmallFiles int64 `json:"small_files,omitempty"`
	Partitions int64 `json:"partitions,omitempty"`

	// Writer is TOPOLOGY/SINK, if millrace has claimed it.
	Writer string `json:"writer,omitempty"`
	// Kept says why millrace will not delete it, although it has a Writer.
	Kept string `json:"kept,omitempty"`
	// ID tells it from a later one of its name. Fence changes with each start of its writer, and Mark with each write.
	ID    string `json:"id,omitempty"`
	Fence uint64 `json:"fence,omitempty,string"`
	Mark  string `json:"mark,omitempty"`
}

// Usage is what the catalog knows of a dataset's storage, of what writes it, and of who reads it.
type Usage struct {
	Dataset string  `json:"dataset"`
	Storage Storage `json:"storage"`
	// Address is what a log of reads calls it.
	Address string `json:"address"`
	// WatchedSince is when discovery first listed it, or zero if that never has.
	WatchedSince time.Time `json:"watched_since,omitzero"`
	// Writers are the jobs that feed it.
	Writers []Job `json:"writers"`
	// Reads has the jobs that read it, and then the last read of each other reader, the latest first.
	Reads []LastRead `json:"reads"`
	// SeenSince is the time from which any read would be among those. Unseen says why earlier ones
	// would not, and Remedy how to change that; both are empty once it is 60 days back.
	SeenSince time.Time `json:"seen_since"`
	Unseen    string    `json:"unseen,omitempty"`
	Remedy    string    `json:"remedy,omitempty"`
	// Exempt says that it has the tag Keep.
	Exempt bool `json:"exempt,omitempty"`
	// Retirement is the id of the one that it waits in, or 0.
	Retirement int64 `json:"retirement,omitempty"`
}

// The ways in which a read is seen.
const (
	SeenByLineage  = "lineage"
	SeenByEndpoint = "endpoint"
	SeenByLog      = "log"
	// SeenByCopy has the copy's destination for its reader.
	SeenByCopy = "copy"
)

// LastRead is one reader of a dataset. At is zero for a job, which reads for as long as the catalog knows it.
type LastRead struct {
	Reader string    `json:"reader"`
	By     string    `json:"by"`
	At     time.Time `json:"at,omitzero"`
}

// Coverage says that every read of what lies at or under Path, during some time, has been imported.
type Coverage struct {
	Path string    `json:"path"`
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// LogImport describes some logs of reads. All of it may be left out.
type LogImport struct {
	// Covers lists the paths of which the logs have every read, From one time To another. Without
	// it they show readers, and their silence means nothing.
	Covers   []string
	From, To time.Time
	// Root, such as hdfs://namenode:8020, goes before paths that name no server. The default is that of Covers.
	Root string
	// Zone is that of times that have none. The default is UTC.
	Zone string
	// Ignore lists readers that do not count, such as a backup's account.
	Ignore []string
	// SkipBad passes over lines that cannot be read, where otherwise nothing would be imported.
	SkipBad bool
}

// LogFile is an S3 server access log, an HDFS audit log, or CSV or JSON Lines of time, path and reader. It may be gzipped.
type LogFile struct {
	Name    string
	Content io.Reader
}

// Imported counts what some logs held.
type Imported struct {
	Files   int   `json:"files"`
	Records int64 `json:"records"`
	// Reads are those of known Datasets, and Unmatched those of other paths. Ignored are writes,
	// listings, failures, millrace's own upkeep and the readers that were to be ignored.
	Reads     int64 `json:"reads"`
	Datasets  int   `json:"datasets"`
	Unmatched int64 `json:"unmatched"`
	Ignored   int64 `json:"ignored"`
	Bad       int64 `json:"bad"`
	// First and Last are the times of the earliest and the latest record.
	First    time.Time  `json:"first,omitzero"`
	Last     time.Time  `json:"last,omitzero"`
	Covered  []Coverage `json:"covered"`
	Warnings []string   `json:"warnings,omitempty"`
}

// Sight is all that makes a dataset's readers seen.
type Sight struct {
	Logs []Coverage `json:"logs"`
	// EndpointOnly lists the warehouses that, by an admin's word, only topologies and the Iceberg endpoint's users read.
	EndpointOnly []string `json:"endpoint_only"`
}

// Usage returns a dataset's.
func (c Catalog) Usage(ctx context.Context, dataset string) (Usage, error) {
	return get[Usage](ctx, c, route("datasets", dataset, "usage"))
}

// Sight returns the catalog's.
func (c Catalog) Sight(ctx context.Context) (Sight, error) { return get[Sight](ctx, c, route("reads")) }

// SetEndpointOnly gives, or takes back, the word that no one reads a warehouse's files but through the catalog.
func (c Catalog) SetEndpointOnly(ctx context.Context, connection string, only bool) error {
	path := route("reads", "endpoint-only", connection)
	if !only {
		return c.remove(ctx, path)
	}
	return c.client.call(ctx, request{method: http.MethodPut, path: path}, nil)
}

// ForgetCoverage takes back what imports have said that they cover of a path. The reads stay.
func (c Catalog) ForgetCoverage(ctx context.Context, path string) error {
	return c.remove(ctx, route("reads", "logs")+query("path", path))
}

func (l LogImport) query() string {
	values := url.Values{"covers": l.Covers, "ignore": l.Ignore, "root": {l.Root}, "zone": {l.Zone}, "skip_bad": {fmt.Sprint(l.SkipBad)}}
	for name, at := range map[string]time.Time{"from": l.From, "to": l.To} {
		if !at.IsZero() {
			values.Set(name, at.Format(time.RFC3339Nano))
		}
	}
	return "?" + values.Encode()
}

// ImportLogs streams files to the catalog, which takes all or none. It has no time limit but ctx's,
// and is not tried again, though that is harmless.
func (c Catalog) ImportLogs(ctx context.Context, about LogImport, files iter.Seq2[LogFile, error]) (imported Imported, _ error) {
	body, sink := io.Pipe()
	parts, written := multipart.NewWriter(sink), make(chan error, 1)
	go func() {
		err := writeParts(parts, files)
		_ = sink.CloseWithError(err)
		written <- err
	}()
	patient := *c.client
	patient.http.Timeout = 0
	err := patient.stream(ctx, request{method: http.MethodPost, path: route("reads", "logs") + about.query(), mediaType: parts.FormDataContentType()}, body, &imported)
	_ = body.Close()
	if unread := <-written; unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
		return imported, unread
	}
	return imported, err
}

func writeParts(parts *multipart.Writer, files iter.Seq2[LogFile, error]) error {
	for file, err := range files {
		var part io.Writer
		if err == nil {
			part, err = parts.CreateFormFile("log", file.Name)
		}
		if err == nil {
			_, err = io.Copy(part, file.Content)
		}
		if err != nil {
			return err
		}
	}
	return parts.Close()
}
