package engine

import "kvsidecar/engine/collection"

// Lookahead gives clients that do not pipeline the gain of those that do: it
// gathers a key from each, and overlaps the cache misses of their lookups. The zero
// value is ready, for one goroutine at a time.
type Lookahead struct {
	session *Session
	keys    []Key
	probes  []collection.Probe
}

// Add notes a key that is about to be used, and returns its probe for the caller
// to fill in. Their bytes must last until Prefetch.
func (l *Lookahead) Add(store *Store, k *Key) *collection.Probe {
	if l.session == nil {
		l.session = store.NewSession(nil)
	}
	l.keys, l.probes = append(l.keys, *k), append(l.probes, collection.Probe{})
	return &l.probes[len(l.probes)-1]
}

// Describe implements Batch.
func (l *Lookahead) Describe(key int, probe *collection.Probe) {
	p := &l.probes[key]
	probe.Part, probe.Writes, probe.Member, probe.Score = p.Part, p.Writes, p.Member, p.Score
}

// Prefetch starts loading what the keys lead to, and forgets them.
func (l *Lookahead) Prefetch() {
	if len(l.keys) > 1 {
		l.session.PrefetchFor(l, l.keys)
		for range l.keys {
			l.session.prefetchValue()
		}
		l.session.Idle()
	}
	clear(l.keys)
	clear(l.probes)
	l.keys, l.probes = l.keys[:0], l.probes[:0]
}
