package engine

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/hash"
	"kvsidecar/engine/list"
	"kvsidecar/engine/set"
	"kvsidecar/engine/sortedset"
	"kvsidecar/engine/stream"
)

// Hash returns the hash at k, nil if k is missing, or ErrWrongType.
func (tx *Tx) Hash(k Key) (*hash.Hash, error) {
	v, err := tx.Collection(k, TypeHash)
	h, _ := v.(*hash.Hash)
	return h, err
}

// List returns the list at k, nil if k is missing, or ErrWrongType.
func (tx *Tx) List(k Key) (*list.List, error) {
	v, err := tx.Collection(k, TypeList)
	l, _ := v.(*list.List)
	return l, err
}

// Members returns the set at k, nil if k is missing, or ErrWrongType.
func (tx *Tx) Members(k Key) (*set.Set, error) {
	v, err := tx.Collection(k, TypeSet)
	s, _ := v.(*set.Set)
	return s, err
}

// SortedSet returns the sorted set at k, nil if k is missing, or ErrWrongType.
func (tx *Tx) SortedSet(k Key) (*sortedset.SortedSet, error) {
	v, err := tx.Collection(k, TypeSortedSet)
	z, _ := v.(*sortedset.SortedSet)
	return z, err
}

// Stream returns the stream at k, nil if k is missing, or ErrWrongType.
func (tx *Tx) Stream(k Key) (*stream.Stream, error) {
	v, err := tx.Collection(k, TypeStream)
	s, _ := v.(*stream.Stream)
	return s, err
}

// Replace makes k hold v, a new collection that was built without a journal,
// as Redis's STORE commands do. An empty one deletes k.
func (tx *Tx) Replace(k Key, v collection.Value, event Event) error {
	if v.Empty() {
		tx.Delete(k)
		return nil
	}
	if err := tx.MakeRoom(storingBytes(v)); err != nil {
		return err
	}
	tx.Journal().ClientBytes += v.EncodedBytes()
	tx.Save(k, v, event)
	return nil
}
