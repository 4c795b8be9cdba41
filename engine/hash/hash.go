// Package hash is the map from fields to values, in which a field may have a deadline.
//
// A small hash keeps the order of insertion, as Redis does. Bytes that it
// returns are valid until its next change. Methods that only read accept a nil
// hash, which is empty.
package hash

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/sortedset"
)

// Hash is a collection.Expiring. The zero Hash is empty.
type Hash struct {
	fields    packed.Table
	deadlines *sortedset.SortedSet // the fields that have one; nil if none does
}

// Flat reports whether the hash is packed in one block.
func (h *Hash) Flat() bool { return h.fields.Flat() }

// Len is the number of fields.
func (h *Hash) Len() int {
	if h == nil {
		return 0
	}
	return h.fields.Len()
}

// Get returns a field's value.
func (h *Hash) Get(field []byte) (value []byte, ok bool) {
	if h == nil {
		return nil, false
	}
	return h.fields.Get(field)
}

// Set gives a field a value and no deadline, and reports whether the field is new.
func (h *Hash) Set(j *collection.Journal, field, value []byte) bool {
	at := h.fields.Find(field)
	h.fields.Put(at, field, value)
	h.dropDeadline(field)
	j.Op(opSet).Bytes(field).Bytes(value)
	return !at.Found
}

// Update is Set, but the field keeps its deadline.
func (h *Hash) Update(j *collection.Journal, field, value []byte) {
	// Without a deadline this must be logged as a Set: on replay the field may
	// still be there from an earlier life, with a deadline that has passed.
	if h.Deadline(field) == 0 {
		h.Set(j, field, value)
		return
	}
	h.fields.Put(h.fields.Find(field), field, value)
	j.Op(opUpdate).Bytes(field).Bytes(value)
}

// Remove drops a field and reports whether it was there.
func (h *Hash) Remove(j *collection.Journal, field []byte) bool {
	if !h.fields.Delete(field) {
		return false
	}
	h.dropDeadline(field)
	j.Op(opRemove).Bytes(field)
	return true
}

// All visits every field and value.
func (h *Hash) All(yield func(field, value []byte) bool) {
	if h != nil {
		h.fields.All(yield)
	}
}

// Sample visits count fields chosen at random, which the hash must be able to supply.
func (h *Hash) Sample(count int, distinct bool, visit func(field, value []byte)) {
	packed.Sample(&h.fields, count, distinct, func(entry []byte) { visit(packed.Pair(entry)) })
}

// Scan visits about count fields and returns the cursor to go on from, or 0 at the end.
func (h *Hash) Scan(cursor uint64, count int, visit func(field, value []byte)) uint64 {
	return h.fields.Scan(cursor, count, visit)
}
