package engine

import (
	"math"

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
