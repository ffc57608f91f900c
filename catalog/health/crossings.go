package health

import (
	"context"
	"errors"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
)

// A report's alert quotes its rows: a measure, and the values of dimensions. Every viewer sees that it fires, but those
// are only for the owner's team, to which it is sent, and for the report's readers.

const withheld = "a report's measure is past a threshold; the values are for those who may read the report"

// WithoutValues returns an alert as anyone may see it.
func WithoutValues(a client.Alert) client.Alert {
	if _, quotes := a.Report(); quotes {
		// It is report:NAME/ALERT/VALUES.
		a.Part, a.Summary = strings.Join(strings.SplitN(a.Part, "/", 3)[:2], "/"), withheld
	}
	return a
}

// valuesFor returns what says whether an actor may see the values in a report's alerts. It asks once for each report.
func (s *Service) valuesFor(ctx context.Context, actor access.Actor) func(topology, name, owner string) (bool, error) {
	known := map[[2]string]bool{}
	return func(topology, name, owner string) (bool, error) {
		key := [2]string{topology, name}
		if owns := actor.NeedsTeam(client.Viewer, owner, "") == nil; owns {
			return true, nil
		}
		if may, asked := known[key]; asked {
			return may, nil
		}
		report, err := s.LiveReport(ctx, topology, name)
		if err == nil {
			err = mayRead(s.DB.Read(ctx), actor, report)
		}
		if known[key] = err == nil; errors.As(err, new(*web.Problem)) {
			err = nil
		}
		return known[key], err
	}
}

// WithholdAlerts takes out of some alerts the values that an actor may not see.
func (s *Service) WithholdAlerts(ctx context.Context, actor access.Actor, alerts []client.Alert) error {
	maySee := s.valuesFor(ctx, actor)
	for i, a := range alerts {
		if name, quotes := a.Report(); quotes {
			if may, err := maySee(a.Topology, name, a.Owner); err != nil {
				return err
			} else if !may {
				alerts[i] = WithoutValues(a)
			}
		}
	}
	return nil
}

// WithholdCrossings is WithholdAlerts for what workers have said.
func (s *Service) WithholdCrossings(ctx context.Context, actor access.Actor, said []status.Report) error {
	maySee := s.valuesFor(ctx, actor)
	for _, r := range said {
		for i, report := range r.LiveReports {
			if len(report.Crossings) == 0 {
				continue
			}
			if may, err := maySee(r.Topology, report.Name, r.Owner); err != nil {
				return err
			} else if !may {
				for n, c := range report.Crossings {
					report.Crossings[n] = status.Crossing{Alert: c.Alert, Summary: withheld}
				}
				r.LiveReports[i].Crossings = slices.Compact(report.Crossings)
			}
		}
	}
	return nil
}
