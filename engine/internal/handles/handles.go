// Package handles lets memory outside the Go heap refer to Go values, by number.
package handles

const chunkSlots = 256

// Table stores values under handles, which are never 0. It grows a small chunk
// at a time, so no addition copies it. The zero Table is empty.
type Table[V any] struct {
	chunks []*[chunkSlots]V
	free   []uint32
	last   uint32
}

// Add stores a value.
func (t *Table[V]) Add(value V) (handle uint32) {
	if n := len(t.free); n > 0 {
		handle, t.free = t.free[n-1], t.free[:n-1]
	} else {
		t.last++
		handle = t.last
	}
	if int(handle/chunkSlots) == len(t.chunks) {
		t.chunks = append(t.chunks, new([chunkSlots]V))
	}
	*t.At(handle) = value
	return handle
}

// At points to a stored value. The pointer is good until Remove.
func (t *Table[V]) At(handle uint32) *V { return &t.chunks[handle/chunkSlots][handle%chunkSlots] }

// Remove forgets a value.
func (t *Table[V]) Remove(handle uint32) {
	var zero V
	*t.At(handle) = zero
	t.free = append(t.free, handle)
	if len(t.chunks) > 1 && t.Len() == 0 {
		*t = Table[V]{}
	}
}

// Len counts the stored values.
func (t *Table[V]) Len() int { return int(t.last) - len(t.free) }
