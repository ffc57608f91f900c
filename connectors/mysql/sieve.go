package mysql

import (
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

// sieve tells another shard's rows by one field, so that the others need not be decoded. It serves one goroutine.
type sieve struct {
	owns   func(field []byte) bool
	field  int
	packed []byte
}

// newSieve returns nil if all rows are wanted.
func newSieve(read *connectors.TableRead) *sieve {
	if read.Owner == nil {
		return nil
	}
	return &sieve{owns: read.Owner(), field: read.OwnerField}
}

// drops lets through a field that could not be decoded, so that its row fails as it would with no sieve.
func (s *sieve) drops(packed []byte, err error) bool {
	if s.packed = packed; err != nil {
		return false
	}
	field, _ := row.Next(packed)
	return !s.owns(field)
}

func (s *sieve) dropsCopied(columns []row.Column, fields []wire.Field, values [][]byte) bool {
	return s != nil && s.drops(appendRow(s.packed[:0], columns[s.field:s.field+1], fields[s.field:], values[s.field:], time.UTC))
}

func (p *projection) drops(image [][]byte) bool {
	return p.sieve != nil && p.sieve.drops(p.sieved.Append(p.sieve.packed[:0], image))
}
