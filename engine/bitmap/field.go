package bitmap

import "math"

// Field is an integer stored in a run of bits, high bit first.
type Field struct {
	Offset int64
	Bits   int // 1 to 64 if signed, and otherwise 1 to 63.
	Signed bool
}

// MaxFieldBytes is the most bytes that a field can touch.
const MaxFieldBytes = 9

// Overflow says what to do with a number that does not fit its field.
type Overflow uint8

// Wrap keeps the low bits, Saturate takes the nearest number that fits, and
// Fail leaves the field alone.
const (
	Wrap Overflow = iota
	Saturate
	Fail
)

// Bytes returns the range of bytes that the field touches.
func (f Field) Bytes() (start, end int) {
	return int(f.Offset >> 3), int((f.Offset+int64(f.Bits)-1)>>3) + 1
}

// Get reads the field.
func (f Field) Get(value []byte) int64 {
	var n int64
	for i := range int64(f.Bits) {
		n = n<<1 | int64(Bit(value, f.Offset+i))
	}
	return f.wrap(n)
}

// AppendPatch appends the bytes that the field touches, as they would be with n in it.
func (f Field) AppendPatch(dst, value []byte, n int64) []byte {
	start, end := f.Bytes()
	var patch [MaxFieldBytes]byte
	copy(patch[:], value[min(start, len(value)):])
	for i := range f.Bits {
		at := int(f.Offset&7) + i
		shift := 7 - at&7
		patch[at>>3] = patch[at>>3]&^(1<<shift) | byte(n>>(f.Bits-1-i)&1)<<shift
	}
	return append(dst, patch[:end-start]...)
}

func (f Field) wrap(n int64) int64 {
	spare := 64 - f.Bits
	if f.Signed {
		return n << spare >> spare
	}
	return int64(uint64(n) << spare >> spare)
}

// Fit returns the number to store for n, and false if the field is to be left alone.
// As in Redis, a negative number is too large for an unsigned field.
func (f Field) Fit(n int64, overflow Overflow) (int64, bool) {
	return f.resolve(n, f.wrap(n) == n, n > 0 || !f.Signed, overflow)
}

// Add is Fit for the sum of the field's present number and delta.
func (f Field) Add(present, delta int64, overflow Overflow) (int64, bool) {
	sum := present + delta
	return f.resolve(sum, (sum > present) == (delta > 0) && f.wrap(sum) == sum, delta > 0, overflow)
}

func (f Field) resolve(n int64, fits, tooLarge bool, overflow Overflow) (int64, bool) {
	if fits || overflow != Saturate {
		return f.wrap(n), fits || overflow == Wrap
	}
	lowest, highest := int64(0), int64(math.MaxInt64)>>(64-f.Bits)
	if f.Signed {
		lowest = -highest - 1
	} else {
		highest = highest<<1 | 1
	}
	if tooLarge {
		return highest, true
	}
	return lowest, true
}
