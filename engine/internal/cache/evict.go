package cache

import (
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

const (
	// smallShare gives the probationary queue a tenth of the capacity, at least.
	smallShare = 10
	// Eviction starts one part in headroomShare below the capacity. Within that
	// headroom a Trim takes at most stepsPerTrim steps, so that a queue of hot
	// items is rotated over many requests rather than during one.
	headroomShare = 64
	stepsPerTrim  = 32
)

// Grown reports whether the cache has changed in size since the last Trim.
func (c *Cache[V]) Grown() bool { return c.grown }

// Trim evicts towards the capacity and squeezes out dead space, within a bound
// on steps that is raised only as far as staying within the capacity needs. A
// value newer than written stays, as the disk could not give it back yet. Trim
// reports whether another call would get further.
func (c *Cache[V]) Trim(nowMs int64, written segment.Seq) (more bool) {
	const maxSteps = 4096
	c.EvictUsedBefore(nowMs-workingMs+1, written)
	share := c.pool.share.Load()
	for step := range maxSteps {
		used := c.small.bytes + c.main.bytes
		if step >= stepsPerTrim && used <= share {
			return true
		}
		full := used > share-share/headroomShare
		q, compact := c.choose(share, full)
		if q == nil {
			c.grown = false
			return false
		}
		if !c.step(q, compact, step >= maxSteps/2, written) {
			return false
		}
	}
	return true
}

// choose picks the queue to advance, and whether only to drop its dead items.
func (c *Cache[V]) choose(share int64, full bool) (q *queue, compact bool) {
	parts := int64(2)
	if full {
		parts = 4
	}
	switch {
	case c.small.wasteful(parts):
		return &c.small, true
	case c.main.wasteful(parts):
		return &c.main, true
	case !full || c.entries == len(c.outsize):
		return nil, false
	case c.small.bytes > share/smallShare+min(c.smallExtra, mostExtra(share)) || c.main.empty():
		return &c.small, false
	}
	return &c.main, false
}

// step deals with q's oldest item, and reports whether it could.
func (c *Cache[V]) step(q *queue, compact, ruthless bool, written segment.Seq) bool {
	it := q.oldest(c.pool)
	if it.owner != 0 {
		e := c.pool.entries.Entry(it.owner)
		switch {
		case compact:
			c.requeue(e, it, it.flags)
		case it.flags&flagObject != 0 && c.objects.At(*it.object()).outsize:
			c.requeue(e, it, it.flags|flagMain)
		case it.flags&usesMask != 0 && !ruthless && q == &c.small:
			c.requeue(e, it, it.flags&^usesMask|flagMain)
		case it.flags&usesMask != 0 && !ruthless:
			c.requeue(e, it, it.flags-1)
		case e.Revision() > written:
			return false
		default:
			c.evict(e, it, q)
		}
	}
	q.pop(c.pool)
	return true
}

func (c *Cache[V]) requeue(e *index.Entry, it *item, flags uint8) {
	from := c.queueOf(it.flags)
	if it.flags&flagObject != 0 {
		if o := c.objects.At(*it.object()); !o.outsize {
			from.bytes -= o.bytes
			c.queueOf(flags).bytes += o.bytes
		}
	}
	copy(c.push(e, int(it.length), flags).bytes(), it.bytes())
	from.deadBytes += int64(it.span())
}

func (c *Cache[V]) evict(e *index.Entry, it *item, q *queue) {
	before := q.bytes
	c.Drop(e)
	e.Cached = q.ghosts.stamp(q == &c.main, before-q.bytes+int64(it.span()), c.pool.share.Load())
}
