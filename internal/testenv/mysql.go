package testenv

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"

	"millrace/internal/servers"
)

// The account in MySQL.URL, which has only SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
const (
	ReaderUser     = "reader"
	ReaderPassword = "reader-secret"
)

// MySQLOptions says how a server differs from MySQL's defaults.
type MySQLOptions struct {
	GTID  bool
	Flags []string
	// MariaDB starts that instead, with GTIDs and without TLS.
	MariaDB bool
}

// MySQL is a running MySQL server. Its root account has no password.
type MySQL struct {
	Addr string
	// CAFile is the certificate that signed the server's own, which names no host.
	CAFile string

	server    *servers.Server
	databases atomic.Int64
}

// StartMySQL starts a server of the test's own, until the test ends.
func StartMySQL(t testing.TB, options MySQLOptions) *MySQL {
	t.Helper()
	m := startMySQL(t, t.TempDir(), options)
	t.Cleanup(func() { m.server.Kill() })
	return m
}

// SharedMySQL returns the test binary's one server, which has GTIDs on. Its users keep to their
// own databases, and neither stop it nor change its global settings.
func SharedMySQL(t testing.TB) *MySQL {
	t.Helper()
	return share(t, &shared.mysql, func(dir string) *MySQL { return startMySQL(t, dir, MySQLOptions{GTID: true}) })
}

func startMySQL(t testing.TB, dir string, options MySQLOptions) *MySQL {
	t.Helper()
	serverOptions := servers.MySQLOptions{Dir: dir, GTID: options.GTID, Flags: options.Flags}
	if options.MariaDB {
		server, err := servers.StartMariaDB(context.Background(), serverOptions)
		must(t, err)
		m := &MySQL{Addr: server.Addr, server: server}
		m.Exec(t, "", append([]string{"SET sql_log_bin = OFF"}, strings.Split(strings.TrimSpace(readerAccount), "\n")...)...)
		return m
	}
	template, err := dataTemplate()
	must(t, err)
	must(t, os.CopyFS(serverOptions.DataDir(), os.DirFS(template)))
	server, err := servers.StartMySQL(context.Background(), serverOptions)
	must(t, err)
	return &MySQL{Addr: server.Addr, CAFile: filepath.Join(serverOptions.DataDir(), "ca.pem"), server: server}
}

// NewDatabase creates an empty database and returns its name.
func (m *MySQL) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test_%d", m.databases.Add(1))
	m.Exec(t, "", "CREATE DATABASE "+name)
	return name
}

// URL is the database's address as a topology gives it, with the reader's account.
func (m *MySQL) URL(database string) string {
	address := url.URL{Scheme: "mysql", User: url.UserPassword(ReaderUser, ReaderPassword), Host: m.Addr, Path: "/" + database}
	return address.String()
}

// Root returns a connection as root that is closed when the test ends. The database may be empty.
func (m *MySQL) Root(t testing.TB, database string) *client.Conn {
	t.Helper()
	conn := m.connect(t, database)
	t.Cleanup(func() { _ = conn.Close() }) // The test may have closed it, or stopped the server.
	return conn
}

// Exec runs the statements in order, as root, in one session.
func (m *MySQL) Exec(t testing.TB, database string, statements ...string) {
	t.Helper()
	conn := m.connect(t, database)
	defer func() { _ = conn.Quit() }() // Every statement has had its answer.
	for _, statement := range statements {
		result, err := conn.Execute(statement)
		if err != nil {
			t.Fatalf("%.500s: %v", statement, err)
		}
		result.Close()
	}
}

func (m *MySQL) connect(t testing.TB, database string) *client.Conn {
	t.Helper()
	conn, err := client.ConnectWithTimeout(m.Addr, "root", "", database, eventuallyDeadline,
		func(conn *client.Conn) error { return conn.SetCollation("utf8mb4_general_ci") })
	must(t, err)
	_, err = conn.Execute("SET NAMES utf8mb4 /*!80000 COLLATE utf8mb4_0900_ai_ci */")
	must(t, err)
	return conn
}

// Load runs a script through the mysql client, which understands DELIMITER, as root.
func (m *MySQL) Load(t testing.TB, database string, script io.Reader) {
	t.Helper()
	program, err := servers.MySQLClient.Find()
	must(t, err)
	cmd := exec.Command(program, "--no-defaults", "--protocol=TCP", "--host=127.0.0.1", "--port="+m.server.Port(),
		"--user=root", "--default-character-set=utf8mb4")
	if database != "" {
		cmd.Args = append(cmd.Args, database)
	}
	cmd.Stdin = script
	must(t, servers.RunLogged(context.Background(), cmd, filepath.Join(t.TempDir(), "mysql.log")))
}

// Stop shuts the server down cleanly.
func (m *MySQL) Stop(t testing.TB) {
	t.Helper()
	must(t, m.server.Stop())
}

// Kill ends the server as a crash would.
func (m *MySQL) Kill() { m.server.Kill() }

// Start starts a stopped or killed server on the same port and data.
func (m *MySQL) Start(t testing.TB) {
	t.Helper()
	must(t, m.server.Restart(context.Background()))
}

// Follow makes the server a replica, by GTID, of one that still has its whole log.
func (m *MySQL) Follow(t testing.TB, source *MySQL) {
	t.Helper()
	port := source.server.Port()
	change, start := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_PORT = "+port, "START REPLICA"
	switch version := m.Root(t, "").GetServerVersion(); {
	case strings.Contains(version, "MariaDB"):
		change = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE_AUTO_POSITION = 1", "MASTER_USE_GTID = slave_pos", "SOURCE", "MASTER").Replace(change)
	case strings.HasPrefix(version, "5."):
		change, start = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER").Replace(change), "START SLAVE"
	}
	m.Exec(t, "", change, start)
}

// Unfollow has a replica take nothing more from its source.
func (m *MySQL) Unfollow(t testing.TB) {
	t.Helper()
	stop := "STOP REPLICA"
	if version := m.Root(t, "").GetServerVersion(); strings.HasPrefix(version, "5.7") {
		stop = "STOP SLAVE"
	}
	m.Exec(t, "", stop)
}
