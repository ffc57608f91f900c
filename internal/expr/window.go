package expr

import (
	"errors"
	"fmt"
	"time"

	"millrace/internal/row"
)

// opTumble takes a date, a step in seconds, and how many steps to go back from the last whole one.
const opTumble = "tumble"

// WindowStart is the start of the window that lies back steps before the last one to begin at or
// before at. Windows begin every step of the wall clock, counted from 1970. back is below count.
func WindowStart(name string, at *Expr, step time.Duration, back *Expr, count int) (*Expr, error) {
	return complete(name, nil, Expr{op: opTumble, option: fmt.Sprint(count), args: []*Expr{at, intLiteral(int64(step / time.Second)), back}})
}

func inferTumble(e *Expr) error {
	if classOf(e.args[0]) != civilClass {
		return errors.New("the time must be a DATETIME or TIMESTAMP; convert it with CAST(... AS DATETIME) or FROM_UNIXTIME")
	}
	// A zero date has no window.
	e.Type = row.Type{Kind: row.Datetime, Nullable: true}
	return nil
}

func buildTumble(c *compiler, e *Expr) any {
	const origin = epochDay * day
	// Most windows start on the day of the row before, which spares working through the calendar twice.
	var (
		lastDate, sameDay row.Civil = -1, 0
		midnight          duration
	)
	return ternary(c.date(e.args[0], calendarDate), c.integer(e.args[1]), c.integer(e.args[2]), func(at row.Civil, seconds, back int64) (row.Civil, bool) {
		if date := withClock(at, 0); date != lastDate {
			lastDate, midnight = date, elapsed(date)
			sameDay, _ = civilAt(midnight)
		}
		step, since := duration(seconds)*second, midnight+clockOf(at)
		start := since - ((since-origin)%step+step)%step - duration(back)*step
		if start >= midnight {
			return withClock(sameDay, start-midnight), true
		}
		return civilAt(start)
	})
}

// Offset says that a date lies between Least and Most after the one in Slot, by the wall clock.
type Offset struct {
	Slot        int
	Least, Most time.Duration
}

// maxOffset keeps sums of offsets far from overflowing.
const maxOffset = 10 * 366 * day

// Offset reports whether e is a date column, moved by constant intervals or rounded down to a window.
func (e *Expr) Offset() (o Offset, ok bool) {
	if classOf(e) != civilClass || len(e.args) == 0 {
		return Offset{Slot: e.slot}, e.op == opColumn && classOf(e) == civilClass
	}
	var least, most duration
	switch e.op {
	case "date", "as datetime":
		if least, most = -second, second; e.Type.Kind == row.Date {
			least, most = -day, 0
		}
	case opTumble:
		seconds, _ := constant(e.args[1], (*compiler).integer)
		least = -duration(seconds*int64(digitsValue([]byte(e.option)))) * second
	case "date_add", "date_sub":
		u := intervalUnits[e.option]
		amount, known := constant(e.args[1], func(c *compiler, arg *Expr) eval[int64] { return c.intervalAmount(arg, u) })
		if !known || u.inMonths() {
			return o, false
		}
		if least = duration(amount); e.op == "date_sub" {
			least = -least
		}
		most = least
	default:
		return o, false
	}
	o, ok = e.args[0].Offset()
	o.Least, o.Most = o.Least+time.Duration(least)*time.Microsecond, o.Most+time.Duration(most)*time.Microsecond
	return o, ok && least.abs() < maxOffset && max(-o.Least, o.Most) < time.Duration(maxOffset)*time.Microsecond
}

// Precedence says that the date in Later is at least Gap after the one in Earlier. Gap may be negative.
type Precedence struct {
	Earlier, Later int
	Gap            time.Duration
}

// Precedences returns what follows for date columns from a condition being TRUE.
func (e *Expr) Precedences() (found []Precedence) {
	add := func(low, high int) {
		earlier, earlierOK := e.args[low].Offset()
		later, laterOK := e.args[high].Offset()
		if earlierOK && laterOK {
			found = append(found, Precedence{earlier.Slot, later.Slot, earlier.Least - later.Most})
		}
	}
	switch e.op {
	case "<", "<=":
		add(0, 1)
	case ">", ">=":
		add(1, 0)
	case "=", opIdentical:
		add(0, 1)
		add(1, 0)
	case "between":
		add(1, 0)
		add(0, 2)
	}
	return found
}

// WallClock reads a TIMESTAMP in a zone, as a DATETIME of that scale, a DATE or a TIME.
func WallClock(instant *Expr, zone *time.Location, as row.Type) *Expr {
	op := "as datetime"
	if as.Kind == row.Time {
		op = "as time"
	}
	return &Expr{Type: as, op: op, args: []*Expr{instant.inZone(zone)}, variable: true}
}

// UnixSeconds is UNIX_TIMESTAMP of a TIMESTAMP.
func UnixSeconds(instant *Expr, zone *time.Location) (*Expr, error) {
	return complete("unix_timestamp", zone, Expr{op: "unix_timestamp", args: []*Expr{instant.inZone(zone)}})
}
