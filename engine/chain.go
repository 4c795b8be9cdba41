package engine

import (
	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/segment"
)

// On disk a key is a base record, then any number of changes, then perhaps a
// record that moved its deadline. The index knows the place of each, so that one
// batch of reads loads the value and reclaim can tell what is live. Most keys
// have only a base, which fits their entry; this file keeps the rest.

// extension describes a key that its entry cannot.
type extension struct {
	base, retime segment.Place
	// deadlineMs is the key's own. The entry has the time when it goes, which
	// may be sooner for a hash, and is capped.
	deadlineMs int64
	*chain
}

// chain is the rarer part of an extension.
type chain struct {
	changes []segment.Place
	// bytes is the size of the changes.
	bytes int64
	blob  *blob.Blob
	// vanishMs is when the last field expires, and fieldsDueMs the key's timer.
	vanishMs, fieldsDueMs int64
	// The last loose changes have not been coalesced. They take looseBytes, and
	// looseReads to fetch.
	looseBytes        int64
	loose, looseReads int32
	// queued is set while the key waits for a fold.
	queued bool
}

var (
	extensionBytes = int64(offheap.SizeOf[extension]())
	chainBytes     = int64(offheap.SizeOf[chain]())
	placeBytes     = int64(offheap.SizeOf[segment.Place]())
)

// keptChanges is the longest list of changes whose memory is used again.
const keptChanges = 64

func (sh *shard) extension(e *index.Entry) *extension {
	if handle := e.Extension(); handle != 0 {
		return sh.extensions.At(handle)
	}
	return nil
}

func (sh *shard) chainOf(e *index.Entry) *chain {
	if x := sh.extension(e); x != nil {
		return x.chain
	}
	return nil
}

func (sh *shard) extend(e *index.Entry) *extension {
	if e.Extension() == 0 {
		e.SetExtension(sh.extensions.Add(extension{base: e.Place(), deadlineMs: e.DeadlineMs()}))
	}
	return sh.extension(e)
}

func (sh *shard) extendChain(e *index.Entry) *chain {
	return sh.ensureChain(sh.extend(e))
}

func (sh *shard) ensureChain(x *extension) *chain {
	if x.chain == nil {
		x.chain = new(chain)
		sh.chainBytes += chainBytes
	}
	return x.chain
}

func (sh *shard) deadlineMs(e *index.Entry) int64 {
	// The entry nearly always has it, which spares a cache miss.
	if deadlineMs := e.DeadlineMs(); e.Extension() == 0 || Type(e.Type()) != TypeHash && deadlineMs < index.MaxDeadlineMs {
		return deadlineMs
	}
	return sh.extension(e).deadlineMs
}

func (sh *shard) base(e *index.Entry) segment.Place {
	if x := sh.extension(e); x != nil {
		return x.base
	}
	return e.Place()
}

// diskBytes is the size of the records that make up the value.
func (sh *shard) diskBytes(e *index.Entry) int64 {
	switch x := sh.extension(e); {
	case x == nil:
		return int64(e.Place().Bytes)
	case x.chain == nil:
		return int64(x.base.Bytes)
	default:
		return int64(x.base.Bytes) + x.bytes
	}
}

func (sh *shard) setBase(e *index.Entry, place segment.Place) {
	if e.Extension() == 0 && place.Bytes <= index.MaxRecordBytes {
		e.SetPlace(place)
	} else {
		sh.extend(e).base = place
	}
}

func (sh *shard) setChanges(c *chain, changes []segment.Place) {
	sh.chainBytes += int64(cap(changes)-cap(c.changes)) * placeBytes
	c.changes = changes
}

func (sh *shard) kill(place segment.Place) {
	if place.Bytes != 0 {
		sh.deaths = append(sh.deaths, place)
		sh.liveBytes -= int64(place.Bytes)
	}
}

