package loop

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Options configure a Server.
type Options struct {
	Store       Store
	Threads     int           // Event loops; at least one. Keep GOMAXPROCS above it.
	MaxConns    int           // Over all protocols; 0 means no limit.
	IdleTimeout time.Duration // 0 means never.
	Logger      hclog.Logger  // Nil discards.
}

// Stats count one protocol's connections and traffic.
type Stats struct {
	Active, Accepted, Refused int64
	// OverInputLimit and OverOutputLimit count connections closed for their buffers.
	OverInputLimit, OverOutputLimit int64
	ReceivedBytes, SentBytes        int64
}

// endpoint is a protocol and its counters.
type endpoint struct {
	protocol                        Protocol
	active, accepted, refused       atomic.Int64
	overInputLimit, overOutputLimit atomic.Int64
	traffic                         []traffic // By loop.
}

type traffic struct {
	received, sent atomic.Int64
	_              [48]byte // Each loop writes its own cache line.
}

// Server is a set of event loops and the listeners that feed them. Its methods
// are safe from any goroutine.
type Server struct {
	store       Store
	log         hclog.Logger
	loops       []*eventLoop
	maxConns    atomic.Int64
	idleTimeout atomic.Int64
	conns       atomic.Int64
	overdraft   atomic.Int64

	accepting     context.Context // Done once the server is stopping.
	stopAccepting context.CancelFunc
	acceptors     sync.WaitGroup
	stopOnce      sync.Once

	mu        sync.Mutex
	endpoints map[string]*endpoint
	listeners []net.Listener
}

// New starts the loops. They run until Stop.
func New(opts Options) (*Server, error) {
	s := &Server{store: opts.Store, log: opts.Logger, endpoints: map[string]*endpoint{}}
	if s.log == nil {
		s.log = hclog.NewNullLogger()
	}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	s.SetMaxConns(opts.MaxConns)
	s.idleTimeout.Store(int64(opts.IdleTimeout))
	for i := range max(opts.Threads, 1) {
		l, err := newEventLoop(s, i)
		if err != nil {
			s.Stop(s.accepting)
			return nil, fmt.Errorf("start event loop: %w", err)
		}
		s.loops = append(s.loops, l)
		go l.run()
	}
	return s, nil
}

// Listen serves protocol on a TCP or Unix listener, through TLS if config is not
// nil, and returns at once. Stop closes the listener and does nothing else to
// it, so one made by net.FileListener lives on in the process that passed it.
func (s *Server) Listen(listener net.Listener, protocol Protocol, config *tls.Config) {
	e := s.endpoint(protocol)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepting.Err() != nil {
		_ = listener.Close()
		return
	}
	s.listeners = append(s.listeners, listener)
	s.acceptors.Go(func() { s.accept(listener, e, config) })
}

func (s *Server) endpoint(protocol Protocol) *endpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.endpoints[protocol.Name()]
	if e == nil {
		e = &endpoint{protocol: protocol, traffic: make([]traffic, len(s.loops))}
		s.endpoints[protocol.Name()] = e
	}
	return e
}

// Threads is the number of loops.
func (s *Server) Threads() int { return len(s.loops) }

// MaxConns is the connection limit in force.
func (s *Server) MaxConns() int { return int(s.maxConns.Load()) }

// SetMaxConns changes the limit for connections yet to come.
func (s *Server) SetMaxConns(limit int) { s.maxConns.Store(int64(limit)) }

// IdleTimeout is the idle timeout in force.
func (s *Server) IdleTimeout() time.Duration { return time.Duration(s.idleTimeout.Load()) }

// SetIdleTimeout changes how long a connection may go without completing a
// request or taking a reply.
func (s *Server) SetIdleTimeout(timeout time.Duration) {
	s.idleTimeout.Store(int64(timeout))
	for _, l := range s.loops {
		l.submit(l.sweep)
	}
}

// Stats reports on the protocol of that name.
func (s *Server) Stats(protocol string) Stats {
	s.mu.Lock()
	e := s.endpoints[protocol]
	s.mu.Unlock()
	if e == nil {
		return Stats{}
	}
	stats := Stats{
		Active: e.active.Load(), Accepted: e.accepted.Load(), Refused: e.refused.Load(),
		OverInputLimit: e.overInputLimit.Load(), OverOutputLimit: e.overOutputLimit.Load(),
	}
	for i := range e.traffic {
		stats.ReceivedBytes += e.traffic[i].received.Load()
		stats.SentBytes += e.traffic[i].sent.Load()
	}
	return stats
}

// Probe returns nil once every loop has taken a turn, which shows a watchdog
// that none is stuck.
func (s *Server) Probe(ctx context.Context) error {
	turned := make(chan struct{}, len(s.loops))
	for _, l := range s.loops {
		l.submit(func() { turned <- struct{}{} })
	}
	for range s.loops {
		select {
		case <-turned:
		case <-ctx.Done():
			return fmt.Errorf("an event loop is not turning: %w", ctx.Err())
		}
	}
	return nil
}

// Stop closes the listeners, lets parked requests finish, sends the replies that
// are due and closes every connection. Clients get stopGrace to take their
// replies. It returns when the loops have ended, or when ctx is done if a
// handler does not return. The store must stay open until then.
func (s *Server) Stop(ctx context.Context) {
	s.stopOnce.Do(func() {
		s.closeListeners()
		for _, l := range s.loops {
			l.submit(l.beginStop)
		}
	})
	for _, l := range s.loops {
		select {
		case <-l.done:
		case <-ctx.Done():
		}
	}
}

// closeListeners returns once every accepted connection is with its loop.
func (s *Server) closeListeners() {
	s.mu.Lock()
	s.stopAccepting()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	s.mu.Unlock()
	s.acceptors.Wait()
}
