package engine

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

func TestABacklogGivesEachChangeBackInOrder(t *testing.T) {
	random, spaces := rand.New(rand.NewPCG(1, 2)), []*space{{id: 1}, {id: 1 << 40}}
	var (
		b         backlog
		want, got []pendingChange
	)
	for _, n := range random.Perm(3*runChanges + 17) {
		c := pendingChange{
			pendingKey{spaces[n%2], index.Ref(random.Uint32()), uint8(n), segment.Change + segment.Kind(n%2)},
			1<<52 + Seq(n), random.Int64(), segment.FieldTimes{FirstMs: random.Int64(), LastMs: random.Int64()},
			segment.Place{Segment: segment.ID(random.Uint32()), Offset: random.Uint32(), Bytes: random.Uint32()},
		}
		b.add(c)
		want = append(want, c)
	}
	slices.SortFunc(want, func(x, y pendingChange) int { return cmp.Compare(x.seq, y.seq) })
	take := func(c pendingChange) { got = append(got, c) }
	if b.takeBefore(want[1000].seq, take); !slices.Equal(got, want[:1000]) {
		t.Errorf("got %d changes, which are not the first 1000", len(got))
	}
	if b.takeBefore(math.MaxUint64, take); !slices.Equal(got, want) {
		t.Errorf("got %d changes, which are not the %d in order", len(got), len(want))
	}
}
