package mysql

import (
	"context"
	"fmt"
	"sync"

	"millrace/connectors"
)

// Commons is what the many Sources of one server in one process share, so as to spare that server.
type Commons struct {
	journal connectors.Journal
	pools   sync.Map
	copies  chan struct{}
}

// copiesAtOnce bounds the connections of a process that starts hundreds of tasks.
const copiesAtOnce = 8

// NewCommons takes ownership of the journal into which a capture copies the server's log.
func NewCommons(journal connectors.Journal) *Commons {
	return &Commons{journal: journal, copies: make(chan struct{}, copiesAtOnce)}
}

// inTurn copies some tables once few others do. c may be nil.
func (c *Commons) inTurn(ctx context.Context, copyTables func(context.Context) error) error {
	if c != nil {
		select {
		case c.copies <- struct{}{}:
			defer func() { <-c.copies }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return copyTables(ctx)
}

func (c *Commons) poolOf(config Config) *pool {
	account := fmt.Sprintf("%q %q %q", config.User, config.Password, config.TLS)
	found, _ := c.pools.LoadOrStore(account, &pool{})
	return found.(*pool)
}

// Close closes the idle connections and the journal.
func (c *Commons) Close() error {
	for _, p := range c.pools.Range {
		p.(*pool).close()
	}
	return c.journal.Close()
}

// pool has an account's idle sessions.
type pool struct {
	mu     sync.Mutex
	idle   []*session
	closed bool
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}

func (p *pool) closeIdle() {
	for conn := p.takeIdle(); conn != nil; conn = p.takeIdle() {
		conn.Close()
	}
}

func (p *pool) takeIdle() (conn *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	return conn
}

func (p *pool) keep(conn *session, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) > most {
		conn.Close()
	} else {
		p.idle = append(p.idle, conn)
	}
}
