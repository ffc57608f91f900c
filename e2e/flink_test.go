//go:build servers && flink

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testenv"
	"millrace/topology"
)

// flinkPatience is how long Flink may take to agree. It starts its job within the first wait.
const flinkPatience = 2 * time.Minute

// TestFlinkGivesTheSameRows has both systems write each view to a topic, and compares the topics after the
// snapshot and after each batch of changes.
func TestFlinkGivesTheSameRows(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/flink.txtar")
	must(t, err)
	views, steps := archive.Files[0].Data, archive.Files[1:]
	doc, err := topology.ReadDocument("views", views)
	must(t, err)
	names := slices.Sorted(maps.Keys(doc.Entries("views")))

	p, broker := newProject(t, testenv.StartMySQL(t, testenv.MySQLOptions{GTID: true, Flags: []string{"--default-time-zone=+08:00"}})), testenv.SharedKafka(t)
	for _, topic := range []string{"clicks", "tiers"} {
		broker.CreateTopic(t, topic, 1)
	}
	file := fmt.Sprintf(flinkHeader, testenv.ReaderUser, p.mysql.Addr, p.databases["shop"], broker.Addr) + string(views) + "sinks:\n"
	for _, name := range names {
		file += fmt.Sprintf("  %s: {from: %[1]s, to: bus, topic: \"${WRITER}.%[1]s\", partitions: 1}\n", name)
	}
	file += "  mirror: {from: shop.orders, to: bus, topic: \"${WRITER}.mirror\", partitions: 1}\n"
	names = append(names, "mirror")
	for _, name := range names {
		broker.CreateTopic(t, "flink."+name, 1)
	}
	p.write(file)

	var flink *testenv.Flink
	for _, step := range steps {
		var statements strings.Builder
		for line := range strings.Lines(string(step.Data)) {
			if topic, record, is := strings.Cut(strings.TrimSpace(line), " <- "); is {
				produceKeyed(t, broker, topic, record)
			} else {
				statements.WriteString(line)
			}
		}
		p.mysql.Load(t, p.databases["shop"], strings.NewReader("SET NAMES utf8mb4;\n"+statements.String()))
		if flink == nil {
			script := p.spawn([]string{"WRITER=flink"}, "export", "flink", p.file()).exits(0).stdout.String()
			script = strings.Replace(script, "'10000 ms'", "'1 s'", 1)
			flink = testenv.StartFlink(t, strings.ReplaceAll(script, "${MYSQL_PASSWORD}", testenv.ReaderPassword))
		}
		p.spawn([]string{"WRITER=millrace"}, "run", p.file(), "--once").exits(0)
		deadline, rows := time.Now().Add(flinkPatience), 0
		for _, name := range names {
			want := comparableRows(t, latestValues(t, broker, "millrace."+name))
			if rows += len(want); len(want) == 0 {
				t.Errorf("%s: %s has no rows, so it shows nothing", step.Name, name)
			}
			differences := func() string {
				flink.MustRun(t)
				return cmp.Diff(want, comparableRows(t, latestValues(t, broker, "flink."+name)))
			}
			for differences() != "" && time.Now().Before(deadline) {
				time.Sleep(time.Second)
			}
			if diff := differences(); diff != "" {
				t.Errorf("%s: %s (-millrace +Flink):\n%s", step.Name, name, diff)
			}
		}
		if t.Failed() {
			return
		}
		t.Logf("%s: %d views and %d rows are equal", step.Name, len(names), rows)
	}
}

const flinkHeader = `version: 1
name: twins
timezone: "+08:00"
connections:
  shop:
    type: mysql
    url: "mysql://%s:${MYSQL_PASSWORD}@%s/%s"
    tables: {visits: {match: "visits_*"}}
  bus:
    type: kafka
    brokers: [%q]
    tables:
      clicks: {columns: {id: int, customer_id: int, at: datetime(3)}, time: {column: at, lateness: 0s}}
      tiers: {columns: {customer_id: int, tier: text}, key: customer_id}
`

// produceKeyed takes a value, or a key and a value with " = " between them.
func produceKeyed(t *testing.T, broker *testenv.Kafka, topic, text string) {
	record := &kgo.Record{Topic: topic, Value: []byte(text)}
	if key, value, keyed := strings.Cut(text, " = "); keyed {
		if record.Key, record.Value = []byte(key), []byte(value); value == "null" {
			record.Value = nil
		}
	}
	broker.Produce(t, record)
}

var secondsFraction = regexp.MustCompile(`(T\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0*)(Z?)$`)

// comparableRows drops what JSON leaves open: the zeros that end a number or a time.
func comparableRows(t *testing.T, values map[string]string) (rows []string) {
	for _, value := range values {
		if value == "" {
			continue
		}
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		var fields map[string]any
		must(t, decoder.Decode(&fields))
		for name, field := range fields {
			switch field := field.(type) {
			case json.Number:
				fields[name], _ = new(big.Rat).SetString(string(field))
			case string:
				fields[name] = fmt.Sprintf("%q", secondsFraction.ReplaceAllString(field, "$1$2$3"))
			}
		}
		rows = append(rows, fmt.Sprint(fields))
	}
	slices.Sort(rows)
	return rows
}
