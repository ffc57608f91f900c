package binlog

import (
	"bytes"
	"encoding/binary"
	"strings"

	"millrace/connectors/mysql/statement"
)

// Query is a statement with the parts of its session that decide what it means.
type Query = statement.Logged

func (r *Reader) readQuery(kind byte, body []byte) (err error) {
	fixedSize := 13
	if kind == executeLoadEvent {
		fixedSize += 13
	}
	if len(body) < fixedSize || !r.Open {
		return corrupt("statement")
	}
	databaseAt := fixedSize + int(binary.LittleEndian.Uint16(body[11:]))
	textAt := databaseAt + int(body[8]) + 1
	if textAt > len(body) {
		return corrupt("statement")
	}
	// The server itself writes the statements that frame a transaction, always in these forms.
	text := body[textAt:]
	if kind == mariaCompressedQueryEvent {
		if text, err = inflate(text); err != nil {
			return err
		}
	}
	switch string(text) {
	case "BEGIN":
		r.explicit = true
		return nil
	case "COMMIT":
		return r.end(Commit)
	case "ROLLBACK":
		return r.end(Rollback)
	}
	if bytes.HasPrefix(text, []byte("XA START ")) {
		r.beginTwoPhase()
		return nil
	}
	if xid, ok := bytes.CutPrefix(text, []byte("XA END ")); ok {
		r.xa.name = string(xid)
		return nil
	}
	r.ending = !r.explicit
	for _, named := range namedSteps {
		if name, ok := bytes.CutPrefix(text, []byte(named.prefix)); ok {
			r.step.Kind, r.step.Name = named.kind, string(name)
			return nil
		}
	}
	r.step.Kind = Statement
	r.step.Query = Query{Text: string(text), Database: string(body[databaseAt : textAt-1]), Staged: r.staged}
	readSession(&r.step.Query, body[fixedSize:databaseAt])
	// CREATE TABLE ... SELECT is logged as this, then its rows, then a commit.
	if strings.HasPrefix(r.step.Query.Text, "CREATE TABLE") && strings.HasSuffix(r.step.Query.Text, " START TRANSACTION") {
		r.explicit, r.ending = true, false
	}
	return nil
}

var namedSteps = []struct {
	prefix string
	kind   Kind
}{
	{"SAVEPOINT ", Other}, {"ROLLBACK TO ", RollbackTo},
	{"XA COMMIT ", CommitPrepared}, {"XA ROLLBACK ", RollbackPrepared},
}

// Codes of a statement's status variables.
const (
	sqlModeVariable   = 1
	charsetVariable   = 4
	timeZoneVariable  = 5
	catalogVariable   = 6
	invokerVariable   = 11
	databasesVariable = 12
)

var variableSizes = map[byte]int{0: 4, sqlModeVariable: 8, 3: 4, charsetVariable: 6, 7: 2, 8: 2, 9: 8, 10: 4}

// readSession reads status variables as far as the list of databases, after which none matters here.
func readSession(query *Query, variables []byte) {
	for len(variables) > 1 {
		code, value := variables[0], variables[1:]
		size := variableSizes[code]
		switch code {
		case timeZoneVariable, catalogVariable:
			size = 1 + int(value[0])
		case invokerVariable:
			if size = 1 + int(value[0]); size < len(value) {
				size += 1 + int(value[size])
			}
		case databasesVariable:
			const tooManyToList = 254
			if names := strings.Split(string(value[1:]), "\x00"); value[0] != tooManyToList && int(value[0]) < len(names) {
				query.Accessed = names[:value[0]]
			}
		}
		if size == 0 || size > len(value) {
			return
		}
		switch code {
		case sqlModeVariable:
			const ansiQuotes, noBackslashEscapes = 1 << 2, 1 << 20
			mode := binary.LittleEndian.Uint64(value)
			query.ANSIQuotes, query.NoBackslashEscapes = mode&ansiQuotes != 0, mode&noBackslashEscapes != 0
		case charsetVariable:
			query.UTF8 = isUTF8Collation(binary.LittleEndian.Uint16(value))
		}
		variables = value[size:]
	}
}

func isUTF8Collation(id uint16) bool {
	return id == 33 || id == 45 || id == 46 || id == 76 || id == 83 || id >= 192 && id <= 247 || id >= 255 && id <= 323
}
