package number

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
)

// The x87 long double, in which Redis adds floats on x86-64.
const (
	extendedBits        = 64
	extendedMaxExponent = 16384
	extendedMinExponent = -16444
	extendedDecimals    = 17
	extendedMaxBytes    = 5*1024 - 1
)

// ParseFloat reads a double as C's strtod does, but refuses NaN, spaces, and
// numbers too large or too small to hold. "inf" is a number.
func ParseFloat(text []byte) (float64, bool) {
	if n, ok := ParseInt(text); ok {
		return float64(n), true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err == nil && f != 0 && !math.IsNaN(f) && bytes.IndexByte(text, '_') < 0 {
		return f, true
	}
	// strconv hides underflow, and takes hexadecimal only with an exponent.
	wide, ok := ParseExtended(text)
	if !ok {
		return 0, false
	}
	f, _ = wide.value.Float64()
	return f, math.IsInf(f, 0) == wide.IsInf() && (f == 0) == (wide.value.Sign() == 0)
}

// Extended is a float with a 64-bit mantissa, in which 0.1 plus 0.2 prints as
// 0.3. The zero value is 0.
type Extended struct{ value *big.Float }

// ParseExtended is ParseFloat in extended precision.
func ParseExtended(text []byte) (Extended, bool) {
	if len(text) == 0 || len(text) > extendedMaxBytes {
		return Extended{}, false
	}
	body := bytes.ToLower(text)
	negative := body[0] == '-'
	if negative || body[0] == '+' {
		body = body[1:]
	}
	if string(body) == "inf" || string(body) == "infinity" {
		return Extended{new(big.Float).SetInf(negative)}, true
	}
	base := 10
	body, hex := bytes.CutPrefix(body, []byte("0x"))
	if hex {
		base = 16
	}
	if len(body) == 0 || body[0] == '-' || body[0] == '+' || (!hex && bytes.IndexByte(body, 'p') >= 0) {
		return Extended{}, false
	}
	value, _, err := big.ParseFloat(string(body), base, extendedBits, big.ToNearestEven)
	if err != nil || !inExtendedRange(value) {
		return Extended{}, false
	}
	if rest := bytes.TrimLeft(body, "0."); value.Sign() == 0 && len(rest) > 0 && rest[0] <= '9' {
		return Extended{}, false // Underflow: some digit before the exponent is not 0.
	}
	if negative {
		value.Neg(value)
	}
	return Extended{value}, true
}

func inExtendedRange(f *big.Float) bool {
	exponent := f.MantExp(nil)
	return !f.IsInf() && exponent <= extendedMaxExponent && exponent >= extendedMinExponent
}

// IsInf reports whether x is plus or minus infinity.
func (x Extended) IsInf() bool { return x.value != nil && x.value.IsInf() }

// AppendSum appends x+y with at most 17 decimals and no exponent, as
// INCRBYFLOAT stores it. It reports false if the sum is not finite.
func AppendSum(dst []byte, x, y Extended) ([]byte, bool) {
	sum := new(big.Float).SetPrec(extendedBits)
	for _, term := range [...]Extended{x, y} {
		if term.IsInf() {
			return dst, false
		}
		if term.value != nil {
			sum.Add(sum, term.value)
		}
	}
	if sum.MantExp(nil) > extendedMaxExponent {
		return dst, false
	}
	text := bytes.TrimRight(sum.Append(nil, 'f', extendedDecimals), "0")
	text = bytes.TrimSuffix(text, []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	return append(dst, text...), true
}
