// Package list is the list of byte strings, in which any index is reached in
// logarithmic time.
//
// Elements that a list returns are valid until its next change, and must be
// copied before they go back into it. Methods that only read accept a nil list,
// which is empty.
package list

import (
	"bytes"
	"iter"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
)

// List is a collection.Value. The zero List is empty.
type List struct{ elements packed.Rope }

// End is one end of a list.
type End bool

// The two ends.
const (
	Head End = false
	Tail End = true
)

// Flat reports whether the list is packed in one block.
func (l *List) Flat() bool { return l.elements.Flat() }

// Len is the number of elements.
func (l *List) Len() int {
	if l == nil {
		return 0
	}
	return l.elements.Len()
}

// At returns the element at an index.
func (l *List) At(index int) []byte { return l.elements.At(index) }

// Range visits the elements from one index up to another, starting at one end.
func (l *List) Range(from, to int, start End) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if from < to {
			l.elements.Walk(from, to, start == Tail, yield)
		}
	}
}

// Span gives the indexes of the count elements at an end, or of all if there are fewer.
func (l *List) Span(end End, count int) (from, to int) {
	count = min(count, l.Len())
	if end == Head {
		return 0, count
	}
	return l.Len() - count, l.Len()
}

// Find visits the indexes that hold element, among the first limit from an end.
func (l *List) Find(element []byte, start End, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		from, to := l.Span(start, limit)
		index, step := from, 1
		if start == Tail {
			index, step = to-1, -1
		}
		for other := range l.Range(from, to, start) {
			if bytes.Equal(other, element) && !yield(index) {
				return
			}
			index += step
		}
	}
}

// Push adds an element at an end.
func (l *List) Push(j *collection.Journal, end End, element []byte) {
	if end == Head {
		l.elements.Insert(0, 0, nil, element)
		j.Op(opPushHead).Bytes(element)
	} else {
		l.elements.Insert(l.Len(), 0, nil, element)
		j.Op(opPushTail).Bytes(element)
	}
}

// Insert adds an element, which takes the index.
func (l *List) Insert(j *collection.Journal, index int, element []byte) {
	l.elements.Insert(index, 0, nil, element)
	j.Op(opInsert).Uint(uint64(index)).Bytes(element)
}

// Set replaces the element at an index.
func (l *List) Set(j *collection.Journal, index int, element []byte) {
	l.elements.Replace(index, element)
	j.Op(opSet).Uint(uint64(index)).Bytes(element)
}

// Remove drops the elements from one index up to another.
func (l *List) Remove(j *collection.Journal, from, to int) {
	if from < to {
		j.Op(opRemove).Uint(uint64(from)).Uint(uint64(to - from))
		l.elements.Remove(from, to)
	}
}

// RemoveEqual drops the first limit occurrences of element from an end, and counts them.
func (l *List) RemoveEqual(j *collection.Journal, element []byte, start End, limit int) (removed int) {
	type run struct{ from, to int }
	runs := make([]run, 0, 4)
	for index := range l.Find(element, start, l.Len()) {
		if last := len(runs) - 1; last >= 0 && (index == runs[last].to || index == runs[last].from-1) {
			runs[last] = run{min(index, runs[last].from), max(index+1, runs[last].to)}
		} else {
			runs = append(runs, run{index, index + 1})
		}
		if removed++; removed == limit {
			break
		}
	}
	gone := 0
	for _, r := range runs {
		l.Remove(j, r.from-gone, r.to-gone)
		if start == Head {
			gone += r.to - r.from
		}
	}
	return removed
}
