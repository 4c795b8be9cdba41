package packed

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// Up to these sizes a table is one chunk, in the order of insertion.
const (
	MaxFlatEntries = 512
	maxFlatBytes   = 32 << 10
)

// One seed serves all tables, so that a scan survives its table's eviction.
var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) }

// Tag is what Rope.Tagged can find an entry by. Its top bit is set, which few
// of the other bytes among a chunk's slots have.
func Tag(key []byte) uint16 { return tagOf(hashOf(key)) }

func tagOf(hash uint64) uint16 { return uint16(hash) | 1<<15 }

// Table maps byte strings to byte strings. The zero Table is empty.
type Table struct {
	only  Chunk
	large *directory // nil while the table is only one chunk
	count int
	meter Meter
}

// Pair splits an entry of a table's chunk.
func Pair(entry []byte) (key, value []byte) {
	size, n := uint64(entry[0]), 1
	if size >= 0x80 {
		size, n = binary.Uvarint(entry)
	}
	end := n + int(size)
	return entry[n:end:end], entry[end:]
}

// Place is where a key is, or would go. It is valid until the table changes.
type Place struct {
	chunk *Chunk
	hash  uint64
	index int
	Found bool
}

// Value is the value at a place that was Found.
func (p Place) Value() []byte {
	_, value := Pair(p.chunk.At(p.index))
	return value
}

// Tag is the Tag of the key.
func (p Place) Tag() uint16 { return tagOf(p.hash) }

// Sorted moves a vacant place in a Flat table to just after the keys for
// which before is true. These must all come first.
func (p Place) Sorted(before func(key []byte) bool) Place {
	p.index = partition(p.chunk.Len(), func(i int) bool {
		key, _ := Pair(p.chunk.At(i))
		return before(key)
	})
	return p
}

// Len is the number of keys.
func (t *Table) Len() int { return t.count }

// Flat reports whether the table is a single chunk, which keeps its keys in order.
func (t *Table) Flat() bool { return t.large == nil }

// HeapBytes is the memory that the table points to.
func (t *Table) HeapBytes() int {
	if t.large == nil {
		return t.meter.HeapBytes
	}
	return t.meter.HeapBytes + t.large.ownBytes()
}

// EntryBytes is the size of all keys, their lengths and their values.
func (t *Table) EntryBytes() int { return t.meter.EntryBytes }

// Expect readies a new table for about so many bytes of keys and values.
func (t *Table) Expect(bytes int) {
	if t.only.buf == nil && t.large == nil {
		t.only.makeRoom(&t.meter, 0, min(bytes, maxLeafBytes))
	}
}

// Find looks a key up.
func (t *Table) Find(key []byte) Place {
	hash, c := hashOf(key), &t.only
	if t.large != nil {
		c = &t.large.bucketFor(prefixOf(hash)).Chunk
	}
	tag := tagOf(hash)
	for i := c.findTag(tag, c.Len()); i >= 0; i = c.findTag(tag, i) {
		if found, _ := Pair(c.At(i)); string(found) == string(key) {
			return Place{c, hash, i, true}
		}
	}
	return Place{c, hash, c.Len(), false}
}

// Get returns a key's value.
func (t *Table) Get(key []byte) (value []byte, ok bool) {
	if p := t.Find(key); p.Found {
		return p.Value(), true
	}
	return nil, false
}

// Put stores a key and value at the place that Find gave for the key.
func (t *Table) Put(p Place, key, value []byte) {
	size := (bits.Len(uint(len(key))|1)+6)/7 + len(key) + len(value)
	var entry []byte
	if p.Found {
		entry = p.chunk.replace(&t.meter, p.index, size)
	} else {
		entry = p.chunk.insert(&t.meter, p.index, size, tagOf(p.hash))
		t.count++
	}
	n := binary.PutUvarint(entry, uint64(len(key)))
	n += copy(entry[n:], key)
	copy(entry[n:], value)
	if p.Found {
		p.chunk.trim(&t.meter)
	}

	if t.large == nil {
		if t.count <= MaxFlatEntries && t.only.usedBytes() <= maxFlatBytes {
			return
		}
		t.large, t.only = newDirectory(t.only), Chunk{}
	}
	t.large.splitIfFull(&t.meter, prefixOf(p.hash))
}

// Remove drops the key at a place that was Found.
func (t *Table) Remove(p Place) {
	if t.large == nil {
		p.chunk.remove(&t.meter, p.index, p.index+1)
	} else {
		p.chunk.removeUnordered(&t.meter, p.index)
	}
	t.count--
	if t.count > 0 {
		p.chunk.trim(&t.meter)
	}
	if t.large != nil && p.chunk.Len() <= maxBucketEntries/4 {
		t.large.mergeIfSparse(&t.meter, prefixOf(p.hash))
		if len(t.large.buckets) == 1 {
			t.large, t.only = nil, t.large.buckets[0].Chunk
		}
	}
}

// Delete drops a key and reports whether it was there.
func (t *Table) Delete(key []byte) bool {
	p := t.Find(key)
	if p.Found {
		t.Remove(p)
	}
	return p.Found
}

// Chunks visits the table's chunks, whose entries are Pairs.
func (t *Table) Chunks(yield func(*Chunk) bool) {
	if t.large == nil {
		yield(&t.only)
		return
	}
	for i := range t.large.buckets {
		if !yield(&t.large.buckets[i].Chunk) {
			return
		}
	}
}

// All visits every key and value.
func (t *Table) All(yield func(key, value []byte) bool) {
	for c := range t.Chunks {
		for i := range c.Len() {
			if !yield(Pair(c.At(i))) {
				return
			}
		}
	}
}

// Pick chooses an entry, each as likely as any other. The table must not be empty.
func (t *Table) Pick() (c *Chunk, index int) {
	if t.large == nil {
		return &t.only, rand.IntN(t.count)
	}
	for {
		n := rand.IntN(len(t.large.buckets) * maxBucketEntries)
		if c, index = &t.large.buckets[n/maxBucketEntries].Chunk, n%maxBucketEntries; index < c.Len() {
			return c, index
		}
	}
}

// A cursor is a hash prefix below a mark of the seed that it belongs to. One
// from before a restart therefore starts over, and misses nothing. Cursors stay
// below 2^53, where every client can hold them as numbers.
var cursorMark = hashOf(nil) >> 44

// Scan visits whole chunks, from the cursor on, until it has seen count keys.
// It returns the cursor to go on from, or 0 at the end. A key that stays in the
// table from cursor 0 to cursor 0 is visited at least once.
func (t *Table) Scan(cursor uint64, count int, visit func(key, value []byte)) uint64 {
	if t.large == nil {
		t.only.visitPairs(visit)
		return 0
	}
	prefix := uint32(cursor)
	if cursor>>32 != cursorMark {
		prefix = 0
	}
	for {
		b := t.large.bucketFor(prefix)
		b.visitPairs(visit)
		if prefix = b.prefix + b.span(); prefix == 0 {
			return 0
		}
		if count -= b.Len(); count <= 0 {
			return cursorMark<<32 | uint64(prefix)
		}
	}
}

func (c *Chunk) visitPairs(visit func(key, value []byte)) {
	for i := range c.Len() {
		visit(Pair(c.At(i)))
	}
}
