package packed

import (
	"encoding/binary"
	"math/rand/v2"
)

// Rope is a sequence of byte strings, reached by rank in logarithmic time: a
// B+tree whose nodes count their entries and whose leaves are chunks. If the
// caller keeps it sorted it can also be searched. The zero Rope is empty.
type Rope struct {
	root  node
	meter Meter
	// spare is the buffer of the last leaf to be emptied. A queue takes it for
	// its next leaf, and so allocates nothing.
	spare []byte
}

// Len is the number of entries.
func (r *Rope) Len() int { return r.root.count }

// HeapBytes is the memory that the rope points to.
func (r *Rope) HeapBytes() int { return r.meter.HeapBytes }

// EntryBytes is the size of all entries.
func (r *Rope) EntryBytes() int { return r.meter.EntryBytes }

// Flat reports whether the rope is a single chunk.
func (r *Rope) Flat() bool { return r.root.kids == nil }

// Expect readies a new rope for about so many bytes of entries.
func (r *Rope) Expect(bytes int) {
	if r.Flat() && r.root.leaf.buf == nil {
		r.root.leaf.makeRoom(&r.meter, 0, min(bytes, maxLeafBytes))
	}
}

// At returns the entry of a rank.
func (r *Rope) At(rank int) []byte {
	c, i := r.locate(rank)
	return c.At(i)
}

func (r *Rope) locate(rank int) (c *Chunk, index int) {
	n := &r.root
	for n.kids != nil {
		var i int
		i, rank = n.kidAt(rank)
		n = &n.kids[i]
	}
	return &n.leaf, rank
}

// Pick chooses an entry, each as likely as any other. The rope must not be empty.
func (r *Rope) Pick() (c *Chunk, index int) { return r.locate(rand.IntN(r.Len())) }

// Tagged returns the last rank before limit that has the tag, or -1. The rope must be Flat.
func (r *Rope) Tagged(tag uint16, limit int) int { return r.root.leaf.findTag(tag, limit) }

// Walk visits the entries from one rank up to another, last first if reverse is set.
func (r *Rope) Walk(from, to int, reverse bool, yield func(entry []byte) bool) {
	for from < to && !reverse {
		c, i := r.locate(from)
		stop := min(c.Len(), i+to-from)
		for from += stop - i; i < stop; i++ {
			if !yield(c.At(i)) {
				return
			}
		}
	}
	for from < to {
		c, i := r.locate(to - 1)
		stop := max(-1, i-(to-from))
		for to -= i - stop; i > stop; i-- {
			if !yield(c.At(i)) {
				return
			}
		}
	}
}

// Chunks visits the rope's chunks in order.
func (r *Rope) Chunks(yield func(*Chunk) bool) { r.root.leaves(yield) }

// Search counts the entries that come before some point of a sorted rope. An
// entry's prefix, its first eight bytes as a big-endian number, decides when it
// lies outside low to high; otherwise before does.
func (r *Rope) Search(low, high uint64, before func(entry []byte) bool) (rank int) {
	n := &r.root
	for n.kids != nil {
		i := countBelow(n.kids[1:], low)
		if ties := n.kids[1+i:]; len(ties) > 0 && ties[0].prefix <= high {
			i += partition(len(ties), func(i int) bool { return ties[i].prefix <= high && before(ties[i].first()) })
		}
		rank += n.countBefore(i)
		if n = &n.kids[i]; n.kids == nil {
			n.leaf.prefetch(maxPrefetchBytes)
		}
	}
	first := n.leaf.countBelow(low)
	return rank + first + gallop(n.count-first, func(i int) bool {
		entry := n.leaf.At(first + i)
		return entryPrefix(entry) <= high && before(entry)
	})
}

// Insert gives the rank to a new entry, which is head and tail joined. In a
// sorted rope, head must cover the prefix.
func (r *Rope) Insert(rank int, tag uint16, head, tail []byte) {
	atEnd := rank == 0 || rank == r.Len()
	if r.root.full() {
		old := r.root
		r.root = node{count: old.count, prefix: old.prefix}
		r.setKids(&r.root, append(make([]node, 0, 2), old))
	}
	r.insert(&r.root, rank, atEnd, tag, head, tail)
}

// Replace changes the entry of a rank. Its tag is lost.
func (r *Rope) Replace(rank int, entry []byte) {
	if c, i := r.locate(rank); i > 0 && len(c.At(i)) == len(entry) {
		copy(c.replace(&r.meter, i, len(entry)), entry)
		return
	}
	r.Remove(rank, rank+1)
	r.Insert(rank, 0, nil, entry)
}

// Remove drops the entries from one rank up to another.
func (r *Rope) Remove(from, to int) {
	if from >= to {
		return
	}
	r.remove(&r.root, from, to, from == 0 || to == r.Len())
	for len(r.root.kids) == 1 {
		only := r.root.kids[0]
		r.setKids(&r.root, nil)
		r.root = only
	}
	if r.Flat() && r.Len() > 0 && r.Len() < maxLeafEntries/4 {
		r.root.leaf.trim(&r.meter)
		r.setSpare(nil)
	}
}

func entryPrefix(entry []byte) uint64 {
	if len(entry) < 8 {
		return 0
	}
	return binary.BigEndian.Uint64(entry)
}

// gallop is partition for when the answer is likely to be 0 or 1.
func gallop(n int, before func(i int) bool) int {
	for i := range min(n, 2) {
		if !before(i) {
			return i
		}
	}
	return partition(n, before)
}

// partition counts the leading indexes below n for which before is true.
func partition(n int, before func(i int) bool) int {
	low := 0
	for low < n {
		if middle := int(uint(low+n) >> 1); before(middle) {
			low = middle + 1
		} else {
			n = middle
		}
	}
	return low
}
