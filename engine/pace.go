package engine

import (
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
	if seq := s.log.Committed(); seq != s.burstSeq {
		s.burstSeq = seq
		time.Sleep(nap)
	} else {
		s.pause()
	}
	s.burstStart = time.Now()
}

// hurried reports whether the log's next segment would reach the ceiling.
func (s *Store) hurried() bool {
	c := s.ceiling.Load()
	return c != nil && c.bytes != 0 && s.diskBytes()+s.opts.SegmentBytes+s.log.SlackBytes() >= c.bytes
}

// Writers that outrun a job wait brakeFor after every brakeBytes. Many short
// waits keep them from the ceiling, where they would wait for the whole job.
const (
	brakeBytes = 512 << 10
	brakeFor   = 2 * time.Millisecond
)

type brake struct {
	reclaiming, braking atomic.Bool
	// brakedAt is how much had been logged at the last wait.
	brakedAt atomic.Int64
}

func (s *Store) brakeIfOutrun() {
	logged := s.log.LogBytes.Load()
	if !s.reclaiming.Load() || logged-s.brakedAt.Load() < brakeBytes || s.opts.Manual || !s.hurried() || s.braking.Swap(true) {
		return
	}
	s.brakedAt.Store(logged)
	time.AfterFunc(brakeFor, func() {
		s.braking.Store(false)
		s.wakeHeld()
	})
}

// atLeisure is pace for a step that may be left out, and reports whether there
// is time for it.
func (s *Store) atLeisure() bool {
	s.pace()
	return !s.hurried()
}
