package engine

import (
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine/internal/index"
)

// memory holds the process to its limit: the cache gives way first, and then
// writes that add data are refused.
type memory struct {
	memoryMu sync.Mutex
	// memoryFull is the refusal, while there is one.
	memoryFull atomic.Pointer[error]
	// fixedBytes is what was in use at the last check, less what can be evicted.
	fixedBytes    atomic.Int64
	reservedBytes atomic.Int64
	// chainBytes is the shards' count as of the last Tick.
	chainBytes atomic.Int64
	// checkedAt is how much had been logged at the last check.
	checkedAt   atomic.Int64
	collectedAt time.Time
	// leanBytes is the least that unexplainedBytes has been since the last collection.
	leanBytes int64
	// expectedBytes adds up all calls of ExpectMemory.
	expectedBytes atomic.Int64
	// makingWay has all who would take memory wait, until there is some.
	makingWay atomic.Bool
}

// usableBytes leaves a tenth of the limit for what the engine cannot see coming.
func (l *Limits) usableBytes() int64 { return l.MaxMemoryBytes / 10 * 9 }

var errIndexFull = fmt.Errorf("%w: the index has reached its largest size", ErrFull)

func (l *Limits) refusal() error {
	return fmt.Errorf("%w: the server has reached max-memory-bytes (%d); delete keys or raise the limit", ErrFull, l.MaxMemoryBytes)
}

// memoryBytes is what the process holds, and how much of it is evictable cache.
func (s *Store) memoryBytes() (used, evictable int64) {
	objects, outsize := s.pool.HeapBytes()
	heap := objects + s.reservedBytes.Load() + s.chainBytes.Load()
	if s.opts.ProcessBytes != nil {
		heap = s.opts.ProcessBytes()
	}
	return s.entries.UsedBytes() + s.pool.UsedBytes() + heap, s.pool.UsedBytes() + objects - outsize
}

// unexplainedBytes is the part of the Go heap that may be garbage.
func (s *Store) unexplainedBytes() int64 {
	objects, _ := s.pool.HeapBytes()
	return s.opts.ProcessBytes() - objects - s.chainBytes.Load() - s.reservedBytes.Load()
}

// collectLocked hands garbage back to the kernel, if enough may have gathered to
// pay for that. comingBytes are reserved, but not yet allocated.
func (s *Store) collectLocked(limits *Limits, comingBytes int64) (collected bool) {
	if s.opts.ProcessBytes == nil {
		return false
	}
	unexplained := max(s.unexplainedBytes()+comingBytes, 0)
	if s.leanBytes = min(s.leanBytes, unexplained); unexplained-s.leanBytes < limits.MaxMemoryBytes/32 {
		return false
	}
	runtime.GC() // Pooled buffers outlive one collection.
	debug.FreeOSMemory()
	s.leanBytes = max(s.unexplainedBytes()+comingBytes, 0)
	return true
}

// fitCacheLocked gives the cache what the rest of the process leaves, and reports
// whether that is enough for it.
func (s *Store) fitCacheLocked(limits *Limits, comingBytes int64) (fits bool) {
	if limits.MaxMemoryBytes == 0 {
		s.pool.SetCapacity(limits.CacheBytes)
		return true
	}
	used, evictable := s.memoryBytes()
	_, outsize := s.pool.HeapBytes()
	s.fixedBytes.Store(used - evictable - outsize)
	// Outsize values are part of the cache, but one in use cannot be evicted.
	least := min(limits.CacheBytes, limits.MaxMemoryBytes/32)
	s.pool.SetCapacity(max(least, min(limits.CacheBytes, limits.usableBytes()-s.fixedBytes.Load()-comingBytes)))
	return used-evictable+least <= limits.usableBytes()
}

func (s *Store) checkMemory() {
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	limits := s.limits.Load()
	var refusal error
	// No write is refused for the sake of garbage.
	if fits := s.fitCacheLocked(limits, 0) || s.collectLocked(limits, 0) && s.fitCacheLocked(limits, 0); !fits {
		refusal = limits.refusal()
	}
	if s.entries.UsedBytes() > index.MaxBytes/16*15 {
		refusal = errIndexFull
	}
	if refusal != nil {
		s.memoryFull.Store(&refusal)
	} else if s.memoryFull.Swap(nil) != nil {
		s.wakeHeld()
	}
}

