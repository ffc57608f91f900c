package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

const (
	// Each team has so many, with every fault and every look-alike among them.
	teamTopologies, teamDatasets = 85, 1000

	day = 24 * time.Hour
	// history is how long before the patrol the catalog was started, and lastListing when discovery last ran.
	history, lastListing = 63 * day, time.Hour
)

// The shipped rules.
const (
	idleTable, orphanTable, smallFiles         = "idle-table", "orphan-table", "small-files"
	repeatedFailures, highRetries, ignored     = "repeated-failures", "high-retry-rate", "ignored-alerts"
	noOwner, unbounded, overProvisioned, leaks = "no-owner", "unbounded-state", "over-provisioned", "personal-data"
)

const found, passes, unknown = client.Found, client.Passed, client.Unknown

// All teams share these connections, so that the largest things in the catalog grow with it.
const (
	// core has a table that all healthy topologies read and no one owns, and down never answers.
	core, down = "core", "down"
	// The reads of lake and cache are all in logs. Those of pond and sessions are in none, and vault is read only at the endpoint.
	lake, cache, pond, sessions, vault = "lake", "cache", "pond", "sessions", "vault"
)

// verdict is one rule's on one resource.
type verdict struct{ rule, kind, resource string }

// world is a platform's history up to a patrol, and what that should then say. It asks the catalog nothing.
type world struct {
	random *rand.Rand
	end    time.Time
	named  int

	teams  []string
	people []client.Resource
	// connections has each one's YAML, and tables what its server lists.
	connections map[string]string
	tables      map[string][]*table
	// reads are the lines of the logs, and covers the paths of which those have every read.
	reads  []string
	covers []string
	events []event
	pulses map[beat][]client.Pulse

	topologies, datasets int
	// want has the planted verdicts. Any other is a pass.
	want map[verdict]string
	// nightly has the tables of one job that writes for every team.
	nightly []*table
	// steady names a topology that may go on reporting during a patrol.
	steady string
}

// team is where things are planted. It has a MySQL and a Kafka of its own.
type team struct {
	*world
	name, db, bus string
}

func plant(seed uint64, teams int, end time.Time) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), end: end,
		connections: map[string]string{}, tables: map[string][]*table{}, pulses: map[beat][]client.Pulse{}, want: map[verdict]string{},
	}
	w.teams, w.covers = []string{"platform"}, []string{"s3://lake/all", "redis://cache/0"}
	for _, name := range []string{lake, pond, vault} {
		w.connect(name, "platform", `type: iceberg, url: "http://%s.invalid"`)
	}
	w.connect(core, "", mysqlConnection)
	w.connect(down, "platform", mysqlConnection)
	w.connect(sessions, "platform", `type: redis, url: "redis://%s/0"`)
	w.connect(cache, "", `type: redis, url: "redis://%s/0"`)
	w.wantOf(noOwner, found, w.add(core, "countries"))
	w.partialLogs()
	for i := range teams {
		t := team{w, fmt.Sprint("team-", i), fmt.Sprint("db", i), fmt.Sprint("bus", i)}
		w.teams, w.covers = append(w.teams, t.name), append(w.covers, "mysql://"+t.db, "kafka://"+t.bus)
		w.connect(t.db, t.name, mysqlConnection)
		w.connect(t.bus, t.name, `type: kafka, brokers: ["%s:9092"], tables: {clicks: {format: json, columns: {slot: bigint, at: datetime}, time: {column: at, lateness: 1m}}}`)
		w.add(t.bus, "clicks")
		t.person(t.name, map[string]any{"lead": true})
		for _, planter := range planters {
			planter(t)
		}
		t.healthy((i+1)*teamTopologies, (i+1)*teamDatasets)
	}
	w.read(w.nightly[0], day)
	w.job("nightly", w.table("staging"), w.nightly...)
	return w
}

var planters = []func(team){
	team.idleTables, team.idleJobs, team.unseenReads, team.orphans, team.smallFiles,
	team.owners, team.personalData, team.state, team.failures, team.retries, team.alerts, team.capacity,
}

const mysqlConnection = `type: mysql, url: "mysql://cdc@%s/app"`

func (w *world) connect(name, owner, settings string) {
	w.connections[name] = fmt.Sprintf("version: 1\n%sconnections:\n  %s: {%s}\n", ownerLine(owner), name, fmt.Sprintf(settings, name))
}

