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

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) *buffer {
	shift := max(bits.Len(uint(max(size, 1)-1)), minBufferShift)
	if shift > maxBufferShift {
		return &buffer{data: make([]byte, 0, size)}
	}
	if b, ok := bufferPools[shift].Get().(*buffer); ok {
		return b
	}
	return &buffer{data: make([]byte, 0, 1<<shift)}
}

// release recycles the buffer. No slice of it may be in use.
func (b *buffer) release() {
	shift := bits.Len(uint(cap(b.data))) - 1
	if shift >= minBufferShift && shift <= maxBufferShift {
		b.data, b.head = b.data[:0], 0
		bufferPools[shift].Put(b)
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
