package engine

import (
	"reflect"
	"unsafe"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/offheap"
)

const (
	// prefetchWindow is how many keys have their cache misses overlapped.
	prefetchWindow = 32
	// A string is prefetched valuesAhead lookups before its own, so that it arrives
	// while they run. Asking for a whole batch's at once stalls the processor.
	valuesAhead = 4
	maxUpcoming = 256
)

// Prefetch readies the session for a batch of transactions on these keys. A
// lookup is three dependent cache misses; made step by step for many keys at
// once, they overlap. It waits for no lock.
func (s *Session) Prefetch(keys []Key) {
	store := s.store
	s.nowMicros, s.clockUses = store.opts.Clock().UnixMicro(), len(keys)
	if len(keys) < 2 || store.closed.Load() {
		return
	}
	var (
		tables  [prefetchWindow]*index.Table
		entries [prefetchWindow]*index.Entry
	)
	s.upcoming, s.nextUpcoming = s.upcoming[:0], 0
	for len(keys) > 0 {
		batch := keys[:min(len(keys), prefetchWindow)]
		keys = keys[len(batch):]
		for i := range batch {
			k := &batch[i]
			tables[i] = nil
			if sp := s.space(k.NS); sp != nil {
				tables[i] = &sp.tables[k.hash&uint64(len(sp.tables)-1)]
				tables[i].PrefetchBucket(k.hash)
			}
		}
		for i := range batch {
			entries[i] = nil
			if tables[i] != nil {
				entries[i] = tables[i].PrefetchEntry(batch[i].hash, len(batch[i].Name))
			}
		}
		collections := false
		for _, e := range entries[:len(batch)] {
			switch {
			case e == nil:
			case Type(e.Type()) == TypeString && len(s.upcoming) < maxUpcoming:
				store.pool.Touch(e)
				s.upcoming = append(s.upcoming, store.entries.Ref(e))
			default:
				store.pool.Prefetch(e)
				collections = true
			}
		}
		if collections {
			s.prefetchCollections(batch, entries[:len(batch)])
		}
	}
	for range valuesAhead {
		s.prefetchValue()
	}
}

func (s *Session) prefetchValue() {
	if s.nextUpcoming < len(s.upcoming) {
		s.store.pool.Prefetch(s.store.entries.Entry(s.upcoming[s.nextUpcoming]))
		s.nextUpcoming++
	}
}

// prefetchCollections goes on where Prefetch stops. A collection's elements and
// its chain each lie three pointers further, in the Go heap, where they may only
// be followed under the shard's lock. A shard that is busy is passed over.
// guesses are the entries that Prefetch found without a lock.
func (s *Session) prefetchCollections(keys []Key, guesses []*index.Entry) {
	var (
		targets [prefetchWindow]prefetchTarget
		found   = targets[:0]
		locked  shardSet
	)
	for i, guess := range guesses {
		if guess == nil || Type(guess.Type()) <= TypeString || !keys[i].Load || i > 0 && guess == guesses[i-1] {
			continue
		}
		sh := s.store.shardOf(keys[i].hash)
		if locked&sh.alone() == 0 && !sh.TryLock() {
			continue
		}
		locked |= sh.alone()
		if target := s.prefetchObject(sh, &keys[i]); target.object != nil {
			found = append(found, target)
		}
	}
	for _, target := range found {
		target.prefetchHeaders()
	}
	for _, target := range found {
		target.prefetchContents()
	}
	s.store.unlock(locked)
}

type prefetchTarget struct {
	object    *object
	extension *extension
}

func (s *Session) prefetchObject(sh *shard, k *Key) (target prefetchTarget) {
	sp := s.space(k.NS)
	if sp == nil || s.store.closed.Load() {
		return target
	}
	if e := sp.tables[sh.number].Find(k.Name, k.hash); e != nil && Type(e.Type()) > TypeString {
		target = prefetchTarget{sh.cache.PrefetchObject(e), sh.extension(e)}
	}
	if target.extension != nil {
		offheap.Prefetch(unsafe.Pointer(target.extension), uintptr(extensionBytes))
	}
	return target
}

func (t prefetchTarget) prefetchHeaders() {
	const headerBytes = 192 // What a small collection of any type keeps in its own struct.
	offheap.Prefetch(reflect.ValueOf(t.object.collection).UnsafePointer(), headerBytes)
	if t.extension != nil && t.extension.chain != nil {
		offheap.Prefetch(unsafe.Pointer(t.extension.chain), uintptr(chainBytes))
	}
}

func (t prefetchTarget) prefetchContents() {
	t.object.collection.Prefetch()
	if t.extension != nil && t.extension.chain != nil && len(t.extension.changes) > 0 {
		changes := t.extension.changes
		offheap.Prefetch(unsafe.Pointer(&changes[len(changes)-1]), 2*uintptr(placeBytes))
	}
}
