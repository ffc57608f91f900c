package rollup

import (
	"cmp"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/client"
	"millrace/internal/row"
	"millrace/internal/suggest"
)

const (
	// wholeRange is the step that asks for totals alone.
	wholeRange = "total"
	// maxSpan is a little over the longest retention.
	maxSpan = 402 * day
	day     = 24 * 60
)

// Parameters names those of a question in a URL.
var Parameters = []string{"from", "to", "step", "filter", "group_by", "measures", "limit", "complete"}

// ParseQuery undoes ReportQuery.Values. It refuses an unknown parameter, since a filter that is passed over gives a wrong number.
func ParseQuery(values url.Values) (q client.ReportQuery, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(Parameters, name) {
			return q, mistakef("there is no parameter %.80q (a filter is filter=dimension=value)%s", name, suggest.Clause(name, Parameters))
		}
	}
	list := func(name string) []string {
		return strings.FieldsFunc(strings.Join(values[name], ","), func(r rune) bool { return r == ',' || r == ' ' })
	}
	q = client.ReportQuery{
		From: values.Get("from"), To: values.Get("to"), Step: values.Get("step"), GroupBy: list("group_by"), Measures: list("measures"),
		Filters: slices.DeleteFunc(slices.Clone(values["filter"]), func(filter string) bool { return filter == "" }),
	}
	if q.Limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), "0")); err != nil {
		return q, mistakef("the limit is from 1 to %d groups", maxLimit)
	}
	if q.Complete, err = strconv.ParseBool(cmp.Or(values.Get("complete"), "false")); err != nil {
		return q, Mistake("complete is true or false")
	}
	return q, nil
}

var (
	lengthPattern = regexp.MustCompile(`(\d{1,9})([smhdw])`)
	unitLengths   = map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
	epochPattern  = regexp.MustCompile(`^\d{1,13}(\.\d{1,9})?$`)
)

// ParseLength reads a duration such as 90s, 1h30m or 2w, of up to a century.
func ParseLength(text string) (_ time.Duration, ok bool) {
	var seconds float64
	for _, term := range lengthPattern.FindAllStringSubmatch(text, -1) {
		count, _ := strconv.ParseFloat(term[1], 64) // It is digits.
		seconds += count * unitLengths[term[2]]
	}
	return time.Duration(seconds) * time.Second, text != "" && lengthPattern.ReplaceAllString(text, "") == "" && seconds < 100*366*86400
}

func parseTime(name, text string, now time.Time, zone *time.Location) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if written, relative := strings.CutPrefix(strings.TrimPrefix(text, "now"), "-"); relative {
		if ago, ok := ParseLength(written); ok {
			return now.Add(-ago), nil
		}
	}
	if epochPattern.MatchString(text) {
		count, _ := strconv.ParseFloat(text, 64) // It is digits.
		if count < 1e11 {
			count *= 1000
		}
		return time.UnixMilli(int64(math.Round(count))), nil
	}
	// By way of the wall clock, a time in an hour that repeats would lose its offset.
	if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return at, nil
	}
	if packed, err := row.AppendParsed(nil, &row.Type{Kind: row.Datetime, Scale: 6}, []byte(text), zone); err == nil {
		field, _ := row.Next(packed)
		if at, exists := row.Civil(row.Int64(field)).Time(zone); exists {
			return at, nil
		}
	}
	return time.Time{}, mistakef("%s must be now, a duration before it such as -6h, a time such as 2024-01-31T08:00:00Z, or seconds since 1970, not %.80q", name, text)
}

// spanOf widens a question's range to whole steps, and then narrows it to what is known since a minute.
func (r *Report) spanOf(q client.ReportQuery, h History, since Minute) (s span, _ error) {
	if length, ok := ParseLength(cmp.Or(q.Step, "1m")); ok && length >= time.Minute && length%time.Minute == 0 && length <= 366*24*time.Hour {
		s.step = Minute(length / time.Minute)
	} else if q.Step != wholeRange {
		return s, mistakef("the step must be whole minutes up to 366d, such as 1m, 15m or 1d, or else %s, not %.80q", wholeRange, q.Step)
	}
	to, err := parseTime("to", cmp.Or(q.To, "now"), h.Now, r.Zone)
	if err != nil {
		return s, err
	}
	from := to.Add(-time.Hour)
	if q.From != "" {
		if from, err = parseTime("from", q.From, h.Now, r.Zone); err != nil {
			return s, err
		}
	}
	if !from.Before(to) {
		return s, mistakef("from, which is %s, must be before to, which is %s", from.In(r.Zone).Format(time.RFC3339), to.In(r.Zone).Format(time.RFC3339))
	}
	unit := max(s.step, 1)
	first, last := minutesOf(from, to.Add(-time.Microsecond), r.Zone)
	s.from, s.to = max(first.floor(unit), since), last.floor(unit)+unit
	if s.to-s.from > maxSpan+2*unit {
		return s, mistakef("a range is at most %d days", maxSpan/day)
	}
	if q.Complete {
		s.to = min(s.to, MinuteOf(h.Complete, r.Zone))
	}
	s.to = max(s.to, s.from)
	return s, nil
}
