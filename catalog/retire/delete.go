package retire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/catalog/usage"
	"millrace/client"
)

const (
	// A replica has a retirement to itself for leaseTime after each save, and gives one dataset at most purgeTimeout.
	leaseTime    = 15 * time.Minute
	purgeTimeout = 10 * time.Minute
	retryAfter   = time.Minute
	recheckAfter = 10 * time.Minute
	// leastQuiet is how long a dataset must be seen to rest, if half its grace period is longer.
	leastQuiet = time.Hour
)

// itself stands for the catalog in the audit log.
var itself = access.Actor{Name: "catalog", Role: client.Admin}

// Due takes each retirement whose turn it is a step further. Replicas share them out.
func (s *Service) Due(ctx context.Context) error {
	for now := store.Millis(s.Now()); ; {
		r := &retirement{}
		if found, err := s.DB.Read(ctx).Scan(selectRetirement+"WHERE due_at <= ? ORDER BY due_at LIMIT 1", store.Args{now}, r.fields()...); !found {
			return err
		}
		if r.State == client.Deleting {
			// It cannot be restored while an attempt is under way.
			r.Obstacles = nil
		}
		t := turn{Service: s, retirement: r, stewards: s.stewards()}
		err := t.saveFor(ctx, leaseTime)
		if err == nil {
			err = t.take(ctx)
		}
		if t.stewards.close(); err != nil && !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// turn is one replica's work on a retirement. It ends at the first save after anyone else's.
type turn struct {
	*Service
	*retirement
	stewards *stewards
}

// saveFor makes it due after some time. Even a turn that is cut short gives its lease back.
func (t turn) saveFor(ctx context.Context, pause time.Duration) error {
	return t.DB.Write(context.WithoutCancel(ctx), func(tx store.Session) error { return t.save(tx, t.Now().Add(max(pause, time.Millisecond))) })
}

func (t turn) take(ctx context.Context) error {
	if !t.Settled {
		return t.settle(ctx)
	}
	if left := t.DeleteAt.Sub(t.Now()); left > 0 {
		return t.saveFor(ctx, left)
	}
	found := t.stewards.inspect(ctx, t.Items)
	if err := t.Usage.CatchUp(ctx); err != nil || failureAmong(found) != nil {
		return t.fail(ctx, cmp.Or(err, failureAmong(found)))
	}
	// No read can be recorded, and no topology applied, between the last check and the decision.
	err := t.DB.Write(ctx, func(tx store.Session) error { return t.decide(tx, found) })
	if err != nil || t.Obstacles != nil {
		return err
	}
	for i := range t.Items {
		if err := t.purge(ctx, i); err != nil {
			return t.fail(ctx, err)
		}
	}
	return t.DB.Write(ctx, t.finish)
}

func failureAmong(found []inspection) (err error) {
	for _, one := range found {
		err = cmp.Or(err, one.err)
	}
	return err
}

func (t turn) fail(ctx context.Context, failure error) error {
	if t.Obstacles = []string{failure.Error()}; ctx.Err() != nil {
		t.Obstacles = []string{"the catalog was shut down, and goes on when it is back"}
		return cmp.Or(t.saveFor(ctx, 0), ctx.Err())
	}
	return t.saveFor(ctx, retryAfter)
}

// settle waits for the jobs' last writes, and notes how those leave the data.
func (t turn) settle(ctx context.Context) error {
	still, err := t.stillWriting(t.DB.Read(ctx), t.retirement)
	if err != nil {
		return err
	}
	if t.Obstacles = nil; still != nil {
		if t.Now().After(t.DeleteAt) {
			t.State, t.Obstacles = client.Held, still
		}
		return t.saveFor(ctx, min(max(t.Now().Sub(t.At)/4, time.Second), recheckAfter))
	}
	found := t.stewards.inspect(ctx, t.Items)
	if err := failureAmong(found); err != nil {
		return t.fail(ctx, err)
	}
	for i := range found {
		// What another has put there in the meantime will be found to differ.
		t.takeIfOurs(i, found[i].Storage)
	}
	if rested := t.Now().Add(min(t.DeleteAt.Sub(t.At)/2, leastQuiet)); rested.After(t.DeleteAt) {
		t.DeleteAt = rested.Truncate(time.Millisecond).UTC()
	}
	t.State, t.Settled = client.Waiting, true
	return t.saveFor(ctx, t.DeleteAt.Sub(t.Now()))
}

// takeIfOurs makes an inspection the one that later ones are held to, unless it is of another writer's data.
func (r *retirement) takeIfOurs(i int, found *client.Storage) bool {
	it := &r.Items[i]
	if found == nil {
		return true
	}
	isOurs := it.Seen != nil && found.Writer == it.Seen.Writer || slices.ContainsFunc(r.Jobs, func(job client.RetiredJob) bool {
		return slices.ContainsFunc(job.Outputs, func(id string) bool { return job.Topology+"/"+partOf(id) == found.Writer })
	})
	if isOurs {
		it.Seen = found
	}
	return isOurs
}

func partOf(id string) string {
	_, name, _ := strings.Cut(id, ":")
	return name
}

// decide stores either that it is being deleted, or its obstacles.
func (t turn) decide(tx store.Session, found []inspection) error {
	survey, err := usage.ReadSome(tx, t.Now(), t.ids()...)
	if err != nil {
		return err
	}
	var changes []string
	for i, it := range t.Items {
		switch d, now := &t.Datasets[i], found[i].Storage; {
		case it.Begun || d.Stays != "":
		case now == nil || it.Seen != nil && *now == (client.Storage{}):
			d.Stays, d.Bytes = "it was no longer there", 0
		case it.Seen == nil || now.Writer != it.Seen.Writer || now.ID != it.Seen.ID || now.Fence != it.Seen.Fence || now.Mark != it.Seen.Mark:
			changes = append(changes, d.Name+" has been written to since its jobs stopped")
		case survey.Of(it.ID) == nil:
			changes = append(changes, d.Name+" is still there, and the last discovery has missed it, so its readers and tags cannot be checked")
		default:
			if d.Stays = whyItStays(now, survey, it.ID); d.Stays != "" {
				d.Bytes = 0
			} else {
				d.Bytes = cmp.Or(now.Bytes, survey.Of(it.ID).Storage.Bytes, d.Bytes)
			}
		}
	}
	uses, err := t.usesIn(tx, survey, t.retirement)
	wasHeld := t.State == client.Held
	switch t.Obstacles = append(changes, uses...); {
	case err != nil:
		return err
	case t.Obstacles == nil:
		t.State = client.Deleting
		return t.save(tx, t.Now().Add(leaseTime))
	case t.State == client.Deleting || wasHeld:
		return t.save(tx, t.Now().Add(recheckAfter))
	}
	t.State = client.Held
	t.Log.Warn("a retirement is held, and nothing of it is deleted", "retirement", t.id, "reason", t.Obstacles[0])
	_, err = t.Findings.Send(tx, client.Notice{
		Status: client.NoticeHeld, Team: t.Team, URL: t.Findings.Link(fmt.Sprint("/console/retirements/", t.id)),
		Text: fmt.Sprintf("Retirement %d is held, and nothing of it is deleted: %s. Restore it, or confirm it.", t.id, someOf(t.Obstacles)),
	})
	return cmp.Or(err, t.log(tx, itself, "hold", fmt.Sprintf("retirement %d: %s", t.id, someOf(t.Obstacles))), t.save(tx, t.Now().Add(recheckAfter)))
}

func (t turn) purge(ctx context.Context, i int) error {
	it, d := &t.Items[i], &t.Datasets[i]
	if d.Deleted || d.Stays != "" {
		return nil
	}
	resumed := it.Begun
	it.Begun = true
	steward, err := t.stewards.of(ctx, it.Shape.Connection)
	if err = cmp.Or(err, t.saveFor(ctx, leaseTime)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	bytes, left, err := steward.Purge(ctx, it.Shape, *it.Seen)
	if err != nil {
		return fmt.Errorf("%s cannot be deleted: %w", d.Name, err)
	}
	if d.Deleted, d.Left = true, left; bytes > d.Bytes || bytes > 0 && !resumed {
		d.Bytes = bytes
	}
	return t.DB.Write(context.WithoutCancel(ctx), func(tx store.Session) error {
		return cmp.Or(t.save(tx, t.Now().Add(leaseTime)), itself.Did(tx, "delete", "dataset", d.Name, "retirement %d: %d bytes", t.id, d.Bytes),
			tx.Exec("UPDATE connections SET due_at = 0 WHERE name = ?", it.Shape.Connection))
	})
}

func (t turn) finish(tx store.Session) error {
	prices, err := pricesIn(tx)
	t.State, t.EndedAt, t.record.Savings = client.Finished, t.Now().UTC(), savingsOf(t.Retirement, prices)
	return cmp.Or(err, t.save(tx, t.EndedAt))
}
