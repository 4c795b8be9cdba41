package segment

import (
	"encoding/binary"

	"kvsidecar/engine/internal/varint"
)

// Memo is the kind of a record that concerns the store rather than one key. It
// is a Delete in space 0, and its contents stand in the place of the key, so
// that the footer has them.
type Memo byte

const (
	// NoMemo is any other record.
	NoMemo Memo = iota
	// RunPreface comes before all else that a process logs, and SegmentPreface
	// before all else in its later segments. Each restates the namespaces,
	// unless it is empty.
	RunPreface
	SegmentPreface
	// Evictions lists the revisions that keys had when they were evicted.
	Evictions
)

// NewMemo returns the record of a memo.
func NewMemo(memo Memo, contents []byte) *Record {
	return &Record{Kind: Delete, Key: append([]byte{byte(memo)}, contents...)}
}

// Memo tells what kind of memo a record is, and gives its contents.
func (r *Record) Memo() (Memo, []byte) {
	if r.Kind != Delete || r.Space != 0 || len(r.Key) == 0 {
		return NoMemo, nil
	}
	return Memo(r.Key[0]), r.Key[1:]
}

// AppendSeqs encodes ascending Seqs.
func AppendSeqs(dst []byte, seqs []Seq) []byte {
	last := Seq(0)
	for _, seq := range seqs {
		dst, last = binary.AppendUvarint(dst, uint64(seq-last)), seq
	}
	return dst
}

// ReadSeqs appends to seqs what AppendSeqs encoded.
func ReadSeqs(seqs []Seq, encoded []byte) []Seq {
	for c, seq := varint.NewReader(encoded), Seq(0); c.More(); {
		if seq += Seq(c.Uint()); c.OK() {
			seqs = append(seqs, seq)
		}
	}
	return seqs
}
