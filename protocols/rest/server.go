// Package rest serves the store over HTTP/1.1: keys, batches, listings, event
// streams and the admin routes.
//
// A Server runs each request on net/http's goroutine for its connection. The
// request becomes one or more operations, each a transaction of its own. What
// the reply needs is copied out inside the transaction, so no lock is held
// while a client is read from or written to.
package rest

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/engine"
	"kvsidecar/engine/feed"
	"kvsidecar/fork"
	"kvsidecar/protocols/access"
)

const (
	idleTimeout = 60 * time.Second
	// defaultStallTimeout is how long a client may take over its headers, and
	// then over each transferBytes of a body in either direction.
	defaultStallTimeout = 30 * time.Second
	// maxHeaderBytes leaves room for the largest metadata and a long key.
	maxHeaderBytes = 4 * engine.MaxMetaBytes
	// maxHeaderLines bounds what short headers take in memory beyond their bytes.
	maxHeaderLines = 500
)

// Options configures a Server. Only Access and Databases are required.
type Options struct {
	Access *access.Policy
	// Databases is the number of namespaces that ns may name.
	Databases int
	// Livez, Readyz and Metrics answer their routes, for any peer.
	Livez, Readyz, Metrics http.Handler
	// Observe is told of each finished request. Neither method nor route ever
	// holds text chosen by a client.
	Observe func(method, route string, status int, took time.Duration)
	// StallTimeout replaces the 30 seconds that a silent client is given.
	StallTimeout time.Duration
	// Heartbeat replaces the 25 seconds for which an event stream may be silent.
	Heartbeat time.Duration
	Log       hclog.Logger
}

// Backend is the part of the process that exists only once the store has loaded.
type Backend struct {
	Store   *engine.Store
	Reclaim *fork.Driver
	Feed    *feed.Feed
}

// Server serves the REST API on any number of listeners.
type Server struct {
	opts           Options
	http           http.Server
	calls          sync.Pool
	open, maxConns atomic.Int64
	headers        access.Allowance
	// growing lets the store see each large buffer before it makes way for the next.
	growing sync.Mutex

	backend  Backend
	attached chan struct{} // Closed once backend is set.

	// stopping ends with Shutdown, and with it every event stream.
	stopping context.Context
	// serving ends when Shutdown gives up on the requests that remain.
	serving context.Context
	giveUp  context.CancelFunc
}

// New returns a server that is ready for Serve. Until Attach it answers the
// health routes and holds the requests that need the store.
func New(opts Options) *Server {
	if opts.Log == nil {
		opts.Log = hclog.NewNullLogger()
	}
	opts.StallTimeout = cmp.Or(opts.StallTimeout, defaultStallTimeout)
	opts.Heartbeat = cmp.Or(opts.Heartbeat, defaultHeartbeat)
	stopping, stop := context.WithCancel(context.Background())
	s := &Server{opts: opts, stopping: stopping, attached: make(chan struct{})}
	s.headers.EachBytes, s.headers.SharedBytes = ordinaryHeaderBytes, sharedHeaderBytes
	s.serving, s.giveUp = context.WithCancel(context.Background())
	s.calls.New = func() any { return &call{server: s} }
	s.http = http.Server{
		Handler:                      http.HandlerFunc(s.serveRequest),
		DisableGeneralOptionsHandler: true,
		ReadTimeout:                  opts.StallTimeout,
		WriteTimeout:                 opts.StallTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		MaxHeaderValueCount:          maxHeaderLines,
		ConnContext:                  withConn,
		ConnState:                    s.connChanged,
		ErrorLog:                     opts.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	s.http.RegisterOnShutdown(stop)
	return s
}

// Attach gives the server its store. Call it once.
func (s *Server) Attach(backend Backend) {
	s.backend = backend
	close(s.attached)
}

// SetMaxConns bounds the connections yet to come. At first, and with 0, there is no bound.
func (s *Server) SetMaxConns(limit int) { s.maxConns.Store(int64(limit)) }

// Serve accepts connections until Shutdown, which closes l, and then returns
// nil. For TLS, pass a TLS listener.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(listener{l, s}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown stops accepting, ends event streams and lets other requests finish.
// When ctx ends first, it closes the connections that remain.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.giveUp()
	if s.http.Shutdown(ctx) == nil {
		return nil
	}
	return s.http.Close()
}

// Connections counts the open connections.
func (s *Server) Connections() int { return int(s.open.Load()) }

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	c := s.calls.Get().(*call)
	c.w, c.r, c.conn = w, r, r.Context().Value(connKey{}).(*conn)
	c.conn.routed.Store(true)
	defer c.recycle()

	route, key := findRoute(r.Method, r.URL)
	if err := c.dispatch(route, key); err != nil {
		c.fail(err)
	}
	if s.opts.Observe != nil {
		s.opts.Observe(methodLabel(r.Method), route.pattern, c.status, time.Since(began))
	}
}

func methodLabel(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodPost:
		return method
	}
	return "other"
}
