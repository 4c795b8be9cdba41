package hash

import (
	"slices"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/internal/varint"
	"kvsidecar/engine/sortedset"
)

const (
	opSet      = iota + 1 // field, value
	opUpdate              // field, value; the deadline stays
	opRemove              // field
	opDeadline            // field, deadline or 0
)

func logDeadline(j *collection.Journal, field []byte, deadlineMs int64) {
	j.Op(opDeadline).Bytes(field).Uint(uint64(deadlineMs))
}

// Empty implements collection.Value.
func (h *Hash) Empty() bool { return h.Len() == 0 }

// MemoryBytes implements collection.Value.
func (h *Hash) MemoryBytes() int {
	size := offheap.SizeOf[Hash]() + h.fields.HeapBytes()
	if h.deadlines != nil {
		size += h.deadlines.MemoryBytes()
	}
	return size
}

// EncodedBytes implements collection.Value.
func (h *Hash) EncodedBytes() int {
	size := h.fields.EntryBytes() + 3*h.Len()
	if h.deadlines != nil {
		size += h.deadlines.EncodedBytes()
	}
	return size
}

// Prefetch implements collection.Value.
func (h *Hash) Prefetch(p *collection.Probe) bool { return h.fields.Prefetch(p) }

// Apply implements collection.Value.
func (h *Hash) Apply(changes []byte) error {
	h.fields.Expect(len(changes))
	r := varint.NewReader(changes)
	for r.More() {
		switch op, field := r.Byte(), r.Bytes(); op {
		case opSet:
			if value := r.Bytes(); r.OK() {
				h.Set(nil, field, value)
			}
		case opUpdate:
			if value := r.Bytes(); r.OK() {
				h.Update(nil, field, value)
			}
		case opRemove:
			if r.OK() {
				h.Remove(nil, field)
			}
		case opDeadline:
			if deadlineMs := r.UpTo(MaxDeadlineMs); r.OK() && h.fields.Find(field).Found {
				h.SetDeadline(nil, field, int64(deadlineMs))
			}
		default:
			r.Fail()
		}
	}
	return r.Err()
}

// AppendSnapshot implements collection.Value.
func (h *Hash) AppendSnapshot(dst []byte) []byte {
	return appendSnapshot(dst, h.fields.Chunks, h.deadlines.Range(0, h.deadlines.Len(), false), h.EncodedBytes())
}

// Freeze implements collection.Value.
func (h *Hash) Freeze() func(dst []byte) []byte {
	chunks, deadlines, size := packed.Freeze(h.fields.Chunks), h.deadlines.Frozen(), h.EncodedBytes()
	return func(dst []byte) []byte { return appendSnapshot(dst, chunks, deadlines, size) }
}

func appendSnapshot(dst []byte, chunks packed.Chunks, deadlines sortedset.Members, sizeBytes int) []byte {
	j := collection.Journal{Changes: slices.Grow(dst, sizeBytes)}
	for entry := range packed.Entries(chunks) {
		field, value := packed.Pair(entry)
		j.Op(opSet).Bytes(field).Bytes(value)
	}
	for field, deadline := range deadlines {
		logDeadline(&j, field, int64(deadline))
	}
	return j.Changes
}
