package resp

import (
	"kvsidecar/engine"
	"kvsidecar/protocols/resp/request"
)

// A batch is long enough to overlap its cache misses, and short enough that what
// was prefetched is still in the cache, and cheap to parse again after a wait.
const (
	maxBatchRequests = 64
	maxBatchKeys     = 256
)

// minArgumentLimit keeps commands usable however low --max-value-bytes is.
const minArgumentLimit = 1 << 10

// A batch is a run of parsed requests, with their keys hashed.
type batch struct {
	requests []parsed
	args     [][]byte
	keys     []engine.Key
	db       int // The database that the keys are in.
	in       []byte
	size     int   // Bytes parsed.
	err      error // Broken framing after the requests.
	full     bool  // More requests may be complete.
}

// parsed is one request. It holds offsets because the batch's slices may move.
type parsed struct {
	cmd              *command // Nil if lookup refuses it.
	firstArg, endArg int
	firstKey, endKey int
	start, end       int // In the input.
	access           engine.Access
}

// parseBatch fills the worker's batch from the front of in.
func (cl *client) parseBatch(w *worker, in []byte, maxRequests, maxArgumentBytes int) *batch {
	b := &w.batch
	requests, args, keys := b.requests[:0], emptied(b.args), emptied(b.keys)
	at, size := 0, 0
	for b.err = nil; at < len(in) && len(requests) < maxRequests && len(keys) < maxBatchKeys; at += size {
		firstArg := len(args)
		if args, size, b.err = cl.parser.Next(args, in[at:], maxArgumentBytes); size == 0 {
			break
		}
		if len(args) == firstArg {
			continue
		}
		if count := len(args) - firstArg; count > keptScratchItems {
			cl.server.store.ExpectMemory(int64(count) * (queuedArgBytes + queuedKeyBytes))
		}
		requests = extended(requests, 1)
		r := &requests[len(requests)-1]
		r.firstArg, r.endArg, r.firstKey, r.start, r.end = firstArg, len(args), len(keys), at, at+size
		r.cmd, r.access = nil, 0
		if cmd, ok := resolve(args[firstArg:]); ok {
			keys = w.planner.build(keys, cmd, args[firstArg:], cl.DB, cl.ns)
			r.cmd, r.access = cmd, w.planner.access
		}
		r.endKey = len(keys)
	}
	b.requests, b.args, b.keys, b.db = requests, args, keys, cl.DB
	b.in, b.size, b.full = in, at, size > 0 && at < len(in)
	return b
}

// Preview implements loop.Previewer.
func (cl *client) Preview(in []byte, ahead *engine.Lookahead) {
	b := cl.parseBatch(cl.loop.worker, in, 1, len(in))
	cl.parser = request.Parser{}
	if b.size == len(in) && len(b.keys) == 1 {
		b.Describe(0, ahead.Add(cl.server.store, &b.keys[0]))
	}
}

// serveBatch runs a batch of requests from the front of in. It returns the bytes
// that it is done with, and whether another batch may follow at once.
func (cl *client) serveBatch(w *worker, in []byte, maxArgumentBytes int) (consumed int, more bool) {
	b := cl.parseBatch(w, in, maxBatchRequests, maxArgumentBytes)
	cl.session.PrefetchFor(b, b.keys)
	for i := 0; i < len(b.requests); {
		ran := 0
		if cl.conn.Ready() {
			ran = cl.dispatch(w, i)
		}
		if ran == 0 {
			cl.parser = request.Parser{} // Its progress was on a later request.
			return b.requests[i].start, false
		}
		i += ran
	}
	switch unfinished := len(in) - b.size; {
	case b.err != nil && cl.conn.Ready():
		cl.abandon(w, b.err)
	case b.err != nil:
		cl.parser = request.Parser{}
	case cl.parser.Needed() > 2*unfinished:
		// A hint for each of many arguments would have the input copied for each.
		cl.conn.Expect(cl.parser.Needed())
	}
	return b.size, b.full
}
