package set

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/typetest"
)

var subject = typetest.Type[*Set]{
	New:      func() *Set { return new(Set) },
	Contents: func(s *Set) []string { return slices.Sorted(slices.Values(members(s))) },
	Add:      func(s *Set, j *collection.Journal, _ int, member []byte) { s.Add(j, member) },
	Shrink:   func(s *Set, j *collection.Journal, _ int, member []byte) { s.Remove(j, member) },
}

func members(s *Set) (all []string) {
	for member := range s.All {
		all = append(all, string(member))
	}
	return all
}

func numbered(count int) *Set {
	s := new(Set)
	for n := range count {
		s.Add(nil, []byte("m"+strconv.Itoa(n)))
	}
	return s
}

type model map[string]bool

func (m model) Contents() []string { return slices.Sorted(maps.Keys(m)) }

func (m model) Step(t *testing.T, g *typetest.Generator, s *Set, j *collection.Journal) {
	member := g.Element()
	had := m[string(member)]
	typetest.Equal(t, "Has", s.Has(member), had)
	switch {
	case g.Adds():
		typetest.Equal(t, "Add", s.Add(j, member), !had)
		m[string(member)] = true
	case had || len(m) == 0:
		typetest.Equal(t, "Remove", s.Remove(j, member), had)
		delete(m, string(member))
	default:
		s.Pop(j, func(member []byte) {
			typetest.Equal(t, "popped a member", m[string(member)], true)
			delete(m, string(member))
		})
	}
}

func TestSmallSetsKeepRedisOrder(t *testing.T) {
	for added, want := range map[string]string{"3 -1 20 0": "-1 0 3 20", "3 1 b 2 a": "1 3 b 2 a", "2 01 1": "2 01 1"} {
		s := new(Set)
		for member := range strings.FieldsSeq(added) {
			s.Add(nil, []byte(member))
		}
		typetest.Same(t, added, members(s), strings.Fields(want))
	}
}

func TestScanMissesNothingWhileTheSetChanges(t *testing.T) {
	const lasting, passing = 2000, 20_000
	s, seen := numbered(lasting), map[string]bool{}
	for cursor, page := uint64(0), 0; page == 0 || cursor != 0; page++ {
		cursor = s.Scan(cursor, 200, func(member []byte) { seen[string(member)] = true })
		typetest.Equal(t, "cursor is below 2^53", cursor < 1<<53, true)
		change := []func(*collection.Journal, []byte) bool{s.Add, s.Remove}[page%2]
		for n := range passing {
			change(nil, []byte(strconv.Itoa(n)))
		}
	}
	for member := range numbered(lasting).All {
		typetest.Equal(t, "saw "+string(member), seen[string(member)], true)
	}
}

// What is left of a set cleared in the order of a scan shares a long hash prefix.
func TestScanAndRemoveEmptiesTheSet(t *testing.T) {
	s, copied := numbered(50_000), new(Set)
	for cursor := uint64(0); !s.Empty(); {
		var page [][]byte
		cursor = s.Scan(cursor, 10, func(member []byte) { page = append(page, slices.Clone(member)) })
		for _, member := range page {
			s.Remove(nil, member)
			copied.Add(nil, member)
		}
		typetest.Equal(t, "ended with members left", cursor == 0 && !s.Empty(), false)
	}
	typetest.Equal(t, "members copied", copied.Len(), 50_000)
	typetest.Equal(t, "memory came back", s.MemoryBytes() < 2048, true)
}

func TestSamplesAreUniform(t *testing.T) {
	const size, expected = 1000, 200
	s := numbered(size)
	for _, c := range []struct {
		count    int
		distinct bool
	}{{2000, false}, {10, true}, {500, true}} {
		times := map[string]int{}
		for range size * expected / c.count {
			visits, different := 0, map[string]bool{}
			s.Sample(c.count, c.distinct, func(member []byte) {
				times[string(member)]++
				different[string(member)] = true
				visits++
			})
			typetest.Equal(t, "sample size", visits, c.count)
			typetest.Equal(t, "distinct", len(different) == visits, c.distinct)
		}
		// The bounds lie more than seven standard deviations out.
		counts := slices.Sorted(maps.Values(times))
		if len(counts) != size || counts[0] < expected/2 || counts[size-1] > expected*8/5 {
			t.Errorf("%+v: %d members came from %d to %d times", c, len(counts), counts[0], counts[len(counts)-1])
		}
	}
}

func TestFollowsModel(t *testing.T) {
	subject.FollowsModel(t, func() typetest.Model[*Set] { return model{} })
}

func TestCountsMemory(t *testing.T)     { subject.CountsMemory(t) }
func TestAllocatesNothing(t *testing.T) { subject.AllocatesNothing(t) }
func BenchmarkSet(b *testing.B)         { subject.Benchmark(b) }
