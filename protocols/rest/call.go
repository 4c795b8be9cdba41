package rest

import (
	"net/http"
	"runtime"

	"kvsidecar/engine"
)

const (
	// ordinaryBytes is the largest buffer that is kept between requests and
	// not charged against the memory limit.
	ordinaryBytes = 64 << 10
	// sparedBytes is the most that a request which holds memory already must leave
	// for those that hold less.
	sparedBytes = 4 << 20
	// transferBytes is how much of a body must move within each stall timeout.
	transferBytes = 256 << 10
)

// call is one request being served. Calls are pooled for their buffers.
type call struct {
	server  *Server
	session *engine.Session // Nil until a request has needed the store.
	// key is the key in the path, in is the request body, and out the reply's.
	key, in, out []byte
	// meta is the metadata of the entry that the reply describes.
	meta []byte
	request
}

// request is the part of a call that does not outlive it.
type request struct {
	w      http.ResponseWriter
	r      *http.Request
	conn   *conn
	query  query
	ns     engine.Namespace
	status int
	entry  description
	// seen is the point in history that the reply reflects.
	seen          engine.Seq
	reservedBytes int64

	plan   engine.Plan
	keys   [1]engine.Key
	values [1][]byte
}

func (c *call) store() *engine.Store { return c.server.backend.Store }

func (c *call) recycle() {
	if c.session != nil {
		c.session.Idle()
	}
	if c.reservedBytes != 0 {
		c.store().ReleaseMemory(c.reservedBytes)
	}
	for _, buf := range [...]*[]byte{&c.key, &c.in, &c.out, &c.meta} {
		if *buf = (*buf)[:0]; cap(*buf) > ordinaryBytes {
			*buf = nil
		}
	}
	c.request = request{}
	c.server.calls.Put(c)
}

// reserve charges memory until the call ends.
func (c *call) reserve(sizeBytes int) error {
	if c.store().SpareMemory()-int64(sizeBytes) < min(c.reservedBytes, sparedBytes) || !c.store().ReserveMemory(int64(sizeBytes)) {
		return errNoBuffer
	}
	c.reservedBytes += int64(sizeBytes)
	return nil
}

// resize gives buf the capacity asked for, charging what is beyond the ordinary.
func (c *call) resize(buf *[]byte, capacity int) error {
	if extra := capacity - max(cap(*buf), ordinaryBytes); extra > 0 {
		if extra > transferBytes {
			c.server.growing.Lock()
			defer c.server.growing.Unlock()
		}
		if err := c.reserve(extra); err != nil {
			return err
		}
	}
	*buf = append(make([]byte, 0, capacity), *buf...)
	return nil
}

// growOut makes room for n more bytes of reply.
func (c *call) growOut(n int) error {
	if need := len(c.out) + n; need > cap(c.out) {
		return c.resize(&c.out, max(need, 2*cap(c.out)))
	}
	return nil
}

// begin starts a transaction under c.plan. End it with c.end.
func (c *call) begin() (*engine.Tx, error) { return c.session.Begin(&c.plan) }

func (c *call) end(tx *engine.Tx) {
	tx.End()
	c.seen = c.session.Seen()
}

// settle waits until the log holds everything that the reply reflects.
func (c *call) settle() error {
	if c.seen == 0 {
		return nil
	}
	if released, _ := c.store().Released(); released >= c.seen {
		return nil
	}
	// Requests that are ready to run go first, so one log write covers them all.
	runtime.Gosched()
	// Not the request's context: a client that has shut down only its sending
	// side still wants its answer.
	if err := c.store().AwaitRelease(c.server.serving, c.seen); err != nil {
		return internal("the outcome is unknown: " + err.Error())
	}
	return nil
}
