package index

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/tidwall/btree"

	"kvsidecar/engine/internal/handles"
	"kvsidecar/engine/internal/offheap"
)

const (
	bucketSlots    = 12
	bucketsPerPage = pageBytes / 64
	// maxPageKeys splits a page when it is seven eighths full.
	maxPageKeys = bucketSlots * bucketsPerPage * 7 / 8
)

// bucket is one cache line. A tag is eight bits of a key's hash, or 0 for a free
// slot; passed counts the keys that found the bucket full and went on to the
// next, so a search knows where to stop without tombstones.
type bucket struct {
	tags   [bucketSlots]uint8
	passed uint32
	refs   [bucketSlots]Ref
}

type bucketPage [bucketsPerPage]bucket

// directory maps the top bits of a hash to a page of buckets.
type directory struct {
	depth uint8
	slots []directorySlot
}

type directorySlot struct {
	page  atomic.Uint32
	keys  uint16 // Kept only in the first of the slots that share the page.
	depth uint8
}

func (d *directory) index(hash uint64) int { return int(hash >> 1 >> ((63 - d.depth) & 63)) }

// first is the first of the slots that share hash's page.
func (d *directory) first(hash uint64) int {
	i := d.index(hash)
	return i &^ (1<<(d.depth-d.slots[i].depth) - 1)
}

// Table is a set of entries. An empty one holds no pages.
type Table struct {
	heap      *Heap
	directory atomic.Pointer[directory]
	keys      int
	longKeys  handles.Table[[]byte]
	slabs
	deadlines

	order *btree.BTreeG[Ref]
	pivot []byte // What Ref 0 means to order.
}

// Init readies an empty table.
func (t *Table) Init(heap *Heap) { t.heap = heap }

// Len counts the keys.
func (t *Table) Len() int { return t.keys }

func homeOf(hash uint64) uint { return uint(hash>>8) % bucketsPerPage }

func tagOf(hash uint64) uint8 { return max(1, uint8(hash>>16)) }

func (t *Table) bucketsAt(page uint32) *bucketPage {
	return (*bucketPage)(t.heap.At(uintptr(page) * pageBytes))
}

func (t *Table) bucketsFor(d *directory, hash uint64) *bucketPage {
	return t.bucketsAt(d.slots[d.index(hash)].page.Load())
}

// matches has a bit set for each slot with the tag.
func (b *bucket) matches(tag uint8) uint {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	gather := func(word uint64) uint {
		word ^= ones * uint64(tag)
		zeroBytes := ^((word&lows + lows) | word | lows)
		return uint(zeroBytes >> 7 * 0x0102040810204080 >> 56)
	}
	return gather(binary.LittleEndian.Uint64(b.tags[:8])) | gather(binary.LittleEndian.Uint64(b.tags[4:]))<<4
}

// Key is e's key. It is valid until e is removed.
func (t *Table) Key(e *Entry) []byte {
	if e.keyLength() == longKey {
		return *t.longKeys.At(*(*uint32)(e.afterHeader()))
	}
	return unsafe.Slice((*byte)(e.afterHeader()), e.keyLength())
}

// Find returns key's entry, or nil.
func (t *Table) Find(key []byte, hash uint64) *Entry {
	d := t.directory.Load()
	if d == nil {
		return nil
	}
	buckets, tag := t.bucketsFor(d, hash), tagOf(hash)
	for step := range uint(bucketsPerPage) {
		b := &buckets[(homeOf(hash)+step)%bucketsPerPage]
		for m := b.matches(tag); m != 0; m &= m - 1 {
			if e := t.heap.Entry(b.refs[bits.TrailingZeros(m)]); string(t.Key(e)) == string(key) {
				return e
			}
		}
		if b.passed == 0 {
			break
		}
	}
	return nil
}

// Insert adds a key that is absent. The caller sets the entry's version at once.
func (t *Table) Insert(key []byte, hash uint64) *Entry {
	d := t.directory.Load()
	if d == nil {
		d = &directory{slots: make([]directorySlot, 1)}
		d.slots[0].page.Store(t.newBucketPage())
		t.directory.Store(d)
	}
	for d.slots[d.first(hash)].keys >= maxPageKeys {
		d = t.split(d, hash)
	}
	e := t.newEntry(key)
	t.link(d, t.heap.Ref(e), hash)
	t.keys++
	if t.order != nil {
		t.order.Set(t.heap.Ref(e))
	}
	return e
}

func (t *Table) newBucketPage() uint32 {
	page := uint32(t.heap.Take())
	*t.bucketsAt(page) = bucketPage{}
	return page
}

func (t *Table) link(d *directory, ref Ref, hash uint64) {
	d.slots[d.first(hash)].keys++
	buckets := t.bucketsFor(d, hash)
	for i := homeOf(hash); ; i++ {
		b := &buckets[i%bucketsPerPage]
		if free := b.matches(0); free != 0 {
			slot := bits.TrailingZeros(free)
			b.tags[slot], b.refs[slot] = tagOf(hash), ref
			return
		}
		b.passed++
	}
}

