package number

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// ParseBound reads the end of a score range, for which Redis is laxer than for
// a score: spaces may lead, empty means zero, and a number out of range saturates.
func ParseBound(text []byte) (float64, bool) {
	if len(text) == 0 {
		return 0, true
	}
	text = bytes.TrimLeft(text, " \t\n\v\f\r")
	if f, ok := ParseFloat(text); ok {
		return f, true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, !errors.Is(err, strconv.ErrSyntax) && !math.IsNaN(f) && bytes.IndexByte(text, '_') < 0
}

// AppendFloat prints f as Redis 7.4 prints a score.
func AppendFloat(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.Signbit(f):
		return AppendFloat(append(dst, '-'), -f)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case f <= 1<<62 && f == math.Trunc(f):
		return strconv.AppendInt(dst, int64(f), 10)
	}
	var scratch [32]byte
	digits, scale := grisu2(scratch[:0], f)
	point := len(digits) + scale
	switch exponent := point - 1; {
	case scale >= 0 && scale <= 7:
		return append(append(dst, digits...), "0000000"[:scale]...)
	case scale >= 0 || scale <= -7 && (exponent <= -4 || exponent >= 4):
		return appendScientific(dst, digits, exponent)
	case point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	default:
		return append(append(dst, "0.000000"[:2-point]...), digits...)
	}
}

func appendScientific(dst, digits []byte, exponent int) []byte {
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if exponent >= 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}
