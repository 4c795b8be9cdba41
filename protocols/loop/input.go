package loop

import "kvsidecar/engine"

const (
	// readBytes is a connection's share of input in one turn.
	readBytes = 64 << 10
	// yieldBytes is its share of output, give or take one reply.
	yieldBytes = 128 << 10
	// smallReadBytes or fewer are moved to a small buffer before the handler sees
	// them, so that a client that blocks for an hour does not pin a large one.
	smallReadBytes = 2 << 10
	// A buffer grows by growthFactor, or straight to the expected size once the
	// peer has sent one part in trustFactor of it.
	growthFactor = 4
	trustFactor  = 32
)

// input is what a connection has received and its handler has not consumed.
type input struct {
	buf      *buffer // Nil when there is none.
	expected int
}

func (in *input) len() int {
	if in.buf == nil {
		return 0
	}
	return in.buf.len()
}

func (in *input) capacity() int64 {
	if in.buf == nil {
		return 0
	}
	return int64(cap(in.buf.data))
}

// visit is a connection's part in a turn, up to the sending.
func (c *Conn) visit() {
	switch {
	case c.serving || c.phase == closed:
		return
	case c.killed:
		c.close()
		return
	case c.phase != open:
		c.discardInput()
	case c.handler == nil:
		c.open()
	default:
		c.advance()
	}
	if !c.batched {
		c.batched = true
		c.loop.batch = append(c.loop.batch, c)
	}
}

func (c *Conn) open() {
	c.endpoint.active.Add(1)
	c.beginOutput()
	c.handler = c.endpoint.protocol.Open(c)
	c.endOutput()
}

// readAhead does the reading of the next visit, for a connection that is between
// requests, and returns how many bytes came.
func (c *Conn) readAhead(ahead *engine.Lookahead) int {
	previewer, ok := c.handler.(Previewer)
	between := c.phase == open && c.pause == running && c.input.buf == nil && !c.serving && !c.killed && !c.runnable
	if !ok || !between || !c.wantsInput() || !c.read() {
		return 0
	}
	if c.runnable = true; c.input.len() <= smallReadBytes {
		previewer.Preview(c.input.buf.bytes(), ahead)
	}
	return c.input.len()
}

// advance reads once and lets the handler run.
func (c *Conn) advance() {
	// A blocked client that has gone must not be handed anything more.
	if c.pause == blocked && c.socket.hungUp {
		c.Close()
		return
	}
	due := c.due()
	// A backlog is worked off before more is read, so that it waits in the peer.
	backlog := due && (c.pause != running || c.input.len() >= readBytes/2)
	if !backlog && c.wantsInput() && c.read() {
		due = due || c.pause == running && c.input.len() >= c.input.expected
	}
	if c.phase == open && !c.killed && (due || c.pushes.waiting.Load()) {
		c.beginOutput()
		c.TakePushes()
		if due {
			c.serve()
			c.TakePushes()
		}
		c.endOutput()
	}
	c.tidyInput()
	if c.finished() {
		c.Close()
	}
}

// due reports whether Serve is to be called even if nothing more arrives. A frozen
// connection is served only to end its parking.
func (c *Conn) due() bool { return c.runnable && (!c.frozen || c.pause == parked) }

// finished reports whether the last request has run.
func (c *Conn) finished() bool {
	return (c.socket.ended || c.loop.stopping) && !c.runnable && c.pause != parked && !c.frozen
}

func (c *Conn) wantsInput() bool {
	return c.socket.hasInput() && c.pause != parked && !c.loop.stopping && !c.frozen
}

func (c *Conn) serve() {
	var in []byte
	if c.input.buf != nil {
		in = c.input.buf.bytes()
	}
	wasPaused := c.pause != running
	c.runnable, c.pause, c.input.expected, c.serving = false, running, 0, true
	consumed := c.handler.Serve(in)
	c.serving = false
	if consumed > 0 {
		c.input.buf.head += consumed
	}
	if consumed > 0 || wasPaused {
		c.activeAt = c.loop.now
	}
}

// read reports whether it added to the input.
func (c *Conn) read() bool {
	if !c.makeRoom() {
		return false
	}
	buf := c.input.buf
	limit := min(buf.room(), max(readBytes, c.input.expected-buf.len()))
	n := c.socket.read(buf.data[len(buf.data):][:limit])
	buf.data = buf.data[:len(buf.data)+n]
	c.endpoint.traffic[c.loop.index].received.Add(int64(n))
	if limit := c.limits.InputBytes; limit > 0 && int64(buf.len()) > limit {
		c.drop(&c.endpoint.overInputLimit, "its unprocessed input is over the limit", int64(buf.len()))
		return false
	}
	if buf.len() <= smallReadBytes && c.pause == running {
		c.input.buf = buf.shrunk()
	}
	return n > 0
}

// makeRoom readies the input buffer for a read.
func (c *Conn) makeRoom() bool {
	in := &c.input
	if in.buf == nil {
		in.buf = newBuffer(readBytes)
		return true
	}
	held, missing := in.buf.len(), in.expected-in.buf.len()
	wanted := readBytes / 2
	if missing > 0 {
		wanted = min(wanted, missing)
	}
	if in.buf.room() >= wanted {
		return true
	}
	size := held * growthFactor
	switch {
	case missing <= 0:
		size = held * 2
	case in.expected/trustFactor <= held:
		size = in.expected
	}
	if limit := c.limits.InputBytes; limit > 0 {
		size = min(size, int(limit)+readBytes)
	}
	size = capacityFor(max(size, held+wanted, readBytes))
	if size > readBytes && !c.charge(int64(size)+c.output.capacity) {
		c.drop(&c.endpoint.overInputLimit, "its input does not fit in --max-memory-bytes", int64(held))
		return false
	}
	old := in.buf
	in.buf = old.copyTo(size)
	if c.pause == running {
		old.release()
	}
	return true
}

// tidyInput gives back what it can of the input buffer.
func (c *Conn) tidyInput() {
	in := &c.input
	switch {
	case in.buf == nil || c.pause != running:
	case in.buf.len() == 0:
		in.buf.release()
		in.buf = nil
	case c.runnable || c.socket.hasInput():
	case in.buf.len() > smallReadBytes && cap(in.buf.data)/(2*trustFactor) <= in.buf.len():
		// The rest of a large request is on its way, and would only undo a shrinking.
	default:
		in.buf = in.buf.shrunk()
	}
}

// discardInput keeps a closing connection's peer from stalling in a write when
// it should be reading our last replies.
func (c *Conn) discardInput() {
	if c.socket.hasInput() {
		buf := newBuffer(readBytes)
		c.socket.read(buf.data[:readBytes])
		buf.release()
	}
}
