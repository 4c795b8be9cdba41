// Package cache keeps recently used values in memory, evicting by S3-FIFO.
//
// Each queue is a log of items in arena pages: an item is added at the tail,
// and at the head it is dropped or copied to a tail again. There are no size
// classes, so a shift in value sizes strands nothing. Small strings are stored in
// the items. Anything else is an object on the Go heap, with an item that stands
// in line for it. The index holds every key anyway, so the ghost queue is only a
// time stamp in the evicted key's entry.
//
// A Cache serves one shard, whose lock its callers hold. Nothing is evicted or
// moved except in Trim. The package uses unsafe to lay items over arena pages.
package cache

import (
	"math"
	"sync/atomic"
	"unsafe"

	"kvsidecar/engine/internal/handles"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/offheap"
)

const (
	pageBytes = 64 << 10
	// itemUnit is the alignment of items, which makes 32 bits reach arenaBytes.
	itemUnit   = 8
	arenaBytes = itemUnit << 32
	// MaxBytes is the largest capacity, leaving room for one transaction's excess.
	MaxBytes = arenaBytes - 4<<30
	// MaxInlineBytes is the longest string stored in an item. It bounds the
	// space lost at the end of a page.
	MaxInlineBytes = pageBytes/4 - itemHeaderBytes

	itemHeaderBytes = 8
	// An entry's Cached is an item's offset in units. Offsets within page 0
	// name no item: 0 is nothing, and the others are ghost stamps.
	firstHandle = pageBytes / itemUnit

	// maxUses is how many turns of the main queue a value outlasts unused.
	maxUses = 2

	usesMask   = 0x03
	flagObject = 0x04
	flagMain   = 0x08
	flagFresh  = 0x10
)

// Pool is the memory and the budget that all shards' caches share.
type Pool struct {
	*offheap.Arena
	entries *index.Heap
	shards  int64

	capacity     atomic.Int64
	share        atomic.Int64 // What one cache's queues may hold.
	objectBytes  atomic.Int64 // Lags each cache by less than publishBytes.
	outsizeBytes atomic.Int64
}

// NewPool makes the pool for that many caches. Its capacity starts at 0.
func NewPool(entries *index.Heap, shards int) (*Pool, error) {
	arena, err := offheap.NewArena(arenaBytes, pageBytes)
	return &Pool{Arena: arena, entries: entries, shards: int64(shards)}, err
}

// SetCapacity takes effect in each cache's next Trim.
func (p *Pool) SetCapacity(bytes int64) {
	p.capacity.Store(min(bytes, MaxBytes))
	p.divide()
}

func (p *Pool) divide() {
	queued := p.capacity.Load() - min(p.outsizeBytes.Load(), p.outsizeAllowance())
	// The partly used pages at the ends of the queues add up over many shards.
	queued -= min(queued/4, (p.shards-1)*3*pageBytes)
	p.share.Store(queued / p.shards)
}

// HeapBytes is about what the caches hold on the Go heap, and how much of that
// is in objects too large to stand in line.
func (p *Pool) HeapBytes() (all, outsize int64) {
	outsize = p.outsizeBytes.Load()
	return p.objectBytes.Load() + outsize, outsize
}

// Prefetch warms the CPU's cache for reading e's value, a while after Touch. Neither
// needs a lock.
func (p *Pool) Prefetch(e *index.Entry) {
	const mostBytes = 1024 // The CPU notices a longer run by itself.
	if handle := e.Cached; handle >= firstHandle {
		it := p.item(handle)
		offheap.Prefetch(unsafe.Pointer(it), itemHeaderBytes+uintptr(min(it.length, mostBytes)))
	}
}

// Touch prefetches only the start of e's value, and with it the address
// translation, which is the part of a miss that stalls a later Prefetch.
func (p *Pool) Touch(e *index.Entry) {
	if handle := e.Cached; handle >= firstHandle {
		offheap.Prefetch(unsafe.Pointer(p.item(handle)), itemHeaderBytes+unsafe.Sizeof(handle))
	}
}

// item precedes a string's bytes, or the handle of an object.
type item struct {
	owner  index.Ref // 0 once the item is dead.
	length uint16
	slack  uint8 // Unused bytes after the value.
	flags  uint8
}

func (p *Pool) item(handle uint32) *item { return (*item)(p.At(uintptr(handle) * itemUnit)) }

func (it *item) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(it), itemHeaderBytes)), it.length)
}

func (it *item) object() *uint32 { return (*uint32)(unsafe.Add(unsafe.Pointer(it), itemHeaderBytes)) }

func (it *item) span() int { return itemHeaderBytes + int(it.length) + int(it.slack) }

func (it *item) use() {
	if it.flags&flagFresh != 0 {
		it.flags &^= flagFresh
	} else if it.flags&usesMask < maxUses {
		it.flags++
	}
}

// Cache holds one shard's values. V is what an object is to the caller.
type Cache[V any] struct {
	pool        *Pool
	small, main queue
	entries     int
	// grown is set when Trim may have something to do.
	grown bool

	objects     handles.Table[object[V]]
	unpublished int64
	outsize     []uint32 // Handles of objects.

	// smallExtra is how much more than its least the small queue may hold.
	smallExtra int64
}

