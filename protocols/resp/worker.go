package resp

import (
	"sync/atomic"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/protocols/resp/reply"
)

// loopState is the server's share of one event loop.
type loopState struct {
	index  int
	worker *worker // Another takes its place while a long script lets the loop turn.
	meter  meter

	// ready holds the keys whose blocked clients this loop is to serve. The
	// blocking table's lock guards it.
	ready    []*waitQueue
	hasReady atomic.Bool
	// proxy runs the commands of clients that are blocked on any loop.
	proxy *engine.Session
}

func newLoopState(s *Server, index int) *loopState {
	l := &loopState{index: index, proxy: s.store.NewSession(func() {})}
	l.meter.init()
	l.worker = newWorker(s, l)
	return l
}

// A worker is the scratch space for serving one client at a time, so that an
// idle connection holds none.
type worker struct {
	server *Server
	loop   *loopState

	batch   batch
	planner keyPlan
	plan    engine.Plan
	call    call
	out     reply.Writer

	spareKeys  []engine.Key // For a request whose keys are not in the batch.
	scriptKeys []engine.Key
	wakeKeys   []engine.Key
	spareMulti *multiBlock
	arena      []byte
	allowance  collection.Allowance
	wait       wait      // What the handler that returned errBlocked waits for.
	messages   []message // Published inside the open transaction.
	wokenBytes int       // The replies that it has built for waiters.
	overran    bool
	parked     bool    // The request at hand waits for the store.
	nested     *worker // Serves the others while a script overruns.

	blobBytes  int
	replyBytes int64         // Reserved for out until the loop takes it over.
	clock      time.Duration // The latest reading of Server.now.
}

func newWorker(s *Server, l *loopState) *worker {
	w := &worker{server: s, loop: l, blobBytes: s.store.BlobBytes()}
	w.planner.store = s.store
	w.out.Budget = w
	w.call = call{server: s, worker: w, out: &w.out}
	return w
}

// A scratch slice that outgrows these is dropped after use.
const (
	keptScratchItems = 4096
	arenaBytes       = 32 << 10
)

// emptied returns s with no elements, or nil if it is too large to keep.
func emptied[T any](s []T) []T {
	if cap(s) > keptScratchItems {
		return nil
	}
	return s[:0]
}

// scratch returns an empty buffer that lasts until the transaction ends.
func (w *worker) scratch(size int) []byte {
	if size > arenaBytes/4 {
		return make([]byte, 0, size)
	}
	if size > cap(w.arena)-len(w.arena) || w.arena == nil {
		w.arena = make([]byte, 0, arenaBytes)
	}
	start := len(w.arena)
	w.arena = w.arena[:start+size]
	return w.arena[start : start : start+size]
}

// AllowReply charges a large reply against the memory limit while it is built.
func (w *worker) AllowReply(bytes int) bool {
	more := max(int64(bytes)-w.replyBytes, 0)
	if !w.server.store.ReserveMemory(more) {
		return false
	}
	w.replyBytes += more
	return true
}

// release ends a worker's service to one client.
func (w *worker) release(sawLargeInput bool) {
	if w.replyBytes > 0 {
		w.server.store.ReleaseMemory(w.replyBytes)
		w.replyBytes = 0
	}
	w.out.Buf = nil
	if sawLargeInput { // Stale slices would keep it from the collector.
		w.loop.worker = newWorker(w.server, w.loop)
	}
	w.loop.meter.publish()
}

// overrun declares that c's transaction, which holds all keys, has run too long.
// Until it ends, other clients get busy for all but a few commands.
func (c *call) overrun(busy error) {
	c.worker.overran = true
	c.server.busyError.Store(&busy)
	c.server.setAttention(scriptOverran, true)
	c.tx.Overrun()
}

// serveOthers gives the loop's other clients a turn. Call it often after overrun.
func (c *call) serveOthers() {
	w := c.worker
	if w.nested == nil {
		w.nested = newWorker(c.server, w.loop)
	}
	w.loop.worker = w.nested
	c.client.conn.ServeOthers(0)
	w.loop.worker = w
}
