//go:build servers

package mysql

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testenv"
)

var randomSeeds = flag.Uint64("seeds", 2, "how many runs of random changes to make")

// randomWrites take three small numbers.
var randomWrites = []string{
	"INSERT IGNORE INTO a (id, n) VALUES (%[1]d, %[2]d), (%[3]d, 0)",
	"INSERT IGNORE INTO b (a, id, n) VALUES (%[1]d, %[2]d, 0), (%[2]d, %[3]d, 0), (%[3]d, %[1]d, 0)",
	"INSERT IGNORE INTO c (id, a, b) SELECT id * 7 + %[1]d, a, id FROM b WHERE a <> %[2]d AND id <> %[3]d",
	"INSERT IGNORE INTO d (a, n) VALUES (%[1]d, %[2]d), (%[1]d, %[2]d), (%[3]d, 0)",
	"UPDATE a, b SET a.n = %[1]d, b.n = %[2]d WHERE a.id = b.a AND b.id <> %[3]d",
	"DELETE FROM a WHERE id = %[1]d AND %[2]d <> %[3]d",
	"UPDATE IGNORE a SET id = %[1]d WHERE id IN (%[2]d, %[3]d) LIMIT 1",
	"DELETE FROM b WHERE id = %[1]d AND a IN (%[2]d, %[3]d)",
}

// randomWrite also switches on what one session can, and changes the columns that are not read.
func randomWrite(random *rand.Rand, name string, spare map[string]bool) []string {
	write := fmt.Sprintf(randomWrites[random.IntN(len(randomWrites))], random.IntN(6), random.IntN(6), random.IntN(6))
	table, place := string(rune('a'+random.IntN(4))), []string{"", " FIRST"}[random.IntN(2)]
	switch random.IntN(24) {
	case 0:
		return []string{"SET binlog_format = STATEMENT", write, "SET binlog_format = ROW"}
	case 1:
		return []string{"SET binlog_row_image = MINIMAL", write, "SET binlog_row_image = FULL"}
	case 2, 3:
		xid := " '" + name + "'"
		return []string{"XA START" + xid, write, "XA END" + xid, "XA PREPARE" + xid, []string{"XA COMMIT", "XA ROLLBACK"}[random.IntN(2)] + xid}
	case 4:
		return []string{"TRUNCATE " + []string{"c", "d"}[random.IntN(2)]}
	case 5, 6:
		if spare[table] = !spare[table]; spare[table] {
			return []string{"ALTER TABLE " + table + " ADD spare INT DEFAULT 5" + place}
		}
		return []string{"ALTER TABLE " + table + " DROP spare"}
	case 7:
		return []string{"ALTER TABLE " + table + " MODIFY n INT" + place}
	}
	return []string{write}
}

// Whenever it is stopped or started, the reader only ever calls exact what the tables once were.
func testRandomChanges(t *testing.T, server *testenv.MySQL) {
	for seed := range *randomSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			const cascade = " ON DELETE CASCADE ON UPDATE CASCADE)"
			f := newFixture(t, server, "CREATE TABLE a (id INT PRIMARY KEY, n INT)",
				"CREATE TABLE b (a INT, id INT, n INT, PRIMARY KEY (a, id), FOREIGN KEY (a) REFERENCES a (id)"+cascade,
				"CREATE TABLE c (id INT PRIMARY KEY, a INT, b INT, n INT, FOREIGN KEY (a, b) REFERENCES b (a, id)"+cascade,
				"CREATE TABLE d (a INT, n INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE SET NULL ON UPDATE CASCADE)",
				fill("a", 5, "n, 0"), fill("b", 15, "n % 5 + 1, n % 3, 0"), fill("c", 15, "n, n % 5 + 1, n % 3, 0"))
			f.request([][]string{nil, {"b", "c"}, {"c", "d"}}[seed%3]...)
			f.config.SnapshotRangeRows = 4
			random, conn, spare := rand.New(rand.NewPCG(seed, 7)), server.Root(t, f.database), map[string]bool{}
			history := map[string]bool{fmt.Sprintf("%q", f.truth()): true}
			r := f.start(checkpoint{}, nil)
			var seen []checkpoint
			for range 150 {
				for _, statement := range randomWrite(random, f.database, spare) {
					if _, err := conn.Execute(statement); err != nil && !strings.Contains(err.Error(), "would lead to a duplicate") {
						t.Fatalf("%s: %v", statement, err)
					}
				}
				if history[fmt.Sprintf("%q", f.truth())] = true; random.IntN(15) > 0 {
					continue
				}
				if r.ended() {
					t.Fatal(r.err)
				}
				r.end()
				seen = append(append(seen, checkpoint{}), r.checkpoints...)
				r = f.start(seen[len(seen)-1-random.IntN(min(len(seen), 8))], nil)
			}
			r.matches().end()
			for _, stored := range slices.Concat(seen, r.checkpoints) {
				if rows := stored.tables.rows(); stored.exact && !history[fmt.Sprintf("%q", rows)] {
					t.Fatalf("at %s the copy is what the tables never were:\n%s", stored.position, strings.ReplaceAll(fmt.Sprintf("%x", rows), "] [", "\n"))
				}
			}
		})
	}
}