// Init readies an empty cache.
func (c *Cache[V]) Init(pool *Pool) { c.pool = pool }

// Len counts the cached values.
func (c *Cache[V]) Len() int { return c.entries }

// Bytes is the memory that the cache holds, dead space included.
func (c *Cache[V]) Bytes() int64 {
	total := c.small.bytes + c.main.bytes
	for _, handle := range c.outsize {
		total += c.objects.At(handle).bytes
	}
	return total
}

// Holds reports whether e's value is cached.
func Holds(e *index.Entry) bool { return e.Cached >= firstHandle }

// Get returns a cached value: an object, or else bytes, which may be changed in
// place. It counts as a use at nowMs.
func (c *Cache[V]) Get(e *index.Entry, nowMs int64) ([]byte, *V) {
	it := c.pool.item(e.Cached)
	it.use()
	if it.flags&flagObject == 0 {
		return it.bytes(), nil
	}
	o := c.objects.At(*it.object())
	o.usedAtMs = nowMs
	return nil, &o.value
}

// MarkFresh says that e's value was cached for the sake of the next Get, which
// then does not count: a value that is read once must not pass for a popular one.
func (c *Cache[V]) MarkFresh(e *index.Entry) { c.pool.item(e.Cached).flags |= flagFresh }

// Peek is Get that does not count as a use.
func (c *Cache[V]) Peek(e *index.Entry) ([]byte, *V) {
	it := c.pool.item(e.Cached)
	if it.flags&flagObject == 0 {
		return it.bytes(), nil
	}
	return nil, &c.objects.At(*it.object()).value
}

// PrefetchObject starts loading e's object, and returns it. It is nil unless one is cached.
func (c *Cache[V]) PrefetchObject(e *index.Entry) *V {
	if !Holds(e) || c.pool.item(e.Cached).flags&flagObject == 0 {
		return nil
	}
	o := c.objects.At(*c.pool.item(e.Cached).object())
	offheap.Prefetch(unsafe.Pointer(o), unsafe.Sizeof(*o))
	return (*V)(unsafe.Pointer(o)) // Its first field: naming that would wait for a nil check.
}

// Put makes a copy of value, at most MaxInlineBytes long, e's cached value.
func (c *Cache[V]) Put(e *index.Entry, value []byte) {
	if Holds(e) {
		it := c.pool.item(e.Cached)
		if slack := int(it.length) + int(it.slack) - len(value); it.flags&flagObject == 0 && slack >= 0 && slack <= min(255, 8+len(value)/4) {
			it.length, it.slack = uint16(len(value)), uint8(slack)
			copy(it.bytes(), value)
			it.use()
			return
		}
	}
	copy(c.admit(e, len(value)).bytes(), value)
}

// Grow lengthens e's cached bytes, to at most MaxInlineBytes, and returns them.
// The new ones are stale. If they must move, they get room to grow some more.
func (c *Cache[V]) Grow(e *index.Entry, length int) []byte {
	it := c.pool.item(e.Cached)
	if length > int(it.length)+int(it.slack) {
		was := it.bytes()
		it = c.admit(e, min(length+min(length/4, math.MaxUint8-itemUnit), MaxInlineBytes))
		copy(it.bytes(), was)
	}
	it.length, it.slack = uint16(length), uint8(int(it.length)+int(it.slack)-length)
	return it.bytes()
}

// admit gives e a new item. One that replaces another keeps its standing.
func (c *Cache[V]) admit(e *index.Entry, length int) *item {
	var flags uint8
	share := c.pool.share.Load()
	switch {
	case Holds(e):
		was := c.pool.item(e.Cached)
		was.use()
		flags = was.flags &^ flagObject
		c.Drop(e)
	case e.Cached != 0 && c.recall(e.Cached, share):
		flags = flagMain
	case c.small.bytes > share/smallShare && c.small.bytes+c.main.bytes < share-share/smallShare:
		// While there is room, probation would only mean a copy later.
		flags = flagMain
	}
	c.entries++
	c.grown = true
	return c.push(e, length, flags)
}

func (c *Cache[V]) push(e *index.Entry, length int, flags uint8) *item {
	slack := -length & (itemUnit - 1)
	e.Cached = c.queueOf(flags).push(c.pool, itemHeaderBytes+length+slack)
	it := c.pool.item(e.Cached)
	*it = item{c.pool.entries.Ref(e), uint16(length), uint8(slack), flags}
	return it
}

func (c *Cache[V]) queueOf(flags uint8) *queue {
	if flags&flagMain != 0 {
		return &c.main
	}
	return &c.small
}

// Drop forgets e's value, if it is cached. Its bytes stay readable until Trim.
func (c *Cache[V]) Drop(e *index.Entry) {
	if !Holds(e) {
		return
	}
	it := c.pool.item(e.Cached)
	if it.flags&flagObject != 0 {
		c.resize(it, 0)
		c.objects.Remove(*it.object())
	}
	c.queueOf(it.flags).deadBytes += int64(it.span())
	it.owner, e.Cached = 0, 0
	c.entries--
	c.grown = true
}
