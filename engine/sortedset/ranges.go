package sortedset

import (
	"bytes"
	"iter"
	"math"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
)

// RankOfScore counts the members with a lower score, and with orEqual also
// those with this one. The members from min to max inclusive are therefore the
// ranks from RankOfScore(min, false) up to RankOfScore(max, true).
func (z *SortedSet) RankOfScore(score float64, orEqual bool) int {
	if z == nil {
		return 0
	}
	key := uint64(keyOf(score))
	return z.ranked.Search(key, key, func([]byte) bool { return orEqual })
}

// RankOfName is RankOfScore by the members' bytes, for a set whose scores are all equal.
func (z *SortedSet) RankOfName(name []byte, orEqual bool) int {
	if z == nil {
		return 0
	}
	return z.ranked.Search(0, math.MaxUint64, func(entry []byte) bool {
		order := bytes.Compare(entry[scoreBytes:], name)
		return order < 0 || order == 0 && orEqual
	})
}

// Members visits members and their scores.
type Members = iter.Seq2[[]byte, float64]

// Range visits the members from one rank up to another, last first if reverse is set.
func (z *SortedSet) Range(from, to int, reverse bool) Members {
	return func(yield func([]byte, float64) bool) {
		if from < to {
			z.ranked.Walk(from, to, reverse, func(entry []byte) bool { return yield(split(entry)) })
		}
	}
}

// Slice returns a new set of the members from one rank up to another.
func (z *SortedSet) Slice(room *collection.Allowance, from, to int) *SortedSet {
	part := new(SortedSet)
	for member, score := range z.Range(from, to, false) {
		if part.Put(nil, member, score); !room.Allows(part.MemoryBytes()) {
			return nil
		}
	}
	return part
}

// Sample visits count members chosen at random, which the set must be able to supply.
func (z *SortedSet) Sample(count int, distinct bool, visit func(member []byte, score float64)) {
	packed.Sample(&z.ranked, count, distinct, func(entry []byte) { visit(split(entry)) })
}

// Scan visits about count members and returns the cursor to go on from, or 0 at the end.
func (z *SortedSet) Scan(cursor uint64, count int, visit func(member []byte, score float64)) uint64 {
	if z.Len() > packed.MaxFlatEntries {
		return z.scores.Scan(cursor, count, func(member, key []byte) { visit(member, readKey(key).score()) })
	}
	for member, score := range z.Range(0, z.Len(), false) {
		visit(member, score)
	}
	return 0
}
