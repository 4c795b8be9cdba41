// Package typetest checks a data type against a plain model of it, and against
// the contract of package collection.
package typetest

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"kvsidecar/engine/collection"
)

// Type describes a data type to the checks.
type Type[V collection.Value] struct {
	New func() V
	// Contents lists a value's elements so that equal values give equal lists.
	Contents func(V) []string
	// Add puts element number n in a value.
	Add func(v V, j *collection.Journal, n int, element []byte)
	// Shrink removes an element from a value to which Add gave 0 up to n.
	Shrink func(v V, j *collection.Journal, n int, element []byte)
}

// Model is a plain structure that is changed together with a value.
type Model[V collection.Value] interface {
	// Step makes one random change to both, and compares some of their answers.
	Step(t *testing.T, g *Generator, v V, j *collection.Journal)
	Contents() []string
}

// Generator supplies the randomness of one history.
type Generator struct {
	*rand.Rand
	// Growing is true while steps should add more than they remove.
	Growing bool
	shape   shape
}

type shape struct {
	name     string
	peak     int // elements
	phases   int // of growing and of shrinking, in turn
	maxBytes int
	integers bool
}

var shapes = []shape{
	{name: "few", peak: 20, phases: 50, maxBytes: 10},
	{name: "integers", peak: 700, phases: 4, integers: true},
	{name: "many short", peak: 6000, phases: 2, maxBytes: 20},
	{name: "some long", peak: 700, phases: 4, maxBytes: 2500},
}

// Adds reports whether the next step should be one that adds.
func (g *Generator) Adds() bool { return g.Growing == (g.IntN(5) > 0) }

// Element returns one of a few times as many strings as the value will hold.
func (g *Generator) Element() []byte {
	n := g.IntN(3 * g.shape.peak)
	if g.shape.integers {
		return strconv.AppendInt(nil, int64(n-g.shape.peak), 10)
	}
	if n == 0 {
		return nil
	}
	return []byte(strconv.Itoa(n) + strings.Repeat("x", n*7919%g.shape.maxBytes))
}

// Span returns a range within length: mostly a short one, often at an end.
func (g *Generator) Span(length int) (from, to int) {
	count := min(g.IntN(3), length)
	if !g.Growing && g.IntN(200) == 0 {
		count = g.IntN(length/2 + 1)
	}
	from = []int{0, length - count, g.IntN(length - count + 1)}[g.IntN(3)]
	return from, from + count
}

// Equal fails the test unless got is want.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s: got %.80v, want %.80v", what, got, want)
	}
}

// Same fails the test unless two lists are equal.
func Same(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		Equal(t, what+", element "+strconv.Itoa(i), got[i], want[i])
	}
	Equal(t, what+", length", len(got), len(want))
}

// FollowsModel grows and shrinks values of several shapes beside a model. On
// the way, the journal and each snapshot must rebuild what the model holds.
func (ty Type[V]) FollowsModel(t *testing.T, newModel func() Model[V]) {
	for seed, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			g := &Generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), shape: shape}
			v, replica, model := ty.New(), ty.New(), newModel()
			frozen, wasFrozen := v.Freeze(), model.Contents()
			const roundsPerPhase = 4
			for round := range roundsPerPhase * shape.phases {
				g.Growing = round/roundsPerPhase%2 == 0
				var j collection.Journal
				early := make(chan []byte)
				go func(freeze func([]byte) []byte) { early <- freeze(nil) }(v.Freeze())
				for range shape.peak * 3 / roundsPerPhase {
					model.Step(t, g, v, &j)
				}
				want := model.Contents()
				Same(t, "value", ty.Contents(v), want)
				Same(t, "snapshot taken meanwhile", ty.Contents(ty.load(t, ty.New(), <-early)), wasFrozen)
				Same(t, "snapshot taken late", ty.Contents(ty.load(t, ty.New(), frozen(nil))), wasFrozen)
				Same(t, "replayed journal", ty.Contents(ty.load(t, replica, j.Changes)), want)
				Same(t, "snapshot", ty.Contents(ty.load(t, ty.New(), v.AppendSnapshot(nil))), want)
				Equal(t, "Empty", v.Empty(), len(want) == 0)
				Equal(t, "EncodedBytes of the replica", replica.EncodedBytes(), v.EncodedBytes())
				frozen, wasFrozen = v.Freeze(), want
			}
		})
	}
}

