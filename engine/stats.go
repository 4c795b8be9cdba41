package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// NamespaceStats counts one namespace's keys.
type NamespaceStats struct {
	Name           Namespace
	Keys, Expiring int64
	AverageTTLMs   int64
}

// Stats are the store's figures. Counts of events start when it is opened.
type Stats struct {
	// Namespaces are those with keys, by name.
	Namespaces                            []NamespaceStats
	Keys, Expired, ExpiredFields, Evicted int64
	// KeyHits and KeyMisses count reads by whether the key existed, and
	// CacheHits and CacheMisses by whether its value was in memory.
	KeyHits, KeyMisses                               int64
	CacheHits, CacheMisses, CacheBytes, CacheEntries int64
	// CacheHeapBytes is the part of CacheBytes that is on the Go heap.
	CacheHeapBytes          int64
	IndexBytes, MemoryBytes int64
	DamagedReads            int64
	Syncs, SyncFailures     int64
	// InheritedBytes were there at the start and are still untouched.
	SealedSegments, DiskBytes, LiveBytes, InheritedBytes int64
	// ClientBytes are the keys, values and metadata that clients wrote. The next
	// four are what the disk was given for them.
	ClientBytes                                       int64
	LogBytes, BlobBytes, FooterBytes, CompactionBytes int64
	// DedupBytes were not written because a blob already had them.
	DedupBytes int64
	// DirtiedBlocks are 128 KiB blocks of files, counted at each sync.
	DirtiedBlocks               int64
	ReclaimRuns, ReclaimedFiles int64
	Revision                    Seq
	LastSync                    time.Time
	Backend                     string
}

// Health says whether writes are being accepted.
type Health struct {
	SyncFailuresInRow int
	// Failed is why all writes are refused, and Full why those that add data are.
	Failed, Full error
}

type statistics struct {
	onSync atomic.Pointer[func(time.Duration)]

	statsMu sync.Mutex
	// lastTally answers while a script holds the shards.
	lastTally Stats
	// The last failure that was reported, and when.
	reported   string
	reportedAt time.Time
}

// OnSync has fn told how long each sync of the log takes.
func (s *Store) OnSync(fn func(took time.Duration)) { s.onSync.Store(&fn) }

// reportOnce passes on a failure, unless that would flood the log.
func (s *Store) reportOnce(err error) {
	s.statsMu.Lock()
	since := time.Since(s.reportedAt)
	news := since > time.Minute || since > time.Second && err.Error() != s.reported
	if news {
		s.reported, s.reportedAt = err.Error(), time.Now()
	}
	s.statsMu.Unlock()
	if news {
		s.opts.Trouble(err)
	}
}

// Health never waits for a transaction.
func (s *Store) Health() Health {
	h := Health{SyncFailuresInRow: int(s.log.SyncFailuresInRow.Load())}
	_, h.Failed = s.log.Released()
	c := s.ceiling.Load()
	refusing := c != nil && c.Refusal != nil
	if refusing && c.Bytes != 0 && s.diskBytes() >= c.Bytes {
		h.Full = c.Refusal
	} else if refusing || !s.evicting.Load() {
		h.Full = cmp.Or(s.log.Shortage(), s.memoryShortage())
	}
	return h
}

// Stats must not be called inside a transaction. While a script overruns, the
// figures about keys are those of the last call.
func (s *Store) Stats() Stats {
	t, whole := tally{}, true
	for i := 0; i < len(s.shards) && whole; i++ {
		if whole = s.shards[i].LockUnless(s.alarm); whole {
			t.add(s, &s.shards[i])
			s.shards[i].Unlock()
		}
	}
	s.statsMu.Lock()
	if whole {
		s.lastTally = t.finish(s.opts.Clock().UnixMilli())
	}
	stats := s.lastTally
	s.statsMu.Unlock()
	return s.complete(stats)
}

