package sortedset

import (
	"math"
	"math/bits"
	"slices"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/internal/varint"
)

const (
	opPut         = iota + 1 // score, member
	opRemove                 // member
	opRemoveRanks            // first rank, count
)

// A score is logged with its bytes reversed, which makes round numbers short varints.
func logPut(j *collection.Journal, member []byte, score float64) {
	if j != nil {
		j.Op(opPut).Uint(bits.ReverseBytes64(math.Float64bits(score))).Bytes(member)
		j.ClientBytes += scoreBytes
	}
}

// Empty implements collection.Value.
func (z *SortedSet) Empty() bool { return z.Len() == 0 }

// MemoryBytes implements collection.Value.
func (z *SortedSet) MemoryBytes() int {
	size := offheap.SizeOf[SortedSet]() + z.ranked.HeapBytes()
	if z.scores != nil {
		size += offheap.SizeOf[packed.Table]() + z.scores.HeapBytes()
	}
	return size
}

// EncodedBytes implements collection.Value.
func (z *SortedSet) EncodedBytes() int { return z.ranked.EntryBytes() + 2*z.Len() }

// Apply implements collection.Value.
func (z *SortedSet) Apply(changes []byte) error {
	z.ranked.Expect(len(changes))
	r := varint.NewReader(changes)
	for r.More() {
		switch r.Byte() {
		case opPut:
			score, member := math.Float64frombits(bits.ReverseBytes64(r.Uint())), r.Bytes()
			if math.IsNaN(score) {
				r.Fail()
			}
			if r.OK() {
				z.Put(nil, member, score)
			}
		case opRemove:
			if member := r.Bytes(); r.OK() {
				z.Remove(nil, member)
			}
		case opRemoveRanks:
			from := r.UpTo(z.Len())
			z.RemoveRanks(nil, from, from+r.UpTo(z.Len()-from))
		default:
			r.Fail()
		}
	}
	return r.Err()
}

// AppendSnapshot implements collection.Value.
func (z *SortedSet) AppendSnapshot(dst []byte) []byte {
	return appendSnapshot(dst, z.Range(0, z.Len(), false), z.EncodedBytes())
}

// Freeze implements collection.Value.
func (z *SortedSet) Freeze() func(dst []byte) []byte {
	members, size := z.Frozen(), z.EncodedBytes()
	return func(dst []byte) []byte { return appendSnapshot(dst, members, size) }
}

// Frozen returns the members as they are now, for another goroutine to read.
func (z *SortedSet) Frozen() Members {
	if z == nil {
		return z.Range(0, 0, false)
	}
	entries := packed.Entries(packed.Freeze(z.ranked.Chunks))
	return func(yield func([]byte, float64) bool) {
		entries(func(entry []byte) bool { return yield(split(entry)) })
	}
}

func appendSnapshot(dst []byte, members Members, sizeBytes int) []byte {
	j := collection.Journal{Changes: slices.Grow(dst, sizeBytes)}
	for member, score := range members {
		logPut(&j, member, score)
	}
	return j.Changes
}
