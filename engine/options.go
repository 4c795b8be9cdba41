package engine

import (
	"cmp"
	"hash/maphash"
	"math/bits"
	"time"

	"kvsidecar/engine/disk"
)

// FsyncMode says how durable a write is when it is acknowledged.
type FsyncMode uint8

// In both modes a write is in the kernel's hands first.
const (
	// FsyncEverySec syncs within a second.
	FsyncEverySec FsyncMode = iota
	// FsyncAlways syncs before the reply.
	FsyncAlways
)

// Limits may change while the store runs. A zero field takes its default.
type Limits struct {
	CacheBytes int64
	// MaxMemoryBytes bounds the whole process. By default nothing does.
	MaxMemoryBytes int64
	MaxValueBytes  int64
	Fsync          FsyncMode
}

func (l Limits) withDefaults() Limits {
	l.CacheBytes = cmp.Or(l.CacheBytes, 256<<20)
	l.MaxValueBytes = cmp.Or(l.MaxValueBytes, 64<<20)
	return l
}

// Options are fixed for the life of a store. Only Dir is required.
type Options struct {
	// Dir is closed with the store, or by an Open that fails.
	Dir   disk.Dir
	Clock func() time.Time
	// Hash places keys. The default is seeded at random; a simulation that must
	// replay gives its own.
	Hash func([]byte) uint64
	// Threads is how many goroutines will run transactions at once. It picks
	// the number of shards, unless Shards does.
	Threads, Shards int
	Limits          Limits
	// BlobBytes is the length from which a string is kept in a file of its own.
	BlobBytes    int
	SegmentBytes int64
	// MaxNamespaces may hold keys at once.
	MaxNamespaces int
	// ExpiryLimitMs holds until the first LimitExpiry.
	ExpiryLimitMs int64
	// ProcessBytes is the memory that the Go runtime holds. Without it the
	// memory limit counts only what the engine knows of.
	ProcessBytes func() int64
	// LimitProcess is told how much of the memory limit is left for the Go runtime.
	LimitProcess func(bytes int64)
	// Progress follows Open through the log, in bytes.
	Progress func(done, total int64)
	// Trouble receives failures of the disk, to be logged. They never hold a key.
	Trouble func(error)
	// Fatal is told that the store cannot go on until it is opened again.
	Fatal func(error)
	// Manual starts no timers: the caller decides when to Tick and Sync.
	Manual bool
}

const (
	// maxShards lets one word hold a set of shards.
	maxShards       = 64
	shardsPerThread = 32
)

func (o Options) withDefaults() Options {
	if o.Shards == 0 && o.Threads > 1 {
		o.Shards = o.Threads * shardsPerThread
	}
	o.Shards = min(1<<bits.Len(uint(max(o.Shards, 1)-1)), maxShards)
	o.BlobBytes = cmp.Or(o.BlobBytes, 128<<10)
	o.SegmentBytes = cmp.Or(o.SegmentBytes, 16<<20)
	o.MaxNamespaces = cmp.Or(o.MaxNamespaces, 1024)
	if o.Clock == nil {
		o.Clock = time.Now
	}
	if o.Hash == nil {
		seed := maphash.MakeSeed()
		o.Hash = func(key []byte) uint64 { return maphash.Bytes(seed, key) }
	}
	if o.LimitProcess == nil {
		o.LimitProcess = func(int64) {}
	}
	if o.Progress == nil {
		o.Progress = func(int64, int64) {}
	}
	if o.Trouble == nil {
		o.Trouble = func(error) {}
	}
	if o.Fatal == nil {
		o.Fatal = func(error) {}
	}
	return o
}