// watchGrowth checks the limit in step with the writes, however fast they come.
func (s *Store) watchGrowth() {
	limit := s.limits.Load().MaxMemoryBytes
	if logged := s.log.LogBytes.Load(); limit != 0 && logged-s.checkedAt.Load() > limit/256 {
		s.checkedAt.Store(logged)
		s.checkMemory()
	}
}

func (s *Store) memoryShortage() error {
	if refusal := s.memoryFull.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

// collectIfFull makes sure that it is not garbage which fills the memory.
func (s *Store) collectIfFull() {
	if s.opts.ProcessBytes != nil && s.memoryShortage() != nil && time.Since(s.collectedAt) > time.Second {
		debug.FreeOSMemory()
		s.collectedAt = time.Now()
		s.checkMemory()
	}
}

// roomToLoad refuses a value that the memory limit could not hold.
func (s *Store) roomToLoad(from *recipe) error {
	var bytes int64
	for _, place := range from.places {
		bytes += int64(place.Bytes)
	}
	if from.blob != nil {
		bytes += from.blob.Bytes
	}
	// Small reads must go on in a store that is full.
	if limits := s.limits.Load(); limits.MaxMemoryBytes != 0 && bytes > max(limits.MaxMemoryBytes/32, limits.MaxMemoryBytes-s.fixedBytes.Load()) {
		return limits.refusal()
	}
	return nil
}

// ReserveMemory charges a client's buffer against the memory limit, or reports
// that it does not fit. Clients together get half of what the index leaves, so
// that they cannot starve the store.
func (s *Store) ReserveMemory(bytes int64) bool {
	if s.reservedBytes.Add(bytes); s.SpareMemory() < 0 {
		s.reservedBytes.Add(-bytes)
		return false
	}
	s.ExpectMemory(bytes)
	return true
}

// ExpectMemory has the cache give way to memory that is about to be taken. By
// itself it is for what is never refused, such as that of a new connection.
func (s *Store) ExpectMemory(bytes int64) {
	expected := s.expectedBytes.Add(bytes)
	if s.limits.Load().MaxMemoryBytes != 0 && (expected>>20 != (expected-bytes)>>20 || s.makingWay.Load()) {
		s.makeWay(bytes)
	}
}

// SpareMemory is how much ReserveMemory would grant now.
func (s *Store) SpareMemory() int64 {
	limit := s.limits.Load().MaxMemoryBytes
	if limit == 0 {
		return math.MaxInt64
	}
	return max(limit/16, (limit-s.entries.UsedBytes()-s.chainBytes.Load())/2) - s.reservedBytes.Load()
}

// makeWay comes before an allocation. Clients can take memory faster than the
// janitor and the collector free it, so near the limit the caller does their work.
func (s *Store) makeWay(bytes int64) {
	limits := s.limits.Load()
	used, _ := s.memoryBytes()
	if used+bytes <= limits.usableBytes() {
		return
	}
	defer s.rouse()
	if used+bytes <= (limits.usableBytes()+limits.MaxMemoryBytes)/2 {
		return
	}
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	s.makingWay.Store(true)
	defer s.makingWay.Store(false)
	s.collectLocked(limits, bytes)
	s.shrinkCacheLocked(limits, bytes, 0)
}

// shrinkCacheLocked evicts at once from the shards that are held for that, and from
// those that are free. It waits for none, as the caller may be in a transaction.
func (s *Store) shrinkCacheLocked(limits *Limits, comingBytes int64, held shardSet) {
	s.fitCacheLocked(limits, comingBytes)
	for i := range s.shards {
		sh := &s.shards[i]
		if held&sh.alone() == 0 && !sh.TryLock() {
			continue
		}
		for more := true; more; {
			more = sh.cache.Trim(s.opts.Clock().UnixMilli(), s.log.Written())
		}
		s.unlock(sh.alone() &^ held)
	}
	s.pool.Trim()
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
	s.shrinkCacheLocked(limits, 0, tx.shards)
}

// ReleaseMemory undoes ReserveMemory.
func (s *Store) ReleaseMemory(bytes int64) { s.reservedBytes.Add(-bytes) }
