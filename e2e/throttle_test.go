//go:build servers

package e2e

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// throttle is a TCP proxy that holds up what passes through it, or cuts it off.
type throttle struct {
	addr string
	// delay is how long each piece waits. A change applies to those that are waiting, too.
	delay atomic.Int64
	// open has the connections of its clients.
	open sync.Map
}

// cut ends every connection.
func (p *throttle) cut() {
	p.open.Range(func(conn, _ any) bool {
		_ = conn.(net.Conn).Close()
		return true
	})
}

func (p *throttle) set(delay time.Duration) { p.delay.Store(int64(delay)) }

func newThrottle(t *testing.T, target string) *throttle {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &throttle{addr: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			p.open.Store(near, nil)
			running.Go(func() {
				defer p.open.Delete(near)
				p.forward(far, near)
			})
			running.Go(func() { p.forward(near, far) })
		}
	})
	// Its clients are started later, and so have been ended by now.
	t.Cleanup(func() {
		_ = listener.Close()
		p.set(0)
		running.Wait()
	})
	return p
}

func (p *throttle) forward(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	for piece := make([]byte, 16<<10); ; {
		n, err := from.Read(piece)
		if err != nil {
			return
		}
		for came := time.Now(); time.Since(came) < time.Duration(p.delay.Load()); {
			time.Sleep(10 * time.Millisecond)
		}
		if _, err := to.Write(piece[:n]); err != nil {
			return
		}
	}
}
