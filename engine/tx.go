package engine

import (
	"math/bits"

	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/latch"
	"kvsidecar/engine/internal/segment"
)

// Tx is a transaction. It copies what it is given. The slices and collections
// that it returns are good until that key next changes, or End.
type Tx struct {
	store   *Store
	session *Session
	shards  shardSet
	scratch *scratch

	nowMicros, nowMs int64
	// ordered is set while the transaction holds the log's order latch.
	ordered, wrote, overran bool
	reading                 bool
	observers               *observerList
	promise
}

// enter locks shards and starts the clock. With a nil alarm it waits for any script.
func (s *Session) enter(shards shardSet, alarm *latch.Alarm) (*Tx, error) {
	store, tx := s.store, &s.tx
	for rest := shards; rest != 0; rest &= rest - 1 {
		if sh := &store.shards[bits.TrailingZeros64(uint64(rest))]; !sh.TryLock() && !sh.await(shards&^rest, alarm) {
			store.unlock(shards &^ rest)
			s.clockUses = 0
			return nil, ErrBusy
		}
	}
	switch {
	case store.closed.Load():
		store.unlock(shards)
		return nil, ErrClosed
	case shards != 0:
		tx.scratch = &store.shards[bits.TrailingZeros64(uint64(shards))].scratch
	case store.overrun.Load():
		return nil, ErrBusy
	default:
		tx.scratch = nil
	}
	if s.clockUses > 0 {
		s.clockUses--
	} else {
		s.nowMicros = s.clock().UnixMicro()
	}
	tx.shards, tx.nowMicros, tx.nowMs = shards, s.nowMicros, s.nowMicros/1000
	tx.reading, tx.observers = false, store.observing.Load()
	return tx, nil
}

func (s *Store) unlock(shards shardSet) {
	for ; shards != 0; shards &= shards - 1 {
		s.shards[bits.TrailingZeros64(uint64(shards))].Unlock()
	}
}

// End commits the transaction, tells the observers and releases the locks.
func (tx *Tx) End() {
	store := tx.store
	if tx.HasEffects() {
		tx.publish()
	}
	flush := tx.ordered && store.log.Commit()
	if tx.takenBytes|tx.promisedBytes != 0 && tx.endPromise() {
		flush = true
	}
	if tx.overran {
		store.overrun.Store(false)
		store.alarm.Reset()
		// Other loops were turned away from the log too.
		tx.overran, tx.session.clockUses, flush = false, 0, true
	}
	for rest := tx.shards; rest != 0; rest &= rest - 1 {
		sh := &store.shards[bits.TrailingZeros64(uint64(rest))]
		if sh.cache.Grown() {
			sh.cache.Trim(tx.nowMs, store.log.Written())
		}
		sh.Unlock()
	}
	if tx.wrote && store.dozing.Load() {
		store.rouse()
	}
	tx.shards, tx.ordered, tx.wrote = 0, false, false
	if tx.session.staging != nil {
		tx.session.unstage()
	}
	if flush {
		store.Flush()
	}
}

// Key hashes a name. It does not copy it.
func (tx *Tx) Key(ns Namespace, name []byte) Key { return tx.store.Key(ns, name, true) }

// NowMs is the transaction's time, which stands still.
func (tx *Tx) NowMs() int64 { return tx.nowMs }

// Wrote reports whether the transaction has changed the store.
func (tx *Tx) Wrote() bool { return tx.wrote }

// Reading says whether the lookups that follow count as keyspace hits and
// misses. They do at first if the plan has no writes.
func (tx *Tx) Reading(reading bool) { tx.reading = reading }

// Overrun announces that a transaction with AllKeys is taking long. Until its
// End every other Begin, even one that is waiting, gets ErrBusy.
func (tx *Tx) Overrun() {
	tx.needAllKeys()
	if !tx.overran {
		tx.overran = true
		tx.store.overrun.Store(true)
		tx.store.alarm.Ring()
	}
}

