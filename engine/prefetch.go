package engine

import (
	"reflect"
	"unsafe"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/offheap"
)

// prefetchWindow is how many keys have their cache misses overlapped.
const prefetchWindow = 32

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
