package engine

import (
	"bytes"
	"slices"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

// Delete removes a key of any type without reading it, and reports whether it existed.
func (tx *Tx) Delete(k Key) bool {
	at := tx.find(&k)
	return tx.delete(&at, EventDel)
}

func (tx *Tx) delete(at *slot, event Event) bool {
	was := at.typ()
	if was == TypeNone {
		return false
	}
	r := segment.Record{Kind: segment.Delete, Type: uint8(was), Space: at.space.id, Key: at.key.Name}
	tx.append(&r)
	tx.store.forget(at)
	at.shard.unrevised = r.Seq
	at.shard.clientBytes += int64(len(r.Key))
	tx.emit(at, Removed, event, was)
	return true
}

// DeleteRevision removes a key that is at a revision, or returns ErrConflict.
func (tx *Tx) DeleteRevision(k Key, revision Seq) error {
	at := tx.find(&k)
	if err := (&SetOptions{If: IfRevision, Revision: revision}).check(&at); err != nil {
		return err
	}
	tx.delete(&at, EventDel)
	return nil
}

// SetDeadline changes only when a key expires, and reports whether it exists.
// 0 is never, and a deadline that has been reached deletes the key.
func (tx *Tx) SetDeadline(k Key, deadlineMs int64) bool {
	at := tx.find(&k)
	if at.entry == nil || deadlineMs != 0 && deadlineMs <= tx.nowMs {
		return tx.delete(&at, EventDel)
	}
	r := segment.Record{Kind: segment.Retime, Type: at.entry.Type(), DeadlineMs: deadlineMs}
	if c := at.shard.chainOf(at.entry); c != nil {
		r.Fields = c.fieldTimes()
	}
	tx.write(&at, &r, nil)
	at.shard.unrevised = r.Seq
	at.shard.clientBytes += int64(len(k.Name))
	event := EventExpire
	if deadlineMs == 0 {
		event = EventPersist
	}
	tx.emit(&at, Retimed, event, at.typ())
	return true
}

// Copy gives another key the value and deadline of from, which must be loaded.
// It fails with ErrNotFound or, unless it may replace that key, ErrExists.
func (tx *Tx) Copy(from, to Key, replace bool) error { return tx.transfer(&from, &to, replace, false) }

// Move is Copy that deletes from. A key that is moved to itself stays as it is.
func (tx *Tx) Move(from, to Key, replace bool) error { return tx.transfer(&from, &to, replace, true) }

func (tx *Tx) transfer(from, to *Key, replace, move bool) error {
	source, target := tx.find(from), tx.find(to)
	switch {
	case source.entry == nil:
		return ErrNotFound
	case target.entry != nil && !replace:
		return ErrExists
	case target.entry == source.entry:
		return nil
	}
	was := target.typ()
	place, err := tx.carry(&source, move)
	if err != nil {
		return err
	}
	arrival := eventCopyTo
	if move {
		departure := eventRenameFrom
		if arrival = eventRenameTo; from.NS != to.NS {
			departure, arrival = eventMoveFrom, eventMoveTo
		}
		tx.delete(&source, departure)
	}
	replaced := target.entry != nil
	place(&target)
	if replaced {
		tx.announce(to, EventNew) // Redis deletes the old key first.
	}
	if e := tx.scratch.effects; move && len(e) >= 2 && e[len(e)-1].Event == EventNew && e[len(e)-2].Kind == Removed {
		slices.Reverse(e[len(e)-2:]) // Redis announces the new key before the departure.
	}
	target.shard.clientBytes += int64(len(to.Name))
	tx.emit(&target, Changed, arrival, was)
	return nil
}

// carry does all that can fail in copying the slot's value, and returns the step
// that stores it. With take, the caller is about to delete the original.
func (tx *Tx) carry(at *slot, take bool) (place func(*slot), err error) {
	deadlineMs := at.shard.deadlineMs(at.entry)
	if at.typ() != TypeString {
		v, err := tx.collectionAt(at)
		if err == nil && !tx.wrote {
			err = tx.store.roomToLog(int64(v.EncodedBytes()))
		}
		if err == nil && take {
			err = tx.MakeRoom(storingBytes(v))
		} else if err == nil {
			v, err = tx.cloneCollection(v)
		}
		return func(to *slot) {
			tx.putCollection(to, v, deadlineMs)
			tx.cacheObject(to, object{collection: v})
		}, err
	}

	// The copy, and the original if this evicts it.
	if err := tx.MakeRoom(2 * int(at.usage())); err != nil {
		return nil, err
	}
	value, meta, err := tx.stringAt(at)
	if err != nil {
		return nil, err
	}
	if len(value) < tx.store.opts.BlobBytes {
		return func(to *slot) { _ = tx.putString(to, value, meta, deadlineMs) }, nil // Only a blob can fail.
	}
	t := &text{meta: meta}
	if c := at.shard.chainOf(at.entry); c != nil && c.blob != nil && len(c.changes) == 0 {
		b := c.blob
		tx.store.blobs.Retain(b)
		t.value = bytes.Clone(value)
		return func(to *slot) { tx.putBlob(to, b, t, deadlineMs) }, nil
	}
	b, spare, err := tx.blobFor(value)
	t.value = spare
	return func(to *slot) { tx.putBlob(to, b, t, deadlineMs) }, err
}

func (tx *Tx) cloneCollection(v collection.Value) (collection.Value, error) {
	if err := tx.MakeRoom(footprint(v) + v.EncodedBytes() + storingBytes(v)); err != nil {
		return nil, err
	}
	clone := emptyCollection[typeOf(v)]()
	return clone, clone.Apply(v.AppendSnapshot(nil))
}

// Usage is about how much memory a key takes, or would take if it were cached,
// and whether it is. It is 0 for a missing key, and never reads the disk.
func (tx *Tx) Usage(k Key) (bytes int64, cached bool) {
	at := tx.find(&k)
	if at.entry == nil {
		return 0, false
	}
	return int64(index.EntryBytes(len(k.Name))) + at.usage(), cache.Holds(at.entry)
}

func (at *slot) usage() int64 {
	if !cache.Holds(at.entry) {
		return at.valueBytes()
	}
	switch inline, o := at.shard.cache.Peek(at.entry); {
	case o == nil:
		return int64(len(inline))
	case o.text != nil:
		return int64(o.text.memoryBytes())
	default:
		return int64(o.collection.MemoryBytes())
	}
}
