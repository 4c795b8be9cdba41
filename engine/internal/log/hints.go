package log

import (
	"slices"

	"kvsidecar/engine/internal/segment"
)

const (
	// No two records of hintUnit or more start within the same unit.
	hintUnit = 32
	// maxHinted bounds the hints of default segments to 4 MiB.
	maxHinted = 64
)

// DeadHints has a bit for some of a segment's dead records. Most of what reclaim
// walks over is dead, and each hint spares it the cache misses of a lookup.
type DeadHints []uint64

// Has reports whether the record at place is known to be dead.
func (h DeadHints) Has(place segment.Place) bool {
	bit := place.Offset / hintUnit
	return h.covers(place) && h[bit/64]&(1<<(bit%64)) != 0
}

func (h DeadHints) covers(place segment.Place) bool {
	return place.Bytes >= hintUnit && int(place.Offset/hintUnit/64) < len(h)
}

func (l *Log) hintLocked(f *file, place segment.Place) {
	if f.hints == nil && l.hinted < maxHinted {
		f.hints = make(DeadHints, l.cfg.SegmentBytes/hintUnit/64)
		l.hinted++
	}
	if bit := place.Offset / hintUnit; f.hints.covers(place) {
		f.hints[bit/64] |= 1 << (bit % 64)
	}
}

// KnownDead returns a copy of a segment's hints.
func (l *Log) KnownDead(id segment.ID) DeadHints {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.file(id).hints)
}
