// Package resptest starts a real RESP server inside a test, on a temporary
// directory and a free loopback port, and talks to it byte for byte.
package resptest

import (
	"cmp"
	"context"
	"net"
	"testing"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/feed"
	"kvsidecar/fork"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp"
)

// Options adjust a server. The zero value gives two loops and the defaults.
type Options struct {
	Threads int
	Engine  engine.Options // Its Dir is filled in from OpenDir.
	Resp    resp.Config    // Its required fields are filled in.
	Access  access.Settings
	Reclaim fork.Limits
	// OpenDir is called at each start. Nil opens the same temporary directory.
	OpenDir func() (disk.Dir, error)
}

// Server is a running server and its parts, which Restart replaces.
type Server struct {
	Options Options // Changes apply at the next Restart.
	Addr    string
	Store   *engine.Store
	Fork    *fork.Driver
	Feed    *feed.Feed
	Loops   *loop.Server
	Access  *access.Policy
	Resp    *resp.Server

	t       testing.TB
	running bool
}

// Start returns a server that stops when the test ends. It takes at most one Options.
func Start(t testing.TB, options ...Options) *Server {
	t.Helper()
	s := &Server{t: t}
	if len(options) > 0 {
		s.Options = options[0]
	}
	if s.Options.OpenDir == nil {
		path := t.TempDir()
		s.Options.OpenDir = func() (disk.Dir, error) { return disk.Open(path, disk.Options{}) }
	}
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Restart stops the server cleanly, if it runs, and starts it on the same data
// and another port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	must := func(err error) {
		s.t.Helper()
		if err != nil {
			s.t.Fatal(err)
		}
	}
	opts := s.Options
	threads := cmp.Or(opts.Threads, 2)
	dir, err := opts.OpenDir()
	must(err)
	opts.Engine.Dir, opts.Engine.Threads = dir, threads
	s.Store, err = engine.Open(opts.Engine)
	must(err)
	opts.Reclaim.WhenFull = cmp.Or(opts.Reclaim.WhenFull, fork.Refuse)
	s.Fork, err = fork.New(s.Store, fork.Options{Limits: opts.Reclaim, Dir: dir})
	must(err)
	go s.Fork.Run()
	s.Loops, err = loop.New(loop.Options{Store: s.Store, Threads: threads, Logger: opts.Resp.Logger})
	must(err)
	s.running = true
	s.Access = access.New(opts.Access)
	opts.Resp.Store, opts.Resp.Loops, opts.Resp.Access, opts.Resp.Fork = s.Store, s.Loops, s.Access, s.Fork
	s.Feed = feed.New(s.Store, feed.Options{})
	opts.Resp.Feed = s.Feed
	s.Resp = resp.New(opts.Resp)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	s.Addr = listener.Addr().String()
	s.Loops.Listen(listener, s.Resp, nil)
}

// Stop stops the server cleanly, if it runs.
func (s *Server) Stop() {
	if !s.running {
		return
	}
	s.running = false
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if s.Loops.Stop(ctx); ctx.Err() != nil {
		s.t.Error("the event loops did not stop")
		return
	}
	s.Feed.Close()
	s.Fork.Close()
	if err := s.Store.Close(); err != nil {
		s.t.Errorf("close the store: %v", err)
	}
}

// Dial opens a connection that closes when the test ends.
func (s *Server) Dial() *Conn {
	s.t.Helper()
	return Dial(s.t, "tcp", s.Addr)
}