func ownerLine(owner string) string {
	if owner == "" {
		return ""
	}
	return "owner: " + owner + "\n"
}

// nameFor says what a thing is, for whoever reads of a difference. Chance comes first, so that a page of resources has all sorts.
func (w *world) nameFor(what string) string {
	w.named++
	return fmt.Sprintf("%c%c%d_%s", 'a'+w.random.IntN(26), 'a'+w.random.IntN(26), w.named, strings.ReplaceAll(what, " ", "_"))
}

func (w *world) person(team string, features map[string]any) (name string) {
	name = w.nameFor("person")
	w.people = append(w.people, client.Resource{Name: name, Owner: team, Features: features})
	return name
}

func (w *world) ago(span time.Duration) time.Time { return w.end.Add(-span) }

// table is a dataset as its server lists it.
type table struct {
	client.Shape
	// late says that only the last listing has it.
	late bool
}

func (t *table) name() string { return t.Connection + "." + t.Table }

// add gives a server a table, whose age it does not tell.
func (w *world) add(connection, name string) *table {
	t := &table{Shape: catalogtest.Table(name, "id", "country", "email", "total", "paid", "created_at", "updated_at", "note")}
	t.Connection, t.Storage = connection, &client.Storage{Bytes: w.random.Int64N(1 << 36)}
	w.tables[connection], w.datasets = append(w.tables[connection], t), w.datasets+1
	return t
}

// stored is add for an old table of a warehouse, or for old keys.
func (w *world) stored(connection, name string) *table {
	t := w.add(connection, name)
	t.Storage.CreatedAt, t.Storage.WrittenAt = w.ago(200*day), w.ago(70*day)
	if t.Storage.Path = "redis://" + connection + "/0/" + name + ":*"; connection != cache && connection != sessions {
		t.Storage.Path, t.Storage.Files, t.Storage.SmallFiles, t.Storage.Partitions = "s3://"+connection+"/all/"+name, 400, 12, 10
	}
	return t
}

// table is an old one that another engine has made in the lake.
func (w *world) table(what string) *table { return w.tableIn(lake, what) }

func (w *world) tableIn(warehouse, what string) *table {
	t := w.stored(warehouse, w.nameFor(what))
	return t.at(t.Storage.Path)
}

// at moves a table to a folder. As in a real warehouse, that is also how other engines name it.
func (t *table) at(folder string) *table {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(folder, "s3://"), "/")
	t.Storage.Path, t.Location = folder, client.Location{Namespace: "s3://" + bucket, Name: key}
	return t
}

// read puts a read of one of its files, or keys, in the logs.
func (w *world) read(t *table, ago time.Duration) *table {
	return w.readBy(fmt.Sprint("analyst-", w.random.IntN(50)), t, ago)
}

func (w *world) readBy(reader string, t *table, ago time.Duration) *table {
	path, isKeys := strings.CutSuffix(t.Storage.Path, "*")
	switch {
	case isKeys:
		path += "17"
	case path == "":
		path = "mysql://" + t.Connection + "/" + t.Table
	default:
		path += "/data/00001.parquet"
	}
	w.reads = append(w.reads, fmt.Sprintf("%d,%s,%s\n", w.ago(ago).Unix(), path, reader))
	return t
}

func (w *world) wantOf(rule, result string, tables ...*table) {
	for _, t := range tables {
		w.want[verdict{rule, client.KindDataset, t.name()}] = result
	}
}

// healthy fills the world up to some numbers, with topologies that run well and tables that are read.
func (t team) healthy(topologies, datasets int) {
	lately := func() time.Duration { return time.Duration(1+t.random.IntN(58)) * day }
	for t.topologies < topologies {
		p := t.topology("healthy")
		p.view = "SELECT t.id, t.total, c.note FROM " + p.source.name() + " t JOIN core.countries c ON c.id = t.country"
		for range t.random.IntN(3) {
			t.read(p.sink(lake), lately())
		}
		t.steady = p.running().name
	}
	// One is left for the nightly job to read.
	for t.datasets < datasets-1 {
		if t.random.IntN(20) == 0 {
			t.read(t.add(t.db, t.nameFor("healthy")), lately())
			continue
		}
		healthy := t.table("healthy")
		for range 1 + t.random.IntN(3) {
			t.read(healthy, lately())
		}
	}
}
