//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/client"
	"millrace/internal/testenv"
)

// visits is a project with a topic of one partition, whose events are in the order of their times.
type visits struct {
	*project
	broker *testenv.Kafka
	topic  string
	// start is some hours ago, and clock the time of the last event.
	start, clock time.Time
	sent         []visit
}

type visit struct {
	At      time.Time `json:"at"`
	User    int       `json:"user"`
	Country string    `json:"country"`
}

func newVisits(t *testing.T) *visits {
	v := &visits{project: newProject(t, testenv.SharedMySQL(t)), broker: testenv.SharedKafka(t), start: time.Now().UTC().Add(-5 * time.Hour).Truncate(time.Hour)}
	v.topic, v.clock = v.broker.NewTopic(t, 1), v.start
	return v
}

// bus declares the topic with an idle time that no test outlasts, so that only events complete a minute.
func (v *visits) bus() string {
	return fmt.Sprintf("  bus: {type: kafka, brokers: [%q], tables: {visits: {topic: %s, columns: {at: datetime(3), user: int, country: varchar(9)}, time: {column: at, lateness: 0s, idle: 1h}}}}\n",
		v.broker.Addr, v.topic)
}

func (v *visits) produce(events ...visit) {
	var records []*kgo.Record
	for _, event := range events {
		value, err := json.Marshal(event)
		must(v.t, err)
		records = append(records, &kgo.Record{Topic: v.topic, Value: value})
	}
	v.broker.Produce(v.t, records...)
}

// pass sends an event from each of some countries for each ten seconds of a span.
func (v *visits) pass(span time.Duration, countries ...string) {
	first := len(v.sent)
	for end := v.clock.Add(span); v.clock.Before(end); {
		v.clock = v.clock.Add(10 * time.Second)
		for _, country := range countries {
			v.sent = append(v.sent, visit{v.clock, len(v.sent) * len(v.sent) % 41, country})
		}
	}
	v.produce(v.sent[first:]...)
}

func (v *visits) until(what string, condition func() bool) {
	v.t.Helper()
	testenv.Eventually(v.t, what, func() bool {
		// However slow the machine, the events stay in the past.
		if time.Since(v.clock) > 2*time.Hour {
			v.pass(10*time.Second, "DE", "FR")
		}
		return condition()
	})
}

// wantExact compares a report's hits and users, for each five minutes and in all, with the events themselves.
func (v *visits) wantExact(api client.Catalog, report string) client.ReportData {
	v.t.Helper()
	hits, users := map[string]int{}, map[string]map[int]bool{}
	for _, event := range v.sent {
		for _, key := range []string{event.At.Truncate(5*time.Minute).Format(time.DateTime) + "|" + event.Country + "|", event.Country + "|", ""} {
			if hits[key]++; users[key] == nil {
				users[key] = map[int]bool{}
			}
			users[key][event.User] = true
		}
	}
	var want []string
	for key, count := range hits {
		want = append(want, fmt.Sprint(key, count, "|", len(users[key])))
	}
	slices.Sort(want)
	data, err := api.ReportData(v.t.Context(), topologyName, report, client.ReportQuery{From: "-7h", Step: "5m", GroupBy: []string{"country"}, Measures: []string{"hits", "users"}})
	must(v.t, err)
	wantLines(v.t, report, reportLines(data, append(slices.Concat(data.Rows, data.Groups), data.Total)...), want...)
	return data
}

const visitsReport = "{from: bus.visits, dimensions: [country], measures: {hits: count, users: count(distinct user)<more>}<alerts>}"

func reportOfVisits(more, alerts string) string {
	return strings.NewReplacer("<more>", more, "<alerts>", alerts).Replace(visitsReport)
}

