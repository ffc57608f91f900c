package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// The alerts.
const (
	FreshnessBreached     = "FreshnessBreached"
	PipelineStalled       = "PipelineStalled"
	BinlogRetentionAtRisk = "BinlogRetentionAtRisk"
	// WorkerDown is the catalog's to raise, since a worker cannot report its own silence.
	WorkerDown               = "WorkerDown"
	DeadListGrowing          = "DeadListGrowing"
	ScalerSaturated          = "ScalerSaturated"
	IcebergMaintenanceBehind = "IcebergMaintenanceBehind"
	ResyncHeld               = "ResyncHeld"
	VerificationFailed       = "VerificationFailed"
	CheckpointFailing        = "CheckpointFailing"
	TaskWithoutWorker        = "TaskWithoutWorker"
	// ThresholdCrossed is a report's own alert.
	ThresholdCrossed = "ThresholdCrossed"
	// CanaryFailed is an event, of which the catalog tells.
	CanaryFailed = "CanaryFailed"
)

// EveryAlert lists them all.
var EveryAlert = append(slices.Clone(AlertNames), ThresholdCrossed, CanaryFailed)

// AlertNames lists those that tell of ill health.
var AlertNames = []string{
	FreshnessBreached, PipelineStalled, BinlogRetentionAtRisk, WorkerDown, DeadListGrowing, ScalerSaturated, IcebergMaintenanceBehind,
	ResyncHeld, VerificationFailed, CheckpointFailing, TaskWithoutWorker,
}

// Alarm is an alert's condition that holds.
type Alarm struct {
	Name string
	// Part is source:NAME, sink:NAME, index:NAME, report:NAME or task:NAME, or empty for the topology.
	Part string
	// Summary quotes no error, as that may quote a row.
	Summary string
}

// Part is its ID among a topology's parts.
func (s Source) Part() string { return "source:" + s.Name }

// Part is its ID among a topology's parts.
func (s Sink) Part() string { return "sink:" + s.Name }

// Part is its ID among a topology's parts.
func (x Index) Part() string { return "index:" + x.Name }

// Stale reports whether FreshnessBreached holds for it.
func (s Sink) Stale() bool {
	return s.Breached || !s.FirstLoad && overdue(s.State, s.LagSeconds, s.FreshnessSeconds)
}

// Stale reports whether FreshnessBreached holds for it.
func (x Index) Stale() bool {
	return x.Breached || overdue(x.State, x.LagSeconds, x.FreshnessSeconds) && (x.State == Live || x.Generation > 0)
}

func overdue(state State, lag, freshness float64) bool {
	return (state == Live || state == Retrying) && lag > freshness
}

// Expiring reports whether BinlogRetentionAtRisk holds for it: half of the time to read its position is gone.
func (s Source) Expiring() bool {
	return s.AtRisk || s.RetentionSeconds > 0 && s.LagSeconds > s.RetentionSeconds/2
}

// Outrun reports whether ScalerSaturated holds for it.
func (x Index) Outrun() bool { return x.Saturated || slices.Contains(x.Conditions, FallingBehind) }

// Alarms returns the conditions that hold, each name and part at most once.
func (r Report) Alarms() (alarms []Alarm) {
	r.conditions(func(name, part string, holds bool, summary func() string) {
		if !holds {
			return
		}
		alarm := Alarm{name, part, summary()}
		if r.Task != nil && part != r.Task.Part() {
			alarm.Summary += " (" + r.Task.Label() + ")"
		}
		alarms = append(alarms, alarm)
	})
	return alarms
}

