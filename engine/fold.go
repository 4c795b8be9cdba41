package engine

import (
	"bytes"
	"errors"

	"kvsidecar/engine/internal/segment"
)

// A chain of changes is folded into a new base once it outweighs its value, and
// coalesced into one record when it is light but takes many reads to fetch.
const (
	// A key may take foldRatio times its value's size on disk. Each byte of
	// changes then costs half a byte of folding.
	foldRatio      = 3
	foldSlackBytes = 1024
	// A value up to inlineFoldBytes is folded by the write that tips it over.
	// A larger one is left to reclaim, unless it has come to overdueRatio.
	inlineFoldBytes = 1 << 20
	overdueRatio    = 16
	// scatteredReads of less than scatteredBytes each are worth coalescing.
	scatteredReads = 1024
	scatteredBytes = 16 << 10
	// foldBatchBytes lets one job serve many small requests.
	foldBatchBytes = 4 << 20
)

type foldRequest struct {
	space *space
	name  []byte
	// whole asks for a fold, rather than for coalescing.
	whole bool
	bytes int64
}

// foldNow reports whether the slot's next record, a change of changeBytes, should
// be a whole base of valueBytes instead. If reclaim should see to it, it is asked.
func (tx *Tx) foldNow(at *slot, valueBytes, changeBytes int) bool {
	if valueBytes <= changeBytes {
		return true
	}
	onDisk, allowed := at.valueBytes()+int64(changeBytes), foldRatio*int64(valueBytes)+foldSlackBytes
	heavy := onDisk > allowed
	if heavy && (valueBytes <= inlineFoldBytes || onDisk > overdueRatio*int64(valueBytes) && valueBytes < maxGroupBytes) {
		return true
	}
	switch c := at.shard.chainOf(at.entry); {
	case c == nil || c.queued:
	case heavy && valueBytes < maxGroupBytes:
		tx.requestFold(at, c, foldRequest{whole: true, bytes: int64(valueBytes)})
	case c.looseReads < scatteredReads:
	case c.looseBytes < int64(c.looseReads)*scatteredBytes:
		tx.requestFold(at, c, foldRequest{bytes: c.looseBytes})
	default:
		c.loose, c.looseReads, c.looseBytes = 0, 0, 0
	}
	return false
}

func (tx *Tx) requestFold(at *slot, c *chain, request foldRequest) {
	s := tx.store
	c.queued, request.space, request.name = true, at.space, bytes.Clone(at.key.Name)
	s.foldMu.Lock()
	defer s.foldMu.Unlock()
	s.folds = append(s.folds, request)
}

func (s *Store) nextFoldBytes() int64 {
	s.foldMu.Lock()
	defer s.foldMu.Unlock()
	if len(s.folds) == 0 {
		return 0
	}
	return s.folds[0].bytes
}

// takeFolds takes the next request, and any small ones behind it.
func (s *Store) takeFolds() []foldRequest {
	s.foldMu.Lock()
	defer s.foldMu.Unlock()
	n := 0
	for total := int64(0); n < len(s.folds); n++ {
		if total += s.folds[n].bytes; n > 0 && total > foldBatchBytes {
			break
		}
	}
	taken := s.folds[:n:n]
	s.folds = s.folds[n:]
	return taken
}

// fold serves the next requests. One that fails is made again by the key's next change.
func (m *mover) fold() error {
	requests := m.store.takeFolds()
	// What is coalesced has to be readable.
	m.store.log.Flush()
	var (
		errs []error
		// A key may have been replaced, and asked for again, since its request.
		served = map[segment.Place]bool{}
	)
	for _, request := range requests {
		errs = append(errs, m.foldOne(request, served))
	}
	return errors.Join(errs...)
}

func (m *mover) foldOne(request foldRequest, served map[segment.Place]bool) error {
	s := m.store
	defer m.session.Idle()
	at := slot{key: s.Key("", request.name, request.whole)}
	sh := s.shardOf(at.key.hash)
	sh.Lock()
	s.locateIn(&at, request.space, request.name, at.key.hash)
	wanted := at.entry != nil && sh.chainOf(at.entry) != nil && sh.chainOf(at.entry).queued
	if wanted {
		sh.chainOf(at.entry).queued = false
	}
	if sh.Unlock(); !wanted {
		return nil
	}
	tx, err := m.session.beginBlocking(m.ctx, &Plan{Keys: []Key{at.key}})
	if errors.Is(err, ErrBusy) {
		return nil
	} else if err != nil {
		return unlessMemoryIsShort(err)
	}

	at = tx.find(&at.key)
	if at.entry == nil || sh.chainOf(at.entry) == nil || len(sh.chainOf(at.entry).changes) == 0 || served[sh.base(at.entry)] {
		tx.End()
		return nil
	}
	c := sh.chainOf(at.entry)
	served[sh.base(at.entry)] = true
	r := segment.Record{
		Kind: segment.Change, Type: at.entry.Type(), Seq: at.entry.Revision(), Space: at.space.id, Key: request.name,
		DeadlineMs: sh.deadlineMs(at.entry), Fields: c.fieldTimes(),
	}
	loose := c.changes[len(c.changes)-int(c.loose):]
	c.loose, c.looseReads, c.looseBytes = 0, 0, 0
	if !request.whole {
		if len(loose) > 1 {
			m.plan(&r, loose)
		}
		tx.End()
		// The newest changes may be in the log's buffer still.
		if err := s.AwaitRelease(m.ctx, r.Seq); err != nil {
			return err
		}
		return m.copyPlanned()
	}

	from := origin{sh.base(at.entry), int32(len(c.changes))}
	r.Kind = segment.Put
	encode, err := tx.freeze(&at, &r)
	if tx.End(); err != nil {
		return unlessMemoryIsShort(err)
	}
	r.Body = encode()
	return m.write(&r, from)
}

// unlessMemoryIsShort lets a fold that has no room wait for the key's next change.
func unlessMemoryIsShort(err error) error {
	if errors.Is(err, ErrFull) {
		return nil
	}
	return err
}

// freeze returns what makes the body of a base for the slot's value as it is now.
// That takes no lock.
func (tx *Tx) freeze(at *slot, r *segment.Record) (encode func() []byte, err error) {
	if at.typ() == TypeString {
		if err := tx.MakeRoom(2 * int(at.usage())); err != nil {
			return nil, err
		}
		value, meta, err := tx.stringAt(at)
		r.Meta, value = meta, bytes.Clone(value)
		return func() []byte { return value }, err
	}
	v, err := tx.collectionAt(at)
	if err == nil {
		err = tx.MakeRoom(storingBytes(v))
	}
	if err != nil {
		return nil, err
	}
	snapshot, size := v.Freeze(), v.EncodedBytes()
	return func() []byte { return snapshot(make([]byte, 0, size+size/16)) }, nil
}
