// Package store is the catalog's database: SQLite, or MySQL for several replicas. Its callers write
// only SQL that both take.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite" // the driver
)

// DB is an open, migrated database.
type DB struct {
	pool    *sql.DB
	dialect *dialect
	// turn queues this process's writers to SQLite, whose own way of waiting is to poll.
	turn chan struct{}
}

// OpenSQLite opens a file, which it creates if need be.
func OpenSQLite(ctx context.Context, path string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	// Without temp_store, each INSERT of several rows copies the pages that it changes to a temporary file.
	options := "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=journal_size_limit(4194304)&_pragma=temp_store(MEMORY)"
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	// Each connection has a page cache of its own.
	pool.SetMaxOpenConns(4)
	return open(ctx, &DB{pool: pool, dialect: sqliteDialect, turn: make(chan struct{}, 1)}, path)
}

// ErrBadURL is OpenMySQL's error for a URL that it cannot read. The URL may hold a password, so it is not quoted.
var ErrBadURL = errors.New("the catalog's database must be mysql://USER:PASSWORD@HOST:PORT/DATABASE, with at most ?tls=true, preferred or skip-verify after it")

// OpenMySQL opens a database that exists, given as a mysql:// URL.
func OpenMySQL(ctx context.Context, address string) (*DB, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "mysql" || parsed.Host == "" || len(parsed.Path) < 2 || strings.Contains(parsed.Path, "@") {
		return nil, ErrBadURL
	}
	config, options := mysql.NewConfig(), parsed.Query()
	config.Net, config.Addr, config.DBName, config.User = "tcp", parsed.Host, parsed.Path[1:], parsed.User.Username()
	config.Passwd, _ = parsed.User.Password()
	config.TLSConfig, config.InterpolateParams, config.ClientFoundRows = options.Get("tls"), true, true
	config.Timeout, config.ReadTimeout, config.WriteTimeout = 10*time.Second, 2*time.Minute, time.Minute
	// A writer must see all that was committed before it got its lock.
	config.Params = map[string]string{"transaction_isolation": "'READ-COMMITTED'"}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if options.Del("tls"); err != nil || len(options) > 0 {
		return nil, ErrBadURL
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(16)
	pool.SetMaxIdleConns(16)
	pool.SetConnMaxLifetime(5 * time.Minute)
	return open(ctx, &DB{pool: pool, dialect: mysqlDialect}, parsed.Host+parsed.Path)
}

func open(ctx context.Context, db *DB, where string) (*DB, error) {
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("the catalog at %s: %w", where, err), db.Close())
	}
	return db, nil
}

// Close frees the connections.
func (db *DB) Close() error { return db.pool.Close() }

// Read returns a session in which each statement sees the latest commit.
func (db *DB) Read(ctx context.Context) Session { return Session{ctx, db.pool, ""} }

// Write runs work in a transaction, with no other writer at work on any replica.
func (db *DB) Write(ctx context.Context, work func(Session) error) error {
	return db.transact(ctx, db.dialect.exclusive, work)
}

// WriteRows is Write for work that may run beside others of its kind, since it reads with
// Session.ForUpdate, in order of their names, the rows that stand for all that it changes.
func (db *DB) WriteRows(ctx context.Context, work func(Session) error) error {
	return db.transact(ctx, db.dialect.shared, work)
}

func (db *DB) transact(ctx context.Context, lock string, work func(Session) error) error {
	if db.turn != nil {
		select {
		case db.turn <- struct{}{}:
			defer func() { <-db.turn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	tx, err := db.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
	s := Session{ctx, tx, db.dialect.exclusive}
	if _, err := s.Scan("SELECT revision FROM catalog WHERE id = 1"+lock, nil, new(int64)); err != nil {
		return err
	}
	if err := work(s); err != nil {
		return err
	}
	return tx.Commit()
}
