package cache

import (
	"cmp"
	"slices"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

const (
	// objectOverheadBytes is an object's slot and the caller's wrapper.
	objectOverheadBytes = 64
	// publishBytes is how far a cache's count may run ahead of the pool's.
	publishBytes = 32 << 10
	// minOutsizeBytes keeps objects that reload in no time from being outsize.
	minOutsizeBytes = 256 << 10
	// An outsize object that is worked on piecemeal would be reloaded for every
	// command if it were evicted. Each cache lets workingObjects of them exceed
	// the capacity, until they have gone unused for workingMs.
	workingObjects = 4
	workingMs      = 10_000
)

type object[V any] struct {
	value    V
	bytes    int64
	usedAtMs int64
	owner    index.Ref
	// An outsize object would flush a whole shard's queue, so it is charged to
	// the pool instead, and evicted in order of last use.
	outsize   bool
	piecemeal bool
}

// PutObject makes value, which holds that many bytes, e's cached value.
// Piecemeal says that commands use a small part of it at a time.
func (c *Cache[V]) PutObject(e *index.Entry, value V, bytes int, piecemeal bool, nowMs int64) {
	it := c.admit(e, 4)
	it.flags |= flagObject
	*it.object() = c.objects.Add(object[V]{value: value, usedAtMs: nowMs, owner: it.owner, piecemeal: piecemeal})
	c.resize(it, int64(bytes)+objectOverheadBytes)
}

// Resize notes that e's object was changed in place and now holds that many bytes.
func (c *Cache[V]) Resize(e *index.Entry, bytes int) {
	it := c.pool.item(e.Cached)
	c.objects.At(*it.object()).piecemeal = true
	c.resize(it, int64(bytes)+objectOverheadBytes)
}

func (c *Cache[V]) resize(it *item, bytes int64) {
	handle := *it.object()
	o := c.objects.At(handle)
	if bytes == o.bytes {
		return
	}
	c.grown = true
	outsize := bytes > max(minOutsizeBytes, c.pool.capacity.Load()/c.pool.shards/8)
	if outsize != o.outsize {
		c.charge(it, o, -o.bytes)
		if o.outsize = outsize; outsize {
			c.outsize = append(c.outsize, handle)
		} else {
			c.outsize = slices.DeleteFunc(c.outsize, func(h uint32) bool { return h == handle })
		}
	}
	c.charge(it, o, bytes-o.bytes)
}

func (c *Cache[V]) charge(it *item, o *object[V], delta int64) {
	o.bytes += delta
	if o.outsize {
		c.pool.outsizeBytes.Add(delta)
		c.pool.divide()
		return
	}
	c.queueOf(it.flags).bytes += delta
	if c.unpublished += delta; c.unpublished > publishBytes || c.unpublished < -publishBytes {
		c.pool.objectBytes.Add(c.unpublished)
		c.unpublished = 0
	}
}

// outsizeAllowance is how much of the capacity outsize objects may take.
func (p *Pool) outsizeAllowance() int64 { return p.capacity.Load() / 4 * 3 }

// EvictUsedBefore holds the outsize objects to their allowance, but for a few that
// have been worked on since sinceMs.
func (c *Cache[V]) EvictUsedBefore(sinceMs int64, written segment.Seq) {
	excess := func() bool { return c.pool.outsizeBytes.Load() > c.pool.outsizeAllowance() }
	if len(c.outsize) == 0 || !excess() {
		return
	}
	slices.SortStableFunc(c.outsize, func(a, b uint32) int {
		return cmp.Compare(c.objects.At(a).usedAtMs, c.objects.At(b).usedAtMs)
	})
	for i := 0; i < len(c.outsize) && excess(); {
		o := c.objects.At(c.outsize[i])
		working := o.piecemeal && o.usedAtMs >= sinceMs && len(c.outsize)-i <= workingObjects
		if e := c.pool.entries.Entry(o.owner); working || e.Revision() > written {
			i++
		} else {
			c.Drop(e)
		}
	}
}
