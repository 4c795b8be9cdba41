// Package server puts the parts of kvsidecar together and runs them: it opens
// the store, serves the protocols, follows changes of the settings, and stops
// everything in an order that loses nothing.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/cmd/kvsidecar/heap"
	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/engine"
	"kvsidecar/engine/feed"
	"kvsidecar/fork"
	"kvsidecar/health"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/compact"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/rest"
	"kvsidecar/systemd"
)

// stopTimeout is how long clients get to finish once the server is stopping.
const stopTimeout = 5 * time.Second

// Options are what Run needs from the command line.
type Options struct {
	Sources   settings.Sources
	Version   string
	LogOutput io.Writer
}

type server struct {
	Options
	log      hclog.Logger
	notifier *systemd.Notifier
	monitor  *health.Monitor
	access   *access.Policy
	// end stops the server; its cause is nil or a failure.
	end context.CancelCauseFunc

	listeners listeners
	// descriptors is how many are left for clients.
	descriptors int

	store   *engine.Store
	reclaim *fork.Driver
	feed    *feed.Feed
	loops   *loop.Server
	resp    *resp.Server
	rest    *rest.Server

	// changing orders changes of the settings; reading them needs no lock.
	changing sync.Mutex
	settings atomic.Pointer[settings.Settings]
}

// failure is the cause of a stop that nobody asked for.
type failure struct{ error }

