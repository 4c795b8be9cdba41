package cache

import (
	"bytes"
	"container/list"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"testing"

	"kvsidecar/engine/internal/index"
)

type rig struct {
	Cache[int]
	keys []*index.Entry
}

func newRig(t *testing.T, keys int, capacity int64) *rig {
	seed := maphash.MakeSeed()
	heap, err := index.NewHeap(func(key []byte) uint64 { return maphash.Bytes(seed, key) })
	if err != nil {
		t.Fatal(err)
	}
	pool, err := NewPool(heap, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = heap.Close(), pool.Close() })
	pool.SetCapacity(capacity)
	r, table := new(rig), new(index.Table)
	r.Init(pool)
	table.Init(heap)
	for i := range keys {
		key := binary.AppendUvarint(nil, uint64(i))
		e := table.Insert(key, maphash.Bytes(seed, key))
		e.SetVersion(1, 1)
		r.keys = append(r.keys, e)
	}
	return r
}

// read reports whether a key was cached, and caches it if not.
func (r *rig) read(key, size int) (hit bool) {
	if hit = Holds(r.keys[key]); !hit {
		r.Put(r.keys[key], make([]byte, size))
		r.MarkFresh(r.keys[key])
	}
	r.Get(r.keys[key], 0)
	r.Trim(0, math.MaxUint64)
	return hit
}

func TestValuesSurviveChurnWithinTheCapacity(t *testing.T) {
	const capacity = 2 << 20
	r, random, want := newRig(t, 3000, capacity), rand.New(rand.NewPCG(1, 1)), map[int][]byte{}
	for step := range 100_000 {
		key := random.IntN(len(r.keys))
		e := r.keys[key]
		if Holds(e) {
			if value, object := r.Get(e, 0); object != nil && *object != key || object == nil && !bytes.Equal(value, want[key]) {
				t.Fatalf("step %d: key %d has the wrong value", step, key)
			}
		}
		switch random.IntN(10) {
		case 0:
			r.Drop(e)
		case 1:
			r.PutObject(e, key, random.IntN(1<<(10+key%10)), false, 0)
		case 2, 3, 4:
			want[key] = bytes.Repeat([]byte{byte(step)}, random.IntN(MaxInlineBytes>>(step/10_000)+1))
			r.Put(e, want[key])
		case 5, 6:
			if Holds(e) && r.pool.item(e.Cached).flags&flagObject == 0 {
				was := len(want[key])
				want[key] = append(want[key], bytes.Repeat([]byte{byte(step)}, min(random.IntN(100), MaxInlineBytes-was))...)
				copy(r.Grow(e, len(want[key]))[was:], want[key][was:])
			}
		}
		if r.Trim(0, math.MaxUint64); r.Bytes() > capacity || r.pool.UsedBytes() > capacity+4*pageBytes {
			t.Fatalf("step %d: %d bytes in %d of pages", step, r.Bytes(), r.pool.UsedBytes())
		}
	}
	for _, e := range r.keys {
		r.Drop(e)
	}
	for r.Trim(0, math.MaxUint64) {
		continue
	}
	if all, outsize := r.pool.HeapBytes(); r.Len() != 0 || r.Bytes() > 4*pageBytes || outsize != 0 || all+r.unpublished != 0 {
		t.Errorf("an empty cache has %d entries, %d bytes and %d on the heap", r.Len(), r.Bytes(), all)
	}
}

func TestAShiftInSizesStrandsNoMemory(t *testing.T) {
	const capacity = 4 << 20
	r := newRig(t, 102_000, capacity)
	for key := range 100_000 {
		r.read(key, 50)
	}
	hits := 0
	for round := range 6 {
		for key := range 800 { // Four fifths of the capacity.
			if r.read(100_000+key, 4000) && round == 5 {
				hits++
			}
		}
	}
	if hits != 800 {
		t.Errorf("%d of the 800 large values are cached", hits)
	}
}

func TestWhatIsNotWrittenYetIsNotEvicted(t *testing.T) {
	r := newRig(t, 1, 1)
	r.keys[0].SetVersion(1, 10)
	r.Put(r.keys[0], []byte("value"))
	if r.Trim(0, 9); !Holds(r.keys[0]) {
		t.Error("evicted before it was written")
	}
	if r.Trim(0, 10); Holds(r.keys[0]) {
		t.Error("kept beyond the capacity")
	}
}

// lruHits replays a trace on an LRU cache of that many values.
func lruHits(trace []int, size int) (hits int) {
	order, cached := list.New(), map[int]*list.Element{}
	for _, key := range trace {
		if element := cached[key]; element != nil {
			order.MoveToFront(element)
			hits++
			continue
		}
		if cached[key] = order.PushFront(key); order.Len() > size {
			delete(cached, order.Remove(order.Back()).(int))
		}
	}
	return hits
}

func TestHitRatioIsAtLeastThatOfLRU(t *testing.T) {
	const keys, requests, valueBytes, capacity = 100_000, 600_000, 256, 2 << 20
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, keys-1)
	for _, c := range []struct {
		name string
		key  func(i int) int
	}{
		{"zipf", func(int) int { return int(zipf.Uint64()) }},
		{"scan-heavy", func(i int) int {
			if i/20_000%2 == 1 {
				return i % keys
			}
			return int(zipf.Uint64())
		}},
		{"shifting", func(i int) int { return (int(zipf.Uint64()) + i/100_000*17_000) % keys }},
	} {
		r, trace, hits := newRig(t, keys, capacity), make([]int, requests), 0
		for i := range trace {
			if trace[i] = c.key(i); r.read(trace[i], valueBytes) {
				hits++
			}
		}
		// LRU is given the same bytes, and charged nothing for its links.
		lru := lruHits(trace, capacity/valueBytes)
		t.Logf("%s: %.1f%%, LRU %.1f%%", c.name, 100*float64(hits)/requests, 100*float64(lru)/requests)
		if hits < lru {
			t.Errorf("%s: %d hits, LRU has %d", c.name, hits, lru)
		}
	}
}
