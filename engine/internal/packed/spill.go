package packed

import (
	"slices"

	"kvsidecar/engine/internal/offheap"
)

// spill holds the entries of a chunk that are too long for its buffer, where
// they take no bytes.
type spill struct {
	entries []spilled // one for each of the chunk's, and empty for the short ones
	count   int       // those that are not empty
}

type spilled struct {
	data   []byte
	shared bool // a frozen copy reads data
}

func (s *spill) ownBytes() int {
	return offheap.SizeOf[spill]() + cap(s.entries)*offheap.SizeOf[spilled]()
}

func (s *spill) open(m *Meter, i int) {
	m.HeapBytes -= s.ownBytes()
	s.entries = slices.Insert(s.entries, i, spilled{})
	m.HeapBytes += s.ownBytes()
}

// forget takes the entries from i up to j off the meter and counts the long ones.
func (s *spill) forget(m *Meter, i, j int) (count int) {
	for _, e := range s.entries[i:j] {
		if e.data != nil {
			m.HeapBytes -= cap(e.data)
			m.EntryBytes -= len(e.data)
			count++
		}
	}
	return count
}

func (s *spill) unshare(m *Meter) *spill {
	own := &spill{entries: slices.Clone(s.entries), count: s.count}
	for i := range own.entries {
		own.entries[i].shared = true
	}
	m.HeapBytes += own.ownBytes() - s.ownBytes()
	return own
}

func (c *Chunk) insertSpilled(m *Meter, i int, e spilled, tag uint16) {
	c.open(m, i, 0, tag)
	if c.spill == nil {
		c.spill = &spill{entries: make([]spilled, c.Len())}
		m.HeapBytes += c.spill.ownBytes()
	}
	c.spill.entries[i] = e
	c.spill.count++
	m.HeapBytes += cap(e.data)
	m.EntryBytes += len(e.data)
}

func (c *Chunk) removeSpilled(m *Meter, i, j int) {
	s := c.spill
	s.count -= s.forget(m, i, j)
	s.entries = slices.Delete(s.entries, i, j)
	if s.count == 0 {
		m.HeapBytes -= s.ownBytes()
		c.spill = nil
	}
}
