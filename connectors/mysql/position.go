package mysql

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

const positionVersion = 1

// position is where a Read resumes. It rests only between transactions.
type position struct {
	Version int `json:"mysql"`
	// Server, Point and Created, the time at which Point's file was started, are a place in one
	// server's log. They are empty while only the GTIDs say where we are, as after a failover.
	Server string `json:"server,omitempty"`
	binlog.Point
	Created uint32 `json:"created,omitempty"`
	// GTIDs is the text of gtids, which is nil unless every transaction has had one.
	GTIDs   *string `json:"gtids,omitempty"`
	gtids   mysql.GTIDSet
	MariaDB bool `json:"mariadb,omitempty"`
	// Tables has a digest of each table's name, and of the foreign keys that can change it.
	Tables []string `json:"tables,omitempty"`
	// Copy has an entry for each of Tables until the copy is exact.
	Copy []tableCopy `json:"copy,omitempty"`
	// Again says that the copy follows an exact one, so the GTIDs are those of what was delivered.
	Again bool `json:"again,omitempty"`
}

// tableCopy says which of a table's rows are stored.
type tableCopy struct {
	Rows int64 `json:"rows,omitempty"`
	// Through is the key up to which they are. Without one, a table that is not Done starts again.
	Through cursor `json:"through,omitempty"`
	Done    bool   `json:"done,omitempty"`
	// Stale says that the consumer is yet to be told of a fresh copy.
	Stale bool `json:"stale,omitempty"`
	// AsOf is a point in the log whose every change the rows have.
	AsOf binlog.Point `json:"as_of,omitzero"`
	// Exact says that they have no later one until the log gives it.
	Exact bool `json:"exact,omitempty"`
	// Pinned says that the table is read in one transaction with the others so marked.
	Pinned bool `json:"pinned,omitempty"`
	// Kept says that the table is not being copied at all.
	Kept bool `json:"kept,omitempty"`
}

var kept = tableCopy{Done: true, Exact: true, Kept: true}

func (p *position) started() bool { return p.File != "" || p.gtids != nil }

func (p *position) exact() bool { return len(p.Copy) == 0 }

func (p *position) copying() bool {
	return slices.ContainsFunc(p.Copy, func(c tableCopy) bool { return !c.Done })
}

func (p *position) text() connectors.Position {
	p.Version, p.GTIDs = positionVersion, nil
	if p.gtids != nil {
		p.GTIDs = new(p.gtids.String())
		_, p.MariaDB = p.gtids.(*mysql.MariadbGTIDSet)
	}
	// Strings, numbers and lists of them always encode.
	text, _ := json.Marshal(p)
	return connectors.Position(text)
}

var cursorPart = regexp.MustCompile(`^-?[0-9a-f:.]*(-\d\d-\d\d( [0-9:.]+)?)?$`)

func parsePosition(text connectors.Position) (*position, error) {
	p := new(position)
	err := json.Unmarshal([]byte(text), p)
	if p.Version > positionVersion {
		return nil, fmt.Errorf("it has version %d, which only a later millrace can read", p.Version)
	}
	if err != nil || p.Version != positionVersion {
		return nil, errors.New("it is not a MySQL position")
	}
	if p.GTIDs != nil {
		if p.gtids, err = parseGTIDs(*p.GTIDs, p.MariaDB); err != nil {
			return nil, err
		}
	}
	if !p.started() || !p.exact() && (p.File == "" || len(p.Copy) != len(p.Tables)) {
		return nil, errors.New("it is incomplete")
	}
	for _, table := range p.Copy {
		if slices.ContainsFunc(table.Through, func(part string) bool { return !cursorPart.MatchString(part) }) {
			return nil, errors.New("it has a malformed key")
		}
	}
	return p, nil
}

func parseGTIDs(text string, maria bool) (mysql.GTIDSet, error) {
	if maria {
		return mysql.ParseMariadbGTIDSet(text)
	}
	set := mysql.NewMysqlGTIDSet()
	return &set, set.Update(text)
}

func (p *position) covers(want *position) bool {
	switch {
	case !p.exact():
		return false
	case p.File != "" && want.File != "" && p.Server == want.Server:
		return !p.Before(want.Point)
	}
	return p.gtids != nil && want.gtids != nil && p.gtids.Contain(want.gtids)
}

// adopt starts the GTID set of a server that has come to have them, given those before a file and its first.
func (p *position) adopt(earlier []byte, first *binlog.GTID) {
	if p.gtids != nil || earlier == nil || first.Number == 0 {
		return
	}
	if set, err := mysql.DecodeMysqlGTIDSet(earlier); err == nil {
		p.gtids = set
	}
}

// record adds a transaction to the GTID set, in the usual case without allocating.
func (p *position) record(gtid *binlog.GTID) {
	switch set := p.gtids.(type) {
	case *mysql.MariadbGTIDSet:
		if set.Sets[gtid.Domain] == nil {
			set.Sets[gtid.Domain] = new(mysql.MariadbGTID)
		}
		*set.Sets[gtid.Domain] = mysql.MariadbGTID{DomainID: gtid.Domain, ServerID: gtid.Origin, SequenceNumber: uint64(gtid.Number)}
	case *mysql.MysqlGTIDSet:
		var tag mysql.Tag
		if gtid.Tag != "" {
			tag = mysql.NewTag(gtid.Tag)
		}
		switch intervals := (*set)[gtid.Server][tag]; {
		case gtid.Number == 0:
			p.gtids = nil
		case len(intervals) > 0 && intervals[len(intervals)-1].Stop == gtid.Number:
			intervals[len(intervals)-1].Stop++
		default:
			set.AddGTIDWithTag(gtid.Server, tag, gtid.Number)
		}
	}
}
