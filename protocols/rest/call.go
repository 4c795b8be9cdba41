package rest

import (
	"errors"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"time"

	"kvsidecar/engine"
)

const (
	// ordinaryBytes is the largest buffer that is kept between requests and
	// not charged against the memory limit.
	ordinaryBytes = 64 << 10
	// transferBytes is how much of a body must move within each stall timeout.
	transferBytes = 256 << 10
	// measuredBytes is a reply short enough for net/http to work out its
	// Content-Length, which is cheaper than a header of ours.
	measuredBytes = 1024
)

var (
	typeJSON  = []string{"application/json"}
	typeBytes = []string{"application/octet-stream"}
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
	if !c.store().ReserveMemory(int64(sizeBytes)) {
		return errNoBuffer
	}
	c.reservedBytes += int64(sizeBytes)
	return nil
}

// resize gives buf the capacity asked for, charging what is beyond the ordinary.
func (c *call) resize(buf *[]byte, capacity int) error {
	if extra := capacity - max(cap(*buf), ordinaryBytes); extra > 0 {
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

// readBody reads the request body into c.in.
func (c *call) readBody() error {
	limit := c.store().Limits().MaxValueBytes
	if c.r.ContentLength > limit {
		c.setHeader("Connection", "close")
		return tooLarge(limit)
	}
	// A chunked body is read one byte past the limit, to see whether it ends.
	most := int(c.r.ContentLength)
	if most < 0 {
		most = int(limit) + 1
	}
	for timedFrom := 0; len(c.in) < most; {
		if len(c.in) == cap(c.in) {
			if err := c.resize(&c.in, nextBodyCapacity(len(c.in), most)); err != nil {
				return err
			}
		}
		n, err := c.r.Body.Read(c.in[len(c.in):cap(c.in)])
		c.in = c.in[:len(c.in)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			c.setHeader("Connection", "close")
			c.extendWriteDeadline()
			return invalid("the body is malformed, cut short or stalled")
		}
		if len(c.in)-timedFrom >= transferBytes {
			timedFrom = len(c.in)
			c.conn.extendDeadlines(c.server.opts.StallTimeout)
		}
	}
	if int64(len(c.in)) > limit {
		c.setHeader("Connection", "close")
		return tooLarge(limit)
	}
	return nil
}

// nextBodyCapacity steps towards most in factors of four. A client cannot claim
// memory by declaring a length, and the discarded buffers total a third of the
// last one.
func nextBodyCapacity(have, most int) int {
	capacity := most
	for capacity > ordinaryBytes && capacity/4 > have {
		capacity /= 4
	}
	return capacity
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

// setHeader keeps the name's spelling, which Header.Set would change.
func (c *call) setHeader(name, value string) { c.w.Header()[name] = []string{value} }

// replyJSON answers 200 with c.out.
func (c *call) replyJSON() error {
	if err := c.settle(); err != nil {
		return err
	}
	c.write(http.StatusOK, typeJSON, c.out)
	return nil
}

// replyNumber answers 200 with an object of one field.
func (c *call) replyNumber(name string, n int64) error {
	c.out = appendNumberObject(c.out, name, n)
	return c.replyJSON()
}

func (c *call) replyNoContent() error {
	if err := c.settle(); err != nil {
		return err
	}
	c.writeStatus(http.StatusNoContent)
	return nil
}

func (c *call) writeStatus(status int) {
	c.status = status
	c.w.WriteHeader(status)
}

func (c *call) write(status int, contentType []string, body []byte) {
	c.w.Header()["Content-Type"] = contentType
	if len(body) > measuredBytes {
		c.setHeader("Content-Length", strconv.Itoa(len(body)))
	}
	c.writeStatus(status)
	_ = c.send(body) // The client is gone, and net/http closes the connection.
}

// send writes p, giving the client a fresh stall timeout for each part of a
// long one.
func (c *call) send(p []byte) error {
	for len(p) > transferBytes {
		if _, err := c.w.Write(p[:transferBytes]); err != nil {
			return err
		}
		p = p[transferBytes:]
		c.extendWriteDeadline()
	}
	_, err := c.w.Write(p)
	return err
}

func (c *call) extendWriteDeadline() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.server.opts.StallTimeout)) // It cannot fail.
}
