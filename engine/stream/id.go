package stream

import (
	"cmp"
	"math"
	"strconv"
)

// ID orders the entries of a stream. No entry has the zero ID.
type ID struct{ Ms, Seq uint64 }

// MaxID is the last possible ID.
var MaxID = ID{math.MaxUint64, math.MaxUint64}

// MaxIDBytes is the length of MaxID as text.
const MaxIDBytes = 41

// Compare returns -1, 0 or 1 as id is before, equal to or after other.
func (id ID) Compare(other ID) int {
	if id.Ms != other.Ms {
		return cmp.Compare(id.Ms, other.Ms)
	}
	return cmp.Compare(id.Seq, other.Seq)
}

// Less reports whether id is before other.
func (id ID) Less(other ID) bool {
	return id.Ms < other.Ms || id.Ms == other.Ms && id.Seq < other.Seq
}

// IsZero reports whether id is 0-0.
func (id ID) IsZero() bool { return id == ID{} }

// Next returns the following ID, and false if there is none.
func (id ID) Next() (ID, bool) {
	if id.Seq == math.MaxUint64 {
		return ID{id.Ms + 1, 0}, id != MaxID
	}
	return ID{id.Ms, id.Seq + 1}, true
}

// Previous returns the preceding ID, and false if there is none.
func (id ID) Previous() (ID, bool) {
	if id.Seq == 0 {
		return ID{id.Ms - 1, math.MaxUint64}, !id.IsZero()
	}
	return ID{id.Ms, id.Seq - 1}, true
}

// Append appends id as "ms-seq".
func (id ID) Append(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Ms, 10), '-'), id.Seq, 10)
}
