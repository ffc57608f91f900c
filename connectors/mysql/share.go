package mysql

import (
	"fmt"

	"millrace/connectors"
	"millrace/internal/row"
)

// shareCondition has the server leave other shards' rows out of a copy, if it can tell them. It also returns
// how many rows the server then reads for each that it sends.
func shareCondition(share *connectors.Share, columns []row.Column) (condition string, thinning int) {
	if share == nil || columns[share.Column].Type.Kind != row.Int {
		return "TRUE", 1
	}
	// The sum drops the zeros of ZEROFILL.
	return fmt.Sprintf("IFNULL(CRC32(%s + 0), 0) %% %d = %d", quoteName(columns[share.Column].Name), share.Count, share.Index), share.Count
}

// owned reports which of a change's images are this shard's.
func (p *projection) owned(change *images) (before, after bool) {
	before = change.before != nil && !p.drops(change.before)
	if change.before != nil && change.after != nil && p.deciding.Same(change.before, change.after) {
		return before, before
	}
	return before, change.after != nil && !p.drops(change.after)
}

// drops tells another shard's row in the log by one field, so that the others need not be decoded.
// A field that cannot be is let through, so that its row fails as any would.
func (p *projection) drops(image [][]byte) bool {
	var err error
	if p.field, err = p.deciding.Append(p.field[:0], image); err != nil {
		return false
	}
	field, _ := row.Next(p.field)
	return !p.owns(field)
}
