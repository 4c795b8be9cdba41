// Package sortedset is the sorted set: distinct members, ranked by score and
// then by their bytes.
//
// A small set is one packed chunk. A large one is a counted B+tree beside a
// table from member to score. Members that it returns are valid until its next
// change. Methods that only read accept a nil set, which is empty.
package sortedset

import (
	"bytes"
	"encoding/binary"
	"math"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
)

const (
	scoreBytes = 8
	// Below this many members the table of scores is not worth its memory.
	minIndexed = 32
)

// SortedSet is a collection.Value. The zero SortedSet is empty.
type SortedSet struct {
	ranked packed.Rope   // each entry is a sortKey and a member
	scores *packed.Table // member to sortKey; nil only while ranked is flat
}

// sortKey is a score in a form whose big-endian bytes sort as the numbers do.
type sortKey uint64

func keyOf(score float64) sortKey {
	if score >= 0 { // Negative zero is zero.
		return sortKey(math.Float64bits(score) | 1<<63)
	}
	return sortKey(^math.Float64bits(score))
}

func (k sortKey) score() float64 {
	if k >= 1<<63 {
		return math.Float64frombits(uint64(k) &^ (1 << 63))
	}
	return math.Float64frombits(^uint64(k))
}

func readKey(b []byte) sortKey { return sortKey(binary.BigEndian.Uint64(b)) }

func (k sortKey) bytes() (b [scoreBytes]byte) {
	binary.BigEndian.PutUint64(b[:], uint64(k))
	return b
}

func split(entry []byte) (member []byte, score float64) {
	return entry[scoreBytes:], readKey(entry).score()
}

// Flat reports whether the set is packed in one block.
func (z *SortedSet) Flat() bool { return z.ranked.Flat() }

// Len is the number of members.
func (z *SortedSet) Len() int {
	if z == nil {
		return 0
	}
	return z.ranked.Len()
}

// Score returns a member's score.
func (z *SortedSet) Score(member []byte) (score float64, ok bool) {
	if z == nil {
		return 0, false
	}
	if at := z.find(member); at.found {
		return at.key.score(), true
	}
	return 0, false
}

// Rank counts the members before this one.
func (z *SortedSet) Rank(member []byte) (rank int, score float64, ok bool) {
	if z == nil {
		return 0, 0, false
	}
	if at := z.find(member); at.found {
		return z.rankAt(&at, member), at.key.score(), true
	}
	return 0, 0, false
}

// At returns the member of a rank.
func (z *SortedSet) At(rank int) (member []byte, score float64) { return split(z.ranked.At(rank)) }

// Put adds a member or changes its score, which must not be NaN.
func (z *SortedSet) Put(j *collection.Journal, member []byte, score float64) Outcome {
	_, outcome := z.Add(j, member, score, 0)
	return outcome
}

// Rule limits or changes what Add does.
type Rule uint8

// The rules, which combine.
const (
	OnlyNew Rule = 1 << iota
	OnlyExisting
	OnlyGreater
	OnlyLess
	Increment
)

// Outcome is what Add did.
type Outcome uint8

// The outcomes.
const (
	Refused    Outcome = iota // by a rule
	NotANumber                // the increment would have added opposite infinities
	Unchanged
	Updated
	Added
)

// Add is Put under rules. It also returns the score that the member was given.
func (z *SortedSet) Add(j *collection.Journal, member []byte, score float64, rule Rule) (float64, Outcome) {
	at := z.find(member)
	outcome := Added
	switch {
	case at.found && rule&OnlyNew != 0, !at.found && rule&OnlyExisting != 0:
		return 0, Refused
	case at.found:
		old := at.key.score()
		if rule&Increment != 0 {
			score += old
		}
		switch {
		case math.IsNaN(score):
			return 0, NotANumber
		case rule&OnlyGreater != 0 && score <= old, rule&OnlyLess != 0 && score >= old:
			return 0, Refused
		case score == old:
			return score, Unchanged
		}
		rank := z.rankAt(&at, member)
		z.ranked.Remove(rank, rank+1)
		outcome = Updated
	}
	z.insert(&at, member, keyOf(score))
	logPut(j, member, score)
	return score, outcome
}

// Remove drops a member and reports whether it was there.
func (z *SortedSet) Remove(j *collection.Journal, member []byte) bool {
	at := z.find(member)
	if !at.found {
		return false
	}
	rank := z.rankAt(&at, member)
	z.ranked.Remove(rank, rank+1)
	if z.scores != nil {
		z.scores.Remove(at.place)
		z.dropIndexIfSmall()
	}
	j.Op(opRemove).Bytes(member)
	return true
}

// RemoveRanks drops the members from one rank up to another.
func (z *SortedSet) RemoveRanks(j *collection.Journal, from, to int) {
	if from >= to {
		return
	}
	if z.scores != nil && z.Len()-(to-from) >= to-from {
		for member := range z.Range(from, to, false) {
			z.scores.Delete(member)
		}
	} else {
		z.scores = nil // Indexing the rest afresh is less work.
	}
	z.ranked.Remove(from, to)
	z.indexIfLarge()
	z.dropIndexIfSmall()
	j.Op(opRemoveRanks).Uint(uint64(from)).Uint(uint64(to - from))
}

// position is what looking a member up has revealed.
type position struct {
	found bool
	key   sortKey
	place packed.Place // with a table of scores
	rank  int          // without
	tag   uint16
}

func (z *SortedSet) find(member []byte) (at position) {
	if z.scores != nil {
		if at.place = z.scores.Find(member); at.place.Found {
			at.found, at.key = true, readKey(at.place.Value())
		}
		at.tag = at.place.Tag()
		return at
	}
	at.tag = packed.Tag(member)
	for at.rank = z.ranked.Tagged(at.tag, z.Len()); at.rank >= 0; at.rank = z.ranked.Tagged(at.tag, at.rank) {
		if entry := z.ranked.At(at.rank); bytes.Equal(entry[scoreBytes:], member) {
			at.found, at.key = true, readKey(entry)
			break
		}
	}
	return at
}

func (z *SortedSet) rankAt(at *position, member []byte) int {
	if z.scores == nil {
		return at.rank
	}
	return z.countBefore(at.key, member)
}

func (z *SortedSet) countBefore(key sortKey, member []byte) int {
	return z.ranked.Search(uint64(key), uint64(key), func(entry []byte) bool {
		return bytes.Compare(entry[scoreBytes:], member) < 0
	})
}

func (z *SortedSet) insert(at *position, member []byte, key sortKey) {
	head := key.bytes()
	z.ranked.Insert(z.countBefore(key, member), at.tag, head[:], member)
	if z.scores != nil {
		z.scores.Put(at.place, member, head[:])
	}
	z.indexIfLarge()
}

func (z *SortedSet) indexIfLarge() {
	if z.scores != nil || z.ranked.Flat() {
		return
	}
	z.scores = new(packed.Table)
	z.ranked.Walk(0, z.Len(), false, func(entry []byte) bool {
		member := entry[scoreBytes:]
		z.scores.Put(z.scores.Find(member), member, entry[:scoreBytes])
		return true
	})
}

func (z *SortedSet) dropIndexIfSmall() {
	if z.Len() < minIndexed && z.ranked.Flat() {
		z.scores = nil
	}
}
