package number

import (
	"math"
	"testing"
)

func TestAddInt(t *testing.T) {
	for _, c := range []struct {
		a, b int64
		fits bool
	}{
		{5, 0, true}, {math.MaxInt64, 1, false}, {math.MinInt64, -1, false},
		{0, math.MinInt64, true}, {-1, math.MinInt64, false}, {math.MaxInt64, math.MinInt64, true},
	} {
		if _, fits := AddInt(c.a, c.b); fits != c.fits {
			t.Errorf("AddInt(%d, %d) fits = %v", c.a, c.b, fits)
		}
	}
}

func TestParseFloat(t *testing.T) {
	for text, want := range map[string]float64{
		"1": 1, "+1.5": 1.5, ".5": .5, "5.": 5, "1e3": 1000, "0x10": 16, "0x1p-1": .5, "0.0": 0, "007": 7,
		"inf": math.Inf(1), "-Infinity": math.Inf(-1), "5e-324": 5e-324,
	} {
		if got, ok := ParseFloat([]byte(text)); !ok || got != want {
			t.Errorf("ParseFloat(%q) = %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{
		"", " 1", "1 ", "nan", "1e", "--1", "1_0", "0x1_0p0", "1p3", "0x", "0xinf", "0b1", "1e999", "1e-999", "1e-1000000000", ".",
	} {
		if got, ok := ParseFloat([]byte(text)); ok {
			t.Errorf("ParseFloat(%q) = %v", text, got)
		}
	}
}

func TestAppendSum(t *testing.T) {
	for _, c := range [][3]string{
		{"0.1", "0.2", "0.3"}, {"0", "10.5", "10.5"}, {"17179869184", "1.5", "17179869185.5"}, {"5.0e3", "2.0e2", "5200"},
		{"0", "-1e-30", "0"}, {"1000", "0.1", "1000.09999999999999998"}, {"1", "inf", ""}, {"1e4932", "1e4932", ""},
	} {
		x, okX := ParseExtended([]byte(c[0]))
		y, okY := ParseExtended([]byte(c[1]))
		if got, finite := AppendSum(nil, x, y); !okX || !okY || string(got) != c[2] || finite != (c[2] != "") {
			t.Errorf("%s + %s = %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
