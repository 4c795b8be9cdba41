package engine

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/segment"
)

// Collection returns the value of a key of that type, or nil if it is missing.
// To change it, pass Journal to its methods and then call Save.
func (tx *Tx) Collection(k Key, t Type) (collection.Value, error) {
	var at slot
	tx.lookUp(&at, &k)
	if at.entry == nil {
		return nil, nil
	}
	if at.typ() != t {
		return nil, ErrWrongType
	}
	return tx.collectionAt(&at)
}

func (tx *Tx) collectionAt(at *slot) (collection.Value, error) {
	_, o, err := tx.value(at)
	if err != nil {
		return nil, err
	}
	if at.typ() == TypeHash {
		tx.expireFields(at, o.collection.(collection.Expiring))
	}
	return o.collection, nil
}

// Journal gathers the changes to one collection, up to its Save.
func (tx *Tx) Journal() *collection.Journal { return &tx.scratch.journal }

// Save logs the journal as a change to k's value, v, and does nothing if it is
// empty. A v that is not k's value replaces the key and its deadline. A v that
// is left empty deletes the key.
func (tx *Tx) Save(k Key, v collection.Value, event Event) {
	journal := &tx.scratch.journal
	changes, clientBytes := journal.Changes, journal.ClientBytes
	keep(&journal.Changes, changes)
	journal.ClientBytes = 0

	var at slot
	tx.locate(&at, &k)
	was, same := at.typ(), false
	if at.entry != nil && cache.Holds(at.entry) {
		_, o := at.shard.cache.Peek(at.entry)
		same = o != nil && o.collection == v
	}
	switch {
	case len(changes) == 0 && (same || v.Empty()):
		return
	case v.Empty():
		tx.announce(&k, event)
		tx.delete(&at, EventDel)
		return
	case !same:
		tx.putCollection(&at, v, 0)
		tx.cacheObject(&at, object{collection: v})
	case tx.foldNow(&at, v.EncodedBytes(), len(changes)):
		tx.putCollection(&at, v, at.shard.deadlineMs(at.entry))
		at.shard.cache.Resize(at.entry, footprint(v))
	default:
		tx.writeCollection(&at, v, &segment.Record{Kind: segment.Change, Type: uint8(was), DeadlineMs: at.shard.deadlineMs(at.entry), Body: changes})
		at.shard.cache.Resize(at.entry, footprint(v))
	}
	at.shard.clientBytes += int64(len(k.Name) + clientBytes)
	tx.emit(&at, Changed, event, was)
}

// storingBytes is the memory that putCollection takes: a snapshot, and its copy in the log.
func storingBytes(v collection.Value) int { return v.EncodedBytes() / 4 * 9 }

// putCollection logs all of v as the slot's new base.
func (tx *Tx) putCollection(at *slot, v collection.Value, deadlineMs int64) {
	body := v.AppendSnapshot(tx.scratch.buffer[:0])
	tx.writeCollection(at, v, &segment.Record{Kind: segment.Put, Type: uint8(typeOf(v)), DeadlineMs: deadlineMs, Body: body})
	keep(&tx.scratch.buffer, body)
}

func (tx *Tx) writeCollection(at *slot, v collection.Value, r *segment.Record) {
	if Type(r.Type) == TypeHash {
		fields := v.(collection.Expiring)
		r.Fields = segment.FieldTimes{FirstMs: fields.NextDeadline(), LastMs: fields.LastDeadline()}
	}
	tx.write(at, r, nil)
}
