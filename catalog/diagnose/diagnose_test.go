package diagnose

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// scene is a healthy topology for a case to spoil.
type scene struct {
	Case
	*status.Report
	source *status.Source
	sink   *status.Sink
	index  *status.Index
}

func newScene() *scene {
	live := status.Condition{State: status.Live}
	s := &scene{Case: Case{Now: now, Topology: "shop", Reports: []status.Report{{
		Topology: "shop", State: status.Live,
		Sources: []status.Source{{Name: "db", Condition: live, RetentionSeconds: 3600}},
		Sinks:   []status.Sink{{Name: "cache", Condition: live, FreshnessSeconds: 10}},
		Indexes: []status.Index{{Name: "posts", Condition: live, Generation: 1, FreshnessSeconds: 10, Threads: 2, Limits: status.Limits{Min: 2, Max: 8, LagRecords: 1000}}},
		Process: &status.Process{BudgetBytes: 512 << 20, ResidentBytes: 500 << 20, LiveBytes: 200 << 20, HeapLimitBytes: 400 << 20, DiskTotalBytes: 1 << 40},
	}}}}
	s.Report = &s.Reports[0]
	s.source, s.sink, s.index = &s.Sources[0], &s.Sinks[0], &s.Indexes[0]
	return s
}

// lag is half a minute of it, under the usual input, with the engine and the sink mostly idle.
func (s *scene) lag() *status.Spell {
	s.sink.LagSeconds, s.sink.Breached = 30, true
	s.sink.Spell = &status.Spell{
		Seconds: 40, BehindSeconds: 20, PeakLagSeconds: 30, Read: 20_000, Usual: &status.Usual{ChangesPerSecond: 500, WriteSeconds: 0.002},
		EngineSeconds: 1, SinkSeconds: 1, Writes: 100, Records: 20_000,
	}
	return s.sink.Spell
}

// flood is a lag with far more input, for which the sink is the narrowest place.
func (s *scene) flood() *status.Spell {
	spell := s.lag()
	spell.Read, spell.Records, spell.EngineSeconds, spell.SinkSeconds = 3_000_000, 2_000_000, 12, 29
	return spell
}

// shard makes it the first of three, of which the others write so many records a second and are so far behind.
func (s *scene) shard(rate, lag float64) {
	s.Task = &status.Task{Name: "shard-1", Shards: 3, Worker: "w1"}
	for _, name := range []string{"shard-2", "shard-3"} {
		other := newScene()
		other.Task, other.sink.RecordsPerSecond, other.sink.LagSeconds = &status.Task{Name: name, Shards: 3, Worker: "w2"}, rate, lag
		other.sink.Condition, other.sink.Spell = s.sink.Condition, s.sink.Spell
		s.Reports = append(s.Reports, *other.Report)
	}
}

func failure(kind string) status.Condition {
	return status.Condition{State: status.Retrying, Error: "the server said\nno", Kind: kind, FailingSince: now.Add(-time.Minute)}
}

func (s *scene) stop(kind string) {
	s.State, s.Error, s.Kind = status.Stopped, "it cannot go on", kind
	s.source.State, s.sink.State = status.Stopped, status.Stopped
}

func (s *scene) restart(problem string, minutesAgo ...int) {
	for _, ago := range minutesAgo {
		s.Restarts = append(s.Restarts, Restart{At: now.Add(-time.Duration(ago) * time.Minute), Error: problem})
	}
}

