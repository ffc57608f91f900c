//go:build servers

package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"millrace/internal/testenv"
	"millrace/topology"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// demoRun is one run of the demo, which is held at a line of its output while atCue runs.
type demoRun struct {
	t     *testing.T
	cue   string
	atCue func(run *demoRun)

	interrupt      context.CancelFunc
	folder         string
	stdout, stderr strings.Builder
	// servers maps the demo's connections to their addresses, once its topology is written.
	servers map[string]string
}

func (r *demoRun) Write(line []byte) (int, error) {
	r.stdout.Write(line)
	if files, _ := filepath.Glob(filepath.Join(r.folder, "*", "topology.yaml")); len(files) > 0 && r.servers == nil {
		r.noteServers(files[0])
	}
	if r.atCue != nil && bytes.Contains(line, []byte(r.cue)) {
		r.atCue(r)
	}
	return len(line), nil
}

func (r *demoRun) noteServers(file string) {
	r.servers = map[string]string{}
	loaded, err := topology.Load(file)
	if err != nil {
		r.t.Error(err)
		return
	}
	for _, connection := range loaded.Connections {
		if address, err := url.Parse(string(connection.URL)); err == nil && address.Host != "" {
			r.servers[connection.Name.Value] = address.Host
		}
		for _, broker := range connection.Brokers {
			r.servers[connection.Name.Value] = broker
		}
	}
}

// expect runs the demo, and checks its exit code and that it has left nothing behind.
func (r *demoRun) expect(code int, flags ...string) {
	r.t.Helper()
	r.folder = filepath.Join(r.t.TempDir(), "with space")
	if err := os.Mkdir(r.folder, 0o700); err != nil {
		r.t.Fatal(err)
	}
	r.t.Setenv("TMPDIR", r.folder)
	var ctx context.Context
	ctx, r.interrupt = context.WithCancel(r.t.Context())
	defer r.interrupt()
	if got := execute(ctx, append([]string{"demo", "--listen", "127.0.0.1:0"}, flags...), r, &r.stderr); got != code {
		r.t.Fatalf("exit code %d, want %d\n%s%s", got, code, &r.stdout, &r.stderr)
	}
	if left, err := os.ReadDir(r.folder); err != nil || len(left) > 0 {
		r.t.Errorf("left behind: %v, %v", left, err)
	}
	for name, address := range r.servers {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			r.t.Errorf("the server of %s is still running", name)
		}
	}
}

func expectInOrder(t *testing.T, text string, patterns ...string) {
	t.Helper()
	if !regexp.MustCompile(strings.Join(patterns, `(?s:.*)`)).MatchString(text) {
		t.Errorf("want, in this order:\n%s\n\ngot:\n%s", strings.Join(patterns, "\n"), text)
	}
}

// story is what either kind of demo tells.
var story = []string{
	`4,000 ad slots, 40 campaigns and 10 advertisers`, `JOIN ads.advertisers`,
	`before .* available=800`, `after .* available=775`, `slot:1 changed in Redis, [\d.]+ ms`,
	`row +slot_id=1 .* available=775`,
	`after .*"Mars Cheese"`, `300 hashes changed`,
	`after +\(no such row\)`, `100 hashes deleted`,
	`slot_cache: [\d,]+ rows, no difference`, `inventory_lake: [\d,]+ rows, no difference`,
	`total +phone +\d+ +\d+`, `total +\(all\)`,
	`key-accounts.yaml: 1 line changed`, `leaves largest alone`, `lake.finance.bookings +dropped +no one`,
	`personal-data +high +topology ad-inventory`, `withdraws the topology spring-promo`, `Retired lake.promo.spring`,
	`--keep-running`,
}

// onEachStage runs a test with the flag for real servers, and with that for embedded ones.
func onEachStage(t *testing.T, test func(t *testing.T, flag string)) {
	t.Run("servers", func(t *testing.T) { test(t, "--embedded=false") })
	t.Run("embedded", func(t *testing.T) { test(t, "--embedded") })
}

func (r *demoRun) expectStory(opening ...string) {
	r.t.Helper()
	// The example's own variables must not reach the demo.
	r.t.Setenv("ADS_URL", "not a URL")
	r.t.Setenv("CACHE_URL", "not a URL")
	r.expect(0)
	expectInOrder(r.t, r.stdout.String(), append(opening, story...)...)
	if r.stderr.Len() > 0 {
		r.t.Errorf("it complained:\n%s", &r.stderr)
	}
}

func TestDemoShowsChangesInBothSinks(t *testing.T) {
	(&demoRun{t: t}).expectStory(`throwaway MySQL and Redis`, `MySQL 8`)
}

func TestDemoNeedsNothingInstalled(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("MILLRACE_CACHE", t.TempDir())
	(&demoRun{t: t}).expectStory(`embedded Kafka and Redis.* not real servers`, `no mysqld or redis-server`)
}

