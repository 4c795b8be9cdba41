package resp

import (
	"sync/atomic"

	"kvsidecar/protocols/resp/reply"
)

// A suspension is a command whose reply comes later. The requests behind it wait.
type suspension interface {
	// resume writes the reply and returns true, or suspends the connection again.
	resume(w *worker) bool
	// cancel says that the client has gone.
	cancel()
}

// An errand is slow work that a goroutine does for a client.
type errand struct {
	client *client
	out    reply.Writer
	done   atomic.Bool
}

// offLoop is what a handler returns to have work write the reply from a goroutine
// of its own. work must not use the call or its arguments.
func (c *call) offLoop(work func(*reply.Writer) error) error {
	if c.origin != fromClient {
		return errInsideMulti
	}
	e := &errand{client: c.client, out: reply.Writer{RESP3: c.out.RESP3}}
	c.client.suspended = e
	c.client.conn.Park()
	go func() {
		if err := work(&e.out); err != nil {
			e.out.Rewind(0)
			e.out.Error(errorText(err))
		}
		e.done.Store(true)
		e.client.conn.Wake()
	}()
	return nil
}

func (e *errand) resume(w *worker) bool {
	if !e.done.Load() {
		e.client.conn.Park()
		return false
	}
	w.out.Buf = append(w.out.Buf, e.out.Buf...)
	return true
}

func (*errand) cancel() {}

// A feed is a stream of pushes that takes a connection over.
type feed interface {
	// drain writes what is due, on the client's loop, after each client.wake. It
	// returns true to close the connection after that.
	drain(out *reply.Writer) (done bool)
	// ended reports whether drain has only an error left to write.
	ended() bool
	// stop is the last call.
	stop()
}

// follow hands the connection to f. Only PING, QUIT and UNWATCH run from now on.
func (cl *client) follow(f feed) {
	cl.feed = f
	cl.mode |= following
	cl.wake()
}

// wake has the client served soon. It is safe from any goroutine.
func (cl *client) wake() { cl.conn.Wake() }

func (cl *client) stopFollowing() {
	if cl.feed != nil {
		cl.feed.stop()
		cl.feed = nil
		cl.mode &^= following
	}
}

// drainFeed leaves events with the feed, whose backlog is bounded, for as long
// as the peer is not taking what it has been sent.
func (cl *client) drainFeed(w *worker) {
	if _, unsent := cl.conn.Buffered(); unsent > maxUnsentFeedBytes && !cl.feed.ended() {
		cl.conn.WakeAfter(retryInterval)
		return
	}
	cl.borrowOutput(w)
	if cl.feed.drain(&w.out) {
		cl.conn.Close()
	}
	cl.conn.Out = w.out.Buf
}

const maxUnsentFeedBytes = 1 << 20
