package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"kvsidecar/engine/internal/varint"
)

// Version is the format of the whole data directory.
const Version = 1

// ErrNewerFormat refuses files that a later release wrote.
var ErrNewerFormat = errors.New("the data directory has a newer format than this kvsidecar reads; run a newer release")

// ID numbers a segment. Those that clients wrote count up from 1 without gaps,
// and those that reclaim wrote count up from FirstSurvivors.
type ID uint32

// FirstSurvivors is the lowest ID of a segment written by reclaim.
const FirstSurvivors ID = 1 << 31

// Survivors reports whether reclaim wrote the segment.
func (id ID) Survivors() bool { return id >= FirstSurvivors }

// FileName is the segment's name in the data directory.
func (id ID) FileName() string { return fmt.Sprintf("%08x.seg", uint32(id)) }

// ParseFileName is the inverse of FileName.
func ParseFileName(name string) (ID, bool) {
	n, err := strconv.ParseUint(strings.TrimSuffix(name, ".seg"), 16, 32)
	return ID(n), err == nil && n != 0 && ID(n).FileName() == name
}

// Position is a point in the log that clients wrote. Later points are greater.
type Position uint64

// PositionOf is the point at offset in a segment.
func PositionOf(id ID, offset uint32) Position { return Position(id)<<32 | Position(offset) }

const (
	magic = "KVSC"
	// stampBytes covers crc32c(4) magic(4) version(4), which is a segment's
	// header and also starts its trailer.
	stampBytes = crcBytes + len(magic) + 4
	// TrailerBytes covers the stamp, footerOffset(4) and footerChecksum(4).
	TrailerBytes = stampBytes + 8
)

// appendStamp appends a stamp whose checksum also covers the fields after it.
func appendStamp(dst []byte, id ID, offset uint32, fields ...uint32) []byte {
	start := len(dst)
	dst = append(append(dst, 0, 0, 0, 0), magic...)
	dst = binary.LittleEndian.AppendUint32(dst, Version)
	for _, field := range fields {
		dst = binary.LittleEndian.AppendUint32(dst, field)
	}
	binary.LittleEndian.PutUint32(dst[start:], checksum(id, offset, dst[start+crcBytes:]))
	return dst
}

func checkStamp(raw []byte, id ID, offset uint32) (ok bool, err error) {
	if len(raw) < stampBytes || !intact(id, offset, raw) || string(raw[crcBytes:crcBytes+len(magic)]) != magic {
		return false, nil
	}
	if version := binary.LittleEndian.Uint32(raw[stampBytes-4:]); version != Version {
		return false, fmt.Errorf("%s has format %d: %w", id.FileName(), version, ErrNewerFormat)
	}
	return true, nil
}

// Trailer locates a sealed segment's footer.
type Trailer struct {
	Footer   Place
	checksum uint32
}

// ReadTrailer decodes the last TrailerBytes of a file of fileBytes, and reports
// whether they are a trailer.
func ReadTrailer(raw []byte, id ID, fileBytes int64) (Trailer, bool, error) {
	offset := uint32(fileBytes) - uint32(TrailerBytes)
	if ok, err := checkStamp(raw, id, offset); !ok {
		return Trailer{}, false, err
	}
	start := binary.LittleEndian.Uint32(raw[stampBytes:])
	return Trailer{Place{id, start, offset - start}, binary.LittleEndian.Uint32(raw[stampBytes+4:])}, start <= offset, nil
}

// Check returns the footer if raw, the bytes at t.Footer, are intact.
func (t Trailer) Check(raw []byte) (Footer, bool) {
	return Footer{t.Footer.Segment, raw}, checksum(t.Footer.Segment, t.Footer.Offset, raw) == t.checksum
}

// Footer lists a segment's records without their values.
type Footer struct {
	ID      ID
	entries []byte
}

// Walk visits each record in order, until visit returns false. The record has
// no Meta or Body, and is overwritten by the next one.
func (f Footer) Walk(visit func(*Record, Place) bool) error {
	var (
		d deltas
		r Record
	)
	c, offset := varint.NewReader(f.entries), uint32(stampBytes)
	for c.More() {
		if kind := Kind(c.Rest()[0]); (kind == kindMark || kind == kindSeal) && offset <= math.MaxUint32-markBytes {
			c.Take(1)
			offset += markBytes
			continue
		}
		l, ok := d.readHead(c.Rest(), &r)
		c.Take(l.head)
		shared := int(c.Byte())
		rest := c.Take(l.key - shared)
		if !ok || !c.OK() || shared > len(r.Key) || int(offset)+l.total() > math.MaxUint32 {
			return Damage(f.ID, offset, "malformed footer entry")
		}
		r.Key = append(r.Key[:shared], rest...)
		place := Place{f.ID, offset, uint32(l.total())}
		if !visit(&r, place) {
			break
		}
		offset = place.End()
	}
	return nil
}
