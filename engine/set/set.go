// Package set is the set of byte strings.
//
// A small set keeps the order of insertion, or numeric order while all its
// members are integers, as Redis does. Members that it returns are valid until
// its next change. Methods that only read accept a nil set, which is empty.
package set

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/number"
)

// Set is a collection.Value. The zero Set is empty.
type Set struct {
	members  packed.Table
	unsorted bool // it has held something other than integers, or too many
}

// Flat reports whether the set is packed in one block.
func (s *Set) Flat() bool { return s.members.Flat() }

// Len is the number of members.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return s.members.Len()
}

// Has reports whether member is in the set.
func (s *Set) Has(member []byte) bool { return s != nil && s.members.Find(member).Found }

// Add puts member in the set and reports whether it is new.
func (s *Set) Add(j *collection.Journal, member []byte) bool {
	at := s.members.Find(member)
	if at.Found {
		return false
	}
	if !s.unsorted {
		if n, ok := number.ParseInt(member); ok && s.members.Flat() {
			at = at.Sorted(func(other []byte) bool {
				m, _ := number.ParseInt(other)
				return m < n
			})
		} else {
			s.unsorted = true
		}
	}
	s.members.Put(at, member, nil)
	j.Op(opAdd).Bytes(member)
	return true
}

// Remove drops member and reports whether it was there.
func (s *Set) Remove(j *collection.Journal, member []byte) bool {
	at := s.members.Find(member)
	if at.Found {
		j.Op(opRemove).Bytes(member)
		s.unsorted = s.unsorted || !s.members.Flat()
		s.members.Remove(at)
	}
	return at.Found
}

// Pop shows a random member to visit and then drops it. The set must not be empty.
func (s *Set) Pop(j *collection.Journal, visit func(member []byte)) {
	chunk, index := s.members.Pick()
	member, _ := packed.Pair(chunk.At(index))
	visit(member)
	s.Remove(j, member)
}

// All visits every member.
func (s *Set) All(yield func(member []byte) bool) {
	if s != nil {
		s.members.All(func(member, _ []byte) bool { return yield(member) })
	}
}

// Sample visits count members chosen at random, which the set must be able to supply.
func (s *Set) Sample(count int, distinct bool, visit func(member []byte)) {
	packed.Sample(&s.members, count, distinct, func(entry []byte) {
		member, _ := packed.Pair(entry)
		visit(member)
	})
}

// Scan visits about count members and returns the cursor to go on from, or 0 at the end.
func (s *Set) Scan(cursor uint64, count int, visit func(member []byte)) uint64 {
	return s.members.Scan(cursor, count, func(member, _ []byte) { visit(member) })
}
