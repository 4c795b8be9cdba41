package engine

import (
	"fmt"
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

func (s *Store) checkMemory() {
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	limits := s.limits.Load()
	capacity := limits.CacheBytes
	var refusal error
	if limits.MaxMemoryBytes != 0 {
		used, evictable := s.memoryBytes()
		_, outsize := s.pool.HeapBytes()
		s.fixedBytes.Store(used - evictable - outsize)
		// Outsize values are part of the cache, but one in use cannot be evicted.
		least := min(capacity, limits.MaxMemoryBytes/32)
		capacity = max(least, min(capacity, limits.usableBytes()-s.fixedBytes.Load()))
		if used-evictable+least > limits.usableBytes() {
			refusal = limits.refusal()
		}
	}
	if s.entries.UsedBytes() > index.MaxBytes/16*15 {
		refusal = errIndexFull
	}
	s.pool.SetCapacity(capacity)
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
	limit := s.limits.Load().MaxMemoryBytes
	reserved := s.reservedBytes.Add(bytes)
	if limit != 0 && reserved > max(limit/16, (limit-s.entries.UsedBytes()-s.chainBytes.Load())/2) {
		s.reservedBytes.Add(-bytes)
		return false
	}
	if bytes > 1<<20 || reserved>>22 != (reserved-bytes)>>22 {
		s.rouse()
	}
	return true
}

// ReleaseMemory undoes ReserveMemory.
func (s *Store) ReleaseMemory(bytes int64) { s.reservedBytes.Add(-bytes) }
