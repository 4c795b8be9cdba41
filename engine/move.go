package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

const (
	// stepBytes of records are copied, or stepRecords looked up, between pauses.
	stepBytes   = 64 << 10
	stepRecords = 512
	// Eviction may copy one part in sparedShare of what clients have logged.
	sparedShare = 12
)

// mover copies live records to a segment of survivors. The index is pointed at
// the copies only once they are durable, and only if it still points at the
// originals: a client's change in between always wins.
type mover struct {
	store   *Store
	ctx     context.Context
	session *Session
	out     *log.Survivors
	// origins has one element for each record in out.
	origins []origin

	// The next step's copies, and the records that they are made of.
	planned []plannedCopy
	sources []segment.Place
	names   []byte
	bytes   int
	batch   log.Batch
	body    []byte
	one     [1]segment.Place

	evict   bool
	evicted int64
	// runEnds lists, for each long chain, its last change of each run in one segment.
	runEnds map[index.Ref][]uint32
}

// origin says what a copy replaces: the record at first and, of the changes
// that follow it, so many more.
type origin struct {
	first segment.Place
	more  int32
}

type plannedCopy struct {
	record segment.Record
	origin
}

// relocate writes what plan finds to a new segment, and moves the index there.
func (s *Store) relocate(ctx context.Context, plan func(*mover) error) error {
	m := &mover{store: s, ctx: ctx, session: s.NewSession(nil), out: s.log.NewSurvivors()}
	m.batch.Warm = true
	defer m.out.Abandon()
	defer s.log.Flush() // Releases the events of expiry and eviction.
	if err := plan(m); err != nil {
		return err
	}
	if err := m.copyPlanned(); err != nil {
		return err
	}
	footer, bytes, err := m.out.Finish()
	if err != nil {
		return err
	}
	s.copyingBytes.Store(min(s.copyingBytes.Load()+bytes, s.opts.SegmentBytes))
	s.wakeHeld() // Some may have seen the new segment and not yet its allowance.
	return m.adopt(footer)
}

func (m *mover) interrupted() error {
	m.store.pace()
	if m.store.closed.Load() {
		return ErrClosed
	}
	return m.ctx.Err()
}

// evacuate plans a copy of all that lives in the segments.
func (m *mover) evacuate(ids []SegmentID) error {
	s := m.store
	batch := newFooterBatch()
	for _, id := range ids {
		footer, err := s.log.Footer(id)
		if err != nil {
			return err
		}
		m.runEnds = map[index.Ref][]uint32{}
		// Spaces are never revived, and these records' were all created by now.
		spaces, seen := s.catalog.Load(), 0
		known := s.log.KnownDead(id)
		var sp *space
		walkErr := footer.Walk(func(r *segment.Record, place segment.Place) bool {
			if sp == nil || sp.id != r.Space {
				sp = spaces.byID(r.Space)
			}
			if sp != nil && r.Kind.OfValue() && !known.Has(place) && batch.add(sp, r, s.opts.Hash(r.Key), place) {
				if err = m.examineBatch(&batch); err != nil {
					return false
				}
			}
			if seen++; m.bytes >= stepBytes {
				err = m.copyPlanned()
			} else if seen%stepRecords == 0 {
				err = m.interrupted()
			}
			return err == nil
		})
		if err != nil || walkErr != nil {
			return errors.Join(err, walkErr)
		}
		if err := m.examineBatch(&batch); err != nil {
			return err
		}
	}
	return m.interrupted()
}

func (m *mover) examineBatch(batch *footerBatch) error {
	if m.evict {
		return m.evictBatch(batch)
	}
	batch.drain(m.examine)
	return nil
}

// examine plans a copy of one record, if it is live.
func (m *mover) examine(e *footerEntry) {
	sh := m.store.shardOf(e.hash)
	sh.Lock()
	var at slot
	e.locate(m.store, &at)
	sources := m.liveRecords(&at, e)
	if sources != nil && at.entry.DeadlineMs() == 0 {
		m.plan(&e.record, sources)
		sources = nil
	}
	if sh.Unlock(); sources != nil {
		m.examineClosely(e)
	}
}

// examineClosely is examine for a key that may have to expire instead, which
// takes a transaction.
func (m *mover) examineClosely(e *footerEntry) {
	s := m.store
	tx, err := m.session.enter(s.shardOf(e.hash).alone(), nil)
	if err != nil {
		return // The store is closed, so the job will not be committed.
	}
	defer tx.End()
	var at slot
	e.locate(s, &at)
	sources := m.liveRecords(&at, e)
	switch {
	case sources == nil:
	case tx.expired(at.entry):
		tx.expire(&at)
	default:
		m.plan(&e.record, sources)
	}
}

// liveRecords is nil for a dead record, and otherwise the records that its copy
// is made of. A run of changes in one segment is copied as one, in the name of
// its last.
func (m *mover) liveRecords(at *slot, e *footerEntry) []segment.Place {
	if at.entry == nil {
		return nil
	}
	x := at.shard.extension(at.entry)
	if at.shard.base(at.entry) == e.place || x != nil && x.retime == e.place {
		m.one[0] = e.place
		return m.one[:]
	}
	if e.record.Kind != segment.Change || x == nil || x.chain == nil || !m.mayEndRun(at, x.changes, e.place) {
		return nil
	}
	last := slices.Index(x.changes, e.place)
	if last < 0 || !endsRun(x.changes, last) {
		return nil
	}
	first := last
	for first > 0 && !endsRun(x.changes, first-1) {
		first--
	}
	return x.changes[first : last+1]
}

