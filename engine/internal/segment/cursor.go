package segment

import (
	"encoding/binary"
	"math"
)

// Cursor reads untrusted bytes. After the first read that does not fit, Failed
// is set and every read gives zero, so callers check once, at the end.
type Cursor struct {
	Rest   []byte
	Failed bool
}

func (c *Cursor) fail() { c.Rest, c.Failed = nil, true }

// Bytes reads n bytes without copying them.
func (c *Cursor) Bytes(n int) []byte {
	if uint(n) > uint(len(c.Rest)) {
		c.fail()
		return nil
	}
	taken := c.Rest[:n]
	c.Rest = c.Rest[n:]
	return taken
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if b := c.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// Uvarint reads an unsigned varint.
func (c *Cursor) Uvarint() uint64 {
	value, n := binary.Uvarint(c.Rest)
	if n <= 0 {
		c.fail()
		return 0
	}
	c.Rest = c.Rest[n:]
	return value
}

// Varint reads a signed varint.
func (c *Cursor) Varint() int64 {
	zigzag := c.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Length reads an unsigned varint that fits 32 bits.
func (c *Cursor) Length() int {
	value := c.Uvarint()
	if value > math.MaxUint32 {
		c.fail()
		return 0
	}
	return int(value)
}
