//go:build servers

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"millrace/internal/testenv"
)

var (
	soakTime   = flag.Duration("soak", 0, "soak for this long, with every kind of server")
	soakFaults = flag.Int("faults", 0, "soak through at least this many faults (default: each kind once)")
	soakSeed   = flag.Uint64("seed", 1, "the seed of the soak's writes and faults")
)

// soak is two workers with one topology's views. One is killed at random, and the other never, so that a leak shows.
type soak struct {
	*project
	random           *rand.Rand
	writes           *writer
	steady, mortal   *soakWorker
	toMySQL, toRedis *throttle
	// far is nil in the short form.
	far *farServers

	// columns has the ones that DDL has added, as table.column. edited says which of two filters a view has.
	columns map[string]bool
	edited  bool
	seen    map[string]int
	samples []soakSample
}

type soakWorker struct {
	*project
	prefix  string
	running *process
}

type soakSample struct{ resident, heap, goroutines, files float64 }

var soakTables = []string{
	"CREATE TABLE notes (id INT PRIMARY KEY, customer_id INT, body VARCHAR(40), FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE tags (note_id INT, tag INT, PRIMARY KEY (note_id, tag), FOREIGN KEY (note_id) REFERENCES notes (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	fill("notes", 200, "n, 1 + n % 99, 'first'"), fill("tags", 400, "1 + n DIV 3, n"),
}

var soakWrites = statements(map[string]func(*rand.Rand) any{"note": between(1, 300), "customer": between(1, 125), "n": between(0, 9)},
	"INSERT INTO notes (id, customer_id, body) VALUES (<note>, <customer>, 'note <n>')",
	"INSERT INTO notes (id, customer_id) VALUES (<note>, <customer>)",
	"UPDATE notes SET customer_id = <customer>, body = 'moved <n>' WHERE id = <note>",
	"INSERT INTO tags VALUES (<note>, <n>)",
	"DELETE FROM tags WHERE note_id = <note> AND tag > <n>",
)

func newSoak(t *testing.T) *soak {
	s := &soak{project: newProject(t, testenv.StartMySQL(t, testenv.MySQLOptions{GTID: true})), columns: map[string]bool{}, seen: map[string]int{}}
	s.random, s.writes = rand.New(rand.NewPCG(*soakSeed, 1)), s.openShop(1000)
	s.exec(soakTables...)
	shopWrites := s.writes.statement
	s.writes.random, s.writes.statement = rand.New(rand.NewPCG(*soakSeed, 2)), func(random *rand.Rand) string { return pick(random, shopWrites, shopWrites, soakWrites)(random) }
	s.views["tagged"] = "SELECT t.tag, COUNT(*) AS notes, MAX(t.note_id) AS last FROM shop.tags t GROUP BY t.tag"
	s.toMySQL, s.toRedis = newThrottle(t, s.mysql.Addr), newThrottle(t, s.redis.Addr)
	if *soakTime > 0 {
		s.far = startFarServers(t)
	}
	s.steady, s.mortal = s.newWorker("steady"), s.newWorker("mortal")
	return s
}

func (s *soak) newWorker(prefix string) *soakWorker {
	own := *s.project
	own.dir, own.addr = s.t.TempDir(), testenv.FreeAddr(s.t)
	own.state, own.env = own.dir+"/state", append(slices.Clone(own.env), "S3_SECRET="+testenv.S3SecretKey)
	const often = "commit: 500ms, keep_snapshots: 20,"
	own.sinks = []sink{
		{name: "sales", from: "sales", key: prefix + "-sale:{id}"}, {name: "tagged", from: "tagged", key: prefix + "-tag:{tag}"},
		{name: "notes", from: "shop.notes", key: prefix + "-note:{id}"}, {name: "notes_lake", from: "shop.notes", table: "shop.notes", options: often},
		{name: "sales_lake", from: "sales", table: "shop.sales", options: often}, {name: "visits_lake", from: "shop.visits", table: "shop.visits", options: often},
	}
	w := &soakWorker{project: &own, prefix: prefix}
	s.save(w)
	w.running = w.start()
	return w
}

