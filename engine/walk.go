package engine

import (
	"kvsidecar/engine/internal/segment"
)

// footerBatch gathers footer entries, so that the cache misses of looking up
// their keys overlap. Recovery and reclaim both walk footers through it.
type footerBatch struct {
	store   *Store
	entries []footerEntry
	names   []byte
	// handle is given each entry, with no lock held.
	handle func(*footerEntry)
}

type footerEntry struct {
	record segment.Record
	place  segment.Place
	space  *space
	key    Key // Without its namespace.
}

const footerBatchEntries = 32

func (b *footerBatch) add(sp *space, r *segment.Record, place segment.Place) {
	start := len(b.names)
	b.names = append(b.names, r.Key...)
	b.entries = append(b.entries, footerEntry{record: *r, place: place, space: sp})
	e := &b.entries[len(b.entries)-1]
	e.record.Key = b.names[start:]
	e.key = b.store.Key("", e.record.Key, false)
	sp.tables[b.store.shardOf(e.key.hash).number].PrefetchBucket(e.key.hash)
	if len(b.entries) == footerBatchEntries {
		b.flush()
	}
}

func (b *footerBatch) flush() {
	for i := range b.entries {
		e := &b.entries[i]
		e.space.tables[b.store.shardOf(e.key.hash).number].PrefetchEntry(e.key.hash, len(e.key.Name))
	}
	for i := range b.entries {
		b.handle(&b.entries[i])
	}
	b.entries, b.names = b.entries[:0], b.names[:0]
}

// slot finds the entry's key, expired or not. It needs the lock of its shard.
func (e *footerEntry) slot(s *Store) slot {
	at := slot{key: e.key, shard: s.shardOf(e.key.hash), space: e.space}
	if !e.space.dropped {
		at.key.NS, at.entry = e.space.name, at.table().Find(e.key.Name, e.key.hash)
	}
	return at
}
