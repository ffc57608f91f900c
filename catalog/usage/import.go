package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/accesslog"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

const (
	maxCovers = 1000
	// maxReaders are told apart for each dataset in one import. Any more are otherReaders.
	maxReaders     = 100
	otherReaders   = "others"
	maxReaderBytes = 200
	// clockSkew is how far ahead of the catalog's clock a log may be.
	clockSkew = 24 * time.Hour
)

// importing is one import under way. Its memory grows with the datasets that were read, and not with the logs.
type importing struct {
	client.LogImport
	client.Imported
	now  time.Time
	zone *time.Location

	at       map[string][]int64
	families families
	covers   map[string]bool
	latest   map[int64]map[string]time.Time
	// inCover counts the records of a path that the logs are said to cover, and stray is one of the others.
	inCover int64
	stray   string
}

func refuse(format string, args ...any) error {
	return web.Problemf(http.StatusBadRequest, format, args...)
}

// Import reads logs to their end, and only then stores their readers and what they cover.
func (s *Service) Import(ctx context.Context, actor access.Actor, about client.LogImport, files iter.Seq2[client.LogFile, error]) (client.Imported, error) {
	in := &importing{LogImport: about, now: s.Now(), at: map[string][]int64{}, covers: map[string]bool{}, latest: map[int64]map[string]time.Time{}}
	if err := cmp.Or(actor.Needs(client.Admin, "import logs of reads"), in.checkOptions()); err != nil {
		return client.Imported{}, err
	}
	if err := cmp.Or(s.CatchUp(ctx), in.readAddresses(s.DB.Read(ctx))); err != nil {
		return client.Imported{}, err
	}
	for file, err := range files {
		if in.Files++; err == nil {
			err = in.read(file)
		}
		if err != nil {
			return client.Imported{}, refuse("nothing was imported: %s%v", strings.TrimPrefix(file.Name+": ", ": "), err)
		}
	}
	if err := in.checkCover(); err != nil {
		return client.Imported{}, err
	}
	// The readers go first, so that no span is ever covered without them.
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(in.latest)), batch) {
		if err := s.DB.Write(ctx, func(tx store.Session) error { return in.save(tx, ids) }); err != nil {
			return client.Imported{}, err
		}
	}
	in.Datasets = len(in.latest)
	return in.Imported, s.DB.Write(ctx, func(tx store.Session) error {
		detail := fmt.Sprintf("%d reads of %d datasets among %d records", in.Reads, in.Datasets, in.Records)
		for _, span := range in.Covered {
			if err := cover(tx, span); err != nil {
				return err
			}
			detail += fmt.Sprintf("; covers %s from %s to %s", span.Path, span.From.Format(time.RFC3339), span.To.Format(time.RFC3339))
		}
		return actor.Did(tx, "import", "logs", "reads", "%s", detail)
	})
}

func (in *importing) checkOptions() (err error) {
	if in.zone, err = time.LoadLocation(in.Zone); err != nil {
		return refuse("%.80q is not a time zone; name one such as Europe/Berlin", in.Zone)
	}
	if in.To.After(in.now) && in.To.Sub(in.now) <= 2*clockSkew {
		in.To = in.now
	}
	switch given := len(in.Covers) > 0; {
	case given == in.From.IsZero() || given == in.To.IsZero():
		return refuse("give covers, from and to together: the paths of which the logs have every read, and the span of time")
	case given && (!in.From.Before(in.To) || in.To.After(in.now)):
		return refuse("from must be before to, and neither in the future")
	case len(in.Covers) > maxCovers:
		return refuse("an import covers at most %d paths; name a folder that holds them", maxCovers)
	case in.Root != "" && serverOf(in.Root) == "":
		return refuse("the root is a server, such as hdfs://namenode:8020")
	}
	in.Covered = []client.Coverage{}
	servers := map[string]bool{}
	for _, path := range in.Covers {
		if serverOf(path) == "" && !strings.HasPrefix(strings.TrimPrefix(path, "file:"), "/") {
			return refuse("%.200q is not a whole path; write it as s3://bucket/folder, hdfs://namenode:8020/folder or /folder", path)
		}
		if path = normalize(in.rooted(path)); !in.covers[path] {
			in.Covered = append(in.Covered, client.Coverage{Path: path, From: in.From.Truncate(time.Millisecond).UTC(), To: in.To.Truncate(time.Millisecond).UTC()})
		}
		in.covers[path], servers[serverOf(path)] = true, true
	}
	if in.Root == "" && len(servers) == 1 {
		in.Root = serverOf(in.Covered[0].Path)
	}
	return nil
}

func (in *importing) rooted(path string) string {
	if in.Root == "" || serverOf(path) != "" || strings.HasPrefix(path, "file:") {
		return path
	}
	return in.Root + "/" + path
}

func (in *importing) readAddresses(s store.Session) error {
	holdings, err := store.List(s, "SELECT h.dataset, h.address FROM holdings h JOIN datasets d ON d.id = h.dataset AND d.gone = 0", nil, func(h *holding) []any { return []any{&h.dataset, &h.address} })
	for _, h := range holdings {
		in.families.add(h.address)
		in.at[h.address] = append(in.at[h.address], h.dataset)
	}
	return err
}

