package resp

import (
	"bytes"
	"strings"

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
	db       int   // The database that the keys are in.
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
func (cl *client) parseBatch(w *worker, in []byte, maxArgumentBytes int) *batch {
	b := &w.batch
	requests, args, keys := b.requests[:0], emptied(b.args), emptied(b.keys)
	at, size := 0, 0
	for b.err = nil; at < len(in) && len(requests) < maxBatchRequests && len(keys) < maxBatchKeys; at += size {
		firstArg := len(args)
		if args, size, b.err = cl.parser.Next(args, in[at:], maxArgumentBytes); size == 0 {
			break
		}
		if len(args) == firstArg {
			continue
		}
		requests = append(requests, parsed{firstArg: firstArg, endArg: len(args), firstKey: len(keys), start: at, end: at + size})
		r := &requests[len(requests)-1]
		if cmd, ok := resolve(args[firstArg:]); ok {
			keys = w.planner.build(keys, cmd, args[firstArg:], cl.DB, cl.ns)
			r.cmd, r.access = cmd, w.planner.access
		}
		r.endKey = len(keys)
	}
	b.requests, b.args, b.keys, b.db, b.size, b.full = requests, args, keys, cl.DB, at, size > 0 && at < len(in)
	return b
}

// serveBatch runs a batch of requests from the front of in. It returns the bytes
// that it is done with, and whether another batch may follow at once.
func (cl *client) serveBatch(w *worker, in []byte, maxArgumentBytes int) (consumed int, more bool) {
	b := cl.parseBatch(w, in, maxArgumentBytes)
	cl.session.Prefetch(b.keys)
	for i := 0; i < len(b.requests); {
		ran := 0
		if cl.conn.Ready() && (i < len(b.requests)-1 || !cl.awaitsRevision(w, i, in[b.size:])) {
			ran = cl.dispatch(w, i, in)
		}
		if ran == 0 {
			cl.parser = request.Parser{} // Its progress was on a later request.
			return b.requests[i].start, i > 0 && b.full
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

// pairsWithRevision reports whether request i is a GET or GETEX, and the next a
// REVISION of the same key. The two then share a transaction, since a client that
// got an old value with a newer revision could overwrite a write it never saw.
func (b *batch) pairsWithRevision(i int) bool {
	if i+1 == len(b.requests) {
		return false
	}
	first, next := &b.requests[i], &b.requests[i+1]
	return next.cmd != nil && next.cmd.is(flagRevision) && first.cmd.is(flagRevisable) &&
		bytes.Equal(b.args[first.firstArg+1], b.args[next.firstArg+1])
}

// awaitsRevision reports whether the batch's last request should wait, because
// rest, which follows it, may be the REVISION that it pairs with.
func (cl *client) awaitsRevision(w *worker, last int, rest []byte) bool {
	const opening = "*2\r\n$8\r\nrevision"
	b := &w.batch
	if cmd := b.requests[last].cmd; len(rest) == 0 || cmd == nil || !cmd.is(flagRevisable) || b.err != nil {
		return false
	}
	if b.full {
		return last > 0 // It will lead the next batch.
	}
	if n := min(len(rest), len(opening)); !strings.EqualFold(string(rest[:n]), opening[:n]) {
		return false
	}
	// The rest is all but surely on its way, but a client may wait for this reply first.
	if cl.heldUntil == 0 {
		cl.heldUntil = w.clock + maxRevisionWait
	}
	if w.clock >= cl.heldUntil {
		return false
	}
	cl.conn.WakeAfter(cl.heldUntil - w.clock)
	return true
}
