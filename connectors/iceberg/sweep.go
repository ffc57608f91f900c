package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// sweeper removes the files that no snapshot needs: those that commits let go of, and strays.
//
// A stray is a file that millrace stamped with a sequence number which the table has since used,
// and that is not in the table. Only a merge commits under a later number than its stamp. This
// process never sweeps during one, and any other has by then fenced it.
type sweeper struct {
	storage *storage

	mu      sync.Mutex
	pending leavings
	// last is the location of the version that this process committed last.
	last string
	// strayFrom, unless 0, is a sequence number whose use ends the doubt about some files.
	strayFrom int64

	// known remembers what readHoldings gave, since snapshots never change. It is the keeper's.
	known map[holdings][]string
	// live remembers the files of the manifests that were last read whole. The oldest snapshot
	// changes with every commit, and most of its manifests do not.
	live map[string][]string
}

// leavings is what some commits in a row may have left behind.
type leavings struct {
	before, after *version
	// written has their files, since one may have entered the table and left it in between.
	written []string
	strays  bool
}

// holdings names the files of a snapshot: all, or only those its parent lacks.
type holdings struct {
	snapshot int64
	all      bool
}

// note follows a commit.
func (w *sweeper) note(base, next *version, outputs []*output) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last != base.location {
		// A process may have died, or another engine have expired snapshots and left their files.
		w.strayFrom = max(w.strayFrom, base.metadata.LastSequenceNumber()+1)
	}
	// A table that was renamed away still needs its files.
	if first := w.pending.before; first == nil || first.metadata.TableUUID() != base.metadata.TableUUID() {
		w.pending = leavings{before: base}
	}
	w.last, w.pending.after, w.pending.written = next.location, next, append(w.pending.written, next.location)
	for _, out := range outputs {
		w.pending.written = append(w.pending.written, out.location)
	}
}

// suspectStrays says that files may be left over from a commit on base.
func (w *sweeper) suspectStrays(base *version) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.strayFrom = max(w.strayFrom, base.metadata.LastSequenceNumber()+1)
}

func (w *sweeper) take() (left leavings) {
	w.mu.Lock()
	defer w.mu.Unlock()
	left, w.pending = w.pending, leavings{}
	if left.after != nil && w.strayFrom != 0 && w.strayFrom <= left.after.metadata.LastSequenceNumber() {
		left.strays, w.strayFrom = true, 0
	}
	return left
}

func (w *sweeper) sweep(ctx context.Context, left leavings) (err error) {
	after := left.after
	if after == nil || !after.metadata.Properties().GetBool("gc.enabled", true) {
		return nil
	}
	defer func() {
		if err != nil {
			w.suspectStrays(after)
		}
	}()
	known := map[holdings][]string{}
	needed, err := w.reach(ctx, after, known)
	if err != nil {
		return err
	}
	candidates, err := w.reach(ctx, left.before, map[holdings][]string{})
	w.known = known
	if errors.Is(err, fs.ErrNotExist) {
		// Another engine has been removing the same files.
		w.suspectStrays(after)
	} else if err != nil {
		return err
	}
	if left.strays {
		strays, err := w.listOvertaken(ctx, after.metadata)
		if err != nil {
			return err
		}
		candidates = append(candidates, strays...)
	}
	return w.removeUnneeded(ctx, after, append(candidates, left.written...), needed)
}

func (w *sweeper) removeUnneeded(ctx context.Context, v *version, candidates, needed []string) error {
	// By name, since a location has several spellings and doubt must keep a file.
	spared := make(map[string]bool, len(needed))
	for _, location := range needed {
		spared[path.Base(location)] = true
	}
	folder, _ := plainLocation(v.metadata.Location())
	for _, location := range candidates {
		if spared[path.Base(location)] {
			continue
		}
		// Files that someone added from elsewhere are not ours to remove.
		if file, ok := plainLocation(location); ok && strings.HasPrefix(file, folder+"/") {
			if err := w.storage.remove(ctx, file); err != nil {
				return err
			}
			spared[path.Base(location)] = true
		}
	}
	return nil
}

// reach returns the location of every file that a version needs, and notes in seen what it learns.
func (w *sweeper) reach(ctx context.Context, v *version, seen map[holdings][]string) ([]string, error) {
	locations := []string{v.location}
	for earlier := range v.metadata.PreviousFiles() {
		locations = append(locations, earlier.MetadataFile)
	}
	for statistics := range v.metadata.Statistics() {
		locations = append(locations, statistics.StatisticsPath)
	}
	for statistics := range v.metadata.PartitionStatistics() {
		locations = append(locations, statistics.StatisticsPath)
	}
	snapshots := v.metadata.Snapshots()
	present := make(map[int64]bool, len(snapshots))
	for _, snapshot := range snapshots {
		present[snapshot.SnapshotID] = true
	}
	if w.known == nil {
		w.known = map[holdings][]string{}
	}
	for _, snapshot := range snapshots {
		which := holdings{snapshot.SnapshotID, snapshot.ParentSnapshotID == nil || !present[*snapshot.ParentSnapshotID]}
		files, ok := w.known[which]
		if !ok {
			var err error
			if files, err = w.readHoldings(ctx, snapshot, which.all); err != nil {
				return nil, err
			}
		}
		w.known[which], seen[which] = files, files
		locations = append(locations, files...)
	}
	return locations, nil
}

func (w *sweeper) readHoldings(ctx context.Context, snapshot table.Snapshot, all bool) ([]string, error) {
	manifests, err := snapshot.Manifests(w.storage.during(ctx))
	if err != nil {
		return nil, err
	}
	locations, live := []string{snapshot.ManifestList}, map[string][]string{}
	for _, manifest := range manifests {
		locations = append(locations, manifest.FilePath())
		if !all && (manifest.SnapshotID() != snapshot.SnapshotID || !manifest.HasAddedFiles()) {
			continue
		}
		files, ok := w.live[manifest.FilePath()]
		if !ok || !all {
			if files, err = w.readLocations(ctx, manifest, all); err != nil {
				return nil, err
			}
		}
		locations, live[manifest.FilePath()] = append(locations, files...), files
	}
	if all {
		w.live = live
	}
	return locations, nil
}

func (w *sweeper) readLocations(ctx context.Context, manifest ice.ManifestFile, all bool) (locations []string, _ error) {
	for entry, err := range manifest.Entries(w.storage.during(ctx), true) {
		if err != nil {
			return nil, err
		}
		if all || entry.Status() == ice.EntryStatusADDED {
			locations = append(locations, entry.DataFile().FilePath())
		}
	}
	return locations, nil
}

// listOvertaken returns millrace's files in the table's folders that can no longer be committed.
func (w *sweeper) listOvertaken(ctx context.Context, metadata table.Metadata) ([]string, error) {
	var locations []string
	for _, folder := range []string{dataFolder, metadataFolder} {
		names, err := w.storage.list(ctx, locationIn(metadata, folder, ""))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if isOvertaken(name, metadata) {
				locations = append(locations, locationIn(metadata, folder, name))
			}
		}
	}
	return locations, nil
}
