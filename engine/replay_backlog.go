package engine

import (
	"cmp"
	"encoding/binary"
	"slices"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/internal/varint"
)

// runChanges are sorted and packed at a time.
const runChanges = 8192

// A backlog takes changes in any order and gives them back by Seq. They are packed
// to about the size that they will have in the index, and let go as that grows, so
// a store starts within the memory in which it ran.
type backlog struct {
	fresh []pendingChange
	// runs are in descending order of their next change.
	runs   []*run
	spaces map[segment.SpaceID]*space
}

// A run is changes in order, each packed as its differences from the one before.
type run struct {
	next changeWords
	rest varint.Reader
}

// changeWords is a pendingChange as numbers, of which the first is its Seq.
type changeWords [10]int64

func (b *backlog) words(c *pendingChange) changeWords {
	b.spaces[c.space.id] = c.space
	return changeWords{
		int64(c.seq), int64(c.space.id), int64(c.entry), int64(c.shard)<<8 | int64(c.kind),
		int64(c.place.Segment), int64(c.place.Offset), int64(c.place.Bytes), c.deadlineMs, c.fields.FirstMs, c.fields.LastMs,
	}
}

func (b *backlog) change(w *changeWords) pendingChange {
	return pendingChange{
		pendingKey: pendingKey{b.spaces[segment.SpaceID(w[1])], index.Ref(w[2]), uint8(w[3] >> 8), segment.Kind(w[3])},
		seq:        Seq(w[0]),
		place:      segment.Place{Segment: segment.ID(w[4]), Offset: uint32(w[5]), Bytes: uint32(w[6])},
		deadlineMs: w[7],
		fields:     segment.FieldTimes{FirstMs: w[8], LastMs: w[9]},
	}
}

func (b *backlog) add(c pendingChange) {
	if b.fresh = append(b.fresh, c); len(b.fresh) == runChanges {
		b.pack()
	}
}

func (b *backlog) pack() {
	if b.spaces == nil {
		b.spaces = map[segment.SpaceID]*space{}
	}
	slices.SortFunc(b.fresh, func(x, y pendingChange) int { return cmp.Compare(x.seq, y.seq) })
	var (
		packed []byte
		last   changeWords
	)
	for i := range b.fresh {
		for j, word := range b.words(&b.fresh[i]) {
			packed, last[j] = binary.AppendVarint(packed, word-last[j]), word
		}
	}
	b.fresh = b.fresh[:0]
	b.advance(&run{rest: varint.NewReader(slices.Clone(packed))})
}

// advance files a run under its next change, if it has one.
func (b *backlog) advance(r *run) {
	if !r.rest.More() {
		return
	}
	for i := range r.next {
		r.next[i] += r.rest.Int()
	}
	at, _ := slices.BinarySearchFunc(b.runs, r.next[0], func(other *run, seq int64) int { return cmp.Compare(seq, other.next[0]) })
	b.runs = slices.Insert(b.runs, at, r)
}

// takeBefore gives apply the changes that come before seq.
func (b *backlog) takeBefore(seq Seq, apply func(pendingChange)) {
	if len(b.fresh) > 0 {
		b.pack()
	}
	for last := len(b.runs) - 1; last >= 0 && Seq(b.runs[last].next[0]) < seq; last = len(b.runs) - 1 {
		r := b.runs[last]
		b.runs = slices.Delete(b.runs, last, last+1)
		apply(b.change(&r.next))
		b.advance(r)
	}
}
