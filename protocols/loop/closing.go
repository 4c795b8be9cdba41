package loop

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// drainTimeout is how long a closing connection may go without taking a byte.
	drainTimeout = time.Minute
	// lingerTimeout is how long the peer then has to close its side. Closing ours
	// with input unread sends a reset, which can destroy replies on their way.
	lingerTimeout = 5 * time.Second
	// When the server is stopping, stopLinger replaces lingerTimeout, and
	// stopGrace bounds the whole.
	stopLinger = 200 * time.Millisecond
	stopGrace  = 2 * time.Second

	maxSweepInterval = time.Second
)

// windDown takes a closing connection as far towards closed as it can go now.
func (c *Conn) windDown() {
	c.retire()
	switch {
	case len(c.output.chunks) > 0 || c.socket.hasOutput():
		c.killAfter(c.activeAt + drainTimeout - c.loop.now)
	case c.socket.ended, c.loop.stopping && !c.socket.hasInput() && c.socket.delivered():
		if c.socket.tls != nil && c.phase == closing {
			c.socket.closeWrite()
		}
		c.close()
	case c.phase == closing:
		c.phase = lingering
		c.socket.closeWrite()
		if c.loop.stopping {
			c.killAfter(stopLinger)
		} else {
			c.killAfter(lingerTimeout)
		}
	}
}

func (c *Conn) killAfter(d time.Duration) {
	if c.deadline == nil {
		c.deadline = time.AfterFunc(d, c.Kill)
		return
	}
	c.deadline.Reset(d)
}

// retire ends the handler's part in the connection.
func (c *Conn) retire() {
	if c.retired {
		return
	}
	c.retired = true
	c.StopTimer()
	c.refusePushes()
	if c.handler != nil {
		c.endpoint.active.Add(-1)
		c.handler.Closed()
	}
	// The store may still be reading the input of a parked request.
	if c.input.buf != nil && c.pause == running {
		c.input.buf.release()
	}
	c.input = input{}
}

// drop condemns a connection for the size of its buffers.
func (c *Conn) drop(counter *atomic.Int64, reason string, bytes int64) {
	counter.Add(1)
	c.killed = true
	c.loop.server.log.Warn("closing a client: "+reason,
		"protocol", c.endpoint.protocol.Name(), "peer", c.remote, "bytes", bytes)
}

func (c *Conn) close() {
	c.detach()
	c.socket.close()
}

// detach ends the connection in every way but closing its descriptor.
func (c *Conn) detach() {
	l := c.loop
	c.phase = closed
	c.retire()
	if c.deadline != nil {
		c.deadline.Stop()
	}
	for len(c.output.chunks) > 0 {
		c.output.pop()
	}
	c.charge(0)
	// Closing would not do this while another process holds the socket too.
	_ = unix.EpollCtl(l.epoll, unix.EPOLL_CTL_DEL, c.socket.fd, nil)
	delete(l.conns, int32(c.socket.fd))
	l.assigned.Add(-1)
	l.server.conns.Add(-1)
}

// planSweep keeps a sweep coming for as long as it could find anything.
func (l *eventLoop) planSweep() {
	timeout := l.server.IdleTimeout()
	if timeout <= 0 || l.sweepTimer != nil || len(l.conns) == 0 {
		return
	}
	l.sweepTimer = time.AfterFunc(min(timeout/4, maxSweepInterval), func() { l.submit(l.sweep) })
}

// sweep closes the connections that have been idle for too long.
func (l *eventLoop) sweep() {
	if l.sweepTimer != nil {
		l.sweepTimer.Stop()
		l.sweepTimer = nil
	}
	timeout := l.server.IdleTimeout()
	for _, c := range l.conns {
		gated := len(c.output.chunks) > 0 && !c.socket.full
		waitsForUs := c.pause != running || c.serving || c.scheduled || gated
		if timeout > 0 && l.now-c.activeAt > timeout && !c.idleExempt && !waitsForUs {
			c.killed = true
			l.schedule(c)
		}
	}
	l.planSweep()
}

func (l *eventLoop) beginStop() {
	l.stopping = true
	for _, c := range l.conns {
		l.schedule(c)
	}
	time.AfterFunc(stopGrace, func() { l.submit(l.killAll) })
}

// killAll spares the connections that are ready to be handed over, and comes
// again in case they are not.
func (l *eventLoop) killAll() {
	for _, c := range l.conns {
		if c.retired || !c.still() {
			c.killed = true
			l.schedule(c)
		}
	}
	time.AfterFunc(stopGrace, func() { l.submit(l.killAll) })
}
