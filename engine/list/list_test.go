package list

import (
	"slices"
	"testing"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/typetest"
)

var subject = typetest.Type[*List]{
	New:      func() *List { return new(List) },
	Contents: func(l *List) []string { return elements(l, 0, l.Len(), Head) },
	Add:      func(l *List, j *collection.Journal, _ int, element []byte) { l.Push(j, Head, element) },
	Shrink:   func(l *List, j *collection.Journal, _ int, _ []byte) { l.Remove(j, l.Len()-1, l.Len()) },
}

func elements(l *List, from, to int, start End) (all []string) {
	for element := range l.Range(from, to, start) {
		all = append(all, string(element))
	}
	return all
}

type model struct{ elements []string }

func (m *model) Contents() []string { return slices.Clone(m.elements) }

func (m *model) Step(t *testing.T, g *typetest.Generator, l *List, j *collection.Journal) {
	from, to := g.Span(len(m.elements))
	element := g.Element()
	switch kind := g.IntN(40); {
	case kind == 0 && from < to:
		m.removeEqual(t, l, j, m.elements[from], End(g.IntN(2) == 0), g.IntN(3))
	case kind < 5 && from < to:
		l.Set(j, from, element)
		m.elements[from] = string(element)
	case !g.Adds():
		backwards := elements(l, from, to, Tail)
		slices.Reverse(backwards)
		typetest.Same(t, "range from the tail", backwards, m.elements[from:to])
		l.Remove(j, from, to)
		m.elements = slices.Delete(m.elements, from, to)
	case from == 0:
		l.Push(j, Head, element)
		m.elements = slices.Insert(m.elements, 0, string(element))
	case to == len(m.elements):
		l.Push(j, Tail, element)
		m.elements = append(m.elements, string(element))
	default:
		l.Insert(j, from, element)
		m.elements = slices.Insert(m.elements, from, string(element))
	}
}

func (m *model) removeEqual(t *testing.T, l *List, j *collection.Journal, element string, start End, limit int) {
	if start == Tail {
		slices.Reverse(m.elements)
		defer func() { slices.Reverse(m.elements) }()
	}
	removed := 0
	m.elements = slices.DeleteFunc(m.elements, func(other string) bool {
		if other != element || limit > 0 && removed == limit {
			return false
		}
		removed++
		return true
	})
	typetest.Equal(t, "RemoveEqual", l.RemoveEqual(j, []byte(element), start, limit), removed)
}

func TestFollowsModel(t *testing.T) {
	subject.FollowsModel(t, func() typetest.Model[*List] { return new(model) })
}

func TestCountsMemory(t *testing.T)     { subject.CountsMemory(t) }
func TestAllocatesNothing(t *testing.T) { subject.AllocatesNothing(t) }
func BenchmarkList(b *testing.B)        { subject.Benchmark(b) }