var cases = []struct {
	name string
	// want has each finding's cause, and says some of the text.
	want, says string
	spoil      func(*scene)
}{
	{"healthy", "", "Nothing is wrong", func(*scene) {}},
	{"a first load", "", "", func(s *scene) { s.sink.LagSeconds, s.sink.FirstLoad = 600, true }},
	{"old restarts", "", "", func(s *scene) { s.restart("", 50, 30, 11, 5, 1) }},
	{"a full heap without lag", "", "", func(s *scene) { s.Process.LiveBytes = 399 << 20 }},
	{"a short silence", "", "", func(s *scene) { s.source.SilentSeconds, s.source.LagSeconds = 4, 4 }},

	{"a burst that keeps the sink busy", "source_burst", "3,000,000 changes came in 40s, which is 75,000 a second; the usual rate is 500", func(s *scene) { s.flood() }},
	{"a burst that is mostly unread", "source_burst", "about 920,000", func(s *scene) { s.lag().Unread = 900_000 }},
	{"a burst into a sink that crawls", "slow_sink", "100 a second", func(s *scene) { s.flood().Records = 2900 }},
	{"a huge transaction", "huge_transaction", "db.orders, of 2,900,000 changes and 90 MiB so far", func(s *scene) {
		s.flood().Transaction = status.Transaction{Source: "db", Table: "db.orders", Changes: 2_900_000, Bytes: 90 << 20, Open: true}
	}},
	{"a burst of large transactions", "source_burst", "", func(s *scene) { s.flood().Transaction = status.Transaction{Source: "db", Changes: 50_000} }},
	{"a hot key", "fan_out", "hot key: a change to it is joined to 900,000 rows", func(s *scene) {
		s.lag().FanOut = status.FanOut{Input: "table db.customers", Changes: 40, Rows: 1_000_000, Hottest: 900_000}
	}},
	{"an even fan-out", "fan_out", "each to about 500 rows", func(s *scene) {
		s.lag().FanOut = status.FanOut{Input: "table db.customers", Changes: 2000, Rows: 1_000_000, Hottest: 600}
	}},
	{"a burst through an ordinary join", "source_burst", "", func(s *scene) {
		s.flood().FanOut = status.FanOut{Input: "table db.orders", Changes: 3_000_000, Rows: 9_000_000, Hottest: 3}
	}},
	{"a slow sink", "slow_sink", "usually takes 2ms", func(s *scene) { s.lag().SinkSeconds = 28 }},
	{"a busy engine", "busy_engine", "busy 93%", func(s *scene) { s.lag().EngineSeconds = 28 }},
	{"no figure stands out", "unexplained", "do not show why", func(s *scene) { s.lag() }},
	{"a stall without an error", "unexplained", "makes no progress", func(s *scene) { s.source.Stalled = true }},
	{"the backlog of a stop", "catching_up", "29s behind when it started", func(s *scene) { s.flood().InheritedSeconds = 29 }},
	{"a resync", "catching_up", "compared", func(s *scene) { s.lag().ResyncSeconds = 20 }},
	{"a pause that is over", "catching_up", "was paused for 25s", func(s *scene) { s.flood().PausedSeconds = 25 }},
	{"a short pause", "", "", func(s *scene) { s.sink.State, s.sink.PausedSince = status.Paused, now.Add(-time.Second) }},
	{"a forgotten pause", "paused_sink", "paused for 2h", func(s *scene) { s.flood(); s.sink.State, s.sink.PausedSince = status.Paused, now.Add(-2*time.Hour) }},
	{"a resync that waits", "held_resync", "millrace resume shop/cache --allow-deletes", func(s *scene) {
		s.lag()
		s.sink.State, s.sink.Held = status.Paused, &status.Held{Deletes: 90_000, Rows: 100_000, Since: now}
	}},
	{"wrong keys", "differing_sink", "in 12 of its keys", func(s *scene) { s.sink.Verification = &status.Verification{At: now, Differing: 12} }},
	{"keys that were repaired", "", "", func(s *scene) { s.sink.Verification = &status.Verification{At: now, Repaired: 12} }},
	{"no verdict", "differing_sink", "denied", func(s *scene) { s.sink.Verification = &status.Verification{Failures: 3, Error: "denied"} }},
	{"a full heap", "memory_pressure source_burst", "--memory 1024MiB", func(s *scene) { s.flood(); s.Process.PeakLiveBytes = 390 << 20 }},
	{"a container that is too small", "crash_loop memory_pressure", "limit of 256 MiB", func(s *scene) { s.restart("", 5, 3, 1); s.Process.LimitBytes = 256 << 20 }},

	{"a dead sink", "dead_sink", "the server said no\n  - it has been failing for 1m", func(s *scene) { s.flood(); s.sink.Condition = failure(status.Unreachable) }},
	{"a sink that is back", "dead_sink", "out of action for 25s, and is back", func(s *scene) { s.flood().Outage = status.Outage{Part: "sink:cache", Seconds: 25} }},
	{"an idle sink that is back", "dead_sink", "is back", func(s *scene) {
		s.sink.Standing = status.Standing{Stalled: true, Outage: status.Outage{Part: "sink:cache", Seconds: 25}}
	}},
	{"one outage over and one not", "dead_sink full_disk", "", func(s *scene) {
		s.lag().Outage, s.index.Condition = status.Outage{Part: "source:db", Kind: status.DiskFull, Seconds: 25}, failure("")
	}},
	{"a dead source", "dead_source", "since is unknown", func(s *scene) { s.lag(); s.source.Condition, s.source.Unanswered = failure(status.Unreachable), true }},
	{"a silent source", "dead_source", "nothing for 15s", func(s *scene) { s.lag(); s.source.SilentSeconds, s.source.LagSeconds = 15, 15 }},
	{"a silent source and a dead sink", "dead_sink dead_source", "", func(s *scene) {
		s.lag()
		s.source.SilentSeconds, s.source.LagSeconds, s.sink.Condition = 4, 4, failure(status.Unreachable)
	}},
	{"no start", "dead_source", "cannot start", func(s *scene) { s.State, s.Error, s.Kind = status.Retrying, "refused", status.Unreachable }},
	{"a password", "lost_credentials", "sink cache", func(s *scene) { s.sink.Condition = failure(status.Credentials) }},
	{"a full disk", "full_disk", "0 B free of 1.0 TiB", func(s *scene) { s.lag(); s.source.Condition = failure(status.DiskFull) }},
	{"a schema change that keeps it restarting", "schema_change crash_loop", "millrace check", func(s *scene) { s.stop(status.SchemaChange); s.restart("altered", 3, 2, 1) }},
	{"a purged log", "lost_position", "", func(s *scene) { s.stop(status.PositionLost) }},
	{"a second process", "taken_over", "", func(s *scene) { s.stop(status.TakenOver) }},
	{"another stop, for long", "stopped binlog_retention", "in 10m", func(s *scene) { s.stop(""); *s.Report = s.Aged(50 * time.Minute) }},
	{"kills", "crash_loop silent_worker", "3 times in 9m", func(s *scene) {
		s.restart("", 9, 5, 1)
		s.Reports, s.Silent = nil, []client.Worker{{Name: "w1", ReportedAt: now.Add(-time.Minute)}}
	}},

	{"two workers of a saturated index", "saturated_scaler", "millrace threads shop/posts --max 16", func(s *scene) {
		s.index.Saturated = true
		s.Reports = append(s.Reports, *s.Report)
	}},
	{"a threshold that is too high", "saturated_scaler", "--lag-records 400", func(s *scene) { s.index.LagSeconds, s.index.LagRecords = 20, 800 }},
	{"push-back", "slow_sink", "Elasticsearch", func(s *scene) { s.index.Saturated, s.index.Conditions = true, []string{status.Pushback} }},
	{"dead keys", "growing_dead_list", "gained 3, and holds 7", func(s *scene) { s.index.NewlyDead, s.index.Dead = 3, 7 }},
	{"failing upkeep", "iceberg_upkeep", "denied", func(s *scene) { s.sink.Upkeep = &status.Upkeep{Behind: true, Failures: 3, Error: "denied"} }},
	{"small files", "iceberg_upkeep", "150 of its 200", func(s *scene) { s.sink.Upkeep = &status.Upkeep{Behind: true, Waiting: 150, Files: 200} }},
	{"skew without lag", "", "", func(s *scene) { s.sink.RecordsPerSecond = 8000; s.shard(1000, 0) }},
	{"skew", "skew busy_engine", "Task shard-1 on worker w1 has 80% of the shards' work, where an even share is 33%", func(s *scene) {
		s.lag().EngineSeconds, s.sink.RecordsPerSecond = 29, 8000
		s.shard(1000, 0)
	}},
	{"skew alone", "skew", "at 8,000 a second", func(s *scene) { s.lag(); s.sink.RecordsPerSecond = 8000; s.shard(1000, 0) }},
	{"skew where all are behind", "busy_engine", "more `shards`", func(s *scene) {
		s.lag().EngineSeconds, s.sink.RecordsPerSecond = 29, 8000
		s.shard(1000, 25)
	}},
	{"a sink that all shards miss", "dead_sink", "(task shard-1 on worker w1, task shard-2 on worker w2 and task shard-3 on worker w2).", func(s *scene) {
		s.sink.Condition = failure(status.Unreachable)
		s.shard(0, 0)
	}},
	{"failing checkpoints", "failing_checkpoint", "the last one is 1h old", func(s *scene) {
		s.Task = &status.Task{Name: "main", Checkpoint: status.Checkpoint{At: now.Add(-time.Hour), Error: "denied"}}
	}},
	{"an unplaced task", "vacant_task", "No worker has run task main for 1m", func(s *scene) {
		s.Vacant = []Vacancy{{Task: "main", Since: now.Add(-time.Minute), Why: "no room"}}
	}},
	{"stranded tasks", "silent_worker", "taken over tasks shard-1 and main", func(s *scene) {
		for _, name := range []string{"shard-1", "main"} {
			s.AddSilent(client.Worker{Name: "w1", Role: client.PipelineRole, ReportedAt: now.Add(-time.Minute)}, &status.Task{Name: name})
		}
	}},
}

