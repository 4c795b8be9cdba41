package traffic

import (
	"math"
	"math/bits"
	"time"
)

// precisionBits of a latency are kept, which is within 1%.
const precisionBits = 7

// Histogram counts latencies.
type Histogram struct {
	counts [64 << precisionBits]int64
	total  int64
	Max    time.Duration
}

func (h *Histogram) add(latency time.Duration) {
	shift := max(bits.Len64(uint64(latency))-precisionBits-1, 0)
	h.counts[shift<<precisionBits+int(latency>>shift)]++
	h.total++
	h.Max = max(h.Max, latency)
}

// Quantile is the latency that the given share of requests did not exceed.
func (h *Histogram) Quantile(share float64) time.Duration {
	rank := int64(math.Ceil(share * float64(h.total)))
	for bucket, count := range &h.counts {
		if rank -= count; rank <= 0 {
			shift := max(bucket>>precisionBits-1, 0)
			return min(time.Duration(bucket-shift<<precisionBits+1)<<shift-1, h.Max)
		}
	}
	return h.Max
}
