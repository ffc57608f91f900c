package shop

import (
	"context"
	"errors"
	"io"

	"millrace/bench/internal/meter"
	"millrace/connectors/mysql/wire"
)

func (s *Shop) withWire(ctx context.Context, use func(*wire.Conn) error) error {
	conn, err := wire.Dial(ctx, wire.Options{Addr: s.Server.Addr, User: "root", Timeout: meter.Deadline})
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

// ReadRows takes the rows of some SELECTs off the socket, and decodes no value.
func (s *Shop) ReadRows(ctx context.Context, queries []string) error {
	return s.withWire(ctx, func(conn *wire.Conn) (err error) {
		for _, query := range queries {
			err = errors.Join(err, conn.Stream(query, func([]wire.Field, [][]byte) error { return nil }))
		}
		return err
	})
}

// LogEnd returns where the next transaction will be logged.
func (s *Shop) LogEnd() (wire.Dump, error) {
	files, err := s.Conn.Execute("SHOW BINARY LOGS")
	if err != nil {
		return wire.Dump{}, err
	}
	last := files.Values[len(files.Values)-1]
	return wire.Dump{File: string(last[0].AsString()), Offset: uint32(last[1].AsUint64())}, nil
}

// ReadLog takes the rest of the binary log off the socket, and decodes no event.
func (s *Shop) ReadLog(ctx context.Context, from wire.Dump) error {
	return s.withWire(ctx, func(conn *wire.Conn) error {
		err := conn.StartDump(from)
		for err == nil {
			_, err = conn.Event()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}
