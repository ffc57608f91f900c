package accesslog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// layouts has the usual ones first. Go takes a fraction after the seconds, with a dot or a comma, in any of them.
var layouts = func() []string {
	all := []string{time.RFC3339, "02/Jan/2006:15:04:05 -0700", time.DateTime}
	for _, date := range []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Mon, 2 Jan 2006"} {
		for _, clock := range []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04", " 3:04:05 PM", " 3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
				all = append(all, date+clock+zone)
			}
		}
		all = append(all, date)
	}
	return all
}()

var (
	dayOrMonthFirst = regexp.MustCompile(`^\d\d?[/.-]\d\d?[/.-]\d\d`)
	// sinceEpoch has seconds of this century, and then perhaps their fraction, with or without its dot.
	sinceEpoch = regexp.MustCompile(`^(\d{10})(?:\.\d+|\d{3}|\d{6}|\d{9})?$`)
)

// ParseTime reads a time as logs and people spell it. One that names no zone is in the given one.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	if match := sinceEpoch.FindStringSubmatch(text); match != nil {
		seconds, err := strconv.ParseInt(match[1], 10, 64)
		return time.Unix(seconds, 0).UTC(), err
	}
	for _, name := range []string{" UTC", " GMT"} {
		if rest, found := strings.CutSuffix(text, name); found {
			text, zone = rest, time.UTC
		}
	}
	for _, layout := range layouts {
		if at, err := time.ParseInLocation(layout, text, zone); err == nil {
			return at.UTC(), nil
		}
	}
	if dayOrMonthFirst.MatchString(text) {
		return time.Time{}, fmt.Errorf("in %.60q the day or the month could come first; write it as 2026-01-31 08:00:00", text)
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time; write it as 2026-01-31 08:00:00, with or without an offset, or as seconds since 1970", text)
}

// ParseSpan reads the ends of a span of time in a named zone. An empty one is zero. A last day without a time of day counts whole.
func ParseSpan(first, last, zoneName string) (from, to time.Time, _ error) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		return from, to, fmt.Errorf("%.80q is not a time zone; name one such as Europe/Berlin", zoneName)
	}
	if first != "" {
		from, err = ParseTime(first, zone)
	}
	if last != "" && err == nil {
		if to, err = ParseTime(last, zone); err == nil && !strings.Contains(last, ":") && !sinceEpoch.MatchString(last) {
			to = to.In(zone).AddDate(0, 0, 1).UTC()
		}
	}
	return from, to, err
}