func endsRun(changes []segment.Place, i int) bool {
	return i == len(changes)-1 || changes[i+1].Segment != changes[i].Segment
}

// mayEndRun spares a long chain from being searched for each of its changes.
func (m *mover) mayEndRun(at *slot, changes []segment.Place, place segment.Place) bool {
	if len(changes) <= keptChanges {
		return true
	}
	ref := m.store.entries.Ref(at.entry)
	ends, known := m.runEnds[ref]
	if !known {
		for i := range changes {
			if changes[i].Segment == place.Segment && endsRun(changes, i) {
				ends = append(ends, changes[i].Offset)
			}
		}
		m.runEnds[ref] = ends
	}
	return slices.Contains(ends, place.Offset)
}

// plan adds a copy with r's head and the sources' contents, and returns its size.
func (m *mover) plan(r *segment.Record, sources []segment.Place) (bytes int64) {
	c := plannedCopy{*r, origin{sources[0], int32(len(sources) - 1)}}
	m.names = append(m.names, r.Key...)
	c.record.Key = m.names[len(m.names)-len(r.Key):]
	m.planned, m.sources = append(m.planned, c), append(m.sources, sources...)
	for _, place := range sources {
		bytes += int64(place.Bytes)
	}
	m.bytes += int(bytes)
	return bytes
}

func (m *mover) copyPlanned() error {
	if len(m.planned) == 0 {
		return nil
	}
	m.store.log.Read(m.sources, &m.batch)
	next := 0
	for i := range m.planned {
		c := &m.planned[i]
		m.body = m.body[:0]
		for range c.more + 1 {
			var source segment.Record
			err := m.batch.Record(next, &source)
			if next++; errors.Is(err, ErrDamaged) {
				// The key stays unreadable, rather than gone or as it once was.
				c.record.Damaged = true
				m.store.reportOnce(err)
			} else if err != nil {
				return err
			}
			if c.record.Meta, c.record.Body = source.Meta, source.Body; c.more > 0 {
				m.body = append(m.body, source.Body...)
				c.record.Body = m.body
			}
		}
		if c.record.Damaged {
			c.record.Meta, c.record.Body = nil, nil
		}
		if err := m.write(&c.record, c.origin); err != nil {
			return err
		}
	}
	m.planned, m.sources, m.names, m.bytes = m.planned[:0], m.sources[:0], m.names[:0], 0
	return m.interrupted()
}

func (m *mover) write(r *segment.Record, from origin) error {
	m.origins = append(m.origins, from)
	_, err := m.out.Append(r)
	return err
}

// adopt points the index at the copies. It cannot be cancelled, since the segment
// now belongs to the store and each of its records must be live or known dead.
func (m *mover) adopt(footer segment.Footer) error {
	s, next := m.store, 0
	spaces, gone := s.catalog.Load(), s.newSpace(0, "")
	gone.dropped = true
	batch := newFooterBatch()
	handle := func(e *footerEntry) {
		sh := s.shardOf(e.hash)
		sh.Lock()
		var at slot
		if e.locate(s, &at); at.entry != nil && s.replace(&at, m.origins[next], e) {
			sh.liveBytes += int64(e.place.Bytes)
			if m.evict {
				at.entry.ClearUsed()
			}
		} else {
			sh.deaths = append(sh.deaths, e.place)
		}
		sh.Unlock()
		if next++; next%stepRecords == 0 {
			m.store.pace()
		}
	}
	defer batch.drain(handle)
	return footer.Walk(func(r *segment.Record, place segment.Place) bool {
		if batch.add(cmp.Or(spaces.byID(r.Space), gone), r, s.opts.Hash(r.Key), place) {
			batch.drain(handle)
		}
		return true
	})
}

// replace puts a copy in the place of its origin, if the key still has that.
func (s *Store) replace(at *slot, from origin, e *footerEntry) bool {
	sh, x := at.shard, at.shard.extension(at.entry)
	switch e.record.Kind {
	case segment.Put:
		if sh.base(at.entry) != from.first {
			return false
		}
		sh.kill(from.first)
		sh.setBase(at.entry, e.place)
		if c := sh.chainOf(at.entry); c != nil && c.blob != nil && e.record.Blob == nil {
			s.blobs.Release(c.blob)
			c.blob = nil
		}
		if from.more > 0 {
			sh.replaceChanges(x.chain, 0, int(from.more))
		}
	case segment.Retime:
		if x == nil || x.retime != from.first {
			return false
		}
		sh.setRetime(sh.extend(at.entry), e.place)
	default:
		if x == nil || x.chain == nil {
			return false
		}
		// Clients only append to a chain or replace all of it, so the run is whole.
		first := slices.Index(x.changes, from.first)
		if first < 0 {
			return false
		}
		sh.replaceChanges(x.chain, first, first+1+int(from.more), e.place)
	}
	return true
}

func (sh *shard) replaceChanges(c *chain, from, to int, with ...segment.Place) {
	old := c.changes
	for _, place := range old[from:to] {
		c.bytes -= int64(place.Bytes)
		sh.liveBytes -= int64(place.Bytes)
	}
	for _, place := range with {
		c.bytes += int64(place.Bytes)
	}
	c.loose = min(c.loose, int32(len(old)-to))
	// Copy whichever is less, what goes or what stays.
	if 2*(to-from) > len(old) && cap(old) > keptChanges {
		sh.deadChains = append(sh.deadChains, old[from:to])
		sh.setChanges(c, slices.Concat(old[:from], with, old[to:]))
	} else {
		sh.deaths = append(sh.deaths, old[from:to]...)
		sh.setChanges(c, slices.Replace(old, from, to, with...))
	}
}
