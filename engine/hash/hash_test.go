package hash

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/typetest"
)

var subject = typetest.Type[*Hash]{
	New: func() *Hash { return new(Hash) },
	Contents: func(h *Hash) []string {
		all := model{}
		for field, value := range h.All {
			all[string(field)] = entry{string(value), h.Deadline(field)}
		}
		return all.Contents()
	},
	Add:    func(h *Hash, j *collection.Journal, _ int, field []byte) { h.Set(j, field, field) },
	Shrink: func(h *Hash, j *collection.Journal, _ int, field []byte) { h.Remove(j, field) },
}

type entry struct {
	value      string
	deadlineMs int64
}

type model map[string]entry

func (m model) Contents() (all []string) {
	for _, field := range slices.Sorted(maps.Keys(m)) {
		all = append(all, field+"="+m[field].value+" until "+strconv.FormatInt(m[field].deadlineMs, 10))
	}
	return all
}

func (m model) Step(t *testing.T, g *typetest.Generator, h *Hash, j *collection.Journal) {
	field, value := g.Element(), g.Element()
	adds := g.Adds()
	if h.Len() > 0 && (!adds || g.IntN(3) == 0) {
		h.Sample(1, true, func(chosen, _ []byte) { field = slices.Clone(chosen) })
	}
	old, had := m[string(field)]
	got, ok := h.Get(field)
	typetest.Equal(t, "exists", ok, had)
	typetest.Equal(t, "Get", entry{string(got), h.Deadline(field)}, old)
	switch kind := g.IntN(4); {
	case !adds:
		typetest.Equal(t, "Remove", h.Remove(j, field), had)
		delete(m, string(field))
	case kind < 2 && had:
		old.deadlineMs = g.Int64N(20)
		h.SetDeadline(j, field, old.deadlineMs)
		m[string(field)] = old
	case kind == 2:
		h.Update(j, field, value)
		m[string(field)] = entry{string(value), old.deadlineMs}
	default:
		typetest.Equal(t, "Set", h.Set(j, field, value), !had)
		m[string(field)] = entry{value: string(value)}
	}
}

func TestFieldsExpireInTheOrderOfTheirDeadlines(t *testing.T) {
	const count = 1000
	h := new(Hash)
	for n := range int64(count) {
		field := strconv.AppendInt(nil, n, 10)
		h.Set(nil, field, nil)
		typetest.Equal(t, "LastDeadline while a field stays", h.LastDeadline(), 0)
		h.SetDeadline(nil, field, count-n)
	}
	for now := int64(1); now <= count; now += 100 {
		typetest.Equal(t, "NextDeadline", h.NextDeadline(), now)
		typetest.Equal(t, "LastDeadline", h.LastDeadline(), count)
		typetest.Equal(t, "expired at the deadline itself", h.Expire(now), 0)
		typetest.Equal(t, "expired", h.Expire(now+100), 100)
	}
	typetest.Equal(t, "Empty", h.Empty() && h.NextDeadline() == 0, true)
}

// Expiry is not journalled, so a replay meets fields that had already gone.
func TestReplayDoesNotReviveAPassedDeadline(t *testing.T) {
	var j collection.Journal
	h, replica, field := new(Hash), new(Hash), []byte("f")
	h.Set(&j, field, []byte("old"))
	h.SetDeadline(&j, field, 10)
	h.Expire(20)
	h.Update(&j, field, []byte("new"))
	typetest.Equal(t, "Apply", replica.Apply(j.Changes), nil)
	replica.Expire(20)
	typetest.Same(t, "replica", subject.Contents(replica), []string{"f=new until 0"})
}

func TestFollowsModel(t *testing.T) {
	subject.FollowsModel(t, func() typetest.Model[*Hash] { return model{} })
}

func TestCountsMemory(t *testing.T)     { subject.CountsMemory(t) }
func TestAllocatesNothing(t *testing.T) { subject.AllocatesNothing(t) }
func BenchmarkHash(b *testing.B)        { subject.Benchmark(b) }
