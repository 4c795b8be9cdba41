package index

import (
	"bytes"
	"math"
	"unsafe"

	"kvsidecar/engine/internal/offheap"
)

// slabHeader starts each page of entries, which are all of one size.
type slabHeader struct {
	number    uint32 // Its place in slabs.pages.
	roomyAt   uint32 // Its place in slabs.roomy, while it has room.
	slotBytes uint16
	used      uint16
	firstFree uint16 // The offset of a free slot, whose Cached holds the next; or 0.
	_         uint16
}

const slabHeaderBytes = uint16(unsafe.Sizeof(slabHeader{}))

type slabPage struct {
	page offheap.Page // 0 if the number is unused.
	// earliestMs is at or before every deadline in the page.
	earliestMs int64
}

type slabs struct {
	pages         []slabPage
	unusedNumbers []uint32
	roomy         [][]offheap.Page // By slot size.
}

func (t *Table) header(page offheap.Page) *slabHeader {
	return (*slabHeader)(t.heap.At(uintptr(page) * pageBytes))
}

func (t *Table) pageOf(e *Entry) offheap.Page {
	return offheap.Page(t.heap.OffsetOf(unsafe.Pointer(e)) / pageBytes)
}

func (h *slabHeader) slot(offset uint16) *Entry {
	return (*Entry)(unsafe.Add(unsafe.Pointer(h), offset))
}

func (h *slabHeader) slots() int { return int((pageBytes - slabHeaderBytes) / h.slotBytes) }

func (h *slabHeader) nthSlot(n int) *Entry { return h.slot(slabHeaderBytes + uint16(n)*h.slotBytes) }

// EntryBytes is the memory that a key takes, without its share of the buckets.
func EntryBytes(keyBytes int) int { return int(entryBytes) + (keyBytes+refUnit-1)&^(refUnit-1) }

func (t *Table) roomyPages(slotBytes uint16) *[]offheap.Page {
	class := int(slotBytes-uint16(entryBytes)) / refUnit
	for class >= len(t.roomy) {
		t.roomy = append(t.roomy, nil)
	}
	return &t.roomy[class]
}

func (t *Table) newEntry(key []byte) *Entry {
	stored := len(key)
	if stored >= longKey {
		stored = 4
	}
	slotBytes := uint16(EntryBytes(stored))
	roomy := t.roomyPages(slotBytes)
	if len(*roomy) == 0 {
		t.addSlab(slotBytes)
	}
	h := t.header((*roomy)[len(*roomy)-1])
	e := h.slot(h.firstFree)
	h.used++
	if h.firstFree = uint16(e.Cached); h.firstFree == 0 {
		*roomy = (*roomy)[:len(*roomy)-1]
	}
	*e = Entry{low: uint32(min(len(key), longKey))}
	if len(key) >= longKey {
		*(*uint32)(e.afterHeader()) = t.longKeys.Add(bytes.Clone(key))
	} else {
		copy(t.Key(e), key)
	}
	return e
}

func (t *Table) addSlab(slotBytes uint16) {
	page := t.heap.Take()
	h := t.header(page)
	*h = slabHeader{number: uint32(len(t.pages)), slotBytes: slotBytes}
	if n := len(t.unusedNumbers); n > 0 {
		h.number, t.unusedNumbers = t.unusedNumbers[n-1], t.unusedNumbers[:n-1]
	} else {
		t.pages = append(t.pages, slabPage{})
	}
	t.pages[h.number] = slabPage{page, math.MaxInt64}
	for n := h.slots() - 1; n >= 0; n-- {
		h.pushFree(h.nthSlot(n))
	}
	t.markRoomy(page)
}

func (h *slabHeader) pushFree(e *Entry) {
	*e = Entry{Cached: uint32(h.firstFree)}
	h.firstFree = uint16(uintptr(unsafe.Pointer(e)) % pageBytes)
}

func (t *Table) markRoomy(page offheap.Page) {
	h := t.header(page)
	roomy := t.roomyPages(h.slotBytes)
	h.roomyAt = uint32(len(*roomy))
	*roomy = append(*roomy, page)
}

func (t *Table) freeEntry(e *Entry) {
	if e.keyLength() == longKey {
		t.longKeys.Remove(*(*uint32)(e.afterHeader()))
	}
	page := t.pageOf(e)
	h := t.header(page)
	if h.firstFree == 0 {
		t.markRoomy(page)
	}
	h.pushFree(e)
	h.used--
	// The last roomy page of a size stays, even empty, for the next key.
	if roomy := t.roomyPages(h.slotBytes); h.used == 0 && len(*roomy) > 1 {
		last := (*roomy)[len(*roomy)-1]
		(*roomy)[h.roomyAt], t.header(last).roomyAt = last, h.roomyAt
		*roomy = (*roomy)[:len(*roomy)-1]
		t.pages[h.number] = slabPage{0, math.MaxInt64}
		t.unusedNumbers = append(t.unusedNumbers, h.number)
		t.heap.Free(page)
	}
}

// Discard tears down a table that nothing will search again. It passes the
// entries of a few pages to release, and reports whether the table is gone.
func (t *Table) Discard(release func(*Entry)) bool {
	for range 8 {
		if len(t.pages) == 0 {
			t.freeDirectory()
			return true
		}
		last := len(t.pages) - 1
		if page := t.pages[last].page; page != 0 {
			t.eachInPage(page, 0, func(_ int, e *Entry) bool { release(e); return true })
			t.heap.Free(page)
		}
		t.pages = t.pages[:last]
	}
	return false
}

// eachInPage visits a page's entries from a slot on, and reports whether visit
// let it finish.
func (t *Table) eachInPage(page offheap.Page, from int, visit func(slot int, e *Entry) bool) bool {
	h := t.header(page)
	for n, slots := from, h.slots(); n < slots; n++ {
		if e := h.nthSlot(n); e.occupied() && !visit(n, e) {
			return false
		}
	}
	return true
}
