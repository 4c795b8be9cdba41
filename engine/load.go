package engine

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

const (
	// A value within these bounds is read on the spot if the page cache has it.
	quickRecords = 64
	quickBytes   = 256 << 10
	// A transaction reads at most quickTotalBytes so, as nothing is evicted meanwhile.
	quickTotalBytes = 4 << 20
	// A pipeline reads at most this far ahead.
	preloadKeys  = 1024
	preloadBytes = 8 << 20
	// maxLoadRounds is how often a transaction goes back for values that changed
	// while it waited. After that it reads them holding its locks, and so finishes.
	maxLoadRounds = 8
)

// load is the reading of one revision of one key. A revision belongs to one key
// only, and a value that is changed gets a new one, so a load that is found by
// revision is never stale. Sessions that want the same value share the load.
type load struct {
	revision Seq
	recipe   recipe
	// reclaims is the store's count when the recipe was taken.
	reclaims int64

	done    atomic.Bool
	value   object
	err     error
	waiters []func() // Belongs to loadMu.
}

type loader struct {
	loadMu       sync.Mutex
	loads        map[Seq]*load // Those under way.
	damagedReads atomic.Int64
}

// loadAndBegin goes on with a transaction if its keys can be brought into the
// cache without waiting. If not, it ends it and starts the reads.
func (s *Session) loadAndBegin(tx *Tx, keys []Key) (*Tx, error) {
	var (
		cold      []slot
		readBytes int64
	)
	quickly := func(at *slot) bool {
		readBytes += at.valueBytes()
		return readBytes <= quickTotalBytes && s.loads[at.entry.Revision()] == nil && tx.loadQuickly(at)
	}
	for i := range keys {
		if !keys[i].Load {
			continue
		}
		at := tx.find(&keys[i])
		if at.entry == nil || cache.Holds(at.entry) {
			continue
		}
		l := s.finishedLoad(&at)
		switch {
		case l != nil && l.err == nil:
			tx.install(&at, l.value)
		case l != nil, quickly(&at), s.loadRounds >= maxLoadRounds:
			// A failure is reported by the operation that wants the value.
		default:
			cold = append(cold, at)
		}
	}
	if len(cold) == 0 {
		s.loadRounds = 0
		return tx, nil
	}
	if !s.store.couldHold(distinctBytes(cold)) {
		s.loadRounds = 0
		tx.End()
		return nil, s.store.limits.Load().refusal()
	}
	var fresh []*load
	for i := range cold {
		fresh = s.request(&cold[i], fresh)
	}
	if s.clockUses = 0; len(fresh) > 0 {
		s.loadRounds++
	}
	s.holdStaging(tx.End)
	s.fetch(fresh)
	return nil, ErrWait
}

// distinctBytes is the size of some values, each counted once. It reorders them.
func distinctBytes(slots []slot) (bytes int64) {
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.entry.Revision(), b.entry.Revision()) })
	for i := range slots {
		if i == 0 || slots[i].entry != slots[i-1].entry {
			bytes += slots[i].valueBytes()
		}
	}
	return bytes
}

// finishedLoad returns the session's load of the slot's value, if it has an outcome.
func (s *Session) finishedLoad(at *slot) *load {
	revision := at.entry.Revision()
	l := s.loads[revision]
	if l == nil || !l.done.Load() {
		return nil
	}
	if l.err != nil && l.reclaims != s.store.reclaims.Load() {
		delete(s.loads, revision) // The records may only have moved.
		return nil
	}
	return l
}

// request has the session woken when the slot's value has been read. If no read
// is under way, it adds one to fresh, for the caller to fetch.
func (s *Session) request(at *slot, fresh []*load) []*load {
	store, revision := s.store, at.entry.Revision()
	if s.loads[revision] != nil {
		return fresh
	}
	store.loadMu.Lock()
	defer store.loadMu.Unlock()
	l := store.loads[revision]
	if l == nil {
		l = &load{revision: revision, recipe: at.recipe(), reclaims: store.reclaims.Load()}
		store.loads[revision], fresh = l, append(fresh, l)
	}
	l.waiters = append(l.waiters, s.wake)
	if s.loads == nil {
		s.loads = map[Seq]*load{}
	}
	s.loads[revision] = l
	return fresh
}

func (s *Session) fetch(loads []*load) {
	if store := s.store; len(loads) > 0 {
		s.start(func() { store.finish(store.readInTurn(loads)) })
	}
}

// readInTurn is read, once the memory limit allows it.
func (s *Store) readInTurn(loads []*load) []*load {
	var valueBytes, peakBytes int64
	for _, l := range loads {
		recordBytes, otherBytes := l.recipe.bytes()
		// Records are held while their value is built, which may be twice their size.
		valueBytes, peakBytes = valueBytes+recordBytes+otherBytes, peakBytes+3*recordBytes+otherBytes
	}
	if err := s.awaitRoom(valueBytes, peakBytes); err != nil {
		for _, l := range loads {
			l.err = err
		}
		return loads
	}
	var sparse []*load
	for _, l := range s.read(loads) {
		if errors.Is(l.err, errSparse) {
			sparse = append(sparse, l)
		}
	}
	if s.promisedBytes.Add(-peakBytes); len(sparse) > 0 {
		s.readInTurn(sparse)
	}
	return loads
}