// split divides hash's page in two, doubling the directory if need be.
func (t *Table) split(d *directory, hash uint64) *directory {
	if d.slots[d.index(hash)].depth == d.depth {
		d = d.doubled()
		t.directory.Store(d)
	}
	var all [maxPageKeys]Ref
	buckets, refs := t.bucketsFor(d, hash), all[:0]
	for i := range buckets {
		for slot, tag := range buckets[i].tags {
			if tag != 0 {
				refs = append(refs, buckets[i].refs[slot])
			}
		}
	}
	*buckets = bucketPage{}

	first, sibling := d.first(hash), t.newBucketPage()
	shared := d.slots[first : first+1<<(d.depth-d.slots[first].depth)]
	for i := range shared {
		shared[i].depth++
		shared[i].keys = 0
		if i >= len(shared)/2 {
			shared[i].page.Store(sibling)
		}
	}
	t.deal(refs, shared[0].depth, &shared[0], &shared[len(shared)/2])
	return d
}

// deal fills two empty pages, by the last of the depth bits that choose a page.
// Unlike link it counts a bucket's keys on the side: reading tags that have just
// been written stalls the processor.
func (t *Table) deal(refs []Ref, depth uint8, low, high *directorySlot) {
	const lookahead = 16
	var filled [2][bucketsPerPage]uint8
	slots := [2]*directorySlot{low, high}
	pages := [2]*bucketPage{t.bucketsAt(low.page.Load()), t.bucketsAt(high.page.Load())}
	for _, ref := range refs[:lookahead] {
		t.prefetchEntry(ref, 16)
	}
	for n, ref := range refs {
		if n+lookahead < len(refs) {
			t.prefetchEntry(refs[n+lookahead], 16)
		}
		hash := t.heap.hash(t.Key(t.heap.Entry(ref)))
		half, i := hash>>(64-depth)&1, homeOf(hash)
		for ; filled[half][i] == bucketSlots; i = (i + 1) % bucketsPerPage {
			pages[half][i].passed++
		}
		b, slot := &pages[half][i], filled[half][i]
		b.tags[slot], b.refs[slot] = tagOf(hash), ref
		filled[half][i]++
		slots[half].keys++
	}
}

func (d *directory) doubled() *directory {
	wider := &directory{depth: d.depth + 1, slots: make([]directorySlot, 2*len(d.slots))}
	for i := range wider.slots {
		from, to := &d.slots[i/2], &wider.slots[i]
		to.page.Store(from.page.Load())
		to.keys, to.depth = from.keys, from.depth
	}
	return wider
}

// Remove deletes e, whose key has the hash.
func (t *Table) Remove(e *Entry, hash uint64) {
	d, ref := t.directory.Load(), t.heap.Ref(e)
	if t.order != nil {
		t.order.Delete(ref)
	}
	t.unlink(d, ref, hash)
	t.SetDeadline(e, 0)
	t.freeEntry(e)
	// The last page stays, so that one key coming and going allocates nothing.
	if t.keys--; t.keys == 0 && d.depth > 0 {
		t.freeDirectory()
	}
}

func (t *Table) unlink(d *directory, ref Ref, hash uint64) {
	d.slots[d.first(hash)].keys--
	buckets := t.bucketsFor(d, hash)
	for i := homeOf(hash); ; i++ {
		b := &buckets[i%bucketsPerPage]
		for m := b.matches(tagOf(hash)); m != 0; m &= m - 1 {
			if slot := bits.TrailingZeros(m); b.refs[slot] == ref {
				b.tags[slot] = 0
				return
			}
		}
		b.passed--
	}
}

func (t *Table) freeDirectory() {
	d := t.directory.Swap(nil)
	for i := 0; d != nil && i < len(d.slots); i += 1 << (d.depth - d.slots[i].depth) {
		t.heap.Free(offheap.Page(d.slots[i].page.Load()))
	}
}

// PrefetchBucket is the first step of warming the CPU's cache for a Find. Like
// PrefetchEntry it needs no lock: a race only makes the hint useless.
func (t *Table) PrefetchBucket(hash uint64) {
	if d := t.directory.Load(); d != nil {
		// In a well-filled page a search often goes on to the next bucket.
		offheap.Prefetch(unsafe.Pointer(&t.bucketsFor(d, hash)[homeOf(hash)]), 2*unsafe.Sizeof(bucket{}))
	}
}

// PrefetchEntry is the second step. It returns the likely entry, or nil; what
// that holds may be garbage.
func (t *Table) PrefetchEntry(hash uint64, keyBytes int) *Entry {
	d := t.directory.Load()
	if d == nil {
		return nil
	}
	buckets := t.bucketsFor(d, hash)
	for step := range uint(2) {
		b := &buckets[(homeOf(hash)+step)%bucketsPerPage]
		if m := b.matches(tagOf(hash)); m != 0 {
			return t.prefetchEntry(b.refs[bits.TrailingZeros(m)], keyBytes)
		}
		if b.passed == 0 {
			break
		}
	}
	return nil
}

func (t *Table) prefetchEntry(ref Ref, keyBytes int) *Entry {
	e := t.heap.Entry(ref)
	offheap.Prefetch(unsafe.Pointer(e), entryBytes+uintptr(min(keyBytes, longKey)))
	return e
}
