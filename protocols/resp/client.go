package resp

import (
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp/reply"
	"kvsidecar/protocols/resp/request"
)

// A client is one connection's state machine, the loop's Handler.
type client struct {
	server  *Server
	conn    *loop.Conn
	session *engine.Session
	loop    *loopState
	id      int64
	parser  request.Parser

	profile
	ns   engine.Namespace // Of the selected database.
	mode mode

	multi         *multiBlock
	watched       []*watchedKey
	watchBroken   atomic.Bool
	subscriptions [channelKinds]nameMap[struct{}]
	tracker       *tracker
	suspended     suspension
	feed          feed

	seen         engine.Seq // Beyond the session's: by the proxy, or by a feed.
	early        *earlyRevision
	sendsPairs   bool // In the input at hand, the last GET had its REVISION.
	reblockUntil time.Duration
	// heldBytes is what labels, queued commands, watched keys and subscriptions take;
	// reservedBytes is what the store has been charged for them.
	heldBytes, reservedBytes int64

	// Other loops read these to address pushes to the client.
	speaksRESP3, listens atomic.Bool

	mu     sync.Mutex // Guards what follows, which other loops read.
	shown  clientView
	waiter *waiter
}

// profile is the plain part of a client's state.
type profile struct {
	DB                            int
	RESP3                         bool
	Name, Library, LibraryVersion string
	NoEvict, NoTouch              bool
}

// mode holds the states that take a client off the dispatcher's short path.
type mode uint16

const (
	unauthenticated mode = 1 << iota
	inMulti
	subscribed
	following // A watch stream has the connection.
	monitoring
	tracking
	cachingChosen // CLIENT CACHING applies to the next command.
	repliesOff
	skipNextReply
	skipThisReply
	revisionKnown // The client has an earlyRevision.
	reblocking    // The next command was blocked in the last process.
)

func (cl *client) in(m mode) bool { return cl.mode&m != 0 }

func (cl *client) setMode(m mode, on bool) {
	if cl.mode &^= m; on {
		cl.mode |= m
	}
}

// An owner, as effects carry it, names the RESP client and the loop that ran a
// transaction. Other protocols and the store itself leave it zero.
const ownerLoopBits = 16

func ownerOf(clientID int64, l *loopState) uint64 {
	return uint64(clientID)<<ownerLoopBits | uint64(l.index)
}

func ownerClient(owner uint64) int64 { return int64(owner >> ownerLoopBits) }

func ownerLoop(owner uint64) int { return int(owner % (1 << ownerLoopBits)) }

func (s *Server) newClient(conn *loop.Conn, id int64) *client {
	cl := &client{server: s, conn: conn, session: s.store.NewSession(conn.Wake), loop: s.loops[conn.LoopIndex()], id: id}
	cl.session.Owner = ownerOf(id, cl.loop)
	cl.setMode(unauthenticated, s.config.Access.NeedsPassword())
	cl.shown.createdAt = s.now()
	cl.show(nil, cl.shown.createdAt)
	cl.applyLimits()
	s.clients.add(cl)
	return cl
}

func (p *profile) labelBytes() int { return len(p.Name) + len(p.Library) + len(p.LibraryVersion) }

// setProfile can fail only if the labels grow.
func (cl *client) setProfile(p profile) error {
	if more := p.labelBytes() - cl.labelBytes(); more <= 0 {
		cl.letGo(-more)
	} else if err := cl.hold(more); err != nil {
		return err
	}
	cl.profile, cl.session.NoTouch = p, p.NoTouch
	cl.selectDB(p.DB)
	return nil
}

func (cl *client) selectDB(db int) { cl.DB, cl.ns = db, engine.DB(db) }

func (cl *client) needsAuth() bool {
	return cl.in(unauthenticated) && cl.server.config.Access.NeedsPassword()
}

func (cl *client) applyLimits() {
	switch limits := cl.server.bufferLimits.Load(); {
	case cl.needsAuth():
		cl.conn.SetLimits(unauthenticatedLimits)
	case cl.in(subscribed | monitoring):
		cl.conn.SetLimits(limits.Subscriber)
	default:
		cl.conn.SetLimits(limits.Normal)
	}
	cl.conn.SetIdleExempt(cl.in(subscribed | following | monitoring))
	cl.conn.SetShedExempt(cl.NoEvict)
}

// Seen is the point in history that the replies so far reflect.
func (cl *client) Seen() engine.Seq { return max(cl.seen, cl.session.Seen()) }

// AppendFailure appends the error for replies whose outcome is unknown.
func (*client) AppendFailure(dst []byte, err error) []byte {
	out := reply.Writer{Buf: dst}
	out.Error(errorText(err))
	return out.Buf
}

// Closed lets go of everything that the client holds.
func (cl *client) Closed() {
	if cl.suspended != nil {
		cl.suspended.cancel()
	}
	cl.server.clients.remove(cl)
	cl.leaveModes()
	cl.letGo(cl.labelBytes())
	cl.session.Close()
	// Waiters may have been entrusted to this loop through this client.
	cl.loop.worker.serveBlocked()
}

// leaveModes ends all that RESET ends, except for the profile.
func (cl *client) leaveModes() {
	cl.discardMulti()
	for kind := range channelKinds {
		for name := range cl.subscriptions[kind].byName {
			cl.unsubscribe(kind, name)
		}
	}
	cl.stopTracking()
	cl.stopMonitoring()
	cl.stopFollowing()
	cl.mode &= unauthenticated
}

// A client may hold uncountedBytes for nothing; the store is charged for the
// rest in steps of that size.
const uncountedBytes = 16 << 10

const errClientMemory replyError = "OOM this connection holds too much; see --client-query-buffer-limit and --max-memory-bytes"

// hold accounts for memory kept on the client's behalf, until letGo.
func (cl *client) hold(bytes int) error {
	held := cl.heldBytes + int64(bytes)
	if due := held / uncountedBytes * uncountedBytes; due > cl.reservedBytes {
		limit := cl.server.bufferLimits.Load().Normal.InputBytes
		if limit > 0 && held > limit || !cl.server.store.ReserveMemory(due-cl.reservedBytes) {
			return errClientMemory
		}
		cl.reservedBytes = due
	}
	cl.heldBytes = held
	return nil
}

func (cl *client) letGo(bytes int) {
	cl.heldBytes -= int64(bytes)
	if due := cl.heldBytes / uncountedBytes * uncountedBytes; due < cl.reservedBytes {
		cl.server.store.ReleaseMemory(cl.reservedBytes - due)
		cl.reservedBytes = due
	}
}
