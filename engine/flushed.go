package engine

import "kvsidecar/engine/internal/index"

// FlushedKeys is what a flush removed, keys included that had expired unnoticed.
// It may be used only during the call that delivers its effect.
type FlushedKeys struct {
	store *Store
	space *space
}

// HadString reports whether a key held a string.
func (f *FlushedKeys) HadString(name []byte) bool {
	hash := f.store.opts.Hash(name)
	e := f.space.tables[f.store.shardOf(hash).number].Find(name, hash)
	return e != nil && Type(e.Type()) == TypeString
}

// Strings yields the keys that held strings, in no order.
func (f *FlushedKeys) Strings(yield func(name []byte) bool) {
	for n := range f.space.tables {
		table := &f.space.tables[n]
		if _, done := table.Walk(0, func(e *index.Entry) bool { return Type(e.Type()) != TypeString || yield(table.Key(e)) }); !done {
			return
		}
	}
}
