package hyperloglog

import (
	"math"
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
