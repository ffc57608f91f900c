package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/internal/status"
)

// A reader takes the log from a capture's journal whenever that has its position, and otherwise from the server,
// until it has. So it never depends on the journal for anything but sparing the server.

// relayEvery is how often a reader of the server looks for its position in the journal.
const relayEvery = 3 * time.Second

func (s *Source) journal() connectors.Journal {
	if s.config.Commons == nil {
		return nil
	}
	return s.config.Commons.journal
}

// relayStart is the entry in which a reader begins.
type relayStart struct {
	id    string
	entry *connectors.Entry
	// end is how far the journal has come, and endedAt when.
	end     binlog.Point
	endedAt time.Time
}

// seekRelay returns nil if the journal does not have a server's log from a position on.
func seekRelay(ctx context.Context, journal connectors.Journal, server string, at *position) (*relayStart, error) {
	if journal == nil || at.File == "" {
		return nil, nil
	}
	extent, err := journal.Extent(ctx)
	if err != nil {
		return nil, err
	}
	last, err := journal.Last(ctx, extent)
	if last == nil || err != nil {
		return nil, err
	}
	found, err := parseStretch(journal, last)
	if err != nil || found.Server != server {
		return nil, err
	}
	start := &relayStart{extent.ID, last, found.To.Point, last.At}
	if at.Before(found.From.Point) {
		start.entry = nil
		for low, high := max(found.Since, extent.Start), last.Offset; low < high; {
			middle := low + (high-low)/2
			entry, err := journal.First(ctx, extent.ID, middle)
			if entry == nil || err != nil {
				return nil, err
			}
			probed, err := parseStretch(journal, entry)
			if err != nil {
				return nil, err
			}
			if entry.Offset >= high || at.Before(probed.From.Point) {
				high = middle
			} else {
				start.entry, found, low = entry, probed, entry.Offset+1
			}
		}
	}
	if start.entry == nil || found.From.File == at.File && at.Created != 0 && at.Created != found.From.Created {
		return nil, nil
	}
	return start, nil
}

// findRelay is seekRelay, but for a journal that is ahead of the server, and so from before a reset.
func (r *reading) findRelay(ctx context.Context, conn *session) (*relayStart, error) {
	start, err := seekRelay(ctx, r.source.journal(), conn.server, r.at)
	if start == nil {
		return nil, err
	}
	now, err := conn.logStatus()
	if err != nil || now.end.Before(start.end) {
		return nil, err
	}
	return start, nil
}

// relayIsBack reports whether a reader of the server can go over to the journal.
func (f *follower) relayIsBack(ctx context.Context) bool {
	if f.source.journal() == nil || f.input.relayed() || time.Since(f.relaySoughtAt) < relayEvery {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, relayEvery/3)
	defer cancel()
	start, _ := seekRelay(ctx, f.source.journal(), f.server, f.at) // The server will do meanwhile.
	f.relaySoughtAt = time.Now()
	return start != nil && time.Since(start.endedAt) < relayEvery
}

// relay is a follower's input from a journal.
type relay struct {
	journal connectors.Journal
	server  string
	log     *binlog.Reader
	pages   chan relayPage

	// page has the entries after the one that is open, of which events are left.
	page    relayPage
	stretch stretch
	sentAt  time.Time
	events  []byte
	open    bool
}

type relayPage struct {
	connectors.Page
	err error
}

// openRelay fetches pages until ctx ends.
func (r *reading) openRelay(ctx context.Context, start *relayStart, server string) *relay {
	in := &relay{journal: r.source.journal(), server: server, pages: make(chan relayPage)}
	in.log = binlog.NewReader(in, r.at.Point, r.watch.number)
	in.log.Relayed = true
	go func() {
		defer close(in.pages)
		for next, heardAt := start.entry.Offset, time.Now(); ; {
			page, err := in.journal.Read(ctx, start.id, next)
			if next = page.Next; len(page.Entries) == 0 && err == nil {
				if time.Since(heardAt) < r.source.config.Timeout {
					continue
				}
				err = connectors.Retry(connectors.OfKind(status.Unreachable, fmt.Errorf(
					"no capture worker is writing %s; start one, or delete that topic to have each task read the server", in.journal)))
			}
			select {
			case in.pages <- relayPage{page, err}:
			case <-ctx.Done():
				return
			}
			if heardAt = time.Now(); err != nil {
				return
			}
		}
	}()
	return in
}

func (in *relay) receive(page relayPage, ok bool) {
	if in.page = page; !ok {
		in.page.err = context.Canceled
	}
}

// Event implements binlog.Events.
func (in *relay) Event() (event []byte, err error) {
	switch {
	case len(in.events) > 0:
		event, in.events, err = binlog.Cut(in.events)
		return event, err
	case in.open:
		in.open = false
		in.log.Jump(in.stretch.To, in.stretch.Idle)
		return nil, nil
	case !in.Buffered():
		page, ok := <-in.pages
		in.receive(page, ok)
	}
	if errors.Is(in.page.err, connectors.ErrJournalGone) {
		return nil, errReadAgain
	} else if in.page.err != nil {
		return nil, in.page.err
	}
	entry, before := &in.page.Entries[0], in.stretch
	if in.stretch, err = parseStretch(in.journal, entry); err != nil {
		return nil, err
	}
	if in.stretch.Server != in.server || before.Version != 0 && in.stretch.From != before.To {
		return nil, errReadAgain
	}
	in.page.Entries, in.events, in.sentAt, in.open = in.page.Entries[1:], entry.Body, entry.At, true
	in.log.Jump(in.stretch.From, false)
	return nil, nil
}

func (in *relay) Buffered() bool { return in.open || len(in.page.Entries) > 0 || in.page.err != nil }

func (in *relay) Await(patience time.Duration) (bool, error) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case page, ok := <-in.pages:
		in.receive(page, ok)
		return true, nil
	case <-timer.C:
		return false, nil
	}
}

func (*relay) relayed() bool { return true }

func (in *relay) level() (age time.Duration, level bool) {
	return max(time.Since(in.sentAt), 0), in.stretch.Level && in.page.Level
}