func (tx *Tx) needAllKeys() {
	if tx.shards != tx.store.allShards() {
		panic("engine: the transaction needs AllKeys")
	}
}

// spaceAsWhole is a namespace's space, for an operation that depends on all of it.
func (tx *Tx) spaceAsWhole(ns Namespace) *space {
	tx.needAllKeys()
	tx.see(tx.store.log.Committed())
	return tx.session.space(ns)
}

func (tx *Tx) see(seq Seq) { tx.session.seen = max(tx.session.seen, seq) }

// nextSeq takes a Seq, and with it the right to be next in the history.
func (tx *Tx) nextSeq() Seq {
	tx.takeOrder()
	tx.session.seen = tx.store.log.Next(tx.nowMicros)
	return tx.session.seen
}

func (tx *Tx) takeOrder() {
	if !tx.ordered {
		tx.ordered = true
		tx.store.log.Lock()
	}
}

func (tx *Tx) startWriting() {
	if !tx.wrote {
		tx.wrote = true
		tx.takeOrder()
		if tx.store.log.StartGroup(); tx.store.prefaced != tx.store.log.TailID() {
			tx.appendPreface()
		}
	}
}

// append gives a record its Seq and logs it.
func (tx *Tx) append(r *segment.Record) segment.Place {
	tx.startWriting()
	r.Seq = tx.nextSeq()
	return tx.store.log.Append(r)
}

// slot is where a key is, or would be.
type slot struct {
	key   Key
	shard *shard
	space *space       // nil if the namespace has none.
	entry *index.Entry // nil if the key is missing.
}

func (s *slot) table() *index.Table { return &s.space.tables[s.shard.number] }

func (s *slot) typ() Type {
	if s.entry == nil {
		return TypeNone
	}
	return Type(s.entry.Type())
}

// find looks a key up, and removes it first if it has expired.
func (tx *Tx) find(k *Key) (at slot) {
	tx.locate(&at, k)
	return at
}

// locate is find for the hot paths. It fills in the slot field by field, as the
// processor stalls on copying a struct that has just been written.
func (tx *Tx) locate(at *slot, k *Key) {
	session, sh := tx.session, tx.store.shardOf(k.hash)
	if tx.shards&sh.alone() == 0 {
		panic("engine: a key that the plan did not declare")
	}
	session.prefetchValue()
	sp := session.space(k.NS)
	at.key.NS, at.key.Name, at.key.hash, at.shard, at.space = k.NS, k.Name, k.hash, sh, sp
	tx.see(sh.unrevised)
	if sp == nil {
		return
	}
	if at.entry = sp.tables[sh.number].Find(k.Name, k.hash); at.entry != nil {
		tx.see(at.entry.Revision())
		if tx.expired(at.entry) {
			tx.expire(at)
		}
	}
}

func (tx *Tx) expired(e *index.Entry) bool {
	deadlineMs := e.DeadlineMs()
	return deadlineMs != 0 && deadlineMs < tx.nowMs
}

// lookUp is locate for a client's read.
func (tx *Tx) lookUp(at *slot, k *Key) {
	switch tx.locate(at, k); {
	case !tx.reading:
	case at.entry != nil:
		at.shard.keyHits++
	default:
		at.shard.keyMisses++
		tx.announce(k, EventMiss)
	}
}

func (sh *shard) info(e *index.Entry) Info {
	if e == nil {
		return Info{}
	}
	return Info{Type(e.Type()), e.Revision(), sh.deadlineMs(e)}
}

// Touch counts as a use of a key, even under NoTouch, and reports whether it exists.
func (tx *Tx) Touch(k Key) bool {
	var at slot
	if tx.lookUp(&at, &k); at.entry == nil {
		return false
	}
	if at.entry.MarkUsed(); cache.Holds(at.entry) {
		at.shard.cache.Get(at.entry, tx.nowMs)
	}
	return true
}

// Info never reads the disk.
func (tx *Tx) Info(k Key) Info {
	var at slot
	tx.lookUp(&at, &k)
	return at.shard.info(at.entry)
}
