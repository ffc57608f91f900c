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
)

// MySQLOptions describes a MySQL server. Its root account has no password.
type MySQLOptions struct {
	// Dir holds the server's data and log. Data already there is kept.
	Dir string
	// Program is the path of mysqld. The default is MySQLServer.Find.
	Program string
	GTID    bool
	// Flags are added to the server's command line, and override this package's.
	Flags []string
}

// DataDir is the server's data folder.
func (o MySQLOptions) DataDir() string { return filepath.Join(o.Dir, "data") }

// StartMySQL starts a server that never waits for the disk, so it survives its own crash but not
// the machine's. All that a client or a replica can see is as MySQL's defaults have it.
func StartMySQL(ctx context.Context, options MySQLOptions) (*Server, error) {
	if err := options.prepare(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(options.DataDir()); errors.Is(err, fs.ErrNotExist) {
		if err := InitializeMySQL(ctx, options); err != nil {
			return nil, err
		}
	}
	flags := append(options.mysqlFlags(), "--socket=", "--loose-mysqlx=OFF", fmt.Sprint("--server-id=", 1+rand.Int32()))
	if options.GTID {
		flags = append(flags, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	} else {
		flags = append(flags, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF")
	}
	return options.start(ctx, flags)
}

func (o MySQLOptions) start(ctx context.Context, flags []string) (*Server, error) {
	server := &Server{
		program:   o.Program,
		arguments: slices.Concat(flags, []string{"--bind-address=" + loopback, "--log-bin=binlog", "--sync-binlog=0", "--log-slave-updates"}, o.Flags),
		logFile:   filepath.Join(o.Dir, "mysqld.log"),
		readyText: "ready for connections",
	}
	if err := server.startOnFreePort(ctx, func(port string) []string { return []string{"--port=" + port} }); err != nil {
		return nil, err
	}
	return server, nil
}

// InitializeMySQL creates the data folder without starting a server.
func InitializeMySQL(ctx context.Context, options MySQLOptions) error {
	if err := options.prepare(); err != nil {
		return err
	}
	flags := slices.Concat(options.mysqlFlags(), []string{"--initialize-insecure"}, options.Flags)
	return RunLogged(ctx, exec.Command(options.Program, flags...), filepath.Join(options.Dir, "initialize.log"))
}

func (o *MySQLOptions) prepare() (err error) {
	if o.Program == "" {
		if o.Program, err = MySQLServer.Find(); err != nil {
			return err
		}
	}
	// mysqld would resolve a relative path against the folder it is installed in.
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	return os.MkdirAll(o.Dir, 0o700)
}

func (o MySQLOptions) mysqlFlags() []string {
	// 5.7 must be told what later versions have by default, and conda-forge's build of it where its messages are.
	messages := filepath.Join(filepath.Dir(o.Program), "..", "share", "mysql")
	flags := append(o.commonFlags(), "--loose-innodb-redo-log-capacity=32M", "--explicit-defaults-for-timestamp")
	if _, err := os.Stat(filepath.Join(messages, "english")); err == nil {
		flags = append(flags, "--lc-messages-dir="+messages)
	}
	return flags
}

func (o MySQLOptions) commonFlags() []string {
	flags := []string{
		"--no-defaults",
		"--datadir=" + o.DataDir(),
		// At start a server deletes every temporary table that it finds, a neighbour's too.
		"--tmpdir=" + o.Dir,
		// MySQL's own default, which conda-forge's build changes. It brings its default collation.
		"--character-set-server=utf8mb4",
		"--innodb-flush-log-at-trx-commit=2",
		"--innodb-flush-method=nosync",
		"--innodb-doublewrite=OFF",
		// Many servers at once would use up the kernel's asynchronous I/O slots.
		"--innodb-use-native-aio=OFF",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}
