package hyperloglog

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
	return s.eachRun(func(first int, r run) {
		for i := first; r.rank > 0 && i < first+r.length; i++ {
			u.registers[i] = max(u.registers[i], r.rank)
		}
	})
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

// Count estimates the number of distinct elements.
func (u *Union) Count() int64 {
	// Neighbours are often equal, and would wait for each other on one counter.
	var lanes [4]histogram
	for four := u.registers[:]; len(four) >= 4; four = four[4:] {
		lanes[0][four[0]&registerMask]++
		lanes[1][four[1]&registerMask]++
		lanes[2][four[2]&registerMask]++
		lanes[3][four[3]&registerMask]++
	}
	for rank := range lanes[0] {
		lanes[0][rank] += lanes[1][rank] + lanes[2][rank] + lanes[3][rank]
	}
	return lanes[0].estimate()
}
