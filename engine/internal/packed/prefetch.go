package packed

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
)

// A search reads a few scattered cache lines, each chosen by the one before.
// The methods that take a probe ask for one such line and return, so that a
// batch of searches waits for memory once for each step, not once for each line.

const (
	// maxPrefetchBytes is as much as is worth loading for the sake of a part.
	maxPrefetchBytes = 4 << 10
	// A whole batch of small containers has to fit the processor's first cache.
	maxBatchPrefetchBytes = 1 << 10
	// endBytes covers a typical entry at an end of a chunk, and the next to come.
	endBytes = 32
)

func prefetch[T any](s []T) {
	if len(s) > 0 {
		offheap.PrefetchFrom(&s[0], min(len(s)*offheap.SizeOf[T](), maxPrefetchBytes))
	}
}

func (c *Chunk) prefetchSlots() { prefetch(c.buf[c.slotsStart():]) }

// prefetch loads the slots, and the first limit bytes of the entries.
func (c *Chunk) prefetch(limit int) {
	c.prefetchSlots()
	prefetch(c.buf[c.start:min(int(c.end), int(c.start)+limit)])
}

func (c *Chunk) prefetchAround(offset int) {
	prefetch(c.buf[max(offset-endBytes, 0):min(offset+endBytes, len(c.buf))])
}

// Prefetch is collection.Value's.
func (t *Table) Prefetch(p *collection.Probe) (more bool) {
	if p.Part != collection.Named {
		t.only.prefetch(maxBatchPrefetchBytes)
		return false
	}
	if p.Step == 0 {
		p.Hash = hashOf(p.Member)
	}
	c, step := &t.only, p.Step
	if d := t.large; d != nil {
		route := d.routes[d.routeFor(prefixOf(p.Hash)):]
		switch step -= 2; step {
		case -2:
			prefetch(route[:1])
			return true
		case -1:
			prefetch(d.buckets[route[0]:][:1])
			return true
		}
		c = &d.buckets[route[0]].Chunk
	}
	if step == 0 {
		c.prefetchSlots()
		return true
	}
	i := c.findTag(tagOf(p.Hash), c.Len())
	if i >= 0 {
		p.Entry = c.At(i)
		prefetch(p.Entry)
	}
	if p.Writes && (i < 0 || t.large != nil) {
		c.prefetchAround(int(c.end))
	}
	return false
}

// Prefetch is collection.Value's.
func (r *Rope) Prefetch(p *collection.Probe) (more bool) {
	if p.Repeat > 0 {
		return false
	}
	if p.Part != collection.Head && p.Part != collection.Tail {
		r.root.leaf.prefetch(maxBatchPrefetchBytes)
		return false
	}
	n := &r.root
	for step := p.Step; n.kids != nil; step-- {
		end := n.kids[:1]
		if p.Part == collection.Tail {
			end = n.kids[len(n.kids)-1:]
		}
		if step == 0 {
			prefetch(end)
			return true
		}
		n = &end[0]
	}
	if c := &n.leaf; p.Part == collection.Head {
		c.prefetchSlots()
		c.prefetchAround(int(c.start))
	} else {
		c.prefetchAround(c.slotsStart())
		c.prefetchAround(int(c.end))
	}
	return false
}

// PrefetchLeaf starts loading the leaf of a sorted rope where a prefix belongs.
func (r *Rope) PrefetchLeaf(prefix uint64) {
	n := &r.root
	for n.kids != nil {
		n = &n.kids[countBelow(n.kids[1:], prefix)]
	}
	n.leaf.prefetch(maxPrefetchBytes)
}
