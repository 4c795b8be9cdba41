package engine

import (
	"math/bits"
	"reflect"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/offheap"
)

// Batch knows the commands whose keys are being prefetched.
type Batch interface {
	// Describe tells a zero probe what the command will do with the key of that number.
	Describe(key int, probe *collection.Probe)
}

// target is a collection that a command of the batch will use, or a string with an
// extension that it will change.
type target struct {
	collection.Probe
	// object is nil for a string.
	object *object
	// extension is set if the command will add to the key's chain.
	extension *extension
}

// prefetchHeap goes on where Prefetch stops. A collection's elements and
// any key's chain lie several pointers further, in the Go heap, where they may only be
// followed under the shard's lock. A shard that is busy is passed over.
//
// keys start at number first of the batch, which may be nil. guesses are their
// entries, as Prefetch found them without a lock.
func (s *Session) prefetchHeap(batch Batch, first int, keys []Key, guesses []*index.Entry) {
	var (
		targets []target
		locked  shardSet
		last    *index.Entry
	)
	for i, guess := range guesses {
		if guess == nil || !leadsToHeap(guess, &keys[i]) {
			continue
		}
		sh := s.store.shardOf(keys[i].hash)
		if locked&sh.alone() == 0 && !sh.TryLock() {
			continue
		}
		if locked |= sh.alone(); targets == nil {
			targets = sh.scratch.targets[:0]
		}
		t := &targets[:len(targets)+1][len(targets)]
		if batch != nil {
			batch.Describe(first+i, &t.Probe)
		}
		if guess == last {
			t.object, t.Repeat = targets[len(targets)-1].object, targets[len(targets)-1].Repeat+1
		} else if !t.Writes && Type(guess.Type()) == TypeString || !s.aim(t, sh, &keys[i]) {
			*t = target{}
			continue
		}
		targets, last = targets[:len(targets)+1], guess
	}
	for i := range targets {
		targets[i].prefetchHeaders()
	}
	for unfinished := uint64(1)<<len(targets) - 1; unfinished != 0; {
		for rest := unfinished; rest != 0; rest &= rest - 1 {
			if i := bits.TrailingZeros64(rest); !targets[i].step() {
				unfinished &^= 1 << i
			}
		}
	}
	clear(targets)
	s.store.unlock(locked)
}

func leadsToHeap(e *index.Entry, k *Key) bool {
	if Type(e.Type()) == TypeString {
		return e.Extension() != 0
	}
	return k.Load
}

// aim points t at a key's value, and reports whether there is anything to prefetch.
func (s *Session) aim(t *target, sh *shard, k *Key) bool {
	sp := s.space(k.NS)
	if sp == nil || s.store.closed.Load() {
		return false
	}
	e := sp.tables[sh.number].Find(k.Name, k.hash)
	if e == nil {
		return false
	}
	if Type(e.Type()) > TypeString {
		t.object = sh.cache.PrefetchObject(e)
	}
	if t.Writes && e.Extension() != 0 {
		t.extension = sh.extension(e)
		offheap.PrefetchFrom(t.extension, int(extensionBytes))
	}
	return t.object != nil || t.extension != nil
}

func (t *target) prefetchHeaders() {
	const headerBytes = 80 // Reaches into the last cache line of a table's or a rope's struct.
	if t.Repeat == 0 && t.object != nil {
		offheap.Prefetch(reflect.ValueOf(t.object.collection).UnsafePointer(), headerBytes)
	}
	if t.extension != nil && t.extension.chain != nil {
		offheap.PrefetchFrom(t.extension.chain, int(chainBytes))
	}
}

// step follows one more pointer, and reports whether there is another.
func (t *target) step() (more bool) {
	if x := t.extension; t.Step == 0 && x != nil && x.chain != nil && len(x.changes) > 0 {
		offheap.PrefetchFrom(&x.changes[len(x.changes)-1], 2*int(placeBytes))
	}
	more = t.object != nil && t.object.collection.Prefetch(&t.Probe)
	t.Step++
	return more
}
