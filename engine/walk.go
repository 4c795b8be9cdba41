package engine

import (
	"kvsidecar/engine/internal/segment"
)

// footerBatch gathers footer entries, so that the cache misses of looking up
// their keys overlap. Recovery and reclaim both walk footers through it.
type footerBatch struct {
	store   *Store
	entries [footerBatchEntries]footerEntry
	count   int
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
	// Field by field, for the reason that Tx.locate gives.
	e, head := &b.entries[b.count], &b.entries[b.count].record
	head.Kind, head.Type, head.Damaged, head.Notes, head.Seq, head.Space = r.Kind, r.Type, r.Damaged, r.Notes, r.Seq, r.Space
	head.DeadlineMs, head.VanishMs, head.Blob, head.Key = r.DeadlineMs, r.VanishMs, r.Blob, b.names[start:]
	e.place, e.space = place, sp
	b.store.SetKey(&e.key, "", head.Key, false)
	sp.tables[b.store.shardOf(e.key.hash).number].PrefetchBucket(e.key.hash)
	if b.count++; b.count == footerBatchEntries {
		b.flush()
	}
}

func (b *footerBatch) flush() {
	for i := range b.count {
		e := &b.entries[i]
		e.space.tables[b.store.shardOf(e.key.hash).number].PrefetchEntry(e.key.hash, len(e.key.Name))
	}
	for i := range b.count {
		b.handle(&b.entries[i])
	}
	b.count, b.names = 0, b.names[:0]
}

// locate finds the entry's key, expired or not. It needs the lock of its shard.
func (e *footerEntry) locate(s *Store, at *slot) {
	at.key.Name, at.key.Load, at.key.hash = e.key.Name, e.key.Load, e.key.hash
	at.shard, at.space = s.shardOf(e.key.hash), e.space
	if !e.space.dropped {
		at.key.NS, at.entry = e.space.name, at.table().Find(e.key.Name, e.key.hash)
	}
}
