//go:build servers

// Package differential compares generated views with MySQL's answers after every transaction.
package differential

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/internal/testenv"
	"millrace/topology/planner"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first script's seed")
	viewCount = flag.Int("views", 400, "how many views to generate")
)

const (
	viewsPerScript = 25
	stepsPerScript = 12
)

func TestMain(m *testing.M) { testenv.Main(m) }

// statedLimits are the refusals that the generator is allowed to run into.
var statedLimits = []string{
	"a view must read a table",
	"changes all the time, and each change would compute all of",
	"a subquery in the ON of an outer join can depend on one side",
	"is the outer query's, which a derived table, a UNION or a nested join cannot read",
}

// exceptions are the views of `./task differential` that fail for a reason that has been looked into.
var exceptions = map[string]string{
	"seed 112 v2":  "MySQL is wrong: a row with a NULL is NOT IN rows whose first values differ from its own",
	"seed 185 v18": "MySQL is wrong: NULL is NOT IN a correlated subquery that gives no rows",
}

// tally counts what became of the views.
type tally struct {
	mu                        sync.Mutex
	accepted, filled, doubted int
	refused, skipped, divided map[string]int
}

func newTally() *tally {
	return &tally{refused: map[string]int{}, skipped: map[string]int{}, divided: map[string]int{}}
}

var particulars = regexp.MustCompile(`"[^"]*"|'[^']*'|#\d+|\b[a-z_]+\d+\b|(?s:[;\n].*)`)

// refuse reports whether the message is that of a stated limit.
func (t *tally) refuse(message string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused[particulars.ReplaceAllString(message, "…")]++
	return slices.ContainsFunc(statedLimits, func(limit string) bool { return strings.Contains(message, limit) })
}

func (t *tally) skip(why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.skipped[particulars.ReplaceAllString(why, "…")]++
}

func (t *tally) divide(sharding planner.Sharding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, sink := range sharding.Sinks {
		how, _, _ := strings.Cut(sink.How, ", each")
		t.divided[how]++
	}
}

func (t *tally) finish(v *keptView) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.accepted++; v.filled {
		t.filled++
	}
	if v.doubted {
		t.doubted++
	}
}

func (t *tally) String() string {
	text := fmt.Sprintf("%d views compared, %d of them not empty at some step; on %d MySQL agreed only under another plan", t.accepted, t.filled, t.doubted)
	for i, counts := range []map[string]int{t.refused, t.skipped, t.divided} {
		for _, message := range slices.Sorted(maps.Keys(counts)) {
			text += fmt.Sprintf("\n%5d %s: %s", counts[message], []string{"refused", "left out", "on shards"}[i], message)
		}
	}
	return text
}

func TestGeneratedViews(t *testing.T) {
	counts, began := newTally(), time.Now()
	scripts := (*viewCount + viewsPerScript - 1) / viewsPerScript
	t.Cleanup(func() {
		fmt.Printf("%d views from seed %d in %s: %s\n", scripts*viewsPerScript, *firstSeed, time.Since(began).Round(time.Second), counts)
		if scripts > 1 && counts.filled*3 < scripts*viewsPerScript*2 {
			t.Error("under two thirds of the views were accepted and had rows")
		}
	})
	for i := range uint64(scripts) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			if play(t, generate(seed, viewsPerScript, stepsPerScript), counts); t.Failed() {
				t.Logf("to replay: ./task differential -- -seed %d -views %d", seed, viewsPerScript)
			}
		})
	}
}

func TestRegressions(t *testing.T) {
	text, err := os.ReadFile("testdata/regressions.txt")
	if err != nil {
		t.Fatal(err)
	}
	scripts, err := parseScripts(string(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range scripts {
		t.Run(s.name, func(t *testing.T) {
			counts := newTally()
			if play(t, s, counts); counts.filled != len(s.views) {
				t.Errorf("each of the %d views must be accepted and have rows: %s", len(s.views), counts)
			}
		})
	}
}
