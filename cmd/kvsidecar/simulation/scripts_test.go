package simulation

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

// program takes its statements from ARGV, five words each.
const program = `
for i = 1, #ARGV, 5 do
	local verb, db, key, source, text = unpack(ARGV, i, i + 4)
	redis.call('SELECT', db)
	local function holds(name) return redis.call('TYPE', name).ok end
	if verb == 'derive' then
		local start = holds(source) == 'string' and redis.call('GET', source) or ''
		redis.call('SET', key, start:sub(1, 2000) .. text)
	elseif verb == 'push' and (holds(key) == 'list' or holds(key) == 'none') then
		redis.call('RPUSH', key, text)
	elseif verb == 'delete' then
		redis.call('DEL', key)
	elseif verb == 'fail' then
		error('ended on purpose')
	end
end
return 'ended on purpose'`

type statement struct {
	verb              string
	db                int
	key, source, text string
}

// outcome is what a statement makes of its key, apart from the revision.
func (s statement) outcome(before state, nowMs int64) (e entry, changes bool) {
	ns := engine.DB(s.db)
	switch e = before[name{ns, s.key}].at(nowMs); {
	case s.verb == "derive":
		start := ""
		if source := before[name{ns, s.source}].at(nowMs); source.Type == engine.TypeString {
			start = source.elements[0].text
		}
		return entry{Type: engine.TypeString, elements: []element{{text: start[:min(len(start), 2000)] + s.text}}}, true
	case s.verb == "push" && (e.Type == engine.TypeList || !e.Exists()):
		e.Type, e.elements = engine.TypeList, append(slices.Clip(e.elements), element{text: s.text})
		return e, true
	}
	return entry{}, s.verb == "delete" && e.Exists()
}

// script runs real Lua through the RESP server. The model works out the same
// statements, and takes only their revisions from the store.
func (w *world) script() {
	// Expiry would mingle with the script's changes, and the server's client
	// could not drive reclaim, so both come first.
	w.store.Tick()
	if w.transact(&engine.Plan{Access: engine.Grows}, func(*engine.Tx) {}) != nil {
		return
	}
	w.noteEvictions()
	var (
		statements []statement
		keys, args []string
	)
	for range 1 + w.random.IntN(6) {
		verb := []string{"derive", "derive", "derive", "derive", "push", "push", "delete", "delete", "fail"}[w.random.IntN(9)]
		s := statement{verb, w.random.IntN(4) / 3, w.name().key, w.name().key, string(w.bytes(w.random.IntN(blobBytes / 2)))}
		if w.oneIn(2) {
			keys = append(keys, s.key, s.source)
		}
		statements, args = append(statements, s), append(args, s.verb, strconv.Itoa(s.db), s.key, s.source, s.text)
	}
	w.takeChanges()
	reply := w.call(slices.Concat([]string{"EVAL", program, strconv.Itoa(len(keys))}, keys, args))
	changes, next := w.takeChanges(), w.begin()
	finished := strings.Contains(reply, "ended on purpose")
	if !finished && (w.fork.MaxDiskBytes == 0 || !strings.HasPrefix(reply, "-OOM")) {
		w.tolerate("script", fmt.Errorf("%q", reply))
	}
	wrote := len(changes) > 0
	for _, s := range statements {
		if s.verb == "fail" || !finished && len(changes) == 0 {
			break
		}
		n := name{engine.DB(s.db), s.key}
		if e, changed := s.outcome(next, w.nowMs.Load()); changed {
			if len(changes) == 0 || changes[0].name != n {
				violate("a script does not %s %v", s.verb, n)
			}
			e.Revision, changes = changes[0].revision, changes[1:]
			next.put(n, e)
		}
	}
	if len(changes) > 0 {
		violate("a script also changes %v", changes)
	}
	if w.scripts++; finished && wrote {
		w.told(w.newestEffect())
	}
}

// respServer is started for a process's first script.
type respServer struct {
	*engine.Store
	loops   *loop.Server
	address string

	mu      sync.Mutex
	serving bool
}

// Flush lets the event loop write only during a call, so that a seed replays.
func (s *respServer) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving {
		s.Store.Flush()
	}
}

func (s *respServer) setServing(serving bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving = serving
}

var sockets atomic.Int64

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *process) startServer() {
	s := &respServer{Store: p.store, address: fmt.Sprintf("@kvsidecar-simulation-%d-%d", os.Getpid(), sockets.Add(1))}
	s.loops = must(loop.New(loop.Options{Store: s, Threads: 1}))
	protocol := resp.New(resp.Config{Store: p.store, Loops: s.loops, Access: access.New(access.Settings{}), Fork: p.driver, Feed: p.feed})
	s.loops.Listen(must(net.Listen("unix", s.address)), protocol, nil)
	p.server = s
}

func (s *respServer) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.loops.Stop(ctx)
}

// call sends one command on a connection of its own, and returns the reply.
func (p *process) call(command []string) string {
	if p.server == nil {
		p.startServer()
	}
	p.server.setServing(true)
	defer p.server.setServing(false)
	conn := must(net.Dial("unix", p.server.address))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	must(io.WriteString(conn, resptest.Encode(command...)))
	reply, err := resptest.AppendFrame(nil, bufio.NewReader(conn))
	if err != nil {
		violate("%s gets no reply: %w", command[0], err)
	}
	return string(reply)
}
