package iceberg

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"millrace/internal/killpoint"
	"millrace/internal/row"
)

// transfers is how many files are sent at once.
const transfers = 4

// contents is what the source's manifest lists and manifests name. Those files never change.
type contents struct {
	manifests map[string][]string
	files     map[string][]*cargo
	// known has one cargo for each location, however many manifests name it.
	known map[string]*cargo
}

// cargo is a data or delete file of the source. positions says that it names data files, and so must be written anew.
type cargo struct {
	location  string
	size      int64
	positions bool
}

func (c cargo) FilePath() string     { return c.location }
func (c cargo) FileSizeBytes() int64 { return c.size }

// survey reads what a snapshot names, unless that is known.
func (c *Copier) survey(ctx context.Context, snapshot *table.Snapshot) error {
	if c.contents.known == nil {
		c.contents = contents{map[string][]string{}, map[string][]*cargo{}, map[string]*cargo{}}
	}
	if _, known := c.contents.manifests[snapshot.ManifestList]; known {
		return nil
	}
	if snapshot.ManifestList == "" {
		return setupError("commit to the table once with a later engine, and copy with --no-history", "snapshot %d has no manifest list", snapshot.SnapshotID)
	}
	files := c.source.catalog.storage.during(ctx)
	listed, err := snapshot.Manifests(files)
	if err != nil {
		return err
	}
	var manifests []string
	for _, manifest := range listed {
		manifests = append(manifests, manifest.FilePath())
		if _, known := c.contents.files[manifest.FilePath()]; known {
			continue
		}
		var live []*cargo
		for entry, err := range manifest.Entries(files, true) {
			if err != nil {
				return err
			}
			file := entry.DataFile()
			found := &cargo{file.FilePath(), file.FileSizeBytes(), file.ContentType() == ice.EntryContentPosDeletes}
			if found.positions && file.FileFormat() != ice.ParquetFile {
				return setupError("compact the table with the engine that wrote it, and copy with --no-history", "the position deletes in %s are not Parquet", found.location)
			}
			if c.contents.known[found.location] == nil {
				c.contents.known[found.location] = found
			}
			live = append(live, c.contents.known[found.location])
		}
		c.contents.files[manifest.FilePath()] = live
	}
	c.contents.manifests[snapshot.ManifestList] = manifests
	return nil
}

// only returns the contents of some snapshots.
func (all contents) only(snapshots []*table.Snapshot) contents {
	some := contents{map[string][]string{}, map[string][]*cargo{}, map[string]*cargo{}}
	for _, snapshot := range snapshots {
		some.manifests[snapshot.ManifestList] = all.manifests[snapshot.ManifestList]
		for _, manifest := range all.manifests[snapshot.ManifestList] {
			some.files[manifest] = all.files[manifest]
		}
	}
	for _, files := range some.files {
		for _, file := range files {
			some.known[file.location] = file
		}
	}
	return some
}

// count forgets all other snapshots, and sets the totals.
func (c *Copier) count(snapshots []*table.Snapshot) {
	c.contents = c.contents.only(snapshots)
	var total CopyProgress
	for _, file := range c.contents.known {
		if total.Files, total.Bytes = total.Files+1, total.Bytes+file.size; c.has(file) {
			total.FilesDone, total.BytesDone = total.FilesDone+1, total.BytesDone+file.size
		}
	}
	c.note(func(p *CopyProgress) {
		p.Files, p.FilesDone, p.Bytes, p.BytesDone = total.Files, total.FilesDone, total.Bytes, total.BytesDone
	})
}

func (c *Copier) note(change func(*CopyProgress)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.progress)
}

