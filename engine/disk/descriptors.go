package disk

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	minOpenFiles = 8
	// writerReserve is the part of the bound that reads leave alone, so that a
	// log write never waits for slow reads to give up a descriptor.
	writerReserve = 4

	// A slot's state is its pin count, plus this while fd is open.
	stateOpen = 1 << 62
)

// slot is a file's place in the descriptor cache.
type slot struct {
	state atomic.Int64
	fd    int         // valid while pinned
	used  atomic.Bool // since the clock hand last passed
	// A descriptor with unsynced writes is synced before it is evicted, for
	// the kernel may forget a write-back error once nobody has the file open.
	dirty atomic.Bool
}

// descriptors is a bounded cache of open files, with clock eviction. Using a
// descriptor that is already open takes no lock.
type descriptors struct {
	limit   int
	waiters atomic.Int32

	mu      sync.Mutex
	changed sync.Cond
	taken   int // open, or being opened or closed
	open    []*node
	hand    int
}

func newDescriptors(limit int) *descriptors {
	c := &descriptors{limit: max(limit, minOpenFiles)}
	c.changed.L = &c.mu
	return c
}

// pin keeps n's descriptor open until unpin. It fails if there is none.
func (c *descriptors) pin(n *node) bool {
	if n.state.Add(1)&stateOpen == 0 {
		c.unpin(n)
		return false
	}
	if !n.used.Load() {
		n.used.Store(true)
	}
	return true
}

func (c *descriptors) unpin(n *node) {
	if n.state.Add(-1)&^stateOpen == 0 && c.waiters.Load() > 0 {
		c.mu.Lock()
		c.changed.Broadcast()
		c.mu.Unlock()
	}
}

// purpose says how hard reserve tries.
type purpose uint8

const (
	forWrite purpose = iota
	forRead
	// forFurtherRead never waits: two batches that each held some descriptors
	// and waited for more would wait for ever.
	forFurtherRead
)

// reserve makes room for one descriptor. install or release must follow.
func (c *descriptors) reserve(why purpose) bool {
	limit := c.limit
	if why != forWrite {
		limit -= writerReserve
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.Add(1)
	defer c.waiters.Add(-1)
	for c.taken >= limit {
		switch victim := c.victimLocked(); {
		case victim != nil:
			c.mu.Unlock()
			victim.evict()
			c.mu.Lock()
		case why == forFurtherRead:
			return false
		default:
			c.changed.Wait()
		}
	}
	c.taken++
	return true
}

// victimLocked takes an unpinned descriptor out of the cache: one not lately
// used if it can, and a dirty one only if it must.
func (c *descriptors) victimLocked() *node {
	for step := range 3 * len(c.open) {
		c.hand = (c.hand + 1) % len(c.open)
		n := c.open[c.hand]
		if step < 2*len(c.open) && (n.used.Swap(false) || n.dirty.Load()) {
			continue
		}
		// Whoever reopens the file waits for evict, and so sees its outcome.
		if !n.opening.TryLock() {
			continue
		}
		if n.state.CompareAndSwap(stateOpen, 0) {
			c.open = slices.Delete(c.open, c.hand, c.hand+1)
			return n
		}
		n.opening.Unlock()
	}
	return nil
}

// evict closes the descriptor of a node that victimLocked returned.
func (n *node) evict() {
	if n.dirty.Swap(false) {
		if err := uninterrupted(func() error { return unix.Fdatasync(n.fd) }); err != nil {
			n.lostWrites.Store(&err)
		}
	}
	_ = unix.Close(n.fd) // Nothing unsynced is left for it to report.
	n.opening.Unlock()
	n.dir.descriptors.release()
}

// install enters a new descriptor, pinned, in the room that reserve made.
func (c *descriptors) install(n *node, fd int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n.fd = fd
	n.used.Store(true)
	n.state.Add(stateOpen + 1)
	c.open = append(c.open, n)
}

func (c *descriptors) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken--
	c.changed.Broadcast()
}

// drop closes n's descriptor for good, once the calls that use it have ended.
func (c *descriptors) drop(n *node) {
	c.mu.Lock()
	at := slices.Index(c.open, n)
	if at < 0 {
		c.mu.Unlock()
		return
	}
	c.open = slices.Delete(c.open, at, at+1)
	c.waiters.Add(1)
	for n.state.Add(-stateOpen); n.state.Load() != 0; {
		c.changed.Wait()
	}
	c.waiters.Add(-1)
	c.mu.Unlock()
	_ = unix.Close(n.fd) // Callers that care about their writes have synced.
	c.release()
}

func (c *descriptors) dropAll() {
	c.mu.Lock()
	open := slices.Clone(c.open)
	c.mu.Unlock()
	for _, n := range open {
		c.drop(n)
	}
}
