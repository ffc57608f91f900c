package rollup

import (
	"time"

	"millrace/internal/row"
)

// Minute counts minutes since 1970 on a topology's wall clock, as TUMBLE does.
type Minute int64

// MinuteOf returns the one that holds a time.
func MinuteOf(t time.Time, zone *time.Location) Minute {
	_, offset := t.In(zone).Zone()
	return Minute((t.Unix() + int64(offset)) / 60)
}

// minutesOf returns the first and the last that a stretch of time has. Where the clocks go back, those are not its ends.
func minutesOf(start, end time.Time, zone *time.Location) (first, last Minute) {
	first, last = MinuteOf(start, zone), MinuteOf(end, zone)
	if _, change := start.In(zone).ZoneBounds(); !change.IsZero() && !change.After(end) {
		first = min(first, MinuteOf(change, zone))
	}
	if change, _ := end.In(zone).ZoneBounds(); change.After(start) {
		last = max(last, MinuteOf(change.Add(-time.Minute), zone))
	}
	return first, last
}

// MinuteIn reads the field of a view's minute.
func MinuteIn(field []byte) Minute {
	wall, _ := row.Civil(row.Int64(field)).Time(time.UTC)
	return MinuteOf(wall, time.UTC)
}

func (m Minute) civil() row.Civil { return row.CivilOf(time.Unix(int64(m)*60, 0).UTC()) }

// AppendKey appends the field that its rows are stored under.
func (m Minute) AppendKey(dst []byte) []byte { return row.AppendInt(dst, int64(m.civil())) }

// Time returns its start.
func (m Minute) Time(zone *time.Location) time.Time {
	start, _ := m.civil().Time(zone)
	return start
}

// floor returns the start of the step that holds it.
func (m Minute) floor(step Minute) Minute { return m - (m%step+step)%step }

// skipped reports whether the clocks jump over it.
func (m Minute) skipped(zone *time.Location) bool { return MinuteOf(m.Time(zone), zone) != m }

// uneven reports whether the clocks skip or repeat a minute from one up to another.
func uneven(from, to Minute, zone *time.Location) bool {
	const margin = 3 * time.Hour
	for at, last := from.Time(zone).Add(-margin), to.Time(zone).Add(margin); ; {
		_, change := at.ZoneBounds()
		if change.IsZero() || change.After(last) {
			return false
		}
		before, after := MinuteOf(change.Add(-time.Minute), zone)+1, MinuteOf(change, zone)
		if before != after && min(before, after) < to && max(before, after) > from {
			return true
		}
		at = change
	}
}
