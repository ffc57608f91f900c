package iceberg

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// newStamp returns the part that the names of one change's files share. It has the shape of a
// UUID, as other engines expect of a metadata file, and holds the start of the table's UUID and
// the next sequence number: the sweeper tells from those which files can no longer be committed.
func newStamp(base table.Metadata) string { return stampAt(base, base.LastSequenceNumber()+1) }

// neverOvertaken is the highest sequence number that a stamp can hold.
const neverOvertaken = 1<<48 - 1

func stampAt(base table.Metadata, sequence int64) string {
	return fmt.Sprintf("%.8s-%04x-%04x-%04x-%012x", base.TableUUID(), rand.N(1<<16), rand.N(1<<16), rand.N(1<<16), sequence)
}

var stampedName = regexp.MustCompile(`^(?:\d+-|snap-\d+-1-)?([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-([0-9a-f]{12})(?:-\d+\.parquet|(?:-m?\d+)?\.avro|\.metadata\.json)$`)

// isOvertaken reports whether millrace wrote the named file for a commit to this table whose turn has passed.
func isOvertaken(name string, metadata table.Metadata) bool {
	match := stampedName.FindStringSubmatch(name)
	if match == nil || !strings.HasPrefix(metadata.TableUUID().String(), match[1]) {
		return false
	}
	sequence, err := strconv.ParseInt(match[2], 16, 64)
	return err == nil && sequence <= metadata.LastSequenceNumber()
}
