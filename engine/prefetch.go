package engine

import (
	"kvsidecar/engine/internal/index"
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
func (s *Session) Prefetch(keys []Key) { s.PrefetchFor(nil, keys) }

// PrefetchFor is Prefetch that goes on to the elements which the commands will use.
func (s *Session) PrefetchFor(commands Batch, keys []Key) {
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
	for first := 0; len(keys) > 0; first += prefetchWindow {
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
		onHeap := false
		for _, e := range entries[:len(batch)] {
			switch {
			case e == nil:
			case Type(e.Type()) == TypeString && len(s.upcoming) < maxUpcoming:
				store.pool.Touch(e)
				s.upcoming = append(s.upcoming, store.entries.Ref(e))
				onHeap = onHeap || e.Extension() != 0
			default:
				store.pool.Touch(e)
				onHeap = true
			}
		}
		if onHeap {
			s.prefetchHeap(commands, first, batch, entries[:len(batch)])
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
