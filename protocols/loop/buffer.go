package loop

import (
	"math/bits"
	"sync"
)

// Pooled buffers come in powers of two from 512 bytes to 16 MiB.
const (
	minBufferShift = 9
	maxBufferShift = 24
)

var bufferPools [maxBufferShift + 1]sync.Pool

// buffer is a queue of bytes. Connections borrow one for a turn and keep it only
// for leftovers, so a busy loop goes round the same few and an idle connection
// has none.
type buffer struct {
	data []byte
	head int // Bytes before it are done with.
}

// capacityFor is the capacity of a new buffer with room for size bytes.
func capacityFor(size int) int {
	if size > 1<<maxBufferShift {
		return size
	}
	return 1 << max(bits.Len(uint(max(size, 1)-1)), minBufferShift)
}

// poolOf is nil for a capacity that is not pooled. One that has grown by itself is
// not, as its next user would be charged for more than was asked.
func poolOf(capacity int) *sync.Pool {
	if capacity > 1<<maxBufferShift || capacity != capacityFor(capacity) {
		return nil
	}
	return &bufferPools[bits.TrailingZeros(uint(capacity))]
}

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) *buffer {
	capacity := capacityFor(size)
	if pool := poolOf(capacity); pool != nil {
		if b, ok := pool.Get().(*buffer); ok {
			return b
		}
	}
	return &buffer{data: make([]byte, 0, capacity)}
}

// release recycles the buffer. No slice of it may be in use.
func (b *buffer) release() {
	if pool := poolOf(cap(b.data)); pool != nil {
		b.data, b.head = b.data[:0], 0
		pool.Put(b)
	}
}

func (b *buffer) bytes() []byte { return b.data[b.head:] }
func (b *buffer) len() int      { return len(b.data) - b.head }
func (b *buffer) room() int     { return cap(b.data) - len(b.data) }

// copyTo returns a copy of the buffer with room for size bytes in all.
func (b *buffer) copyTo(size int) *buffer {
	moved := newBuffer(size)
	moved.data = append(moved.data, b.bytes()...)
	return moved
}

// shrunk trades a buffer that is mostly empty for one that fits.
func (b *buffer) shrunk() *buffer {
	if cap(b.data) <= 4*max(b.len(), 1<<minBufferShift) {
		return b
	}
	moved := b.copyTo(b.len())
	b.release()
	return moved
}
