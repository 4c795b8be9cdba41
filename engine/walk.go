package engine

import (
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

// footerBatch gathers footer entries, so that the cache misses of looking up
// their keys overlap. Recovery and reclaim both walk footers through it.
type footerBatch struct {
	entries []footerEntry
	names   []byte
}

type footerEntry struct {
	record segment.Record
	place  segment.Place
	hash   uint64
	space  *space
	table  *index.Table
}

func newFooterBatch() footerBatch { return footerBatch{entries: make([]footerEntry, 0, 128)} }

// add takes in a record whose key has the hash, and reports whether that has
// filled the batch.
func (b *footerBatch) add(sp *space, r *segment.Record, hash uint64, place segment.Place) (full bool) {
	start := len(b.names)
	b.names = append(b.names, r.Key...)
	b.entries = b.entries[:len(b.entries)+1]
	// Field by field, for the reason that Tx.locate gives.
	e := &b.entries[len(b.entries)-1]
	head := &e.record
	head.Kind, head.Type, head.Damaged, head.Notes, head.Seq, head.Space = r.Kind, r.Type, r.Damaged, r.Notes, r.Seq, r.Space
	head.DeadlineMs, head.Fields, head.Blob, head.Key = r.DeadlineMs, r.Fields, r.Blob, b.names[start:]
	e.place, e.hash, e.space, e.table = place, hash, sp, &sp.tables[hash&uint64(len(sp.tables)-1)]
	return len(b.entries) == cap(b.entries)
}

// drain gives each entry to handle, with no lock held.
func (b *footerBatch) drain(handle func(*footerEntry)) {
	const ahead = 8
	entries := b.entries
	for i := range len(entries) + 2*ahead {
		if i < len(entries) {
			entries[i].table.PrefetchBucket(entries[i].hash)
		}
		if near := i - ahead; near >= 0 && near < len(entries) {
			e := &entries[near]
			e.table.PrefetchEntry(e.hash, len(e.record.Key))
		}
		if i >= 2*ahead {
			handle(&entries[i-2*ahead])
		}
	}
	b.entries, b.names = entries[:0], b.names[:0]
}

func (e *footerEntry) locate(s *Store, at *slot) { s.locateIn(at, e.space, e.record.Key, e.hash) }

// locateIn finds a key, expired or not. It needs the lock of its shard.
func (s *Store) locateIn(at *slot, sp *space, name []byte, hash uint64) {
	at.key.Name, at.key.hash, at.shard, at.space = name, hash, s.shardOf(hash), sp
	if !sp.dropped {
		at.key.NS, at.entry = sp.name, at.table().Find(name, hash)
	}
}
