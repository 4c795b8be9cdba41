package simulation

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"kvsidecar/engine"
)

// name is a key in its namespace.
type name struct {
	ns  engine.Namespace
	key string
}

// element is a string's value, or one part of a collection.
type element struct {
	text       string
	deadlineMs int64
}

// entry is all that a client can learn about a key. It is never changed in place.
type entry struct {
	engine.Info
	meta     string
	elements []element
}

func passed(deadlineMs, nowMs int64) bool { return deadlineMs != 0 && deadlineMs < nowMs }

// at is the entry as time has left it; the zero entry if it has expired.
func (e entry) at(nowMs int64) entry {
	left := slices.DeleteFunc(slices.Clone(e.elements), func(el element) bool { return passed(el.deadlineMs, nowMs) })
	if passed(e.DeadlineMs, nowMs) || len(left) == 0 {
		return entry{}
	}
	e.elements = left
	return e
}

func (e entry) equal(other entry) bool {
	return e.Info == other.Info && e.meta == other.meta && slices.Equal(e.elements, other.elements)
}

func (e entry) String() string {
	if !e.Exists() {
		return "nothing"
	}
	all := fmt.Sprint(e.elements)
	return fmt.Sprintf("%s of revision %d, deadline %d, metadata %q, %d elements (%.24q, sum %08x)",
		e.Type, e.Revision, e.DeadlineMs, e.meta, len(e.elements), all, crc32.ChecksumIEEE([]byte(all)))
}

// state is the whole store at one point of its history.
type state map[name]entry

func (s state) put(n name, e entry) {
	if e.Exists() {
		s[n] = e
	} else {
		delete(s, n)
	}
}

func (s state) names() []name {
	return slices.SortedFunc(maps.Keys(s), func(a, b name) int { return cmp.Or(cmp.Compare(a.ns, b.ns), cmp.Compare(a.key, b.key)) })
}

// differences lists the keys in which got departs from s as it stands at nowMs.
func (s state) differences(got state, nowMs int64) (lines []string) {
	both := maps.Clone(s)
	maps.Copy(both, got)
	for _, n := range both.names() {
		if want := s[n].at(nowMs); !want.equal(got[n]) {
			lines = append(lines, fmt.Sprintf("  %q in %q holds %v\n    instead of %v", n.key, n.ns, got[n], want))
		}
	}
	return lines
}

// history is the state after each commit, from the start of the store.
type history struct {
	states []state
	// A crash must keep the state at index synced, and a kill that at acknowledged.
	synced, acknowledged int
}

func (h *history) latest() state { return h.states[len(h.states)-1] }

// begin starts the next state, for a commit to change.
func (h *history) begin() state {
	h.states = append(h.states, maps.Clone(h.latest()))
	return h.latest()
}

// find returns the index of the latest state, from floor on, that got equals.
func (h *history) find(got state, floor int, nowMs int64) (int, error) {
	var nearest []string
	nearestAt := -1
	for i := len(h.states) - 1; i >= floor; i-- {
		lines := h.states[i].differences(got, nowMs)
		if len(lines) == 0 {
			return i, nil
		}
		if nearestAt < 0 || len(lines) < len(nearest) {
			nearest, nearestAt = lines, i
		}
	}
	return 0, fmt.Errorf("the store matches no commit from %d to %d; the nearest is %d, where\n%s",
		floor, len(h.states)-1, nearestAt, strings.Join(nearest, "\n"))
}