// save writes a worker's file, whose servers are behind proxies.
func (s *soak) save(w *soakWorker) {
	w.save()
	text, err := os.ReadFile(w.file())
	must(s.t, err)
	topology := strings.NewReplacer(s.mysql.Addr, s.toMySQL.addr, s.redis.Addr, s.toRedis.addr).Replace(string(text))
	if s.far != nil {
		topology = s.far.extend(topology, w.prefix)
	}
	w.write(topology)
}

func (s *soak) workers() []*soakWorker { return []*soakWorker{s.steady, s.mortal} }

// write commits some transactions, spread over a time.
func (s *soak) write(over time.Duration) {
	const bursts = 5
	for range bursts {
		s.writes.write(8)
		time.Sleep(over / bursts)
	}
}

// check wants no difference in any sink.
func (s *soak) check() {
	s.t.Helper()
	s.exec("INSERT IGNORE INTO notes (id, customer_id) SELECT id, id FROM customers LIMIT 9", "INSERT IGNORE INTO tags SELECT id, 0 FROM notes LIMIT 9", "INSERT INTO visits VALUES (0, 'home')")
	for _, w := range s.workers() {
		w.running.report()
		w.wait()
		if w.compare(w.sinks...); s.far != nil {
			s.far.check(w)
		}
	}
}

func (s *soak) sample() {
	metrics := s.steady.get(http.StatusOK, "/metrics")
	read := func(name string) float64 {
		value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(metrics)[1], 64)
		must(s.t, err)
		return value
	}
	s.samples = append(s.samples, soakSample{read("process_resident_memory_bytes"), read("go_memstats_next_gc_bytes"), read("go_goroutines"), read("process_open_fds")})
}

// wantFlat compares the last quarter of the samples with the second, by their medians.
func (s *soak) wantFlat() {
	quarter := len(s.samples) / 4
	for name, of := range map[string]func(soakSample) float64{
		"resident MiB": func(x soakSample) float64 { return x.resident / (1 << 20) }, "heap goal MiB": func(x soakSample) float64 { return x.heap / (1 << 20) },
		"goroutines": func(x soakSample) float64 { return x.goroutines }, "open files": func(x soakSample) float64 { return x.files },
	} {
		var medians []float64
		for samples := range slices.Chunk(s.samples[len(s.samples)-4*quarter:], quarter) {
			var values []float64
			for _, x := range samples {
				values = append(values, of(x))
			}
			slices.Sort(values)
			medians = append(medians, values[len(values)/2])
		}
		if s.t.Logf("%s by quarter: %.0f", name, medians); medians[3] > 1.25*medians[1] {
			s.t.Errorf("%s grew", name)
		}
	}
}

// faultsPerCheck is how many pass between comparisons, which find a difference nearer to its cause.
const faultsPerCheck = 50

func TestSoak(t *testing.T) {
	t.Parallel()
	s := newSoak(t)
	s.check()
	faults, began, count := s.faults(), time.Now(), 0
	var deck []fault
	for ; count < max(*soakFaults, len(faults)) || time.Since(began) < *soakTime; count++ {
		// Each is dealt once before any is again, and then as often as its weight says.
		for len(deck) == 0 {
			for _, f := range faults {
				deck = append(deck, slices.Repeat([]fault{f}, 1+min(count, 1)*(f.weight-1))...)
			}
			s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		next := deck[0]
		deck, s.seen[next.name] = deck[1:], s.seen[next.name]+1
		t.Logf("fault %d, at %s: %s", count+1, time.Since(began).Round(time.Second), next.name)
		next.strike()
		pause := 500 * time.Millisecond
		if s.far != nil {
			s.far.produce(t)
			pause *= 5
		}
		s.write(time.Duration(s.random.Int64N(2 * int64(pause))))
		s.mortal.running.report()
		if s.sample(); (count+1)%faultsPerCheck == 0 {
			s.check()
		}
	}
	s.check()
	var kinds []string
	for _, name := range slices.Sorted(maps.Keys(s.seen)) {
		kinds = append(kinds, fmt.Sprint(s.seen[name], " ", name))
	}
	t.Logf("seed %d: %d faults and %d transactions in %s, with no difference: %s", *soakSeed, count, s.writes.transactions, time.Since(began).Round(time.Second), strings.Join(kinds, ", "))
	if s.far != nil {
		s.wantFlat()
	}
}
