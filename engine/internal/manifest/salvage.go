package manifest

import (
	"encoding/binary"
	"hash/crc32"

	"kvsidecar/engine/internal/segment"
)

// Salvage is Decode for a repair. It mends an entry in which one bit has flipped,
// in place, and reads on past any other. whole reports that it skipped nothing.
func Salvage(data []byte) (contents Contents, whole bool, err error) {
	contents, whole = emptyContents(), true
	for inStep := true; len(data) > 0; {
		entry := entryAt(data, inStep)
		if entry == nil && inStep && mendBit(data) {
			entry = entryAt(data, inStep)
		}
		if inStep = entry != nil; !inStep {
			data, whole = data[1:], false
			continue
		}
		if err := contents.readEntry(entry[frameBytes:]); err != nil {
			return contents, false, err
		}
		data, contents.WholeBytes = data[len(entry):], contents.WholeBytes+int64(len(entry))
	}
	return contents, whole, nil
}

// entryAt spares a search the checksum of what does not even start like an entry.
func entryAt(data []byte, expected bool) []byte {
	if !expected && (len(data) <= frameBytes || data[frameBytes] != segment.Version) {
		return nil
	}
	return wholeEntry(data)
}

// mendBit makes the first entry whole, if that takes one bit.
func mendBit(data []byte) bool {
	for bit := range 8 * min(len(data), frameBytes) {
		if data[bit/8] ^= 1 << (bit % 8); wholeEntry(data) != nil {
			return true
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
	entry := framed(data)
	if entry == nil {
		return false
	}
	// A CRC is linear, so each bit changes it in a way of its own: the last by the
	// polynomial, and each earlier one by one more step of the register.
	difference := binary.LittleEndian.Uint32(entry) ^ crc32.Checksum(entry[4:], castagnoli)
	for bit, change := 8*len(entry)-1, uint32(crc32.Castagnoli); bit >= 8*frameBytes; bit-- {
		if change == difference {
			entry[bit/8] ^= 1 << (bit % 8)
			return true
		}
		change = change>>1 ^ crc32.Castagnoli*(change&1)
	}
	return false
}
