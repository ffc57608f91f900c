package status

import (
	"slices"
	"time"
)

// LiveReport describes one of a topology's roll-ups by minute.
type LiveReport struct {
	Name string `json:"name"`
	// Its State is Syncing until it has first caught up.
	Condition
	// LagSeconds is the age of the oldest source commit that it lacks.
	LagSeconds       float64 `json:"lag_seconds"`
	FreshnessSeconds float64 `json:"freshness_seconds"`
	Standing
	// Late counts the records that were left out for their time.
	Late int64 `json:"late_records"`
	// CompleteUntil is the time before which no more rows are expected.
	CompleteUntil time.Time `json:"complete_until,omitzero"`
	// Current says that CompleteUntil can be trusted to be about as late as it should be.
	Current bool `json:"current"`
	// Unjudged says that it has alerts, and has not looked at them since it started.
	Unjudged  bool       `json:"unjudged,omitempty"`
	Crossings []Crossing `json:"crossings,omitempty"`
}

// Crossing is a measure that is past the threshold of one of a report's alerts.
type Crossing struct {
	Alert string `json:"alert"`
	// Group has the values that it is crossed for, if the alert has `for_each`.
	Group   string `json:"group,omitempty"`
	Summary string `json:"summary"`
}

// Part is its ID among a topology's parts.
func (r LiveReport) Part() string { return "report:" + r.Name }

// Stale reports whether FreshnessBreached holds for it.
func (r LiveReport) Stale() bool {
	return r.Breached || overdue(r.State, r.LagSeconds, r.FreshnessSeconds)
}

// Crossings returns the reports' alerts that fire. They are not among the Alarms, as nothing is wrong with the topology.
func (r Report) Crossings() (alarms []Alarm) {
	for _, report := range r.LiveReports {
		for _, c := range report.Crossings {
			part := report.Part() + "/" + c.Alert
			if c.Group != "" {
				part += "/" + c.Group
			}
			alarms = append(alarms, Alarm{ThresholdCrossed, part, c.Summary})
		}
	}
	return alarms
}

// Unjudged reports whether the lack of a crossing proves nothing yet.
func (r Report) Unjudged() bool {
	return slices.ContainsFunc(r.LiveReports, func(report LiveReport) bool { return report.Unjudged })
}

func ofReport(name, help string, counter bool, value func(LiveReport) float64) Metric {
	return Metric{name, help, counter, []string{"topology", "report"}, func(r Report, sample func(float64, ...string)) {
		for _, report := range r.LiveReports {
			sample(value(report), report.Name)
		}
	}}
}

var reportMetrics = []Metric{
	ofReport("millrace_report_lag_seconds", "Age of the oldest source commit that a report lacks.", false, func(r LiveReport) float64 { return r.LagSeconds }),
	ofReport("millrace_report_late_records_total", "Records that a report has left out for their event time.", true, func(r LiveReport) float64 { return float64(r.Late) }),
}
