package loop

import (
	"sync/atomic"
	"time"

	"kvsidecar/engine"
)

const (
	// replyBytes is the least room that Out starts with.
	replyBytes = 32 << 10
	// sendBytes is a connection's share of sending in one turn, give or take a write.
	sendBytes = 1 << 20
)

// chunk is a run of whole replies that may leave once seq is released.
type chunk struct {
	buf *buffer
	seq engine.Seq
}

// output is what a connection has yet to send.
type output struct {
	chunks   []chunk
	bytes    int64
	capacity int64
	filling  *buffer    // Behind Conn.Out.
	lastSize int        // Of Out, as a guess at the next.
	spent    int        // Counts with Out towards a yield, since Out was begun.
	gate     engine.Seq // The highest that any reply or push has needed.
	awaited  engine.Seq // The highest for which a signal has been requested.
	onSend   func()     // Signals the connection; made once.

	overflowed atomic.Bool // Pushes were dropped.
}

func (o *output) pop() {
	o.capacity -= int64(cap(o.chunks[0].buf.data))
	o.chunks[0].buf.release()
	o.chunks[0] = chunk{}
	if len(o.chunks) == 1 {
		o.chunks = o.chunks[:0] // Keeps the array for the next turn.
	} else {
		o.chunks = o.chunks[1:]
	}
}

func (o *output) push(buf *buffer, seq engine.Seq) {
	o.chunks = append(o.chunks, chunk{buf, seq})
	o.bytes += int64(buf.len())
	o.capacity += int64(cap(buf.data))
}

// takeLast removes the newest chunk.
func (o *output) takeLast() chunk {
	end := len(o.chunks) - 1
	last := o.chunks[end]
	o.chunks[end] = chunk{}
	o.chunks = o.chunks[:end]
	o.bytes -= int64(last.buf.len())
	o.capacity -= int64(cap(last.buf.data))
	return last
}

// pack keeps the memory of a backlog in proportion to its bytes, by merging a
// small last chunk into the one before or moving it to a buffer that fits.
func (o *output) pack(released engine.Seq) {
	if len(o.chunks) == 0 || o.chunks[len(o.chunks)-1].buf.len() > yieldBytes {
		return
	}
	last := o.takeLast()
	if len(o.chunks) == 0 {
		o.push(last.buf.shrunk(), last.seq)
		return
	}
	previous := o.chunks[len(o.chunks)-1]
	together := last.seq <= max(released, previous.seq)
	switch {
	case together && previous.buf.room() >= last.buf.len():
		previous.buf.data = append(previous.buf.data, last.buf.bytes()...)
		o.bytes += int64(last.buf.len())
		last.buf.release()
	case together && cap(last.buf.data) <= replyBytes:
		o.push(last.buf, last.seq) // Later ones will fill it.
	default:
		o.push(last.buf.shrunk(), last.seq)
	}
}

func (c *Conn) beginOutput() {
	c.output.filling = newBuffer(max(replyBytes, c.output.lastSize))
	c.Out, c.output.spent = c.output.filling.data, 0
}

func (c *Conn) endOutput() {
	o := &c.output
	buf := o.filling
	buf.data, c.Out, o.filling = c.Out, nil, nil
	if buf.len() == 0 {
		buf.release()
		return
	}
	o.lastSize = min(buf.len(), 1<<maxBufferShift)
	o.gate = max(o.gate, c.handler.Seen())
	o.push(buf, o.gate)
	c.loop.batchBytes += buf.len()
}

