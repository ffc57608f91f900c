package servers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// StartMariaDB is StartMySQL for MariaDB, which always has GTIDs.
func StartMariaDB(ctx context.Context, options MySQLOptions) (_ *Server, err error) {
	if options.Program, err = MariaDBServer.Cached(); err != nil {
		return nil, err
	}
	if err := options.prepare(); err != nil {
		return nil, err
	}
	base := filepath.Join(filepath.Dir(options.Program), "..", "root", "usr")
	flags := append(options.commonFlags(), "--basedir="+base, "--innodb-log-file-size=16M", "--skip-name-resolve")
	if _, err := os.Stat(options.DataDir()); errors.Is(err, fs.ErrNotExist) {
		if err := initializeMariaDB(ctx, options, base, flags); err != nil {
			return nil, err
		}
	}
	return options.start(ctx, append(flags, "--socket=mariadb.sock", "--binlog-format=ROW", fmt.Sprint("--server-id=", 1+rand.Int32())))
}

// initializeMariaDB does what mariadb-install-db does, which needs programs from other packages.
func initializeMariaDB(ctx context.Context, options MySQLOptions, base string, flags []string) error {
	script := "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n"
	for _, name := range []string{"mysql_system_tables.sql", "mysql_system_tables_data.sql"} {
		text, err := os.ReadFile(filepath.Join(base, "share", "mysql", name))
		if err != nil {
			return err
		}
		script += string(text)
	}
	if err := os.Mkdir(options.DataDir(), 0o700); err != nil {
		return err
	}
	cmd := exec.Command(options.Program, slices.Concat(flags, []string{"--bootstrap"})...)
	cmd.Stdin = strings.NewReader(script)
	return RunLogged(ctx, cmd, filepath.Join(options.Dir, "initialize.log"))
}
