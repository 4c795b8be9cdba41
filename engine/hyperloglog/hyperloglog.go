// Package hyperloglog counts distinct elements approximately, in strings laid
// out exactly as Redis's, so that a value copied between the two keeps working:
//
//	"HYLL" | encoding | 3 unused | cached count, 8 bytes | registers
//
// There are 16,384 registers, either packed in six bits each (dense) or
// run-length encoded (sparse).
package hyperloglog

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

const (
	indexBits     = 14
	registerCount = 1 << indexBits
	registerBits  = 6
	registerMask  = 1<<registerBits - 1
	rankBits      = 64 - indexBits

	magic       = "HYLL"
	encodingAt  = 4
	cacheAt     = 8
	headerBytes = 16
	denseBytes  = headerBytes + registerCount*registerBits/8

	encodingDense  = 0
	encodingSparse = 1

	// The top bit of the cached count says that it is out of date.
	staleAt  = headerBytes - 1
	staleBit = 0x80
)

// What can be wrong with a string that is taken for a sketch.
var (
	ErrNotSketch = errors.New("not a HyperLogLog")
	ErrCorrupt   = errors.New("corrupt HyperLogLog")
)

// Sketch is a string whose header has been checked.
type Sketch []byte

// New returns a sketch of no elements.
func New() Sketch {
	s := make(Sketch, headerBytes, 2*headerBytes)
	copy(s, magic)
	s[encodingAt], s[staleAt] = encodingSparse, staleBit
	return appendRun(s, run{length: registerCount})
}

// Parse checks value's header. The sketch shares its bytes.
func Parse(value []byte) (Sketch, error) {
	if len(value) < headerBytes || string(value[:len(magic)]) != magic || value[encodingAt] > encodingSparse ||
		value[encodingAt] == encodingDense && len(value) != denseBytes {
		return nil, ErrNotSketch
	}
	return value, nil
}

// Dense reports whether the registers have fixed places.
func (s Sketch) Dense() bool { return s[encodingAt] == encodingDense }

// Stale reports whether the cached count is marked as out of date.
func (s Sketch) Stale() bool { return s[staleAt]&staleBit != 0 }

// Mark is what one element says: a register is at least Rank.
type Mark struct {
	Register int
	Rank     uint8
}

// MarkOf hashes an element.
func MarkOf(element []byte) Mark {
	hash := murmur64A(element)
	return Mark{int(hash % registerCount), uint8(bits.TrailingZeros64(hash>>indexBits|1<<rankBits)) + 1}
}

// murmur64A is MurmurHash64A with the seed that the format fixes.
func murmur64A(data []byte) uint64 {
	const seed, multiplier, shift = 0xadc83b19, 0xc6a4a7935bd1e995, 47
	hash := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		hash = (hash ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		var rest [8]byte
		copy(rest[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(rest[:])) * multiplier
	}
	hash = (hash ^ hash>>shift) * multiplier
	return hash ^ hash>>shift
}

// AppendPatch appends the one or two bytes that record m in a dense sketch, and
// returns where they go. It appends nothing if the sketch already implies m.
func (s Sketch) AppendPatch(dst []byte, m Mark) (patch []byte, offset int) {
	offset, shift := headerBytes+m.Register*registerBits/8, m.Register*registerBits%8
	var pair [2]byte
	size := copy(pair[:], s[offset:])
	word := binary.LittleEndian.Uint16(pair[:])
	if uint8(word>>shift&registerMask) >= m.Rank {
		return dst, offset
	}
	binary.LittleEndian.PutUint16(pair[:], word&^(registerMask<<shift)|uint16(m.Rank)<<shift)
	return append(dst, pair[:size]...), offset
}

// Add records m in place and returns the sketch, which may have moved.
func (s Sketch) Add(m Mark) (updated Sketch, changed bool, err error) {
	if s.Dense() {
		var buffer [2]byte
		patch, offset := s.AppendPatch(buffer[:0], m)
		changed = copy(s[offset:], patch) > 0
	} else if s, changed, err = s.addSparse(m); err != nil {
		return nil, false, err
	}
	if changed {
		s[staleAt] |= staleBit
	}
	return s, changed, nil
}

// Count estimates the number of distinct elements. Unlike Redis it does not
// store the answer in the header, because a read must write nothing.
func (s Sketch) Count() (int64, error) {
	if !s.Stale() {
		return int64(binary.LittleEndian.Uint64(s[cacheAt:])), nil
	}
	if s.Dense() {
		var u Union
		err := u.Include(s)
		return u.Count(), err
	}
	var h histogram
	if err := s.eachRun(func(_ int, r run) { h[r.rank] += int32(r.length) }); err != nil {
		return 0, err
	}
	return h.estimate(), nil
}
