package loop

import (
	"crypto/tls"
	"errors"
	"net"
	"time"

	"kvsidecar/protocols/loop/rawsocket"
)

const (
	acceptRetryDelay = 20 * time.Millisecond
	// keepAliveIdle is Redis's default. Go's own, 15 s, wakes an idle VM too often.
	keepAliveIdle = 300 * time.Second
)

// accept feeds the loops from one listener until it is closed.
func (s *Server) accept(listener net.Listener, e *endpoint, config *tls.Config) {
	var complained time.Time
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			s.admit(conn, e, config)
			continue
		}
		// Out of descriptors or memory. Clients wait in the backlog meanwhile.
		if time.Since(complained) > time.Minute {
			complained = time.Now()
			s.log.Error("cannot accept connections; raise the descriptor limit or lower --max-conns",
				"protocol", e.protocol.Name(), "error", err)
		}
		time.Sleep(acceptRetryDelay)
	}
}

func (s *Server) admit(conn net.Conn, e *endpoint, config *tls.Config) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{
			Enable: true, Idle: keepAliveIdle, Interval: keepAliveIdle / 3, Count: 3,
		})
		rawsocket.TuneForLoopback(tcp)
	}
	count, limit := s.conns.Add(1), s.maxConns.Load()
	switch {
	case limit > 0 && count > limit:
		s.refuse(conn, e, config == nil)
	case config == nil:
		s.store.ExpectMemory(unchargedBytes)
		s.place(conn, e, nil)
	default:
		s.acceptors.Go(func() {
			s.store.ExpectMemory(sessionBytes)
			stream, err := handshake(s.accepting, conn, config)
			if err != nil {
				s.log.Debug("TLS handshake failed", "peer", conn.RemoteAddr(), "error", err)
				s.conns.Add(-1)
				_ = conn.Close()
				return
			}
			s.place(conn, e, stream)
		})
	}
}

// refuse turns away a connection that admit has counted. A TLS client is told
// nothing, as that would take a handshake.
func (s *Server) refuse(conn net.Conn, e *endpoint, plain bool) {
	s.conns.Add(-1)
	e.refused.Add(1)
	if plain {
		_, _ = conn.Write(e.protocol.AppendBusy(nil)) // A new socket has room, so this cannot block.
	}
	_ = conn.Close()
}

// place takes a connection away from Go's poller and gives it to a loop.
func (s *Server) place(conn net.Conn, e *endpoint, stream *tlsStream) {
	fd, err := rawsocket.Duplicate(conn)
	if err != nil {
		s.refuse(conn, e, stream == nil)
		return
	}
	c := &Conn{endpoint: e, local: conn.LocalAddr(), remote: conn.RemoteAddr(), socket: socket{fd: fd, tls: stream}}
	_ = conn.Close()
	if stream != nil {
		stream.socket = &c.socket
		c.certified = len(stream.session.ConnectionState().VerifiedChains) > 0
	}
	e.accepted.Add(1)
	c.loop = s.assign()
	c.signal(signalOpen)
}

// assign counts a new connection on the loop that has the fewest.
func (s *Server) assign() *eventLoop {
	least := s.loops[0]
	for _, l := range s.loops[1:] {
		if l.assigned.Load() < least.assigned.Load() {
			least = l
		}
	}
	least.assigned.Add(1)
	return least
}
