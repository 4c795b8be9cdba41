// Package number reads and prints numbers by Redis's rules, which are stricter
// than strconv's for integers and follow C's strtod for doubles.
package number

import (
	"bytes"
	"math"
	"strconv"
)

// ParseInt reads a canonical decimal: no plus sign, spaces or leading zeros.
func ParseInt(text []byte) (int64, bool) {
	negative := len(text) > 1 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 19 || text[0] == '0' && (negative || len(text) > 1) {
		return 0, false
	}
	var n uint64
	for _, b := range text {
		if b-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(b-'0')
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}

// ParseFloat reads a score or an increment. It refuses NaN, and a number too
// large or too small for a double.
func ParseFloat(text []byte) (float64, bool) {
	f, inRange, ok := strtod(text)
	return f, ok && inRange
}

// ParseBound reads the end of a score range, for which Redis is laxer: spaces
// may lead, empty means zero, and a number out of range saturates.
func ParseBound(text []byte) (float64, bool) {
	if len(text) == 0 {
		return 0, true
	}
	f, _, ok := strtod(bytes.TrimLeft(text, " \t\n\v\f\r"))
	return f, ok
}

func strtod(text []byte) (f float64, inRange, ok bool) {
	if n, ok := ParseInt(text); ok {
		return float64(n), true, true
	}
	if bytes.IndexByte(text, '_') >= 0 {
		return 0, false, false
	}
	exponentMarks := "eE"
	if bytes.ContainsAny(text, "xX") {
		exponentMarks = "pP"
		if !bytes.ContainsAny(text, exponentMarks) {
			text = append(text[:len(text):len(text)], "p0"...) // Optional in C, required in Go.
		}
	}
	f, err := strconv.ParseFloat(string(text), 64)
	switch {
	case err != nil:
		return f, false, math.IsInf(f, 0)
	case f != 0:
		return f, true, !math.IsNaN(f)
	}
	if end := bytes.IndexAny(text, exponentMarks); end >= 0 {
		text = text[:end]
	}
	return f, len(bytes.Trim(text, "+-0.xX")) == 0, true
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
	digits, scale := shortestDigits(scratch[:0], f)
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
