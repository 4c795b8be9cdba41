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
	memoryFull    atomic.Pointer[error]
	reservedBytes atomic.Int64
	// chainBytes is the shards' count as of the last Tick.
	chainBytes atomic.Int64
	// checkedAt is how much had been logged at the last check.
	checkedAt   atomic.Int64
	collectedAt time.Time
	// leanBytes is the least that unexplainedBytes has been since the last collection.
	leanBytes int64
	way
}

// usableBytes leaves a tenth of the limit for what the engine cannot see coming.
func (l *Limits) usableBytes() int64 { return l.MaxMemoryBytes / 10 * 9 }

func (l *Limits) leastCacheBytes() int64 { return min(l.CacheBytes, l.MaxMemoryBytes/32) }

// leaveRoom is false when so much that cannot be evicted makes the store full.
func (l *Limits) leaveRoom(fixedBytes int64) bool {
	return fixedBytes+l.leastCacheBytes() <= l.usableBytes()
}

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

func (s *Store) limitProcess(limits *Limits) {
	if limits.MaxMemoryBytes != 0 {
		s.opts.LimitProcess(limits.MaxMemoryBytes - s.entries.UsedBytes() - s.pool.UsedBytes())
	}
}

// unexplainedBytes is the part of the Go heap that may be garbage.
func (s *Store) unexplainedBytes() int64 {
	objects, _ := s.pool.HeapBytes()
	return s.opts.ProcessBytes() - objects - s.chainBytes.Load() - s.reservedBytes.Load()
}

// collectLocked hands garbage back to the kernel, if enough may have gathered to
// pay for that. comingBytes are reserved, but not yet allocated.
func (s *Store) collectLocked(limits *Limits, comingBytes int64) {
	if s.opts.ProcessBytes == nil {
		return
	}
	unexplained := max(s.unexplainedBytes()+comingBytes, 0)
	if s.leanBytes = min(s.leanBytes, unexplained); unexplained-s.leanBytes >= limits.MaxMemoryBytes/32 {
		s.collectAllLocked(comingBytes)
	}
}

func (s *Store) collectAllLocked(comingBytes int64) {
	if s.opts.ProcessBytes != nil {
		runtime.GC() // Pooled buffers outlive one collection.
		debug.FreeOSMemory()
		s.leanBytes = max(s.unexplainedBytes()+comingBytes, 0)
	}
}

// fitCacheLocked gives the cache what the rest of the process leaves, and reports
// whether that is enough for it.
func (s *Store) fitCacheLocked(limits *Limits, comingBytes int64) (fits bool) {
	if limits.MaxMemoryBytes == 0 {
		s.pool.SetCapacity(limits.CacheBytes)
		return true
	}
	s.limitProcess(limits)
	used, evictable := s.memoryBytes()
	_, outsize := s.pool.HeapBytes()
	fixedBytes := used - evictable - outsize
	// Outsize values are part of the cache, but one in use cannot be evicted.
	s.pool.SetCapacity(max(limits.leastCacheBytes(), min(limits.CacheBytes, limits.usableBytes()-fixedBytes-comingBytes-s.promisedBytes.Load())))
	return limits.leaveRoom(used - evictable)
}

func (s *Store) checkMemory() {
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	limits := s.limits.Load()
	var refusal error
	// No write is refused for the sake of garbage, or of large values that could go.
	fits := s.fitCacheLocked(limits, 0)
	if _, outsize := s.pool.HeapBytes(); !fits && outsize > 0 && !s.closed.Load() {
		s.shrinkCacheLocked(limits, claim{})
	}
	if !fits {
		s.collectLocked(limits, 0)
		fits = s.fitCacheLocked(limits, 0)
	}
	if !fits {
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

// SpareMemory is how much ReserveMemory would grant now.
func (s *Store) SpareMemory() int64 {
	limit := s.limits.Load().MaxMemoryBytes
	if limit == 0 {
		return math.MaxInt64
	}
	return max(limit/16, (limit-s.entries.UsedBytes()-s.chainBytes.Load())/2) - s.reservedBytes.Load()
}

// ReleaseMemory undoes ReserveMemory.
func (s *Store) ReleaseMemory(bytes int64) { s.reservedBytes.Add(-bytes) }