// release lets go of all that an entry has on disk. With reuse, the memory of
// its chain stays for the changes to come.
func (s *Store) release(sh *shard, e *index.Entry, reuse bool) {
	x := sh.extension(e)
	if x == nil {
		sh.kill(e.Place())
		e.SetPlace(segment.Place{})
		return
	}
	sh.kill(x.base)
	sh.kill(x.retime)
	if c := x.chain; c != nil {
		if cap(c.changes) > keptChanges {
			sh.deadChains = append(sh.deadChains, c.changes)
		} else {
			sh.deaths = append(sh.deaths, c.changes...)
		}
		sh.liveBytes -= c.bytes
		if c.blob != nil {
			s.blobs.Release(c.blob)
		}
		s.setFieldTimer(sh, nil, e, 0)
		if reuse && cap(c.changes) <= keptChanges {
			*x, *c = extension{chain: c}, chain{changes: c.changes[:0]}
			return
		}
		sh.setChanges(c, nil)
		sh.chainBytes -= chainBytes
	}
	sh.extensions.Remove(e.Extension())
	e.SetPlace(segment.Place{})
}

// apply brings the index up to date with a record of the key's value, be it
// just written or being replayed. A Put brings a reference to its blob.
func (s *Store) apply(at *slot, r *segment.Record, place segment.Place, b *blob.Blob) {
	sh, e := at.shard, at.entry
	sh.liveBytes += int64(place.Bytes)
	var x *extension
	switch r.Kind {
	case segment.Put:
		s.release(sh, e, Type(r.Type) != TypeString)
		e.SetVersion(r.Type, r.Seq)
		sh.setBase(e, place)
		if b != nil {
			sh.extendChain(e).blob = b
		}
		if r.Fields.FirstMs != 0 || r.DeadlineMs > index.MaxDeadlineMs || e.Extension() != 0 {
			x = sh.extend(e)
		}
	case segment.Change:
		e.SetVersion(e.Type(), r.Seq)
		x = sh.extend(e)
		sh.addChange(sh.ensureChain(x), place)
		sh.setRetime(x, segment.Place{})
	default:
		x = sh.extend(e)
		sh.setRetime(x, place)
	}

	goesMs := r.DeadlineMs
	if x != nil {
		x.deadlineMs = r.DeadlineMs
		if Type(e.Type()) == TypeHash && (r.Fields.FirstMs != 0 || x.chain != nil) {
			sh.ensureChain(x).vanishMs = r.Fields.LastMs
			s.setFieldTimer(sh, at.space, e, r.Fields.FirstMs)
			if r.Fields.LastMs != 0 && (goesMs == 0 || r.Fields.LastMs < goesMs) {
				goesMs = r.Fields.LastMs
			}
		}
	}
	at.table().SetDeadline(e, min(goesMs, index.MaxDeadlineMs))
}

// setRetime replaces the record that moved the deadline. Every record carries the
// deadline, so only the last of a key's records can be one worth keeping.
func (sh *shard) setRetime(x *extension, place segment.Place) {
	sh.kill(x.retime)
	x.retime = place
}

func (sh *shard) addChange(c *chain, place segment.Place) {
	if n := len(c.changes); n == 0 || c.changes[n-1].Segment != place.Segment || place.Offset-c.changes[n-1].End() > log.NearBytes {
		c.looseReads++
	}
	sh.setChanges(c, append(c.changes, place))
	c.bytes += int64(place.Bytes)
	c.looseBytes += int64(place.Bytes)
	c.loose++
}

// insert adds the slot's key to the index.
func (s *slot) insert() {
	s.entry = s.table().Insert(s.key.Name, s.key.hash)
	s.shard.keys++
}

// forget takes the slot's key out of the index and the cache.
func (s *Store) forget(at *slot) {
	at.shard.cache.Drop(at.entry)
	s.release(at.shard, at.entry, false)
	at.table().Remove(at.entry, at.key.hash)
	at.shard.keys--
	at.entry = nil
}

// write logs a record of the slot's value and applies it, creating the key if
// the record is its first.
func (tx *Tx) write(at *slot, r *segment.Record, b *blob.Blob) {
	if at.space == nil {
		at.space = tx.createSpace(at.key.NS)
	}
	r.Space, r.Key = at.space.id, at.key.Name
	if r.Kind == segment.Put {
		r.Notes |= tx.noteFor(at, r)
	}
	place := tx.append(r)
	if at.entry == nil {
		at.insert()
		tx.announce(&at.key, EventNew)
	}
	tx.store.apply(at, r, place, b)
}
