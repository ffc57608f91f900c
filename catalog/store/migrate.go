package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"
)

// dialect is all that differs between the two databases.
type dialect struct {
	name goose.Dialect
	// words fills in a migration's placeholders.
	words *strings.Replacer
	// exclusive and shared end a SELECT that takes such a lock.
	exclusive, shared string
}

// Names compare as bytes in both.
var (
	sqliteDialect = &dialect{name: goose.DialectSQLite3, words: strings.NewReplacer(
		"$id", "INTEGER PRIMARY KEY AUTOINCREMENT", "$name", "TEXT NOT NULL", "$text", "TEXT NOT NULL", "$json", "BLOB NOT NULL",
		"$number", "INTEGER NOT NULL", "$clustered", "WITHOUT ROWID", "$ignore", "OR IGNORE",
	)}
	mysqlDialect = &dialect{name: goose.DialectMySQL, exclusive: " FOR UPDATE", shared: " FOR SHARE", words: strings.NewReplacer(
		"$id", "BIGINT PRIMARY KEY AUTO_INCREMENT", "$name", fmt.Sprintf("VARBINARY(%d) NOT NULL", MaxName), "$text", "LONGBLOB NOT NULL", "$json", "LONGBLOB NOT NULL",
		"$number", "BIGINT NOT NULL", "$clustered", "", "$ignore", "IGNORE",
	)}
)

// MaxName is the most bytes of a name. Three must fit in one of MySQL's indexes.
const MaxName = 1000

// migrationFiles are named VERSION-SUBJECT.sql. MySQL cannot roll a schema change back, so every
// statement must be harmless to repeat.
//
//go:embed migrations
var migrationFiles embed.FS

// readMigrations returns the script of each version, from 1.
func readMigrations() (scripts []string, _ error) {
	for {
		names, err := fs.Glob(migrationFiles, fmt.Sprintf("migrations/%d-*.sql", len(scripts)+1))
		if err != nil || len(names) == 0 {
			return scripts, err
		}
		var script []byte
		for _, name := range names {
			text, err := migrationFiles.ReadFile(name)
			if err != nil {
				return nil, err
			}
			script = append(script, text...)
		}
		scripts = append(scripts, string(script))
	}
}

func (db *DB) migrate(ctx context.Context) error {
	migrations, err := readMigrations()
	if err != nil {
		return err
	}
	var steps []*goose.Migration
	for i, script := range migrations {
		steps = append(steps, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			for statement := range strings.SplitSeq(strings.TrimSpace(db.dialect.words.Replace(script)), ";\n") {
				if _, err := tx.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
			return nil
		}}, nil))
	}
	options := []goose.ProviderOption{goose.WithGoMigrations(steps...), goose.WithDisableGlobalRegistry(true)}
	if db.dialect == mysqlDialect {
		unlock, err := db.lockMigrations(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	provider, err := goose.NewProvider(db.dialect.name, db.pool, nil, options...)
	if err != nil {
		return err
	}
	version, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if version > int64(len(migrations)) {
		return fmt.Errorf("it has format %d, and this millrace reads up to %d; use the later millrace that wrote it", version, len(migrations))
	}
	_, err = provider.Up(ctx)
	return err
}

// lockMigrations has replicas that start together take turns.
func (db *DB) lockMigrations(ctx context.Context) (unlock func(), _ error) {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	const name = "MD5(CONCAT('millrace.', DATABASE()))"
	var locked bool
	if err = conn.QueryRowContext(ctx, "SELECT GET_LOCK("+name+", 100)").Scan(&locked); err == nil && !locked {
		err = errors.New("another replica has been migrating it for 100 s; start this one again later")
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return func() {
		// If this fails the connection is gone, and its lock with it.
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), "DO RELEASE_LOCK("+name+")")
		_ = conn.Close()
	}, nil
}
