package row

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	microsPerDay = 24 * 3600e6
	maxDuration  = (838*3600 + 59*60 + 59) * 1e6
)

var (
	errNotDate     = errors.New("is not a date; write it as in 2024-01-31")
	errNotDatetime = errors.New("is not a date and time; write it as in 2024-01-31 08:00:00 or 2024-01-31T08:00:00Z")
	errNoSuchDay   = errors.New("is not a day of the calendar")
)

// moment is a date and time as it was written.
type moment struct {
	date Civil
	// micros count from midnight, and reach a whole day when they are rounded up.
	micros    int64
	offset    time.Duration
	hasOffset bool
}

func parseCivil(t *Type, text []byte, zone *time.Location) (Civil, error) {
	if c, ok := parseUsualDatetime(t, text); ok {
		return c, nil
	}
	return parseAnyCivil(t, text, zone)
}

// parseUsualDatetime reads the spelling of MySQL and of ISO 8601, where it needs no zone and no rounding.
func parseUsualDatetime(t *Type, text []byte) (_ Civil, ok bool) {
	const whole = len(time.DateTime)
	if t.Kind != Datetime || len(text) < whole || len(text) > whole+1+t.Scale {
		return 0, false
	}
	ok = text[4] == '-' && text[7] == '-' && (text[10] == ' ' || text[10] == 'T') && text[13] == ':' && text[16] == ':'
	pair := func(at int) int {
		tens, ones := text[at]-'0', text[at+1]-'0'
		ok = ok && max(tens, ones) <= 9
		return int(tens)*10 + int(ones)
	}
	year, month, day, hour, minute, second, micro := pair(0)*100+pair(2), pair(5), pair(8), pair(11), pair(14), pair(17), 0
	if len(text) > whole {
		ok = ok && text[whole] == '.' && len(text) > whole+1
		unit := 100_000
		for _, digit := range text[whole+1:] {
			ok, micro, unit = ok && digit-'0' <= 9, micro+int(digit-'0')*unit, unit/10
		}
	}
	c := NewCivil(year, month, day, hour, minute, second, micro)
	return c, ok && month <= 12 && day <= 31 && hour <= 23 && max(minute, second) <= 59 && c.exists()
}

func parseAnyCivil(t *Type, text []byte, zone *time.Location) (Civil, error) {
	m, ok := parseMoment(text, t)
	switch {
	case !ok && t.Kind == Date:
		return 0, errNotDate
	case !ok:
		return 0, errNotDatetime
	case t.Kind == Date && m.micros != 0:
		return 0, errors.New("has a time of day; declare the column as a datetime")
	case m.date == 0 && m.micros == 0:
		return 0, nil
	}
	year, month, day := m.date.Date()
	switch needsCalendar := t.Kind == Timestamp || m.hasOffset || m.micros == microsPerDay; {
	case !m.date.exists() && (needsCalendar || month != 0 && day != 0):
		return 0, errNoSuchDay
	case t.Kind == Date || !needsCalendar:
		seconds := int(m.micros / 1e6)
		return NewCivil(year, month, day, seconds/3600, seconds/60%60, seconds%60, int(m.micros%1e6)), nil
	}
	midnight, _ := m.date.Time(time.UTC)
	at := midnight.Add(time.Duration(m.micros)*time.Microsecond - m.offset)
	switch {
	case t.Kind == Datetime && m.hasOffset:
		at = at.In(zone)
	case t.Kind == Timestamp && !m.hasOffset:
		if at, ok = firstInstant(at, zone); !ok {
			return 0, fmt.Errorf("is a time that the clocks of %s skip; write it with its offset", zone)
		}
	}
	if t.Kind == Timestamp && (at.Unix() < 1 || at.Unix() > math.MaxInt32) {
		return 0, errors.New("is outside the years 1970 to 2038 that a timestamp holds; declare the column as a datetime")
	}
	if at.Year() < 0 || at.Year() > 9999 {
		return 0, errors.New("is outside the years 0 to 9999")
	}
	return CivilOf(at), nil
}

// firstInstant finds when zone's clocks first show what wall shows in UTC.
func firstInstant(wall time.Time, zone *time.Location) (at time.Time, ok bool) {
	if zone == time.UTC {
		return wall, true
	}
	for _, around := range [...]time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(around).In(zone).Zone()
		at = wall.Add(-time.Duration(offset) * time.Second)
		if _, then := at.In(zone).Zone(); then == offset {
			return at, true
		}
	}
	return at, false
}

func parseMoment(text []byte, t *Type) (m moment, ok bool) {
	c := cursor(text)
	year, hasYear := c.number(4, 4)
	separated := c.take("-/")
	month, hasMonth := c.number(1, 2)
	separated = separated && c.take("-/")
	day, hasDay := c.number(1, 2)
	if !hasYear || !hasMonth || !hasDay || !separated || month > 12 || day > 31 {
		return m, false
	}
	m.date = NewCivil(year, month, day, 0, 0, 0, 0)
	if len(c) == 0 {
		return m, true
	}
	scale := t.Scale
	if t.Kind == Date {
		scale = 6
	}
	if !c.take(" Tt") {
		return m, false
	}
	if m.micros, ok = c.clock(23, scale); !ok || len(c) == 0 {
		return m, ok
	}
	m.offset, m.hasOffset = parseOffset(bytes.TrimLeft(c, " "))
	return m, m.hasOffset
}

func parseOffset(text []byte) (offset time.Duration, ok bool) {
	switch string(text) {
	case "Z", "z", "UTC", "GMT":
		return 0, true
	}
	c := cursor(text)
	negative := c.take("-")
	if !negative && !c.take("+") {
		return 0, false
	}
	hours, ok := c.number(2, 2)
	minutes := 0
	if ok && len(c) > 0 {
		c.take(":")
		minutes, ok = c.number(2, 2)
	}
	if offset = time.Duration(hours*60+minutes) * time.Minute; negative {
		offset = -offset
	}
	return offset, ok && len(c) == 0 && hours <= 18 && minutes <= 59
}

// clock reads hours and minutes, and seconds if they follow, rounded to scale digits after the point.
func (c *cursor) clock(maxHour, scale int) (micros int64, ok bool) {
	hour, hasHour := c.number(1, 3)
	separated := c.take(":")
	minute, hasMinute := c.number(1, 2)
	ok = hasHour && separated && hasMinute && hour <= maxHour && minute <= 59
	micros = int64(hour*60+minute) * 60e6
	if !c.take(":") {
		return micros, ok
	}
	second, hasSecond := c.number(1, 2)
	micros, ok = micros+int64(second)*1e6, ok && hasSecond && second <= 59
	if !c.take(".,") {
		return micros, ok
	}
	count := c.countDigits()
	tenths, _ := c.number(0, 7)
	for range 7 - count {
		tenths *= 10
	}
	*c = (*c)[max(count-7, 0):]
	// MySQL rounds twice: to microseconds, and then to the column.
	unit := int64(math.Pow10(6 - scale))
	return micros + (int64(tenths+5)/10+unit/2)/unit*unit, ok && count > 0
}

func parseDuration(t *Type, text []byte) (int64, error) {
	c := cursor(text)
	negative := c.sign()
	micros, ok := c.clock(999, t.Scale)
	switch {
	case !ok || len(c) > 0:
		return 0, errors.New("is not a time; write it as in 08:30:00")
	case micros > maxDuration:
		return 0, errors.New("is beyond the 838:59:59 that a time holds")
	case negative:
		return -micros, nil
	}
	return micros, nil
}