func TestDemoReportsADifference(t *testing.T) {
	onEachStage(t, func(t *testing.T, flag string) {
		run := demoRun{t: t, cue: "6. Compare", atCue: func(run *demoRun) {
			client := redis.NewClient(&redis.Options{Addr: run.servers["cache"]})
			defer client.Close()
			if err := errors.Join(client.Del(t.Context(), "slot:101").Err(), client.HSet(t.Context(), "slot:102", "available", 1).Err()); err != nil {
				t.Error(err)
			}
		}}
		run.expect(exitFinding, flag)
		expectInOrder(t, run.stdout.String(), `slot_cache: .* 2 differing`, `missing +slot:101`,
			`slot:102 +available is "600" in (MySQL|the feed), "1" in the sink`, `inventory_lake: .* no difference`)
	})
}

func TestDemoPrintsCommandsThatWork(t *testing.T) {
	testenv.Python(t)
	for flag, want := range map[string][]string{
		"--embedded=false": {`ad-inventory: live`, `no difference`, `'advertiser': 'Mars Cheese', 'available': 775`},
		"--embedded":       {`Summer sale`, `ad-inventory: live`, `'advertiser': 'Mars Cheese', 'available': 800`},
	} {
		t.Run(flag, func(t *testing.T) {
			var answers bytes.Buffer
			run := demoRun{t: t, cue: "\nEND\n", atCue: func(run *demoRun) {
				defer run.interrupt()
				_, commands, _ := strings.Cut(run.stdout.String(), "another terminal.\n")
				runCommands(t, commands, &answers)
			}}
			run.expect(0, flag, "--keep-running")
			expectInOrder(t, answers.String(), want...)
		})
	}
}

func runCommands(t *testing.T, commands string, answers *bytes.Buffer) {
	for _, command := range regexp.MustCompile(`(?m)^.*<<'END'(?s:.*)|^[^#\n].*`).FindAllString(commands, -1) {
		// The commands name this test's binary as millrace.
		if args := regexp.MustCompile(`\w+ ad-inventory --server .*`).FindString(command); args != "" {
			if code := execute(t.Context(), strings.Fields(args), answers, answers); code != 0 {
				t.Errorf("%s: exit code %d", command, code)
			}
			continue
		}
		output, err := exec.CommandContext(t.Context(), "sh", "-c", command).CombinedOutput()
		if answers.Write(output); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestDemoCanBeInterrupted(t *testing.T) {
	onEachStage(t, func(t *testing.T, flag string) {
		for _, cue := range []string{"Starting", "1. ", "4. "} {
			t.Run(cue, func(t *testing.T) {
				run := demoRun{t: t, cue: cue, atCue: func(run *demoRun) { run.interrupt() }}
				run.expect(0, flag)
				if strings.Contains(run.stdout.String(), "6. Compare") {
					t.Errorf("it went on:\n%s", &run.stdout)
				}
			})
		}
	})
}

func TestDemoConsoleDiagnosesItsFault(t *testing.T) {
	onEachStage(t, func(t *testing.T, flag string) {
		ready, done := make(chan string, 1), make(chan struct{})
		run := demoRun{t: t, cue: "The console is at", atCue: func(run *demoRun) {
			ready <- regexp.MustCompile(`http://\S+`).FindString(run.stdout.String())
		}}
		go func() {
			defer close(done)
			run.expect(0, flag, "--console")
		}()
		select {
		case <-done:
			t.Fatalf("it has ended:\n%s", &run.stdout)
		case server := <-ready:
			defer func() { run.interrupt(); <-done }()
			breakAndMend(t, server)
		}
	})
}

func breakAndMend(t *testing.T, server string) {
	shows := func(path, pattern string) {
		testenv.Eventually(t, pattern+" at "+path, func() bool {
			response, err := http.Get(server + path)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			page, err := io.ReadAll(response.Body)
			return err == nil && regexp.MustCompile(pattern).Match(page)
		})
	}
	press := func(broken string) {
		response, err := http.PostForm(server+"/console/drill", url.Values{"broken": {broken}})
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%v, %v", response, err)
		}
	}
	shows("/", "Healthy</span><b>6</b>")
	shows("/console/reports/web/traffic?by=country", "requests in each minute, by country")
	shows("/console/findings", "Personal data reaches cache.slot")
	shows("/console/datasets/lake.finance.revenue/names", `(?s)lake.finance.bookings <span[^>]*>Closed.*key-accounts`)
	shows("/console/comparisons", "lake.ods.advertisers")
	shows("/console/datasets/lake.finance.bookings", "Personal data from")
	press("true")
	shows("/console/alerts", "Sink slot_cache cannot be reached")
	press("false")
	shows("/console/topologies/ad-inventory", `slot_cache\s+<span class="quiet">sink · live`)
}
