package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/engine/hash"
	"kvsidecar/engine/list"
	"kvsidecar/engine/set"
	"kvsidecar/engine/sortedset"
	"kvsidecar/engine/stream"
)

var collectionTypes = []engine.Type{engine.TypeHash, engine.TypeList, engine.TypeSet, engine.TypeSortedSet, engine.TypeStream}

func emptyCollection(t engine.Type) collection.Value {
	return map[engine.Type]collection.Value{
		engine.TypeHash: new(hash.Hash), engine.TypeList: new(list.List), engine.TypeSet: new(set.Set),
		engine.TypeSortedSet: new(sortedset.SortedSet), engine.TypeStream: new(stream.Stream),
	}[t]
}

// read loads all of a key.
func read(tx *engine.Tx, k engine.Key) (entry, error) {
	e := entry{Info: tx.Info(k)}
	switch e.Type {
	case engine.TypeNone:
		return entry{}, nil
	case engine.TypeString:
		item, err := tx.Get(k)
		e.meta, e.elements = string(item.Meta), []element{{text: string(item.Value)}}
		return e, err
	default:
		v, err := tx.Collection(k, e.Type)
		if v == nil {
			return entry{}, err
		}
		e.elements = elementsOf(v)
		return e, err
	}
}

func elementsOf(v collection.Value) (all []element) {
	add := func(parts ...string) { all = append(all, element{text: strings.Join(parts, " ")}) }
	sort := func() { slices.SortFunc(all, func(a, b element) int { return cmp.Compare(a.text, b.text) }) }
	switch v := v.(type) {
	case *hash.Hash:
		for field, value := range v.All {
			add(string(field), string(value))
			all[len(all)-1].deadlineMs = v.Deadline(field)
		}
		sort()
	case *list.List:
		for item := range v.Range(0, v.Len(), list.Head) {
			add(string(item))
		}
	case *set.Set:
		for member := range v.All {
			add(string(member))
		}
		sort()
	case *sortedset.SortedSet:
		for member, score := range v.Range(0, v.Len(), false) {
			add(string(member), strconv.FormatFloat(score, 'x', -1, 64))
		}
	case *stream.Stream:
		add(fmt.Sprint(v.History()))
		v.Ascend(stream.ID{}, v.NewestID(), func(e stream.Entry) bool {
			for field, value := range e.Fields {
				add(string(field), string(value))
			}
			return true
		})
	}
	return all
}

// change makes one random change to a collection.
func (w *world) change(v collection.Value, j *collection.Journal, nowMs int64) {
	member, remove := fmt.Appendf(nil, "member%03d", w.random.IntN(200)), w.oneIn(4)
	switch v := v.(type) {
	case *hash.Hash:
		if remove {
			v.Remove(j, member)
		} else if v.Set(j, member, w.bytes(w.random.IntN(80))); w.deadlines && w.oneIn(8) {
			v.SetDeadline(j, member, w.deadline(nowMs))
		}
	case *list.List:
		if remove && v.Len() > 0 {
			v.Remove(j, 0, 1)
		} else {
			v.Push(j, list.End(w.oneIn(2)), w.bytes(w.random.IntN(80)))
		}
	case *set.Set:
		if remove {
			v.Remove(j, member)
		} else {
			v.Add(j, member)
		}
	case *sortedset.SortedSet:
		if remove {
			v.Remove(j, member)
		} else {
			v.Put(j, member, w.random.NormFloat64())
		}
	case *stream.Stream:
		if remove && v.Len() > 0 {
			v.Trim(j, stream.Trim{MaxLen: int64(v.Len() - 1)})
		} else {
			id, _ := v.History().LastID.Next()
			v.Add(j, id, [][]byte{member, w.bytes(20)})
		}
	}
}
