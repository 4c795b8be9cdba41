// Package varint reads what the engine's formats are made of: single bytes,
// varints, and byte strings behind a varint length.
package varint

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed stands for bytes that no writer could have produced.
var ErrMalformed = errors.New("malformed contents")

// AppendBytes appends b behind its length, as Reader.Bytes expects it.
func AppendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Reader takes untrusted bytes apart, without copying them. After the first
// fault every method returns zero, so a caller reads on and checks OK once.
type Reader struct {
	data   []byte
	at     int
	failed bool
}

// NewReader reads b.
func NewReader(b []byte) Reader { return Reader{data: b} }

// More reports whether any bytes are left.
func (r *Reader) More() bool { return r.at < len(r.data) }

// Rest is the bytes not yet read.
func (r *Reader) Rest() []byte { return r.data[r.at:] }

// OK reports whether everything read so far was whole.
func (r *Reader) OK() bool { return !r.failed }

// Fail stops the reader, for contents that the caller finds impossible.
func (r *Reader) Fail() { r.at, r.failed = len(r.data), true }

// Err is ErrMalformed after a fault, and otherwise nil.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Take reads n bytes.
func (r *Reader) Take(n int) []byte {
	if uint(n) > uint(len(r.data)-r.at) {
		r.Fail()
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.at >= len(r.data) {
		r.failed = true
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

// Uint reads an unsigned varint. Unlike a call of binary.Uvarint it is small enough
// to be inlined, which a start that decodes millions of footer entries feels.
func (r *Reader) Uint() (n uint64) {
	for shift := uint(0); shift < 64 && r.at < len(r.data); shift += 7 {
		b := uint64(r.data[r.at])
		r.at++
		if n |= b & 0x7f << shift; b < 0x80 && n>>shift == b { // Not if it has overflowed.
			return n
		}
	}
	r.Fail()
	return 0
}

// Int reads a signed varint.
func (r *Reader) Int() int64 { return Signed(r.Uint()) }

// Signed is the number that a signed varint stands for, when Uint has read it.
func Signed(zigzag uint64) int64 { return int64(zigzag>>1) ^ -int64(zigzag&1) }

// UpTo reads an unsigned varint, such as an index, and fails if it exceeds limit.
func (r *Reader) UpTo(limit int) int {
	n := r.Uint()
	if limit < 0 || n > uint64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Length reads an unsigned varint that fits 32 bits.
func (r *Reader) Length() int { return r.UpTo(math.MaxUint32) }

// Count reads how many items follow. As each takes a byte at least, the result
// is never more than the bytes left, and is safe to allocate for.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.data)-r.at) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a byte string behind its length.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }
