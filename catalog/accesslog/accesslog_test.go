package accesslog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

var (
	berlin = time.FixedZone("", 3600)
	latest = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
)

// readAll spells each record, and each error.
func readAll(text string) (lines []string) {
	for r, err := range Read(strings.NewReader(text), berlin, latest) {
		if err != nil {
			lines = append(lines, err.Error())
		} else {
			lines = append(lines, fmt.Sprintf("%s %s %s %t", r.At.Format(time.DateTime), r.Path, r.Reader, r.IsRead))
		}
	}
	return lines
}

func s3Record(requester, operation, key, request, status, agent string) string {
	return fmt.Sprintf("0f1e lake [03/Mar/2026:08:00:00 +0000] 192.0.2.3 %s 3E57 %s %s %s %s - 113 113 7 6 \"-\" %q - aGk= SigV4 - AuthHeader lake.s3.example TLSv1.3 - -\n",
		requester, operation, key, request, status, agent)
}

const get = `"GET /ads/x HTTP/1.1"`

var s3Log = s3Record("arn:aws:sts::1:assumed-role/trino/i-07", "REST.GET.OBJECT", "ads/t/data/day%253D1/a%2520b.parquet", get, "206", "Trino") +
	s3Record(" -", "REST.COPY.OBJECT_GET", "ads/t/b", "-", "200", "-") +
	s3Record("w", "REST.GET.OBJECT", "ads/t/c", get, "200", "aws-sdk-go-v2/1.45 app/millrace-upkeep") +
	s3Record("w", "REST.PUT.OBJECT", "ads/t/d", `"PUT /ads/t/d HTTP/1.1"`, "200", "x") +
	s3Record("w", "REST.GET.BUCKET", "-", get, "200", "x") +
	s3Record("w", "REST.GET.OBJECT", "ads/t/e", get, "403", "x")

const hdfsLog = "2026-03-03 09:00:00,123 INFO FSNamesystem.audit: allowed=true\tugi=bi@EXAMPLE.COM (auth:PROXY) via hive (auth:KERBEROS)\tip=/10.0.2.15\tcmd=open\tsrc=/w/t/a b\tdst=null\tperm=null\tproto=rpc\n" +
	"2026-03-03 09:00:00,124 INFO FSNamesystem.audit: allowed=true   ugi=etl (auth:SIMPLE)   ip=/10.0.2.15   cmd=rename (options=[TO_TRASH])  src=/w/t/b  dst=/x  perm=null\n" +
	"2026-03-03 09:00:00,125 INFO FSNamesystem.audit: allowed=false\tugi=etl\tip=/10.0.2.15\tcmd=open\tsrc=/w/t/c\tdst=null\tperm=null\n"

