// Package number reads and adds numbers held as text, by Redis's rules, so that
// a value is a number in every protocol or in none.
package number

import "math"

// MaxIntBytes is the length of the longest int64 in decimal, sign included.
const MaxIntBytes = 20

// ParseInt accepts only the canonical decimal form of an int64: no plus sign,
// no leading zeros, no spaces and no "-0".
func ParseInt(text []byte) (int64, bool) {
	digits := text
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) >= MaxIntBytes || (digits[0] == '0' && len(text) > 1) {
		return 0, false
	}
	var magnitude uint64 // Nineteen digits cannot overflow it.
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		magnitude = magnitude*10 + uint64(c-'0')
	}
	switch {
	case negative && magnitude <= 1<<63:
		return int64(-magnitude), true
	case magnitude <= math.MaxInt64:
		return int64(magnitude), true
	}
	return 0, false
}

// AddInt returns a+b, and false if the sum does not fit.
func AddInt(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum > a) == (b > 0)
}
