package engine

import "kvsidecar/engine/hyperloglog"

var eventPFAdd = &Operation{Class: ClassString, Name: "pfadd"}

// maxSketchPatches is how many elements are worth a record each, instead of one
// record of the whole dense sketch.
const maxSketchPatches = 256

// sketch returns the HyperLogLog at k, which must be loaded, or nil if k is missing.
func (tx *Tx) sketch(k Key) (hyperloglog.Sketch, error) {
	value, found, err := tx.Value(&k)
	if err != nil || !found {
		return nil, err
	}
	return hyperloglog.Parse(value)
}

// editableSketch returns a copy of s, or a new sketch, in the scratch buffer.
func (tx *Tx) editableSketch(s hyperloglog.Sketch) hyperloglog.Sketch {
	if s == nil {
		s = hyperloglog.New()
	}
	s = append(tx.scratch.buffer[:0], s...)
	keep(&tx.scratch.buffer, s)
	return s
}

// AddToSketch counts elements in the HyperLogLog at k, and reports whether that
// changed or created it.
func (tx *Tx) AddToSketch(k Key, elements [][]byte) (bool, error) {
	s, err := tx.sketch(k)
	if err != nil {
		return false, err
	}
	if s != nil && s.Dense() && s.Stale() && len(elements) <= maxSketchPatches {
		return tx.patchSketch(k, s, elements)
	}
	changed := s == nil
	s = tx.editableSketch(s)
	for _, element := range elements {
		var raised bool
		if s, raised, err = s.Add(hyperloglog.MarkOf(element)); err != nil {
			return false, err
		}
		changed = changed || raised
	}
	if changed {
		err = tx.Rewrite(k, s, eventPFAdd)
	}
	return changed, err
}

func (tx *Tx) patchSketch(k Key, s hyperloglog.Sketch, elements [][]byte) (changed bool, err error) {
	for _, element := range elements {
		if patch, offset := s.AppendPatch(make([]byte, 0, 2), hyperloglog.MarkOf(element)); len(patch) > 0 {
			if s, err = tx.patchAndGet(k, offset, patch); err != nil {
				return changed, err
			}
			changed = true
		}
	}
	if changed {
		tx.Announce(k, eventPFAdd)
	}
	return changed, nil
}

func (tx *Tx) uniteSketches(u *hyperloglog.Union, keys []Key) error {
	for _, k := range keys {
		s, err := tx.sketch(k)
		if s != nil {
			err = u.Include(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CountSketches estimates the distinct elements in the union of the HyperLogLogs at keys.
func (tx *Tx) CountSketches(keys []Key) (int64, error) {
	if len(keys) == 1 {
		return tx.countSketch(keys[0])
	}
	var u hyperloglog.Union
	if err := tx.uniteSketches(&u, keys); err != nil {
		return 0, err
	}
	return u.Count(), nil
}

// sketchCounts remembers some estimates by the revision of their sketch, since a
// read may not store one in the sketch's header.
type sketchCounts [1024]struct {
	revision Seq
	count    int64
}

func (tx *Tx) countSketch(k Key) (int64, error) {
	s, err := tx.sketch(k)
	if s == nil {
		return 0, err
	}
	const worthRememberingBytes = 256
	if len(s) < worthRememberingBytes {
		return s.Count()
	}
	at := tx.find(&k)
	if at.shard.counts == nil {
		at.shard.counts = new(sketchCounts)
	}
	known := &at.shard.counts[k.hash/maxShards%uint64(len(at.shard.counts))]
	if known.revision != at.entry.Revision() {
		count, err := s.Count()
		if err != nil {
			return 0, err
		}
		known.revision, known.count = at.entry.Revision(), count
	}
	return known.count, nil
}

// MergeSketches makes the first key's HyperLogLog the union of them all.
func (tx *Tx) MergeSketches(keys []Key) error {
	var u hyperloglog.Union
	if err := tx.uniteSketches(&u, keys); err != nil {
		return err
	}
	s, err := tx.sketch(keys[0])
	if err == nil {
		s, err = u.AddTo(tx.editableSketch(s))
	}
	if err != nil {
		return err
	}
	return tx.Rewrite(keys[0], s, eventPFAdd)
}