// Run serves until ctx is done or the server cannot go on. It returns nil only
// if every acknowledged write is durable.
func Run(ctx context.Context, opts Options) error {
	// Taken first, because a SIGHUP would otherwise end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	first, err := read(opts.Sources)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := newServer(opts, first, end)
	// The collector, the disk and HTTP must not wait for a loop to yield, even
	// on one CPU.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), first.settings.Threads+1))

	if err = s.start(ctx); err == nil {
		go s.notifier.Watchdog(ctx, exceptDiskStalls(s.loops.Probe))
		go heap.Pace(ctx, func() (bytes, onHeap int64) {
			stats := s.store.Stats()
			return stats.CacheBytes, stats.CacheHeapBytes
		})
		s.followSettings(ctx, first, hangups)
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	if failed := new(failure); errors.As(context.Cause(ctx), failed) {
		err = failed.error
	}
	return errors.Join(err, s.stop())
}

func newServer(opts Options, first reading, end context.CancelCauseFunc) *server {
	s := &server{Options: opts, end: end, monitor: health.New(opts.Version), access: access.New(first.access)}
	s.settings.Store(&first.settings)
	s.log = hclog.New(&hclog.LoggerOptions{
		Output:     opts.LogOutput,
		Level:      hclog.LevelFromString(first.settings.LogLevel),
		JSONFormat: first.settings.LogFormat == "json",
		// The journal stamps each line itself.
		DisableTime: first.settings.LogFormat == "text" && isJournal(opts.LogOutput, opts.Sources.Getenv),
	})
	s.notifier = &systemd.Notifier{Log: s.log}
	return s
}

// isJournal compares the stream, since a child inherits the variable even when
// its output goes elsewhere.
func isJournal(output io.Writer, getenv func(string) string) bool {
	var stat syscall.Stat_t
	file, ok := output.(*os.File)
	return ok && syscall.Fstat(int(file.Fd()), &stat) == nil && getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// start binds the ports before it loads the store. Early clients then wait in
// the kernel's queue, and /readyz can say what they wait for.
func (s *server) start(ctx context.Context) error {
	began, current := time.Now(), s.settings.Load()
	dir, err := s.lockDirectory(current)
	if err != nil {
		return err
	}
	passed := systemd.Inherit()
	if err := s.listeners.open(current, passed, s.log); err != nil {
		return errors.Join(err, dir.Close())
	}
	s.descriptors = descriptorsForClients(current.Threads, len(s.listeners.all()))
	s.serveHTTP(current)

	if err := s.openStore(ctx, dir, current); err != nil {
		return err
	}
	if err := s.serveLoops(current, dir.Path(), passed); err != nil {
		return err
	}
	if names := passed.CloseRest(); len(names) > 0 {
		s.notifier.Forget(names...)
		s.log.Warn("closed sockets from systemd whose FileDescriptorName is not resp, tls, http or compact", "names", names)
	}
	s.rest.Attach(rest.Backend{Store: s.store, Reclaim: s.reclaim, Feed: s.feed})

	s.monitor.Serving(health.Sources{
		Store:                s.store,
		Operations:           s.operations,
		Connections:          s.connections,
		SyncFailureThreshold: func() int { return s.settings.Load().ReadyzSyncFailureThreshold },
	})
	s.notifier.Ready(servingStatus)
	s.log.Info("ready", "version", s.Version, "resp", addresses(s.listeners.resp), "resp_tls", addresses(s.listeners.respTLS),
		"http", addresses(s.listeners.http), "compact", addresses(s.listeners.compact), "data_dir", dir.Path(),
		"keys", s.store.Stats().Keys, "threads", current.Threads, "disk_io", dir.Backend(), "took", time.Since(began).Round(time.Millisecond).String())
	return nil
}

func (s *server) serveHTTP(current *settings.Settings) {
	s.rest = rest.New(rest.Options{
		Access: s.access, Databases: current.Databases, Log: s.log, Observe: s.monitor.ObserveHTTP,
		Livez: http.HandlerFunc(s.monitor.Livez), Readyz: http.HandlerFunc(s.monitor.Readyz), Metrics: s.monitor.Metrics(),
	})
	_, httpConns := connectionLimits(current, s.descriptors)
	s.rest.SetMaxConns(httpConns)
	for _, listener := range s.listeners.http {
		if current.TLSEverywhere() {
			listener = tls.NewListener(access.HandshakeListener{Listener: listener}, s.access.TLSConfig("http/1.1"))
		}
		go func() {
			if err := s.rest.Serve(listener); err != nil {
				s.end(failure{fmt.Errorf("serve HTTP: %w", err)})
			}
		}()
	}
}

func (s *server) serveLoops(current *settings.Settings, dataDir string, passed systemd.Passed) (err error) {
	if s.loops, err = loop.New(loop.Options{Store: s.store, Threads: current.Threads, Logger: s.log}); err != nil {
		return err
	}
	s.resp = s.newRESP(current, dataDir)
	if err := s.enforce(current, s.access.Settings()); err != nil {
		return err
	}

	compactProtocol := compact.New(compact.Options{Store: s.store, Access: s.access})
	s.adoptConnections(current, passed, compactProtocol)

	tlsFor := func(listener net.Listener) *tls.Config {
		if current.TLSEverywhere() && listener.Addr().Network() == "tcp" {
			return s.access.TLSConfig()
		}
		return nil
	}
	for _, listener := range s.listeners.resp {
		s.loops.Listen(listener, s.resp, tlsFor(listener))
	}
	for _, listener := range s.listeners.respTLS {
		s.loops.Listen(listener, s.resp, s.access.TLSConfig())
	}
	for _, listener := range s.listeners.compact {
		s.loops.Listen(listener, compactProtocol, tlsFor(listener))
	}
	return nil
}

func (s *server) connections() map[string]int64 {
	return map[string]int64{
		"resp":    s.loops.Stats(s.resp.Name()).Active,
		"compact": s.loops.Stats(compact.Name).Active,
		"http":    int64(s.rest.Connections()),
	}
}

// stop undoes as much as start got done.
func (s *server) stop() error {
	s.monitor.Stopping()
	s.notifier.Stopping()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if s.store == nil {
		cancel() // The requests that wait for the store would wait in vain.
	}

	var clients sync.WaitGroup
	if s.rest != nil {
		clients.Go(func() { _ = s.rest.Shutdown(ctx) }) // Its clients are gone either way.
	}
	if s.loops != nil && systemd.Supervised() {
		clients.Wait() // A write through REST may still have something to tell the other clients.
		return s.stopAndHandOver()
	}
	if s.loops != nil {
		clients.Go(func() { s.loops.Stop(ctx) })
	}
	clients.Wait()
	s.listeners.close()
	return s.closeStore()
}
