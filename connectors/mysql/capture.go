package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

const stretchVersion = 1

// stretch is the head of a journal's entry, whose body is some events of the binary log as the server sent them.
// It is a stored format.
type stretch struct {
	Version int    `json:"binlog"`
	Server  string `json:"server"`
	// Since is the offset after which each entry begins where the one before it ended.
	Since int64 `json:"since"`
	// The events lie in From's file. To may be in the next.
	From binlog.Place `json:"from"`
	To   binlog.Place `json:"to"`
	// Level says that the server had sent no more, and Idle that it had sent a heartbeat.
	Level bool `json:"level,omitempty"`
	Idle  bool `json:"idle,omitempty"`
}

func parseStretch(journal connectors.Journal, entry *connectors.Entry) (r stretch, _ error) {
	if err := json.Unmarshal(entry.Head, &r); err != nil || r.Version != stretchVersion {
		return r, &connectors.SetupError{
			Cause:  fmt.Sprintf("offset %d of %s is not a part of a binary log in format %d", entry.Offset, journal, stretchVersion),
			Remedy: "run the release that wrote it on all workers, or delete the topic",
		}
	}
	return r, nil
}

const (
	stretchBytes = 256 << 10
	// A backlog is committed this often.
	captureBytes = 4 << 20
	// captureLinger tells a pause within a burst from its end.
	captureLinger = time.Millisecond
)

var _ connectors.Capturer = (*Source)(nil)

// capture is one call of Capture.
type capture struct {
	stretch
	to       connectors.Appender
	progress func(*connectors.Batch)
	events   []byte
	// uncommitted counts the bytes since the last commit, and through is when the latest event was logged.
	uncommitted int
	through     time.Time
}

// Capture implements connectors.Capturer. If the server's log does not go on from the journal's end, as after a failover,
// it begins again at the log's end. Readers get what lies between from the server, and judge for themselves what is lost.
func (s *Source) Capture(ctx context.Context, journal connectors.Journal, progress func(*connectors.Batch)) error {
	err := s.capture(ctx, journal, true, progress)
	if _, gone := errors.AsType[lostError](err); gone {
		err = s.capture(ctx, journal, false, progress)
	}
	return released(err)
}

func (s *Source) capture(ctx context.Context, journal connectors.Journal, resuming bool, progress func(*connectors.Batch)) error {
	to, extent, err := journal.Claim(ctx)
	if err != nil {
		return err
	}
	defer to.Close()
	c := &capture{to: to, progress: progress}
	last, err := journal.Last(ctx, extent)
	if last != nil && resuming {
		c.stretch, err = parseStretch(journal, last)
	}
	if err != nil {
		return err
	}
	return s.withOwn(ctx, func(conn *session) error {
		return c.copyLog(ctx, conn, stretch{Version: stretchVersion, Since: extent.End})
	})
}

func (c *capture) copyLog(ctx context.Context, conn *session, fresh stretch) error {
	status, err := conn.logStatus()
	if err != nil {
		return err
	}
	if c.Server != conn.server || status.end.Before(c.To.Point) {
		c.stretch, c.Server, c.To.Point = fresh, conn.server, status.end
	}
	start := c.To
	log, err := conn.dump(1<<31|rand.Uint32(), start.Point, nil, watchNothing)
	if err != nil {
		return err
	}
	defer log.Close()
	for c.From = start; ; {
		event, idle, err := log.Pass()
		at := log.Place()
		switch {
		case err != nil:
			return conn.explainDump(err)
		case at.Created == 0 || at.Before(start.Point):
			continue
		case at.File == start.File && cmp.Or(start.Created, at.Created) != at.Created:
			return lost("the server's binary log was reset", "")
		case c.From.Created == 0:
			c.From = binlog.Place{Point: start.Point, Created: at.Created, Checksum: at.Checksum}
		}
		if c.events, c.To, c.Idle = append(c.events, event...), at, idle; event != nil {
			c.through = binlog.LoggedAt(event)
		}
		more := conn.Buffered()
		if !more {
			if more, err = conn.Await(captureLinger); err != nil {
				return err
			}
		}
		if c.Level = !more; !more || len(c.events) >= stretchBytes || at.File != c.From.File {
			if err := c.send(ctx); err != nil {
				return finalError{err}
			}
		}
	}
}

func (c *capture) send(ctx context.Context) error {
	head, err := json.Marshal(c.stretch)
	if err == nil {
		err = c.to.Append(ctx, head, c.events)
	}
	c.uncommitted, c.events, c.From = c.uncommitted+len(head)+len(c.events), nil, c.To
	if err != nil || !c.Level && c.uncommitted < captureBytes {
		return err
	}
	if err := c.to.Commit(ctx); err != nil {
		return err
	}
	if c.Idle || c.through.IsZero() {
		c.through = time.Now()
	}
	at := position{Server: c.Server, Point: c.To.Point, Created: c.To.Created}
	c.progress(&connectors.Batch{Position: at.text(), Through: c.through, CaughtUp: c.Level})
	c.uncommitted = 0
	return nil
}
