package health

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"millrace/internal/status"
)

// Metrics lists the series that only a catalog can export.
var Metrics = []status.Metric{
	{Name: "millrace_worker_up", Help: "1 while a worker reports to the catalog, and 0 once it is silent. One that was shut down has no series.", Labels: []string{"topology", "worker"}},
	{Name: "millrace_topology_restarts", Help: "Starts in the last day that followed a crash or a failure.", Labels: []string{"topology"}},
	{Name: "millrace_catalog_up", Help: "1 while the catalog can read its database."},
	{Name: "millrace_task_vacant", Help: "1 once a fleet's task has had no worker for longer than a move takes.", Labels: []string{"topology", "task"}},
}

func descOf(m status.Metric) *prometheus.Desc {
	return prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)
}

var workerUp, restarts, catalogUp, taskVacant = descOf(Metrics[0]), descOf(Metrics[1]), descOf(Metrics[2]), descOf(Metrics[3])

const scrapeTimeout = 5 * time.Second

// Describe implements prometheus.Collector.
func (*Service) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{workerUp, restarts, catalogUp, taskVacant} {
		out <- desc
	}
}

// Collect implements prometheus.Collector. It never fails a scrape, which may be a worker's too.
func (s *Service) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	flag := func(desc *prometheus.Desc, holds bool, labels ...string) {
		value := 0.0
		if holds {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	err := s.each(ctx, func(t *topology) {
		out <- prometheus.MustNewConstMetric(restarts, prometheus.GaugeValue, float64(len(t.Restarts)), t.name)
		up := map[string]bool{}
		for _, w := range t.everyone() {
			if !w.Left {
				up[w.Name] = up[w.Name] || !w.Silent
			}
		}
		for _, one := range t.shownTasks() {
			flag(taskVacant, one.Overdue, t.name, one.name())
		}
		for name, reports := range up {
			flag(workerUp, reports, t.name, name)
		}
	})
	flag(catalogUp, err == nil)
}
