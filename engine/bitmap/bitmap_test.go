package bitmap

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestRangesAgreeWithSingleBits(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		value := bytes.Repeat([]byte{byte(-rng.IntN(2))}, 1+rng.IntN(40))
		for range rng.IntN(3) {
			value[rng.IntN(len(value))] = byte(rng.Uint32())
		}
		last := rng.Int64N(int64(len(value)) * 8)
		first := rng.Int64N(last + 1)
		count, found := int64(0), [2]int64{-1, -1}
		for i := last; i >= first; i-- {
			count += int64(Bit(value, i))
			found[Bit(value, i)] = i
		}
		got := [2]int64{Find(value, 0, first, last), Find(value, 1, first, last)}
		if got != found || Count(value, first, last) != count {
			t.Fatalf("%x from %d to %d: found %v, counted %d; want %v, %d", value, first, last, got, Count(value, first, last), found, count)
		}
	}
}
