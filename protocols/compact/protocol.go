// Package compact serves the length-prefixed protocol of the nanocached SDKs,
// as one node that owns every key.
//
// A Protocol runs on the event loops of package loop. Each connection's handler
// parses a batch of pipelined requests, has the store prefetch their keys, and
// then runs each request as one transaction.
package compact

import (
	"sync"

	"kvsidecar/engine"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/loop"
)

// Name labels the protocol in logs and connection counts.
const Name = "compact"

const (
	// maxRequestBytes bounds one request, header and body together.
	maxRequestBytes = 1 << 20
	// maxReplyValueBytes is the longest value that SDKs do not take for corruption.
	maxReplyValueBytes = 2 << 20
	// maxBatchValueBytes bounds the values in one M reply.
	maxBatchValueBytes = 16 << 20
	// maxUnsentBytes is how far a client may fall behind in reading its replies.
	maxUnsentBytes = 256 << 20
)

// The replies that carry no tag. The connection closes after each.
const (
	replyRefused = "En\n"
	replyFailed  = "E\n"
	replyBusy    = "B\n"
)

// Options configures a Protocol.
type Options struct {
	Store  *engine.Store
	Access *access.Policy
}

// Protocol is the compact protocol, ready for loop.Server.Listen.
type Protocol struct {
	Options
	batches sync.Pool
}

// New returns the protocol for one store.
func New(opts Options) *Protocol {
	p := &Protocol{Options: opts}
	p.batches.New = func() any { return new(batch) }
	return p
}

// Name implements loop.Protocol.
func (p *Protocol) Name() string { return Name }

// AppendBusy implements loop.Protocol.
func (p *Protocol) AppendBusy(dst []byte) []byte { return append(dst, replyBusy...) }

// Open implements loop.Protocol.
func (p *Protocol) Open(c *loop.Conn) loop.Handler {
	h := p.newHandler(c, mode{authenticated: !p.Access.NeedsPassword()})
	if !p.Access.Admits(c.RemoteAddr(), c.Certified()) {
		h.closeWith(replyRefused)
	}
	return h
}

func (p *Protocol) newHandler(c *loop.Conn, m mode) *handler {
	c.SetLimits(loop.Limits{OutputBytes: maxUnsentBytes})
	return &handler{protocol: p, conn: c, session: p.Store.NewSession(c.Wake), mode: m}
}
