package collection

import (
	"encoding/binary"

	"kvsidecar/engine/internal/varint"
)

// A change is one byte that names the operation, then its operands: varints,
// and byte strings behind a varint length. Each type numbers its own operations,
// and takes them apart with a varint.Reader.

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
		j.Changes = varint.AppendBytes(j.Changes, b)
		j.ClientBytes += len(b)
	}
	return j
}
