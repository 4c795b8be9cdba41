package stream

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kvsidecar/engine/collection"
)

type modelEntry struct {
	id     ID
	fields string
}

func describe(e Entry) modelEntry {
	var strs [][]byte
	for name, value := range e.Fields {
		strs = append(strs, name, value)
	}
	return modelEntry{e.ID, fmt.Sprintf("%d %q", e.Len(), strs)}
}

func collect(walk func(first, last ID, visit func(Entry) bool), first, last ID) (entries []modelEntry) {
	walk(first, last, func(e Entry) bool {
		entries = append(entries, describe(e))
		return true
	})
	return entries
}

// churn makes one random change to s and to the model of its entries.
func churn(rng *rand.Rand, s *Stream, j *collection.Journal, model []modelEntry) []modelEntry {
	some := ID{rng.Uint64N(s.history.LastID.Ms + 2), 0}
	if len(model) > 0 && rng.IntN(4) > 0 {
		some = model[rng.IntN(len(model))].id
	}
	name := []byte{'a' + byte(rng.IntN(2))}
	g := s.Group(name)
	switch n := rng.IntN(200); {
	case n < 140:
		id, _ := s.ChooseID(Wish{AnyMs: true}, int64(s.history.LastID.Ms)+rng.Int64N(2))
		pairs := [][]byte{name, []byte(strings.Repeat("v", rng.IntN(1+rng.IntN(2)*rng.IntN(200)))), {}, {}}[:2+2*rng.IntN(2)]
		s.Add(j, id, pairs)
		return append(model, modelEntry{id, fmt.Sprintf("%d %q", len(pairs)/2, pairs)})
	case n < 160:
		s.Delete(j, some)
		return slices.DeleteFunc(model, func(e modelEntry) bool { return e.id == some })
	case n < 161:
		s.Trim(j, Trim{ByID: true, MinID: some})
		return slices.DeleteFunc(model, func(e modelEntry) bool { return e.id.Less(some) })
	case n < 163:
		s.Trim(j, Trim{MaxLen: 250})
		return model[max(len(model)-250, 0):]
	case g == nil:
		s.SetGroup(j, name, Cursor{some, Unknown})
	case n < 164:
		g.Destroy(j)
	case n < 175:
		g.Ack(j, some)
	default:
		c, _ := g.Join(j, []byte{'x' + byte(rng.IntN(3))}, 7)
		d := Delivery{Journal: j, Consumer: c, NowMs: rng.Int64N(1000)}
		switch {
		case n < 177:
			c.Leave(j)
		case n < 185:
			d.Sweep(some, 3, Claim{DeliveredMs: d.NowMs, Deliveries: -1}, func(Entry) {})
		case n < 190:
			d.ReadAgain(some, 3, func(Entry, bool) {})
		default:
			d.ReadNew(9, false, func(Entry) {})
		}
	}
	return model
}

func TestStreamFollowsModelAndReplays(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var s Stream
	var model []modelEntry
	for round := range 40 {
		var j collection.Journal
		frozen, snapshot := s.Freeze(), make(chan []byte)
		go func() { snapshot <- frozen(nil) }()
		for range 200 {
			model = churn(rng, &s, &j, model)
		}
		from, to := rng.IntN(len(model)/2+1), len(model)/2+rng.IntN(len(model)-len(model)/2)
		want := slices.Clone(model[from : to+1])
		if got := collect(s.Ascend, model[from].id, model[to].id); s.Len() != len(model) || !slices.Equal(got, want) {
			t.Fatalf("round %d: Ascend gave %v, want %v", round, got, want)
		}
		slices.Reverse(want)
		if got := collect(s.Descend, model[from].id, model[to].id); !slices.Equal(got, want) {
			t.Fatalf("round %d: Descend gave %v, want %v", round, got, want)
		}
		var replayed Stream
		if err := replayed.Apply(append(<-snapshot, j.Changes...)); err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
		if !bytes.Equal(replayed.AppendSnapshot(nil), s.AppendSnapshot(nil)) || replayed.EncodedBytes() != s.EncodedBytes() {
			t.Fatalf("round %d: the earlier snapshot and the journal give another stream", round)
		}
	}
	s.Trim(nil, Trim{})
	for _, g := range s.Groups() {
		g.Destroy(nil)
	}
	if s.memoryBytes != 0 || s.encodedBytes != 0 {
		t.Errorf("an emptied stream counts %d bytes of memory and %d on disk", s.memoryBytes, s.encodedBytes)
	}
}

func BenchmarkAddCapped(b *testing.B) {
	var s Stream
	var j collection.Journal
	pairs := [][]byte{[]byte("field"), bytes.Repeat([]byte("v"), 16)}
	b.ReportAllocs()
	for b.Loop() {
		id, _ := s.ChooseID(Wish{AnyMs: true}, 1)
		j.Changes = j.Changes[:0]
		s.Add(&j, id, pairs)
		s.Trim(&j, Trim{MaxLen: 1_000_000})
	}
}