func (ty Type[V]) load(t *testing.T, v V, changes []byte) V {
	t.Helper()
	if err := v.Apply(changes); err != nil {
		t.Fatal(err)
	}
	clear(changes) // Apply must have kept no reference.
	return v
}

func element(dst []byte, n, size int) []byte {
	dst = strconv.AppendInt(append(dst[:0], 'e'), int64(n), 10)
	return append(dst, make([]byte, max(0, size-len(dst)))...)
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// CountsMemory checks that MemoryBytes is near the real heap and EncodedBytes
// near a snapshot, and that memory comes back as values shrink.
func (ty Type[V]) CountsMemory(t *testing.T) {
	for _, c := range []struct{ values, elements, size int }{{2000, 16, 16}, {1, 60_000, 16}, {1, 2000, 2000}} {
		t.Run(fmt.Sprintf("%d values of %d elements of %d bytes", c.values, c.elements, c.size), func(t *testing.T) {
			values, buf := make([]V, c.values), make([]byte, 0, c.size)
			before, counted, left := heapBytes(), 0, 0
			for i := range values {
				values[i] = ty.New()
				for n := range c.elements {
					ty.Add(values[i], nil, n, element(buf, n, c.size))
				}
				counted += values[i].MemoryBytes()
			}
			near(t, "MemoryBytes", counted, heapBytes()-before, 10)
			near(t, "EncodedBytes", values[0].EncodedBytes(), len(values[0].AppendSnapshot(nil)), 30)
			for _, v := range values {
				for n := c.elements - 1; n > c.elements/100; n-- {
					ty.Shrink(v, nil, n, element(buf, n, c.size))
				}
				left += v.MemoryBytes()
			}
			if held := heapBytes() - before; c.values == 1 && max(left, held) > counted/10 {
				t.Errorf("a hundredth of the elements count %d bytes and hold %d, of %d", left, held, counted)
			}
			runtime.KeepAlive(values)
		})
	}
}

func near(t *testing.T, what string, estimate, actual, percent int) {
	t.Helper()
	if max(estimate-actual, actual-estimate) > actual*percent/100 {
		t.Errorf("%s is %d, in fact %d", what, estimate, actual)
	}
}

// AllocatesNothing checks that a value of steady size, small or large, changes
// without allocating.
func (ty Type[V]) AllocatesNothing(t *testing.T) {
	for _, count := range []int{10, 10_000} {
		v, buf := ty.New(), make([]byte, 0, 16)
		for n := range count {
			ty.Add(v, nil, n, element(buf, n, 16))
		}
		j := &collection.Journal{Changes: make([]byte, 0, 256)}
		allocations := testing.AllocsPerRun(1, func() {
			for range 1000 {
				j.Changes = j.Changes[:0]
				ty.Add(v, j, count, element(buf, count, 16))
				ty.Shrink(v, j, count, element(buf, count, 16))
			}
		})
		if allocations > 5 {
			t.Errorf("2,000 changes among %d elements made %v allocations", count, allocations)
		}
	}
}

// Benchmark times the change of one element among few and among a million, and
// what the engine does to a whole value of a million.
func (ty Type[V]) Benchmark(b *testing.B) {
	v, buf, size := ty.New(), make([]byte, 0, 16), 0
	for _, count := range []int{16, 1_000_000} {
		for ; size < count; size++ {
			ty.Add(v, nil, size, element(buf, size, 16))
		}
		b.Run("change among "+strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				n := rand.IntN(count)
				ty.Shrink(v, nil, n, element(buf, n, 16))
				ty.Add(v, nil, n, element(buf, n, 16))
			}
		})
	}
	snapshot := v.AppendSnapshot(nil)
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			if err := ty.New().Apply(snapshot); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(v.MemoryBytes())/float64(size), "B/element")
	})
	b.Run("freeze", func(b *testing.B) {
		for b.Loop() {
			v.Freeze()
		}
	})
}
