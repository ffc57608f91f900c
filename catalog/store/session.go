package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Session runs statements for one request.
type Session struct {
	ctx context.Context
	on  interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
	// ForUpdate ends a SELECT that locks its rows.
	ForUpdate string
}

// Args are a statement's values.
type Args = []any

// Exec runs a statement.
func (s Session) Exec(statement string, args ...any) error {
	_, err := s.on.ExecContext(s.ctx, statement, args...)
	return err
}

// Change is Exec, and reports whether any row matched.
func (s Session) Change(statement string, args ...any) (bool, error) {
	result, err := s.on.ExecContext(s.ctx, statement, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// Insert is Exec, and returns the new row's id.
func (s Session) Insert(statement string, args ...any) (int64, error) {
	result, err := s.on.ExecContext(s.ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// Scan reads the first row of a SELECT, if it has one.
func (s Session) Scan(statement string, args Args, into ...any) (found bool, err error) {
	err = s.on.QueryRowContext(s.ctx, statement, args...).Scan(into...)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// List reads each row of a SELECT into the places that fields gives of a new T. It never returns nil
// without an error.
func List[T any](s Session, statement string, args Args, fields func(*T) []any) ([]T, error) {
	rows, err := s.on.QueryContext(s.ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	items := []T{}
	for rows.Next() {
		var item T
		if err := rows.Scan(fields(&item)...); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}

// Values is List for a SELECT of one column.
func Values[T any](s Session, statement string, args ...any) ([]T, error) {
	return List(s, statement, args, func(value *T) []any { return []any{value} })
}

// In spells values for the right side of IN. There must be some.
func In[T any](values []T) (string, Args) {
	args := make(Args, len(values))
	for i, value := range values {
		args[i] = value
	}
	return "(?" + strings.Repeat(", ?", len(values)-1) + ")", args
}

// Document is a value that a column holds as JSON.
type Document struct{ of any }

// JSON stores a value, or with a pointer also reads one.
func JSON(of any) Document { return Document{of} }

// Value implements driver.Valuer.
func (d Document) Value() (driver.Value, error) { return json.Marshal(d.of) }

// Scan implements sql.Scanner.
func (d Document) Scan(stored any) error {
	text, ok := stored.([]byte)
	if !ok {
		return fmt.Errorf("a %T stands where the catalog keeps JSON", stored)
	}
	return json.Unmarshal(text, d.of)
}

// Millis is a time as it is stored. The zero time is 0.
func Millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

type instant struct{ into *time.Time }

// Time reads what Millis gave.
func Time(into *time.Time) sql.Scanner { return instant{into} }

func (i instant) Scan(stored any) error {
	var millis sql.NullInt64
	err := millis.Scan(stored)
	if *i.into = (time.Time{}); millis.Int64 != 0 {
		*i.into = time.UnixMilli(millis.Int64).UTC()
	}
	return err
}

// Revision rises with each change to what workers are to run, or to whose it is.
func (s Session) Revision() (revision int64, err error) {
	_, err = s.Scan("SELECT revision FROM catalog", nil, &revision)
	return revision, err
}

// Revise raises the Revision.
func (s Session) Revise() error { return s.Exec("UPDATE catalog SET revision = revision + 1") }
