//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testenv"
)

// otherSink is a kind of sink that a test reads and spoils with a native client.
type otherSink struct {
	name, declared string
	// read returns the rows by id.
	read func() map[string]record
	// plant stores a row as another program would.
	plant  func(id int, body string)
	exists func() bool
}

func (p *project) otherSinks() (connections string, sinks []otherSink) {
	t := p.t
	broker, search, hbase := testenv.SharedKafka(t), testenv.SharedElasticsearch(t), testenv.SharedHBase(t)
	topic, index, table := broker.NewTopic(t, 1), search.NewName(t), hbase.TableName()
	hbase.CreateTable(t, table, "d", "theirs")
	t.Cleanup(func() { hbase.DropTable(t, table) })
	object := func(id int, body string) string { return fmt.Sprintf(`{"id":%d,"body":%q}`, id, body) }
	connections = fmt.Sprintf("  bus: {type: kafka, brokers: [%q]}\n  search: {type: elasticsearch, url: %q}\n  wide: {type: hbase, zookeeper: %q}\n",
		broker.Addr, search.URL, hbase.ZooKeeper)
	return connections, []otherSink{{
		name: "topic", declared: "to: bus, topic: " + topic,
		read: func() map[string]record {
			rows := map[string]record{}
			for _, r := range (shopTopics{project: p, broker: broker}).records(topic) {
				rows[p.parseDocument(string(r.Key))["id"]] = p.parseDocument(string(r.Value))
			}
			return rows
		},
		plant: func(id int, body string) {
			broker.Produce(t, &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: []byte(object(id, body))})
		},
		exists: func() bool {
			listed, err := broker.Admin.ListTopics(t.Context(), topic, "millrace.sink."+topic)
			must(t, err)
			return listed.Has(topic) || listed.Has("millrace.sink."+topic)
		},
	}, {
		name: "index", declared: "to: search, index: " + index,
		read: func() map[string]record {
			var answer struct {
				Hits struct {
					Hits []struct {
						ID     string          `json:"_id"`
						Source json.RawMessage `json:"_source"`
					}
				}
			}
			must(t, json.Unmarshal(search.Do(t, http.MethodGet, "/"+index+"/_search?size=100", ""), &answer))
			rows := map[string]record{}
			for _, hit := range answer.Hits.Hits {
				rows[hit.ID] = p.parseDocument(string(hit.Source))
			}
			return rows
		},
		plant: func(id int, body string) {
			search.Do(t, http.MethodPut, fmt.Sprintf("/%s/_doc/%d?refresh=true", index, id), object(id, body))
		},
		exists: func() bool {
			return strings.Contains(string(search.Do(t, http.MethodGet, "/_cat/indices?expand_wildcards=all", "")), index)
		},
	}, {
		name: "table", declared: "to: wide, table: " + table,
		read: func() map[string]record {
			rows := map[string]record{}
			for key, cells := range hbase.Rows(t, table) {
				rows[key] = record{"body": cells["d:body"], "_deleted_at": cells["d:_deleted_at"]}
			}
			return rows
		},
		plant: func(id int, body string) {
			hbase.Put(t, table, fmt.Sprint(id), testenv.HBaseCells{"d:id": fmt.Sprint(id), "d:body": body, "theirs:note": "kept"})
		},
		exists: func() bool {
			rows := hbase.Rows(t, table)
			if rows["9"]["theirs:note"] != "kept" {
				t.Errorf("another family's cell is gone: %v", rows)
			}
			maps.DeleteFunc(rows, func(_ string, cells testenv.HBaseCells) bool { return len(cells) == 1 && cells["theirs:note"] != "" })
			return len(rows) > 0
		},
	}}
}

func TestAdoptKeepRepairAndRemoveInKafkaElasticsearchAndHBase(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE notes (id BIGINT PRIMARY KEY, body VARCHAR(20))", fill("notes", 3, "n, 'first'"))
	connections, sinks := p.otherSinks()
	save := func(name, options string) {
		p.name = name
		text := strings.Replace(p.header(), topologyName, name, 1) + connections + "sinks:\n"
		for _, s := range sinks {
			text += fmt.Sprintf("  %s: {from: shop.notes, mode: keep_deleted, %s %s}\n", s.name, options, s.declared)
		}
		p.write(text)
	}
	o := p.office()
	save(topologyName, "")
	p.command(0, "run", p.file(), "--once")
	save("stranger", "")
	if refused := o.do(2, "check", p.file()); strings.Count(refused, "adopt: true") != len(sinks) {
		t.Fatalf("check printed:\n%s", refused)
	}
	contains(t, o.do(2, "remove", p.file(), "--with-data", "--yes"), "store/topic owns", "store/index owns", "store/table owns")

	save("stranger", "adopt: true,")
	p.startLive()
	p.exec("UPDATE notes SET body = 'last' WHERE id = 1", "DELETE FROM notes WHERE id = 1")
	p.wait()
	for _, s := range sinks {
		s.plant(2, "wrong")
		s.plant(9, "stray")
	}
	if printed := o.do(0, "verify", p.name, "--repair"); strings.Count(printed, "2 repaired, no difference left") != len(sinks) {
		t.Fatalf("verify printed:\n%s", printed)
	}
	for _, s := range sinks {
		got := map[string]string{}
		for id, r := range s.read() {
			if got[id] = r["body"]; r["_deleted_at"] != "" {
				got[id] += " deleted"
			}
		}
		if diff := cmp.Diff(map[string]string{"1": "last deleted", "2": "first", "3": "first", "9": "stray deleted"}, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", s.name, diff)
		}
	}

	o.do(0, "remove", p.name, "--with-data", "--yes")
	for _, s := range sinks {
		if s.exists() {
			t.Errorf("%s is still there", s.name)
		}
	}
}
