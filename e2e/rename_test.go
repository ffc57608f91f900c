//go:build servers

package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/testenv"
)

func TestARenamedViewRebuildsNothing(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 1000, salesHashes, salesLake, sink{name: "totals", from: "totals", key: "total:{day}"})
	p.views["totals"] = "SELECT sales.day, SUM(sales.total) AS total, COUNT(DISTINCT sales.tier) AS tiers FROM sales GROUP BY sales.day"
	p.save()
	running := p.startLive()
	copies := running.logged("copying tables")

	for _, names := range [][2]string{{"sales", "all-sales"}, {"totals", "days"}} {
		p.command(0, "rename", names[0], names[1], p.file())
		var planned string
		testenv.Eventually(t, "the catalog to know what is running", func() bool {
			planned = p.command(0, "plan", p.file()).stdout.String()
			return strings.Contains(planned, "running this file")
		})
		if strings.Contains(planned, "copies ") || strings.Contains(planned, "computes ") {
			t.Errorf("after the rename of %s, plan says:\n%s", names[0], planned)
		}
		writes.write(100)
		running.hangUp("msg=started")
		writes.write(100)
		p.wait()
		p.verify()
		if wantNoResync(running); running.logged("copying tables") > copies {
			t.Errorf("tables were copied:\n%s", &running.stderr)
		}
	}
}

const chainDepth = 10

// chainName is that of the table which the chain's link of a number writes, from 1. The first reads MySQL's, which has 0.
func chainName(link int, renamed bool) string {
	switch {
	case link == 0:
		return map[bool]string{false: "shop.orders", true: "shop.purchases"}[renamed]
	case renamed:
		return fmt.Sprint("lake.fresh.step_", link)
	}
	return fmt.Sprint("lake.chain.t", link)
}

func chainLink(link int) string {
	from := chainName(link-1, false)
	return fmt.Sprintf(`version: 1
name: link-%d
views:
  next: |
    -- Each link adds one.
    SELECT %[2]s.id, %[2]s.quantity + 1 AS quantity FROM %s
sinks:
  out: {from: next, to: lake, table: chain.t%[1]d, commit: 1s}
`, link, from[strings.LastIndex(from, ".")+1:], from)
}

// chainReader loads each of the chain's tables in turn at the Iceberg endpoint, under the name that it has been told.
type chainReader struct {
	// mu is held during a load, so that none is under way by a name after the reader has left it.
	mu       sync.Mutex
	switched [chainDepth + 1]bool
	loads    atomic.Int64
}

func (r *chainReader) run(ctx context.Context, o office) {
	for link := 1; ctx.Err() == nil; link = link%chainDepth + 1 {
		r.mu.Lock()
		name := strings.Split(chainName(link, r.switched[link]), ".")
		if response, err := http.Get(fmt.Sprintf("http://%s/iceberg/v1/lake/namespaces/%s/tables/%s", o.server, name[1], name[2])); err != nil {
			o.t.Error(err)
		} else if body, _ := io.ReadAll(response.Body); response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			o.t.Errorf("a read of %v failed: %s %s", name, response.Status, body)
		}
		r.mu.Unlock()
		r.loads.Add(1)
		time.Sleep(20 * time.Millisecond)
	}
}

func TestAChainIsRenamedInRandomOrderUnderLiveWrites(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 300)
	o := office{project: p, server: p.addr}
	running, api := o.serve("run"), o.api()
	o.apply(o.connections())
	file := func(link int) string { return fmt.Sprint("link-", link, ".yaml") }
	settle := func() {
		for link := 1; link <= chainDepth; link++ {
			must(t, api.Wait(t.Context(), fmt.Sprint("link-", link)))
		}
	}
	for link := 1; link <= chainDepth; link++ {
		o.do(0, "apply", o.saved(file(link), chainLink(link)), "--yes")
		o.do(0, "wait", fmt.Sprint("link-", link))
	}
	rebuilds := func() int {
		return running.logged("copying tables") + running.logged("comparing the sink") + running.logged("sink holds its view")
	}
	before, reader := rebuilds(), &chainReader{}
	ctx, stop := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	reading.Go(func() { reader.run(ctx, o) })
	defer reading.Wait()
	defer stop()

	// Each table's steps keep their order, except that its writer, its reader and the endpoint's switch in any.
	random, steps := rand.New(rand.NewPCG(10, 0)), [][]func(){}
	for table := range chainDepth + 1 {
		oldName, newName := chainName(table, false), chainName(table, true)
		switches := []func(){func() {
			reader.mu.Lock()
			defer reader.mu.Unlock()
			reader.switched[table] = true
		}, func() { o.do(0, "alias", "close", oldName) }}
		for link := max(table, 1); link <= min(table+1, chainDepth); link++ {
			switches = append(switches, func() {
				starts := running.logged("msg=started")
				if said := o.do(0, "rename", oldName, newName, file(link)) + o.do(0, "apply", file(link), "--yes"); !strings.Contains(said, "leaves next alone") ||
					strings.Contains(said, "Note:") || strings.Contains(said, "loads ") {
					t.Errorf("renaming %s in link %d:\n%s", oldName, link, said)
				}
				writes.until("the link's restart", func() bool { return running.logged("msg=started") > starts })
			})
		}
		random.Shuffle(len(switches), func(i, j int) { switches[i], switches[j] = switches[j], switches[i] })
		steps = append(steps, slices.Concat([]func(){func() { o.do(0, "alias", "add", newName, oldName) }}, switches, []func(){func() { o.do(0, "alias", "drop", oldName, "--force") }}))
	}
	testenv.Eventually(t, "a read of every table", func() bool { return reader.loads.Load() >= chainDepth })
	for len(steps) > 0 {
		at := random.IntN(len(steps))
		writes.write(3)
		steps[at][0]()
		if steps[at] = steps[at][1:]; len(steps[at]) == 0 {
			steps = slices.Delete(steps, at, at+1)
		}
	}
	stop()
	settle()

	p.views["last"] = fmt.Sprintf("SELECT id, quantity + %d AS quantity FROM shop.orders", chainDepth)
	p.compare(sink{from: "last", table: fmt.Sprint("chain.t", chainDepth)})
	if faults := running.logged("level=ERROR") + running.logged("level=WARN"); rebuilds() != before || faults > 0 {
		t.Errorf("%d steps of rebuilding, and %d faults", rebuilds()-before, faults)
	}
	t.Logf("%d transactions, %d reads", writes.transactions, reader.loads.Load())
	contains(t, o.do(0, "alias", "users", chainName(3, true)), "link-3", "writes it", "link-4", "Iceberg endpoint")
	contains(t, o.do(0, "query", "SELECT COUNT(*) > 0 AS some FROM "+chainName(chainDepth, true), "--json"), `{"some":1}`)
	contains(t, o.do(2, "check", o.saved("stale.yaml", chainLink(2))), "lake.chain.t1 is now named lake.fresh.step_1")
}
