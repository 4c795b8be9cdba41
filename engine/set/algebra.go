package set

import (
	"cmp"
	"slices"

	"kvsidecar/engine/collection"
)

// Union returns the members of any of the sets.
func Union(room *collection.Allowance, sets []*Set) *Set {
	union := new(Set)
	for _, s := range sets {
		for member := range s.All {
			if union.Add(nil, member) && !room.Allows(union.MemoryBytes()) {
				return union
			}
		}
	}
	return union
}

// Intersection returns the members of all the sets. It reorders them.
func Intersection(room *collection.Allowance, sets []*Set) *Set {
	common := new(Set)
	intersect(sets, func(member []byte) bool {
		common.Add(nil, member)
		return room.Allows(common.MemoryBytes())
	})
	return common
}

// CountCommon counts the Intersection, up to limit unless that is 0.
func CountCommon(sets []*Set, limit int) (count int) {
	intersect(sets, func([]byte) bool {
		count++
		return count != limit
	})
	return count
}

func intersect(sets []*Set, yield func(member []byte) bool) {
	slices.SortStableFunc(sets, func(a, b *Set) int { return cmp.Compare(a.Len(), b.Len()) })
	sets[0].All(func(member []byte) bool {
		return slices.ContainsFunc(sets[1:], func(s *Set) bool { return !s.Has(member) }) || yield(member)
	})
}

// Difference returns the members of the first set that no other has.
func Difference(room *collection.Allowance, sets []*Set) *Set {
	rest := Union(room, sets[:1])
	for _, other := range sets[1:] {
		// Going through the smaller of the two keeps the work within the sum of the sizes.
		source := other
		if sets[0].Len() < other.Len() {
			source = sets[0]
		}
		for member := range source.All {
			if source == other || other.Has(member) {
				rest.Remove(nil, member)
			}
		}
	}
	return rest
}
