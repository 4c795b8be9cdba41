package engine

import (
	"bytes"
	"math"

	"github.com/tidwall/btree"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
)

// Expiry frees memory and raises events, but writes nothing: deadlines are
// absolute and already in the log, so a replay comes to the same result.

// expire removes the slot's key, whose time has passed.
func (tx *Tx) expire(at *slot) {
	if deadlineMs := at.shard.deadlineMs(at.entry); deadlineMs == 0 || deadlineMs >= tx.nowMs {
		// It is the last of its fields that expired.
		at.shard.expiredFields++
		tx.announce(&at.key, eventFieldsExpired)
		tx.vanish(at, EventDel)
		return
	}
	at.shard.expired++
	tx.vanish(at, EventExpired)
}

// vanish removes a key without a record of its own. Every expiry and eviction ends here.
func (tx *Tx) vanish(at *slot, event Event) {
	// Whoever finds the key missing depends on the record that gave it its deadline.
	at.shard.unrevised = max(at.shard.unrevised, at.entry.Revision())
	wanted, _ := tx.interest(&at.key)
	if wanted || at.typ() == TypeString {
		tx.takeOrder()
		seq := tx.store.log.Next(tx.nowMicros)
		if at.typ() == TypeString {
			tx.store.vanished.add(seq, at)
		}
		// Without an event, no reply has to wait for this Seq.
		if wanted {
			tx.see(seq)
			tx.newEffect(Removed, event, &at.key).Was = at.typ()
		}
	}
	tx.store.forget(at)
}

// expireKeys removes what is due in one table, a few pages to a transaction. It
// returns the table's next deadline.
func (s *Session) expireKeys(sp *space, sh *shard) (nextMs int64) {
	var due []*index.Entry
	table := &sp.tables[sh.number]
	for page := 0; ; s.store.pause() {
		tx, err := s.enter(sh.alone(), nil)
		if err != nil {
			return math.MaxInt64
		}
		if sp.dropped {
			tx.End()
			return math.MaxInt64
		}
		if page != 0 || table.EarliestDeadlineMs() < tx.nowMs {
			due, page = table.Due(due[:0], page, tx.nowMs)
			for _, e := range due {
				at := s.store.slotOf(sp, sh, e)
				tx.expire(&at)
			}
		}
		nextMs = table.EarliestDeadlineMs()
		if tx.End(); page == 0 {
			return nextMs
		}
	}
}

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
func (s *Session) runFieldTimers(sh *shard) (nextMs int64) {
	for ; ; s.store.pause() {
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
			s.Idle()
		}
	}
}

// runFieldTimer deals with a timer, or returns its key if that has to be loaded.
func (tx *Tx) runFieldTimer(sh *shard, timer fieldTimer) (cold *Key) {
	at := tx.store.slotOf(timer.space, sh, tx.store.entries.Entry(timer.entry))
	switch wanted, _ := tx.interest(&at.key); {
	case timer.space.dropped, !wanted && !cache.Holds(at.entry):
		tx.store.setFieldTimer(sh, nil, at.entry, 0)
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
