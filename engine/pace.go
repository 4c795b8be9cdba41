package engine

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Beside writers, reclaim works in bursts with a nap between them, so that no
// turn of a loop on the same CPU waits for more than one or two. Left to the
// kernel, it would run for several milliseconds at a time.
const (
	nap = time.Millisecond
	// A burst is longer when writers are nearing the ceiling.
	calmBurst, hurriedBurst = 600 * time.Microsecond, 2 * time.Millisecond
)

// pacer belongs to reclaimMu.
type pacer struct {
	burstStart time.Time
	// burstSeq is how far the log had come when the burst started.
	burstSeq Seq
}

// pace comes between the small steps of reclaim.
func (s *Store) pace() {
	if s.opts.Manual {
		return
	}
	burst := calmBurst
	if s.hurried() {
		burst = hurriedBurst
	}
	if time.Since(s.burstStart) < burst {
		return
	}
	// While writers wait for reclaim, a nap would only leave the CPU idle.
	if seq := s.log.Committed(); seq != s.burstSeq && !s.braking.Load() {
		s.burstSeq = seq
		time.Sleep(nap)
	} else {
		s.pause()
	}
	s.burstStart = time.Now()
}

// roomUnder is how many bytes writers can add before they reach a ceiling.
func (s *Store) roomUnder(c *Ceiling) int64 {
	switch {
	case c == nil || c.Bytes == 0:
		return math.MaxInt64
	case c.Strict:
		return c.Bytes - s.log.ClaimedBytes() - s.blobs.DiskBytes.Load()
	}
	return c.Bytes - s.diskBytes() + s.log.UnfilledBytes() + s.copyingBytes.Load()
}

func (s *Store) hurried() bool { return s.roomUnder(s.ceiling.Load()) < 2*s.opts.SegmentBytes }

// Once a job has left writers less than a segment of room, their rate falls in
// step with the room. Many short waits keep them from the ceiling, where they would
// wait for the whole job.
const (
	fullRateBytesPerSecond = 500 << 20
	brakeStepBytes         = 128 << 10
	// Timers are no finer than shortestBrake.
	shortestBrake, longestBrake = time.Millisecond, 8 * time.Millisecond
)

type brake struct {
	reclaiming, braking atomic.Bool

	brakeMu sync.Mutex
	// paidBytes have been written, and their time is up at paidUntil.
	paidBytes int64
	paidUntil time.Time
}

// timeToWrite is the least time that writers are to take over so many bytes.
func timeToWrite(bytes, roomBytes, segmentBytes int64) time.Duration {
	if roomBytes >= segmentBytes {
		return 0
	}
	bytesPerSecond := fullRateBytesPerSecond * max(float64(roomBytes)/float64(segmentBytes), 1.0/64)
	return time.Duration(float64(bytes) / bytesPerSecond * float64(time.Second))
}

func (s *Store) brakeIfOutrun() {
	if !s.reclaiming.Load() || s.opts.Manual || !s.brakeMu.TryLock() {
		return
	}
	defer s.brakeMu.Unlock()
	written := s.log.LogBytes.Load() + s.blobs.WrittenBytes.Load()
	unpaid := written - s.paidBytes
	if unpaid < brakeStepBytes {
		return
	}
	s.paidBytes = written
	due := timeToWrite(unpaid, s.roomUnder(s.ceiling.Load()), s.opts.SegmentBytes)
	now := time.Now()
	wait := min(max(s.paidUntil.Sub(now), -shortestBrake)+due, longestBrake)
	if s.paidUntil = now.Add(wait); wait >= shortestBrake && !s.braking.Swap(true) {
		time.AfterFunc(wait, func() {
			s.braking.Store(false)
			s.wakeHeld()
		})
	}
}

// atLeisure is pace for a step that may be left out, and reports whether there
// is time for it.
func (s *Store) atLeisure() bool {
	s.pace()
	return !s.hurried()
}
