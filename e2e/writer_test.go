//go:build servers

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/internal/testenv"
)

// writer commits seeded random transactions.
type writer struct {
	t      *testing.T
	conn   *client.Conn
	random *rand.Rand
	// statement makes up an INSERT INTO, UPDATE or DELETE FROM.
	statement func(*rand.Rand) string

	transactions int
	// byTable counts the committed transactions that changed a table, and changed the rows by table and verb.
	byTable map[string]int
	changed map[[2]string]uint64
}

func (p *project) newWriter(seed uint64, statement func(*rand.Rand) string) *writer {
	w := &writer{t: p.t, random: rand.New(rand.NewPCG(seed, 0)), statement: statement, byTable: map[string]int{}, changed: map[[2]string]uint64{}}
	w.connect(p)
	return w
}

func (w *writer) connect(p *project) { w.conn = p.mysql.Root(w.t, p.databases["shop"]) }

// refusals are what random keys run into. The transaction goes on without that statement.
var refusals = []uint16{mysql.ER_DUP_ENTRY, mysql.ER_NO_REFERENCED_ROW_2, mysql.ER_ROW_IS_REFERENCED_2, mysql.ER_FOREIGN_DUPLICATE_KEY_WITH_CHILD_INFO}

func (w *writer) exec(statement string) (changed uint64) {
	result, err := w.conn.Execute(statement)
	if refused, ok := errors.AsType[*mysql.MyError](err); ok && slices.Contains(refusals, refused.Code) {
		return 0
	}
	if err != nil {
		w.t.Fatalf("%s: %v", statement, err)
	}
	return result.AffectedRows
}

func (w *writer) write(transactions int) {
	for range transactions {
		w.exec("BEGIN")
		changed := map[[2]string]uint64{}
		for range 1 + w.random.IntN(4) {
			statement := w.statement(w.random)
			words := strings.Fields(statement)
			verb, table := words[0], words[2]
			if verb == "UPDATE" {
				table = words[1]
			}
			if rows := w.exec(statement); rows > 0 {
				changed[[2]string{table, verb}] += rows
			}
		}
		if w.random.IntN(20) == 0 || len(changed) == 0 {
			w.exec("ROLLBACK")
			continue
		}
		w.exec("COMMIT")
		w.count(changed)
	}
}

func (w *writer) count(changed map[[2]string]uint64) {
	w.transactions++
	tables := map[string]bool{}
	for kind, rows := range changed {
		w.changed[kind] += rows
		tables[kind[0]] = true
	}
	for table := range tables {
		w.byTable[table]++
	}
}

func (w *writer) wantEveryKindOfChange(tables ...string) {
	w.t.Helper()
	for _, table := range tables {
		inserted, updated, deleted := w.changed[[2]string{table, "INSERT"}], w.changed[[2]string{table, "UPDATE"}], w.changed[[2]string{table, "DELETE"}]
		w.t.Logf("%-13s %4d transactions; rows: %d inserted, %d updated, %d deleted", table, w.byTable[table], inserted, updated, deleted)
		if min(inserted, updated, deleted) == 0 {
			w.t.Errorf("%s did not get every kind of change", table)
		}
	}
}

// until keeps writing while it waits for a condition.
func (w *writer) until(what string, condition func() bool) {
	w.t.Helper()
	testenv.Eventually(w.t, what, func() bool {
		w.write(8)
		return condition()
	})
}

// during keeps writing while a command runs, and wants it to succeed.
func (w *writer) during(command *process) *process {
	w.t.Helper()
	w.until("the end of "+command.name, command.ended)
	return command.exits(0)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// statements picks one of the templates, and fills in each <name> with a new value of that name.
func statements(values map[string]func(*rand.Rand) any, templates ...string) func(*rand.Rand) string {
	return func(random *rand.Rand) string {
		var statement strings.Builder
		for rest := pick(random, templates...); rest != ""; {
			var text, name string
			text, rest, _ = strings.Cut(rest, "<")
			statement.WriteString(text)
			if name, rest, _ = strings.Cut(rest, ">"); name != "" {
				fmt.Fprint(&statement, values[name](random))
			}
		}
		return statement.String()
	}
}

func between(low, high int) func(*rand.Rand) any {
	return func(random *rand.Rand) any { return low + random.IntN(high-low+1) }
}

func oneOf(literals ...string) func(*rand.Rand) any {
	return func(random *rand.Rand) any { return pick(random, literals...) }
}
