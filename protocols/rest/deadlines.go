package rest

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// lazyConn spares a busy connection two costs of net/http: moving the socket's
// deadlines several times in each request, and a read beside each handler to
// notice the client leaving.
//
// A deadline reaches the socket only when a read or write needs it, and may be
// up to slack late. The extra read reaches it only after watchPeer.
type lazyConn struct {
	net.Conn
	slack time.Duration
	// eager passes write deadlines on at once, for a TLS read may have to write.
	eager bool
	// write belongs to the goroutine that serves the connection.
	write deadline

	mu                sync.Mutex
	changed           sync.Cond
	read              deadline
	reading, watching bool
}

type deadline struct{ wanted, armed time.Time }

func (c *lazyConn) init(accepted net.Conn, slack time.Duration) {
	c.Conn, c.slack, c.changed.L = accepted, slack, &c.mu
	_, c.eager = accepted.(*tls.Conn)
}

func (c *lazyConn) arm(d *deadline, set func(time.Time) error) {
	late := d.armed.Sub(d.wanted)
	if late >= 0 && late <= c.slack {
		return
	}
	if d.armed = d.wanted; !d.wanted.IsZero() {
		d.armed = d.wanted.Add(c.slack)
	}
	_ = set(d.armed) // Fails only once closed, as the next read or write will.
}

func (c *lazyConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	// net/http gives every read a deadline but the one that watches the peer,
	// and ends that one with a deadline in the past.
	if len(p) == 1 && !c.watching {
		for c.read.wanted.IsZero() && !c.watching {
			c.changed.Wait()
		}
		if !c.read.wanted.IsZero() && time.Until(c.read.wanted) <= 0 {
			c.mu.Unlock()
			return 0, os.ErrDeadlineExceeded
		}
	}
	c.arm(&c.read, c.Conn.SetReadDeadline)
	c.reading = true
	c.mu.Unlock()

	n, err := c.Conn.Read(p)
	c.mu.Lock()
	c.reading = false
	c.mu.Unlock()
	return n, err
}

func (c *lazyConn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.read.wanted = t; c.reading {
		c.arm(&c.read, c.Conn.SetReadDeadline)
	}
	c.changed.Signal()
	return nil
}

// watchPeer makes the context of this request, and of later ones, end when the
// client leaves.
func (c *lazyConn) watchPeer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watching = true
	c.changed.Signal()
}

func (c *lazyConn) Write(p []byte) (int, error) {
	c.arm(&c.write, c.Conn.SetWriteDeadline)
	return c.Conn.Write(p)
}

func (c *lazyConn) SetWriteDeadline(t time.Time) error {
	if c.write.wanted = t; c.eager {
		c.arm(&c.write, c.Conn.SetWriteDeadline)
	}
	return nil
}

func (c *lazyConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
