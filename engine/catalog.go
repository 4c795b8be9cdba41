package engine

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// space is the keys of one namespace, from its first key until its flush.
// Records name the space and not the namespace, so a flush or a swap only has
// to say what the name means now.
type space struct {
	id     segment.SpaceID
	tables []index.Table // One for each shard.
	// name and dropped change only under every shard's lock.
	name    Namespace
	dropped bool

	ordering sync.Once
	ordered  chan struct{}
	inOrder  atomic.Bool
}

func (s *Store) newSpace(id segment.SpaceID, name Namespace) *space {
	sp := &space{id: id, name: name, tables: make([]index.Table, len(s.shards)), ordered: make(chan struct{})}
	for i := range sp.tables {
		sp.tables[i].Init(s.entries)
	}
	return sp
}

// keys needs every shard's lock.
func (sp *space) keys() (count int64) {
	for i := 0; sp != nil && i < len(sp.tables); i++ {
		count += int64(sp.tables[i].Len())
	}
	return count
}

// catalog says which space each namespace means. It is never changed, only
// replaced, under the log's order latch.
type catalog struct {
	byName map[Namespace]*space
	// spaces are in order of id.
	spaces []*space
	lastID segment.SpaceID
}

func newCatalog(byName map[Namespace]*space, lastID segment.SpaceID) *catalog {
	spaces := slices.SortedFunc(maps.Values(byName), func(a, b *space) int { return int(a.id) - int(b.id) })
	return &catalog{byName, spaces, lastID}
}

func (c *catalog) byID(id segment.SpaceID) *space {
	if i, found := slices.BinarySearchFunc(c.spaces, id, func(sp *space, id segment.SpaceID) int { return int(sp.id) - int(id) }); found {
		return c.spaces[i]
	}
	return nil
}

func (c *catalog) snapshot() manifest.Catalog {
	ids := make(map[string]segment.SpaceID, len(c.byName))
	for name, sp := range c.byName {
		ids[string(name)] = sp.id
	}
	return manifest.Catalog{LastSpace: c.lastID, Spaces: ids}
}

// binding gives a namespace a meaning; a nil space is none.
type binding struct {
	name  Namespace
	space *space
}

// rebind logs and applies bindings, and returns the Seq of the last.
func (tx *Tx) rebind(bindings ...binding) (seq Seq) {
	tx.startWriting()
	was := tx.store.catalog.Load()
	byName, lastID := maps.Clone(was.byName), was.lastID
	for _, b := range bindings {
		r := segment.Record{Kind: segment.Bind, Key: []byte(b.name)}
		if delete(byName, b.name); b.space != nil {
			r.Space, byName[b.name], b.space.name = b.space.id, b.space, b.name
			lastID = max(lastID, r.Space)
		}
		if r.Space <= was.lastID {
			r.Notes = segment.Displaces
		}
		tx.append(&r)
		seq = r.Seq
	}
	tx.store.catalog.Store(newCatalog(byName, lastID))
	return seq
}

// createSpace gives a namespace a space, unless a transaction on another shard
// has just done so.
func (tx *Tx) createSpace(ns Namespace) *space {
	tx.startWriting()
	c := tx.store.catalog.Load()
	sp := c.byName[ns]
	if sp == nil {
		sp = tx.store.newSpace(c.lastID+1, ns)
		tx.rebind(binding{ns, sp})
	}
	return sp
}

// Flush empties a namespace, in constant time: its memory and records are given
// up in the background. It needs AllKeys.
func (tx *Tx) Flush(ns Namespace) {
	if sp := tx.spaceAsWhole(ns); sp.keys() > 0 {
		tx.drop([]*space{sp})
	}
}

// FlushAll empties every namespace. It needs AllKeys.
func (tx *Tx) FlushAll() {
	tx.needAllKeys()
	tx.drop(slices.DeleteFunc(slices.Clone(tx.store.catalog.Load().spaces), func(sp *space) bool {
		return sp.name == System || sp.keys() == 0
	}))
	tx.emitWhole(Effect{Kind: FlushedAll, Seq: tx.session.seen})
}

func (tx *Tx) drop(spaces []*space) {
	if len(spaces) == 0 {
		return
	}
	bindings := make([]binding, len(spaces))
	for i, sp := range spaces {
		bindings[i].name, sp.dropped = sp.name, true
	}
	seq := tx.rebindEverywhere(bindings...)
	for _, sp := range spaces {
		if sp.keys() > 0 {
			tx.emitWhole(Effect{Kind: Flushed, NS: sp.name, Seq: seq, Gone: &FlushedKeys{tx.store, sp}})
		}
	}
	tx.store.discardLater(spaces)
}

// Swap exchanges the keys of two namespaces. It needs AllKeys.
func (tx *Tx) Swap(a, b Namespace) {
	if spaceA, spaceB := tx.spaceAsWhole(a), tx.spaceAsWhole(b); spaceA != spaceB {
		seq := tx.rebindEverywhere(binding{a, spaceB}, binding{b, spaceA})
		tx.emitWhole(Effect{Kind: Swapped, NS: a, Seq: seq})
		tx.emitWhole(Effect{Kind: Swapped, NS: b, Seq: seq})
	}
}

func (tx *Tx) rebindEverywhere(bindings ...binding) Seq {
	seq := tx.rebind(bindings...)
	for i := range tx.store.shards {
		tx.store.shards[i].unrevised = seq
	}
	return seq
}

func (c *catalog) crowded(limit int) bool {
	return len(c.spaces) > limit || len(c.spaces) == limit && c.byName[System] == nil
}

// makeRoomFor sees to it that the namespaces of keys can be created, forgetting
// those whose keys have all been deleted.
func (s *Session) makeRoomFor(keys []Key) error {
	store := s.store
	if !slices.ContainsFunc(keys, func(k Key) bool { return k.NS != System && s.space(k.NS) == nil }) {
		return nil
	}
	tx, err := s.enter(store.allShards(), store.alarm)
	if err != nil {
		return err
	}
	defer tx.End()
	tx.drop(slices.DeleteFunc(slices.Clone(store.catalog.Load().spaces), func(sp *space) bool { return sp.keys() > 0 }))
	if store.catalog.Load().crowded(store.opts.MaxNamespaces) {
		return ErrTooManyNamespaces
	}
	return nil
}
