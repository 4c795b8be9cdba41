package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/hash"
	"kvsidecar/engine/hyperloglog"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/internal/varint"
	"kvsidecar/engine/list"
	"kvsidecar/engine/set"
	"kvsidecar/engine/sortedset"
	"kvsidecar/engine/stream"
)

// FuzzValue loads a value of any type from a base and a change.
func FuzzValue(f *testing.F) {
	for typ := TypeHash; typ <= TypeStream; typ++ {
		for _, elements := range []int{0, 4, 200} {
			v := emptyCollection[typ]()
			for n := range elements {
				changeEveryWay(v, nil, n)
			}
			base := v.AppendSnapshot(nil)
			var j collection.Journal
			for n := range 6 {
				changeEveryWay(v, &j, elements+n)
			}
			f.Add(uint8(typ), base, j.Changes)
		}
	}
	f.Add(uint8(TypeString), []byte("text"), appendPatch(appendPatch(nil, 9, []byte("far")), 1, []byte("near")))
	sketch := hyperloglog.New()
	for n := range 3000 {
		if sketch, _, _ = sketch.Add(hyperloglog.MarkOf([]byte(strconv.Itoa(n)))); n == 0 || n == 30 || n == 2999 {
			f.Add(uint8(TypeString), slices.Clone([]byte(sketch)), appendPatch(nil, 15, []byte{0x80}))
		}
	}

	f.Fuzz(func(t *testing.T, typeBits uint8, base, change []byte) {
		typ := Type(typeBits-1)%TypeStream + 1 // A segment's decoder lets no other through.
		if typ == TypeString && patchesFar(change) {
			return
		}
		o, err := loadFrom(typ, base, change)
		switch {
		case errors.Is(err, segment.ErrDamaged):
		case err != nil:
			t.Fatal(err)
		case typ == TypeString:
			checkSketch(t, o.text.value, hyperloglog.MarkOf(change))
		default:
			checkCollection(t, o.collection, len(base)+len(change))
		}
	})
}

func loadFrom(typ Type, bodies ...[]byte) (object, error) {
	return new(Store).assemble(&recipe{typ: typ, places: make([]segment.Place, len(bodies)), sparseBytes: maxStringBytes}, func(i int, r *segment.Record) error {
		*r = segment.Record{Kind: min(segment.Put+segment.Kind(i), segment.Change), Type: uint8(typ), Body: bodies[i]}
		return nil
	})
}

// patchesFar finds a change that makes a long string, as SETRANGE may, slowly.
func patchesFar(patches []byte) bool {
	for r := varint.NewReader(patches); r.More(); r.Bytes() {
		if r.UpTo(maxStringBytes) > 1<<16 {
			return true
		}
	}
	return false
}

// changeEveryWay adds element n, and by turns makes each other change that the type has.
func changeEveryWay(v collection.Value, j *collection.Journal, n int) {
	name, earlier, removes := []byte(strconv.Itoa(n)), []byte(strconv.Itoa(n/2)), n%3 == 2
	switch v := v.(type) {
	case *hash.Hash:
		v.Set(j, name, earlier)
		v.SetDeadline(j, name, int64(n%2*n))
		if v.Update(j, earlier, name); removes {
			v.Remove(j, earlier)
		}
	case *list.List:
		v.Push(j, list.End(n%2 == 0), name)
		v.Insert(j, v.Len()/2, name)
		if v.Set(j, 1, earlier); removes {
			v.Remove(j, 1, min(3, v.Len()))
		}
	case *set.Set:
		if v.Add(j, name); removes {
			v.Remove(j, earlier)
		}
	case *sortedset.SortedSet:
		if v.Put(j, name, math.Sqrt(float64(n%50))); removes {
			v.RemoveRanks(j, 0, n%2)
			v.Remove(j, earlier)
		}
	case *stream.Stream:
		id, err := v.ChooseID(stream.Wish{AnyMs: true}, int64(n/2+1))
		if err != nil {
			return
		}
		v.Add(j, id, [][]byte{{'a' + byte(n/3%2)}, name})
		v.SetGroup(j, []byte{byte(n % 2)}, stream.Cursor{})
		group := v.Group([]byte{byte(n % 2)})
		consumer, _ := group.Join(j, []byte{byte(n % 3)}, int64(n))
		(&stream.Delivery{Journal: j, Consumer: consumer, NowMs: int64(n)}).ReadNew(2, false, func(stream.Entry) {})
		if removes {
			group.Ack(j, id)
			v.Delete(j, id)
			consumer.Leave(j)
		}
		if n%6 == 5 {
			v.Trim(j, stream.Trim{MaxLen: int64(v.Len() - 1)})
			group.Destroy(j)
		}
	}
}

