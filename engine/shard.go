package engine

import (
	"sync/atomic"

	"github.com/tidwall/btree"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/handles"
	"kvsidecar/engine/internal/latch"
	"kvsidecar/engine/internal/segment"
)

// shard is a lock, and what it guards besides one table of each namespace.
// Shards exist only in memory, so their number may change between runs.
type shard struct {
	// What every read writes shares the latch's cache line.
	latch.Latch
	// unrevised is the last Seq of a change that no key's revision shows, such
	// as a delete. Every reader of the shard counts as having seen it.
	unrevised          Seq
	keys               int
	keyHits, cacheHits int64
	number             int
	_                  [8]byte

	cache      cache.Cache[object]
	extensions handles.Table[extension]
	// deaths are records that have been superseded, until the log is told.
	deaths []segment.Place
	// deadChains are more of them, handed over whole because they are long.
	deadChains [][]segment.Place
	// spareDeaths belongs to the store's buryMu.
	spareDeaths []segment.Place
	// fieldTimers say when the next field of each hash expires.
	fieldTimers *btree.BTreeG[fieldTimer]
	// unparkAtMs, if set, is when the parked ones are to be due.
	unparkAtMs atomic.Int64
	counts     *sketchCounts // Nil until one is worth keeping.

	keyMisses, cacheMisses          int64
	expired, expiredFields, evicted int64
	clientBytes, liveBytes          int64
	chainBytes                      int64 // The memory of the chains of changes.

	// lent are the shards of transactions that wait for this one.
	lent atomic.Uint64

	// scratch serves the transaction whose first shard this is.
	scratch scratch
	_       [64]byte
}

func (sh *shard) init(number int, pool *cache.Pool) {
	sh.number = number
	sh.Init()
	sh.cache.Init(pool)
}

// await locks a shard for a transaction that holds others already. It cannot touch
// those meanwhile, so the present holder of this one may evict from them.
func (sh *shard) await(held shardSet, alarm *latch.Alarm) bool {
	sh.lent.Or(uint64(held))
	defer sh.lent.And(^uint64(held))
	return sh.LockUnless(alarm)
}

// withLent adds the shards that stay still for as long as held ones do.
func (s *Store) withLent(held shardSet) shardSet {
	// Locks are taken in order, so a shard is lent only lower ones.
	for i := len(s.shards) - 1; i > 0; i-- {
		if sh := &s.shards[i]; held&sh.alone() != 0 {
			held |= shardSet(sh.lent.Load())
		}
	}
	return held
}

// keptScratchBytes is the largest buffer that outlives its transaction.
const keptScratchBytes = 64 << 10

type scratch struct {
	journal collection.Journal
	effects []Effect
	// effectKeys holds the keys of effects, and buffer one record or value.
	effectKeys, buffer []byte
	// targets serve a prefetch, and are zero otherwise.
	targets [prefetchWindow]target
}

// keep stores a buffer for the next use, unless it has grown large.
func keep(home *[]byte, buffer []byte) {
	if cap(buffer) > keptScratchBytes {
		buffer = nil
	}
	*home = buffer[:0]
}

func (s *Store) shardOf(hash uint64) *shard { return &s.shards[hash&uint64(len(s.shards)-1)] }

// shardSet has a bit for each of some shards.
type shardSet uint64

func (sh *shard) alone() shardSet { return 1 << (sh.number & (maxShards - 1)) }

func (s *Store) allShards() shardSet { return 1<<len(s.shards) - 1 }

// bury tells the log of a shard's deaths. They are taken all at once, which keeps
// those of one key together, and worked through without the shard's lock.
func (s *Store) bury(sh *shard) {
	s.buryMu.Lock()
	defer s.buryMu.Unlock()
	sh.Lock()
	deaths, chains := sh.deaths, sh.deadChains
	sh.deaths, sh.deadChains = sh.spareDeaths, nil
	sh.Unlock()
	s.log.Bury(append(chains, deaths)...)
	if sh.spareDeaths = deaths[:0]; cap(deaths) > 1<<17/len(s.shards) {
		sh.spareDeaths = nil
	}
}

func (s *Store) buryAll() {
	for i := range s.shards {
		s.bury(&s.shards[i])
	}
}
