// Package packed holds the containers that hashes, lists, sets and sorted sets
// are made of: a Table, which finds entries by key, and a Rope, which finds
// them by rank.
//
// Both keep their entries in Chunks, runs of bytes that the collector need not
// scan, and a small container is a single Chunk. Bytes that a container returns
// are valid until its next change, and must not be passed back to a method that
// changes it. Nothing here is safe for concurrent use, except what Freeze returns.
package packed

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

const (
	slotBytes = 4
	// A longer entry gets an allocation of its own, so that changing its
	// neighbours never moves it.
	maxInlineBytes = 1024
	// Trim leaves a buffer of this size alone.
	minTrimBytes = 256
)

// Meter totals what the chunks of one container hold.
type Meter struct {
	HeapBytes  int
	EntryBytes int
}

// Chunk is a short sequence of byte strings in one buffer:
//
//	free | entry 0 | entry 1 | ... | free | ... | slot 1 | slot 0
//
// A slot is the offset at which its entry ends and a tag to search by, 16 bits
// each. Containers split a chunk well before its offsets could overflow.
type Chunk struct {
	buf        []byte
	spill      *spill // nil unless some entry is too long for buf
	count      uint16
	start, end uint16 // the entries are buf[start:end]
	shared     bool   // a frozen copy reads buf and spill
}

// Len is the number of entries.
func (c *Chunk) Len() int { return int(c.count) }

// At returns entry i.
func (c *Chunk) At(i int) []byte {
	from, to := c.offset(i), c.offset(i+1)
	if from == to && c.spill != nil {
		return c.spill.entries[i].data
	}
	return c.buf[from:to:to]
}

// offset is where entry i starts, or would start.
func (c *Chunk) offset(i int) int {
	if i == 0 {
		return int(c.start)
	}
	return int(binary.LittleEndian.Uint16(c.buf[len(c.buf)-i*slotBytes:]))
}

func (c *Chunk) tag(i int) uint16 {
	return binary.LittleEndian.Uint16(c.buf[len(c.buf)-i*slotBytes-2:])
}

func (c *Chunk) slotsStart() int { return len(c.buf) - c.Len()*slotBytes }

func (c *Chunk) usedBytes() int { return int(c.end-c.start) + c.Len()*slotBytes }

// findTag returns the last entry before limit that has the tag, or -1.
func (c *Chunk) findTag(tag uint16, limit int) int {
	for at := len(c.buf) - limit*slotBytes; ; at++ {
		skip := bytes.IndexByte(c.buf[at:], byte(tag>>8))
		if skip < 0 {
			return -1
		}
		at += skip
		if behind := len(c.buf) - 1 - at; behind%slotBytes == 0 && c.buf[at-1] == byte(tag) {
			return behind / slotBytes
		}
	}
}

// insert makes entry i and returns its bytes for the caller to fill.
func (c *Chunk) insert(m *Meter, i, size int, tag uint16) []byte {
	if size > maxInlineBytes {
		data := allocate(size)[:size]
		c.insertSpilled(m, i, spilled{data: data}, tag)
		return data
	}
	m.EntryBytes += size
	return c.open(m, i, size, tag)
}

// open makes a slot and size bytes of the buffer for entry i.
func (c *Chunk) open(m *Meter, i, size int, tag uint16) []byte {
	var at int
	if i == 0 && c.count > 0 {
		c.makeRoom(m, size, slotBytes)
		c.start -= uint16(size)
		at = int(c.start)
	} else {
		c.makeRoom(m, 0, size+slotBytes)
		at = c.offset(i)
		c.moveEntries(i, size)
	}
	slot := len(c.buf) - (i+1)*slotBytes
	if slots := c.slotsStart(); i < c.Len() {
		copy(c.buf[slots-slotBytes:], c.buf[slots:slot+slotBytes])
	}
	binary.LittleEndian.PutUint32(c.buf[slot:], uint32(at+size)|uint32(tag)<<16)
	c.count++
	if c.spill != nil {
		c.spill.open(m, i)
	}
	return c.buf[at : at+size]
}

// replace gives entry i a new size and returns its bytes for the caller to fill.
func (c *Chunk) replace(m *Meter, i, size int) []byte {
	if old := c.At(i); len(old) == size && !c.shared && (c.spill == nil || !c.spill.entries[i].shared) {
		return old
	}
	tag := c.tag(i)
	c.remove(m, i, i+1)
	return c.insert(m, i, size, tag)
}

// remove drops the entries from i up to j.
func (c *Chunk) remove(m *Meter, i, j int) {
	c.makeRoom(m, 0, 0)
	size := c.offset(j) - c.offset(i)
	m.EntryBytes -= size
	if i == 0 {
		c.start += uint16(size)
	} else {
		c.moveEntries(j, -size)
	}
	slots := c.slotsStart()
	copy(c.buf[slots+(j-i)*slotBytes:], c.buf[slots:len(c.buf)-j*slotBytes])
	c.count -= uint16(j - i)
	if c.count == 0 {
		c.start, c.end = 0, 0
	}
	if c.spill != nil {
		c.removeSpilled(m, i, j)
	}
}

