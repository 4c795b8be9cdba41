package stream

// Find returns the entry with the given ID.
func (s *Stream) Find(id ID) (found Entry, ok bool) {
	s.Ascend(id, id, func(entry Entry) bool {
		found, ok = entry, true
		return false
	})
	return found, ok
}

// FirstID is the ID of the oldest entry, or zero if there is none.
func (s *Stream) FirstID() ID {
	if s.length == 0 {
		return ID{}
	}
	entry, _ := s.blocks[0].entryAt(0)
	return entry.ID
}

// NewestID is the ID of the newest entry, or zero if there is none. Unlike
// History.LastID, it steps back when that entry is deleted.
func (s *Stream) NewestID() (id ID) {
	s.Descend(ID{}, MaxID, func(entry Entry) bool {
		id = entry.ID
		return false
	})
	return id
}

// Ascend visits the entries from first to last, both included, until visit returns false.
func (s *Stream) Ascend(first, last ID, visit func(Entry) bool) {
	for i := max(s.blockOf(first), 0); i < len(s.blocks); i++ {
		b := &s.blocks[i]
		for offset, _ := b.seek(first); offset < len(b.data); {
			var entry Entry
			if entry, offset = b.entryAt(offset); last.Less(entry.ID) || !visit(entry) {
				return
			}
		}
	}
}

// Descend visits the same entries as Ascend, newest first.
func (s *Stream) Descend(first, last ID, visit func(Entry) bool) {
	var offsets [blockEntries]int
	for i := s.blockOf(last); i >= 0; i-- {
		b := &s.blocks[i]
		count := 0
		for offset := 0; offset < len(b.data); count++ {
			entry, next := b.entryAt(offset)
			if last.Less(entry.ID) {
				break
			}
			offsets[count], offset = offset, next
		}
		for count--; count >= 0; count-- {
			if entry, _ := b.entryAt(offsets[count]); entry.ID.Less(first) || !visit(entry) {
				return
			}
		}
	}
}