var (
	unsafeInName = regexp.MustCompile(`[^\w.=-]`)
	uuidInName   = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// relocate returns the location of a file's copy, in one of the two folders. A file from anywhere
// but the same folder of the source gains a digest of where it was, since names may repeat there.
// A manifest's UUID is enough, and some catalogs' buckets take only its usual name.
func (c *Copier) relocate(location, folder string) string {
	plain, _ := plainLocation(location)
	name := unsafeInName.ReplaceAllString(path.Base(plain), "_")
	if plain != c.home+"/"+folder+"/"+name && (folder == dataFolder || !uuidInName.MatchString(name)) {
		digest := sha256.Sum256([]byte(plain))
		name = fmt.Sprintf("%x-%s", digest[:6], name[max(len(name)-200, 0):])
	}
	return c.folder + "/" + folder + "/" + name
}

func (c *Copier) sizeOf(location string) (size int64, present bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size, present = c.present[location]
	return size, present
}

func (c *Copier) has(file *cargo) bool {
	size, present := c.sizeOf(c.relocate(file.location, dataFolder))
	return present && (file.positions || size == file.size)
}

// sendSnapshot sends a snapshot's files, then the manifests that name those, and then the list of these.
func (c *Copier) sendSnapshot(ctx context.Context, snapshot *table.Snapshot) error {
	manifests := c.contents.manifests[snapshot.ManifestList]
	if _, sent := c.sizeOf(c.relocate(snapshot.ManifestList, metadataFolder)); sent && c.progress.FilesDone == c.progress.Files && c.hasAll(manifests) {
		return nil
	}
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	begun := map[*cargo]bool{}
	for _, manifest := range manifests {
		for _, file := range c.contents.files[manifest] {
			if !begun[file] && sending.Err() == nil && !c.has(file) {
				begun[file] = true
				group.Go(func() error { return c.send(sending, file) })
			}
		}
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	for _, manifest := range manifests {
		if err := c.sendRecords(ctx, manifest, c.relocateEntry); err != nil {
			return err
		}
	}
	return c.sendRecords(ctx, snapshot.ManifestList, c.relocateManifest)
}

func (c *Copier) hasAll(manifests []string) bool {
	return !slices.ContainsFunc(manifests, func(manifest string) bool {
		_, present := c.sizeOf(c.relocate(manifest, metadataFolder))
		return !present
	})
}

func (c *Copier) send(ctx context.Context, file *cargo) (err error) {
	var read int64
	advance := func(n int64) {
		read += n
		c.note(func(p *CopyProgress) { p.BytesDone, p.SentBytes = p.BytesDone+n, p.SentBytes+n })
	}
	if file.positions {
		if err = c.sendPositions(ctx, file); err == nil {
			advance(file.size)
		}
	} else {
		err = c.sendWhole(ctx, file, advance)
	}
	if err != nil {
		c.note(func(p *CopyProgress) { p.BytesDone -= read })
		return err
	}
	c.note(func(p *CopyProgress) { p.FilesDone, p.SentFiles = p.FilesDone+1, p.SentFiles+1 })
	killpoint.Reach("after-copied-file")
	return nil
}

func (c *Copier) sendWhole(ctx context.Context, file *cargo, advance func(int64)) error {
	opened, err := c.source.catalog.storage.openRanged(ctx, file)
	if err != nil {
		return err
	}
	// The failure to read is told apart here, since an upload would pass it on as its own.
	var failure error
	content := io.NewSectionReader(readerAt(func(p []byte, offset int64) (int, error) {
		n, err := opened.ReadAt(p, offset)
		if advance(int64(n)); n < len(p) {
			if failure = err; errors.Is(err, io.EOF) {
				failure = setupError("restore the file, or expire its snapshots", "%s is shorter than the %d bytes that its manifest says", file.location, file.size)
			}
			return n, failure
		}
		return n, nil
	}), 0, file.size)
	piece := int(min(file.size+1, 4*rangeBytes, max(int64(c.limiter.Burst()), 32<<10)))
	err = c.put(ctx, c.relocate(file.location, dataFolder), bufio.NewReaderSize(content, piece), file.size)
	if _ = opened.Close(); failure != nil {
		return failure
	}
	return err
}

// sendPositions writes a position delete file anew, with the locations of the data files' copies, in order of those.
func (c *Copier) sendPositions(ctx context.Context, file *cargo) error {
	positions := map[string][]int64{}
	var last, target string
	err := c.source.catalog.storage.readParquet(ctx, file, ice.PositionalDeleteSchema.Fields(), func(_ uint32, packed []byte) error {
		location, rest := row.Next(packed)
		position, _ := row.Next(rest)
		if location == nil || position == nil {
			return fmt.Errorf("%s has a delete without a file or a position", file.location)
		}
		if string(location) != last {
			last, target = string(location), c.relocate(string(location), dataFolder)
		}
		positions[target] = append(positions[target], row.Int64(position))
		return nil
	})
	if err != nil {
		return err
	}
	var content bytes.Buffer
	out := &output{buffer: bufio.NewWriter(&content)}
	writer, err := newParquetWriter(out, ice.PositionalDeleteSchema, parquetOptions{groupLimit: 64 << 20})
	if err != nil {
		return err
	}
	for _, target := range slices.Sorted(maps.Keys(positions)) {
		packed := row.AppendBytes(nil, []byte(target))
		for _, position := range slices.Sorted(slices.Values(positions[target])) {
			if err := writer.write(row.AppendInt(packed, position)); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(writer.flush(), writer.writer.Close(), out.buffer.Flush()); err != nil {
		return err
	}
	return c.put(ctx, c.relocate(file.location, dataFolder), &content, int64(content.Len()))
}

// put stores a file in the copy's folder.
func (c *Copier) put(ctx context.Context, location string, content io.Reader, size int64) error {
	if err := c.to.storage.put(ctx, location, content, size); err != nil {
		return c.atDestination(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.present[location] = size
	return nil
}

// tidy removes the files of the copy that it no longer needs.
func (c *Copier) tidy(ctx context.Context, before *version) error {
	needed := map[string]bool{}
	for list := range c.contents.manifests {
		needed[c.relocate(list, metadataFolder)] = true
	}
	for manifest := range c.contents.files {
		needed[c.relocate(manifest, metadataFolder)] = true
	}
	for location := range c.contents.known {
		needed[c.relocate(location, dataFolder)] = true
	}
	var spent []string
	for location := range c.present {
		// A metadata file may be one that a catalog is about to point at.
		folder := path.Dir(strings.TrimPrefix(location, c.folder+"/"))
		if (folder == dataFolder || folder == metadataFolder) && !needed[location] && !strings.HasSuffix(location, ".json") {
			spent = append(spent, location)
		}
	}
	if before != nil {
		logged := slices.Collect(c.published.metadata.PreviousFiles())
		for earlier := range before.metadata.PreviousFiles() {
			if strings.HasPrefix(earlier.MetadataFile, c.folder+"/") && !slices.Contains(logged, earlier) && earlier.MetadataFile != c.published.location {
				spent = append(spent, earlier.MetadataFile)
			}
		}
	}
	for _, location := range spent {
		if err := c.to.storage.remove(ctx, location); err != nil {
			return err
		}
		delete(c.present, location)
	}
	return nil
}
