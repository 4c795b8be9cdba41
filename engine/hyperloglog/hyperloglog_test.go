package hyperloglog

import (
	"math"
	"slices"
	"strconv"
	"testing"
)

func TestCountStaysCloseFromSparseToDense(t *testing.T) {
	s := New()
	for n := 1; n <= 100_000; n++ {
		var err error
		if s, _, err = s.Add(MarkOf([]byte(strconv.Itoa(n)))); err != nil {
			t.Fatal(err)
		}
		if n&(n-1) != 0 {
			continue
		}
		count, err := s.Count()
		if err != nil || math.Abs(float64(count)/float64(n)-1) > 0.025 || s.Dense() != (n >= 2048) {
			t.Errorf("%d elements: count %d, dense %v, error %v", n, count, s.Dense(), err)
		}
	}
}

// Any string can be SET and then taken for a sketch.
func FuzzSketch(f *testing.F) {
	one, _, _ := New().Add(MarkOf([]byte("a")))
	f.Add([]byte(one), uint16(7), uint8(3))
	f.Add([]byte(one[:len(one)-1]), uint16(registerCount-1), uint8(40))
	f.Add(append(slices.Clone([]byte(one)), 0x7f, 0xff, 0x83), uint16(0), uint8(1))
	f.Fuzz(func(t *testing.T, value []byte, register uint16, rank uint8) {
		s, err := Parse(slices.Clone(value))
		if err != nil {
			return
		}
		var want, got Union
		whole := want.Include(s) == nil
		m := Mark{int(register % registerCount), rank%(rankBits+1) + 1}
		if s, _, err = s.Add(m); !whole {
			return
		}
		want.registers[m.Register] = max(want.registers[m.Register], m.Rank)
		if err != nil || got.Include(s) != nil || got.registers != want.registers {
			t.Fatalf("adding %v changed other registers, or failed: %v", m, err)
		}
	})
}
