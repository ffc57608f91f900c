package mysql

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestParseURL(t *testing.T) {
	for url, want := range map[string]Config{
		"mysql://cdc@db/ads":                     {Addr: "db:3306", User: "cdc", Database: "ads"},
		"mysql://cdc:p%40%2Fss@[::1]:3307/a%20b": {Addr: "[::1]:3307", User: "cdc", Password: "p@/ss", Database: "a b"},
		"mysql://cdc@db/ads?tls=VERIFY_CA&tls_ca=ca.pem&timeout=1m&snapshot_workers=2&snapshot_range_rows=10": {
			Addr: "db:3306", User: "cdc", Database: "ads", TLS: TLS{Mode: TLSVerifyCA, CAFile: "ca.pem"},
			Timeout: time.Minute, SnapshotWorkers: 2, SnapshotRangeRows: 10,
		},
	} {
		if got, err := ParseURL(url); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", url, got, err)
		}
	}
}

func TestParseURLKeepsThePasswordOutOfErrors(t *testing.T) {
	for _, url := range []string{
		"mysql://cdc:hunter2%zz@db/ads", "mysql://cdc:hunter2/x@db/ads", "mysql://cdc:1/hunter2@db/ads", "mysql://cdc:1?hunter2@db/ads",
		"mysql://cdc:1#hunter2@db/ads", "mysql://cdc:x@y/z?hunter2@db/ads", "cdc:hunter2@tcp(db)/ads", "postgres://cdc:hunter2@db/ads", "mysql://cdc:hunter2@db",
		"mysql://cdc:hunter2@db/ads?tls=hunter2", "mysql://cdc:hunter2@db/ads?tls=verify-ca", "mysql://cdc:hunter2@db/ads?tls=required&tls_ca=x",
		"mysql://cdc:hunter2@db/ads?tls_key=x", "mysql://cdc:hunter2@db/ads?timeout=1s", "mysql://cdc:hunter2@db/ads?snapshot_workers=0",
	} {
		config, err := ParseURL(url)
		if err == nil || strings.Contains(fmt.Sprint(config, err), "hunter2") {
			t.Errorf("%s: got %v, %v", url, config, err)
		}
	}
}

func TestCheckVersion(t *testing.T) {
	for version, refusal := range map[string]string{
		"8.0.33": "", "8.4.2-log": "", "9.1.0": "", "5.7.44-log": "", "11.4.2-MariaDB": "", "5.5.5-10.6.1-MariaDB-log": "",
		"5.6.51": "is 5.6.51", "5.5.5-10.3.1-MariaDB": "is 10.3.1",
	} {
		if _, err := parseVersion(version); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
