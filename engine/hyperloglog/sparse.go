package hyperloglog

import "slices"

// A sparse sketch is a list of runs of equal registers:
//
//	00llllll           up to 64 zeros
//	01llllll llllllll  up to 16,384 zeros
//	1rrrrrll           up to 4 registers of a rank up to 32
//
// Lengths and ranks are stored less one.
const (
	longZerosTag  = 0x40
	ranksTag      = 0x80
	maxShortZeros = 64
	maxRankRun    = 4
	maxSparseRank = 32

	// maxSparseBytes is Redis's default hll-sparse-max-bytes.
	maxSparseBytes = 3000
)

type run struct {
	rank   uint8
	length int
}

// runAt decodes the run at offset and returns the offset of the next, which is
// past the end if the run is cut short.
func (s Sketch) runAt(offset int) (r run, next int) {
	switch b := s[offset]; {
	case b >= ranksTag:
		return run{b>>2&(maxSparseRank-1) + 1, int(b%maxRankRun) + 1}, offset + 1
	case b < longZerosTag:
		return run{length: int(b) + 1}, offset + 1
	case offset+1 < len(s):
		r.length = int(b-longZerosTag)<<8 + int(s[offset+1]) + 1
	}
	return r, offset + 2
}

// eachRun visits the runs with their first registers, which they must cover exactly.
func (s Sketch) eachRun(visit func(first int, r run)) error {
	offset, first := headerBytes, 0
	for offset < len(s) {
		var r run
		if r, offset = s.runAt(offset); first+r.length > registerCount {
			return ErrCorrupt
		}
		visit(first, r)
		first += r.length
	}
	if first < registerCount || offset > len(s) {
		return ErrCorrupt
	}
	return nil
}

func appendRun(dst []byte, r run) []byte {
	switch stored := r.length - 1; {
	case r.length == 0:
		return dst
	case r.rank > 0:
		return append(dst, ranksTag|(r.rank-1)<<2|byte(stored))
	case r.length > maxShortZeros:
		return append(dst, longZerosTag|byte(stored>>8), byte(stored))
	default:
		return append(dst, byte(stored))
	}
}

// addSparse splits the run that holds m's register, or turns the sketch dense
// if the result would not fit the sparse form.
func (s Sketch) addSparse(m Mark) (Sketch, bool, error) {
	if m.Rank > maxSparseRank {
		return s.addAsDense(m)
	}
	previous, before := headerBytes, m.Register
	for offset := headerBytes; offset < len(s); {
		r, next := s.runAt(offset)
		if before >= r.length {
			before -= r.length
			previous, offset = offset, next
			continue
		}
		if r.rank >= m.Rank {
			return s, false, nil
		}
		var buffer [5]byte
		split := appendRun(buffer[:0], run{r.rank, before})
		split = appendRun(split, run{m.Rank, 1})
		split = appendRun(split, run{r.rank, r.length - before - 1})
		if growth := len(split) - (next - offset); growth > 0 && len(s)+growth > maxSparseBytes {
			return s.addAsDense(m)
		}
		return slices.Replace(s, offset, next, split...).joinRuns(previous), true, nil
	}
	return nil, false, ErrCorrupt
}

// joinRuns merges equal neighbours among the few runs that a split can affect.
func (s Sketch) joinRuns(offset int) Sketch {
	const affectedRuns = 5
	for range affectedRuns {
		if offset+1 >= len(s) {
			break
		}
		left, next := s.runAt(offset)
		if left.rank > 0 {
			if right, _ := s.runAt(next); right.rank == left.rank && left.length+right.length <= maxRankRun {
				s[offset] += byte(right.length)
				s = slices.Delete(s, next, next+1)
				continue
			}
		}
		offset = next
	}
	return s
}

func (s Sketch) addAsDense(m Mark) (Sketch, bool, error) {
	var u Union
	if err := u.Include(s); err != nil {
		return nil, false, err
	}
	return u.dense(s).Add(m)
}
