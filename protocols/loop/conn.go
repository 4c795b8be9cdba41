package loop

import (
	"net"
	"sync/atomic"
	"time"
)

// Limits bound one connection's buffers. A connection that passes one is closed
// and the reason logged. Zero means no bound but the store's memory limit.
type Limits struct {
	InputBytes      int64 // Received and not consumed.
	OutputBytes     int64 // Not yet accepted by the kernel.
	SoftOutputBytes int64 // The same, when it lasts for SoftOutputFor.
	SoftOutputFor   time.Duration
}

// pause says why a handler is waiting for Wake.
type pause uint8

const (
	running pause = iota
	parked
	blocked
)

// phase is how far a connection is through its life.
type phase uint8

const (
	open      phase = iota
	closing         // No more requests run; what is queued is being sent.
	lingering       // All is sent; input is discarded until the peer closes too.
	closed
)

// Signals that other goroutines leave for a connection's loop.
const (
	signalOpen uint32 = 1 << iota
	signalWake
	signalSend
	signalKill
)

// Conn is one client's connection.
type Conn struct {
	// Out is where a handler appends replies, during Open and Serve only. It
	// starts each call empty, and the handler may rewrite what it has appended.
	Out []byte

	loop     *eventLoop
	endpoint *endpoint
	handler  Handler
	socket   socket
	input    input
	output   output
	limits   Limits
	memory   account

	phase      phase
	pause      pause
	serving    bool // A call to the handler is on the stack.
	runnable   bool // Serve is due even if nothing more arrives.
	scheduled  bool // In the loop's ready list.
	batched    bool // In the loop's list of connections to send to.
	killed     bool
	retired    bool // The handler has had its last call.
	idleExempt bool
	shedExempt bool
	frozen     bool // It runs no request, being on its way to or from another process.

	activeAt      time.Duration // On the loop's clock, as is the next.
	overSoftSince time.Duration
	timer         *time.Timer // The handler's.
	deadline      *time.Timer // Kills a connection that is slow to close.
	openedAt      time.Time
	local, remote net.Addr
	certified     bool

	signals     atomic.Uint32
	inputBytes  atomic.Int64
	outputBytes atomic.Int64

	pushes pushes
}

// Ready reports whether the handler should run another request in this call to
// Serve. It turns false after Park, Block and Close, and when Out has grown
// enough that it should be sent and other connections served; in that last case
// Serve is called again without waiting for input.
func (c *Conn) Ready() bool {
	if len(c.Out)+c.output.spent >= yieldBytes {
		c.runnable = true
		return false
	}
	return c.pause == running && c.phase == open && !c.frozen
}

// Park suspends the connection until Wake, for a wait that will end by itself,
// such as a disk read. Earlier replies are sent meanwhile. Nothing is read, so
// the next Serve gets the unconsumed input at the same address, and a peer that
// has only closed its sending side still gets its replies. Serve must call Park
// again if it is to go on waiting.
func (c *Conn) Park() { c.pause = parked }

// Block is Park for a wait that may never end, such as a blocking pop. The
// connection is exempt from the idle timeout, and closes when the peer's stream
// ends. Input is still collected, so the next Serve may get a longer copy of
// it, but slices of the old one stay valid.
func (c *Conn) Block() { c.pause = blocked }

// Wake has Serve called soon, whether or not the connection is suspended. It is
// safe from any goroutine, never blocks, and is not lost if it comes before
// Park. A handler must tolerate a wake that it no longer needs.
func (c *Conn) Wake() { c.signal(signalWake) }

// WakeAfter calls Wake after d, replacing any earlier timer.
func (c *Conn) WakeAfter(d time.Duration) {
	if c.timer == nil {
		c.timer = time.AfterFunc(d, c.Wake)
		return
	}
	c.timer.Reset(d)
}

// StopTimer cancels WakeAfter.
func (c *Conn) StopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// Expect says that the unconsumed input is of no use until it is total bytes
// long. It is a hint, good until the next Serve, that lets a large request be
// collected with few copies. Memory is still taken only as bytes arrive.
func (c *Conn) Expect(total int) { c.input.expected = total }

// InputCapacity is the size of the buffer that any slice of Serve's input keeps alive.
func (c *Conn) InputCapacity() int64 { return c.input.capacity() }

// Close ends the connection once the replies so far have been sent.
func (c *Conn) Close() { c.phase = max(c.phase, closing) }

// Kill ends the connection without sending what is queued. It is safe from any
// goroutine.
func (c *Conn) Kill() { c.signal(signalKill) }

// SetLimits replaces the connection's limits. There are none at first.
func (c *Conn) SetLimits(limits Limits) {
	if limits == c.limits {
		return
	}
	c.limits = limits
	c.pushes.mu.Lock()
	defer c.pushes.mu.Unlock()
	c.pushes.limitBytes = limits.OutputBytes
}

// SetIdleExempt keeps the idle timeout away from a connection that is rightly
// silent, such as a subscriber.
func (c *Conn) SetIdleExempt(exempt bool) { c.idleExempt = exempt }

// SetShedExempt keeps a connection from being closed to make room for others' buffers.
func (c *Conn) SetShedExempt(exempt bool) { c.shedExempt = exempt }

// ServeOthers gives the loop's other connections one turn, waiting up to
// patience for one to have work. A handler that has run too long calls it from
// inside Serve, so other handlers run while that call is on the stack.
func (c *Conn) ServeOthers(patience time.Duration) { c.loop.nestedTurn(patience) }

// LoopIndex tells which loop owns the connection, from 0 to Server.Threads()-1,
// so that a protocol can keep counters and scratch space per loop. It is safe
// from any goroutine, as are the accessors below.
func (c *Conn) LoopIndex() int { return c.loop.index }

// LocalAddr is the address that the client connected to.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Descriptor is the socket's number, for display.
func (c *Conn) Descriptor() int { return c.socket.fd }

// Certified reports whether the client presented a trusted TLS certificate.
func (c *Conn) Certified() bool { return c.certified }

// Buffered reports the input and output that were left over after the
// connection's last turn.
func (c *Conn) Buffered() (inputBytes, outputBytes int64) {
	return c.inputBytes.Load(), c.outputBytes.Load()
}

// signal leaves a flag for the loop. Only the first since the loop last looked
// costs a place in its inbox.
func (c *Conn) signal(flag uint32) {
	if c.signals.Or(flag) == 0 {
		c.loop.post(c)
	}
}
