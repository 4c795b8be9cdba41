// Package index keeps every key of the store in memory, outside the Go heap.
//
// A Table is one namespace's part of one shard. Its entries sit in slab pages
// and never move, so a Ref stays valid for the key's life and a position among
// the pages makes a stateless scan cursor. A hash directory of small pages finds
// them by key and grows by splitting one page at a time.
//
// Callers serialise all use of a table, except for the Prefetch methods. The
// package uses unsafe to lay structures over arena pages, and only for that.
package index

import (
	"unsafe"

	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/segment"
)

const (
	pageBytes = 4096
	// refUnit is the alignment of entries, which makes 32 bits reach MaxBytes.
	refUnit = 4
	// MaxBytes is the most that all tables together can take.
	MaxBytes = refUnit << 32
	// MaxDeadlineMs, in the year 6429, is the latest deadline an entry can hold.
	MaxDeadlineMs = 1<<47 - 1
	// MaxRecordBytes is the largest record whose place an entry can hold.
	MaxRecordBytes = 1<<16 - 1

	entryBytes = unsafe.Sizeof(Entry{})
	// longKey is the stored length of keys that are kept on the Go heap instead.
	longKey = 255
	usedBit = 0x8000
)

// Heap is the memory that all tables share.
type Heap struct {
	*offheap.Arena
	hash func([]byte) uint64
}

// NewHeap makes a heap for tables whose keys are hashed with hash. The tables
// leave its lowest eight bits for choosing a shard.
func NewHeap(hash func([]byte) uint64) (*Heap, error) {
	arena, err := offheap.NewArena(MaxBytes, pageBytes)
	return &Heap{arena, hash}, err
}

// Ref names an entry in 32 bits. 0 is none.
type Ref uint32

// Entry resolves a Ref.
func (h *Heap) Entry(ref Ref) *Entry { return (*Entry)(h.At(uintptr(ref) * refUnit)) }

// Ref names e.
func (h *Heap) Ref(e *Entry) Ref { return Ref(h.OffsetOf(unsafe.Pointer(e)) / refUnit) }

// Entry is the 28 bytes that precede each key.
type Entry struct {
	// From the lowest bit: key length (8), type (3), revision (53). All zero
	// in a free slot.
	low, high uint32
	// Cached belongs to the cache.
	Cached uint32
	// Where the value's one record is. If bytes is 0 the value needs more than
	// that to describe it, and offset holds the caller's handle to the rest.
	segment segment.ID
	offset  uint32
	bytes   uint16
	// Deadline (47 bits), then the used bit.
	deadlineHigh uint16
	deadlineLow  uint32
}

func (e *Entry) occupied() bool { return e.low|e.high != 0 }

func (e *Entry) keyLength() int { return int(uint8(e.low)) }

func (e *Entry) afterHeader() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(e), entryBytes) }

// Type is the value's type, below 8.
func (e *Entry) Type() uint8 { return uint8(e.low >> 8 & 7) }

// Revision is the Seq of the last change to the value.
func (e *Entry) Revision() segment.Seq {
	return segment.Seq(e.high)<<21 | segment.Seq(e.low>>11)
}

// SetVersion sets the type and the revision, which must not be 0.
func (e *Entry) SetVersion(typ uint8, revision segment.Seq) {
	e.low = e.low&0xff | uint32(typ)<<8 | uint32(revision)<<11
	e.high = uint32(revision >> 21)
}

// DeadlineMs is when the key goes, or 0.
func (e *Entry) DeadlineMs() int64 {
	return int64(e.deadlineHigh&^usedBit)<<32 | int64(e.deadlineLow)
}

// Place is where the value's record is. It is meaningless if Extension is set,
// and zero for a new entry.
func (e *Entry) Place() segment.Place {
	return segment.Place{Segment: e.segment, Offset: e.offset, Bytes: uint32(e.bytes)}
}

// SetPlace records a place of at most MaxRecordBytes, and clears Extension.
func (e *Entry) SetPlace(p segment.Place) {
	e.segment, e.offset, e.bytes = p.Segment, p.Offset, uint16(p.Bytes)
}

// Extension is the handle given to SetExtension, or 0.
func (e *Entry) Extension() uint32 {
	if e.bytes != 0 {
		return 0
	}
	return e.offset
}

// SetExtension stores a handle in the stead of a place.
func (e *Entry) SetExtension(handle uint32) { e.SetPlace(segment.Place{Offset: handle}) }

// Used reports whether MarkUsed was called since ClearUsed.
func (e *Entry) Used() bool { return e.deadlineHigh&usedBit != 0 }

// MarkUsed notes a use, without dirtying the cache line a second time.
func (e *Entry) MarkUsed() {
	if !e.Used() {
		e.deadlineHigh |= usedBit
	}
}

// ClearUsed forgets past uses.
func (e *Entry) ClearUsed() { e.deadlineHigh &^= usedBit }
