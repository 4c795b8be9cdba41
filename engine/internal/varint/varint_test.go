package varint

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// Streams check their blocks with a Reader, and later read them with binary.Uvarint.
func TestUintAcceptsWhatTheStandardLibraryDoes(t *testing.T) {
	for length := range binary.MaxVarintLen64 + 2 {
		for last := range 256 {
			encoded := append(bytes.Repeat([]byte{0xfe}, length), byte(last))
			r := NewReader(encoded)
			got := r.Uint()
			if want, n := binary.Uvarint(encoded); got != want || r.OK() != (n > 0) {
				t.Errorf("% x reads as %d, %v; want %d, %v", encoded, got, r.OK(), want, n > 0)
			}
		}
	}
}
