package engine

import (
	"cmp"
	"slices"
	"time"

	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

// parallelSyncs is how many blobs are synced at a time.
const parallelSyncs = 16

// recover rebuilds the index from the segments' footers. It reads no values.
func (s *Store) recover() error {
	entries, err := s.opts.Dir.List()
	if err != nil {
		return err
	}
	parallel := parallelSyncs
	if s.opts.Manual {
		parallel = 1
	}
	s.blobs = blob.Open(s.opts.Dir, entries, parallel)
	found, err := log.Locate(log.Config{
		Dir: s.opts.Dir, Blobs: s.blobs, SegmentBytes: s.opts.SegmentBytes, Alarm: s.alarm, Manual: s.opts.Manual,
		Changed: s.logChanged, AtLeisure: s.atLeisure, Trouble: s.reportOnce, Fatal: s.opts.Fatal,
		Synced: func(took time.Duration) { (*s.onSync.Load())(took) },
	}, entries)
	if err != nil {
		return err
	}
	s.log = found.Log
	r := newReplay(s, found)
	if err := cmp.Or(found.Replay(r.visit, r.segmentDone), r.err); err != nil {
		found.Abandon()
		return err
	}
	r.finish()
	found.Start(s.opts.Clock().UnixMicro())
	s.recovered, s.reclaimed = s.log.Committed(), found.Catalog.Seq
	return nil
}

func (s *Store) logChanged() {
	s.wakeHeld()
	// Only what clients write may set reclaim going.
	if s.log.LogBytes.Load() > 0 {
		signal(s.activity)
	}
}

// replay applies records in any order, as their Seqs dictate. A base takes effect
// at once, if it is the newest so far. Changes wait until all bases are known.
// Meanwhile a key that is deleted, or has only changes, has an entry of TypeNone.
type replay struct {
	store *Store
	batch footerBatch
	err   error

	boundAt Seq // Bind records up to here are in the maps already.
	byName  map[Namespace]*space
	byID    map[segment.SpaceID]*space
	lastID  segment.SpaceID
	recent  *space
	rebound bool

	changes []pendingChange
	vacant  []pendingKey
}

type pendingKey struct {
	space *space
	entry index.Ref
	shard uint8
	kind  segment.Kind
}

type pendingChange struct {
	pendingKey
	seq                  Seq
	deadlineMs, vanishMs int64
	place                segment.Place
}

func newReplay(s *Store, found *log.Recovery) *replay {
	r := &replay{
		store: s, boundAt: found.Catalog.Seq, lastID: found.Catalog.LastSpace,
		byName: map[Namespace]*space{}, byID: map[segment.SpaceID]*space{},
	}
	r.batch = footerBatch{store: s, handle: r.apply}
	for name, id := range found.Catalog.Spaces {
		r.bind(Namespace(name), id)
	}
	return r
}

func (r *replay) bind(name Namespace, id segment.SpaceID) {
	delete(r.byName, name)
	if r.rebound = true; id == 0 {
		return
	}
	if r.byID[id] == nil {
		r.byID[id] = r.store.newSpace(id, name)
	}
	r.byName[name], r.byID[id].name, r.lastID = r.byID[id], name, max(r.lastID, id)
}

func (r *replay) visit(record *segment.Record, place segment.Place) {
	if record.Kind == segment.Bind {
		if record.Seq > r.boundAt {
			r.bind(Namespace(record.Key), record.Space)
		}
		return
	}
	if record.Seq == 0 || record.Seq >= 1<<53 || record.DeadlineMs < 0 || record.VanishMs < 0 ||
		record.Kind.OfValue() && (Type(record.Type) == TypeNone || Type(record.Type) > TypeStream) {
		r.err = segment.Damage(place.Segment, place.Offset, "impossible record")
		return
	}
	if r.recent == nil || r.recent.id != record.Space {
		r.recent = r.byID[record.Space]
	}
	if r.recent != nil {
		r.batch.add(r.recent, record, place)
	} else if record.Kind.OfValue() {
		r.store.log.WriteOff([]segment.Place{place})
	}
}

func (r *replay) apply(e *footerEntry) {
	s, record := r.store, &e.record
	var at slot
	e.locate(s, &at)
	pending := func() pendingKey {
		return pendingKey{at.space, s.entries.Ref(at.entry), uint8(at.shard.number), record.Kind}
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
			r.vacant = append(r.vacant, pending())
		}
	default:
		if at.entry == nil {
			at.insert()
			at.entry.SetVersion(uint8(TypeNone), 1)
			r.vacant = append(r.vacant, pending())
		}
		r.changes = append(r.changes, pendingChange{pending(), record.Seq, record.DeadlineMs, record.VanishMs, e.place})
	}
}

// segmentDone frees what has been flushed, so that it does not add up.
func (r *replay) segmentDone(doneBytes, totalBytes int64) {
	r.batch.flush()
	if r.rebound {
		for id, sp := range r.byID {
			if r.byName[sp.name] != sp {
				delete(r.byID, id)
				sp.dropped = true
				r.store.discardLater([]*space{sp})
			}
		}
		r.rebound, r.recent = false, nil
		r.store.discard()
	}
	r.store.buryAll()
	r.store.opts.Progress(doneBytes, totalBytes)
}

func (r *replay) finish() {
	s := r.store
	slices.SortFunc(r.changes, func(a, b pendingChange) int { return cmp.Compare(a.seq, b.seq) })
	for i := range r.changes {
		c := &r.changes[i]
		at := slot{shard: &s.shards[c.shard], space: c.space, entry: s.entries.Entry(c.entry)}
		if c.space.dropped || at.typ() == TypeNone || c.seq <= at.entry.Revision() {
			at.shard.deaths = append(at.shard.deaths, c.place)
			continue
		}
		s.apply(&at, &segment.Record{Kind: c.kind, Seq: c.seq, DeadlineMs: c.deadlineMs, VanishMs: c.vanishMs}, c.place, nil)
	}

	// A key that was deleted more than once is listed more than once.
	r.vacant = slices.DeleteFunc(r.vacant, func(p pendingKey) bool {
		return p.space.dropped || Type(s.entries.Entry(p.entry).Type()) != TypeNone
	})
	slices.SortFunc(r.vacant, func(a, b pendingKey) int { return cmp.Compare(a.entry, b.entry) })
	for _, p := range slices.CompactFunc(r.vacant, func(a, b pendingKey) bool { return a.entry == b.entry }) {
		at := s.slotOf(p.space, &s.shards[p.shard], s.entries.Entry(p.entry))
		s.forget(&at)
	}
	s.catalog.Store(newCatalog(r.byName, r.lastID))
}
