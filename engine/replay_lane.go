package engine

import (
	"cmp"
	"math"
	"slices"

	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

// replayLane applies the records of some shards, on a CPU of its own. It decodes
// every footer itself, which costs less than being sent its share from another CPU.
//
// A base takes effect at once, if it is the newest so far, but a key's changes must
// go in order. Survivors come first and in no order, so their changes wait, and are
// merged with what clients wrote, which is in order. Meanwhile a key that is deleted,
// or has only changes, has an entry of TypeNone.
type replayLane struct {
	*replay
	number uint64
	batch  footerBatch
	recent *space
	err    error
	// evicted are the revisions of keys whose eviction the manifest lacks.
	evicted []Seq

	waiting backlog
	vacant  []pendingKey
	_       [64]byte // Lanes share no cache line.
}

type pendingKey struct {
	space *space
	entry index.Ref
	shard uint8
	kind  segment.Kind
}

type pendingChange struct {
	pendingKey
	seq        Seq
	deadlineMs int64
	fields     segment.FieldTimes
	place      segment.Place
}

// Visit and Flush make a lane a log.Visitor.
func (l *replayLane) Visit(record *segment.Record, place segment.Place) {
	if record.Kind == segment.Bind {
		l.noteBind(record, l.number == 0)
		return
	}
	hash := l.store.opts.Hash(record.Key)
	if hash&uint64(len(l.lanes)-1) != l.number {
		return
	}
	if record.Seq == 0 || record.Seq >= 1<<53 || min(record.DeadlineMs, record.Fields.FirstMs, record.Fields.LastMs) < 0 ||
		record.Kind.OfValue() && (Type(record.Type) == TypeNone || Type(record.Type) > TypeStream) {
		l.err = segment.Damage(place.Segment, place.Offset, "impossible record")
		return
	}
	if l.recent == nil || l.recent.id != record.Space {
		l.recent = l.space(record.Space)
	}
	switch {
	case l.recent != nil:
		if l.batch.add(l.recent, record, hash, place) {
			l.batch.drain(l.apply)
		}
	case record.Kind.OfValue():
		l.store.log.WriteOff([]segment.Place{place})
	default:
		if memo, contents := record.Memo(); memo == segment.Evictions && record.Seq > l.boundAt {
			l.evicted = segment.ReadSeqs(l.evicted, contents)
		}
	}
}

func (l *replayLane) Flush() {
	l.batch.drain(l.apply)
	l.recent = nil
}

func (l *replayLane) apply(e *footerEntry) {
	s, record := l.store, &e.record
	var at slot
	e.locate(s, &at)
	pending := func() pendingKey {
		return pendingKey{at.space, s.entries.Ref(at.entry), uint8(at.shard.number), record.Kind}
	}
	survivor := e.place.Segment.Survivors()
	if !survivor {
		l.waiting.takeBefore(record.Seq, l.applyChange)
	}
	switch record.Kind {
	case segment.Put:
		if at.entry == nil {
			at.insert()
		} else if at.entry.Revision() > record.Seq {
			at.shard.deaths = append(at.shard.deaths, e.place)
			return
		}
		var b *blob.Blob
		if record.Blob != nil {
			b = s.blobs.Adopt(*record.Blob)
		}
		s.apply(&at, record, e.place, b)
	case segment.Delete:
		// Deletes are only in the segments that clients wrote, which are replayed
		// in order and last, so all that this one hides has been seen.
		if at.entry != nil && at.entry.Revision() < record.Seq {
			s.release(at.shard, at.entry, false)
			at.entry.SetVersion(uint8(TypeNone), record.Seq)
			l.vacant = append(l.vacant, pending())
		}
	default:
		if at.entry == nil {
			at.insert()
			at.entry.SetVersion(uint8(TypeNone), 1)
			l.vacant = append(l.vacant, pending())
		}
		change := pendingChange{pending(), record.Seq, record.DeadlineMs, record.Fields, e.place}
		if survivor {
			l.waiting.add(change)
		} else {
			l.applyChange(change)
		}
	}
}

func (l *replayLane) applyChange(c pendingChange) {
	s := l.store
	at := slot{shard: &s.shards[c.shard], space: c.space, entry: s.entries.Entry(c.entry)}
	if c.space.dropped || at.typ() == TypeNone || c.seq <= at.entry.Revision() {
		at.shard.deaths = append(at.shard.deaths, c.place)
		return
	}
	s.apply(&at, &segment.Record{Kind: c.kind, Seq: c.seq, DeadlineMs: c.deadlineMs, Fields: c.fields}, c.place, nil)
}

// finish applies the last changes, and removes the keys that have no value.
func (l *replayLane) finish() {
	s := l.store
	l.waiting.takeBefore(math.MaxUint64, l.applyChange)

	// A key that was deleted more than once is listed more than once.
	l.vacant = slices.DeleteFunc(l.vacant, func(p pendingKey) bool {
		return p.space.dropped || Type(s.entries.Entry(p.entry).Type()) != TypeNone
	})
	slices.SortFunc(l.vacant, func(a, b pendingKey) int { return cmp.Compare(a.entry, b.entry) })
	for _, p := range slices.CompactFunc(l.vacant, func(a, b pendingKey) bool { return a.entry == b.entry }) {
		at := s.slotOf(p.space, &s.shards[p.shard], s.entries.Entry(p.entry))
		s.forget(&at)
	}
}
