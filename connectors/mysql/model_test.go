//go:build servers

package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

// state is a consumer's copy: for each table, its rows by key, or without one, by the whole row.
type state []map[string]stored

type stored struct {
	row   string
	count int64
}

func (s state) clone() state {
	clone := make(state, len(s))
	for i := range s {
		clone[i] = maps.Clone(s[i])
	}
	return clone
}

// rows is in the form of fixture.truth.
func (s state) rows() [][]string {
	tables := make([][]string, len(s))
	for i, table := range s {
		for _, entry := range table {
			tables[i] = append(tables[i], slices.Repeat([]string{entry.row}, int(entry.count))...)
		}
		slices.Sort(tables[i])
	}
	return tables
}

// model is the slow, obvious consumer. It fails the Read at anything that breaks the contract.
type model struct {
	tables state
	// fresh has an entry for each table, which is nil unless that is being copied.
	fresh state
	notes connectors.Notes
	exact bool
	// torn says that a table which is not being copied has changed since the last Live batch.
	torn bool
}

// checkpoint is what a consumer that was killed would find again.
type checkpoint struct {
	position connectors.Position
	model
}

func (m model) clone() model {
	m.tables, m.fresh, m.notes = m.tables.clone(), m.fresh.clone(), maps.Clone(m.notes)
	return m
}

func newModel(tables int) model {
	m := model{notes: connectors.Notes{}}
	for range tables {
		m.tables, m.fresh = append(m.tables, map[string]stored{}), append(m.fresh, map[string]stored{})
	}
	return m
}

func (m *model) apply(reads []connectors.TableRead, batch *connectors.Batch) error {
	m.exact = batch.Mode == connectors.Exact
	if batch.Mode == connectors.Copy && len(batch.Progress) != len(reads) {
		return errors.New("contract: a Copy batch lacks its progress")
	}
	if m.exact && batch.Position != "" && len(batch.Changes) > 0 && (len(batch.Ends) == 0 || batch.Ends[len(batch.Ends)-1] != len(batch.Changes)) {
		return errors.New("contract: a position is inside a transaction")
	}
	maps.Copy(m.notes, batch.Notes)
	maps.DeleteFunc(m.notes, func(_ string, note []byte) bool { return note == nil })
	for _, table := range batch.Clear {
		m.fresh[table] = map[string]stored{}
	}
	for table, fresh := range m.fresh {
		if m.exact && fresh != nil {
			m.tables[table], m.fresh[table], m.torn = fresh, nil, false
		}
	}
	at := 0
	for _, orphan := range batch.Orphans {
		if err := m.change(reads, batch.Mode, batch.Changes[at:orphan.At]); err != nil {
			return err
		}
		at = orphan.At
		m.act(reads, orphan)
	}
	if err := m.change(reads, batch.Mode, batch.Changes[at:]); err != nil || !m.torn || batch.Position == "" {
		return err
	}
	return errors.New("contract: a position is between a change to a kept table and the end of the copy")
}

func (m *model) written(table int) map[string]stored {
	if m.fresh[table] != nil {
		return m.fresh[table]
	}
	m.torn = !m.exact && slices.ContainsFunc(m.fresh, func(fresh map[string]stored) bool { return fresh != nil })
	return m.tables[table]
}

func keyOf(read connectors.TableRead, packed []byte) string {
	if keyed := len(read.Table.Key); keyed > 0 {
		return string(row.Prefix(packed, keyed))
	}
	return string(packed)
}

func (m *model) change(reads []connectors.TableRead, mode connectors.Mode, changes connectors.Changes) error {
	for change := range changes.All() {
		table, key, keyed := m.written(change.Table), keyOf(reads[change.Table], change.Row), len(reads[change.Table].Table.Key) > 0
		if keyed && mode == connectors.Overlay && m.fresh[change.Table] != nil {
			if delete(table, key); change.Weight < 0 {
				continue
			}
		}
		old := table[key]
		switch count := old.count + change.Weight; {
		case count < 0, keyed && count > 1, old.count > 0 && old.row != string(change.Row):
			return fmt.Errorf("contract: in mode %d, %+d of %.200q meets %d of %.200q", mode, change.Weight, change.Row, old.count, old.row)
		case count == 0:
			delete(table, key)
		default:
			table[key] = stored{string(change.Row), count}
		}
	}
	return nil
}

