package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/offheap"
)

// A short request can take much memory, and clients can take it faster than the
// janitor and the collector free it. So whoever is about to take much says so first,
// and near the limit does their work.

const (
	// The memory is measured each time that 1<<measureShift more bytes are asked for.
	measureShift = 20
	// One part in modestShare of the limit is never refused, so a full store stays usable.
	modestShare = 32
	// Work that does not fit looks again each roomPoll. Once little else is under
	// way, it gives the values that were just read roomPatience to be used and evicted.
	roomPoll     = 5 * time.Millisecond
	roomPatience = 250 * time.Millisecond
	maxRoomWait  = 30 * time.Second
)

type way struct {
	// askedBytes adds up all requests, and promisedBytes those of the work under way.
	askedBytes, promisedBytes atomic.Int64
	// scarce has every request measured, until one finds room.
	scarce atomic.Bool
	// roomQueue is held by the one that waits for room, so smaller ones cannot starve it.
	roomQueue sync.Mutex
}

// promise is one transaction's part in that.
type promise struct {
	// promisedBytes is for its last claim, and takenBytes is the sum of all.
	promisedBytes, takenBytes int64
	accountedBytes            int // Of the log's buffer.
	refused                   bool
}

// ask counts a request, and reports whether it has to make way for itself.
func (s *Store) ask(bytes int64) bool {
	asked := s.askedBytes.Add(bytes)
	return s.limits.Load().MaxMemoryBytes != 0 && (asked>>measureShift != (asked-bytes)>>measureShift || s.scarce.Load())
}

func (s *Store) modest(bytes int64) bool { return bytes <= s.limits.Load().MaxMemoryBytes/modestShare }

// A claim is what the caller of makeWay is about to take, and may do for it.
type claim struct {
	// reservedBytes come on top of promisedBytes.
	reservedBytes int64
	// A large claim must not make the store full for other clients. Unless it is
	// patient, it spares neither collections that are being worked on nor the collector.
	large, patient bool
	// A lasting claim is not given back, so it gets none of the room left for small ones.
	lasting bool
	// tx, if set, has borrowed nothing from its shards.
	tx *Tx
}

func (c claim) urgent() bool { return c.large && !c.patient }

// makeWay reports whether all that is about to be taken fits the limit.
func (s *Store) makeWay(c claim) (fits bool) {
	limits := s.limits.Load()
	within := func(limitBytes int64) bool {
		used, evictable := s.memoryBytes()
		used += c.reservedBytes + s.promisedBytes.Load()
		return used <= limitBytes && (!c.large || limits.leaveRoom(used-evictable))
	}
	ample := within(limits.usableBytes())
	if !ample {
		defer s.rouse()
	}
	// The rest of the limit is for small claims, and for what the process cannot measure.
	highBytes := (limits.usableBytes() + limits.MaxMemoryBytes) / 2
	if fits = ample || within(highBytes); fits && !c.large {
		s.scarce.Store(false)
		return true
	}
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	if s.closed.Load() { // A read may outlive its client and the store.
		return false
	}
	s.pool.Trim() // Pages that others have freed count as gone, and must be.
	if s.scarce.Store(!fits); fits {
		return true
	}
	s.collectLocked(limits, c.reservedBytes)
	s.shrinkCacheLocked(limits, c)
	if s.collectLocked(limits, c.reservedBytes); c.urgent() && !within(highBytes) {
		// Whoever holds a shard will soon let go of it, or wait for this transaction and lend it.
		for began := time.Now(); !s.shrinkCacheLocked(limits, c) && c.tx != nil && time.Since(began) < roomPatience; {
			time.Sleep(roomPoll)
		}
		s.collectAllLocked(c.reservedBytes)
	}
	fits = within(highBytes) || !c.large && !c.lasting && within(limits.MaxMemoryBytes)
	s.scarce.Store(!fits)
	return fits
}

// shrinkCacheLocked evicts at once from the claim's own shards and from those that
// are free. It waits for none, as the caller may be in a transaction, and reports
// whether it has reached all.
func (s *Store) shrinkCacheLocked(limits *Limits, c claim) (all bool) {
	s.fitCacheLocked(limits, c.reservedBytes)
	var held shardSet
	nowMs := s.opts.Clock().UnixMilli()
	if c.tx != nil {
		held, nowMs = s.withLent(c.tx.shards), c.tx.nowMs
	}
	all = true
	for i := range s.shards {
		sh := &s.shards[i]
		if held&sh.alone() == 0 && !sh.TryLock() {
			all = false
			continue
		}
		if c.urgent() {
			sh.cache.EvictUsedBefore(nowMs, s.log.Written())
		}
		for more := true; more; {
			more = sh.cache.Trim(nowMs, s.log.Written())
		}
		s.unlock(sh.alone() &^ held)
	}
	s.pool.Trim()
	return all
}

// ExpectMemory has the cache give way to memory that is about to be taken. By
// itself it is for what is never refused, such as that of a new connection.
func (s *Store) ExpectMemory(bytes int64) {
	if s.ask(bytes) {
		s.makeWay(claim{reservedBytes: bytes, large: !s.modest(bytes)})
	}
}

