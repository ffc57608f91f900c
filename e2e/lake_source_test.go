//go:build servers

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/testenv"
)

// follower is a second topology in a project's folder, which reads the first one's lake.
func (p *project) follower() *project {
	other := p.elsewhere()
	other.name, other.fileName = "report", "report.yaml"
	return other
}

func (p *project) writeFollower(rest string) {
	p.write(strings.Replace(p.header(), "name: "+topologyName, "name: "+p.name, 1) + rest)
}

// cached spells the Redis hashes under a prefix as sorted lines of some fields.
func (p *project) cached(prefix string, fields ...string) []string {
	lines := []string{}
	for _, key := range p.cache.Keys(p.t.Context(), prefix+":*").Val() {
		var parts []string
		for _, value := range p.cache.HMGet(p.t.Context(), key, fields...).Val() {
			parts = append(parts, fmt.Sprint(value))
		}
		lines = append(lines, strings.Join(parts, "|"))
	}
	slices.Sort(lines)
	return lines
}

func wantLines(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

const reportViews = `views:
  spend: |
    SELECT o.name, TUMBLE(s.at, '1h') AS hour, SUM(s.price) AS total
    FROM lake.ads.slots s JOIN shop.owners o ON o.id = s.owner GROUP BY o.name, hour
sinks:
  spend: {from: spend, to: cache, key: "spend:{name}:{hour}"}
  all:   {from: "lake.ads.*", to: cache, key: "{table}:{id}"}
`

func TestATopologyFollowsTheTableOfAnother(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE slots (id INT PRIMARY KEY, owner INT NOT NULL, price DECIMAL(6,2), at DATETIME NOT NULL)",
		"CREATE TABLE owners (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL)", "INSERT INTO owners VALUES (1, 'ann'), (2, 'bob')",
		"INSERT INTO slots VALUES (1, 1, 2.5, '2024-01-31 08:10'), (2, 1, 1, '2024-01-31 08:50'), (3, 2, 10, '2024-01-31 09:00')")
	p.write(p.header() + "sinks:\n  slots: {from: shop.slots, to: lake, table: ads.slots}\n")
	r := p.follower()
	r.writeFollower(reportViews)
	settle := func() { p.wait(); r.wait() }

	// The reader may start before the writer.
	contains(t, r.command(2, "check", r.file()).stderr.String(), `report.yaml:11:10: no Iceberg table "lake.ads.slots"`)
	reading := r.start()
	testenv.Eventually(t, "the reader to wait", func() bool { return strings.Contains(reading.report().Error, "no Iceberg table") })
	p.start()
	settle()
	wantLines(t, "spend", r.cached("spend", "name", "total"), "ann|3.50", "bob|10.00")

	p.exec("UPDATE slots SET owner = 2 WHERE id = 1", "DELETE FROM slots WHERE id = 3")
	settle()
	wantLines(t, "spend", r.cached("spend", "name", "total"), "ann|1.00", "bob|2.50")
	wantLines(t, "slots", r.cached("slots", "id", "owner"), "1|2", "2|1")
	r.command(0, "verify", r.file())
	contains(t, r.comparing(r.name, r.file()).exits(0).stdout.String(), "spend: match\n  A  2 rows")
	r.cache.HSet(t.Context(), "slots:1", "owner", 7)
	r.command(3, "verify", r.name)
	r.command(0, "verify", r.name, "--repair")
	contains(t, reading.stderr.String(), "a new copy was asked for")
	contains(t, r.command(2, "export", "flink", r.file()).stderr.String(), "would miss the updates and deletes of lake.ads.slots")

	// A column that the writer gains reaches the sink that mirrors the table.
	p.exec("ALTER TABLE slots ADD note VARCHAR(9) DEFAULT 'new'")
	testenv.Eventually(t, "the new column", func() bool { return slices.Equal(r.cached("slots", "note"), []string{"new", "new"}) })
	settle()

	// Neither a restart nor another name for the table copies it again, or rewrites a sink.
	reading.terminate()
	p.exec("UPDATE slots SET price = 4 WHERE id = 2")
	r.writeFollower(fmt.Sprintf("  pond: {type: iceberg, url: %q}\n", "sqlite:"+filepath.Join(p.dir, "lake", "catalog.db")) + strings.ReplaceAll(reportViews, "lake.", "pond."))
	reading = r.start()
	settle()
	wantLines(t, "spend", r.cached("spend", "name", "total"), "ann|4.00", "bob|2.50")
	if source := reading.sourceNamed("pond.ads.slots"); source.Changes != 2 || strings.Contains(reading.stderr.String(), "resync") {
		t.Errorf("one update was read as %d changes:\n%s", source.Changes, &reading.stderr)
	}

	r.writeFollower("sinks:\n  loop: {from: lake.ads.slots, to: lake, table: ads.slots}\n")
	contains(t, r.command(2, "check", r.file()).stderr.String(), "the topology reads lake.ads.slots, which this sink writes")
}