func (m *model) act(reads []connectors.TableRead, orphan connectors.Orphan) {
	action := orphan.Action
	read, table := reads[action.Table], m.written(action.Table)
	var own []int
	for _, column := range read.Table.Cascades[action.Cascade].Columns {
		own = append(own, slices.Index(read.Columns, column))
	}
	pack := func(fields [][]byte, places ...int) (packed []byte) {
		for _, place := range places {
			packed = row.AppendField(packed, fields[place])
		}
		return packed
	}
	var relayed []connectors.Orphan
	for key, child := range maps.Clone(table) {
		before, to := make([][]byte, len(read.Columns)), make([][]byte, len(own))
		if row.Split(before, []byte(child.row)); !bytes.Equal(pack(before, own...), orphan.From) {
			continue
		}
		if delete(table, key); !action.Removes && !action.Nulls {
			row.Split(to, orphan.To)
		}
		after := slices.Clone(before)
		for i, place := range own {
			after[place] = to[i]
		}
		if !action.Removes {
			var packed []byte
			for _, field := range after {
				packed = row.AppendField(packed, field)
			}
			table[keyOf(read, packed)] = stored{string(packed), child.count + table[keyOf(read, packed)].count}
		}
		for _, relay := range action.Relays {
			if from, to := pack(before, relay.Referenced...), pack(after, relay.Referenced...); action.Removes || !bytes.Equal(from, to) {
				relayed = append(relayed, connectors.Orphan{Action: relay.Action, From: from, To: to})
			}
		}
	}
	for _, next := range relayed {
		m.act(reads, next)
	}
}

// fixture is a database with a source for it.
type fixture struct {
	t        *testing.T
	server   *testenv.MySQL
	database string
	config   Config
	reads    []connectors.TableRead
	stale    []int
	altered  func(context.Context) error
}

func newFixture(t *testing.T, server *testenv.MySQL, statements ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, server: server, database: server.NewDatabase(t)}
	f.config = must[Config](t)(ParseURL(server.URL(f.database)))
	f.exec(statements...)
	return f
}

func must[T any](t testing.TB) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (f *fixture) exec(statements ...string) {
	f.t.Helper()
	f.server.Exec(f.t, f.database, statements...)
}

// fill is a statement that inserts values, which are in terms of n, for each n from 1 to count.
func fill(table string, count int, values string) string {
	numbers := fmt.Sprintf("SELECT a.n * 256 + b.n + 1 AS n FROM %s a, %[1]s b WHERE a.n <= %d", everyByte, count/256)
	return fmt.Sprintf("INSERT INTO %s SELECT %s FROM (%s) numbers WHERE n <= %d ORDER BY n", table, values, numbers, count)
}

func (f *fixture) open() *Source {
	source := Open(f.config)
	f.t.Cleanup(func() { _ = source.Close() })
	return source
}

// request asks for the named tables, or all: each as name, or as name:column,column.
func (f *fixture) request(names ...string) *fixture {
	f.t.Helper()
	f.reads = nil
	for _, table := range must[[]row.Table](f.t)(f.open().Tables(f.t.Context(), f.database)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.Split(name, ":")[0] == table.Name })
		if i < 0 && len(names) > 0 {
			continue
		}
		read := connectors.TableRead{Table: table, Columns: slices.Clone(table.Key)}
		for c, column := range table.Columns {
			wanted := i < 0 || names[i] == table.Name || slices.Contains(strings.Split(strings.Split(names[i], ":")[1], ","), column.Name)
			if wanted && !slices.Contains(read.Columns, c) {
				read.Columns = append(read.Columns, c)
			}
		}
		f.reads = append(f.reads, read)
	}
	return f
}

