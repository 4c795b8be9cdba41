package number

import (
	"math"
	"math/big"
	"math/bits"
	"sync"
)

// A binary is mantissa × 2^exponent.
type binary struct {
	mantissa uint64
	exponent int
}

const firstPower, powerStep = -348, 8

// powersOfTen holds every eighth power from firstPower on.
var powersOfTen = sync.OnceValue(func() []binary {
	powers := make([]binary, 87)
	for i := range powers {
		n := int64(firstPower + i*powerStep)
		exact := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(n, -n)), nil))
		if n < 0 {
			exact.Inv(exact)
		}
		rounded := new(big.Float).SetPrec(64).SetRat(exact)
		powers[i].exponent = rounded.MantExp(nil) - 64
		powers[i].mantissa, _ = rounded.SetMantExp(rounded, -powers[i].exponent).Uint64()
	}
	return powers
})

// grisu2 appends digits such that digits × 10^scale reads back as f, which must
// be positive and finite. This is Loitsch's Grisu2, which Redis uses. strconv
// finds the closest of the shortest spellings, and so now and then ends on
// another digit than Redis does.
func grisu2(dst []byte, f float64) (digits []byte, scale int) {
	const hidden = 1 << 52
	v := binary{math.Float64bits(f) & (hidden - 1), -1074}
	if biased := int(math.Float64bits(f) >> 52); biased > 0 {
		v = binary{v.mantissa | hidden, biased - 1075}
	}
	// Anything between the midpoints to f's neighbours reads back as f.
	shift := bits.LeadingZeros64(v.mantissa)
	middle, halfGap := v.mantissa<<shift, uint64(1)<<(shift-1)
	low, high := middle-halfGap, middle+halfGap
	if v.mantissa == hidden {
		low += halfGap / 2
	}
	exponent := v.exponent - shift

	powers := powersOfTen()
	i := (int(float64(-exponent-len(powers))*math.Ln2/math.Ln10) - firstPower) / powerStep
	for exponent+powers[i].exponent+64 < -60 {
		i++
	}
	for exponent+powers[i].exponent+64 > -32 {
		i--
	}
	scaled := func(x uint64) uint64 {
		hi, lo := bits.Mul64(x, powers[i].mantissa)
		return hi + lo>>63
	}
	low, middle, high = scaled(low)+1, scaled(middle), scaled(high)-1
	digits, scale = digitsWithin(dst, high, high-low, high-middle, -(exponent + powers[i].exponent + 64))
	return digits, scale - firstPower - i*powerStep
}

// digitsWithin spells high, a number with point fractional bits, until what is
// left of it is within slack, then lowers the last digit towards high - excess.
func digitsWithin(digits []byte, high, slack, excess uint64, point int) (_ []byte, scale int) {
	scale, unit := 0, uint64(1)<<point
	for ; unit <= high/10; unit *= 10 {
		scale++
	}
	for {
		digits = append(digits, byte('0'+high/unit))
		high %= unit
		if high < slack || high == slack && scale >= 0 {
			break
		}
		if scale--; scale >= 0 {
			unit /= 10
		} else {
			high, slack, excess = high*10, slack*10, excess*10
		}
	}
	for high < excess && slack-high >= unit && (high+unit < excess || excess-high > high+unit-excess) {
		digits[len(digits)-1]--
		high += unit
	}
	return digits, scale
}
