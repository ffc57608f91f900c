//go:build servers

package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"millrace/connectors/mysql"
	"millrace/internal/engine"
	"millrace/internal/state"
	"millrace/internal/testenv"
	"millrace/topology"
	"millrace/topology/planner"
)

// run is a script being played on MySQL and on the engine.
type run struct {
	*testing.T
	*script
	random   *rand.Rand
	tally    *tally
	database string
	conn     *client.Conn
	source   *mysql.Source
	schemas  map[string]planner.Schema
	location *time.Location

	planned *planner.Result
	kept    []*keptView
	dir     string
	store   *state.Store
	engine  *engine.Engine
	// held has the rows that the engine was given of each table.
	held []bag
	now  time.Time
	// done counts the steps taken.
	done int
}

// keptView is a view that the engine keeps.
type keptView struct {
	view
	*planner.View
	// rows is the sum of its changes.
	rows                     bag
	filled, doubted, settled bool
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%s, step %d: %v", r.name, r.done, err)
	}
}

func (r *run) exec(statements ...string) {
	r.Helper()
	for _, statement := range statements {
		if _, err := r.conn.Execute(statement); err != nil {
			r.Fatalf("%s: %v", statement, err)
		}
	}
}

func play(t *testing.T, s *script, counts *tally) {
	server := testenv.SharedMySQL(t)
	r := &run{T: t, script: s, random: rand.New(rand.NewPCG(s.seed, 1)), tally: counts, database: server.NewDatabase(t), dir: t.TempDir(), now: start}
	defer func() {
		if cause := recover(); cause != nil {
			t.Errorf("%s, step %d: panic: %v\n%s", s.name, r.done, cause, debug.Stack())
		}
	}()
	r.conn = server.Root(t, r.database)
	defer r.exec("DROP DATABASE " + r.database)
	r.exec(fmt.Sprintf("SET time_zone = '%s', group_concat_max_len = 1000000, timestamp = %d", s.zone, r.now.Unix()))
	r.exec(s.setup...)
	config, err := mysql.ParseURL(server.URL(r.database))
	r.must(err)
	config.TLS.Mode = mysql.TLSDisabled
	r.source = mysql.Open(config)
	defer r.source.Close()
	tables, err := r.source.Tables(t.Context(), r.database)
	r.must(err)
	r.schemas = map[string]planner.Schema{"db": {Source: "db", Tables: tables}}
	if r.admit(); len(r.kept) == 0 {
		return
	}
	r.open()
	defer func() { r.must(r.store.Close()) }()
	r.load()
	r.compare()
	fleets := r.startFleets()
	for _, next := range s.steps {
		r.apply(next)
		r.compare()
		for _, f := range fleets {
			f.step()
		}
	}
	for _, v := range r.kept {
		counts.finish(v)
	}
}

func wholeWord(word string) *regexp.Regexp { return regexp.MustCompile(`\b` + word + `\b`) }

// needs returns a view after those that it reads.
func (s *script) needs(v view) []view {
	needed, text := []view{v}, v.ours()
	for _, earlier := range slices.Backward(s.views[:slices.Index(s.views, v)]) {
		if strings.Contains(text, earlier.name) && wholeWord(earlier.name).MatchString(text) {
			needed, text = append(needed, earlier), text+" "+earlier.ours()
		}
	}
	slices.Reverse(needed)
	return needed
}

