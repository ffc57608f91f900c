//go:build servers

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

// meanwhile calls step again and again, until the function that it returns is called.
func meanwhile(t *testing.T, step func(turn int)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for turn := 0; ctx.Err() == nil && !t.Failed(); turn++ {
			step(turn)
			time.Sleep(testenv.Size(150*time.Millisecond, 20*time.Millisecond))
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestChangedFieldsAreBuiltWithNoGapInSearch(t *testing.T) {
	t.Parallel()
	testenv.EachSearch(t, func(t *testing.T, search *testenv.Search) {
		const rows = 3000
		p := newPosts(t, testenv.SharedKafka(t), search)
		old := p.startLive()
		want := p.putMany(0, rows, "first")
		p.holds(want)
		p.hbase.Split(t, p.stored, postKey(1000))
		p.hbase.Split(t, p.stored, postKey(2000))

		gateway := p.client()
		stopWriting := meanwhile(t, func(turn int) {
			key, title := postKey(turn*37%rows), fmt.Sprint("turn ", turn)
			if err := gateway.Patch(context.Background(), postsTable, key, client.Row{"title": title}); err != nil {
				t.Error(err)
			}
			want[key]["title"] = title
		})
		stopSearching := meanwhile(t, func(int) {
			var answer struct{ Rows []struct{ Count int } }
			if err := p.client(client.Options{RetryFor: -1}).Query(context.Background(), "total", nil, &answer); err != nil || answer.Rows[0].Count != rows {
				t.Errorf("a search gave %+v: %v", answer, err)
			}
		})

		p.fields += ", body: text"
		p.save()
		contains(t, p.command(0, "check", p.file()).stdout.String(), "will build it again")
		next := p.elsewhere()
		resumed := regexp.MustCompile(`msg=building .* rows=(\d+) ranges_left=(\d+)`)
		for i, point := range []string{"build-checkpoint@2", "before-swap@1", "after-swap@1"} {
			log := next.startRole("index", "MILLRACE_KILL_AT="+point).exits(killed).stderr.String()
			contains(t, log, "killed at "+point)
			if scanned, _ := strconv.Atoi(resumed.FindStringSubmatch(log)[1]); (scanned > 0) != (i > 0) {
				t.Errorf("before %s the build began with %d rows", point, scanned)
			}
		}
		running := next.startRole("index")
		next.wait()
		stopWriting()
		stopSearching()
		for key, document := range want {
			document["body"] = "of " + key
		}
		next.holds(want)
		if x := old.index(); x.State != status.Paused || running.index().Generation != 2 {
			t.Errorf("the process with the old file reports %+v", x)
		}
		p.get(http.StatusOK, "/healthz")
		contains(t, next.ask(0, "verify", "press"), "3,000 rows, no difference")
	})
}

func TestAReplacedGenerationIsDeletedLater(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	p.command(0, "run", p.file(), "--once")
	p.fields = "title: text"
	p.save()
	p.startLive()
	testenv.Eventually(t, "the deletion of the first generation", func() bool {
		code, _ := p.search.Request(t, http.MethodGet, "/"+p.index+"-millrace-1", "")
		return code == http.StatusNotFound
	})
	p.holds(p.putMany(0, 1, "still indexed"))
}