// MakeRoom comes before a transaction takes memory out of proportion to its request,
// and fails with ErrFull if that would pass the limit. It may evict any value, so no
// string may be borrowed and no change to a collection unsaved.
func (tx *Tx) MakeRoom(bytes int) error { return tx.claim(int64(bytes), claim{tx: tx}) }

func (tx *Tx) claim(bytes int64, c claim) error {
	s, promised := tx.store, bytes
	if tx.wrote {
		promised += int64(s.log.BufferedBytes()) / 4 * 5 // The buffer is copied when it grows.
	}
	s.promisedBytes.Add(promised - tx.promisedBytes) // The last promise has been taken up.
	tx.promisedBytes, tx.takenBytes = promised, tx.takenBytes+bytes
	// Looking again for each of many commands would take a collection for each.
	if !tx.refused && s.ask(bytes) {
		c.large = !s.modest(tx.takenBytes)
		tx.refused = !s.couldHold(bytes) || !s.makeWay(c) && c.large
	}
	if tx.refused {
		return s.limits.Load().refusal()
	}
	return nil
}

// MakeRoomToKeep is MakeRoom for memory that outlasts the transaction and is no
// key's. That adds up, so even a little is refused once the process is near its limit.
func (tx *Tx) MakeRoomToKeep(bytes int) error {
	if s := tx.store; s.ask(int64(bytes)) && !s.makeWay(claim{tx: tx, lasting: true}) {
		return s.limits.Load().refusal()
	}
	return nil
}

// makeRoomToWrite is for the copies of a large request: in its value, its journal
// and the log. Each key may also take an entry, and two effects in a list that grows.
func (tx *Tx) makeRoomToWrite(plan *Plan) error {
	bytes, keyBytes := max(plan.Bytes-tx.session.staging.bytes(), 0), index.EntryBytes(0)
	if tx.observers != nil {
		keyBytes += 4 * offheap.SizeOf[Effect]()
	}
	return tx.MakeRoom(3*bytes + len(plan.Keys)*keyBytes)
}

// makeRoomToGoOn accounts for what a script has written since it last did.
func (tx *Tx) makeRoomToGoOn() error {
	fresh := tx.store.log.BufferedBytes() - tx.accountedBytes
	if fresh < 1<<measureShift && !tx.refused {
		return nil
	}
	tx.accountedBytes += fresh
	return tx.MakeRoom(fresh)
}

// endPromise reports whether the transaction has taken so much that the log should
// be written at once, since what it has changed cannot be evicted until then.
func (tx *Tx) endPromise() (flush bool) {
	tx.store.promisedBytes.Add(-tx.promisedBytes)
	flush = tx.wrote && tx.takenBytes >= 1<<measureShift
	tx.promise = promise{}
	return flush
}

// couldHold is false for what would not fit even with nothing cached.
func (s *Store) couldHold(bytes int64) bool {
	limit := s.limits.Load().MaxMemoryBytes
	return limit == 0 || s.modest(bytes) || bytes <= limit-s.entries.UsedBytes()-s.chainBytes.Load()
}

// MakeRoomToLoad is MakeRoom for the cold ones among keys that were not declared.
func (tx *Tx) MakeRoomToLoad(keys []Key) error {
	var cold []slot
	for i := range keys {
		if k := &keys[i]; k.Load && tx.store.shardOf(k.hash).hasColdKeys() {
			if at := tx.find(k); at.entry != nil && !cache.Holds(at.entry) {
				cold = append(cold, at)
			}
		}
	}
	if len(cold) == 0 {
		return nil
	}
	return tx.MakeRoom(int(distinctBytes(cold)))
}

// ShrinkCache makes the cache give way to memory that has been taken during the
// transaction, which holds all keys and so keeps the janitor out. Call it now and
// then in a long one, while no value is borrowed.
func (tx *Tx) ShrinkCache() {
	tx.needAllKeys()
	s := tx.store
	limits := s.limits.Load()
	if used, _ := s.memoryBytes(); limits.MaxMemoryBytes == 0 || used <= limits.usableBytes() {
		return
	}
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	s.shrinkCacheLocked(limits, claim{tx: tx})
}

// awaitRoom is for reads and blob writes, which hold no lock: those that do not fit
// together take turns. Unless it fails, the caller takes peakBytes off promisedBytes
// when it is done. One that is alone goes ahead if just its values fit.
func (s *Store) awaitRoom(valueBytes, peakBytes int64) error {
	if !s.ask(peakBytes) {
		s.promisedBytes.Add(peakBytes)
		return nil
	}
	s.roomQueue.Lock()
	defer s.roomQueue.Unlock()
	modest := s.modest(valueBytes)
	for began, busyAt := time.Now(), time.Now(); ; time.Sleep(roomPoll) {
		alone := s.modest(s.promisedBytes.Add(peakBytes) - peakBytes)
		if !alone {
			busyAt = time.Now()
		}
		last := alone && (modest || s.opts.Manual || time.Since(busyAt) > roomPatience)
		if s.makeWay(claim{large: !modest, patient: !alone}) || last && modest {
			return nil
		}
		if used, _ := s.memoryBytes(); last && used+valueBytes <= s.limits.Load().MaxMemoryBytes {
			return nil
		}
		if s.promisedBytes.Add(-peakBytes); last || s.closed.Load() || time.Since(began) > maxRoomWait {
			return s.limits.Load().refusal()
		}
	}
}
