package sortedset

import (
	"cmp"
	"math"
	"slices"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
	"kvsidecar/engine/set"
)

// Input is one operand of a union, intersection or difference: a sorted set, a
// plain set whose members all score 1, or neither, which is empty.
type Input struct {
	Sorted *SortedSet
	Plain  *set.Set
	Weight float64
}

func (in Input) size() int { return in.Sorted.Len() + in.Plain.Len() }

func (in Input) score(member []byte) (float64, bool) {
	if in.Plain != nil {
		return 1, in.Plain.Has(member)
	}
	return in.Sorted.Score(member)
}

func (in Input) all(yield func(member []byte, score float64) bool) {
	if in.Plain != nil {
		in.Plain.All(func(member []byte) bool { return yield(member, 1) })
		return
	}
	in.Sorted.Range(0, in.Sorted.Len(), false)(yield)
}

// Aggregate is how the scores that a member has in several inputs become one.
type Aggregate uint8

// The aggregates.
const (
	Sum Aggregate = iota
	Min
	Max
)

func (a Aggregate) of(total, score float64) float64 {
	switch {
	case a == Sum:
		return zeroIfNaN(total + score)
	case a == Min && score < total, a == Max && score > total:
		return score
	}
	return total
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

// weigh rounds the product, so that no processor fuses it with the sum that follows.
func (in Input) weigh(score float64) float64 { return float64(score * in.Weight) }

// smallestFirst is the order in which Redis adds scores up, which rounding can reveal.
func smallestFirst(inputs []Input) {
	slices.SortStableFunc(inputs, func(a, b Input) int { return cmp.Compare(a.size(), b.size()) })
}

// Union returns the members of any input. It reorders inputs.
func Union(room *collection.Allowance, inputs []Input, aggregate Aggregate) *SortedSet {
	smallestFirst(inputs)
	var totals packed.Table
	for _, in := range inputs {
		for member, score := range in.all {
			score = zeroIfNaN(in.weigh(score))
			at := totals.Find(member)
			if at.Found {
				score = aggregate.of(readKey(at.Value()).score(), score)
			}
			total := keyOf(score).bytes()
			if totals.Put(at, member, total[:]); !room.Allows(totals.HeapBytes()) {
				return nil
			}
		}
	}
	union := new(SortedSet)
	for member, total := range totals.All {
		if union.Put(nil, member, readKey(total).score()); !room.Allows(totals.HeapBytes() + union.MemoryBytes()) {
			return nil
		}
	}
	return union
}

// Intersection returns the members of every input. It reorders inputs.
func Intersection(room *collection.Allowance, inputs []Input, aggregate Aggregate) *SortedSet {
	common := new(SortedSet)
	intersect(inputs, aggregate, func(member []byte, score float64) bool {
		common.Put(nil, member, score)
		return room.Allows(common.MemoryBytes())
	})
	return common
}

// CountCommon counts the Intersection, up to limit unless that is 0.
func CountCommon(inputs []Input, limit int) (count int) {
	intersect(inputs, Sum, func([]byte, float64) bool {
		count++
		return count != limit
	})
	return count
}

func intersect(inputs []Input, aggregate Aggregate, yield func(member []byte, score float64) bool) {
	smallestFirst(inputs)
	inputs[0].all(func(member []byte, score float64) bool {
		total := zeroIfNaN(inputs[0].weigh(score))
		for _, other := range inputs[1:] {
			score, ok := other.score(member)
			if !ok {
				return true
			}
			total = aggregate.of(total, other.weigh(score))
		}
		return yield(member, total)
	})
}

// Difference returns the members of the first input that no other has.
func Difference(room *collection.Allowance, inputs []Input) *SortedSet {
	rest, first := new(SortedSet), inputs[0]
	for member, score := range first.all {
		if rest.Put(nil, member, score); !room.Allows(rest.MemoryBytes()) {
			return nil
		}
	}
	for _, other := range inputs[1:] {
		// Going through the smaller of the two keeps the work within the sum of the sizes.
		source := other
		if first.size() < other.size() {
			source = first
		}
		for member := range source.all {
			if _, ok := other.score(member); ok {
				rest.Remove(nil, member)
			}
		}
	}
	return rest
}
