package loop

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/protocols/loop/rawsocket"
)

// Mover is a Handler whose connection can pass to another process.
type Mover interface {
	// Move is the last call before Closed, and comes when no handler is serving.
	// It may append a reply to Conn.Out. False means that the connection is in a
	// state that cannot be carried, and is to be closed instead.
	Move() (Luggage, bool)
}

// Luggage is what a handler takes with it.
type Luggage struct {
	State []byte // For Adopter.Adopt.
	// Request is one that was consumed and has had no effect yet, such as a
	// blocking pop. It goes back in front of the input.
	Request []byte
	// Rank orders those requests: the lowest runs again first.
	Rank uint64
}

// Adopter is a Protocol whose handlers are Movers.
type Adopter interface {
	Protocol
	// Adopt is Open for a connection from the process before. An error closes it.
	Adopt(c *Conn, state []byte) (Handler, error)
	// Save returns the state that the protocol's connections share.
	Save() []byte
	// Restore takes what Save returned, once the connections are adopted and
	// before any is served.
	Restore(state []byte)
}

// Parcel is a server's connections, packed for the next process.
type Parcel struct {
	Shared map[string][]byte // By protocol.
	Conns  []Moved
}

// Moved is one connection in a Parcel.
type Moved struct {
	Descriptor    int // In the process that holds the parcel.
	Protocol      string
	OpenedAt      time.Time // When the server that packed it took it on.
	State         []byte
	Rank          uint64
	Input, Output []byte
}

// HandOver is Stop, except that the plain connections of Adopters stay open, and
// are returned. Their output has not passed the reply gate: the parcel may be
// sent on only once the store has closed without an error. Close it in any case.
// lastPushes is called when no request runs any more, and before any is packed.
func (s *Server) HandOver(ctx context.Context, lastPushes func()) *Parcel {
	parcel := &Parcel{Shared: map[string][]byte{}}
	s.stopOnce.Do(func() {
		s.closeListeners()
		// No connection is packed until all have stopped running requests, since
		// one on any loop may publish to it or pop for it.
		for _, l := range s.loops {
			l.submit(func() { l.freeze(); l.beginStop() })
		}
		if !s.awaitStillness(ctx) {
			for _, l := range s.loops {
				l.submit(l.thawAll)
			}
			return
		}
		lastPushes()
		for _, l := range s.loops {
			l.call(context.WithoutCancel(ctx), func() { parcel.Conns = append(parcel.Conns, l.pack()...) })
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for name, e := range s.endpoints {
			if adopter, ok := e.protocol.(Adopter); ok {
				parcel.Shared[name] = adopter.Save()
			}
		}
	})
	s.Stop(ctx)
	return parcel
}

// call runs task on the loop, and reports whether it has run. It has not if the
// loop has ended, and may yet if ctx is done.
func (l *eventLoop) call(ctx context.Context, task func()) bool {
	ran := make(chan struct{})
	l.submit(func() { task(); close(ran) })
	select {
	case <-ran:
		return true
	case <-l.done:
	case <-ctx.Done():
	}
	return false
}

// await returns once the condition holds on the loop, the loop has ended, or ctx is done.
func (l *eventLoop) await(ctx context.Context, condition func() bool) {
	for holds := false; l.call(ctx, func() { holds = condition() }) && !holds; {
		time.Sleep(time.Millisecond)
	}
}

func (l *eventLoop) freeze() {
	for _, c := range l.conns {
		_, adopts := c.endpoint.protocol.(Adopter)
		c.frozen = adopts && c.socket.tls == nil
	}
}

func (l *eventLoop) thawAll() {
	for _, c := range l.conns {
		c.frozen = false
		l.schedule(c)
	}
}

// still reports whether the connection will run nothing more in this process.
func (c *Conn) still() bool {
	return c.retired || c.frozen && c.handler != nil && c.pause != parked && !c.serving
}

func (s *Server) awaitStillness(ctx context.Context) bool {
	for _, l := range s.loops {
		l.await(ctx, func() bool {
			for _, c := range l.conns {
				if !c.still() {
					return false
				}
			}
			return true
		})
	}
	return ctx.Err() == nil
}

func (l *eventLoop) pack() (moved []Moved) {
	for _, c := range l.conns {
		mover, ok := c.handler.(Mover)
		if !ok || !c.frozen || c.phase != open || c.killed || c.output.overflowed.Load() {
			continue
		}
		c.beginOutput()
		c.TakePushes()
		luggage, ok := mover.Move()
		c.endOutput()
		if !ok {
			continue
		}
		m := Moved{
			Descriptor: c.socket.fd, Protocol: c.endpoint.protocol.Name(), OpenedAt: c.openedAt,
			State: luggage.State, Rank: luggage.Rank, Input: luggage.Request,
		}
		if c.input.buf != nil {
			m.Input = slices.Concat(m.Input, c.input.buf.bytes())
		}
		for _, chunk := range c.output.chunks {
			m.Output = append(m.Output, chunk.buf.bytes()...)
		}
		c.detach()
		moved = append(moved, m)
	}
	l.thawAll()
	return moved
}

// Send gives the kernel as much of each connection's output as it takes at once,
// so that the last replies arrive even if no process comes after this one.
func (p *Parcel) Send() {
	for i := range p.Conns {
		if m := &p.Conns[i]; len(m.Output) > 0 {
			if n, errno := rawsocket.Send(m.Descriptor, m.Output); errno == 0 {
				m.Output = m.Output[n:]
			}
		}
	}
}

// Close closes this process's descriptors of the connections.
func (p *Parcel) Close() {
	for _, m := range p.Conns {
		_ = unix.Close(m.Descriptor)
	}
	p.Conns = nil
}
