package rest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/protocols/access"
	"kvsidecar/protocols/loop/rawsocket"
)

// conn is an accepted connection.
type conn struct {
	lazyConn
	server    *Server
	firstRead sync.Once
	// headerBytes counts those of the request at hand. If crowded is set, they did not fit.
	headerBytes atomic.Int64
	crowded     atomic.Bool
	// routed is set from when a request reaches the router until its reply
	// has been written.
	routed atomic.Bool
	// surplus marks a connection accepted beyond the limit.
	surplus bool
	// goodHost is the last Host header that protected mode accepted.
	goodHost string
	// keepOnShutdown leaves the connection to net/http's orderly shutdown.
	keepOnShutdown func() bool
}

// begin comes before the first read.
func (c *conn) begin() {
	c.server.expectConn()
	if secure, ok := c.Conn.(*tls.Conn); ok {
		_, _ = c.lazyConn.Read(nil) // It runs the handshake, whose error the next read repeats.
		if limited, ok := secure.NetConn().(*access.Handshake); ok {
			limited.End()
		}
	}
}

// certified reports whether the client presented a trusted TLS certificate.
func (c *conn) certified() bool {
	secure, ok := c.Conn.(*tls.Conn)
	return ok && len(secure.ConnectionState().VerifiedChains) > 0
}

func (c *conn) extendDeadlines(by time.Duration) {
	_ = c.SetDeadline(time.Now().Add(by)) // It cannot fail.
}

// The answers to requests that net/http would not pass on.
var (
	unparsableReply = lastReply(invalid("malformed HTTP request, a broken %%XX escape in the path, or more than %d bytes or %d lines of headers", maxHeaderBytes, maxHeaderLines))
	crowdedReply    = lastReply(refusal(http.StatusServiceUnavailable, "unavailable", errHeadersCrowded.Error()))
)

func lastReply(e *apiError) []byte {
	body := e.toJSON()
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\nConnection: close\r\n\r\n%s", e.status, http.StatusText(e.status), len(body), body)
}

// Write replaces the refusals that net/http writes by itself just before it
// closes. They are plain text and some are 5xx, which clients would retry.
func (c *conn) Write(p []byte) (int, error) {
	if c.routed.Load() {
		return c.lazyConn.Write(p)
	}
	reply := unparsableReply
	if c.crowded.Load() {
		reply = crowdedReply
	}
	if _, err := c.lazyConn.Write(reply); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite lets net/http end a refused upload without a reset that would
// discard the reply.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// spareConns is how many connections beyond the limit are kept long enough to
// get an answer, so that health probes work on a crowded server.
const spareConns = 32

// expectConn makes room for all that a connection may hold without being charged.
// It runs on the connection's goroutine, since Accept can be far ahead of those.
func (s *Server) expectConn() {
	select {
	case <-s.attached:
		s.backend.Store.ExpectMemory(2 * ordinaryBytes)
	default:
	}
}

type listener struct {
	net.Listener
	server *Server
}

// passingError has net/http accept again. By itself it would give up on a shortage
// of memory, or on a network error of one new connection.
type passingError struct{ error }

func (passingError) Timeout() bool   { return false }
func (passingError) Temporary() bool { return true }

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			return nil, passingError{err}
		}
		open, limit := int(l.server.open.Add(1)), int(l.server.maxConns.Load())
		if limit == 0 || open <= limit+spareConns {
			c := &conn{server: l.server, surplus: limit != 0 && open > limit}
			c.init(rawsocket.Wrap(accepted), l.server.opts.StallTimeout/32)
			return c, nil
		}
		l.server.open.Add(-1)
		accepted.Close()
	}
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

func (s *Server) connChanged(c net.Conn, state http.ConnState) {
	switch c := c.(*conn); state {
	case http.StateNew:
		// Shutdown would wait five seconds for a connection that has yet to ask anything.
		c.keepOnShutdown = context.AfterFunc(s.stopping, func() { _ = c.Close() })
	case http.StateActive:
		c.keepOnShutdown()
	case http.StateIdle:
		s.headers.Release(&c.headerBytes)
		c.routed.Store(false)
	case http.StateClosed:
		s.headers.Release(&c.headerBytes)
		c.keepOnShutdown()
		s.open.Add(-1)
	}
}
