package row

import "time"

// Civil is a date and time of day as MySQL keeps one: any part may be zero, and the day need
// not exist in its month. Later values are greater. The zero value is MySQL's zero date.
type Civil int64

// NewCivil packs the parts of a date and time.
func NewCivil(year, month, day, hour, minute, second, micro int) Civil {
	date := int64(year*13+month)<<5 | int64(day)
	clock := int64(hour<<12 | minute<<6 | second)
	return Civil((date<<17|clock)<<24 | int64(micro))
}

// CivilOf reads t's wall clock in t's own zone.
func CivilOf(t time.Time) Civil {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return NewCivil(year, int(month), day, hour, minute, second, t.Nanosecond()/1000)
}

// Date returns the calendar parts.
func (c Civil) Date() (year, month, day int) {
	months := int(c >> 46)
	return months / 13, months % 13, int(c>>41) & 31
}

// Clock returns the time of day.
func (c Civil) Clock() (hour, minute, second, micro int) {
	return int(c>>36) & 31, int(c>>30) & 63, int(c>>24) & 63, int(c) & (1<<24 - 1)
}

// Time reads c as a wall clock in zone. It is not ok for a date that no calendar has.
func (c Civil) Time(zone *time.Location) (t time.Time, ok bool) {
	year, month, day := c.Date()
	hour, minute, second, micro := c.Clock()
	return time.Date(year, time.Month(month), day, hour, minute, second, micro*1000, zone), c.exists()
}

func (c Civil) exists() bool {
	year, month, day := c.Date()
	return month != 0 && day != 0 && (day <= 28 || day <= time.Date(year, time.Month(month+1), 0, 0, 0, 0, 0, time.UTC).Day())
}

// In turns a Timestamp's UTC value into zone's wall clock. The zero date stays zero.
func (c Civil) In(zone *time.Location) Civil {
	if c == 0 || zone == time.UTC {
		return c
	}
	t, _ := c.Time(time.UTC)
	return CivilOf(t.In(zone))
}