// conditions visits each one that could hold.
func (r Report) conditions(visit func(name, part string, holds bool, summary func() string)) {
	if t := r.Task; t != nil {
		if t.Unplaced != "" {
			visit(TaskWithoutWorker, t.Part(), true, func() string { return t.Label() + " has no worker" })
			return
		}
		visit(CheckpointFailing, t.Part(), t.Checkpoint.Error != "", func() string { return "the checkpoints of " + t.Label() + " are failing" })
	}
	visit(PipelineStalled, "", r.State == Stopped || r.State == Retrying, func() string {
		if r.State == Stopped {
			return r.Topology + " has stopped"
		}
		return r.Topology + " cannot start"
	})
	stall := func(part, label string, c Condition, stalled bool) {
		// A topology's stop is one incident, and not one more for each of its parts.
		visit(PipelineStalled, part, r.State != Stopped && (stalled || c.State == Stopped), func() string {
			switch {
			case c.State == Stopped:
				return label + " has stopped"
			case c.Error != "":
				return label + " keeps failing"
			}
			return label + " makes no progress"
		})
	}
	breach := func(part, label string, stale bool, lag, freshness float64) {
		visit(FreshnessBreached, part, stale, func() string {
			if lag <= freshness {
				return fmt.Sprintf("%s has only just come back within its freshness of %s", label, Span(freshness))
			}
			return fmt.Sprintf("%s is %s behind, and its freshness is %s", label, Span(lag), Span(freshness))
		})
	}
	growth := func(part, label string, added, total int64) {
		visit(DeadListGrowing, part, added > 0, func() string {
			return fmt.Sprintf("the dead list of %s has grown by %s, to %s", label, humanize.Comma(added), humanize.Comma(total))
		})
	}
	for _, s := range r.Sources {
		part, label := s.Part(), "source "+s.Name
		stall(part, label, s.Condition, s.Stalled)
		if s.Topic || s.NewlyDead > 0 {
			growth(part, label, s.NewlyDead, s.Dead)
		}
		if s.RetentionSeconds > 0 {
			visit(BinlogRetentionAtRisk, part, s.Expiring(), func() string {
				return fmt.Sprintf("%s is %s behind, and MySQL keeps its binary log for %s", label, Span(s.LagSeconds), Span(s.RetentionSeconds))
			})
		}
	}
	for _, s := range r.Sinks {
		part, label := s.Part(), "sink "+s.Name
		breach(part, label, s.Stale(), s.LagSeconds, s.FreshnessSeconds)
		stall(part, label, s.Condition, s.Stalled)
		visit(ResyncHeld, part, s.Held != nil, func() string { return fmt.Sprintf("the resync of %s %s", label, s.Held) })
		visit(VerificationFailed, part, s.Verification.Failed(), func() string { return s.Verification.Summary(label) })
		if s.Upkeep != nil {
			visit(IcebergMaintenanceBehind, part, s.Upkeep.Behind, func() string {
				if s.Upkeep.Failures > 0 {
					return fmt.Sprintf("the upkeep of %s has failed %d times in a row", label, s.Upkeep.Failures)
				}
				return fmt.Sprintf("%s has %d files that wait to be merged", label, s.Upkeep.Waiting)
			})
		}
	}
	for _, report := range r.LiveReports {
		breach(report.Part(), "report "+report.Name, report.Stale(), report.LagSeconds, report.FreshnessSeconds)
	}
	for _, x := range r.Indexes {
		part, label := x.Part(), "index "+x.Name
		breach(part, label, x.Stale(), x.LagSeconds, x.FreshnessSeconds)
		stall(part, label, x.Condition, x.Stalled)
		growth(part, label, x.NewlyDead, x.Dead)
		visit(ScalerSaturated, part, x.Outrun(), func() string {
			return fmt.Sprintf("%s is %s keys behind, against a threshold of %s, with %d of at most %d threads",
				label, humanize.Comma(x.LagRecords), humanize.Comma(x.Limits.LagRecords), x.Threads, x.Limits.Max)
		})
	}
}

// Aged returns a worker's last report as it stands after some time in which nothing was read: the
// positions are that much older, so that BinlogRetentionAtRisk can hold although no worker runs.
func (r Report) Aged(by time.Duration) Report {
	r.Sources = slices.Clone(r.Sources)
	for i := range r.Sources {
		r.Sources[i].LagSeconds += by.Seconds()
		r.Sources[i].CatchUpSeconds = nil
	}
	return r
}

// Span spells a number of seconds for people, to about three digits.
func Span(seconds float64) string {
	whole := int64(seconds + 0.5)
	pair := func(large int64, largeUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprint(large, largeUnit)
		}
		return fmt.Sprint(large, largeUnit, small, smallUnit)
	}
	switch {
	case seconds > 0 && seconds < 0.9995:
		return fmt.Sprintf("%.0fms", max(seconds*1000, 1))
	case seconds < 10:
		return fmt.Sprintf("%.2gs", seconds)
	case whole < 60:
		return fmt.Sprint(whole, "s")
	case whole < 3600:
		return pair(whole/60, "m", whole%60, "s")
	case whole < 86400:
		return pair(whole/3600, "h", whole%3600/60, "m")
	}
	return pair(whole/86400, "d", whole%86400/3600, "h")
}
