package index

import (
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"testing"
)

func newTable(t *testing.T) *Table {
	seed := maphash.MakeSeed()
	heap, err := NewHeap(func(key []byte) uint64 { return maphash.Bytes(seed, key) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = heap.Close() })
	table := new(Table)
	table.Init(heap)
	return table
}

func (t *Table) add(key string, deadlineMs int64) {
	e := t.Insert([]byte(key), t.heap.hash([]byte(key)))
	e.SetVersion(1, 1<<53-1)
	t.SetDeadline(e, deadlineMs)
}

func (t *Table) get(key string) *Entry { return t.Find([]byte(key), t.heap.hash([]byte(key))) }

func (t *Table) drop(key string) { t.Remove(t.get(key), t.heap.hash([]byte(key))) }

func TestTableMatchesAMapAndGivesItsMemoryBack(t *testing.T) {
	table, model, random := newTable(t), map[string]int64{}, rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		n := random.IntN(30_000)
		key := strings.Repeat("k", n%300) + fmt.Sprint(n)
		deadlineMs, present := model[key]
		switch e := table.get(key); {
		case (e != nil) != present || present && (e.DeadlineMs() != deadlineMs || e.Revision() != 1<<53-1 || e.Type() != 1):
			t.Fatalf("%q is %+v, want present=%v with deadline %d", key, e, present, deadlineMs)
		case !present:
			model[key] = []int64{0, 1 + random.Int64N(1000), MaxDeadlineMs}[n%3]
			table.add(key, model[key])
		case random.IntN(3) == 0:
			table.drop(key)
			delete(model, key)
		default:
			e.MarkUsed()
		}
	}

	for nowMs := int64(100); nowMs <= 1100; nowMs += 500 {
		for page, first := 0, true; first || page != 0; first = false {
			var due []*Entry
			due, page = table.Due(nil, page, nowMs)
			for _, e := range due {
				key := string(table.Key(e))
				if model[key] == 0 || model[key] >= nowMs {
					t.Fatalf("%q is due at %d, want %d", key, nowMs, model[key])
				}
				table.drop(key)
				delete(model, key)
			}
		}
		for key, deadlineMs := range model {
			if deadlineMs != 0 && deadlineMs < max(nowMs, table.EarliestDeadlineMs()) {
				t.Fatalf("%q with deadline %d was passed over at %d", key, deadlineMs, nowMs)
			}
		}
	}

	for key := range model {
		table.drop(key)
	}
	if used := table.heap.UsedBytes(); table.Len() != 0 || used > 65*pageBytes {
		t.Errorf("%d keys and %d bytes are left", table.Len(), used)
	}
	for !table.Discard(func(*Entry) { t.Error("an empty table has an entry") }) {
		continue
	}
	if used := table.heap.UsedBytes(); used != 0 {
		t.Errorf("%d bytes are left after Discard", used)
	}
}

func TestAWalkVisitsEachLastingKeyOnceWhileTheTableChanges(t *testing.T) {
	table, visits := newTable(t), map[string]int{}
	for i := range 5000 {
		table.add(fmt.Sprint("lasting", i), 0)
		table.add(fmt.Sprint("passing", i), 0)
	}
	for at, done, step := Position(0), false, 0; !done; step++ {
		left := 7
		at, done = table.Walk(at, func(e *Entry) bool {
			if left--; left >= 0 {
				visits[string(table.Key(e))]++
			}
			return left >= 0
		})
		for i := step * 5; i < min(step*5+5, 5000); i++ {
			table.drop(fmt.Sprint("passing", i))
			table.add(fmt.Sprint("a longer new key ", i), 0)
			table.add(fmt.Sprint("new", i), 0)
		}
	}
	for i := range 5000 {
		if n := visits[fmt.Sprint("lasting", i)]; n != 1 {
			t.Fatalf("key %d was visited %d times", i, n)
		}
	}
}

func TestAKeyTakesAtMostFortyBytesBesideItself(t *testing.T) {
	table := newTable(t)
	for i := 1; i <= 400_000; i++ {
		table.add(fmt.Sprintf("key:%012d", i), 5)
		if i >= 100_000 && i%1000 == 0 {
			if perKey := float64(table.heap.UsedBytes())/float64(i) - 16; perKey > 40 {
				t.Fatalf("%.1f bytes a key at %d keys", perKey, i)
			}
		}
	}
}
