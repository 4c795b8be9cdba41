package segment

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"
)

// maxSharedKeyBytes is how much of a key a footer entry can take from the last.
const maxSharedKeyBytes = 255

// Builder encodes one segment from start to end. Its caller writes the bytes.
type Builder struct {
	id      ID
	offset  uint32
	deltas  deltas
	footer  []byte
	lastKey []byte
	// ValueBytes is the size of the records that can be live.
	ValueBytes int64
	// Newest is the highest Seq so far.
	Newest Seq
	Reach  Reach
}

// NewBuilder starts an empty segment, with room for a footer of footerBytes.
func NewBuilder(id ID, footerBytes int) *Builder {
	return &Builder{id: id, footer: make([]byte, 0, footerBytes)}
}

// Offset is where the next bytes belong.
func (b *Builder) Offset() uint32 { return b.offset }

// SealedBytes is the size of the file if it were sealed now.
func (b *Builder) SealedBytes() int64 {
	return int64(b.offset) + int64(len(b.footer)+markBytes+1+TrailerBytes)
}

// Footer lists the records so far. Later appends do not disturb it.
func (b *Builder) Footer() Footer { return Footer{b.id, b.footer} }

func (b *Builder) appendHeader(dst []byte) []byte {
	b.offset = uint32(stampBytes)
	return appendStamp(dst, b.id, 0)
}

// Append appends r to dst. The segment must stay below 4 GiB.
func (b *Builder) Append(dst []byte, r *Record) ([]byte, Place) {
	if b.offset == 0 {
		dst = b.appendHeader(dst)
	}
	start := len(dst)
	dst = b.deltas.appendHead(append(dst, 0, 0, 0, 0), r)
	headEnd := len(dst)
	dst = append(dst, r.Key...)
	keyEnd, sum := len(dst), checksum(b.id, b.offset, dst[start+crcBytes:])
	dst = binary.LittleEndian.AppendUint16(dst, uint16(sum))
	if len(r.Meta) != 0 {
		dst = append(dst, r.Meta...)
	}
	dst = append(dst, r.Body...)
	place := b.note(r, dst[start+crcBytes:headEnd], len(dst)-start)
	binary.LittleEndian.PutUint32(dst[start:], crc32.Update(sum, castagnoli, dst[keyEnd:]))
	return dst, place
}

// note accounts for a record of size bytes and enters it in the footer.
func (b *Builder) note(r *Record, head []byte, size int) Place {
	shared := sharedPrefix(b.lastKey, r.Key)
	b.footer = append(append(append(b.footer, head...), byte(shared)), r.Key[shared:]...)
	b.lastKey = append(b.lastKey[:shared], r.Key[shared:min(len(r.Key), maxSharedKeyBytes)]...)
	if int64(size)+b.SealedBytes() > math.MaxUint32 {
		panic("segment: a transaction outgrew the format")
	}
	place := Place{b.id, b.offset, uint32(size)}
	b.offset = place.End()
	b.Newest, b.Reach = max(b.Newest, r.Seq), b.Reach|r.Reach()
	if r.Kind.OfValue() {
		b.ValueBytes += int64(size)
	}
	return place
}

func sharedPrefix(a, b []byte) int {
	n, limit := 0, min(len(a), len(b))
	for ; n+8 <= limit; n += 8 {
		if differ := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differ != 0 {
			return n + bits.TrailingZeros64(differ)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// AppendMark closes the records since the last mark: recovery keeps all of them
// or none. It also attests that the segment is durable up to syncedOffset.
func (b *Builder) AppendMark(dst []byte, syncedOffset uint32) []byte {
	return b.appendMark(dst, kindMark, syncedOffset)
}

// AppendSeal is AppendMark for the last time.
func (b *Builder) AppendSeal(dst []byte, syncedOffset uint32) []byte {
	return b.appendMark(dst, kindSeal, syncedOffset)
}

func (b *Builder) appendMark(dst []byte, kind Kind, syncedOffset uint32) []byte {
	if b.offset == 0 {
		dst = b.appendHeader(dst)
	}
	start := len(dst)
	dst = binary.LittleEndian.AppendUint32(append(dst, 0, 0, 0, 0, byte(kind)), syncedOffset)
	binary.LittleEndian.PutUint32(dst[start:], checksum(b.id, b.offset, dst[start+crcBytes:]))
	b.noteMark(kind)
	return dst
}

func (b *Builder) noteMark(kind Kind) {
	b.footer = append(b.footer, byte(kind))
	b.offset += markBytes
}

// Ending is the footer and trailer, which belong at Offset once the segment is
// sealed. Write them only when all before them is durable, since recovery takes
// them as proof of that.
func (b *Builder) Ending() []byte {
	return appendStamp(b.footer, b.id, b.offset+uint32(len(b.footer)), b.offset, checksum(b.id, b.offset, b.footer))
}
