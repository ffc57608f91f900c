package rules

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

const (
	// DefaultEvery is the time between two patrols.
	DefaultEvery = time.Hour
	// leaseTime is how long a patrol may be silent before another replica takes its place.
	leaseTime  = 2 * time.Minute
	retryAfter = time.Minute
)

var (
	errUnderWay = web.NewProblem(http.StatusConflict, "a patrol is under way; ask again when it has ended")
	errOusted   = web.NewProblem(http.StatusConflict, "the patrol took so long that another replica has started one in its place")
)

// lease is the right to patrol. Every write of a patrol checks and renews it.
type lease struct {
	*Service
	holder    string
	renewedAt time.Time
}

// schedule is the one row.
type schedule struct {
	dueAt, leasedUntil time.Time
	last               client.Patrol
}

func readSchedule(s store.Session) (at schedule, err error) {
	at.last = client.Patrol{Resources: map[string]int{}, Rules: map[string]client.Tally{}}
	_, err = s.Scan("SELECT due_at, leased_until, report FROM patrols", nil, store.Time(&at.dueAt), store.Time(&at.leasedUntil), store.JSON(&at.last))
	return at, err
}

// LastPatrol describes the last one that ended.
func (s *Service) LastPatrol(ctx context.Context) (client.Patrol, error) {
	at, err := readSchedule(s.DB.Read(ctx))
	at.last.NextAt = at.dueAt
	return at.last, err
}

// Due patrols if it is time to, and no other replica does.
func (s *Service) Due(ctx context.Context) error {
	isDue := func(at schedule) bool {
		// The interval may have been shortened since.
		return s.Now().After(at.leasedUntil) && (!s.Now().Before(at.dueAt) || at.dueAt.Sub(s.Now()) > s.Every)
	}
	at, err := readSchedule(s.DB.Read(ctx))
	if err != nil || !isDue(at) {
		return err
	}
	_, err = s.leased(ctx, func(_ store.Session, at schedule) error {
		if !isDue(at) {
			return errUnderWay
		}
		return nil
	})
	if errors.Is(err, errUnderWay) {
		return nil
	}
	return err
}

// Patrol runs one out of turn.
func (s *Service) Patrol(ctx context.Context, actor access.Actor) (client.Patrol, error) {
	if err := actor.Needs(client.Editor, "start a patrol"); err != nil {
		return client.Patrol{}, err
	}
	return s.leased(ctx, func(tx store.Session, _ schedule) error { return actor.Did(tx, "patrol", "rule", "*", "") })
}

// leased patrols, unless admit refuses.
func (s *Service) leased(ctx context.Context, admit func(store.Session, schedule) error) (client.Patrol, error) {
	l := &lease{Service: s, holder: rand.Text(), renewedAt: s.Now()}
	err := s.DB.Write(ctx, func(tx store.Session) error {
		at, err := readSchedule(tx)
		if err == nil && !s.Now().After(at.leasedUntil) {
			err = errUnderWay
		}
		if err == nil {
			err = admit(tx, at)
		}
		if err != nil {
			return err
		}
		return tx.Exec("REPLACE INTO patrols VALUES (1, ?, ?, ?, ?)", store.Millis(at.dueAt), l.holder, store.Millis(s.Now().Add(leaseTime)), store.JSON(at.last))
	})
	if err != nil {
		return client.Patrol{}, err
	}
	report, err := l.patrol(ctx)
	report.NextAt = s.Now().Add(s.Every)
	columns, args := "due_at = ?, report = ?", store.Args{store.Millis(report.NextAt), store.JSON(report)}
	if err != nil {
		columns, args = "due_at = ?", store.Args{store.Millis(s.Now().Add(min(retryAfter, s.Every)))}
	}
	// Even a patrol that is cut short gives its lease back.
	return report, cmp.Or(err, s.DB.Write(context.WithoutCancel(ctx), func(tx store.Session) error {
		return tx.Exec("UPDATE patrols SET leased_until = 0, "+columns+" WHERE holder = ?", append(args, l.holder)...)
	}))
}

// write is DB.Write for as long as the lease is held.
func (l *lease) write(ctx context.Context, work func(store.Session) error) error {
	return l.DB.Write(ctx, func(tx store.Session) error {
		l.renewedAt = l.Now()
		held, err := tx.Change("UPDATE patrols SET leased_until = ? WHERE holder = ?", store.Millis(l.renewedAt.Add(leaseTime)), l.holder)
		if !held {
			return cmp.Or[error](err, errOusted)
		}
		return work(tx)
	})
}

// keep renews the lease of a patrol that has had nothing to write.
func (l *lease) keep(ctx context.Context) error {
	if l.Now().Sub(l.renewedAt) < leaseTime/4 {
		return ctx.Err()
	}
	return l.write(ctx, func(store.Session) error { return nil })
}
