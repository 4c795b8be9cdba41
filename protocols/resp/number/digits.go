package number

import (
	"bytes"
	"strconv"
)

// shortestDigits returns digits such that digits × 10^scale reads back as f.
func shortestDigits(dst []byte, f float64) (digits []byte, scale int) {
	digits, exponent, _ := bytes.Cut(strconv.AppendFloat(dst, f, 'e', -1, 64), []byte("e"))
	scale, _ = strconv.Atoi(string(exponent))
	if len(digits) > 1 {
		digits = append(digits[:1], digits[2:]...)
	}
	return digits, scale - len(digits) + 1
}
