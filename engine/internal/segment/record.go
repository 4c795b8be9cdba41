// Package segment is the byte format of the log's files. It does no I/O.
//
//	segment  header, records and marks, seal, footer, trailer
//	record   crc32c(4) head key keyCheck(2) meta body
//	head     tag(1) [extras(1)] step keyLength bodyLength [Δdeadline]
//	         [space] [fields] [hash(32) blobLength] [metaLength]
//	mark     crc32c(4) tag(1) syncedOffset(4)
//	footer   for each record: head sharedKeyBytes(1) restOfKey; for each mark: tag
//
// Unsized numbers are varints, and Δ is the signed difference from the previous
// record that has the field; step is twice Δseq, plus one if Δdeadline follows.
// A checksum is seeded with its segment and offset, so bytes in the wrong place
// never pass. keyCheck is the low half of the checksum so far: it tells a repair
// whose record is damaged. docs/disk-format.md has the rest.
package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"kvsidecar/engine/internal/varint"
)

// Seq is a place in the store's one history.
type Seq uint64

// SpaceID names one life of a namespace, from its first key to its flush.
type SpaceID uint64

// Kind says what a record does.
type Kind uint8

// The kinds of record.
const (
	// Put gives a key a whole new value.
	Put Kind = iota + 1
	// Change adds to the key's last Put.
	Change
	// Retime changes only the deadline.
	Retime
	// Delete removes the key.
	Delete
	// Bind makes the namespace named by Key mean Space, or nothing if that is 0.
	Bind
	// kindMark closes a run of whole transactions.
	kindMark
	// kindSeal is the last mark of a segment.
	kindSeal
)

// OfValue reports whether records of this kind are part of a key's value, and
// so can be live.
func (k Kind) OfValue() bool { return k <= Retime }

// Notes tell a reader of history what a record alone would not. Recovery ignores them.
type Notes uint8

const (
	// Displaces marks a collection that replaced a string, and the Bind of a flush or swap.
	Displaces Notes = 0x20 << iota
	// AfterVanish marks a new key that may have expired or been evicted lately.
	AfterVanish
	// Interim marks an empty string that the same command goes on to fill.
	Interim
)

// BlobRef names a value that is kept in a file of its own.
type BlobRef struct {
	Hash  [32]byte
	Bytes int64
}

// Record is one effect on one key. Its slices alias what it was decoded from.
type Record struct {
	Kind Kind
	Type uint8
	// Damaged stands in for a record that failed its checksum when reclaim
	// came to copy it.
	Damaged bool
	Notes   Notes
	Seq     Seq
	Space   SpaceID
	// DeadlineMs is the key's deadline after this record. 0 means never.
	DeadlineMs      int64
	Fields          FieldTimes
	Blob            *BlobRef
	Key, Meta, Body []byte
}

// FieldTimes tell when a hash's fields expire, so that it need not be read to know.
// 0 means never.
type FieldTimes struct{ FirstMs, LastMs int64 }

// append writes one number if the two are equal. Otherwise the first is negated.
func (f FieldTimes) append(dst []byte) []byte {
	if f.FirstMs != f.LastMs {
		dst = binary.AppendVarint(dst, -f.FirstMs)
	}
	return binary.AppendVarint(dst, f.LastMs)
}

func readFieldTimes(c *varint.Reader) FieldTimes {
	ms := c.Int()
	if ms < 0 {
		return FieldTimes{-ms, c.Int()}
	}
	return FieldTimes{ms, ms}
}

// Place locates a record.
type Place struct {
	Segment       ID
	Offset, Bytes uint32
}

// End is the offset just past the record.
func (p Place) End() uint32 { return p.Offset + p.Bytes }

// ErrDamaged marks bytes that are not what was written.
var ErrDamaged = errors.New("damaged data")

// DamageError is an ErrDamaged that names its place.
type DamageError struct {
	Segment ID
	Offset  uint32
	What    string
}

// Damage returns a *DamageError.
func Damage(id ID, offset uint32, what string) error { return &DamageError{id, offset, what} }

func (e *DamageError) Error() string {
	return fmt.Sprintf("%v in %s at offset %d: %s", ErrDamaged, e.Segment.FileName(), e.Offset, e.What)
}

func (e *DamageError) Unwrap() error { return ErrDamaged }

