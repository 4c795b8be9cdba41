package packed

import (
	"slices"

	"kvsidecar/engine/internal/offheap"
)

const (
	maxBucketEntries = 64
	maxBucketBytes   = 16 << 10
)

// directory is a large table, kept by extendible hashing: each bucket holds the
// keys whose hashes start with some bits. It splits when full and rejoins its
// other half when both are sparse, so no change touches more than a few buckets.
type directory struct {
	buckets []bucket
	routes  []uint32 // the bucket for each value of a hash's first depth bits
	depth   uint8
	deepest int // the buckets that need all those bits
}

type bucket struct {
	Chunk
	prefix uint32 // the lowest of its hash prefixes
	depth  uint8
}

func prefixOf(hash uint64) uint32 { return uint32(hash >> 32) }

// span is the number of prefixes that the bucket covers.
func (b *bucket) span() uint32 { return 1 << (32 - b.depth) }

func newDirectory(only Chunk) *directory {
	return &directory{buckets: []bucket{{Chunk: only}}, routes: []uint32{0}, deepest: 1}
}

func (d *directory) ownBytes() int {
	return offheap.SizeOf[directory]() + cap(d.buckets)*offheap.SizeOf[bucket]() + cap(d.routes)*4
}

func (d *directory) routeFor(prefix uint32) uint32 { return prefix >> (32 - d.depth) }

func (d *directory) indexFor(prefix uint32) uint32 { return d.routes[d.routeFor(prefix)] }

func (d *directory) bucketFor(prefix uint32) *bucket { return &d.buckets[d.indexFor(prefix)] }

// route sends all of a bucket's prefixes to it.
func (d *directory) route(index uint32) {
	b := &d.buckets[index]
	routes := d.routes[d.routeFor(b.prefix):][:1<<(d.depth-b.depth)]
	for i := range routes {
		routes[i] = index
	}
}

func (d *directory) splitIfFull(m *Meter, prefix uint32) {
	b := d.bucketFor(prefix)
	if b.Len() <= maxBucketEntries && b.usedBytes() <= maxBucketBytes {
		return
	}
	if b.depth == d.depth {
		d.deepen()
	}
	low := bucket{prefix: b.prefix, depth: b.depth + 1}
	high := bucket{prefix: low.prefix + low.span(), depth: low.depth}
	low.makeRoom(m, 0, b.usedBytes()/2)
	high.makeRoom(m, 0, b.usedBytes()/2)
	for i := range b.Len() {
		half := &low
		if key, _ := Pair(b.At(i)); prefixOf(hashOf(key)) >= high.prefix {
			half = &high
		}
		half.adopt(m, &b.Chunk, i, i+1)
	}
	b.release(m)
	low.trim(m)
	high.trim(m)
	*b = low
	d.buckets = append(d.buckets, high)
	d.route(uint32(len(d.buckets) - 1))
	if low.depth == d.depth {
		d.deepest += 2
	}
	d.splitIfFull(m, low.prefix)
	d.splitIfFull(m, high.prefix)
}

func (d *directory) mergeIfSparse(m *Meter, prefix uint32) {
	for len(d.buckets) > 1 {
		kept := d.indexFor(prefix)
		b := &d.buckets[kept]
		dropped := d.indexFor(b.prefix ^ b.span())
		other := &d.buckets[dropped]
		if other.depth != b.depth || b.Len()+other.Len() > maxBucketEntries/2 || b.usedBytes()+other.usedBytes() > maxBucketBytes/2 {
			return
		}
		if b.depth == d.depth {
			d.deepest -= 2
		}
		b.absorb(m, &other.Chunk)
		b.prefix = min(b.prefix, other.prefix)
		b.depth--
		d.route(kept)
		d.drop(dropped)
		if d.deepest == 0 {
			d.flatten()
		}
	}
}

// drop fills the place of a bucket that nothing is routed to with the last one.
func (d *directory) drop(index uint32) {
	last := len(d.buckets) - 1
	if int(index) != last {
		d.buckets[index] = d.buckets[last]
		d.route(index)
	}
	d.buckets[last] = bucket{}
	d.buckets = shrunk(d.buckets[:last])
}

func (d *directory) deepen() {
	routes := make([]uint32, 2*len(d.routes))
	for i := range routes {
		routes[i] = d.routes[i/2]
	}
	d.routes, d.deepest = routes, 0
	d.depth++
}

func (d *directory) flatten() {
	routes := make([]uint32, len(d.routes)/2)
	for i := range routes {
		routes[i] = d.routes[2*i]
	}
	d.routes = routes
	d.depth--
	for i := range d.buckets {
		if d.buckets[i].depth == d.depth {
			d.deepest++
		}
	}
}

// shrunk returns s, in a smaller array if it has left most of its own unused.
func shrunk[T any](s []T) []T {
	if len(s) < cap(s)/4 {
		return slices.Clone(s)
	}
	return s
}
