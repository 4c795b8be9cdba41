package collection

import (
	"encoding/binary"
	"errors"
)

// A change is one byte that names the operation, then its operands: varints,
// and byte strings behind a varint length. Each type numbers its own operations.

// ErrMalformed is what Apply returns for bytes that no journal could hold.
var ErrMalformed = errors.New("malformed collection change")

// Op starts a change. Like the methods for operands it returns j, so that a
// change reads as one line: j.Op(opSet).Bytes(field).Bytes(value).
func (j *Journal) Op(op byte) *Journal {
	if j != nil {
		j.Changes = append(j.Changes, op)
	}
	return j
}

// Uint adds an unsigned operand.
func (j *Journal) Uint(n uint64) *Journal {
	if j != nil {
		j.Changes = binary.AppendUvarint(j.Changes, n)
	}
	return j
}

// Int adds a signed operand.
func (j *Journal) Int(n int64) *Journal {
	if j != nil {
		j.Changes = binary.AppendVarint(j.Changes, n)
	}
	return j
}

// Bytes adds a byte string and counts it among the ClientBytes.
func (j *Journal) Bytes(b []byte) *Journal {
	if j != nil {
		j.Changes = AppendBytes(j.Changes, b)
		j.ClientBytes += len(b)
	}
	return j
}

// AppendBytes appends b behind its length, as Reader.Bytes expects it.
func AppendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Reader takes changes apart. After the first fault every method returns zero,
// so a caller reads all operands of a change and then checks OK once.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads changes, which it does not copy.
func NewReader(changes []byte) Reader { return Reader{rest: changes} }

// More reports whether another change follows.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Len counts the bytes not yet read.
func (r *Reader) Len() int { return len(r.rest) }

// OK reports whether everything read so far was whole.
func (r *Reader) OK() bool { return !r.failed }

// Fail stops the reader, for an unknown operation or an impossible operand.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Err is ErrMalformed after a fault, and otherwise nil.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Op reads the byte that starts a change.
func (r *Reader) Op() byte {
	if len(r.rest) == 0 {
		r.Fail()
		return 0
	}
	op := r.rest[0]
	r.rest = r.rest[1:]
	return op
}

// Uint reads an unsigned operand.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a signed operand.
func (r *Reader) Int() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// UpTo reads an unsigned operand, such as an index, and fails if it exceeds limit.
func (r *Reader) UpTo(limit int) int {
	n := r.Uint()
	if limit < 0 || n > uint64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Count reads how many items follow. As each takes a byte at least, the result
// is never more than the bytes left, and is safe to allocate for.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a byte string, which points into the changes.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}