const (
	tagKind        = 0x07
	tagTypeShift   = 3
	tagHasDeadline = 0x40
	tagHasExtras   = 0x80
	// lastType is the highest that the engine has; the tag has room for one more.
	lastType = 6

	extraSpace   = 0x01
	extraFields  = 0x02
	extraBlob    = 0x04
	extraMeta    = 0x08
	extraDamaged = 0x10
	extraNotes   = byte(Displaces | AfterVanish | Interim)

	crcBytes      = 4
	keyCheckBytes = 2
	markBytes     = crcBytes + 1 + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(id ID, offset uint32, data []byte) uint32 {
	return crc32.Update(uint32(id)*0x9e3779b1^offset, castagnoli, data)
}

// intact reports whether raw, found at offset, starts with the checksum of its rest.
func intact(id ID, offset uint32, raw []byte) bool {
	return len(raw) > crcBytes && binary.LittleEndian.Uint32(raw) == checksum(id, offset, raw[crcBytes:])
}

// deltas is what a head is relative to.
type deltas struct {
	seq        Seq
	space      SpaceID
	deadlineMs int64
}

func (d *deltas) appendHead(dst []byte, r *Record) []byte {
	tag := byte(r.Kind) | r.Type<<tagTypeShift
	if r.DeadlineMs != 0 {
		tag |= tagHasDeadline
	}
	extras := flagIf(r.Space != d.space, extraSpace) | flagIf(r.Fields.FirstMs != 0, extraFields) |
		flagIf(r.Blob != nil, extraBlob) | flagIf(len(r.Meta) != 0, extraMeta) | flagIf(r.Damaged, extraDamaged) | byte(r.Notes)
	if extras == 0 {
		dst = append(dst, tag)
	} else {
		dst = append(dst, tag|tagHasExtras, extras)
	}
	moved := r.DeadlineMs != 0 && r.DeadlineMs != d.deadlineMs
	dst = binary.AppendVarint(dst, int64(r.Seq-d.seq)<<1|int64(flagIf(moved, 1)))
	dst = binary.AppendUvarint(dst, uint64(len(r.Key)))
	dst = binary.AppendUvarint(dst, uint64(len(r.Body)))
	d.seq = r.Seq
	if moved {
		dst = binary.AppendVarint(dst, r.DeadlineMs-d.deadlineMs)
		d.deadlineMs = r.DeadlineMs
	}
	if extras&extraSpace != 0 {
		dst = binary.AppendUvarint(dst, uint64(r.Space))
		d.space = r.Space
	}
	if extras&extraFields != 0 {
		dst = r.Fields.append(dst)
	}
	if extras&extraBlob != 0 {
		dst = binary.AppendUvarint(append(dst, r.Blob.Hash[:]...), uint64(r.Blob.Bytes))
	}
	if extras&extraMeta != 0 {
		dst = binary.AppendUvarint(dst, uint64(len(r.Meta)))
	}
	return dst
}

func flagIf(on bool, flag byte) byte {
	if on {
		return flag
	}
	return 0
}

// lengths are the sizes of a record's parts after its checksum.
type lengths struct{ head, key, meta, body int }

func (l lengths) total() int { return crcBytes + l.head + l.key + keyCheckBytes + l.meta + l.body }

// readHead decodes all of r but its slices.
func (d *deltas) readHead(src []byte, r *Record) (l lengths, ok bool) {
	c := varint.NewReader(src)
	tag, extras := c.Byte(), byte(0)
	if tag&tagHasExtras != 0 {
		extras = c.Byte()
	}
	r.Kind, r.Type, r.Damaged = Kind(tag&tagKind), tag>>tagTypeShift&7, extras&extraDamaged != 0
	r.Notes, r.DeadlineMs, r.Fields, r.Blob = Notes(extras&extraNotes), 0, FieldTimes{}, nil
	zigzag, key, body := c.Uint(), c.Uint(), c.Uint()
	step := varint.Signed(zigzag)
	d.seq += Seq(step >> 1)
	if l.key, l.body = int(key), int(body); key|body > math.MaxUint32 {
		return lengths{}, false
	}
	if step&1 != 0 {
		d.deadlineMs += c.Int()
	}
	if tag&tagHasDeadline != 0 {
		r.DeadlineMs = d.deadlineMs
	}
	if extras&extraSpace != 0 {
		d.space = SpaceID(c.Uint())
	}
	if extras&extraFields != 0 {
		r.Fields = readFieldTimes(&c)
	}
	if extras&extraBlob != 0 {
		r.Blob = new(BlobRef)
		copy(r.Blob.Hash[:], c.Take(len(r.Blob.Hash)))
		r.Blob.Bytes = int64(c.Length())
	}
	if extras&extraMeta != 0 {
		l.meta = c.Length()
	}
	r.Seq, r.Space, l.head = d.seq, d.space, len(src)-len(c.Rest())
	typed := r.Type <= lastType && (r.Type != 0 || r.Kind != Put)
	return l, c.OK() && r.Kind >= Put && r.Kind <= Bind && typed && l.total() <= math.MaxUint32
}

// readRecord decodes the record that src starts with, without checking its sum.
func (d *deltas) readRecord(src []byte, r *Record) (l lengths, ok bool) {
	if len(src) <= crcBytes {
		return l, false
	}
	if l, ok = d.readHead(src[crcBytes:], r); !ok || l.total() > len(src) {
		return l, false
	}
	rest := src[crcBytes+l.head : l.total() : l.total()]
	r.Key, rest = rest[:l.key], rest[l.key+keyCheckBytes:]
	r.Meta, r.Body = rest[:l.meta], rest[l.meta:]
	return l, true
}

// Decode checks and decodes raw, the bytes at place. Seq, Space and DeadlineMs
// are relative to earlier records, so a lone record does not give them.
func Decode(raw []byte, place Place, r *Record) error {
	if !intact(place.Segment, place.Offset, raw) {
		return Damage(place.Segment, place.Offset, "wrong checksum")
	}
	var none deltas
	if l, ok := none.readRecord(raw, r); !ok || l.total() != len(raw) {
		return Damage(place.Segment, place.Offset, "malformed record")
	}
	if r.Damaged {
		return Damage(place.Segment, place.Offset, "the record was already damaged when it was moved here")
	}
	r.Seq, r.Space, r.DeadlineMs = 0, 0, 0
	return nil
}
