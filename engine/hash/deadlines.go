package hash

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/sortedset"
)

// MaxDeadlineMs is the latest deadline that a field can have, as in Redis. A
// score holds it exactly.
const MaxDeadlineMs = 1<<46 - 1

// Deadline returns a field's deadline in Unix milliseconds, or 0 if it has none.
func (h *Hash) Deadline(field []byte) int64 {
	deadline, _ := h.deadlines.Score(field)
	return int64(deadline)
}

// SetDeadline changes the deadline of a field that exists; 0 removes it.
func (h *Hash) SetDeadline(j *collection.Journal, field []byte, deadlineMs int64) {
	if deadlineMs == 0 {
		h.dropDeadline(field)
	} else {
		if h.deadlines == nil {
			h.deadlines = new(sortedset.SortedSet)
		}
		h.deadlines.Put(nil, field, float64(deadlineMs))
	}
	logDeadline(j, field, deadlineMs)
}

func (h *Hash) dropDeadline(field []byte) {
	if h.deadlines != nil && h.deadlines.Remove(nil, field) && h.deadlines.Empty() {
		h.deadlines = nil
	}
}

// NextDeadline implements collection.Expiring.
func (h *Hash) NextDeadline() int64 {
	if h.deadlines == nil {
		return 0
	}
	_, deadline := h.deadlines.At(0)
	return int64(deadline)
}

// LastDeadline implements collection.Expiring.
func (h *Hash) LastDeadline() int64 {
	if h.deadlines == nil || h.deadlines.Len() < h.Len() {
		return 0
	}
	_, deadline := h.deadlines.At(h.Len() - 1)
	return int64(deadline)
}

// Expire implements collection.Expiring.
func (h *Hash) Expire(nowMs int64) int {
	due := h.deadlines.RankOfScore(float64(nowMs), false)
	if due == h.Len() {
		*h = Hash{}
		return due
	}
	for field := range h.deadlines.Range(0, due, false) {
		h.fields.Delete(field)
	}
	if due == h.deadlines.Len() {
		h.deadlines = nil
	} else {
		h.deadlines.RemoveRanks(nil, 0, due)
	}
	return due
}