func (in *importing) read(file client.LogFile) error {
	for record, err := range accesslog.Read(file.Content, in.zone, in.now.Add(clockSkew)) {
		switch isBad := errors.As(err, new(*accesslog.BadLine)); {
		case err == nil:
			in.take(record)
		case isBad && in.SkipBad:
			if in.Bad++; in.Bad == 1 {
				in.Warnings = append(in.Warnings, fmt.Sprintf("the first that was skipped is %s, %v", cmp.Or(file.Name, "the log"), err))
			}
		case isBad:
			return fmt.Errorf("%w; mend it, or have such lines skipped", err)
		default:
			return err
		}
	}
	return nil
}

func (in *importing) take(r accesslog.Record) {
	if in.Records++; in.First.IsZero() || r.At.Before(in.First) {
		in.First = r.At
	}
	if r.At.After(in.Last) {
		in.Last = r.At
	}
	path, isCovered := normalize(in.rooted(r.Path)), false
	for address := range upward(path) {
		isCovered = isCovered || in.covers[address]
	}
	if isCovered {
		in.inCover++
	} else {
		in.stray = path
	}
	// A table's description is read by whatever lists tables, discovery included. Its rows cannot be had without other files.
	if !r.IsRead || strings.HasSuffix(path, ".metadata.json") || slices.Contains(in.Ignore, r.Reader) {
		in.Ignored++
		return
	}
	ids := in.datasetsAt(path)
	if len(ids) == 0 && strings.Contains(path, "+") {
		// That is one way to encode a space.
		ids = in.datasetsAt(strings.ReplaceAll(path, "+", " "))
	}
	if len(ids) == 0 {
		in.Unmatched++
		return
	}
	in.Reads++
	for _, id := range ids {
		in.noteRead(id, strings.ToValidUTF8(r.Reader[:min(len(r.Reader), maxReaderBytes)], ""), r.At)
	}
}

// datasetsAt returns those of the nearest folder that holds a file, or the families that a Redis key could be of.
func (in *importing) datasetsAt(path string) (ids []int64) {
	for address := range upward(path) {
		if ids := in.at[address]; ids != nil {
			return ids
		}
	}
	for _, address := range in.families.of(path) {
		ids = append(ids, in.at[address]...)
	}
	return ids
}

func (in *importing) noteRead(id int64, reader string, at time.Time) {
	if in.latest[id] == nil {
		in.latest[id] = map[string]time.Time{}
	}
	readers := in.latest[id]
	if _, known := readers[reader]; !known && len(readers) >= maxReaders {
		reader = otherReaders
	}
	if at.After(readers[reader]) {
		// A copy lets go of the line.
		readers[strings.Clone(reader)] = at
	}
}

// checkCover refuses a claim that the logs themselves belie, since it would make tables look idle.
func (in *importing) checkCover() error {
	if len(in.Covered) == 0 {
		in.Warnings = append(in.Warnings, "it does not say what it covers, so it shows readers, and can show no table to be idle")
		return nil
	}
	const day = 24 * time.Hour
	switch {
	case in.Records == 0 && in.Bad > 0:
		return refuse("nothing was imported: no line could be read; %s", in.Warnings[0])
	case in.Records == 0:
		in.Warnings = append(in.Warnings, "the logs are empty, which is taken to mean that nothing was read")
	case in.inCover == 0:
		return refuse("nothing was imported: no record is of a path that the logs are said to cover; one is of %.300s", in.stray)
	case in.Last.Before(in.From) || in.First.After(in.To):
		return refuse("nothing was imported: the records are from %s to %s, outside the span that the logs are said to cover", in.First.Format(time.RFC3339), in.Last.Format(time.RFC3339))
	case in.First.Sub(in.From) > day || in.To.Sub(in.Last) > day:
		in.Warnings = append(in.Warnings, fmt.Sprintf("the records are only from %s to %s, and the rest of the span is taken to be without reads; if files are missing, import them too",
			in.First.Format(time.DateOnly), in.Last.Format(time.DateOnly)))
	}
	return nil
}

func (in *importing) save(tx store.Session, ids []int64) error {
	type row struct {
		dataset int64
		reader  string
		at      time.Time
	}
	rows, err := among(tx, "SELECT dataset, reader, last_at FROM logged_reads", "dataset", only(ids), func(r *row) []any { return []any{&r.dataset, &r.reader, store.Time(&r.at)} })
	for _, stored := range rows {
		if !in.latest[stored.dataset][stored.reader].After(stored.at) {
			delete(in.latest[stored.dataset], stored.reader)
		}
	}
	rows = nil
	for _, id := range ids {
		for reader, at := range in.latest[id] {
			rows = append(rows, row{id, reader, at})
		}
	}
	for some := range slices.Chunk(rows, batch) {
		err = cmp.Or(err, replaceAll(tx, "logged_reads", some, func(r row) store.Args { return store.Args{r.dataset, r.reader, store.Millis(r.at)} }))
	}
	return err
}
