package engine

import (
	"cmp"

	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/segment"
)

// Get reads a string. A missing key gives the zero Item.
func (tx *Tx) Get(k Key) (Item, error) {
	var at slot
	tx.lookUp(&at, &k)
	value, meta, err := tx.stringAt(&at)
	if err != nil {
		return Item{}, err
	}
	return Item{at.shard.info(at.entry), value, meta}, nil
}

// Value is Get for the many reads that want nothing else.
func (tx *Tx) Value(k *Key) (value []byte, found bool, err error) {
	var at slot
	tx.lookUp(&at, k)
	value, _, err = tx.stringAt(&at)
	return value, at.entry != nil, err
}

func (tx *Tx) stringAt(at *slot) (value, meta []byte, err error) {
	if at.entry == nil {
		return nil, nil, nil
	}
	if at.typ() != TypeString {
		return nil, nil, ErrWrongType
	}
	value, o, err := tx.value(at)
	if o != nil {
		return o.text.value, o.text.meta, nil
	}
	return value, nil, err
}

// Condition is what must hold of a key for Set to write it.
type Condition uint8

// A condition that fails gives the error named beside it.
const (
	Always     Condition = iota
	IfAbsent             // ErrExists
	IfPresent            // ErrNotFound
	IfRevision           // ErrConflict
)

// SetOptions are the variants of Set. The zero value replaces everything.
type SetOptions struct {
	If       Condition
	Revision Seq
	// DeadlineMs is 0 for none. One that has been reached deletes the key.
	DeadlineMs   int64
	KeepDeadline bool
	Meta         []byte
	// KeepMeta needs the key to be loaded.
	KeepMeta bool
	// Event is EventSet if nil.
	Event Event
}

func (o *SetOptions) check(at *slot) error {
	switch {
	case o.If == IfAbsent && at.entry != nil:
		return ErrExists
	case o.If == IfPresent && at.entry == nil:
		return ErrNotFound
	case o.If == IfRevision && (at.entry == nil || at.entry.Revision() != o.Revision):
		return ErrConflict
	}
	return nil
}

// Set makes a key a string, whatever it was, and returns its new revision.
func (tx *Tx) Set(k Key, value []byte, opts SetOptions) (_ Seq, err error) {
	if int64(len(value)) > tx.store.limits.Load().MaxValueBytes {
		return 0, ErrTooLarge
	}
	var at slot
	tx.locate(&at, &k)
	if err := opts.check(&at); err != nil {
		return 0, err
	}
	was, deadlineMs, meta := at.typ(), opts.DeadlineMs, opts.Meta
	switch {
	case opts.KeepDeadline:
		deadlineMs = at.shard.info(at.entry).DeadlineMs
	case deadlineMs != 0 && deadlineMs <= tx.nowMs:
		if !tx.delete(&at, EventDel) {
			return tx.nextSeq(), nil
		}
		return tx.session.seen, nil
	}
	if opts.KeepMeta && was == TypeString {
		if _, meta, err = tx.stringAt(&at); err != nil {
			return 0, err
		}
	}
	if err := tx.putString(&at, value, meta, deadlineMs); err != nil {
		return 0, err
	}
	at.shard.clientBytes += int64(len(k.Name) + len(value) + len(opts.Meta))
	if tx.observers != nil {
		tx.emit(&at, Changed, cmp.Or(opts.Event, EventSet), was)
		if opts.DeadlineMs != 0 && !opts.KeepDeadline {
			tx.announce(&k, EventExpire)
		}
	}
	return tx.session.seen, nil
}

func (tx *Tx) putString(at *slot, value, meta []byte, deadlineMs int64) error {
	if len(value) < tx.store.opts.BlobBytes {
		tx.write(at, &segment.Record{Kind: segment.Put, Type: uint8(TypeString), DeadlineMs: deadlineMs, Meta: meta, Body: value}, nil)
		tx.cacheString(at, value, meta)
		return nil
	}
	b, spare, err := tx.blobFor(value)
	if err == nil {
		tx.putBlob(at, b, &text{spare, cloneMeta(meta)}, deadlineMs)
	}
	return err
}

// putBlob points a key at a blob, taking over a reference to it and its text.
func (tx *Tx) putBlob(at *slot, b *blob.Blob, t *text, deadlineMs int64) {
	tx.write(at, &segment.Record{Kind: segment.Put, Type: uint8(TypeString), DeadlineMs: deadlineMs, Meta: t.meta, Blob: &b.BlobRef}, b)
	tx.cacheObject(at, object{text: t})
	if tx.store.evicting.Load() {
		// Eviction goes by segment, so one must not stand for unbounded data.
		tx.store.log.Weigh(b.Bytes)
	}
}

// smallStringBytes is the length up to which a patch is not worth a link in a chain.
const smallStringBytes = 128

// Patch overwrites a string at an offset, creating it and padding it with zeros
// as needed, and returns its new length. The key must be loaded. Only the patch
// is logged, so the cost does not depend on the string's size.
func (tx *Tx) Patch(k Key, offset int, data []byte, event Event) (int, error) {
	var at slot
	tx.locate(&at, &k)
	value, meta, err := tx.stringAt(&at)
	if err != nil {
		return 0, err
	}
	return tx.patch(&at, text{value, meta}, offset, data, event)
}

// patch is Patch for a slot whose present value is at hand.
func (tx *Tx) patch(at *slot, old text, offset int, data []byte, event Event) (_ int, err error) {
	value, meta := old.value, old.meta
	if int64(offset) > tx.store.limits.Load().MaxValueBytes-int64(len(data)) {
		return 0, ErrTooLarge
	}
	was, length := at.typ(), max(len(value), offset+len(data))
	if length > max(cap(value), cache.MaxInlineBytes) {
		if len(value) > cache.MaxInlineBytes {
			at.shard.cache.Resize(at.entry, old.memoryBytes()) // Says that it is being worked on.
		}
		if err := tx.MakeRoom(max(length, len(value)/4*5)); err != nil {
			return 0, err
		}
		if value, meta, err = tx.stringAt(at); err != nil {
			return 0, err
		}
	}
	r := segment.Record{Kind: segment.Put, Type: uint8(TypeString), DeadlineMs: at.shard.info(at.entry).DeadlineMs}
	if at.entry == nil {
		// An empty base, so that the zeros before a far offset are never written.
		base := r
		base.Notes = segment.Interim
		tx.write(at, &base, nil)
		tx.cacheString(at, nil, nil)
	}

	switch _, o := at.shard.cache.Peek(at.entry); {
	case o != nil:
		o.text.value = patched(o.text.value, offset, data)
		value = o.text.value
		at.shard.cache.Resize(at.entry, o.text.memoryBytes())
	case length == len(value):
		copy(value[offset:], data)
	case length <= cache.MaxInlineBytes:
		value = patched(at.shard.cache.Grow(at.entry, length)[:len(value)], offset, data)
	default:
		value = patched(append(make([]byte, 0, length), value...), offset, data)
		tx.cacheObject(at, object{text: &text{value: value}})
	}

	if length <= smallStringBytes || tx.foldNow(at, length, len(data)) {
		r.Meta, r.Body = meta, value
	} else {
		r.Kind, r.Body = segment.Change, appendPatch(tx.scratch.buffer[:0], offset, data)
		keep(&tx.scratch.buffer, r.Body)
	}
	tx.write(at, &r, nil)
	at.shard.clientBytes += int64(len(at.key.Name) + len(data))
	tx.emit(at, Changed, event, was)
	return length, nil
}
