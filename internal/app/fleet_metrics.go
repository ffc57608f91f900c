package app

import (
	"github.com/prometheus/client_golang/prometheus"
)

// FleetMetric is a gauge of a fleet's worker.
type FleetMetric struct {
	Name, Help string
	// read gives a value for each zone.
	read func(r *Runner, byZone map[string]float64)
}

// FleetMetrics each have the label zone.
var FleetMetrics = []FleetMetric{
	{"millrace_fleet_tasks", "Tasks that the worker has.", func(r *Runner, byZone map[string]float64) {
		r.eachSlot(func(*slot) { byZone[r.crew.Zone]++ })
	}},
	{"millrace_fleet_reserved_bytes", "The part of the worker's memory that its tasks have reserved.", func(r *Runner, byZone map[string]float64) {
		r.eachSlot(func(s *slot) { byZone[r.crew.Zone] += float64(s.duty.Memory) })
	}},
	{"millrace_fleet_unplaced_tasks", "Tasks that no worker has, by the zone that they ask for. Only the group's leader counts them.", func(r *Runner, byZone map[string]float64) {
		for d := range r.unplaced() {
			byZone[d.Zone]++
		}
	}},
}

// Collectors implements api.Backend.
func (r *Runner) Collectors() []prometheus.Collector {
	if r.crew == nil {
		return nil
	}
	return []prometheus.Collector{prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, m := range FleetMetrics {
			byZone := map[string]float64{r.crew.Zone: 0}
			m.read(r, byZone)
			for zone, value := range byZone {
				out <- prometheus.MustNewConstMetric(prometheus.NewDesc(m.Name, m.Help, []string{"zone"}, nil), prometheus.GaugeValue, value, zone)
			}
		}
	})}
}
