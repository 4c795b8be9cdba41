package set

import (
	"slices"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/internal/varint"
)

const (
	opAdd    = iota + 1 // member
	opRemove            // member
)

// Empty implements collection.Value.
func (s *Set) Empty() bool { return s.Len() == 0 }

// MemoryBytes implements collection.Value.
func (s *Set) MemoryBytes() int { return offheap.SizeOf[Set]() + s.members.HeapBytes() }

// EncodedBytes implements collection.Value.
func (s *Set) EncodedBytes() int { return s.members.EntryBytes() + s.Len() }

// Prefetch implements collection.Value.
func (s *Set) Prefetch(p *collection.Probe) bool { return s.members.Prefetch(p) }

// Apply implements collection.Value.
func (s *Set) Apply(changes []byte) error {
	s.members.Expect(len(changes))
	r := varint.NewReader(changes)
	for r.More() {
		switch op, member := r.Byte(), r.Bytes(); {
		case op == opAdd && r.OK():
			s.Add(nil, member)
		case op == opRemove && r.OK():
			s.Remove(nil, member)
		default:
			r.Fail()
		}
	}
	return r.Err()
}

// AppendSnapshot implements collection.Value.
func (s *Set) AppendSnapshot(dst []byte) []byte {
	return appendSnapshot(dst, s.members.Chunks, s.EncodedBytes())
}

// Freeze implements collection.Value.
func (s *Set) Freeze() func(dst []byte) []byte {
	chunks, size := packed.Freeze(s.members.Chunks), s.EncodedBytes()
	return func(dst []byte) []byte { return appendSnapshot(dst, chunks, size) }
}

func appendSnapshot(dst []byte, chunks packed.Chunks, sizeBytes int) []byte {
	j := collection.Journal{Changes: slices.Grow(dst, sizeBytes)}
	for entry := range packed.Entries(chunks) {
		member, _ := packed.Pair(entry)
		j.Op(opAdd).Bytes(member)
	}
	return j.Changes
}
