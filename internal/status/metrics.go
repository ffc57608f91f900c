package status

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Metric describes one exported series, for the manual.
type Metric struct {
	Name, Help string
	Counter    bool
	Labels     []string
	// read calls sample with each value that a report has, and its labels after the topology's.
	read func(r Report, sample func(value float64, labels ...string))
}

func ofTopology(name, help string, value func(Report) float64) Metric {
	return Metric{name, help, false, []string{"topology"}, func(r Report, sample func(float64, ...string)) { sample(value(r)) }}
}

func ofSource(name, help string, counter bool, value func(Source) float64) Metric {
	return Metric{name, help, counter, []string{"topology", "source"}, func(r Report, sample func(float64, ...string)) {
		for _, source := range r.Sources {
			sample(value(source), source.Name)
		}
	}}
}

// ofTopic leaves out other sources, and topics for which value has none.
func ofTopic(name, help string, counter bool, value func(Source) (float64, bool)) Metric {
	return Metric{name, help, counter, []string{"topology", "source"}, func(r Report, sample func(float64, ...string)) {
		for _, source := range r.Sources {
			if number, has := value(source); has && source.Topic {
				sample(number, source.Name)
			}
		}
	}}
}

func ofSink(name, help string, counter bool, value func(Sink) float64) Metric {
	return Metric{name, help, counter, []string{"topology", "sink"}, func(r Report, sample func(float64, ...string)) {
		for _, sink := range r.Sinks {
			sample(value(sink), sink.Name)
		}
	}}
}

func ofCopy(name, help string, value func(TableCopy) int64) Metric {
	return Metric{name, help, false, []string{"topology", "source", "table"}, func(r Report, sample func(float64, ...string)) {
		for _, source := range r.Sources {
			for _, table := range source.Snapshot {
				sample(float64(value(table)), source.Name, table.Table)
			}
		}
	}}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// Metrics lists every series derived from a Report.
var Metrics = slices.Concat(viewMetrics, indexMetrics, healthMetrics, repairMetrics, taskMetrics, reportMetrics)

var viewMetrics = []Metric{
	ofSink("millrace_lag_seconds", "Age of the oldest source commit not yet delivered, beyond the sink's commit interval. An index counts as a sink.", false, func(s Sink) float64 { return s.LagSeconds }).
		alsoOfIndex(func(x Index) float64 { return x.LagSeconds }),
	ofSink("millrace_freshness_seconds", "The lag that the topology allows.", false, func(s Sink) float64 { return s.FreshnessSeconds }).
		alsoOfIndex(func(x Index) float64 { return x.FreshnessSeconds }),
	ofSink("millrace_sink_up", "1 while the sink is loaded and follows its view.", false, func(s Sink) float64 { return one(s.State == Live) }),
	ofSink("millrace_sink_backlog_bytes", "Output stored for the sink and not yet delivered.", false, func(s Sink) float64 { return float64(s.BacklogBytes) }),
	ofSink("millrace_sink_records_total", "Rows written or deleted.", true, func(s Sink) float64 { return float64(s.Records) }),
	ofSink("millrace_sink_writes_total", "Commits to the sink.", true, func(s Sink) float64 { return float64(s.Writes) }),
	ofSink("millrace_sink_resyncs_total", "First loads, and comparisons of the sink with its view.", true, func(s Sink) float64 { return float64(s.Resyncs) }),
	{"millrace_sink_events_total", "What a sink counts of its own, such as zero_dates.", true, []string{"topology", "sink", "event"}, func(r Report, sample func(float64, ...string)) {
		for _, sink := range r.Sinks {
			for event, count := range sink.Counters {
				sample(float64(count), sink.Name, event)
			}
		}
	}},
	ofSource("millrace_source_up", "1 while the source is being read without error.", false, func(s Source) float64 { return one(s.State == Live || s.State == Snapshot) }),
	ofSource("millrace_source_lag_seconds", "How far reading is behind the source.", false, func(s Source) float64 { return s.LagSeconds }),
	ofSource("millrace_source_changes_total", "Row images read from the log; an update is two.", true, func(s Source) float64 { return float64(s.Changes) }),
	ofTopic("millrace_source_records_behind", "A topic's records that are still to be read.", false, func(s Source) (float64, bool) { return float64(s.Behind), true }),
	ofTopic("millrace_source_paused", "1 while a topic waits, as for a sink whose backlog is at its limit.", false, func(s Source) (float64, bool) { return one(s.State == Paused), true }),
	ofTopic("millrace_source_late_records_total", "Records left out because their event time was before the watermark.", true, func(s Source) (float64, bool) { return float64(s.Late), true }),
	ofTopic("millrace_source_watermark_seconds", "The event time before which records are late, as a Unix time.", false, func(s Source) (float64, bool) {
		return float64(s.Watermark.UnixMilli()) / 1000, !s.Watermark.IsZero()
	}),
	ofTopic("millrace_dead_records", "Records in the dead list.", false, func(s Source) (float64, bool) { return float64(s.Dead), true }),
	ofCopy("millrace_snapshot_rows", "Rows copied so far, during a snapshot.", func(t TableCopy) int64 { return t.Rows }),
	ofCopy("millrace_snapshot_estimated_rows", "The server's estimate of the rows to copy, during a snapshot.", func(t TableCopy) int64 { return t.Estimate }),
	ofTopology("millrace_healthy", "1 while nothing is failing and every live sink is within its freshness.", func(r Report) float64 { return one(r.Healthy()) }),
	ofTopology("millrace_state_bytes", "Size of the state on disk.", func(r Report) float64 { return float64(r.StateBytes) }),
}

// Collector exports whatever reports it returns at each scrape. Those of a fleet's tasks have the label task as well.
type Collector func() []Report

// Describe implements prometheus.Collector. It tells nothing, as a registry would refuse a name with two sets of labels.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	reports := oneForEachTask(c())
	for _, m := range Metrics {
		kind := prometheus.GaugeValue
		if m.Counter {
			kind = prometheus.CounterValue
		}
		plain, ofTask := prometheus.NewDesc(m.Name, m.Help, m.Labels, nil), prometheus.NewDesc(m.Name, m.Help, slices.Concat(m.Labels, []string{"task"}), nil)
		for _, r := range reports {
			desc, task := plain, []string(nil)
			if r.Task != nil {
				desc, task = ofTask, []string{r.Task.Name}
			}
			m.read(r, func(value float64, labels ...string) {
				out <- prometheus.MustNewConstMetric(desc, kind, value, slices.Concat([]string{r.Topology}, labels, task)...)
			})
		}
	}
}
