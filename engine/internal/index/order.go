package index

import "github.com/tidwall/btree"

// BuildOrder sorts a few more entries, from a position on as Walk does. From the
// first call on, inserts and removals keep the order too. It holds only Refs, so
// it costs a few bytes a key.
func (t *Table) BuildOrder(from Position) (next Position, done bool) {
	if t.order == nil {
		less := func(a, b Ref) bool { return string(t.orderedKey(a)) < string(t.orderedKey(b)) }
		t.order = btree.NewBTreeGOptions(less, btree.Options{Degree: 64, NoLocks: true})
	}
	budget := 256
	return t.Walk(from, func(e *Entry) bool {
		if budget--; budget < 0 {
			return false
		}
		t.order.Set(t.heap.Ref(e))
		return true
	})
}

func (t *Table) orderedKey(ref Ref) []byte {
	if ref == 0 {
		return t.pivot
	}
	return t.Key(t.heap.Entry(ref))
}

// Ordered walks a table in key order, for as long as the table does not change.
type Ordered struct {
	table *Table
	iter  btree.IterG[Ref]
	// Entry is the current entry, or nil at the end, and Key is its key.
	Entry *Entry
	Key   []byte
}

// Seek starts at the first key at or after from. The order must be built.
func (t *Table) Seek(from []byte) Ordered {
	o := Ordered{table: t, iter: t.order.Iter()}
	t.pivot = from
	o.arrive(o.iter.Seek(0))
	t.pivot = nil
	return o
}

// Next moves to the following key.
func (o *Ordered) Next() { o.arrive(o.iter.Next()) }

func (o *Ordered) arrive(found bool) {
	o.Entry, o.Key = nil, nil
	if found {
		o.Entry = o.table.heap.Entry(o.iter.Item())
		o.Key = o.table.Key(o.Entry)
	}
}