// deliver sends what the store has released, and decides what the connection
// waits for next.
func (c *Conn) deliver(released engine.Seq, gateErr error) {
	if c.phase == closed {
		return
	}
	if gateErr != nil {
		c.failUnreleased(released, gateErr)
	}
	if c.killed || c.send(released) != nil || c.socket.watchSpace(c.loop.epoll) != nil {
		c.close()
		return
	}
	o := &c.output
	o.pack(released)
	if c.phase != open {
		c.windDown()
	}
	if c.phase == closed || !c.enforceLimits() {
		return
	}
	sendable := len(o.chunks) > 0 && o.chunks[0].seq <= released
	if len(o.chunks) > 0 && !sendable && o.chunks[0].seq > o.awaited {
		o.awaited = o.chunks[0].seq
		c.loop.server.store.OnRelease(o.awaited, c.sendSignal())
	}
	if sendable && !c.socket.full || c.hasWork() {
		c.loop.schedule(c)
	}
}

// hasWork reports whether a visit would get anywhere without a new event.
func (c *Conn) hasWork() bool {
	if c.phase != open {
		return c.socket.hasInput()
	}
	return c.due() || c.wantsInput() || c.finished() || c.socket.hungUp && c.pause == blocked
}

func (c *Conn) sendSignal() func() {
	if c.output.onSend == nil {
		c.output.onSend = func() { c.signal(signalSend) }
	}
	return c.output.onSend
}

// failUnreleased replaces the replies that will never be released by an error.
func (c *Conn) failUnreleased(released engine.Seq, err error) {
	o := &c.output
	dropped := false
	for len(o.chunks) > 0 && o.chunks[len(o.chunks)-1].seq > released {
		o.takeLast().buf.release()
		dropped = true
	}
	if !dropped {
		return
	}
	o.push(&buffer{data: c.handler.AppendFailure(nil, err)}, 0)
	c.Close()
}

func (c *Conn) send(released engine.Seq) error {
	if c.socket.hasOutput() && !c.socket.full {
		if err := c.socket.tls.flush(); err != nil {
			return err
		}
	}
	o := &c.output
	sent := 0
	for len(o.chunks) > 0 && o.chunks[0].seq <= released && !c.socket.full && sent < sendBytes {
		buf := o.chunks[0].buf
		n, err := c.socket.write(buf.bytes())
		if err != nil {
			return err
		}
		sent += n
		if buf.head += n; buf.len() == 0 {
			o.pop()
		}
	}
	o.bytes -= int64(sent)
	c.noteSent(sent)
	return nil
}

func (c *Conn) noteSent(bytes int) {
	if bytes > 0 {
		c.activeAt = c.loop.now
		c.endpoint.traffic[c.loop.index].sent.Add(int64(bytes))
	}
}

// enforceLimits accounts for the leftovers of a turn, and reports whether the
// connection survives them.
func (c *Conn) enforceLimits() bool {
	o := &c.output
	publish(&c.inputBytes, int64(c.input.len()))
	publish(&c.outputBytes, o.bytes)
	switch {
	case c.limits.OutputBytes > 0 && o.bytes > c.limits.OutputBytes, o.overflowed.Load():
		c.drop(&c.endpoint.overOutputLimit, "its unsent output is over the limit", o.bytes)
	case c.staysOverSoftLimit():
		c.drop(&c.endpoint.overOutputLimit, "its unsent output has stayed over the soft limit", o.bytes)
	case !c.charge(c.input.capacity() + o.capacity):
		c.drop(c.hoardCounter(), "its buffers do not fit in --max-memory-bytes", c.input.capacity()+o.capacity)
	default:
		return true
	}
	c.close()
	return false
}

func (c *Conn) staysOverSoftLimit() bool {
	if c.limits.SoftOutputBytes == 0 || c.output.bytes <= c.limits.SoftOutputBytes {
		c.overSoftSince = 0
		return false
	}
	if c.overSoftSince == 0 {
		c.overSoftSince = c.loop.now
		time.AfterFunc(c.limits.SoftOutputFor, c.sendSignal())
	}
	return c.loop.now-c.overSoftSince >= c.limits.SoftOutputFor
}

// publish skips the store, which costs far more than the load, in the usual case.
func publish(gauge *atomic.Int64, value int64) {
	if gauge.Load() != value {
		gauge.Store(value)
	}
}
