package engine

import (
	"slices"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/segment"
)

// An eviction is logged like any other change, so that no crash takes back what
// a client saw. The record names the keys by their revisions, which takes a byte
// or two each, and reclaim's next commit makes it redundant.

// evictBatch drops the keys of a batch's live records, or plans to copy those that it spares.
func (m *mover) evictBatch(batch *footerBatch) error {
	s := m.store
	if _, err := s.log.Released(); err != nil {
		return err
	}
	hasRoom := s.log.Shortage() == nil && s.roomUnder(s.ceiling.Load()) > 0
	tx, err := m.session.enter(s.allShards(), nil)
	if err != nil {
		return err
	}
	defer tx.End()
	var revisions []Seq
	batch.drain(func(e *footerEntry) {
		var at slot
		e.locate(s, &at)
		switch sources := m.liveRecords(&at, e); {
		case sources == nil:
		case tx.expired(at.entry):
			tx.expire(&at)
		case at.space.name == System:
			m.plan(&e.record, sources)
		case at.entry.Used() && s.sparedBytes < s.log.LogBytes.Load()/sparedShare+s.opts.SegmentBytes/2:
			s.sparedBytes += m.plan(&e.record, sources)
		default:
			revisions = append(revisions, at.entry.Revision())
			tx.vanish(&at, EventEvicted)
			at.shard.evicted++
		}
	})
	if len(revisions) == 0 {
		return nil
	}
	// At a limit the record goes into the tail's slack, as a new segment
	// would take the space that the job needs.
	if tx.takeOrder(); hasRoom {
		tx.startWriting()
	}
	slices.Sort(revisions)
	tx.appendMemo(segment.Evictions, segment.AppendSeqs(nil, revisions))
	for i := range s.shards {
		s.shards[i].unrevised = tx.session.seen
	}
	m.evicted += int64(len(revisions))
	return nil
}

// evictAgain removes the keys that have any of the revisions, from a store that
// has no clients yet.
func (s *Store) evictAgain(revisions []Seq) error {
	if len(revisions) == 0 {
		return nil
	}
	slices.Sort(revisions)
	return s.dropKeys(func(at *slot) bool {
		_, found := slices.BinarySearch(revisions, at.entry.Revision())
		return found
	})
}

// dropKeys removes the chosen keys without logging it.
func (s *Store) dropKeys(chosen func(*slot) bool) error {
	tx, err := s.NewSession(nil).enter(s.allShards(), nil)
	if err != nil {
		return err
	}
	defer tx.End()
	var doomed []*index.Entry
	for _, sp := range s.catalog.Load().spaces {
		for n := range sp.tables {
			sh := &s.shards[n]
			doomed = doomed[:0]
			var at slot
			sp.tables[n].Walk(0, func(e *index.Entry) bool {
				if at = s.slotOf(sp, sh, e); chosen(&at) {
					doomed = append(doomed, e)
				}
				return true
			})
			for _, e := range doomed {
				at = s.slotOf(sp, sh, e)
				tx.vanish(&at, EventEvicted)
			}
		}
	}
	return nil
}
