package script

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/catalog/resources"
	"millrace/client"
)

var (
	now  = time.Date(2025, 3, 31, 12, 0, 0, 0, time.UTC)
	disk = resources.Pushed(client.Kind{Name: "disk", Features: []client.Feature{
		{Name: "bytes", Type: client.IntFeature}, {Name: "count", Type: client.IntFeature}, {Name: "seen", Type: client.TimeFeature}, {Name: "tags", Type: client.ListFeature},
		{Name: "reads", Type: client.IntFeature},
	}}).Kind
)

const head = "rule(kind = \"disk\", title = \"T\")\n"

func compile(text string) (*Script, error) {
	return Compile(Source{File: "a.star", Text: text, Kinds: []client.Kind{disk}, Now: now})
}

func checking(body string) string {
	return head + "def check(d):\n    " + strings.ReplaceAll(body, "\n", "\n    ") + "\n"
}

func judge(t *testing.T, text string) client.Verdict {
	t.Helper()
	s, err := compile(text)
	if err != nil {
		t.Fatal(err)
	}
	r := &resources.Resource{Name: "sda"}
	r.Set("bytes", 2048)
	r.Set("seen", now.AddDate(0, 0, -61))
	r.Set("tags", []string{"a", "b"})
	r.Set("reads", resources.Unknown{Reason: "no log"})
	r.Set("count", resources.Unknown{Reason: "the database is away", Failed: true})
	v, _ := s.Judge("disk", r, now)
	return v
}

func TestVerdicts(t *testing.T) {
	for body, want := range map[string]string{
		"pass": "pass: ",
		`return finding("%s, %d days, %s" % (size(d.bytes), days_since(d.seen), date(d.seen)))`: "finding: 2.0 KiB, 61 days, 2025-01-29",
		`return finding("x") if d.reads == 0 else None`:                                         "unknown: no log",
		`return finding(str([known(d, "reads"), known(d, "bytes")]))`:                           "finding: [False, True]",
		`return unknown("why")`:    "unknown: why",
		`return known(d, "count")`: "error: the database is away",
		`return True`:              "error: a.star:2:1: check returned a bool; return finding(...), unknown(...) or nothing",
		`return d.bytes // 0`:      "error: a.star:3:20: floored division by zero",
		`d.tags.append("c")`:       "error: a.star:3:18: append: cannot append to frozen list",
		`test("x", {}, "pass")`:    "error: a.star:3:9: test belongs at the top level, outside check",
		// Metering changes no result.
		"a = [1]\nb = a\na += (2,)\nm = {1: 1}\nn = m\nm |= {2: 2}\nm[1] *= 5\ns = 'x'\ns += 'y'\n(p, q) = a\nreturn finding(str([b, n, s, q, 3 not in a, -p, 7 % 4, a[::-1], max(*a), sorted(a, key = lambda v, k = 1: -v * k)]))": "finding: [[1, 2], {1: 5, 2: 2}, \"xy\", 2, True, -1, 3, [2, 1], 2, [2, 1]]",
	} {
		if v := judge(t, checking(body)); v.Result+": "+v.Summary != want {
			t.Errorf("%s\ngot  %s: %s\nwant %s", body, v.Result, v.Summary, want)
		}
	}
}