// Preload starts reading the cold keys of the commands that wait behind one that
// got ErrWait, so that a pipeline waits for the disk once and not once a command.
func (s *Session) Preload(keys []Key) {
	var (
		fresh []*load
		bytes int64
	)
	for i := 0; i < len(keys) && len(s.loads) < preloadKeys && bytes < preloadBytes; i++ {
		k := &keys[i]
		if !k.Load {
			continue
		}
		tx, err := s.enter(s.store.shardOf(k.hash).alone(), s.store.alarm)
		if err != nil {
			break
		}
		if at := tx.find(k); at.entry != nil && !cache.Holds(at.entry) {
			if bytes += at.valueBytes(); bytes <= preloadBytes {
				fresh = s.request(&at, fresh)
			}
		}
		s.holdStaging(tx.End)
	}
	s.fetch(fresh)
}

// valueBytes is about how much it takes to read the slot's value.
func (at *slot) valueBytes() int64 {
	bytes := at.shard.diskBytes(at.entry)
	if c := at.shard.chainOf(at.entry); c != nil && c.blob != nil {
		bytes += c.blob.Bytes
	}
	return bytes
}

// read fetches the records of all the loads in one batch, and builds their values.
func (s *Store) read(loads []*load) []*load {
	var places []segment.Place
	for _, l := range loads {
		places = append(places, l.recipe.places...)
	}
	var (
		batch log.Batch
		blobs sync.WaitGroup
		next  int
	)
	s.log.Read(places, &batch)
	for _, l := range loads {
		first := next
		next += len(l.recipe.places)
		build := func() {
			l.value, l.err = s.assemble(&l.recipe, func(i int, r *segment.Record) error { return batch.Record(first+i, r) })
			if !errors.Is(l.err, errSparse) {
				l.recipe = recipe{}
			}
		}
		if l.recipe.blob != nil && !s.opts.Manual {
			blobs.Go(build)
		} else {
			build()
		}
	}
	blobs.Wait()
	return loads
}

func (s *Store) finish(loads []*load) {
	var waiters []func()
	s.loadMu.Lock()
	for _, l := range loads {
		delete(s.loads, l.revision)
		l.done.Store(true)
		waiters, l.waiters = append(waiters, l.waiters...), nil
	}
	s.loadMu.Unlock()
	for _, wake := range waiters {
		wake()
	}
}

// loadQuickly caches the slot's value if it is small and the page cache has it.
func (tx *Tx) loadQuickly(at *slot) bool {
	store, sh := tx.store, at.shard
	read := func(place segment.Place, r *segment.Record) bool {
		tx.scratch.buffer = slices.Grow(tx.scratch.buffer[:0], int(place.Bytes))
		return store.log.TryRead(place, tx.scratch.buffer[:place.Bytes], r)
	}
	c := sh.chainOf(at.entry)
	if c != nil && (c.blob != nil || len(c.changes) >= quickRecords) || sh.diskBytes(at.entry) > quickBytes {
		return false
	}
	if c == nil && at.typ() == TypeString {
		var r segment.Record
		if !read(sh.base(at.entry), &r) || string(r.Key) != string(at.key.Name) {
			return false
		}
		tx.cacheString(at, r.Body, r.Meta)
		tx.countMiss(at)
		return true
	}
	from := at.recipe()
	value, err := store.assemble(&from, func(i int, r *segment.Record) error {
		if !read(from.places[i], r) {
			return ErrWait
		}
		return nil
	})
	if err == nil {
		tx.install(at, value)
	}
	return err == nil
}

// loadHoldingLocks serves a key that Begin did not bring into the cache.
func (tx *Tx) loadHoldingLocks(at *slot) error {
	l := tx.session.finishedLoad(at)
	// Values may be borrowed here, so claims take nothing from the transaction's own shards.
	if l == nil {
		if err := tx.claim(at.valueBytes(), claim{}); err != nil {
			return err
		}
	}
	if l == nil && !tx.loadQuickly(at) {
		if l = tx.store.read([]*load{{recipe: at.recipe()}})[0]; errors.Is(l.err, errSparse) {
			if l.err = tx.claim(int64(l.recipe.sparseBytes), claim{}); l.err == nil {
				tx.store.read([]*load{l})
			}
		}
	}
	switch {
	case l == nil:
	case l.err == nil:
		tx.install(at, l.value)
	default:
		delete(tx.session.loads, l.revision)
		if errors.Is(l.err, ErrDamaged) {
			tx.store.damagedReads.Add(1)
		}
		if !errors.Is(l.err, ErrFull) {
			tx.store.reportOnce(l.err)
		}
		return l.err
	}
	at.shard.cacheHits++
	return nil
}

func (tx *Tx) install(at *slot, value object) {
	delete(tx.session.loads, at.entry.Revision())
	if v, ok := value.collection.(collection.Expiring); ok {
		// Fields that expired before the key's timer have been announced already.
		beforeMs := tx.nowMs
		if c := at.shard.chainOf(at.entry); c != nil && c.fieldsDueMs != 0 {
			beforeMs = min(beforeMs, c.fieldsDueMs)
		}
		v.Expire(beforeMs)
		tx.store.setFieldTimer(at.shard, at.space, at.entry, v.NextDeadline())
	}
	tx.cacheObject(at, value)
	tx.countMiss(at)
}

// countMiss turns the hit that the next access will count into a miss.
func (tx *Tx) countMiss(at *slot) {
	at.shard.cache.MarkFresh(at.entry)
	at.shard.cacheMisses++
	at.shard.cacheHits--
}
