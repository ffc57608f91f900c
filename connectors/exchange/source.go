package exchange

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors"
)

// pause is the wait for a journal that is missing or failing.
const pause = 500 * time.Millisecond

// Source is the receiver, with one table.
type Source struct {
	journal connectors.Journal
	// left has the IDs of the journals that were given up.
	left sync.Map
}

var _ connectors.Source = (*Source)(nil)

// NewSource takes ownership of the journal.
func NewSource(journal connectors.Journal) *Source { return &Source{journal: journal} }

// Check implements connectors.Source.
func (*Source) Check(context.Context, []connectors.TableRead, *time.Location) ([]string, error) {
	return nil, nil
}

// Close implements connectors.Source.
func (s *Source) Close() error { return s.journal.Close() }

// Head implements connectors.Source.
func (s *Source) Head(ctx context.Context) (connectors.Position, error) {
	extent, err := s.journal.Extent(ctx)
	if err == nil && extent.ID == "" {
		err = connectors.Retry(fmt.Errorf("no shard has created %s yet", s.journal))
	}
	return position{Journal: extent.ID, Next: extent.End}.text(), err
}

// Reached implements connectors.Source. A copy in the journal that exists now covers all of an earlier one.
func (s *Source) Reached(have, want connectors.Position) bool {
	had, haveErr := parsePosition(have)
	wanted, wantErr := parsePosition(want)
	if haveErr != nil || wantErr != nil || !had.Exact {
		return false
	}
	if had.Journal == wanted.Journal {
		return had.Next >= wanted.Next
	}
	_, replaced := s.left.Load(wanted.Journal)
	return replaced
}

// receiver is one call of Read.
type receiver struct {
	*Source
	request connectors.ReadRequest
	at      position
	// open says that part of a write has been emitted.
	open    bool
	through time.Time
	partial bool
}

// Read implements connectors.Source.
func (s *Source) Read(ctx context.Context, request connectors.ReadRequest) (err error) {
	r := &receiver{Source: s, request: request}
	if request.From != "" {
		if r.at, err = parsePosition(request.From); err != nil {
			return err
		}
	}
	for troubled := false; ; {
		if err = r.step(ctx); errors.Is(err, connectors.ErrJournalGone) {
			err = r.startOver()
		}
		if err != nil && !connectors.IsRetry(err) {
			return err
		}
		if troubled || err != nil {
			request.Trouble(err)
		}
		if troubled = err != nil; !troubled && r.at.Journal != "" {
			continue
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// startOver gives the journal up. The old rows are served until a copy has taken their place.
func (r *receiver) startOver() error {
	r.at, r.open = position{}, false
	return r.request.Emit(&connectors.Batch{Mode: connectors.Copy, Clear: []int{0}, Cause: "the exchange's topic no longer goes on from what was read", Position: r.at.text()})
}

// find looks for a journal that has its first entry, and so a copy.
func (r *receiver) find(ctx context.Context) error {
	extent, err := r.journal.Extent(ctx)
	switch {
	case err != nil:
		return err
	case extent.Start > 0:
		r.left.Store(extent.ID, true)
		return r.journal.Drop(ctx)
	}
	r.at.Journal = extent.ID
	return nil
}

func (r *receiver) step(ctx context.Context) error {
	if r.at.Journal == "" {
		return r.find(ctx)
	}
	page, err := r.journal.Read(ctx, r.at.Journal, r.at.Next)
	for i := 0; i < len(page.Entries) && err == nil; i++ {
		err = r.take(ctx, &page.Entries[i], page.Level && i == len(page.Entries)-1)
	}
	if errors.Is(err, connectors.ErrJournalGone) {
		r.left.Store(r.at.Journal, true)
	}
	if err != nil {
		return err
	}
	if r.at.Next = page.Next; r.open {
		return nil
	}
	return r.emit(&connectors.Batch{CaughtUp: page.Level})
}

func (r *receiver) take(ctx context.Context, entry *connectors.Entry, last bool) error {
	h, err := parseHead(entry)
	batch := &connectors.Batch{Changes: entry.Body}
	switch r.at.Next = entry.Next; {
	case err != nil:
		return fmt.Errorf("%s: %w", r.journal, err)
	case h.Copy && h.Journal == r.at.Journal:
		r.at.Exact, batch.Clear = false, []int{0}
	case r.at.Serial == 0:
		return nil
	case h.Serial != r.at.Serial+1:
		// The brokers have lost entries.
		if err := r.journal.Drop(ctx); err != nil {
			r.at.Next = entry.Offset
			return err
		}
		return connectors.ErrJournalGone
	}
	ended := h.Cursor != nil && h.Cursor.History != ""
	if r.at.Serial, r.open = h.Serial, r.at.Exact && h.Cursor == nil; ended {
		r.through, r.partial = h.Cursor.Through, h.Cursor.Partial
	}
	if r.at.Exact {
		if batch.Oldest, batch.CaughtUp = entry.At, last && !r.open; !r.open && len(batch.Changes) > 0 {
			batch.Ends = []int{len(batch.Changes)}
		}
		return r.emit(batch)
	}
	if !ended {
		return r.emit(batch)
	}
	// A stored position must not lie between the copy's last rows and its end.
	batch.Mode = connectors.Copy
	if err := r.request.Emit(batch); err != nil {
		return err
	}
	r.at.Exact = true
	return r.emit(&connectors.Batch{CaughtUp: last})
}

func (r *receiver) emit(batch *connectors.Batch) error {
	if batch.Through, batch.Partial = r.through, r.partial; !r.at.Exact {
		batch.Mode, batch.CaughtUp = connectors.Copy, false
	}
	if !r.open {
		batch.Position = r.at.text()
	}
	return r.request.Emit(batch)
}
