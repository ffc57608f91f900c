//go:build servers

package mysql

import (
	"crypto/tls"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/testenv"
)

func wantSetup(t *testing.T, err error, words ...string) {
	t.Helper()
	if wantError(t, err, words...); !errors.As(err, new(*connectors.SetupError)) {
		t.Fatalf("%v is not a SetupError", err)
	}
}

func (f *fixture) check() error {
	_, err := f.open().Check(f.t.Context(), f.reads, time.UTC)
	return err
}

func testSettings(t *testing.T, server *testenv.MySQL) {
	f := familyFixture(t, server)
	f.exec("CREATE TABLE keyless (n INT)", "CREATE TABLE old (id INT PRIMARY KEY) ENGINE = MyISAM",
		"SET GLOBAL binlog_expire_logs_seconds = 3600, GLOBAL time_zone = '+08:00'")
	defer f.exec("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL, GLOBAL binlog_row_value_options = '', GLOBAL time_zone = SYSTEM")
	notes := strings.Join(must[[]string](t)(f.open().Check(t.Context(), f.request("c", "keyless").reads, time.UTC)), "\n")
	for _, want := range []string{"only 1h", `timezone: "+08:00"`, "keyless has no key", "foreign key b_a"} {
		if !strings.Contains(notes, want) {
			t.Errorf("no %q in these notes:\n%s", want, notes)
		}
	}
	if zone := must[string](t)(f.open().TimeZone(t.Context())); zone != "+08:00" {
		t.Errorf("the zone is %s", zone)
	}
	f.exec("SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_row_value_options = PARTIAL_JSON")
	wantSetup(t, f.request().check(), "SET PERSIST binlog_format = 'ROW'", "SET PERSIST binlog_row_image = 'FULL'", "SET PERSIST binlog_row_value_options = ''", "`old` ENGINE=InnoDB")

	f.exec("CREATE DATABASE ignored", "CREATE TABLE ignored.t (id INT PRIMARY KEY)")
	f.database = "ignored"
	wantSetup(t, f.request().check(), "remove binlog-ignore-db=ignored")
	f.start(checkpoint{}, nil).stops("binlog-ignore-db")
	f.database = ""
}

func TestCheckAccount(t *testing.T) {
	f := familyFixture(t, testenv.SharedMySQL(t)).request("b", "c")
	if err := f.check(); err != nil {
		t.Fatal(err)
	}
	f.config.User, f.config.Password = f.database, "p@ss:word"
	err := f.check()
	if wantSetup(t, err, "password in the URL"); strings.Contains(err.Error(), f.config.Password) {
		t.Errorf("the password is in %v", err)
	}
	f.exec("CREATE USER "+f.database+" IDENTIFIED BY 'p@ss:word'", "GRANT SELECT ON b TO "+f.database, "GRANT SELECT (id) ON c TO "+f.database)
	account := " TO '" + f.database + "'@'%'"
	wantSetup(t, f.check(), "GRANT REPLICATION CLIENT ON *.*"+account, "GRANT REPLICATION SLAVE ON *.*"+account, "`c`"+account, "`a`"+account)
	f.exec("GRANT SELECT ON * TO "+f.database, "GRANT REPLICATION CLIENT ON *.* TO "+f.database)
	f.start(checkpoint{}, nil).stops("GRANT REPLICATION SLAVE")

	_, err = f.open().Tables(t.Context(), "mysql")
	wantSetup(t, err, "GRANT SELECT ON `mysql`.*")
	f.config.User, f.config.Password = "root", ""
	_, err = f.open().Tables(t.Context(), "no'such")
	wantSetup(t, err, "no database `no'such`")
}

func TestServerWithoutLogOrTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.StartMySQL(t, testenv.MySQLOptions{Flags: []string{"--skip-log-bin", "--tls-version="}}), plainTable).request()
	wantSetup(t, f.check(), "log_bin is OFF")
	f.config.TLS.Mode = TLSRequired
	wantSetup(t, f.check(), "does not offer TLS")
}

func TestUnreachableServer(t *testing.T) {
	for _, addr := range []string{testenv.FreeAddr(t), greeter(t, nil), greeter(t, []byte("\x01\x00\x00\x00\x0a"))} {
		source := Open(Config{Addr: addr, User: "u"})
		if _, err := source.Check(t.Context(), nil, time.UTC); !connectors.IsRetry(err) {
			t.Errorf("got %v, want an error to retry", err)
		}
	}
}

func TestTLS(t *testing.T) {
	server := testenv.SharedMySQL(t)
	f := newFixture(t, server, plainTable).request()
	// The server makes a client certificate beside its authority's.
	folder := filepath.Dir(server.CAFile)
	cert, key := filepath.Join(folder, "client-cert.pem"), filepath.Join(folder, "client-key.pem")
	if _, err := tls.LoadX509KeyPair(cert, key); err != nil {
		t.Fatal(err)
	}
	f.exec("CREATE USER "+f.database+" IDENTIFIED BY 'secret' REQUIRE X509", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+f.database)
	certified := "mysql://" + f.database + ":secret@" + server.Addr + "/" + f.database
	for url, want := range map[string]string{
		server.URL(f.database):                                                  "encrypted",
		server.URL(f.database) + "?tls=disabled":                                "plain",
		server.URL(f.database) + "?tls=required":                                "encrypted",
		server.URL(f.database) + "?tls=verify-ca&tls_ca=" + server.CAFile:       "encrypted",
		server.URL(f.database) + "?tls_ca=" + cert:                              "unknown authority",
		server.URL(f.database) + "?tls_ca=" + key:                               "holds no certificate",
		server.URL(f.database) + "?tls=verify-identity&tls_ca=" + server.CAFile: "tls=verify-ca",
		certified: "tls_cert",
		certified + "?tls_cert=" + cert + "&tls_key=" + key: "encrypted",
	} {
		f.config = must[Config](t)(ParseURL(url))
		var cipher []string
		err := f.open().with(t.Context(), func(conn *session) (err error) {
			cipher, err = conn.Row("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
			return err
		})
		if want != "encrypted" && want != "plain" {
			wantSetup(t, err, want)
			continue
		}
		if err != nil || (cipher[1] != "") != (want == "encrypted") {
			t.Fatalf("%s: got %v, %v, want a connection that is %s", url, cipher, err, want)
		}
		f.start(checkpoint{}, nil).matches().end()
	}
}