func selectOf(read connectors.TableRead) (sql string, columns []row.Column) {
	var names []string
	for _, i := range read.Columns {
		column := read.Table.Columns[i]
		names, columns = append(names, quoteName(column.Name)), append(columns, row.Column{Name: column.Name, Type: column.Type})
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM " + quoteTable(read.Table.Database, read.Table.Name), columns
}

// truth is the tables' packed rows, sorted, as Query gives them.
func (f *fixture) truth() [][]string {
	f.t.Helper()
	config := f.config
	config.Addr = f.server.Addr
	source := Open(config)
	defer source.Close()
	tables := make([][]string, len(f.reads))
	for i, read := range f.reads {
		sql, columns := selectOf(read)
		err := source.Query(f.t.Context(), sql, columns, time.UTC, func(packed []byte) error {
			fields := make([][]byte, len(columns))
			if row.Split(fields, packed); read.Share == nil || read.Share.Owner()(fields[read.Share.Column]) {
				tables[i] = append(tables[i], string(packed))
			}
			return nil
		})
		if err != nil {
			f.t.Fatal(err)
		}
		slices.Sort(tables[i])
	}
	return tables
}

func (f *fixture) expect(got state, want [][]string) {
	f.t.Helper()
	for i, rows := range got.rows() {
		if !slices.Equal(rows, want[i]) {
			f.t.Fatalf("table %s has %d rows, and MySQL's %d (-MySQL +ours):\n%.4000s",
				f.reads[i].Table.Name, len(rows), len(want[i]), cmp.Diff(printRows(f.reads[i], want[i]), printRows(f.reads[i], rows)))
		}
	}
}

func printRows(read connectors.TableRead, rows []string) (printed [][]string) {
	fields := make([][]byte, len(read.Columns))
	for _, packed := range rows[:min(len(rows), 3000)] {
		row.Split(fields, []byte(packed))
		texts := make([]string, len(fields))
		for i, field := range fields {
			if texts[i] = "NULL"; field != nil {
				texts[i] = string(row.AppendText(nil, &read.Table.Columns[read.Columns[i]].Type, field, time.UTC))
			}
		}
		printed = append(printed, texts)
	}
	return printed
}

// run is a Read into a model.
type run struct {
	*fixture
	source *Source
	cancel context.CancelFunc
	done   chan struct{}

	mu    sync.Mutex
	model model
	// batches are without their changes, of which sizes has the counts.
	batches     []connectors.Batch
	sizes       []int
	checkpoints []checkpoint
	troubles    []error
	err         error
}

// pauses lets a test act while the consumer is blocked in Emit.
type pauses struct {
	when    func(*connectors.Batch) bool
	reached chan struct{}
	resume  chan struct{}
}

func pauseWhen(when func(*connectors.Batch) bool) *pauses {
	return &pauses{when: when, reached: make(chan struct{}), resume: make(chan struct{})}
}

// pauseInCopy pauses once, at the first batch after which that many rows of the first table are stored.
func pauseInCopy(rows int64) *pauses {
	return pauseWhen(once(func(b *connectors.Batch) bool { return b.Mode == connectors.Copy && b.Progress[0].Rows >= rows }))
}

func once(when func(*connectors.Batch) bool) func(*connectors.Batch) bool {
	seen := false
	return func(b *connectors.Batch) bool {
		first := !seen && when(b)
		seen = seen || first
		return first
	}
}

func (r *run) during(p *pauses, act func()) {
	r.t.Helper()
	select {
	case <-p.reached:
	case <-r.done:
		r.t.Fatalf("Read ended before the pause: %v", r.err)
	}
	act()
	p.resume <- struct{}{}
}

// start reads from a checkpoint, which may be empty. p may be nil.
func (f *fixture) start(from checkpoint, p *pauses) *run {
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Minute)
	r := &run{fixture: f, source: f.open(), cancel: cancel, done: make(chan struct{}), model: from.clone()}
	if from.position == "" {
		r.model = newModel(len(f.reads))
	}
	request := connectors.ReadRequest{Tables: f.reads, From: from.position, Notes: from.notes, Stale: f.stale, Altered: f.altered}
	request.Trouble = func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.troubles = append(r.troubles, err)
	}
	request.Emit = func(batch *connectors.Batch) error {
		err := r.store(batch)
		if err == nil && p != nil && p.when(batch) && send(ctx, p.reached, struct{}{}) == nil {
			receive(ctx, p.resume)
		}
		return err
	}
	go func() {
		defer close(r.done)
		r.err = r.source.Read(ctx, request)
	}()
	f.t.Cleanup(func() { r.end() })
	return r
}

func (r *run) store(batch *connectors.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.model.apply(r.reads, batch); err != nil {
		return err
	}
	summary := *batch
	summary.Changes = nil
	r.batches, r.sizes = append(r.batches, summary), append(r.sizes, len(slices.Collect(batch.Changes.All())))
	if batch.Position != "" {
		r.checkpoints = append(r.checkpoints, checkpoint{batch.Position, r.model.clone()})
	}
	return nil
}

// causes returns why tables were copied again.
func (r *run) causes() (causes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range r.batches {
		if batch.Mode == connectors.Copy && len(batch.Clear) > 0 {
			causes = append(causes, batch.Cause)
		}
	}
	return causes
}

// end stops the Read, and returns what it last stored.
func (r *run) end() checkpoint {
	r.cancel()
	<-r.done
	return r.last()
}

func (r *run) last() checkpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.checkpoints) == 0 {
		return checkpoint{}
	}
	return r.checkpoints[len(r.checkpoints)-1]
}

func (r *run) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// until waits for a condition on the run's fields.
func (r *run) until(what string, condition func() bool) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() bool {
		if r.ended() {
			r.t.Fatalf("Read ended before %s: %v", what, r.err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		return condition()
	})
}

// catchUp waits until all commits so far are stored, or the Read has ended.
func (r *run) catchUp() {
	r.t.Helper()
	head := must[connectors.Position](r.t)(r.source.Head(r.t.Context()))
	testenv.Eventually(r.t, "the reader to catch up", func() bool { return r.ended() || r.source.Reached(r.last().position, head) })
}

// matches checks that the copy comes to equal the tables.
func (r *run) matches() *run {
	r.t.Helper()
	if r.catchUp(); r.ended() {
		r.t.Fatalf("Read ended: %v", r.err)
	}
	r.expect(r.last().tables, r.truth())
	return r
}

// stops checks that the Read ends with an error that has all the given words.
func (r *run) stops(words ...string) {
	r.t.Helper()
	if r.catchUp(); !r.ended() {
		r.t.Fatalf("Read went on, and did not stop with %q", words)
	}
	wantError(r.t, r.err, words...)
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || connectors.IsRetry(err) || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want a final error with %q", err, word)
		}
	}
}
