package sortedset

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"testing"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/typetest"
)

var subject = typetest.Type[*SortedSet]{
	New: func() *SortedSet { return new(SortedSet) },
	Contents: func(z *SortedSet) (all []string) {
		for member, score := range z.Range(0, z.Len(), false) {
			all = append(all, entry{string(member), score}.String())
		}
		return all
	},
	Add: func(z *SortedSet, j *collection.Journal, n int, member []byte) {
		z.Put(j, member, math.Sqrt(float64(n*7919%1000003)))
	},
	Shrink: func(z *SortedSet, j *collection.Journal, _ int, member []byte) { z.Remove(j, member) },
}

type entry struct {
	member string
	score  float64
}

func (e entry) String() string { return e.member + " " + strconv.FormatFloat(e.score, 'g', -1, 64) }

type model struct {
	ranked []entry
	scores map[string]float64
}

func (m *model) Contents() (all []string) {
	for _, e := range m.ranked {
		all = append(all, e.String())
	}
	return all
}

func (m *model) rank(e entry) int {
	rank, _ := slices.BinarySearchFunc(m.ranked, e, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.member, b.member))
	})
	return rank
}

func (m *model) remove(from, to int) {
	for _, e := range m.ranked[from:to] {
		delete(m.scores, e.member)
	}
	m.ranked = slices.Delete(m.ranked, from, to)
}

func (m *model) Step(t *testing.T, g *typetest.Generator, z *SortedSet, j *collection.Journal) {
	member := g.Element()
	score := []float64{0, math.Inf(-1), float64(g.IntN(40) - 20), g.NormFloat64(), g.NormFloat64()}[g.IntN(5)]
	typetest.Equal(t, "RankOfScore", z.RankOfScore(score, false), m.rank(entry{"", score}))
	typetest.Equal(t, "RankOfScore or equal", z.RankOfScore(score, true), m.rank(entry{"\xff", score}))

	old, had := m.scores[string(member)]
	rank, got, ok := z.Rank(member)
	typetest.Equal(t, "exists", ok, had)
	if had {
		typetest.Equal(t, "score", got, old)
		typetest.Equal(t, "Rank", rank, m.rank(entry{string(member), old}))
		m.remove(rank, rank+1)
	}
	switch {
	case g.Adds():
		typetest.Equal(t, "added", z.Put(j, member, score) == Added, !had)
		e := entry{string(member), score}
		m.ranked, m.scores[e.member] = slices.Insert(m.ranked, m.rank(e), e), score
	case had:
		typetest.Equal(t, "Remove", z.Remove(j, member), true)
	default:
		from, to := g.Span(z.Len())
		z.RemoveRanks(j, from, to)
		m.remove(from, to)
	}
}

func TestRankOfName(t *testing.T) {
	z := new(SortedSet)
	name := func(n int) []byte { return strconv.AppendInt(nil, int64(100_000+n), 10) }
	for n := range 10_000 {
		z.Put(nil, name(2*(n*7919%10_000)), 0)
	}
	for n := range 20_000 {
		typetest.Equal(t, "before", z.RankOfName(name(n), false), (n+1)/2)
		typetest.Equal(t, "before or equal", z.RankOfName(name(n), true), n/2+1)
	}
}

func TestFollowsModel(t *testing.T) {
	subject.FollowsModel(t, func() typetest.Model[*SortedSet] { return &model{scores: map[string]float64{}} })
}

func TestCountsMemory(t *testing.T)     { subject.CountsMemory(t) }
func TestAllocatesNothing(t *testing.T) { subject.AllocatesNothing(t) }
func BenchmarkSortedSet(b *testing.B)   { subject.Benchmark(b) }
