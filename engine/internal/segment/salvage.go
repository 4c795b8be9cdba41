package segment

import (
	"bytes"
	"encoding/binary"
)

// mendableBytes covers any mark, and the head and key of most records.
const mendableBytes = 512

// Salvaged is a scan that gets past damage where it is certain what was hit.
type Salvaged struct {
	Scanned
	// MendedBits were flipped back, as their checksums showed how.
	MendedBits int
	// DamagedKeys are those of records that stay, but can never be read.
	DamagedKeys [][]byte
}

// Salvage is Scan for a repair. It mends data in place.
func Salvage(data []byte, id ID) (s Salvaged, err error) {
	s.Scanned, err = scan(data, id, &s)
	return s, err
}

// pass says how far to skip the bad bytes at offset: by a record whose key is
// known, or not at all because they have been mended.
func (s *Salvaged) pass(data []byte, id ID, offset uint32) (skip uint32, ok bool) {
	var r Record
	if l, ok := new(deltas).readRecord(data[offset:], &r); ok {
		throughKey := data[offset:][crcBytes : crcBytes+l.head+l.key+keyCheckBytes]
		keyEnd := len(throughKey) - keyCheckBytes
		if uint16(checksum(id, offset, throughKey[:keyEnd])) == binary.LittleEndian.Uint16(throughKey[keyEnd:]) {
			if r.Kind == Put || r.Kind == Change {
				s.DamagedKeys = append(s.DamagedKeys, bytes.Clone(r.Key))
			}
			return uint32(l.total()), true
		}
	}
	return 0, s.mendBit(data[offset:][:min(len(data)-int(offset), mendableBytes)], func() bool {
		_, _, isMark := markAt(data, id, offset)
		_, isRecord := recordAt(data, id, offset)
		return isMark || isRecord
	})
}

// mendBit looks for the one bit of suspect that has to be flipped for whole to hold.
func (s *Salvaged) mendBit(suspect []byte, whole func() bool) bool {
	for bit := range 8 * len(suspect) {
		if suspect[bit/8] ^= 1 << (bit % 8); whole() {
			s.MendedBits++
			return true
		}
		suspect[bit/8] ^= 1 << (bit % 8)
	}
	return false
}
