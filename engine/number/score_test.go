package number

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestAppendFloatSpellsAsRedis(t *testing.T) {
	for f, want := range map[float64]string{
		0: "0", -1.5: "-1.5", 1e18: "1000000000000000000", 9e18: "9e+18", 1.5e300: "1.5e+300", 1e-6: "0.000001",
		1e-7: "1e-7", 1.234e-5: "1.234e-5", 0.00123456789: "0.00123456789", 1234567.123: "1234567.123", 1e-320: "1e-320",
		123456789012345678901234: "123456789012345690000000", math.Inf(-1): "-inf",
	} {
		if got := string(AppendFloat(nil, f)); got != want {
			t.Errorf("AppendFloat(%v) = %s, want %s", f, got, want)
		}
	}
}

func TestAppendFloatReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		f := math.Float64frombits(random.Uint64())
		text := string(AppendFloat(nil, f))
		if back, err := strconv.ParseFloat(text, 64); !math.IsNaN(f) && (err != nil || back != f) {
			t.Fatalf("%v printed as %s", f, text)
		}
	}
}

func TestParseBound(t *testing.T) {
	for text, want := range map[string]float64{"": 0, "+1": 1, "1e400": math.Inf(1), "1e-400": 0, "-inf": math.Inf(-1)} {
		if got, ok := ParseBound([]byte(text)); !ok || got != want {
			t.Errorf("ParseBound(%q) = %v, %v", text, got, ok)
		}
	}
	if got, ok := ParseBound([]byte(" 1")); !ok || got != 1 {
		t.Errorf("after a space: %v, %v", got, ok)
	}
	for _, text := range []string{" ", "nan", "1_0", "1 ", "x"} {
		if _, ok := ParseBound([]byte(text)); ok {
			t.Errorf("ParseBound accepted %q", text)
		}
	}
}
