package hyperloglog

import "math"

// Union gathers sketches. The zero value holds no elements.
type Union struct {
	registers [registerCount]uint8
	anyDense  bool
}

// Include adds the elements of s.
func (u *Union) Include(s Sketch) error {
	if s.Dense() {
		u.anyDense = true
		// Three bytes hold four registers.
		for i, packed := 0, s[headerBytes:]; len(packed) >= 3; i, packed = i+4, packed[3:] {
			word := uint32(packed[0]) | uint32(packed[1])<<8 | uint32(packed[2])<<16
			four := (*[4]uint8)(u.registers[i:])
			four[0] = max(four[0], uint8(word&registerMask))
			four[1] = max(four[1], uint8(word>>registerBits&registerMask))
			four[2] = max(four[2], uint8(word>>(2*registerBits)&registerMask))
			four[3] = max(four[3], uint8(word>>(3*registerBits)))
		}
		return nil
	}
	rest := u.registers[:]
	offset := headerBytes
	for offset < len(s) {
		var r run
		if r, offset = s.runAt(offset); r.length > len(rest) {
			return ErrCorrupt
		}
		for i := 0; r.rank > 0 && i < r.length; i++ {
			rest[i] = max(rest[i], r.rank)
		}
		rest = rest[r.length:]
	}
	if len(rest) > 0 || offset > len(s) {
		return ErrCorrupt
	}
	return nil
}

// AddTo records the union in s, which it must include, and returns the sketch,
// which may have moved. It stays sparse only if all that were included are.
func (u *Union) AddTo(s Sketch) (Sketch, error) {
	s[staleAt] |= staleBit
	if u.anyDense {
		return u.dense(s), nil
	}
	for register, rank := range &u.registers {
		if rank > 0 {
			var err error
			if s, _, err = s.Add(Mark{register, rank}); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

// dense packs the registers behind a copy of header.
func (u *Union) dense(header Sketch) Sketch {
	s := append(make(Sketch, 0, denseBytes), header[:headerBytes]...)
	s[encodingAt] = encodingDense
	for four := u.registers[:]; len(four) >= 4; four = four[4:] {
		s = append(s, four[0]|four[1]<<6, four[1]>>2|four[2]<<4, four[2]>>4|four[3]<<2)
	}
	return s
}

// Count applies the improved raw estimator of Otmar Ertl's "New cardinality
// estimation algorithms for HyperLogLog sketches", as Redis does.
func (u *Union) Count() int64 {
	const m, alpha = registerCount, 1 / (2 * math.Ln2)
	var histogram [registerMask + 1]int32
	for _, rank := range &u.registers {
		histogram[rank&registerMask]++
	}
	z := m * tau(1-float64(histogram[rankBits+1])/m)
	for rank := rankBits; rank >= 1; rank-- {
		z = (z + float64(histogram[rank])) / 2
	}
	z += m * sigma(float64(histogram[0])/m)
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
