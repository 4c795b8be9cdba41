package loop

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// unchargedBytes of buffers come free with a connection.
	unchargedBytes = 2 << 10
	// overdraftBytes is shared by all connections once the store is at its memory
	// limit. Without it a full store would drop the clients that come to empty it.
	overdraftBytes = 16 << 20
	// sparedBytes of the clients' memory are never taken for buffers, so that scripts,
	// transactions, watches and HTTP go on beside clients that hoard.
	sparedBytes = 4 << 20

	// Buffers of up to modestBytes always get room, at the cost of older ones.
	// Larger ones get it only from connections that have been stuck for stalledAfter.
	modestBytes  = 1 << 20
	stalledAfter = 5 * time.Second
	// shedBytes is freed at a time, so that the search for it is rare.
	shedBytes = 2 << 20
)

// account is what one connection's buffers have been charged.
type account struct {
	reserved  int64 // With the store.
	overdrawn int64
	since     time.Duration // When it was last empty, on the loop's clock.
}

func (a *account) bytes() int64 { return a.reserved + a.overdrawn }

// charge sets the connection's account to cover buffers of the given size. If they
// do not fit it changes nothing and returns false.
func (c *Conn) charge(bytes int64) bool {
	a, s := &c.memory, c.loop.server
	change := max(bytes-unchargedBytes, 0) - a.bytes()
	if change <= 0 {
		a.refund(s, -change)
		return true
	}
	if a.bytes() == 0 {
		a.since = c.loop.now
	}
	if a.take(s, change) {
		return true
	}
	if bytes <= modestBytes {
		// This may overrun the overdraft, but only while the loop has next to
		// nothing else to shed.
		c.loop.shed(change, 0, c)
		s.overdraft.Add(change)
		a.overdrawn += change
		return true
	}
	for _, other := range s.loops {
		if other != c.loop { // Too late for this request, but not for its retry.
			other.submit(func() { other.shed(change, stalledAfter, nil) })
		}
	}
	c.loop.shed(change, stalledAfter, c)
	return a.take(s, change)
}

func (a *account) take(s *Server, bytes int64) bool {
	switch {
	case s.store.SpareMemory()-bytes >= sparedBytes && s.store.ReserveMemory(bytes):
		a.reserved += bytes
	case s.overdraft.Add(bytes) <= overdraftBytes:
		a.overdrawn += bytes
	default:
		s.overdraft.Add(-bytes)
		return false
	}
	return true
}

func (a *account) refund(s *Server, bytes int64) {
	if repaid := min(bytes, a.overdrawn); repaid > 0 {
		s.overdraft.Add(-repaid)
		a.overdrawn -= repaid
		bytes -= repaid
	}
	if bytes > 0 {
		s.store.ReleaseMemory(bytes)
		a.reserved -= bytes
	}
}

// heldFor is how long the connection has had memory without completing a request
// or taking a reply.
func (c *Conn) heldFor() time.Duration { return c.loop.now - max(c.memory.since, c.activeAt) }

// shed frees memory by closing connections that have held theirs for at least the
// given time, starting with those that have held the most for the longest.
func (l *eventLoop) shed(bytes int64, heldFor time.Duration, spared *Conn) {
	var holders []*Conn
	var held int64
	for _, c := range l.conns {
		if c != spared && !c.shedExempt && !c.serving && c.pause != parked && c.memory.bytes() > 0 && c.heldFor() >= heldFor {
			holders, held = append(holders, c), held+c.memory.bytes()
		}
	}
	if held < bytes/int64(len(l.server.loops)) && heldFor > 0 {
		return // Nobody is closed for a request that would still not fit.
	}
	// The time is capped, or a worker that has been blocked for hours would go first.
	weight := func(c *Conn) float64 { return float64(c.memory.bytes()) * float64(min(c.heldFor(), stalledAfter)+1) }
	slices.SortFunc(holders, func(a, b *Conn) int { return cmp.Compare(weight(b), weight(a)) })
	bytes = max(bytes, shedBytes)
	for _, c := range holders {
		if bytes <= 0 {
			return
		}
		bytes -= c.memory.bytes()
		c.drop(c.hoardCounter(), "others need its share of --max-memory-bytes", c.memory.bytes())
		c.close()
	}
}

// hoardCounter counts a connection that is closed for its buffers, by the larger of them.
func (c *Conn) hoardCounter() *atomic.Int64 {
	if c.output.capacity > c.input.capacity() {
		return &c.endpoint.overOutputLimit
	}
	return &c.endpoint.overInputLimit
}
