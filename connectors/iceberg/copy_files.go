package iceberg

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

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
