// Package fork decides what the store may cost a copy-on-write volume.
//
// Decide is the policy: a pure function from segment statistics to the next
// piece of reclaim and to the size at which writers must wait for it. A Driver
// applies it to a store, and only in the wake of a client's write or at an
// administrator's request, so that an idle fork stays identical to its parent.
// A Ledger reports what has been written and why.
package fork

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// WhenFull says what happens to a write that would pass a limit.
type WhenFull string

const (
	// Refuse fails writes that add data. The zero WhenFull means the same.
	Refuse WhenFull = "refuse"
	// Evict drops the coldest keys.
	Evict WhenFull = "evict"
)

const (
	// MinDiskBytes is the smallest --max-disk-bytes.
	MinDiskBytes = minSegmentsInLimit * minSegmentBytes

	minSegmentBytes = 256 << 10
	maxSegmentBytes = 16 << 20
	// The tail, the engine's reserve and room to reclaim take six segments.
	minSegmentsInLimit = 8
	segmentsInLimit    = 32
)

// Limits may change while the store runs.
type Limits struct {
	// MaxDiskBytes bounds the data directory; 0 leaves that to the volume.
	MaxDiskBytes int64
	WhenFull     WhenFull
	// SealedThreshold is how many segments may be sealed before any is copied,
	// short of a full disk. 0 turns automatic copying off.
	SealedThreshold int
}

// SegmentBytes chooses engine.Options.SegmentBytes, so that the segments set
// aside are a small part of a small disk. Either argument may be 0 for unknown
// or unlimited.
func SegmentBytes(maxDiskBytes, volumeBytes int64) int64 {
	size := int64(maxSegmentBytes)
	for _, limit := range []int64{maxDiskBytes, volumeBytes} {
		for limit > 0 && size > minSegmentBytes && size*segmentsInLimit > limit {
			size /= 2
		}
	}
	return size
}

func (l Limits) validate(segmentBytes int64) error {
	switch least := minSegmentsInLimit * segmentBytes; {
	case l.WhenFull != "" && l.WhenFull != Refuse && l.WhenFull != Evict:
		return fmt.Errorf("when-full is %q; choose %s or %s", l.WhenFull, Refuse, Evict)
	case l.SealedThreshold < 0:
		return fmt.Errorf("reclaim-sealed-threshold is %d; it cannot be negative", l.SealedThreshold)
	case l.MaxDiskBytes == 0 || l.MaxDiskBytes >= least:
		return nil
	case l.MaxDiskBytes < MinDiskBytes:
		return fmt.Errorf("max-disk-bytes is %d; it must be at least %s, or 0 for the whole volume", l.MaxDiskBytes, size(MinDiskBytes))
	default:
		return fmt.Errorf("max-disk-bytes can go below %s only with a restart, which picks smaller segments", size(least))
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
