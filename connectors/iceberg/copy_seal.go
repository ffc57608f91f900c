package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// movedKey is the property that seals a table. It has the name of the copy that takes its place.
const movedKey = "millrace.moved-to"

// sealedError is the name of the copy that a table is sealed for.
type sealedError string

func (target sealedError) Error() string {
	return fmt.Sprintf("it is being moved to %s, or has been, and takes no more commits here. To finish that, run `millrace copy NAME %[1]s --switch`, "+
		"and restart a topology that is run from a file. To go on here, as after moving the name back, run it with --abandon", string(target))
}

// checkUnsealed stops a writer from committing what the copy would lack. A sink's changes wait in its outbox.
func checkUnsealed(v *version) error {
	if target, sealed := v.metadata.Properties()[movedKey]; sealed {
		return connectors.Retry(sealedError(target))
	}
	return nil
}

// placeOf spells where a table is, for a sink's fingerprint.
func placeOf(c *catalog) string { return fmt.Sprintf("%q %q", c.address, c.table) }

// FormerFingerprint implements connectors.Movable.
func (s *Sink) FormerFingerprint(ctx context.Context) (string, error) {
	current, err := s.load(ctx)
	if err != nil || current == nil || current.metadata.Properties()[formerKey] == "" {
		return "", s.classify(err)
	}
	return s.fingerprint(current.metadata.Properties()[formerKey]), nil
}

// SealedFor returns the name that the source is sealed for, or "".
func (c *Copier) SealedFor(ctx context.Context) (string, error) {
	here, err := c.loadSource(ctx)
	if err != nil {
		return "", err
	}
	return here.metadata.Properties()[movedKey], nil
}

// Behind reports whether the source has changed since the last Sync.
func (c *Copier) Behind(ctx context.Context) (bool, error) {
	here, err := c.loadSource(ctx)
	return err == nil && here.location != c.synced.location, err
}

// Seal stops millrace's sink from committing to the source, so that a Sync after it leaves nothing behind.
func (c *Copier) Seal(ctx context.Context, target string) error {
	c.note(func(p *CopyProgress) { p.Sealed = true })
	return c.source.amend(ctx, func(here *version) ([]table.Update, error) {
		switch sealedFor := here.metadata.Properties()[movedKey]; sealedFor {
		case target:
			return nil, nil
		case "":
		default:
			return nil, setupError("finish or abandon that move first", "table %s is being moved to %s, or has been", c.source.catalog.table, sealedFor)
		}
		// A snapshot too, since a catalog that compares only those would take a commit that is under way.
		updates, err := c.emptySnapshot(ctx, here)
		return append(updates, table.NewSetPropertiesUpdate(ice.Properties{movedKey: target})), err
	})
}

// Unseal lets a table's sink go on.
func (c Connection) Unseal(ctx context.Context, name TableName) error {
	source, err := c.OpenSource(ctx, name)
	if err != nil {
		return err
	}
	err = source.amend(ctx, func(here *version) ([]table.Update, error) {
		if _, sealed := here.metadata.Properties()[movedKey]; !sealed {
			return nil, nil
		}
		return []table.Update{table.NewRemovePropertiesUpdate([]string{movedKey})}, nil
	})
	return errors.Join(err, source.Close())
}

// amend commits what plan gives, again after each lost race, until it gives nothing. Sealing is all that a Source ever writes.
func (s *Source) amend(ctx context.Context, plan func(*version) ([]table.Update, error)) error {
	for ctx.Err() == nil {
		here, err := s.latest(ctx)
		if err != nil {
			return err
		}
		updates, err := plan(here)
		if err == nil && updates == nil {
			return nil
		}
		if err == nil {
			_, err = s.catalog.amend(ctx, here, updates)
		}
		if err != nil && !errors.Is(err, errConflict) {
			return s.catalog.classify(err)
		}
	}
	return ctx.Err()
}

// emptySnapshot follows the current one, if there is one, as a replace: that is known to leave the rows and the cursor as they were.
func (c *Copier) emptySnapshot(ctx context.Context, here *version) ([]table.Update, error) {
	metadata, files := here.metadata, c.source.catalog.storage
	parent := metadata.CurrentSnapshot()
	if parent == nil {
		return nil, nil
	}
	manifests, err := parent.Manifests(files.during(ctx))
	if err != nil {
		return nil, err
	}
	snapshot := &table.Snapshot{
		SnapshotID: 1 + rand.Int64N(math.MaxInt64), ParentSnapshotID: &parent.SnapshotID, SchemaID: new(metadata.CurrentSchema().ID),
		TimestampMs: max(time.Now().UnixMilli(), metadata.LastUpdatedMillis()), Summary: &table.Summary{Operation: table.OpReplace, Properties: ice.Properties{}},
	}
	if metadata.Version() > 1 {
		snapshot.SequenceNumber = metadata.LastSequenceNumber() + 1
	}
	if parent.Summary != nil {
		for name, value := range parent.Summary.Properties {
			if strings.HasPrefix(name, "total-") || name == throughKey {
				snapshot.Summary.Properties[name] = value
			}
		}
	}
	var list bytes.Buffer
	if err := ice.WriteManifestList(metadata.Version(), &list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, manifests); err != nil {
		return nil, err
	}
	// A purge knows it for millrace's, and the sink's sweeper cannot take it for a stray of the commit that it races.
	snapshot.ManifestList = locationIn(metadata, metadataFolder, fmt.Sprintf("snap-%d-1-%s.avro", snapshot.SnapshotID, stampAt(metadata, neverOvertaken)))
	main := metadata.Ref()
	return []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, orZero(main.MaxRefAgeMs), orZero(main.MaxSnapshotAgeMs), orZero(main.MinSnapshotsToKeep)),
	}, files.put(ctx, snapshot.ManifestList, &list, int64(list.Len()))
}
