package stream

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/varint"
)

// Approximate trimming drops whole blocks, so their size shows to clients.
// These are Redis's default stream-node-max-entries and stream-node-max-bytes.
const (
	blockEntries = 100
	blockBytes   = 4096
)

// block packs neighbouring entries, each as
//
//	ms - base.Ms | seq | len(body)<<1 + ownNames | body
//
// A body is the entry's values, when its field names are the block's, and
// otherwise its names and values in turn, each behind its length.
//
// Bytes once written never change: removing an entry reslices or replaces data.
// That is what lets Freeze share them.
type block struct {
	base, last ID // The first and last entries it ever held.
	names      []byte
	data       []byte
	heldBytes  int   // The allocation behind data, which outlasts reslicing.
	live, used int32 // Entries now, and ever.
}

func (b *block) memoryBytes() int { return offheap.SizeOf[block]() + cap(b.names) + b.heldBytes }

func (b *block) encodedBytes() int {
	const headerBytes = 24
	return headerBytes + len(b.names) + len(b.data)
}

// recentNames are the field names of the newest block of any stream.
var recentNames atomic.Pointer[[]byte]

// shareNames returns a lasting copy of packed names. An application's streams
// mostly have the same fields, and one copy of them stays in the CPU's cache.
func shareNames(names []byte) []byte {
	const maxSharedBytes = 1 << 10
	if recent := recentNames.Load(); recent != nil && bytes.Equal(*recent, names) {
		return *recent
	}
	lasting := bytes.Clone(names)
	if len(lasting) <= maxSharedBytes {
		recentNames.Store(&lasting)
	}
	return lasting
}

func (b *block) hasNames(pairs [][]byte) bool {
	r := varint.NewReader(b.names)
	for i := 0; i < len(pairs); i += 2 {
		if !r.More() || !bytes.Equal(r.Bytes(), pairs[i]) {
			return false
		}
	}
	return !r.More()
}

// startEntry writes an entry's header and makes room for its body.
func (b *block) startEntry(id ID, ownNames bool, bodyBytes int) {
	var buffer [3 * binary.MaxVarintLen64]byte
	size := uint64(bodyBytes) << 1
	if ownNames {
		size++
	}
	header := binary.AppendUvarint(buffer[:0], id.Ms-b.base.Ms)
	header = binary.AppendUvarint(binary.AppendUvarint(header, id.Seq), size)
	if need := len(header) + bodyBytes; need > cap(b.data)-len(b.data) {
		b.data = slices.Grow(b.data, need)
		b.heldBytes = cap(b.data)
	}
	b.data = append(b.data, header...)
	b.last = id
	b.live++
	b.used++
}

// entryAt decodes the entry at offset, and returns the offset of the next.
func (b *block) entryAt(offset int) (Entry, int) {
	ms, n := binary.Uvarint(b.data[offset:])
	offset += n
	seq, n := binary.Uvarint(b.data[offset:])
	offset += n
	size, n := binary.Uvarint(b.data[offset:])
	offset += n
	end := offset + int(size>>1)
	entry := Entry{ID: ID{b.base.Ms + ms, seq}, body: b.data[offset:end]}
	if size&1 == 0 {
		entry.names = b.names
	}
	return entry, end
}

// seek returns the offset of the first entry at or after id, and how many precede it.
func (b *block) seek(id ID) (offset, before int) {
	if !b.base.Less(id) {
		return 0, 0
	}
	for offset < len(b.data) {
		entry, next := b.entryAt(offset)
		if !entry.ID.Less(id) {
			break
		}
		offset = next
		before++
	}
	return offset, before
}

// Entry is a view of one entry, valid until the stream next changes.
type Entry struct {
	ID    ID
	names []byte // Nil if body holds them.
	body  []byte
}

// Len counts the entry's fields.
func (e Entry) Len() int {
	if e.names == nil {
		return countStrings(e.body) / 2
	}
	return countStrings(e.names)
}

// Fields visits each field's name and value in order.
func (e Entry) Fields(yield func(name, value []byte) bool) {
	values := varint.NewReader(e.body)
	names := &values
	if e.names != nil {
		shared := varint.NewReader(e.names)
		names = &shared
	}
	for values.More() {
		name := names.Bytes()
		if !yield(name, values.Bytes()) {
			return
		}
	}
}

// countStrings counts packed byte strings, or returns 0 if one is cut short.
func countStrings(packed []byte) int {
	r := varint.NewReader(packed)
	count := 0
	for ; r.More(); count++ {
		r.Bytes()
	}
	if !r.OK() {
		return 0
	}
	return count
}

// appendEvery packs every step-th string.
func appendEvery(dst []byte, strings [][]byte, step int) []byte {
	for i := 0; i < len(strings); i += step {
		dst = varint.AppendBytes(dst, strings[i])
	}
	return dst
}

// sizeOfEvery is the number of bytes that appendEvery appends.
func sizeOfEvery(strings [][]byte, step int) int {
	size := 0
	for i := 0; i < len(strings); i += step {
		size += 1 + len(strings[i])
		for n := len(strings[i]); n >= 0x80; n >>= 7 {
			size++
		}
	}
	return size
}
