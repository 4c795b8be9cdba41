package engine

import (
	"bytes"
	"math"

	"github.com/tidwall/btree"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

// Each hash with a field that will expire has a timer. A cold hash is read when its
// timer is due only if someone would hear of it. Otherwise the timer is parked, as
// the next deadline is unknown until the hash is read.

const parkedMs = math.MaxInt64

// fieldTimer says when a hash next has a field to expire.
type fieldTimer struct {
	dueMs int64
	entry index.Ref
	space *space
}

// setFieldTimer moves an entry's timer, or with 0 stops it.
func (s *Store) setFieldTimer(sh *shard, sp *space, e *index.Entry, dueMs int64) {
	c := sh.chainOf(e)
	if c == nil && dueMs == 0 || c != nil && c.fieldsDueMs == dueMs {
		return
	}
	if sh.fieldTimers == nil {
		sh.fieldTimers = btree.NewBTreeGOptions(func(a, b fieldTimer) bool {
			return a.dueMs < b.dueMs || a.dueMs == b.dueMs && a.entry < b.entry
		}, btree.Options{NoLocks: true})
	}
	c, ref := sh.extendChain(e), s.entries.Ref(e)
	sh.fieldTimers.Delete(fieldTimer{dueMs: c.fieldsDueMs, entry: ref})
	if c.fieldsDueMs = dueMs; dueMs != 0 {
		sh.fieldTimers.Set(fieldTimer{dueMs, ref, sp})
	}
}

// expireFields removes a cached hash's expired fields. Some field stays, or the
// key itself would have expired.
func (tx *Tx) expireFields(at *slot, v collection.Expiring) {
	if nextMs := v.NextDeadline(); nextMs == 0 || nextMs >= tx.nowMs {
		return
	}
	if n := v.Expire(tx.nowMs); n > 0 {
		at.shard.expiredFields += int64(n)
		at.shard.cache.Resize(at.entry, footprint(v))
		if wanted, _ := tx.interest(&at.key); wanted {
			tx.nextSeq()
			tx.emit(at, Changed, eventFieldsExpired, TypeHash)
		}
	}
	tx.store.setFieldTimer(at.shard, at.space, at.entry, v.NextDeadline())
}

// runFieldTimers serves the timers that are due in a shard, and returns the next.
// Slow reads must not hold up the janitor's other work, so it may leave some,
// except for LimitExpiry.
func (s *Session) runFieldTimers(sh *shard) (nextMs int64) {
	s.store.unparkFieldTimers(sh)
	for began := s.store.opts.Clock(); ; s.store.pause() {
		tx, err := s.enter(sh.alone(), nil)
		if err != nil {
			return math.MaxInt64
		}
		timer := fieldTimer{dueMs: math.MaxInt64}
		if sh.fieldTimers != nil && sh.fieldTimers.Len() > 0 {
			timer, _ = sh.fieldTimers.Min()
		}
		if timer.dueMs >= tx.nowMs {
			tx.End()
			return timer.dueMs
		}
		cold := tx.runFieldTimer(sh, timer)
		tx.End()
		if cold != nil {
			// Someone may be waiting to hear of it, so it is worth a read.
			if tx, err = s.Begin(&Plan{Keys: []Key{*cold}}); err != nil {
				return timer.dueMs
			}
			if at := tx.find(cold); at.typ() == TypeHash {
				if _, err := tx.collectionAt(&at); err != nil {
					s.store.setFieldTimer(sh, nil, at.entry, 0)
				}
			}
			tx.End()
			if s.Idle(); s.store.opts.Clock().Sub(began) > tickEvery && s.store.expiryLimitMs.Load() == 0 {
				s.store.rouse()
				return timer.dueMs
			}
		}
	}
}

// runFieldTimer deals with a timer, or returns its key if that has to be loaded.
func (tx *Tx) runFieldTimer(sh *shard, timer fieldTimer) (cold *Key) {
	at := tx.store.slotOf(timer.space, sh, tx.store.entries.Entry(timer.entry))
	switch wanted, _ := tx.interest(&at.key); {
	case timer.space.dropped:
		tx.store.setFieldTimer(sh, nil, at.entry, 0)
	case !wanted && !cache.Holds(at.entry):
		tx.store.setFieldTimer(sh, at.space, at.entry, parkedMs)
	case tx.expired(at.entry):
		tx.expire(&at)
	case cache.Holds(at.entry):
		_, o := sh.cache.Peek(at.entry)
		v := o.collection.(collection.Expiring)
		tx.expireFields(&at, v)
		tx.store.setFieldTimer(sh, at.space, at.entry, v.NextDeadline())
	default:
		return &Key{at.key.NS, bytes.Clone(at.key.Name), true, at.key.hash}
	}
	return nil
}

// ResumeFieldEvents is for one who has begun to observe the expiry of fields: from
// now on it is announced for every hash, which takes a read of some cold ones.
func (s *Store) ResumeFieldEvents() {
	nowMs := s.expiryClock().UnixMilli()
	for i := range s.shards {
		s.shards[i].unparkAtMs.Store(nowMs)
	}
	s.rouse()
}

// unparkFieldTimers does a shard's part of ResumeFieldEvents.
func (s *Store) unparkFieldTimers(sh *shard) {
	dueMs := sh.unparkAtMs.Swap(0)
	for parked := dueMs != 0; parked && !s.closed.Load(); s.pause() {
		sh.Lock()
		timer, _ := sh.fieldTimers.Max()
		if parked = timer.dueMs == parkedMs; parked {
			s.setFieldTimer(sh, timer.space, s.entries.Entry(timer.entry), dueMs)
		}
		sh.Unlock()
	}
}

// fieldTimes is for a record that changes no field.
func (c *chain) fieldTimes() segment.FieldTimes {
	if c.fieldsDueMs == parkedMs || c.fieldsDueMs == 0 && c.vanishMs != 0 {
		return segment.FieldTimes{FirstMs: 1, LastMs: c.vanishMs} // Overdue, by how much is unknown.
	}
	return segment.FieldTimes{FirstMs: c.fieldsDueMs, LastMs: c.vanishMs}
}