func (r *run) plan(views []view) (_ *planner.Result, problems topology.Problems) {
	text := fmt.Sprintf("version: 1\nname: t\ntimezone: '%s'\nconnections:\n  db: {type: mysql, url: 'mysql://u@h/db'}\n  lake: {type: iceberg, url: 'sqlite:c.db'}\nviews:\n", r.zone)
	sinks := "sinks:\n"
	for _, v := range views {
		text += fmt.Sprintf("  %s: %q\n", v.name, v.ours())
		sinks += fmt.Sprintf("  to_%s: {from: %[1]s, to: lake, table: n.%[1]s}\n", v.name)
	}
	parsed, err := topology.Parse("t.yaml", []byte(text+sinks), func(string) (string, bool) { return "", false })
	r.must(err)
	r.location = parsed.Zone
	defer func() {
		if cause := recover(); cause != nil {
			problems.Add(topology.Pos{}, "panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return planner.Plan(parsed, r.schemas)
}

// admit plans together the views that both sides take alone.
func (r *run) admit() {
	var admitted []view
	for _, v := range r.views {
		needed := r.needs(v)
		if slices.ContainsFunc(needed[:len(needed)-1], func(read view) bool { return !slices.Contains(admitted, read) }) {
			r.tally.skip("reads a view that was refused")
		} else if _, _, err := ask(r.conn, v.theirs()); err != nil {
			r.tally.skip("MySQL: " + err.Error())
			r.Logf("MySQL refuses %s: %v", v, err)
		} else if _, problems := r.plan(needed); len(problems) == 0 {
			admitted = append(admitted, v)
		} else if message := problems[0].Message; !r.tally.refuse(message) {
			r.report(v, "refused: "+message)
		}
	}
	if len(admitted) == 0 {
		return
	}
	planned, problems := r.plan(admitted)
	r.must(problems.Err())
	r.planned = planned
	for i, v := range admitted {
		r.kept = append(r.kept, &keptView{view: v, View: planned.Sinks[i].View, rows: bag{}})
	}
}

func (r *run) open() {
	var emits []engine.Emit
	for _, v := range r.kept {
		emits = append(emits, v.rows.add)
	}
	store, err := state.Open(r.dir, 8<<20)
	r.must(err)
	r.store, r.engine = store, engine.New(r.planned.Plan, store, emits)
}

// read returns a table's rows with the columns that the plan uses.
func (r *run) read(table int) bag {
	rows := bag{}
	sql, columns := planner.SelectAll(r.planned.Plan.Tables[table])
	r.must(r.source.Query(r.Context(), sql, columns, time.UTC, func(packed []byte) error { return rows.add(packed, 1) }))
	return rows
}

func (r *run) load() {
	for table := range r.planned.Plan.Tables {
		r.held = append(r.held, r.read(table))
		for _, packed := range slices.Sorted(maps.Keys(r.held[table])) {
			r.must(r.engine.Load(table, []byte(packed), r.held[table][packed], false))
		}
	}
	r.must(r.engine.Tick(r.now))
	r.must(r.engine.Build())
	for _, v := range r.kept {
		r.must(engine.Evaluate(v.View.View, r.store, v.rows.add))
	}
}

func (r *run) write(next step) {
	r.done, r.now = r.done+1, r.now.Add(next.wait)
	r.exec(fmt.Sprint("SET timestamp = ", r.now.Unix()), "BEGIN")
	r.exec(append(slices.Clone(next.statements), "COMMIT")...)
}

func (r *run) stage(table int) {
	for packed, weight := range r.held[table] {
		r.engine.Stage(table, []byte(packed), -weight)
	}
	r.held[table] = r.read(table)
	for packed, weight := range r.held[table] {
		r.engine.Stage(table, []byte(packed), weight)
	}
}

func (r *run) apply(next step) {
	if r.random.IntN(6) == 0 {
		r.applyAsEdit(next)
		return
	}
	r.write(next)
	for table := range r.held {
		r.stage(table)
	}
	r.must(r.engine.Tick(r.now))
	r.must(r.engine.Step())
	switch r.random.IntN(12) {
	case 0:
		r.must(r.store.Commit(nil))
		r.must(r.store.Close())
		r.open()
		r.must(r.engine.Build())
	case 1:
		// Freezing moves the buffers into runs.
		frozen, err := r.store.Freeze()
		r.must(err)
		r.must(frozen.Close())
	}
}

// report prints a failure with the rows of the moment, in the form of the regression file.
func (r *run) report(v view, fault string) {
	if why, known := exceptions[r.name+" "+v.name]; known {
		r.tally.skip(why)
		return
	}
	lines := []string{fmt.Sprintf("== %s, step %d, at %s", r.name, r.done, r.now.In(r.location).Format(time.DateTime)), "zone " + r.zone}
	var views []string
	for _, needed := range r.needs(v) {
		views = append(views, needed.String())
	}
	for _, t := range r.schemas["db"].Tables {
		if !wholeWord(`db\.` + t.Name).MatchString(strings.Join(views, " ")) {
			continue
		}
		lines = append(lines, r.setup[slices.IndexFunc(r.setup, func(s string) bool { return strings.HasPrefix(s, "CREATE TABLE "+t.Name+" ") })])
		var quoted []string
		for _, c := range t.Columns {
			quoted = append(quoted, "QUOTE("+c.Name+")")
		}
		result, err := r.conn.Execute(fmt.Sprintf("SELECT GROUP_CONCAT('(', CONCAT_WS(',', %s), ')' SEPARATOR ', ') FROM %s",
			"CONVERT("+strings.Join(quoted, " USING utf8mb4), CONVERT(")+" USING utf8mb4)", t.Name))
		r.must(err)
		if rows, _ := result.GetString(0, 0); rows != "" {
			lines = append(lines, "INSERT INTO "+t.Name+" VALUES "+rows)
		}
	}
	r.Errorf("\n%s\n%s", strings.Join(append(lines, views...), "\n"), fault)
}
