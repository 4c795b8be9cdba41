package hyperloglog

import "math"

// histogram counts the registers of each rank.
type histogram [registerMask + 1]int32

// estimate applies the improved raw estimator of Otmar Ertl's "New cardinality
// estimation algorithms for HyperLogLog sketches", as Redis does.
func (h *histogram) estimate() int64 {
	const m, alpha = registerCount, 1 / (2 * math.Ln2)
	z := m * tau(1-float64(h[rankBits+1])/m)
	rank := rankBits
	for z == 0 && rank >= 1 && h[rank] == 0 {
		rank--
	}
	for ; rank >= 1; rank-- {
		z = (z + float64(h[rank])) / 2
	}
	z += m * sigma(float64(h[0])/m)
	if estimate := math.Round(alpha * m * m / z); estimate < math.MaxInt64 {
		return int64(estimate)
	}
	return math.MaxInt64
}

// sigma is the paper's correction for registers that are still zero.
func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	sum := x
	for weight, before := 1.0, -1.0; sum != before; weight *= 2 {
		x *= x
		before, sum = sum, sum+x*weight
	}
	return sum
}

// tau is the paper's correction for registers that are full.
func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	sum := 1 - x
	for weight, before := 0.5, -1.0; sum != before; weight /= 2 {
		x = math.Sqrt(x)
		before, sum = sum, sum-(1-x)*(1-x)*weight
	}
	return sum / 3
}
