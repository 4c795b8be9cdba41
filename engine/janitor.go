package engine

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/latch"
)

const (
	// tickEvery is the janitor's pace while there are writes or deadlines at hand.
	tickEvery = 100 * time.Millisecond
	// dozeFor is its longest sleep. It bounds the harm of a step in the clock.
	dozeFor = time.Second
)

// janitor does in memory what no request asks for: it expires keys, frees flushed
// namespaces and shrinks the cache. It never touches the data directory.
type janitor struct {
	tickMu sync.Mutex
	// tickSession belongs to tickMu. Its clock stops at expiryLimitMs, unless that is 0.
	tickSession   *Session
	expiryLimitMs atomic.Int64
	dozing        atomic.Bool
	roused        bell.Bell
	stop          chan struct{}

	discardMu sync.Mutex
	discarded []*space
}

func (s *Store) rouse() {
	s.dozing.Store(false)
	s.roused.Ring()
}

func (s *Store) runJanitor() {
	timer := time.NewTimer(tickEvery)
	for committed := Seq(0); ; {
		select {
		case <-s.stop:
			return
		case <-timer.C:
		case <-s.roused:
		}
		// Set first, so that a write during the tick is not missed.
		quiet := committed == s.log.Committed()
		s.dozing.Store(quiet)
		committed = s.log.Committed()
		delay, nextMs := tickEvery, s.tick()
		if quiet && s.memoryShortage() == nil {
			untilDue := time.Duration(min(nextMs-s.opts.Clock().UnixMilli(), dozeFor.Milliseconds())) * time.Millisecond
			delay = max(delay, untilDue)
		}
		timer.Reset(delay)
	}
}

// pause comes between the small steps of background work.
func (s *Store) pause() {
	if !s.opts.Manual {
		latch.Yield()
	}
}

// Tick does one round of the janitor's work. A store that is not Manual does so
// by itself.
func (s *Store) Tick() {
	s.tick()
	if s.opts.Manual && !s.closed.Load() {
		s.log.Maintain()
	}
}

// LimitExpiry removes the keys whose deadlines came before limitMs, and leaves later
// ones to whoever looks them up, until a call with 0. That lets two processes divide
// the events of expiry between them.
func (s *Store) LimitExpiry(limitMs int64) {
	s.expiryLimitMs.Store(limitMs)
	s.tick()
}

func (s *Store) expiryClock() time.Time {
	now, limitMs := s.opts.Clock(), s.expiryLimitMs.Load()
	if limitMs != 0 && limitMs < now.UnixMilli() {
		return time.UnixMilli(limitMs)
	}
	return now
}

// tick returns the next deadline.
func (s *Store) tick() (nextMs int64) {
	s.tickMu.Lock()
	defer s.tickMu.Unlock()
	nextMs = math.MaxInt64
	if s.closed.Load() {
		return nextMs
	}
	session := s.tickSession
	defer session.Idle()
	s.discard()
	s.checkMemory()
	var (
		chainBytes int64
		due        []*space
	)
	for i := range s.shards {
		sh := &s.shards[i]
		s.bury(sh)
		sh.Lock()
		nowMs := session.clock().UnixMilli()
		chainBytes += sh.extensionBytes()
		timers := sh.fieldTimers != nil && sh.fieldTimers.Len() > 0
		due = due[:0]
		for _, sp := range s.catalog.Load().spaces {
			if earliestMs := sp.tables[i].EarliestDeadlineMs(); earliestMs < nowMs {
				due = append(due, sp)
			} else {
				nextMs = min(nextMs, earliestMs)
			}
		}
		for sh.cache.Trim(nowMs, s.log.Written()) {
			sh.Unlock()
			s.pause()
			sh.Lock()
		}
		sh.Unlock()

		for _, sp := range due {
			nextMs = min(nextMs, session.expireKeys(sp, sh))
		}
		if timers {
			nextMs = min(nextMs, session.runFieldTimers(sh))
		}
	}
	s.chainBytes.Store(chainBytes)
	s.entries.Trim()
	s.pool.Trim()
	s.checkMemory()
	s.collectIfFull()
	if session.seen > s.log.Written() {
		s.log.Flush() // Releases the events of expiry.
	}
	return nextMs
}

func (sh *shard) extensionBytes() int64 {
	return int64(sh.extensions.Len())*extensionBytes + sh.chainBytes
}

func (s *Store) discardLater(spaces []*space) {
	s.discardMu.Lock()
	defer s.discardMu.Unlock()
	s.discarded = append(s.discarded, spaces...)
	s.rouse()
}

// discard frees the entries of flushed namespaces, a few pages at a time.
func (s *Store) discard() {
	s.discardMu.Lock()
	spaces := s.discarded
	s.discarded = nil
	s.discardMu.Unlock()
	for _, sp := range spaces {
		for i := range s.shards {
			for gone := false; !gone && !s.closed.Load(); s.pause() {
				gone = s.discardSome(&s.shards[i], &sp.tables[i])
			}
		}
	}
	if len(spaces) > 0 {
		s.activity.Ring()
	}
}

func (s *Store) discardSome(sh *shard, table *index.Table) (gone bool) {
	sh.Lock()
	defer sh.Unlock()
	deaths, chains := len(sh.deaths), len(sh.deadChains)
	gone = table.Discard(func(e *index.Entry) {
		sh.cache.Drop(e)
		s.release(sh, e, false)
		sh.keys--
	})
	s.log.WriteOff(sh.deaths[deaths:])
	s.log.WriteOff(sh.deadChains[chains:]...)
	sh.deaths, sh.deadChains = sh.deaths[:deaths], slices.Delete(sh.deadChains, chains, len(sh.deadChains))
	return gone
}
