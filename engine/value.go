package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/internal/varint"
)

// object is a value on the Go heap. Exactly one field is set.
type object struct {
	collection collection.Value
	text       *text
}

// text is a string that is long or has metadata.
type text struct{ value, meta []byte }

func (t *text) memoryBytes() int { return cap(t.value) + cap(t.meta) }

func fitsInline(value, meta []byte) bool { return len(value) <= cache.MaxInlineBytes && len(meta) == 0 }

// cacheString caches a copy of a string, which may overlap the one it replaces.
func (tx *Tx) cacheString(at *slot, value, meta []byte) {
	if fitsInline(value, meta) {
		at.shard.cache.Put(at.entry, value)
		return
	}
	if cache.Holds(at.entry) {
		// A value of about the same size is overwritten, which spares the collector.
		if _, o := at.shard.cache.Peek(at.entry); o != nil && o.text != nil {
			if t := o.text; len(value) <= cap(t.value) && len(value) >= cap(t.value)/4*3 {
				t.value, t.meta = append(t.value[:0], value...), cloneMeta(meta)
				tx.cacheObject(at, *o)
				return
			}
		}
	}
	tx.cacheObject(at, object{text: &text{bytes.Clone(value), cloneMeta(meta)}})
}

func cloneMeta(meta []byte) []byte { return append([]byte(nil), meta...) }

// cacheObject caches a value that nothing else will change.
func (tx *Tx) cacheObject(at *slot, o object) {
	switch c := &at.shard.cache; {
	case o.collection != nil:
		c.PutObject(at.entry, o, footprint(o.collection), true, tx.nowMs)
	case fitsInline(o.text.value, o.text.meta):
		c.Put(at.entry, o.text.value)
	default:
		c.PutObject(at.entry, o, o.text.memoryBytes(), false, tx.nowMs)
	}
}

// value returns the slot's value, an object or else bytes, reading it if it is cold.
func (tx *Tx) value(at *slot) ([]byte, *object, error) {
	if !tx.session.NoTouch {
		at.entry.MarkUsed()
	}
	if cache.Holds(at.entry) {
		at.shard.cacheHits++
	} else if err := tx.loadHoldingLocks(at); err != nil {
		return nil, nil, err
	}
	inline, o := at.shard.cache.Get(at.entry, tx.nowMs)
	return inline, o, nil
}

// A change to a string is a series of patches: offset, length, bytes.

func appendPatch(dst []byte, offset int, data []byte) []byte {
	return varint.AppendBytes(binary.AppendUvarint(dst, uint64(offset)), data)
}

// patched overwrites value at offset, after padding it with zeros if it is short.
func patched(value []byte, offset int, data []byte) []byte {
	if missing := offset + len(data) - len(value); missing > 0 {
		value = append(value, make([]byte, missing)...)
	}
	copy(value[offset:], data)
	return value
}

// maxStringBytes is the highest that the limit on values can be set.
const maxStringBytes = 512 << 20

// apply leaves out the patches that reach beyond limit, and returns how far they do.
func (t *text) apply(patches []byte, limit int) (beyond int, _ error) {
	r := varint.NewReader(patches)
	for r.More() {
		switch offset, data := r.UpTo(maxStringBytes), r.Bytes(); {
		case !r.OK():
		case offset+len(data) > limit:
			beyond = max(beyond, offset+len(data))
		default:
			t.value = patched(t.value, offset, data)
		}
	}
	return beyond, r.Err()
}

// recipe is what it takes to read a value back.
type recipe struct {
	typ Type
	key string
	// places has the base, then the changes.
	places []segment.Place
	blob   *segment.BlobRef
	// sparseBytes is the length of a string that has turned out far longer than its records.
	sparseBytes int
}

// errSparse asks for a value to be assembled again, once there is room for its sparseBytes.
var errSparse = errors.New("the value is larger than its records")

func (at *slot) recipe() recipe {
	r := recipe{typ: at.typ(), key: string(at.key.Name), places: []segment.Place{at.shard.base(at.entry)}}
	if c := at.shard.chainOf(at.entry); c != nil {
		if r.places = append(r.places, c.changes...); c.blob != nil {
			r.blob = &c.blob.BlobRef
		}
	}
	return r
}

// bytes is what is read from the log, and what the value takes beside that.
func (r *recipe) bytes() (recordBytes, otherBytes int64) {
	for _, place := range r.places {
		recordBytes += int64(place.Bytes)
	}
	if r.blob != nil {
		otherBytes = r.blob.Bytes
	}
	return recordBytes, otherBytes + int64(r.sparseBytes)
}

// assemble builds a value from its records, which read gives one at a time.
func (s *Store) assemble(from *recipe, read func(i int, r *segment.Record) error) (o object, err error) {
	var r segment.Record
	recordBytes, otherBytes := from.bytes()
	limit, sparse := int(recordBytes+otherBytes)+cache.MaxInlineBytes, 0
	for i, place := range from.places {
		if err := read(i, &r); err != nil {
			return object{}, err
		}
		if string(r.Key) != from.key || Type(r.Type) != from.typ || (r.Kind == segment.Put) != (i == 0) {
			return object{}, segment.Damage(place.Segment, place.Offset, "not the record that the footer lists")
		}
		switch {
		case from.typ != TypeString:
			if i == 0 {
				o.collection = emptyCollection[from.typ]()
			}
			err = o.collection.Apply(r.Body)
		case i > 0:
			var beyond int
			beyond, err = o.text.apply(r.Body, limit)
			sparse = max(sparse, beyond)
		case from.blob == nil:
			o.text = &text{append([]byte{}, r.Body...), cloneMeta(r.Meta)}
		default:
			o.text = &text{meta: cloneMeta(r.Meta)}
			if o.text.value, err = s.blobs.Read(*from.blob); err != nil {
				return object{}, err
			}
		}
		if err != nil {
			return object{}, segment.Damage(place.Segment, place.Offset, fmt.Sprint(err))
		}
	}
	if sparse > 0 {
		from.sparseBytes = sparse
		return object{}, errSparse
	}
	return o, nil
}

// footprint is what a collection costs the process. Collections grow and go in
// many sizes, which leaves about a quarter as much again unused in the Go heap.
func footprint(v collection.Value) int { return v.MemoryBytes() / 4 * 5 }