func TestFindings(t *testing.T) {
	untried := slices.Clone(Causes)
	for _, c := range cases {
		s := newScene()
		c.spoil(s)
		findings := Findings(s.Case)
		var got []string
		for _, f := range findings {
			got = append(got, f.Cause)
			untried = slices.DeleteFunc(untried, func(cause string) bool { return cause == f.Cause })
			if len(f.Evidence) == 0 || f.Remedy == "" {
				t.Errorf("%s: incomplete: %+v", c.name, f)
			}
		}
		if text := Text(findings); strings.Join(got, " ") != c.want || !strings.Contains(text, c.says) || regexp.MustCompile(`NaN|Inf|%!`).MatchString(text) {
			t.Errorf("%s: want %q, saying %q, and got:\n%s", c.name, c.want, c.says, text)
		}
	}
	if len(untried) > 0 {
		t.Errorf("no case finds %s", untried)
	}
}

func read(t *testing.T, page string) string {
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRunbookHasEachAlertAndCause(t *testing.T) {
	var sections []string
	for _, match := range regexp.MustCompile(`(?m)^### (.*)$`).FindAllStringSubmatch(read(t, "runbook.md"), -1) {
		sections = append(sections, match[1])
	}
	if want := slices.Concat(status.EveryAlert, Causes); !slices.Equal(sections, want) {
		t.Errorf("the runbook has %s, want %s", sections, want)
	}
}

func TestRemediesNameRealCommandsAndFlags(t *testing.T) {
	advice := read(t, "runbook.md")
	for _, c := range cases {
		s := newScene()
		c.spoil(s)
		advice += Text(Findings(s.Case))
	}
	manuals := map[string]string{}
	for _, section := range strings.Split(read(t, "commands.md"), "\n## ")[1:] {
		heading, _, _ := strings.Cut(section, "\n")
		manuals[strings.Trim(heading, "`")] = section
	}
	quoted := regexp.MustCompile("`(millrace (?:dead |worker )?[a-z]+)([^`]*)`").FindAllStringSubmatch(advice, -1)
	if len(quoted) == 0 {
		t.Fatal("no command is quoted")
	}
	for _, match := range quoted {
		manual, known := manuals[match[1]]
		for _, flag := range regexp.MustCompile(`--[a-z-]+`).FindAllString(match[2], -1) {
			known = known && strings.Contains(manual, "`"+flag)
		}
		if !known {
			t.Errorf("docs/commands.md has no %s", match[0])
		}
	}
}

func BenchmarkHealthy(b *testing.B) {
	for s := newScene(); b.Loop(); {
		Findings(s.Case)
	}
}
