// Package bitmap reads strings as arrays of bits. Bit 0 is the high bit of the
// first byte, and every bit past the end is 0. Its functions change nothing.
package bitmap

import (
	"crypto/subtle"
	"encoding/binary"
	"math/bits"
)

// Bit returns the bit at offset.
func Bit(value []byte, offset int64) byte {
	if offset>>3 >= int64(len(value)) {
		return 0
	}
	return value[offset>>3] >> (7 - offset&7) & 1
}

// Count counts the set bits from first to last, which must lie within value.
func Count(value []byte, first, last int64) int64 {
	span := value[first>>3 : last>>3+1]
	count := -bits.OnesCount8(span[0]&^(0xff>>(first&7))) - bits.OnesCount8(span[len(span)-1]&(0x7f>>(last&7)))
	// Four counts at once keep the processor busier than one.
	for ; len(span) >= 32; span = span[32:] {
		count += onesInWord(span) + onesInWord(span[8:]) + onesInWord(span[16:]) + onesInWord(span[24:])
	}
	for _, b := range span {
		count += bits.OnesCount8(b)
	}
	return int64(count)
}

func onesInWord(word []byte) int { return bits.OnesCount64(binary.LittleEndian.Uint64(word)) }

// Find returns the offset of the first bit equal to bit from first to last,
// which must lie within value, or -1.
func Find(value []byte, bit byte, first, last int64) int64 {
	other := uint64(bit) - 1 // A word without the wanted bit.
	span := value[:last>>3+1]
	mask := byte(0xff) >> (first & 7)
	for i := first >> 3; i < int64(len(span)); i++ {
		if matches := (span[i] ^ byte(other)) & mask; matches != 0 {
			if found := i<<3 + int64(bits.LeadingZeros8(matches)); found <= last {
				return found
			}
			break
		}
		mask = 0xff
		for i+9 <= int64(len(span)) && binary.LittleEndian.Uint64(span[i+1:]) == other {
			i += 8
		}
	}
	return -1
}

// Operator combines bitmaps.
type Operator uint8

// Not takes exactly one bitmap.
const (
	And Operator = iota
	Or
	Xor
	Not
)

// Fold combines source into result, which starts as a copy of the first bitmap,
// and returns it. The shorter of the two counts as padded with zeros.
func (op Operator) Fold(result, source []byte) []byte {
	if missing := len(source) - len(result); missing > 0 {
		result = append(result, make([]byte, missing)...)
	}
	if op == Xor {
		subtle.XORBytes(result, result, source)
		return result
	}
	if op == And {
		clear(result[len(source):])
	}
	i := 0
	for ; i+8 <= len(source); i += 8 {
		word := op.word(binary.LittleEndian.Uint64(result[i:]), binary.LittleEndian.Uint64(source[i:]))
		binary.LittleEndian.PutUint64(result[i:], word)
	}
	for ; i < len(source); i++ {
		result[i] = byte(op.word(uint64(result[i]), uint64(source[i])))
	}
	return result
}

func (op Operator) word(result, source uint64) uint64 {
	switch op {
	case And:
		return result & source
	case Or:
		return result | source
	default:
		return ^source
	}
}