// removeUnordered drops entry i, and may put the last in its place, which moves less.
func (c *Chunk) removeUnordered(m *Meter, i int) {
	if last := c.Len() - 1; c.spill == nil && len(c.At(i)) == len(c.At(last)) {
		c.makeRoom(m, 0, 0)
		copy(c.At(i), c.At(last))
		binary.LittleEndian.PutUint16(c.buf[len(c.buf)-i*slotBytes-2:], c.tag(last))
		i = last
	}
	c.remove(m, i, i+1)
}

// adopt appends the entries of from between i and j, which from must then drop.
func (c *Chunk) adopt(m *Meter, from *Chunk, i, j int) {
	for ; i < j; i++ {
		if entry := from.At(i); len(entry) <= maxInlineBytes {
			copy(c.insert(m, c.Len(), len(entry), from.tag(i)), entry)
		} else {
			c.insertSpilled(m, c.Len(), spilled{entry, from.shared || from.spill.entries[i].shared}, from.tag(i))
		}
	}
}

// absorb moves all the entries of from to the end of c.
func (c *Chunk) absorb(m *Meter, from *Chunk) {
	c.makeRoom(m, 0, from.usedBytes())
	c.adopt(m, from, 0, from.Len())
	from.release(m)
}

// release empties the chunk and gives up its memory.
func (c *Chunk) release(m *Meter) {
	m.HeapBytes -= len(c.buf)
	m.EntryBytes -= int(c.end - c.start)
	if c.spill != nil {
		c.spill.forget(m, 0, c.Len())
		m.HeapBytes -= c.spill.ownBytes()
	}
	*c = Chunk{}
}

// trim gives memory back once the chunk fills less than a third of its buffer.
func (c *Chunk) trim(m *Meter) {
	if used := c.usedBytes(); len(c.buf) > minTrimBytes && used < len(c.buf)/3 {
		c.reallocate(m, withHeadroom(used))
	}
}

// makeRoom makes the chunk writable, with free bytes before and after its entries.
func (c *Chunk) makeRoom(m *Meter, before, after int) {
	if c.shared || int(c.start) < before || c.slotsStart()-int(c.end) < after {
		c.rearrange(m, before, after)
	}
}

func (c *Chunk) rearrange(m *Meter, before, after int) {
	need := c.usedBytes() + before + after
	if need > len(c.buf) {
		c.reallocate(m, withHeadroom(need))
	} else if c.shared {
		c.reallocate(m, len(c.buf))
	}
	start := 0
	if before > 0 {
		// More of the same is likely, so share out the spare bytes likewise.
		start = before + (len(c.buf)-need)*before/(before+after)
	}
	c.moveEntries(0, start-int(c.start))
	c.start = uint16(start)
}

// reallocate moves the chunk to the front of a new buffer of at least size bytes.
func (c *Chunk) reallocate(m *Meter, size int) {
	buf := allocate(size)
	m.HeapBytes += len(buf) - len(c.buf)
	copy(buf, c.buf[c.start:c.end])
	copy(buf[len(buf)-c.Len()*slotBytes:], c.buf[c.slotsStart():])
	c.buf = buf
	c.shiftOffsets(0, -int(c.start))
	c.start = 0
	if c.shared && c.spill != nil {
		c.spill = c.spill.unshare(m)
	}
	c.shared = false
}

// moveEntries slides the entries from i on by delta bytes.
func (c *Chunk) moveEntries(i, delta int) {
	if i < c.Len() && delta != 0 {
		at := c.offset(i)
		copy(c.buf[at+delta:], c.buf[at:c.end])
	}
	c.shiftOffsets(i, delta)
}

// shiftOffsets adds delta to the ends of the entries from i on. No offset leaves
// its 16 bits, so one addition serves two slots and leaves their tags alone.
func (c *Chunk) shiftOffsets(i, delta int) {
	if delta == 0 {
		return
	}
	c.end += uint16(delta)
	slots := c.buf[c.slotsStart() : len(c.buf)-i*slotBytes]
	for twice := uint64(delta) * (1<<32 + 1); len(slots) >= 2*slotBytes; slots = slots[2*slotBytes:] {
		binary.LittleEndian.PutUint64(slots, binary.LittleEndian.Uint64(slots)+twice)
	}
	if len(slots) > 0 {
		binary.LittleEndian.PutUint32(slots, binary.LittleEndian.Uint32(slots)+uint32(delta))
	}
}

func withHeadroom(size int) int { return size + max(size/4, min(size, 128)) }

// allocate returns at least size bytes: all that the allocator sets aside for them.
func allocate(size int) []byte {
	buf := slices.Grow([]byte(nil), size)
	return buf[:cap(buf)]
}

// Chunks visits the chunks of a container.
type Chunks = iter.Seq[*Chunk]

// Freeze returns the chunks as they are now, for another goroutine to read.
// The container copies each chunk before it next changes it.
func Freeze(chunks Chunks) Chunks {
	count := 0
	for range chunks {
		count++
	}
	frozen := make([]Chunk, 0, count)
	for c := range chunks {
		c.shared = true
		frozen = append(frozen, *c)
	}
	return func(yield func(*Chunk) bool) {
		for i := range frozen {
			if !yield(&frozen[i]) {
				return
			}
		}
	}
}

// Entries visits the entries of some chunks.
func Entries(chunks Chunks) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for c := range chunks {
			for i := range c.Len() {
				if !yield(c.At(i)) {
					return
				}
			}
		}
	}
}
