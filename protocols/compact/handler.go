package compact

import (
	"errors"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop"
)

// handler is one connection.
type handler struct {
	protocol *Protocol
	conn     *loop.Conn
	session  *engine.Session
	mode     mode
	progress progress
}

// Serve implements loop.Handler.
func (h *handler) Serve(in []byte) (consumed int) {
	b := h.protocol.batches.Get().(*batch)
	defer h.protocol.recycle(b)
	b.command = command{batch: b, conn: h.conn, store: h.protocol.Store}
	for h.conn.Ready() {
		err := b.fill(in[consumed:], h, batchRequests)
		if len(b.requests) > 0 {
			h.session.Prefetch(b.keys)
		}
		for i := range b.requests {
			if !h.conn.Ready() || !h.run(b, &b.requests[i]) {
				return consumed
			}
			consumed += b.requests[i].sizeBytes
		}
		if errors.Is(err, errIncomplete) {
			h.conn.Expect(h.progress.neededBytes)
			h.session.Idle()
			break
		}
		if err != nil && h.conn.Ready() {
			h.closeWith(replyRefused)
		}
	}
	return consumed
}

// Preview implements loop.Previewer.
func (h *handler) Preview(in []byte, ahead *engine.Lookahead) {
	b := h.protocol.batches.Get().(*batch)
	defer h.protocol.recycle(b)
	_ = b.fill(in, h, 1) // Serve will meet the same error.
	h.progress = progress{}
	if len(b.keys) == 1 && b.requests[0].sizeBytes == len(in) {
		ahead.Add(h.protocol.Store, &b.keys[0])
	}
}

// run answers r, or parks the connection and reports false.
func (h *handler) run(b *batch, r *request) bool {
	if r.letter == 'A' {
		h.handshake(r)
		return true
	}
	tx, err := h.session.Begin(b.planFor(r, h.protocol.Store.BlobBytes()))
	applied := false
	if err == nil {
		c := &b.command
		b.body = b.body[:0]
		c.request, c.tx, c.out, c.tagged, c.reply.tag = r, tx, h.conn.Out, h.mode.tagged, r.tag
		if err = c.execute(); err == nil {
			h.conn.Out = c.out
		} else {
			applied = tx.Wrote()
		}
		tx.End()
	}
	switch {
	case err == nil:
	case errors.Is(err, engine.ErrWait):
		h.session.Preload(b.keys[r.first+r.count:])
		h.conn.Park()
		return false
	case errors.Is(err, engine.ErrTooLarge):
		h.closeWith(replyRefused)
	case h.mode.retries && !applied && !errors.Is(err, engine.ErrDamaged):
		retry := reply{h.conn.Out, h.mode.tagged, r.tag}
		retry.status('R')
		h.conn.Out = retry.out
	default:
		h.closeWith(replyFailed)
	}
	return true
}

func (h *handler) handshake(r *request) {
	h.mode = r.asked
	h.mode.authenticated = h.protocol.Access.Accepts(r.namespace)
	if h.mode.authenticated {
		h.conn.Out = append(h.conn.Out, "On"...)
	} else {
		h.closeWith("En")
	}
	if h.mode.tagged {
		h.conn.Out = append(h.conn.Out, 'T')
	}
	h.conn.Out = append(h.conn.Out, '\n')
}

func (h *handler) closeWith(lastReply string) {
	h.conn.Out = append(h.conn.Out, lastReply...)
	h.conn.Close()
}

// Seen implements loop.Handler.
func (h *handler) Seen() engine.Seq { return h.session.Seen() }

// AppendFailure implements loop.Handler.
func (h *handler) AppendFailure(dst []byte, _ error) []byte { return append(dst, replyFailed...) }

// Closed implements loop.Handler.
func (h *handler) Closed() { h.session.Close() }
