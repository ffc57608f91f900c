package findings

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"millrace/catalog/store"
	"millrace/client"
)

const (
	// senders is how many notices are on their way at once. One that has been taken is not due again for a lease.
	senders      = 32
	lease        = time.Minute
	firstRetry   = 5 * time.Second
	longestRetry = time.Hour
	// giveUpAfter is for messages to people. A report is tried until its finding is dropped.
	giveUpAfter = 3 * 24 * time.Hour
)

// letter is a notice on its way to one place. One with a finding is a report, and is written when it is sent.
type letter struct {
	id, finding int64
	place       client.Notify
	notice      client.Notice
	at          time.Time
	failures    int
	failure     string
}

func (s *Service) enqueue(tx store.Session, finding int64, place client.Notify, notice client.Notice) error {
	now := store.Millis(s.Now())
	return tx.Exec("INSERT INTO notices (finding, place, message, at, failures, error, due_at) VALUES (?, ?, ?, ?, 0, '', ?)", finding, store.JSON(place), store.JSON(notice), now, now)
}

// take leases some of the notices that are due. People come first, and first tries, so that one dead webhook delays no one else.
func (s *Service) take(ctx context.Context) (taken []letter, _ error) {
	// A finding's end is not reported before its start.
	due, err := store.List(s.DB.Read(ctx), `SELECT id, finding, place, message, at, failures, error FROM notices n WHERE due_at <= ?
		AND (finding = 0 OR NOT EXISTS (SELECT 1 FROM notices b WHERE b.finding = n.finding AND b.id < n.id)) ORDER BY failures, finding > 0, id LIMIT ?`,
		store.Args{store.Millis(s.Now()), senders}, func(l *letter) []any {
			return []any{&l.id, &l.finding, store.JSON(&l.place), store.JSON(&l.notice), store.Time(&l.at), &l.failures, &l.failure}
		})
	if len(due) == 0 {
		return nil, err
	}
	err = s.DB.Write(ctx, func(tx store.Session) error {
		for _, l := range due {
			free, err := tx.Change("UPDATE notices SET due_at = ? WHERE id = ? AND due_at <= ?", store.Millis(s.Now().Add(lease)), l.id, store.Millis(s.Now()))
			if free && l.finding != 0 {
				err = s.writeReport(tx, &l)
			}
			if err != nil {
				return err
			}
			if free {
				taken = append(taken, l)
			}
		}
		return nil
	})
	return taken, err
}

// Deliver sends some of the notices that are due. Replicas share them out.
func (s *Service) Deliver(ctx context.Context) error {
	letters, err := s.take(ctx)
	if err != nil || len(letters) == 0 {
		return err
	}
	failures := make([]error, len(letters))
	var sending sync.WaitGroup
	for i, l := range letters {
		if l.place.URL != "" {
			sending.Go(func() {
				failures[i] = s.Alerts.Tell(ctx, l.place, fmt.Sprintf("notice-%d-%d", l.at.UnixMilli(), l.id), l.notice.Text, l.notice.URL, l.notice)
			})
		}
	}
	sending.Wait()
	// What was sent must be recorded even if the process is ending.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
	defer cancel()
	return s.DB.Write(ctx, func(tx store.Session) (err error) {
		for i, l := range letters {
			err = cmp.Or(err, s.record(tx, l, failures[i]))
		}
		return err
	})
}

func (s *Service) record(tx store.Session, l letter, failure error) error {
	if failure == nil || l.finding == 0 && l.failures > 0 && s.Now().Sub(l.at) > giveUpAfter {
		return tx.Exec("DELETE FROM notices WHERE id = ?", l.id)
	}
	// A report's failure shows with its finding, and there may be thousands.
	if l.finding == 0 && failure.Error() != l.failure {
		s.Log.Warn("cannot send a message about findings; retrying", "team", l.notice.Team, "error", failure)
	}
	wait := min(firstRetry<<min(l.failures, 20), longestRetry)
	return tx.Exec("UPDATE notices SET failures = ?, error = ?, due_at = ? WHERE id = ?", l.failures+1, failure.Error(), store.Millis(s.Now().Add(wait)), l.id)
}
