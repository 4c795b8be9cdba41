package list

import (
	"slices"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/internal/varint"
)

const (
	opPushHead = iota + 1 // element
	opPushTail            // element
	opInsert              // index, element
	opSet                 // index, element
	opRemove              // first index, count
)

// Empty implements collection.Value.
func (l *List) Empty() bool { return l.Len() == 0 }

// MemoryBytes implements collection.Value.
func (l *List) MemoryBytes() int { return offheap.SizeOf[List]() + l.elements.HeapBytes() }

// EncodedBytes implements collection.Value.
func (l *List) EncodedBytes() int { return l.elements.EntryBytes() + 3*l.Len() }

// Prefetch implements collection.Value.
func (l *List) Prefetch(p *collection.Probe) bool { return l.elements.Prefetch(p) }

// Apply implements collection.Value.
func (l *List) Apply(changes []byte) error {
	l.elements.Expect(len(changes))
	r := varint.NewReader(changes)
	for r.More() {
		switch op := r.Byte(); op {
		case opPushHead, opPushTail:
			if element := r.Bytes(); r.OK() {
				l.Push(nil, End(op == opPushTail), element)
			}
		case opInsert:
			if index, element := r.UpTo(l.Len()), r.Bytes(); r.OK() {
				l.Insert(nil, index, element)
			}
		case opSet:
			if index, element := r.UpTo(l.Len()-1), r.Bytes(); r.OK() {
				l.Set(nil, index, element)
			}
		case opRemove:
			from := r.UpTo(l.Len())
			l.Remove(nil, from, from+r.UpTo(l.Len()-from))
		default:
			r.Fail()
		}
	}
	return r.Err()
}

// AppendSnapshot implements collection.Value.
func (l *List) AppendSnapshot(dst []byte) []byte {
	return appendSnapshot(dst, l.elements.Chunks, l.EncodedBytes())
}

// Freeze implements collection.Value.
func (l *List) Freeze() func(dst []byte) []byte {
	chunks, size := packed.Freeze(l.elements.Chunks), l.EncodedBytes()
	return func(dst []byte) []byte { return appendSnapshot(dst, chunks, size) }
}

func appendSnapshot(dst []byte, chunks packed.Chunks, sizeBytes int) []byte {
	j := collection.Journal{Changes: slices.Grow(dst, sizeBytes)}
	for element := range packed.Entries(chunks) {
		j.Op(opPushTail).Bytes(element)
	}
	return j.Changes
}
