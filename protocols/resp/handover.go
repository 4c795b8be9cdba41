package resp

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp/reply"
)

// movedVersion changes when the next process could misread a movedClient or a
// movedServer. A field that it can do without needs no new version.
const movedVersion = 1

// A movedClient is a connection's state on its way to the next process.
type movedClient struct {
	ID            int64
	Profile       profile
	Modes         []string
	Subscriptions [channelKinds][]string
	Tracking      *trackingOptions
	Multi         *movedMulti
	Guarded       bool      // It has a WATCH, which cannot see what changes in between.
	BlockedUntil  time.Time // Of the request that runs again, if that has a timeout.
}

type movedMulti struct {
	Commands [][][]byte
	Refused  bool
}

type movedServer struct {
	LastID  int64
	Events  string // Frameworks set notify-keyspace-events once, when they connect.
	Scripts []scriptSource
}

// movedModes go by name, since their bits may differ between versions. The other
// modes follow from the rest of the state.
var movedModes = map[string]mode{
	"unauthenticated": unauthenticated, "monitoring": monitoring, "caching": cachingChosen,
	"replies-off": repliesOff, "skip-next": skipNextReply, "skip-this": skipThisReply,
}

func encodeMoved[T movedClient | movedServer](state *T) []byte {
	encoded := bytes.NewBuffer([]byte{movedVersion})
	if err := gob.NewEncoder(encoded).Encode(state); err != nil {
		return nil // Too large to encode, and nil fails to decode.
	}
	return encoded.Bytes()
}

func decodeMoved[T movedClient | movedServer](encoded []byte, state *T) error {
	rest, ours := bytes.CutPrefix(encoded, []byte{movedVersion})
	if !ours {
		return errors.New("its state is from another version")
	}
	return gob.NewDecoder(bytes.NewReader(rest)).Decode(state)
}

// Move packs the client for the next process. A watch stream stays behind.
func (cl *client) Move() (luggage loop.Luggage, ok bool) {
	if cl.in(following) {
		return luggage, false
	}
	state := movedClient{ID: cl.id, Profile: cl.profile, Guarded: len(cl.watched) > 0 || cl.watchBroken.Load()}
	// A waiter either has its reply, or from here on can never get one.
	if b, blocked := cl.suspended.(*waiter); blocked && b.finish(func(*reply.Writer) {}) {
		luggage.Request, luggage.Rank = encodeRequest(b.args), b.ticket
		if b.deadline > 0 {
			state.BlockedUntil = cl.server.started.Add(b.deadline)
		}
	} else if cl.suspended != nil && !cl.resume(cl.loop.worker) {
		return luggage, false
	}
	if cl.in(reblocking) { // It may not have got as far as blocking again.
		state.BlockedUntil = cl.server.started.Add(cl.reblockUntil)
	}
	for name, m := range movedModes {
		if cl.in(m) {
			state.Modes = append(state.Modes, name)
		}
	}
	for kind, names := range cl.subscriptions {
		state.Subscriptions[kind] = slices.Collect(maps.Keys(names.byName))
	}
	if cl.tracker != nil {
		state.Tracking = &cl.tracker.trackingOptions
	}
	if m := cl.multi; m != nil {
		state.Multi = &movedMulti{Refused: m.refused}
		firstArg := 0
		for _, q := range m.commands {
			state.Multi.Commands = append(state.Multi.Commands, m.args[firstArg:q.endArg])
			firstArg = q.endArg
		}
	}
	luggage.State = encodeMoved(&state)
	return luggage, true
}

func encodeRequest(args [][]byte) []byte {
	var out reply.Writer
	out.Array(len(args))
	for _, arg := range args {
		out.Bulk(arg)
	}
	return out.Buf
}

