package engine

import (
	"cmp"
	"math/bits"
	"runtime"
	"sync"
	"time"

	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

const (
	// parallelSyncs is how many blobs are synced at a time.
	parallelSyncs = 16
	// Beyond maxLanes, the decoding that each lane repeats outweighs the rest.
	maxLanes = 4
)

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
	if err := r.run(found); err != nil {
		found.Abandon()
		return err
	}
	found.Start(s.opts.Clock().UnixMicro())
	s.recovered, s.reclaimed = s.log.Committed(), found.Catalog.Seq
	var evicted []Seq
	for _, lane := range r.lanes {
		evicted = append(evicted, lane.evicted...)
	}
	return s.evictAgain(evicted)
}

func (s *Store) logChanged() {
	s.wakeHeld()
	// Only what clients write may set reclaim going.
	if s.log.LogBytes.Load() > 0 {
		s.activity.Ring()
	}
}

// replay applies records in any order, as their Seqs dictate. It follows the
// namespaces, and leaves the keys to its lanes.
type replay struct {
	store   *Store
	lanes   []*replayLane
	boundAt Seq // Bind records up to here are in the catalog already.
	byName  map[Namespace]*space
	lastID  segment.SpaceID

	mu   sync.Mutex
	byID map[segment.SpaceID]*space
	// bindings take effect at the end of their segment, when no lane is running.
	bindings []binding
}

func newReplay(s *Store, found *log.Recovery) *replay {
	r := &replay{
		store: s, boundAt: found.Catalog.Seq, lastID: found.Catalog.LastSpace,
		byName: map[Namespace]*space{}, byID: map[segment.SpaceID]*space{},
	}
	// A power of two, as the number of shards is, so that a shard has one lane.
	lanes := min(len(s.shards), 1<<(bits.Len(uint(runtime.GOMAXPROCS(0)))-1), maxLanes)
	if s.opts.Manual {
		lanes = 1
	}
	for number := range uint64(lanes) {
		r.lanes = append(r.lanes, &replayLane{replay: r, number: number, batch: newFooterBatch()})
	}
	for name, id := range found.Catalog.Spaces {
		r.bindings = append(r.bindings, binding{Namespace(name), r.ensureSpace(id)})
	}
	r.rebind()
	return r
}

func (r *replay) run(found *log.Recovery) error {
	visitors := make([]log.Visitor, len(r.lanes))
	for i, lane := range r.lanes {
		visitors[i] = lane
	}
	err := found.Replay(visitors, r.segmentDone)
	for _, lane := range r.lanes {
		err = cmp.Or(err, lane.err)
	}
	if err != nil {
		return err
	}
	var lanes sync.WaitGroup
	for _, lane := range r.lanes {
		lanes.Go(lane.finish)
	}
	lanes.Wait()
	r.store.catalog.Store(newCatalog(r.byName, r.lastID))
	return nil
}

func (r *replay) space(id segment.SpaceID) *space {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id]
}

func (r *replay) ensureSpace(id segment.SpaceID) *space {
	if id != 0 && r.byID[id] == nil {
		r.byID[id], r.lastID = r.store.newSpace(id, ""), max(r.lastID, id)
	}
	return r.byID[id]
}

// noteBind is called by every lane, as any may be the first to need the space.
// One of them also has the binding kept.
func (r *replay) noteBind(record *segment.Record, keep bool) {
	if record.Seq <= r.boundAt {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if sp := r.ensureSpace(record.Space); keep {
		r.bindings = append(r.bindings, binding{Namespace(record.Key), sp})
	}
}

// rebind applies the bindings, and frees what they flushed so that it does not add up.
func (r *replay) rebind() {
	if len(r.bindings) == 0 {
		return
	}
	for _, b := range r.bindings {
		if delete(r.byName, b.name); b.space != nil {
			r.byName[b.name], b.space.name = b.space, b.name
		}
	}
	r.bindings = r.bindings[:0]
	for id, sp := range r.byID {
		if r.byName[sp.name] != sp {
			delete(r.byID, id)
			sp.dropped = true
			r.store.discardLater([]*space{sp})
		}
	}
	r.store.discard()
}

func (r *replay) segmentDone(doneBytes, totalBytes int64) {
	r.rebind()
	r.store.buryAll()
	r.store.limitProcess(&r.store.opts.Limits)
	r.store.opts.Progress(doneBytes, totalBytes)
}
