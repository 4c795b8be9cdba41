package feed

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

const (
	// filterWords is few enough to stay in the CPU's nearest caches.
	filterWords = 1 << 12
	// filteredBytes is how much of a prefix the filter tells apart.
	filteredBytes = 63
)

var filterSeed = maphash.MakeSeed()

// filter rules out, without a lock, nearly every key that nobody watches. Each
// write asks it, and that is all an idle watcher costs. It ignores namespaces.
type filter struct {
	// shapes has, for each first byte, bit n set if a watched prefix of n bytes
	// starts with it, and bit 0 if a watched key does.
	shapes [256]atomic.Uint64
	// hashes has three bits of one word set for each watched key and prefix.
	hashes [filterWords]atomic.Uint64
	// catchAlls counts the empty keys and prefixes, which have no first byte.
	catchAlls atomic.Int32

	// These count the watches behind each bit, under the feed's lock.
	shapeUsers, hashUsers map[uint64]int
}

func (f *filter) mayMatch(key []byte) bool {
	if f.catchAlls.Load() != 0 || len(key) == 0 {
		return true
	}
	for shapes := f.shapes[key[0]].Load(); shapes != 0; shapes &= shapes - 1 {
		part := key
		if length := bits.TrailingZeros64(shapes); length > len(key) {
			return false
		} else if length > 0 {
			part = key[:length]
		}
		if word, marks := place(maphash.Bytes(filterSeed, part)); f.hashes[word].Load()&marks == marks {
			return true
		}
	}
	return false
}

func place(hash uint64) (word, marks uint64) {
	return hash >> 18 % filterWords, 1<<(hash%64) | 1<<(hash>>6%64) | 1<<(hash>>12%64)
}

// change adds a selection with +1 and removes it with -1.
func (f *filter) change(s *selection, by int) {
	if f.shapeUsers == nil {
		f.shapeUsers, f.hashUsers = map[uint64]int{}, map[uint64]int{}
	}
	for _, name := range s.names {
		if name == "" {
			f.catchAlls.Add(int32(by))
			continue
		}
		shape := uint64(name[0]) * 64
		if s.byPrefix {
			name = name[:min(len(name), filteredBytes)]
			shape += uint64(len(name))
		}
		setBit(f.shapes[:], shape, count(f.shapeUsers, shape, by))
		for word, marks := place(maphash.String(filterSeed, name)); marks != 0; marks &= marks - 1 {
			bit := word*64 + uint64(bits.TrailingZeros64(marks))
			setBit(f.hashes[:], bit, count(f.hashUsers, bit, by))
		}
	}
}

func setBit(words []atomic.Uint64, bit uint64, on bool) {
	if on {
		words[bit/64].Or(1 << (bit % 64))
	} else {
		words[bit/64].And(^(1 << (bit % 64)))
	}
}
