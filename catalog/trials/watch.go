package trials

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/catalog/access"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
)

// warden is who the audit log and the versions say has ended a probation.
var warden = access.Actor{Name: "canary", Role: client.Admin}

const (
	// alertFor is how long the alert of a fall-back stays open, unless a later version ends it.
	alertFor = time.Hour
	// A fall-back plans against the sources, so one that waits for them holds up no other.
	watchers = 8
)

// errOutrun says that another replica has looked at the canary meanwhile, or that someone has applied a version.
var errOutrun = web.NewProblem(http.StatusConflict, "the canary has changed meanwhile")

// Watch looks at each canary once. It is to be called about every second, by any number of replicas.
func (s *Service) Watch(ctx context.Context) error {
	pending, err := store.List(s.DB.Read(ctx), "SELECT record, id, turn FROM canaries WHERE pending = 1", nil,
		func(p *probation) []any { return []any{store.JSON(p), &p.ID, &p.turn} })
	var group errgroup.Group
	group.SetLimit(watchers)
	for _, p := range pending {
		group.Go(func() error {
			if err := s.look(ctx, &p); web.StatusOf(err) != http.StatusConflict {
				return err
			}
			return nil
		})
	}
	return errors.Join(err, group.Wait())
}

func (s *Service) look(ctx context.Context, p *probation) error {
	read, now := s.DB.Read(ctx), s.Now().UTC()
	current, err := registry.Current(read, client.KindTopology, p.Topology)
	if err != nil && web.StatusOf(err) != http.StatusNotFound {
		return err
	}
	replaced := err != nil || current.Version != p.Version
	switch {
	case p.State != client.CanaryWatching:
		standing := p.State == client.CanaryStuck && !replaced || err == nil && p.State == client.CanaryFellBack && current.Version == p.Version+1 && now.Sub(p.EndedAt) < alertFor
		if standing {
			return nil
		}
		return s.DB.Write(ctx, func(tx store.Session) error {
			if err := p.save(tx, false); err != nil {
				return err
			}
			return s.Health.Alerts.Withdraw(tx, p.Topology, p.alarm())
		})
	case replaced:
		p.State, p.Reason, p.Error = client.CanarySuperseded, fmt.Sprintf("%s made version %d", current.Author, current.Version), ""
	default:
		seen, err := s.Health.Sight(read, p.Topology, p.Version, p.At)
		if err != nil {
			return err
		}
		if p.judge(seen, now); p.State == client.CanaryFellBack {
			return s.fallBack(ctx, p)
		}
	}
	return s.DB.Write(ctx, func(tx store.Session) error { return s.conclude(tx, p) })
}

// fallBack applies the version before, in one transaction with the end of the probation, and only over the canary itself.
func (s *Service) fallBack(ctx context.Context, p *probation) error {
	note := fmt.Sprintf("back to version %d, since canary version %d failed: %.800s", p.Version-1, p.Version, p.Reason)
	plan, err := s.Registry.Within(func(tx store.Session, _ client.Plan) error {
		if made, err := registry.Current(tx, client.KindTopology, p.Topology); err != nil || made.Version != p.Version+1 {
			return errors.Join(err, errOutrun)
		}
		// Another replica's looks must not keep a slow plan from ever being stored.
		if _, err := tx.Scan("SELECT turn FROM canaries WHERE id = ? AND pending = 1", store.Args{p.ID}, &p.turn); err != nil {
			return err
		}
		return s.conclude(tx, p)
	}).RollBack(ctx, warden, client.KindTopology, p.Topology, client.Rollback{Version: p.Version - 1, Consent: client.Consent{Note: note}})
	why := "it is no different"
	switch {
	case plan.Applied, err != nil && (web.StatusOf(err) == 0 || errors.Is(err, errOutrun)):
		return err
	case err != nil:
		why = err.Error()
	case len(plan.Mistakes) > 0:
		why = plan.Mistakes[0].Message
	}
	p.State, p.Reason = client.CanaryStuck, fmt.Sprintf("%s; version %d cannot be applied again: %s", p.Reason, p.Version-1, why)
	return s.DB.Write(ctx, func(tx store.Session) error {
		if current, err := registry.Current(tx, client.KindTopology, p.Topology); err != nil || current.Version != p.Version {
			return errOutrun
		}
		return s.conclude(tx, p)
	})
}

// conclude stores a look. If that has ended the probation it is logged, and if it has failed the owner is told.
func (s *Service) conclude(tx store.Session, p *probation) error {
	if p.State == client.CanaryWatching {
		return p.save(tx, true)
	}
	failed := p.State == client.CanaryFellBack || p.State == client.CanaryStuck
	p.EndedAt, p.Troubles, p.Excused = s.Now().UTC(), nil, nil
	if err := p.save(tx, failed); err != nil {
		return err
	}
	if err := warden.Did(tx, "canary", client.KindTopology, p.Topology, "version %d: %s: %s", p.Version, p.State, p.Reason); err != nil || !failed {
		return err
	}
	finding := client.Finding{Cause: status.CanaryFailed, Summary: p.Reason, Evidence: []string{fmt.Sprintf("%s applied it at %s", p.By, p.At.Format(time.RFC3339))}}
	if finding.Remedy = "Mend the file, and apply it again with `millrace apply --canary`."; p.State == client.CanaryStuck {
		finding.Remedy = "It is still applied. Apply a version that works, or choose one with `millrace rollback --to-version`."
	}
	if p.Error != "" {
		finding.Evidence = append(finding.Evidence, "the error was: "+p.Error)
	}
	return s.Health.Announce(tx, p.Topology, p.alarm(), finding)
}

func (p *probation) alarm() status.Alarm {
	outcome := fmt.Sprintf("version %d is applied again", p.Version-1)
	if p.State == client.CanaryStuck {
		outcome = "could not be taken back"
	}
	return status.Alarm{
		Name: status.CanaryFailed, Part: fmt.Sprint("version:", p.Version), Summary: fmt.Sprintf("version %d of %s failed its probation, and %s", p.Version, p.Topology, outcome),
	}
}

func (p *probation) save(tx store.Session, pending bool) error {
	saved, err := tx.Change("UPDATE canaries SET pending = ?, turn = turn + 1, record = ? WHERE id = ? AND turn = ? AND pending = 1", pending, store.JSON(p), p.ID, p.turn)
	if err == nil && !saved {
		return errOutrun
	}
	return err
}
