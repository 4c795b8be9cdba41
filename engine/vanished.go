package engine

import (
	"encoding/binary"

	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/internal/varint"
)

const (
	// vanishedListBytes bounds each of the two lists of vanished strings.
	vanishedListBytes = 1 << 20
	vanishedHashBits  = 1 << 20
)

// vanished remembers the strings that expired or were evicted lately. The log
// does not name those, and History has to. It belongs to the log's order latch.
type vanished struct {
	// The lists are only ever appended to or replaced, so a copy of them can be
	// read without the latch.
	lists [2]vanishedList // The older one first.
	// forgotten is the newest Seq that the lists no longer have.
	forgotten Seq
	// newest is the Seq at which the last string vanished.
	newest Seq

	// recent has a bit for each key that vanished since the last reclaim began
	// to commit, and committing for those that it has yet to make durable.
	recent, committing *[vanishedHashBits / 64]uint64
}

type vanishedList struct {
	entries []byte // seq, space, key length, key
	newest  Seq
}

func (v *vanished) add(seq Seq, at *slot) {
	if v.recent == nil {
		v.recent = new([vanishedHashBits / 64]uint64)
	}
	word, bit := vanishedBit(&at.key)
	v.recent[word] |= bit
	v.newest = seq

	name, list := at.key.Name, &v.lists[1]
	if len(name) > vanishedListBytes {
		v.forgotten = seq
		return
	}
	if len(list.entries)+len(name) > vanishedListBytes {
		v.forgotten = max(v.forgotten, v.lists[0].newest)
		v.lists = [2]vanishedList{*list, {entries: make([]byte, 0, vanishedListBytes+3*binary.MaxVarintLen64)}}
	}
	for _, n := range [...]uint64{uint64(seq), uint64(at.space.id), uint64(len(name))} {
		list.entries = binary.AppendUvarint(list.entries, n)
	}
	list.entries, list.newest = append(list.entries, name...), seq
}

func vanishedBit(k *Key) (word int, bit uint64) {
	n := k.hash >> 32 % vanishedHashBits
	return int(n / 64), 1 << (n % 64)
}

// mayHold is never wrong when it reports false.
func (v *vanished) mayHold(k *Key) bool {
	word, bit := vanishedBit(k)
	return v.recent != nil && v.recent[word]&bit != 0 || v.committing != nil && v.committing[word]&bit != 0
}

// each visits the keys that vanished from a space, in order.
func (v *vanished) each(id segment.SpaceID, visit func(seq Seq, name []byte)) {
	for _, list := range v.lists {
		for c := varint.NewReader(list.entries); c.More(); {
			seq, space, name := Seq(c.Uint()), segment.SpaceID(c.Uint()), c.Bytes()
			if space == id {
				visit(seq, name)
			}
		}
	}
}

// noteFor tells History what a new base of the slot's key takes the place of.
func (tx *Tx) noteFor(at *slot, r *segment.Record) segment.Notes {
	if at.entry == nil {
		if tx.takeOrder(); tx.store.vanished.mayHold(&at.key) {
			return segment.AfterVanish
		}
	} else if Type(r.Type) != TypeString && at.typ() == TypeString {
		return segment.Displaces
	}
	return 0
}

// describe gives the store's part of a commit. A later run will not find the
// strings that have vanished by now, so its History starts after them.
func (s *Store) describe() manifest.State {
	return manifest.State{Catalog: s.catalog.Load().snapshot(), HistoryFrom: s.vanished.newest}
}

// whileCommitting runs reclaim's commit. What vanished before it needs no more notes.
func (s *Store) whileCommitting(commit func() error) error {
	v := &s.vanished
	s.log.Ordered(func() {
		if v.committing == nil {
			v.committing, v.recent = v.recent, nil
		}
	})
	if err := commit(); err != nil {
		return err
	}
	s.log.Ordered(func() { v.committing = nil })
	return nil
}
