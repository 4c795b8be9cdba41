package resp

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/engine"
	changefeed "kvsidecar/engine/feed"
	"kvsidecar/fork"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/loop"
)

// Config is what a Server needs. Store, Loops, Access, Fork and Feed are required.
type Config struct {
	Store  *engine.Store
	Loops  *loop.Server
	Access *access.Policy
	Fork   *fork.Driver
	Feed   *changefeed.Feed
	Logger hclog.Logger

	Version      string // Ours, not the Redis version that we speak.
	Databases    int    // The range of SELECT; 0 means 1024.
	WatchStreams bool   // Every WATCH subscribes.
	// WatchHeartbeat replaces the 30 seconds for which a watch stream may be silent.
	WatchHeartbeat time.Duration

	// Parameters are the settings that CONFIG shows beyond the server's own. One
	// with the name of a built-in parameter replaces it.
	Parameters []Parameter
	// Timed is told how long a sample of commands took. It runs on the loops.
	Timed func(command string, took time.Duration)
	// Shutdown begins a clean stop, for SHUTDOWN. It must not block.
	Shutdown func()
}

// BufferLimits bound the buffers of authenticated clients. Zero means no bound
// but the store's memory limit.
type BufferLimits struct {
	Normal, Subscriber loop.Limits
}

var defaultBufferLimits = BufferLimits{
	Normal:     loop.Limits{InputBytes: 1 << 30},
	Subscriber: loop.Limits{InputBytes: 1 << 30, OutputBytes: 32 << 20, SoftOutputBytes: 8 << 20, SoftOutputFor: time.Minute},
}

var unauthenticatedLimits = loop.Limits{InputBytes: 1 << 20, OutputBytes: 64 << 10}

// Server is the RESP protocol, for loop.Server.Listen. Its methods are safe from
// any goroutine.
type Server struct {
	store   *engine.Store
	config  Config
	started time.Time
	runID   string

	loops        []*loopState
	parameters   []Parameter
	bufferLimits atomic.Pointer[BufferLimits]
	// attention is all that an ordinary command reads of the rare server-wide states.
	attention atomic.Uint32
	busyError atomic.Pointer[error]

	clients  clientList
	pause    pause
	watches  watchTable
	blocking blockingTable
	pubsub   broker
	tracking trackingTable
	monitors monitorList
	slowLog  slowLog
	latency  latencyLog
	gauges   gauges
	scripts  scripting

	warnOfHTTP sync.Once
}

// Bits of Server.attention.
const (
	scriptOverran uint32 = 1 << iota
	clientsPaused
	clientsMonitored
)

// New returns a server with no clients.
func New(config Config) *Server {
	config.Databases = cmp.Or(config.Databases, 1024)
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	id := make([]byte, 20)
	_, _ = rand.Read(id) // It never fails.
	s := &Server{store: config.Store, config: config, started: time.Now(), runID: hex.EncodeToString(id)}
	for i := range config.Loops.Threads() {
		s.loops = append(s.loops, newLoopState(s, i))
	}
	s.bufferLimits.Store(&defaultBufferLimits)
	s.clients.byID = map[int64]*client{}
	s.watches.init(s)
	s.blocking.init(s)
	s.pubsub.init(s)
	s.tracking.init(s)
	s.slowLog.init()
	s.scripts.init(s)
	s.parameters = s.mergeParameters(config.Parameters)
	return s
}

// Name labels the protocol.
func (*Server) Name() string { return "resp" }

// AppendBusy appends the refusal of one client too many.
func (*Server) AppendBusy(dst []byte) []byte {
	return append(dst, "-ERR max number of clients reached\r\n"...)
}

// Open greets a connection, or turns it away in protected mode.
func (s *Server) Open(conn *loop.Conn) loop.Handler {
	cl := s.newClient(conn, s.clients.lastID.Add(1))
	if !s.config.Access.Admits(conn.RemoteAddr(), conn.Certified()) {
		conn.Out = append(conn.Out, "-DENIED kvsidecar is in protected mode and serves only this machine. "+
			"Set --password-file, require client certificates with --tls-ca, or turn off --protected-mode.\r\n"...)
		conn.Close()
	}
	return cl
}

// SetBufferLimits applies to present clients and later ones.
func (s *Server) SetBufferLimits(limits BufferLimits) {
	s.bufferLimits.Store(&limits)
	s.wakeClients()
}

func (s *Server) wakeClients() {
	for _, cl := range s.clients.all() {
		cl.conn.Wake()
	}
}

func (s *Server) setAttention(bit uint32, set bool) {
	if set {
		s.attention.Or(bit)
	} else {
		s.attention.And(^bit)
	}
}

// now is the time since start, which costs one reading of the monotonic clock.
func (s *Server) now() time.Duration { return time.Since(s.started) }

// clientList is every open connection. Nothing else is locked under its lock.
type clientList struct {
	lastID atomic.Int64
	mu     sync.Mutex
	byID   map[int64]*client
}

func (l *clientList) add(cl *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byID[cl.id] = cl
}

func (l *clientList) remove(cl *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byID, cl.id)
}

func (l *clientList) find(id int64) *client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byID[id]
}

// all returns the clients, oldest first.
func (l *clientList) all() []*client {
	l.mu.Lock()
	clients := slices.Collect(maps.Values(l.byID))
	l.mu.Unlock()
	slices.SortFunc(clients, func(a, b *client) int { return cmp.Compare(a.id, b.id) })
	return clients
}
