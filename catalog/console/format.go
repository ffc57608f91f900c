package console

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"millrace/client"
)

var functions = template.FuncMap{
	"link": link, "static": func(file string) string { return link("static", file) + "?v=" + staticVersion() },
	"duration": duration, "rate": rate, "plural": plural, "capital": capital, "sentence": sentence, "product": product, "shorten": shorten,
	"count": count[int], "count64": count[int64], "bytes": func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
	"ago": ago, "until": func(t time.Time) string { return roughly(time.Until(t)) },
	"featureText": featureText, "percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"join": strings.Join, "has": slices.Contains[[]string], "prose": prose, "diff": diffLines,
	"share": share, "partName": partName, "catchUp": catchUp, "spaced": spaced, "otherTags": otherTags,
	"reportable": reportable, "reportOfAlert": reportOfAlert, "buildable": buildable, "shareOfBytes": func(used, limit int64) int { return share(float64(used), float64(limit)) },
}

// healths go from worst to best.
var healths = []string{client.Down, client.Failing, client.Behind, client.Loading, client.Idle, client.Healthy}

// rank is lower for a worse health. What has none comes last.
func rank(health string) int {
	if i := slices.Index(healths, health); i >= 0 {
		return i
	}
	return len(healths)
}

func troubled(health string) bool { return rank(health) <= rank(client.Behind) }

func count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return count(n) + " " + many
}

// figure keeps about three digits.
func figure(n float64) string {
	switch {
	case n >= 999_500:
		return figure(n/1e6) + "M"
	case n >= 999.5:
		return figure(n/1e3) + "k"
	case n >= 10:
		return fmt.Sprintf("%.0f", n)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0")
}

func rate(perSecond float64) string { return figure(perSecond) + "/s" }

// duration spells seconds in at most two units.
func duration(seconds float64) string {
	two := func(unit float64, large string, per int, small string) string {
		n := int(math.Round(seconds / unit))
		if n%per == 0 {
			return fmt.Sprintf("%d %s", n/per, large)
		}
		return fmt.Sprintf("%d %s %d %s", n/per, large, n%per, small)
	}
	switch {
	case seconds < 0.0005:
		return "0 s"
	case seconds < 0.9995:
		return fmt.Sprintf("%.0f ms", seconds*1000)
	case seconds < 59.5:
		return figure(seconds) + " s"
	case seconds < 3599.5:
		return two(1, "min", 60, "s")
	case seconds < 86400:
		return two(60, "h", 60, "min")
	}
	return two(3600, "d", 24, "h")
}

// roughly spells a duration in one unit.
func roughly(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", max(d/time.Second, 0))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

func ago(t time.Time) string {
	if time.Since(t) < 2*time.Second {
		return "just now"
	}
	return roughly(time.Since(t)) + " ago"
}

// catchUp says how long a part's lag will take to clear.
func catchUp(p client.Part) string {
	switch {
	case p.Health == client.Idle:
		return "Not running"
	case p.Health == client.Healthy && (p.LagSeconds < 1 || p.LagRecords == 0):
		return "Caught up"
	case p.CatchUpSeconds != nil:
		return duration(math.Ceil(*p.CatchUpSeconds))
	case p.Health == client.Loading:
		return "Not known yet"
	case p.Health == client.Healthy:
		return "Keeping up"
	}
	return "Not catching up"
}

// share is the percentage of a limit that is used, up to all of it.
func share(used, limit float64) int {
	if limit <= 0 {
		return 0
	}
	return int(math.Ceil(min(used/limit, 1) * 100))
}

// sentence is capital, unless the first word looks like a name or an address.
func sentence(text string) string {
	if first, _, _ := strings.Cut(text, " "); strings.ContainsFunc(first, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return text
	}
	return capital(text)
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// spaced turns FreshnessBreached into "Freshness breached".
func spaced(name string) string {
	var words strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) {
			words.WriteByte(' ')
			r = unicode.ToLower(r)
		}
		words.WriteRune(r)
	}
	return words.String()
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

var products = map[string]string{"mysql": "MySQL", "hbase": "HBase", "opensearch": "OpenSearch"}

// product is a connection type as its makers spell it.
func product(kind string) string { return cmp.Or(products[kind], capital(kind)) }

func partName(id string) string { return strings.Replace(id, ":", " ", 1) }

type span struct {
	Text string
	Code bool
}

// prose finds the commands that a message has between backticks.
func prose(text string) (spans []span) {
	pieces := strings.Split(text, "`")
	if len(pieces)%2 == 0 {
		return []span{{Text: text}}
	}
	for i, piece := range pieces {
		spans = append(spans, span{piece, i%2 == 1})
	}
	return spans
}

type diffLine struct{ Text, Kind string }

// diffLines leaves out a unified diff's two lines of file names.
func diffLines(diff string) (lines []diffLine) {
	for text := range strings.Lines(diff) {
		if len(lines) == 0 && (strings.HasPrefix(text, "--- ") || strings.HasPrefix(text, "+++ ")) {
			continue
		}
		kind := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[text[0]]
		lines = append(lines, diffLine{strings.TrimSuffix(text, "\n"), kind})
	}
	return lines
}
