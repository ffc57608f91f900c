package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// ErrOutdated says that another engine's commit was not made, and may be if it is planned again.
var ErrOutdated = errors.New("the table has changed since it was loaded")

// guestCommit is the body of a commit in Iceberg's REST protocol.
type guestCommit struct {
	Requirements table.Requirements `json:"requirements"`
	Updates      table.Updates      `json:"updates"`
}

const commitDirectly = "make that change through the connection's own catalog"

// guardedProperties start the names of those that say whose a table is, and where this process would store its metadata.
var guardedProperties = []string{"millrace.", table.WriteMetadataPathKey, "s3.", "client.", "gcs.", "adls."}

// CommitFor makes another engine's commit to a table that no sink writes, and returns the table as CurrentMetadata does.
// After an error that is neither ErrOutdated nor a *connectors.SetupError, it may have been made.
func (c Connection) CommitFor(ctx context.Context, name TableName, request []byte) (location string, metadata []byte, _ error) {
	var asked guestCommit
	if err := json.Unmarshal(request, &asked); err != nil {
		return "", nil, setupError(commitDirectly, "the commit cannot be read: %.300s", err.Error())
	}
	source, err := c.OpenSource(ctx, name)
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = source.Close() }() // The commit stands either way.
	made, err := asked.makeIn(ctx, source)
	if err != nil {
		return "", nil, err
	}
	metadata, err = json.Marshal(made.metadata)
	return made.location, metadata, err
}

func (g guestCommit) makeIn(ctx context.Context, s *Source) (*version, error) {
	base, err := s.latest(ctx)
	if err != nil {
		return nil, err
	}
	next, err := g.vet(base)
	if err != nil || len(g.Updates) == 0 {
		return base, err
	}
	made, err := s.catalog.amend(ctx, base, g.Updates)
	if err == nil {
		return made, nil
	}
	// Even a conflict may be with this very commit, and an engine that is told of one would append its rows again.
	now, unread := s.latest(ctx)
	switch {
	case unread != nil:
		return nil, errors.New(s.catalog.classify(err).Error())
	case slices.ContainsFunc(snapshotsAdded(base.metadata, next), func(added table.Snapshot) bool { return now.metadata.SnapshotByID(added.SnapshotID) != nil }):
		return now, nil
	case errors.Is(err, errConflict):
		return nil, ErrOutdated
	}
	return nil, s.catalog.classify(err)
}

// vet returns what the commit makes of a version.
func (g guestCommit) vet(base *version) (table.Metadata, error) {
	was := base.metadata
	if _, isClaimed := was.Properties()[checkpointKey]; isClaimed {
		return nil, setupError("change that sink's topology or, if it is gone, unset the property "+checkpointKey+" through the connection's own catalog", "the table is read-only for other engines, since a sink of millrace has claimed it")
	}
	if err := checkUnsealed(base); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrOutdated, err.Error())
	}
	for _, requirement := range g.Requirements {
		if err := requirement.Validate(was); err != nil {
			return nil, fmt.Errorf("%w: %s", ErrOutdated, err.Error())
		}
	}
	next, err := table.UpdateTableMetadata(was, g.Updates, base.location)
	if err != nil {
		return nil, setupError("load the table again, or "+commitDirectly, "the commit does not fit the table: %.300s", err.Error())
	}
	if next.TableUUID() != was.TableUUID() || next.Location() != was.Location() || next.Version() > 2 {
		return nil, setupError(commitDirectly, "the commit changes the table's UUID or location, or takes it past format 2")
	}
	if name := cmp.Or(guardedChange(was.Properties(), next.Properties()), guardedChange(next.Properties(), was.Properties())); name != "" {
		return nil, setupError(commitDirectly, "the commit changes the property %.100s", name)
	}
	// A list from elsewhere would have topologies read, with this connection's keys, what its grants do not cover.
	folder, _ := plainLocation(was.Location())
	for _, snapshot := range snapshotsAdded(was, next) {
		if list, isPlain := plainLocation(snapshot.ManifestList); !isPlain || !strings.HasPrefix(list, folder+"/") || strings.Contains(list, "/../") {
			return nil, setupError(commitDirectly, "the manifest list %.300s lies outside the table's folder", snapshot.ManifestList)
		}
	}
	return next, nil
}

// guardedChange names a guarded property of one side that the other lacks, or has otherwise.
func guardedChange(one, other ice.Properties) string {
	for name, value := range one {
		if same, has := other[name]; (!has || same != value) && slices.ContainsFunc(guardedProperties, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return name
		}
	}
	return ""
}

func snapshotsAdded(before, after table.Metadata) []table.Snapshot {
	had := map[int64]bool{}
	for _, snapshot := range before.Snapshots() {
		had[snapshot.SnapshotID] = true
	}
	return slices.DeleteFunc(slices.Clone(after.Snapshots()), func(s table.Snapshot) bool { return had[s.SnapshotID] })
}
