package segment

import (
	"bytes"
	"encoding/binary"
)

// Scanned is what reading a segment record by record found.
type Scanned struct {
	// Builder has the whole transactions, and can go on after them.
	Builder *Builder
	// Sealed reports that nothing is missing.
	Sealed bool
	// Stop is the offset of the first bytes that are not a record.
	Stop uint32
	// Synced is the highest offset that any mark attests, even one beyond Stop.
	Synced uint32
	Blobs  []BlobUse
}

// BlobUse is a pointer to a blob, with the offset of the mark before it.
type BlobUse struct {
	Ref        BlobRef
	GroupStart uint32
}

// Scan checks every record of data, a segment's bytes from its start.
func Scan(data []byte, id ID) (Scanned, error) { return scan(data, id, nil) }

func scan(data []byte, id ID, salvage *Salvaged) (Scanned, error) {
	s := Scanned{Builder: NewBuilder(id, 0)}
	header := data[:min(len(data), stampBytes)]
	if salvage != nil && !intact(id, 0, header) {
		salvage.mendBit(header, func() bool { return intact(id, 0, header) })
	}
	ok, err := checkStamp(header, id, 0)
	if err != nil {
		return s, err
	}
	if ok {
		s.rebuild(data[:s.verify(data, id, salvage)])
	}
	if !s.Sealed {
		s.findLaterMarks(data, id)
	}
	return s, nil
}

func markAt(data []byte, id ID, offset uint32) (kind Kind, synced uint32, ok bool) {
	raw := data[offset:]
	if len(raw) < markBytes {
		return 0, 0, false
	}
	kind = Kind(raw[crcBytes])
	ok = (kind == kindMark || kind == kindSeal) && intact(id, offset, raw[:markBytes])
	return kind, binary.LittleEndian.Uint32(raw[crcBytes+1:]), ok
}

// recordAt returns the size of the intact record at offset, if there is one.
func recordAt(data []byte, id ID, offset uint32) (size uint32, ok bool) {
	l, ok := new(deltas).readRecord(data[offset:], new(Record))
	return uint32(l.total()), ok && intact(id, offset, data[offset:][:l.total()])
}

// verify returns the end of the last mark that only intact records precede, or
// such as salvage can vouch for.
func (s *Scanned) verify(data []byte, id ID, salvage *Salvaged) (end uint32) {
	for s.Stop = uint32(stampBytes); !s.Sealed; {
		if kind, synced, ok := markAt(data, id, s.Stop); ok {
			s.Stop += markBytes
			end, s.Synced, s.Sealed = s.Stop, max(s.Synced, synced), kind == kindSeal
			continue
		}
		size, ok := recordAt(data, id, s.Stop)
		if !ok && salvage != nil {
			size, ok = salvage.pass(data, id, s.Stop)
		}
		if !ok {
			break
		}
		s.Stop += size
	}
	return end
}

// rebuild brings the builder to the end of data, which verify has passed.
func (s *Scanned) rebuild(data []byte) {
	if len(data) == 0 {
		return
	}
	var (
		b          = s.Builder
		r          Record
		groupStart uint32
	)
	for b.offset = uint32(stampBytes); int(b.offset) < len(data); {
		raw := data[b.offset:]
		if kind := Kind(raw[crcBytes]); kind == kindMark || kind == kindSeal {
			b.noteMark(kind)
			groupStart = b.offset
			continue
		}
		l, _ := b.deltas.readRecord(raw, &r)
		b.note(&r, raw[crcBytes:crcBytes+l.head], l.total())
		if r.Blob != nil {
			s.Blobs = append(s.Blobs, BlobUse{*r.Blob, groupStart})
		}
	}
}

// findLaterMarks looks past the first bad bytes. A mark there which attests
// that they were synced makes them damage rather than a torn tail.
func (s *Scanned) findLaterMarks(data []byte, id ID) {
	for _, kind := range []Kind{kindMark, kindSeal} {
		for offset := int(s.Stop); offset+markBytes <= len(data); offset++ {
			skip := bytes.IndexByte(data[offset+crcBytes:], byte(kind))
			if skip < 0 {
				break
			}
			offset += skip
			if _, synced, ok := markAt(data, id, uint32(offset)); ok {
				s.Synced = max(s.Synced, synced)
			}
		}
	}
}