func TestServersLogs(t *testing.T) {
	const at = "2026-03-03 08:00:00 "
	for text, want := range map[string][]string{
		s3Log + "cut off": {
			at + "s3://lake/ads/t/data/day=1/a b.parquet arn:aws:sts::1:assumed-role/trino true", at + "s3://lake/ads/t/b anonymous at 192.0.2.3 true",
			at + "s3://lake/ads/t/c w false", at + "s3://lake/ads/t/d w false", at + "s3://lake/- w false", at + "s3://lake/ads/t/e w false",
			"line 7: it is not a record of an S3 access log, as the first was",
		},
		hdfsLog: {at + "/w/t/a b bi@EXAMPLE.COM true", at + "/w/t/b etl false", at + "/w/t/c etl false"},
		"time,path,reader,op\n2026-03-03 09:00,/a,millrace,\n2026-03-03 09:00,/a,x,PUT\n2026-03-03 09:00,/a,,scan": {at + "/a millrace false", at + "/a x false", at + "/a someone true"},
	} {
		if diff := cmp.Diff(want, readAll(text)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestALogThatANameNodeWrote(t *testing.T) {
	text, err := os.ReadFile("testdata/hdfs-3.4.2.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"2027-01-01 04:00:46 /warehouse/ads/inventory/data/1.parquet finance true", "2027-01-01 04:00:46 /warehouse/ads/inventory/data/day 2.parquet finance true"}
	if diff := cmp.Diff(want, slices.DeleteFunc(readAll(string(text)), func(line string) bool { return strings.HasSuffix(line, " false") })); diff != "" {
		t.Error(diff)
	}
}

const plainLog = "time,path,reader\n2026-03-03T08:00:00Z,/w/t/é,bi\n"

func TestALogReadsTheSameHoweverItIsSaved(t *testing.T) {
	var packed bytes.Buffer
	for _, member := range []string{plainLog[:9], plainLog[9:]} {
		w := gzip.NewWriter(&packed)
		_, err := w.Write([]byte(member))
		if err = errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainLog)
	for _, text := range []string{
		plainLog, packed.String(), wide, "\uFEFF" + strings.ReplaceAll(plainLog, "\n", "\r\n"), strings.ReplaceAll(plainLog, "\n", "\r"),
		plainLog + "time,path,reader\n,,\n\n", plainLog[17:],
		"Reads in March\n\n User ; File Path ;Bytes;Timestamp\nbi;/w/t/é;7;2026-03-03 09:00:00,5\n",
		"\"TIME\", \"PATH\", \"READER\"\n\"Mar 3, 2026 9:00 AM\", \"/w/t/é\", \"bi\"",
		"reader\tpath\tts\nbi\t/w/t/é\t1772524800000\t\n",
		`{"Time": 1772524800.5, "path": "/w/t/\u00e9", "user": "bi", "more": {"a": 1}}`,
		`{"timestamp": "2026-03-03 08:00:00 UTC", "path": "/w/t/é", "reader": "bi"}`,
		"time,path,reader\n2026/3/3 10:00:00 +0200,/w/t/é,bi",
	} {
		if diff := cmp.Diff([]string{"2026-03-03 08:00:00 /w/t/é bi true"}, readAll(text)); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
	if got := readAll(packed.String()[:packed.Len()-9]); !strings.Contains(got[len(got)-1], "breaks off") {
		t.Errorf("a gzip that is cut short gave %q", got)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	const header = "time,path,reader\n"
	for text, want := range map[string]string{
		header + "03/04/2026 08:00,/a,x":           "line 2: in \"03/04/2026 08:00\" the day or the month could come first",
		header + "46084.3,/a,x":                    "is not a time",
		header + "2031-01-01,/a,x":                 "is in the future",
		header + "2026-03-03,,x":                   "needs a time and a path",
		header + "2026-03-03,/a,b/c,x":             "it has 4 fields",
		header + "2026-03-03,\"/a,x":               "a quote",
		header + strings.Repeat("x", maxLineBytes): "line 2 is longer than 1 MiB",
		"{\n\"time\": 1}":                          "not a JSON object on one line",
		"when,where\n2026-03-03,/a":                "with a header that has time, path and reader",
		"PAR1\x00\x01\xff":                         "it is not an S3 access log",
	} {
		if got := readAll(text); len(got) == 0 || !strings.Contains(got[0], want) {
			t.Errorf("%.80q gave %q, want %q", text, got, want)
		}
	}
}

func TestALastDayCountsWhole(t *testing.T) {
	from, to, err := ParseSpan("2026-03-28", "2026-03-29", "Europe/Berlin")
	if err != nil || from.Format(time.RFC3339) != "2026-03-27T23:00:00Z" || to.Sub(from) != 47*time.Hour {
		t.Errorf("got %s to %s, %v", from, to, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{s3Log, hdfsLog, plainLog, `{"time": 1772524800, "path": "/a"}`, "\x1f\x8b\x08"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ended := false
		for r, err := range Read(strings.NewReader(text), time.UTC, latest) {
			if ended || err == nil && r.At.After(latest) {
				t.Fatalf("%+v, %v follows the end, or is in the future", r, err)
			}
			ended = err != nil && !errors.As(err, new(*BadLine))
		}
	})
}
