package packed

import (
	"math/bits"
	"slices"

	"kvsidecar/engine/internal/offheap"
)

const (
	maxLeafEntries = 128
	maxLeafBytes   = 8 << 10
	maxKids        = 48
)

// node is part of a rope: a leaf, or else a branch with kids. Only the root may be empty.
type node struct {
	count  int
	prefix uint64 // of the first entry
	kids   []node
	leaf   Chunk
}

// load is how full the node is, in percent.
func (n *node) load() int {
	if n.kids != nil {
		return len(n.kids) * 100 / maxKids
	}
	return max(n.count*100/maxLeafEntries, n.leaf.usedBytes()*100/maxLeafBytes)
}

func (n *node) full() bool {
	if n.kids != nil {
		return len(n.kids) >= maxKids
	}
	return n.count >= maxLeafEntries || n.leaf.usedBytes() >= maxLeafBytes
}

// kidAt finds the kid that holds a rank, and the rank within it, working from
// the nearer end. The rank after the last belongs to the last kid.
func (n *node) kidAt(rank int) (index, within int) {
	if rank < n.count/2 {
		for rank >= n.kids[index].count {
			rank -= n.kids[index].count
			index++
		}
		return index, rank
	}
	for index, rank = len(n.kids)-1, rank-n.count; ; index-- {
		if rank += n.kids[index].count; rank >= 0 {
			return index, rank
		}
	}
}

// countBefore counts the entries of the kids before index.
func (n *node) countBefore(index int) int {
	if index < len(n.kids)/2 {
		return countAll(n.kids[:index])
	}
	return n.count - countAll(n.kids[index:])
}

func countAll(nodes []node) (count int) {
	for i := range nodes {
		count += nodes[i].count
	}
	return count
}

// countBelow counts the leading nodes of a sorted run whose prefixes are below
// one. It takes no branch on them, as the processor could only guess.
func countBelow(nodes []node, prefix uint64) (count int) {
	for left := len(nodes); left > 0; left /= 2 {
		_, below := bits.Sub64(nodes[count+left/2].prefix, prefix, 0)
		count += (left - left/2) & -int(below)
	}
	return count
}

// countBelow does the same for the entries of a leaf.
func (c *Chunk) countBelow(prefix uint64) (count int) {
	for left := c.Len(); left > 0; left /= 2 {
		_, below := bits.Sub64(entryPrefix(c.At(count+left/2)), prefix, 0)
		count += (left - left/2) & -int(below)
	}
	return count
}

func (n *node) first() []byte {
	for n.kids != nil {
		n = &n.kids[0]
	}
	return n.leaf.At(0)
}

func (n *node) notePrefix() {
	if n.kids != nil {
		n.prefix = n.kids[0].prefix
	} else if n.count > 0 {
		n.prefix = entryPrefix(n.leaf.At(0))
	}
}

func (n *node) leaves(yield func(*Chunk) bool) bool {
	if n.kids == nil {
		return yield(&n.leaf)
	}
	for i := range n.kids {
		if !n.kids[i].leaves(yield) {
			return false
		}
	}
	return true
}

func (r *Rope) setKids(n *node, kids []node) {
	if len(kids) == 0 {
		kids = nil
	}
	r.meter.HeapBytes += (cap(kids) - cap(n.kids)) * offheap.SizeOf[node]()
	n.kids = kids
}

func (r *Rope) setSpare(buf []byte) {
	r.meter.HeapBytes += len(buf) - len(r.spare)
	r.spare = buf
}

// insert adds an entry below n, which is not full. atEnd says that the entry
// will be the first or last of the whole rope.
func (r *Rope) insert(n *node, rank int, atEnd bool, tag uint16, head, tail []byte) {
	if n.kids == nil {
		entry := n.leaf.insert(&r.meter, rank, len(head)+len(tail), tag)
		copy(entry[copy(entry, head):], tail)
	} else {
		i, within := n.kidAt(rank)
		switch kid := &n.kids[i]; {
		case !kid.full():
		case atEnd && kid.kids == nil:
			// Growth at an end leaves full leaves behind, not halves.
			if rank > 0 {
				i, within = i+1, 0
			}
			r.setKids(n, slices.Insert(n.kids, i, node{leaf: r.leafLike(&kid.leaf)}))
		default:
			r.setKids(n, slices.Insert(n.kids, i+1, r.split(kid)))
			i, within = n.kidAt(rank)
		}
		r.insert(&n.kids[i], within, atEnd, tag, head, tail)
	}
	n.count++
	if rank == 0 {
		n.prefix = entryPrefix(head)
	}
}

// leafLike returns an empty leaf that is expected to fill as its neighbour did.
func (r *Rope) leafLike(neighbour *Chunk) Chunk {
	c := Chunk{buf: r.spare}
	if r.spare = nil; c.buf == nil {
		c.reallocate(&r.meter, neighbour.usedBytes()+neighbour.usedBytes()/16)
	}
	return c
}

// split takes the second half of n away and returns it.
func (r *Rope) split(n *node) (right node) {
	if n.kids == nil {
		half := n.count / 2
		right.count = n.count - half
		right.leaf.makeRoom(&r.meter, 0, n.leaf.usedBytes()/2)
		right.leaf.adopt(&r.meter, &n.leaf, half, n.count)
		n.leaf.remove(&r.meter, half, n.count)
		n.leaf.reallocate(&r.meter, withHeadroom(n.leaf.usedBytes()))
	} else {
		half := len(n.kids) / 2
		r.setKids(&right, append(make([]node, 0, maxKids), n.kids[half:]...))
		right.count = countAll(right.kids)
		n.kids = slices.Delete(n.kids, half, len(n.kids))
	}
	n.count -= right.count
	right.notePrefix()
	return right
}

// remove drops a range of ranks below n. atEnd says that it starts or ends the
// whole rope, where what it leaves is likely to go next and not worth tidying.
func (r *Rope) remove(n *node, from, to int, atEnd bool) {
	if n.kids == nil {
		n.leaf.remove(&r.meter, from, to)
		if !atEnd {
			n.leaf.trim(&r.meter)
		}
	} else {
		first, within := n.kidAt(from)
		for i, left := first, to-from; left > 0; within = 0 {
			kid := &n.kids[i]
			taken := min(left, kid.count-within)
			left -= taken
			if r.remove(kid, within, within+taken, atEnd); kid.count > 0 {
				i++
			} else {
				r.dropKid(n, i)
			}
		}
		for i := first + 1; i >= first-1 && !atEnd; i-- {
			r.mergeIfSparse(n, i)
		}
	}
	n.count -= to - from
	if from == 0 {
		n.notePrefix()
	}
}

// dropKid removes a kid that has been emptied.
func (r *Rope) dropKid(n *node, i int) {
	kid := &n.kids[i]
	if buf := kid.leaf.buf; buf != nil {
		kid.leaf.release(&r.meter)
		r.setSpare(buf)
	}
	r.setKids(kid, nil)
	r.setKids(n, slices.Delete(n.kids, i, i+1))
}

// mergeIfSparse joins kid i and the next, if both exist and would leave room.
func (r *Rope) mergeIfSparse(n *node, i int) {
	const mergedLoad = 66
	if i < 0 || i+1 >= len(n.kids) || n.kids[i].load()+n.kids[i+1].load() > mergedLoad {
		return
	}
	left, right := &n.kids[i], &n.kids[i+1]
	if left.kids == nil {
		left.leaf.absorb(&r.meter, &right.leaf)
	} else {
		r.setKids(left, append(left.kids, right.kids...))
	}
	left.count += right.count
	r.dropKid(n, i+1)
}