// Stats is Store.Stats for a transaction with AllKeys.
func (tx *Tx) Stats() Stats {
	tx.needAllKeys()
	var t tally
	for i := range tx.store.shards {
		t.add(tx.store, &tx.store.shards[i])
	}
	return tx.store.complete(t.finish(tx.nowMs))
}

// tally adds up the figures that the shards' locks guard.
type tally struct {
	Stats
	namespaces map[Namespace]*namespaceTally
}

type namespaceTally struct {
	NamespaceStats
	deadlinesMs float64
}

func (t *tally) add(s *Store, sh *shard) {
	t.Expired += sh.expired
	t.ExpiredFields += sh.expiredFields
	t.Evicted += sh.evicted
	t.KeyHits += sh.keyHits
	t.KeyMisses += sh.keyMisses
	t.CacheHits += sh.cacheHits
	t.CacheMisses += sh.cacheMisses
	t.CacheBytes += sh.cache.Bytes()
	t.CacheEntries += int64(sh.cache.Len())
	t.IndexBytes += sh.extensionBytes()
	t.LiveBytes += sh.liveBytes
	t.ClientBytes += sh.clientBytes
	if t.namespaces == nil {
		t.namespaces = map[Namespace]*namespaceTally{}
	}
	for _, sp := range s.catalog.Load().spaces {
		table := &sp.tables[sh.number]
		if table.Len() == 0 || sp.name == System {
			continue
		}
		ns := t.namespaces[sp.name]
		if ns == nil {
			ns = &namespaceTally{Name: sp.name}
			t.namespaces[sp.name] = ns
		}
		expiring, deadlinesMs := table.Deadlines()
		ns.Keys += int64(table.Len())
		ns.Expiring += int64(expiring)
		ns.deadlinesMs += deadlinesMs
	}
}

func (t *tally) finish(nowMs int64) Stats {
	for _, ns := range t.namespaces {
		if ns.Expiring > 0 {
			ns.AverageTTLMs = max(0, int64(ns.deadlinesMs/float64(ns.Expiring))-nowMs)
		}
		t.Keys += ns.Keys
		t.Namespaces = append(t.Namespaces, ns.NamespaceStats)
	}
	slices.SortFunc(t.Namespaces, func(a, b NamespaceStats) int { return cmp.Compare(a.Name, b.Name) })
	// A load is counted as a miss before the access that it cancels out.
	t.CacheHits = max(0, t.CacheHits)
	return t.Stats
}

// complete adds the figures that need no shard's lock.
func (s *Store) complete(st Stats) Stats {
	st.CacheHeapBytes, _ = s.pool.HeapBytes()
	l, b := s.log, s.blobs
	blobs := b.Usage()
	st.SealedSegments, st.InheritedBytes = l.Files()
	st.InheritedBytes += blobs.InheritedBytes
	st.LiveBytes += b.DiskBytes.Load() - blobs.DeadBytes
	st.IndexBytes += s.entries.UsedBytes()
	st.MemoryBytes, _ = s.memoryBytes()
	st.DamagedReads = s.damagedReads.Load()
	st.Syncs, st.SyncFailures = l.Syncs.Load(), l.SyncFailures.Load()
	st.DiskBytes = s.diskBytes()
	st.LogBytes, st.FooterBytes, st.CompactionBytes = l.LogBytes.Load(), l.FooterBytes.Load(), l.CompactionBytes.Load()
	st.BlobBytes, st.DedupBytes = b.WrittenBytes.Load(), b.DedupBytes.Load()
	st.DirtiedBlocks = l.DirtiedBlocks.Load() + b.DirtiedBlocks.Load()
	st.ReclaimRuns, st.ReclaimedFiles = s.reclaimRuns.Load(), s.reclaimedFiles.Load()
	st.Revision, st.Backend = l.Committed(), s.opts.Dir.Backend()
	if at := l.LastSyncUnixNano.Load(); at != 0 {
		st.LastSync = time.Unix(0, at)
	}
	return st
}
