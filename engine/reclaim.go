package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

// The engine is reclaim's mechanism. When to run it, and on what, is for package
// fork to decide.

// SegmentID names a segment.
type SegmentID = segment.ID

// Segment describes a sealed segment: its ID, its Bytes, the LiveBytes that
// copying its survivors would write, whether it holds Survivors itself, and the
// Newest Seq in it.
type Segment = log.Segment

// Survey is what a policy needs to know.
type Survey struct {
	Segments []Segment
	// TailBytes and TailLiveBytes cover what is not sealed yet.
	TailBytes, TailLiveBytes int64
	// DiskBytes is everything, with the ReserveBytes that are only set aside.
	DiskBytes, ReserveBytes int64
	// HasReserve reports that a job has room for a segment, even on a full volume.
	HasReserve bool
	// BlobBytes include DeadBlobBytes, which go with any Reclaim, and
	// SpareBlobBytes, which are dead too but about to be overwritten.
	BlobBytes, DeadBlobBytes, SpareBlobBytes int64
	// FoldBytes is what the next fold would write, or 0 if none waits.
	FoldBytes int64
	// UnsavedDeaths are dead records that memory has to list until any Reclaim.
	UnsavedDeaths int
	// These count from the start. LoggedBytes moves with any write by a client.
	ClientBytes, CopiedBytes, LoggedBytes int64
	VolumeFull, MemoryFull                bool
	// Held reports that a writer waits for reclaim.
	Held         bool
	SegmentBytes int64
}

// Job is one run of reclaim. Even an empty one saves deaths and removes dead blobs.
type Job struct {
	// Segments are removed. What lives in them goes to one new segment.
	Segments []SegmentID
	// Evict drops their keys instead, except those that were used lately.
	Evict bool
	// Fold also shortens the next long chain of changes.
	Fold bool
}

// JobResult is what a job did.
type JobResult struct{ CopiedBytes, FreedBytes, EvictedKeys int64 }

type reclaimer struct {
	reclaimMu sync.Mutex
	activity  bell.Bell
	// reclaims moves whenever a record's place, once true, may have ceased to be.
	reclaims                    atomic.Int64
	reclaimRuns, reclaimedFiles atomic.Int64
	// sparedBytes is what eviction has copied, and belongs to reclaimMu.
	sparedBytes int64
	// copyingBytes is what the job under way has added, up to a segment.
	copyingBytes atomic.Int64
	pacer
	brake
	sweeper

	foldMu sync.Mutex
	folds  []foldRequest
}

// Activity is signalled when clients' writes have been synced, and when a writer
// is held or refused.
func (s *Store) Activity() <-chan struct{} { return s.activity }

// Survey changes nothing on disk. It must not be called inside a transaction.
func (s *Store) Survey() Survey {
	var clientBytes int64
	for i := range s.shards {
		sh := &s.shards[i]
		s.bury(sh)
		sh.Lock()
		clientBytes += sh.clientBytes
		sh.Unlock()
	}
	l := s.log.Survey()
	deadBlobBytes, spareBlobBytes := s.blobGarbage()
	return Survey{
		Segments: l.Segments, TailBytes: l.TailBytes, TailLiveBytes: l.TailLiveBytes,
		DiskBytes: s.diskBytes(), ReserveBytes: l.ReserveBytes, HasReserve: l.HasReserve,
		BlobBytes: s.blobs.DiskBytes.Load(), DeadBlobBytes: deadBlobBytes, SpareBlobBytes: spareBlobBytes,
		FoldBytes: s.nextFoldBytes(), UnsavedDeaths: l.UnsavedDeaths,
		ClientBytes: clientBytes, CopiedBytes: s.log.CompactionBytes.Load(), LoggedBytes: s.log.ClientLogBytes.Load(),
		VolumeFull: errors.Is(s.log.Shortage(), ErrFull) || s.blobsFull.Load(), MemoryFull: s.memoryShortage() != nil,
		Held: s.roomAwaited(), SegmentBytes: s.opts.SegmentBytes,
	}
}

// Seal ends the tail, so that it can be reclaimed.
func (s *Store) Seal() error {
	s.reclaimMu.Lock()
	defer s.reclaimMu.Unlock()
	if s.closed.Load() {
		return ErrClosed
	}
	return s.log.Seal()
}

// Reclaim runs a job beside the clients, in small steps. Jobs run one at a time.
// One that fails or is cancelled loses nothing.
func (s *Store) Reclaim(ctx context.Context, job Job) (result JobResult, err error) {
	s.reclaimMu.Lock()
	defer s.reclaimMu.Unlock()
	if s.closed.Load() {
		return result, ErrClosed
	}
	for _, id := range job.Segments {
		if !s.log.Sealed(id) {
			return result, fmt.Errorf("%s is not a sealed segment", id.FileName())
		}
	}
	if err := s.log.Prepare(); err != nil {
		return result, err
	}
	s.reclaiming.Store(true)
	defer s.reclaiming.Store(false)
	defer s.copyingBytes.Store(0)
	copiedBefore := s.log.CompactionBytes.Load()
	defer func() { result.CopiedBytes = s.log.CompactionBytes.Load() - copiedBefore }()

	// A fold rearranges chains, so it must be over before any move is planned.
	if job.Fold {
		if err := s.relocate(ctx, (*mover).fold); err != nil {
			return result, err
		}
	}
	err = s.relocate(ctx, func(m *mover) error {
		m.evict = job.Evict
		defer func() { result.EvictedKeys = m.evicted }()
		return m.evacuate(job.Segments)
	})
	if err == nil {
		result.FreedBytes, err = s.commit(job.Segments)
	}
	return result, err
}

// commit removes segments that nothing points into any more, and the dead blobs.
func (s *Store) commit(emptied []SegmentID) (freedBytes int64, err error) {
	// In this order, the deaths that are saved include all that the emptied
	// segments' records caused, and those of all records of these blobs.
	corpses := s.blobs.Dead()
	s.log.BeforeBurial()
	s.buryAll()
	s.reclaims.Add(1)
	s.log.Retire(emptied)
	var files int
	err = s.whileCommitting(func() (err error) {
		freedBytes, files, err = s.log.Checkpoint(s.describe)
		return err
	})
	if err == nil {
		var swept blob.Swept
		swept, err = s.sweepBlobs(corpses)
		freedBytes, files = freedBytes+swept.Bytes, files+swept.Files
	}
	s.reclaimRuns.Add(1)
	s.reclaimedFiles.Add(int64(files))
	if freedBytes > 0 {
		s.blobsFull.Store(false)
	}
	// Takes back the reserve, if the job spent it, and wakes the writers.
	err = errors.Join(err, s.log.Prepare())
	s.checkMemory()
	return freedBytes, err
}