func TestAReportOnAStreamKeepsItsHistory(t *testing.T) {
	t.Parallel()
	v := newVisits(t)
	api := office{project: v.project, server: v.addr}.api()
	save := func(traffic, sinks string) {
		v.write(v.header() + v.bus() + "views:\n  all_time: SELECT country, COUNT(*) AS n FROM bus.visits GROUP BY country\n" +
			"sinks:\n  totals: {from: all_time, to: cache, key: \"total:{country}\"}\n" + sinks +
			"reports:\n  other: " + reportOfVisits("", "") + "\n  traffic: " + traffic + "\n")
	}
	save(reportOfVisits("", ""), "")
	v.pass(20*time.Minute, "DE", "FR", "JP")
	v.killAt("before-state-commit@5", v)
	v.killAt("after-state-commit@5", v)
	running := v.startLive()
	v.wantExact(api, "traffic")

	t.Log("a late event is left out of the report and counted, but reaches other views")
	v.produce(visit{v.start.Add(time.Minute), 1, "XX"})
	v.wait()
	if data := v.wantExact(api, "traffic"); data.Late != 1 || v.cache.HGet(t.Context(), "total:XX", "n").Val() != "1" {
		t.Errorf("%d late, and the totals are %s", data.Late, v.cached("total", "country", "n"))
	}

	t.Log("edits keep what the topic has lost, and read nothing again for others")
	v.pass(3*time.Minute, "DE")
	v.wait()
	lost := len(v.sent) + 1
	v.pass(10*time.Minute, "DE", "FR")
	v.wait()
	deleted, err := v.broker.Admin.DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: v.topic, At: int64(lost)}}.Offsets())
	must(t, err)
	must(t, deleted.Error())
	edit := func(traffic, sinks string, effects ...string) {
		t.Helper()
		running.terminate()
		save(traffic, sinks)
		contains(t, v.command(0, "plan", v.file()).stdout.String(), effects...)
		running = v.startLive()
		if source, sink := running.sourceNamed("bus.visits:other"), running.sink("totals"); source.Changes+running.sourceNamed("bus.visits").Changes+sink.Resyncs > 0 {
			t.Errorf("others were rebuilt: %+v", running.report())
		}
		v.wantExact(api, "other")
	}
	edit(reportOfVisits(", each: hits / users", ", retention: 9d, alerts: {many: {measure: each, above: 1e6}}"), "", "leaves all_time, report other, report traffic alone")
	edit(reportOfVisits(", sum: sum(user)", ""), "  minutes: {from: traffic, to: cache, key: \"minute:{minute}:{country}\"}\n",
		"reads bus.visits:traffic from the start", "keeps the history of report traffic", "leaves all_time, report other alone")
	v.pass(2*time.Minute, "DE", "JP")
	v.wait()
	whole := v.wantExact(api, "traffic")
	added, err := api.ReportData(t.Context(), topologyName, "traffic", client.ReportQuery{From: "-7h", Measures: []string{"sum"}})
	must(t, err)
	if first := v.sent[lost-1].At.Truncate(time.Minute); !added.From.Equal(first) || !whole.From.Equal(v.start) {
		t.Errorf("the new measure begins at %s and the old at %s; want %s and %s", added.From, whole.From, first, v.start)
	}
	running.terminate()
	running = v.startLive("--resnapshot")
	v.wantExact(api, "traffic")

	o := office{project: v.project, server: v.addr}
	contains(t, o.do(0, "report"), "store/traffic  bus.visits  country     hits, users, sum")
	contains(t, o.do(0, "report", "store/traffic", "--from", "-7h", "--step", "total", "--measures", "hits", "--by", "country"), fmt.Sprintf("total  (all)    %d", len(v.sent)))
	contains(t, o.do(2, "report", "store/traffic", "--where", "contry=DE"), `no dimension "contry"; try "country"`)
	contains(t, o.do(2, "pause", "store/traffic"), "is a report")
	contains(t, v.get(http.StatusBadRequest, "/v1/topologies/store/reports/traffic/data?country=DE"), "a filter is filter=dimension=value")
}

func TestAReportInAFleetAlertsOnceThroughATakeOver(t *testing.T) {
	t.Parallel()
	var told output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Status, Name, Part, Text string }
		if json.NewDecoder(r.Body).Decode(&message) == nil && message.Name == "ThresholdCrossed" {
			fmt.Fprintf(&told, "%s %s: %q\n", message.Status, message.Part, message.Text)
		}
	}))
	defer hook.Close()
	v := newVisits(t)
	v.exec("CREATE TABLE orders (id INT PRIMARY KEY, at DATETIME, shop INT)", "INSERT INTO orders VALUES (1, UTC_TIMESTAMP(), 1), (2, UTC_TIMESTAMP(), 1), (3, UTC_TIMESTAMP(), 2)")
	c := newCrew(v.project, v.broker)
	api := c.api()
	v.pass(10*time.Minute, "DE", "FR")
	c.hire(client.PipelineRole)
	c.hire(client.PipelineRole)
	c.apply(c.connections() + v.bus() + fmt.Sprintf("shards: 2\nnotify: [{type: webhook, url: %q, after: 0s}]\n", hook.URL) +
		"views: {shops: \"SELECT shop, COUNT(*) AS n FROM shop.orders GROUP BY shop\"}\nsinks: {shops: {from: shops, to: cache, key: \"shop:{shop}\"}}\n" +
		"reports:\n  orders: {from: shop.orders, time: at, measures: {shops: count(distinct shop)}}\n  traffic: " +
		reportOfVisits("", ", alerts: {silent: {measure: hits, below: 1, over: 2m, for_each: country}, busy: {measure: hits, above: 100, where: {country: [DE, JP]}}}") + "\n")
	testenv.Eventually(t, "the tasks", func() bool { return c.settled(topologyName, 3, 2, nil) })
	c.do(0, "wait", topologyName)
	v.wantExact(api, "traffic")

	// A report is judged once it has caught up and its time moves.
	judged := func(part string, countries ...string) {
		t.Helper()
		testenv.Eventually(t, part, func() bool {
			if time.Since(v.clock) > time.Hour {
				v.pass(10*time.Second, countries...)
			}
			return strings.Contains(told.String(), part)
		})
	}
	judged("firing report:traffic/silent/country=FR", "DE")
	contains(t, told.String(), "hits of report traffic was 0 where country=FR in the 2m to ", "which is below 1")
	c.awaitHealth(topologyName, client.Healthy)
	c.do(0, "status", topologyName)

	lostWorker := c.tasks(topologyName)["main"]
	lostWorker.signal(syscall.SIGKILL)
	must(t, os.RemoveAll(lostWorker.state))
	v.pass(3*time.Minute, "DE")
	v.exec("DELETE FROM orders WHERE id = 3")
	testenv.Eventually(t, "the take-over", func() bool { return c.settled(topologyName, 3, 1, lostWorker) })
	c.do(0, "wait", topologyName)
	v.wantExact(api, "traffic")
	orders, err := api.ReportData(t.Context(), topologyName, "orders", client.ReportQuery{})
	must(t, err)
	wantLines(t, "the shops that have orders", reportLines(orders, orders.Total), "1")

	v.pass(time.Minute, "DE", "FR")
	judged("resolved report:traffic/silent/country=FR", "DE", "FR")
	if messages := told.String(); strings.Count(messages, "\n") != 2 {
		t.Errorf("the webhook was told:\n%s", messages)
	}
}