func TestNoOperationOutgrowsTheStepLimit(t *testing.T) {
	const doubled = "x = [1]\nfor i in range(60):\n    x = [x, x]\n"
	for _, body := range []string{
		`"x" * 1000000000`, `1000000000 * [1]`, `b"x" * 1000000000`, "s = 'x'\ns *= 1000000000", "list(range(1000000000))", "max(*range(1000000000))", "x = []\nx += range(1000000000)",
		"for i in range(1000000000):\n    pass", "s = 'xx'\nfor i in range(40):\n    s += s", "n = 3\nfor i in range(40):\n    n = n * n", `int("9" * 500000)`,
		"s = 'x' * 100000\ns.replace('x', s)", "s = 'x' * 50000\ns.join(s.elems())", "('{0}' * 50000).format('x' * 100000)", "('%(a)s' * 50000) % {'a': 'x' * 100000}",
		"s = 'x' * 100000\nsorted([['', ''] * 5000], key = s.join)", doubled + "str(x)", doubled + "x == x", doubled + "fail(x)", "x = (1,)\nfor i in range(60):\n    x = (x, x)\n{x: 1}",
		"x = []\nx.append(x)\nprint(x)", "x = [0] * 20000\n[x[:] for i in range(10000)]",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		v := judge(t, checking(body))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; v.Result != client.Failed || !strings.Contains(v.Summary, "over 200000 steps") || allocated > 32<<20 {
			t.Errorf("%s: allocated %d bytes, and got %s: %s", body, allocated, v.Result, v.Summary)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		checking("return d.bytse"):                           `a.star:3:14: a disk has no feature "bytse"; try "bytes"`,
		checking("return d.keys"):                            `a.star:3:14: a disk has no feature "keys"`,
		checking("return known(d, 'taggs')"):                 `a.star:3:21: a disk has no feature "taggs"; try "tags"`,
		checking("pass") + "def f(x):\n    return x.seeen\n": `a.star:5:14: a disk has no feature "seeen"; try "seen"`,
		checking("return getattr(d, 'bytes')"):               "a.star:3:12: a rule cannot use getattr",
		checking("f = known"):                                "a.star:3:9: spell the feature out",
		checking("return open('/etc/hosts')"):                "a.star:3:12: undefined: open",
		checking("while True:\n    pass"):                    "a.star:3:5: this Starlark dialect does not support while loops",
		checking("return (1"):                                "a.star:4:1: got outdent",
		checking("pass") + "load('b.star', 'x')\n":           "a.star:4:1: a rule cannot load",
		checking("pass") + "x = 'x' * 1000000000\n":          "a.star:4:9: it takes over 200000 steps",
		strings.Replace(checking("pass"), "disk", "dsk", 1):  `a.star:1:5: there is no kind "dsk"; try "disk"`,
		head:                            "a.star:1:1: the file must define check",
		"":                              "a.star:1:1: the file must declare its rule",
		strings.Repeat("#", MaxBytes+1): "a.star:1:1: a rule has at most 64 KiB",
	} {
		if _, err := compile(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.200s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestChecksShareNothing(t *testing.T) {
	if v := judge(t, "seen = []\n"+checking("seen.append(d.bytes)")); !strings.Contains(v.Summary, "frozen") {
		t.Errorf("got %+v", v)
	}
}

func TestFeaturesAndTestsOfAFileFromWindows(t *testing.T) {
	text := checking("if big(d) and [d.upper() for d in d.tags]:\n    return finding('big', ['%d bytes' % d.bytes])") + `most = param("most", 10)
def big(x):
    return x.bytes > most
test("big", {"bytes": 11, "tags": ["a"]}, "finding", says = "11 bytes")
test("tuned", {"bytes": 11, "tags": ["a"]}, "pass", params = {"most": 20})
test("unseen", {"bytes": unknown("no")}, "unknown")
test("wrong", {"bytes": 1}, "finding")
test("mistyped", {"bytes": "many"}, "pass")
`
	s, err := compile("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	var failures []string
	for _, trial := range s.Test() {
		failures = append(failures, trial.Failure)
	}
	if want := []string{"", "", "", "want finding, got pass", `bytes: "many" is not a whole number`}; !slices.Equal(failures, want) || !slices.Equal(s.Rule.Features, []string{"bytes", "tags"}) {
		t.Errorf("failures %q, features %q", failures, s.Rule.Features)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(checking("x = {(1, 2): [i for i in d.tags if i]}\nx[1, 2] += ['a'][:1]\nreturn finding('%s' % x)") + `test("t", {"tags": ["a"]}, "finding")`)
	f.Add(head + "check = lambda d, *a, **k: (d)(*a, **k)\n")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := compile(text); err == nil {
			s.Test()
		} else if !strings.HasPrefix(err.Error(), "a.star:") {
			t.Errorf("no place in %q", err)
		}
	})
}
