package number

import (
	"math"
	"strconv"
	"testing"
)

// FuzzNumbers holds the parsers against strconv and each other, and reads back what is printed.
func FuzzNumbers(f *testing.F) {
	for i, text := range []string{
		"", "0", "-0", "-", "+1", "01", " 1", "1 ", "1.0", "-1", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551617",
		"0x1.8p-3", "0x10", "-Infinity", "nan", "5e-324", "1e-999", "1.7976931348623157e308", "1e4932", ".000001234", "1_0",
	} {
		f.Add(text, math.Float64bits(math.Pow(-7.3, float64(i-9))))
	}
	f.Fuzz(func(t *testing.T, text string, bits uint64) {
		want, err := strconv.ParseInt(text, 10, 64)
		canonical := err == nil && strconv.FormatInt(want, 10) == text
		if got, ok := ParseInt([]byte(text)); ok != canonical || ok && got != want {
			t.Errorf("ParseInt(%q) = %d, %v", text, got, ok)
		}

		score, isScore := ParseFloat([]byte(text))
		if want, err := strconv.ParseFloat(text, 64); isScore && err == nil && score != want {
			t.Errorf("ParseFloat(%q) = %v, want %v", text, score, want)
		}
		if bound, isBound := ParseBound([]byte(text)); isBound && math.IsNaN(bound) || isScore && (!isBound || bound != score) {
			t.Errorf("%q is the score %v (%v) but the bound %v (%v)", text, score, isScore, bound, isBound)
		}
		for _, x := range []float64{score, math.Float64frombits(bits)} {
			printed := AppendFloat(nil, x)
			if back, ok := ParseFloat(printed); ok == math.IsNaN(x) || ok && back != x {
				t.Errorf("%v prints as %s, which reads as %v, %v", x, printed, back, ok)
			}
		}

		wide, isWide := ParseExtended([]byte(text))
		if isScore && !isWide && len(text) <= extendedMaxBytes {
			t.Errorf("%q is a double but no long double", text)
		}
		if sum, finite := AppendSum(nil, wide, wide); finite {
			if _, ok := ParseExtended(sum); !ok {
				t.Errorf("twice %q is %s, which is no number", text, sum)
			}
		}
	})
}