// contentsOf lists a value so that equal values give equal lists.
func contentsOf(t *testing.T, v collection.Value) (lines []string) {
	note := func(parts ...any) { lines = append(lines, fmt.Sprintln(parts...)) }
	switch v := v.(type) {
	case *hash.Hash:
		for field, value := range v.All {
			note(field, value, v.Deadline(field))
		}
		slices.Sort(lines)
	case *list.List:
		for element := range v.Range(0, v.Len(), list.Head) {
			note(element)
		}
	case *set.Set:
		for member := range v.All {
			note(member)
		}
		slices.Sort(lines)
	case *sortedset.SortedSet:
		for member, score := range v.Range(0, v.Len(), false) {
			note(member, score)
		}
	case *stream.Stream:
		var forwards, backwards []stream.ID
		v.Descend(stream.ID{}, stream.MaxID, func(e stream.Entry) bool { backwards = append(backwards, e.ID); return true })
		v.Ascend(stream.ID{}, stream.MaxID, func(e stream.Entry) bool {
			forwards = append(forwards, e.ID)
			for name, value := range e.Fields {
				note(e.ID, name, value)
			}
			return true
		})
		if slices.Reverse(backwards); len(forwards) != v.Len() || !slices.Equal(forwards, backwards) {
			t.Fatalf("%d entries: %v forwards, %v backwards", v.Len(), forwards, backwards)
		}
		note(v.History())
		for _, group := range v.Groups() {
			note(group.Name(), group.Cursor(), group.PendingLen())
			for _, c := range group.Consumers() {
				note(c.Name(), c.SeenMs(), c.ActiveMs())
				c.Pending(stream.ID{}, func(p stream.Pending) bool { note(p.ID, p.DeliveredMs, p.Deliveries); return true })
			}
		}
	}
	return lines
}

// checkCollection wants a value of bounded size, which can be saved and changed like any other.
func checkCollection(t *testing.T, v collection.Value, fromBytes int) {
	if held := v.MemoryBytes(); held < 0 || held > 16<<10+256*fromBytes {
		t.Fatalf("%d bytes of records take %d of memory", fromBytes, held)
	}
	snapshot := v.AppendSnapshot(nil)
	var j collection.Journal
	changeEveryWay(v, &j, 2)
	again, err := loadFrom(typeOf(v), snapshot, j.Changes)
	if err != nil {
		t.Fatalf("its own snapshot and change: %v", err)
	}
	if got, want := contentsOf(t, again.collection), contentsOf(t, v); !slices.Equal(got, want) {
		t.Fatalf("%q comes back as %q", want, got)
	}
}

// checkSketch takes a string for a HyperLogLog, as any client may.
func checkSketch(t *testing.T, value []byte, m hyperloglog.Mark) {
	sketch, err := hyperloglog.Parse(value)
	if err != nil {
		return
	}
	_, _ = slices.Clone(sketch).Count()
	var want, got hyperloglog.Union
	whole := want.Include(sketch) == nil
	if sketch, _, err = sketch.Add(m); !whole {
		return
	}
	alone, _, _ := hyperloglog.New().Add(m)
	if err := errors.Join(err, want.Include(alone), got.Include(sketch)); err != nil || got != want {
		t.Fatalf("adding %v changed other registers, or failed: %v", m, err)
	}
}
