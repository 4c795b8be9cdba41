package engine

import (
	"math/rand/v2"

	"kvsidecar/engine/internal/index"
)

// Count is the number of keys in a namespace, some of which may have expired
// within the last moment. It needs AllKeys.
func (tx *Tx) Count(ns Namespace) int64 { return tx.spaceAsWhole(ns).keys() }

// A cursor holds, from its low bits, a position, a shard and a mark of this
// process. It stays below 2^53.
const (
	cursorShardShift = 32
	cursorMarkShift  = 38
	cursorMarks      = 1<<15 - 1
)

// Scan visits about count keys from a cursor, and returns the next one, or 0 at
// the end. A key that exists throughout is visited exactly once. A cursor from
// before a restart starts over, so it can only repeat keys. Scan needs AllKeys,
// and visit must not change the store.
func (tx *Tx) Scan(ns Namespace, cursor uint64, count int, visit func(name []byte, info Info)) (next uint64) {
	sp := tx.spaceAsWhole(ns)
	mark := 1 + tx.store.opts.Hash(nil)%cursorMarks
	if cursor>>cursorMarkShift != mark {
		cursor = 0
	}
	from := index.Position(cursor)
	for n := int(cursor >> cursorShardShift % maxShards); sp != nil && n < len(sp.tables); n, from = n+1, 0 {
		table, sh := &sp.tables[n], &tx.store.shards[n]
		stopped, done := table.Walk(from, func(e *index.Entry) bool {
			if count--; count >= 0 && !tx.expired(e) {
				visit(table.Key(e), sh.info(e))
			}
			return count >= 0
		})
		if !done {
			return mark<<cursorMarkShift | uint64(n)<<cursorShardShift | uint64(stopped)
		}
	}
	return 0
}

// RandomKey picks a key of a namespace, if it has any. It needs AllKeys.
func (tx *Tx) RandomKey(ns Namespace) ([]byte, bool) {
	sp := tx.spaceAsWhole(ns)
	for sp.keys() > 0 {
		n := 0
		for skip := rand.Int64N(sp.keys()); skip >= int64(sp.tables[n].Len()); n++ {
			skip -= int64(sp.tables[n].Len())
		}
		e := sp.tables[n].Random()
		if !tx.expired(e) {
			return sp.tables[n].Key(e), true
		}
		at := tx.store.slotOf(sp, &tx.store.shards[n], e)
		tx.expire(&at)
	}
	return nil, false
}

// slotOf is the slot of an entry. Its key's name is the entry's own, and does not
// outlive it.
func (s *Store) slotOf(sp *space, sh *shard, e *index.Entry) slot {
	return slot{s.Key(sp.name, sp.tables[sh.number].Key(e), false), sh, sp, e}
}
