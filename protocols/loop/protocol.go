// Package loop runs the connections of the byte-stream protocols on a few
// epoll event loops.
//
// A Protocol makes one Handler for each Conn. A handler is a state machine from
// bytes in to bytes out and never touches a socket. In one turn a loop reads
// what is ready, lets the handlers run, has the store write its log, and sends
// the replies that the store has released.
//
// A connection stays on one loop for life, and all calls to its handler come
// from that loop's goroutine, so a handler must not block. Conn's methods are
// for use inside those calls, except the ones marked as safe from any goroutine.
package loop

import "kvsidecar/engine"

// Protocol is one wire format.
type Protocol interface {
	// Name labels the protocol in logs and connection counts.
	Name() string
	// Open makes the handler of a new connection. To turn the peer away, it
	// appends its reason to c.Out and calls c.Close.
	Open(c *Conn) Handler
	// AppendBusy appends what a client is told when the server has too many.
	// It is called from any goroutine.
	AppendBusy(dst []byte) []byte
}

// Handler is the protocol's side of one connection.
type Handler interface {
	// Serve runs the complete requests at the front of in for as long as
	// Conn.Ready allows, appends their replies to Conn.Out, and returns how many
	// bytes it is done with. The rest is at the front of in on the next call.
	//
	// It is called when input has arrived and after Conn.Wake, so in may be
	// empty or unchanged. The handler may modify in. Slices of it die when Serve
	// returns, unless it has called Conn.Park or Conn.Block; a parser that stops
	// in mid-request keeps offsets instead.
	Serve(in []byte) (consumed int)
	// Seen is the point in the store's history that the replies so far reflect.
	// They are held until the store has released it.
	Seen() engine.Seq
	// AppendFailure appends the error sent in place of replies that the store
	// can never release. The connection closes after it. It may follow Closed.
	AppendFailure(dst []byte, err error) []byte
	// Closed comes once, when no more requests will run.
	Closed()
}

// A Previewer is a Handler that can say which key its next Serve will use.
type Previewer interface {
	// Preview is shown input that has just arrived, and adds a key if that is one
	// whole request. It changes neither in nor the handler's state.
	Preview(in []byte, ahead *engine.Lookahead)
}

// Store is what the loops need of an *engine.Store: its reply gate and its
// memory account.
type Store interface {
	Flush()
	Released() (engine.Seq, error)
	OnRelease(seq engine.Seq, wake func())
	SpareMemory() int64
	ExpectMemory(bytes int64)
	ReserveMemory(bytes int64) bool
	ReleaseMemory(bytes int64)
}