// Adopt rebuilds a client of the last process.
func (s *Server) Adopt(conn *loop.Conn, encoded []byte) (loop.Handler, error) {
	var state movedClient
	if err := decodeMoved(encoded, &state); err != nil {
		return nil, err
	}
	switch {
	case !s.config.Access.Admits(conn.RemoteAddr(), conn.Certified()):
		return nil, errors.New("protected mode no longer admits it")
	case state.Profile.DB < 0 || state.Profile.DB >= s.config.Databases:
		return nil, errors.New("its database is beyond --databases")
	}
	cl := s.newClient(conn, state.ID)
	if err := cl.restore(&state); err != nil {
		cl.Closed()
		return nil, err
	}
	cl.applyLimits()
	cl.show(nil, s.now())
	return cl, nil
}

func (cl *client) restore(state *movedClient) error {
	if err := cl.setProfile(state.Profile); err != nil {
		return err
	}
	cl.speaksRESP3.Store(cl.RESP3)
	cl.watchBroken.Store(state.Guarded)
	cl.mode = 0
	for _, name := range state.Modes {
		m, known := movedModes[name]
		if !known {
			return fmt.Errorf("it is in the unknown mode %q", name)
		}
		if cl.mode |= m; m == monitoring {
			cl.startMonitoring()
		}
	}
	if !state.BlockedUntil.IsZero() {
		cl.mode |= reblocking
		cl.reblockUntil = cl.server.now() + time.Until(state.BlockedUntil)
	}
	for kind, names := range state.Subscriptions {
		for _, name := range names {
			if err := cl.subscribe(channelKind(kind), name); err != nil {
				return err
			}
		}
	}
	if state.Tracking != nil {
		if err := cl.startTracking(*state.Tracking); err != nil {
			return err
		}
	}
	if state.Multi != nil {
		return cl.restoreMulti(state.Multi)
	}
	return nil
}

func (cl *client) restoreMulti(state *movedMulti) error {
	w := cl.loop.worker
	cl.multi = &multiBlock{db: cl.DB, ns: cl.ns}
	cl.mode |= inMulti
	for _, args := range state.Commands {
		if len(args) == 0 {
			return errors.New("it has queued an empty command")
		}
		cmd, ok := resolve(args)
		if !ok || cmd.is(flagNoMulti|flagImmediate) {
			return errors.New("it has queued a command that this version lacks, or would not queue")
		}
		c := &call{server: cl.server, client: cl, worker: w, cmd: cmd, args: args, out: new(reply.Writer)}
		c.requestBytes = len(encodeRequest(args))
		c.keys = w.planner.build(nil, cmd, args, cl.multi.db, engine.DB(cl.multi.db))
		if err := cl.queue(c, w.planner.access); err != nil {
			return err
		}
	}
	cl.multi.refused = state.Refused
	return nil
}

// blockTimeout is how long a command that asks for timeout is to block. One that
// began in the last process gets only what is left.
func (cl *client) blockTimeout(timeout time.Duration) time.Duration {
	if cl.in(reblocking) {
		return max(cl.reblockUntil-cl.server.now(), time.Millisecond)
	}
	return timeout
}

// Save returns what the clients have set up for the whole server.
func (s *Server) Save() []byte {
	return encodeMoved(&movedServer{LastID: s.clients.lastID.Load(), Events: s.pubsub.notifySetting(), Scripts: s.scripts.cache.sources()})
}

// Restore takes up what the last process saved, and tells tracking clients to
// drop their caches, as nobody remembers what they have read.
func (s *Server) Restore(encoded []byte) {
	var state movedServer
	if decodeMoved(encoded, &state) == nil {
		_ = s.pubsub.setNotifySetting(state.Events) // A class that this version lacks leaves them all off.
		s.scripts.cache.restore(s.store, state.Scripts)
	}
	for _, cl := range s.clients.all() {
		state.LastID = max(state.LastID, cl.id)
	}
	s.clients.lastID.Store(state.LastID)

	t := &s.tracking
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tr := range t.trackers {
		t.sendLocked(tr, nil, 0)
	}
}
