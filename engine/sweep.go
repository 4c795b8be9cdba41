package engine

import (
	"sync/atomic"
	"time"

	"kvsidecar/engine/internal/blob"
)

// While blobs are written in quick succession, the files of dead ones are left
// to be overwritten: as many as were written in about spareFor, until that
// long after the last.
const (
	spareFor = time.Second
	// Less than one part in spareShare of a segment in that time is not worth it.
	spareShare = 4
)

type sweeper struct {
	blobPutAtMs atomic.Int64

	// The rest belongs to reclaimMu.
	periodStart                       time.Time
	writtenBeforePeriod, inLastPeriod int64
}

// wantsSpares is false near a limit, where the room is worth more.
func (s *Store) wantsSpares() bool {
	c := s.ceiling.Load()
	return (c == nil || !c.Strict) && !s.blobsFull.Load() && s.log.Shortage() == nil &&
		s.opts.Clock().Sub(time.UnixMilli(s.blobPutAtMs.Load())).Abs() < spareFor
}

// blobGarbage divides the dead blobs into those for a job to free and those to leave.
func (s *Store) blobGarbage() (deadBytes, spareBytes int64) {
	usage := s.blobs.Usage()
	if s.wantsSpares() {
		spareBytes = usage.SpareBytes
	}
	return usage.DeadBytes - spareBytes, spareBytes
}

func (s *Store) sweepBlobs(corpses []blob.Corpse) (blob.Swept, error) {
	now, inPeriod := s.opts.Clock(), s.blobs.WrittenBytes.Load()-s.writtenBeforePeriod
	spareBytes := max(inPeriod, s.inLastPeriod)
	if now.Sub(s.periodStart).Abs() >= spareFor {
		s.periodStart, s.writtenBeforePeriod, s.inLastPeriod = now, s.writtenBeforePeriod+inPeriod, inPeriod
	}
	if !s.wantsSpares() || spareBytes < s.opts.SegmentBytes/spareShare {
		spareBytes = 0
	}
	// They are garbage, and must stay within its share of the disk.
	liveBytes := s.blobs.DiskBytes.Load() - s.blobs.Usage().DeadBytes
	return s.blobs.Sweep(corpses, min(spareBytes, liveBytes*9/10))
}
