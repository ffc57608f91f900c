package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// publishUpdates is publish for a catalog on a server, which takes no metadata file, only what is to change.
func (c *Copier) publishUpdates(ctx context.Context, there *version, wanted table.Metadata) (_ *version, err error) {
	if there == nil {
		if there, err = c.createBlank(ctx, wanted); err != nil {
			return nil, err
		}
	}
	// The library writes to updates as it applies them, so the trial has its own.
	tried, err := table.UpdateTableMetadata(there.metadata, updatesTo(wanted, there.metadata), there.location)
	if err != nil {
		return nil, unfitForServer(err.Error())
	}
	if err := checkNumbers(tried, wanted); err != nil {
		return nil, err
	}
	published, err := c.to.amend(ctx, there, updatesTo(wanted, there.metadata))
	if err != nil {
		return nil, err
	}
	return published, checkNumbers(published.metadata, wanted)
}

// checkNumbers fails unless files mean the same in both.
func checkNumbers(got, wanted table.Metadata) error {
	if got.CurrentSchema().ID != wanted.CurrentSchema().ID || !got.CurrentSchema().Equals(wanted.CurrentSchema()) {
		return unfitForServer(fmt.Sprintf("schema %d differs", wanted.CurrentSchema().ID))
	}
	for _, spec := range wanted.PartitionSpecs() {
		if has := got.PartitionSpecByID(spec.ID()); has == nil || !has.Equals(spec) {
			return unfitForServer(fmt.Sprintf("partitioning %d differs", spec.ID()))
		}
	}
	return nil
}

func updatesTo(wanted, base table.Metadata) (updates []table.Update) {
	if wanted.Version() > base.Version() {
		updates = append(updates, table.NewUpgradeFormatVersionUpdate(wanted.Version()))
	}
	updates = slices.Concat(updates, shapeUpdates(wanted, base), snapshotUpdates(wanted, base))
	var retired []int
	for _, spec := range base.PartitionSpecs() {
		if wanted.PartitionSpecByID(spec.ID()) == nil {
			retired = append(retired, spec.ID())
		}
	}
	if retired != nil {
		updates = append(updates, table.NewRemoveSpecUpdate(retired))
	}
	// What the base alone has may be the server's own.
	return append(updates, table.NewSetPropertiesUpdate(maps.Clone(wanted.Properties())))
}

// shapeUpdates adds each partitioning and order under the latest schema that has its columns.
func shapeUpdates(wanted, base table.Metadata) (updates []table.Update) {
	schemas := slices.SortedFunc(slices.Values(wanted.Schemas()), func(a, b *ice.Schema) int { return cmp.Compare(a.ID, b.ID) })
	for _, schema := range schemas {
		if !slices.ContainsFunc(base.Schemas(), func(has *ice.Schema) bool { return has.ID == schema.ID }) {
			updates = append(updates, table.NewAddSchemaUpdate(ice.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, schema.Fields()...)))
		}
	}
	current := base.CurrentSchema().ID
	use := func(id int) {
		if id != current {
			updates, current = append(updates, table.NewSetCurrentSchemaUpdate(id)), id
		}
	}
	useOneWith := func(columns []int) {
		for _, schema := range slices.Backward(schemas) {
			if !slices.ContainsFunc(columns, func(id int) bool { _, has := schema.FindFieldByID(id); return !has }) {
				use(schema.ID)
				return
			}
		}
	}
	for _, spec := range slices.SortedFunc(slices.Values(wanted.PartitionSpecs()), func(a, b ice.PartitionSpec) int { return cmp.Compare(a.ID(), b.ID()) }) {
		if base.PartitionSpecByID(spec.ID()) == nil {
			var columns []int
			for _, field := range fieldsOf(spec) {
				columns = append(columns, field.SourceID())
			}
			useOneWith(columns)
			updates = append(updates, table.NewAddPartitionSpecUpdate(&spec, false))
		}
	}
	for _, order := range wanted.SortOrders() {
		if !slices.ContainsFunc(base.SortOrders(), func(has table.SortOrder) bool { return has.OrderID() == order.OrderID() }) {
			var columns []int
			for _, field := range order.Fields() {
				columns = append(columns, field.SourceID())
			}
			useOneWith(columns)
			updates = append(updates, table.NewAddSortOrderUpdate(&order))
		}
	}
	if use(wanted.CurrentSchema().ID); wanted.DefaultPartitionSpec() != base.DefaultPartitionSpec() {
		updates = append(updates, table.NewSetDefaultSpecUpdate(wanted.DefaultPartitionSpec()))
	}
	if wanted.DefaultSortOrder() != base.DefaultSortOrder() {
		updates = append(updates, table.NewSetDefaultSortOrderUpdate(wanted.DefaultSortOrder()))
	}
	return updates
}

func snapshotUpdates(wanted, base table.Metadata) (updates []table.Update) {
	has, now := map[int64]bool{}, max(time.Now().UnixMilli(), base.LastUpdatedMillis())
	var expired []int64
	for _, snapshot := range base.Snapshots() {
		if has[snapshot.SnapshotID] = true; wanted.SnapshotByID(snapshot.SnapshotID) == nil {
			expired = append(expired, snapshot.SnapshotID)
		}
	}
	for _, snapshot := range slices.SortedStableFunc(slices.Values(wanted.Snapshots()), func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) }) {
		// A server takes no snapshot from before its table's last, by number or by time.
		if !has[snapshot.SnapshotID] && (snapshot.SequenceNumber > base.LastSequenceNumber() || snapshot.SequenceNumber == 0) {
			snapshot.TimestampMs, has[snapshot.SnapshotID] = now, true
			updates = append(updates, table.NewAddSnapshotUpdate(&snapshot))
		}
	}
	refs, old := maps.Collect(wanted.Refs()), maps.Collect(base.Refs())
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if _, kept := refs[name]; !kept {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if ref := refs[name]; old[name].SnapshotID != ref.SnapshotID && (has[ref.SnapshotID] || name == table.MainBranch) {
			updates = append(updates, table.NewSetSnapshotRefUpdate(name, ref.SnapshotID, ref.SnapshotRefType, orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep)))
		}
	}
	if expired != nil {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(expired, false))
	}
	return updates
}

func orZero[T any](value *T) T { return *cmp.Or(value, new(T)) }
