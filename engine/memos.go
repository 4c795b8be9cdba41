package engine

import (
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// appendMemo needs the log's order latch.
func (tx *Tx) appendMemo(memo segment.Memo, contents []byte) {
	if tx.store.prefaced != tx.store.log.TailID() {
		tx.appendPreface()
	}
	r := segment.NewMemo(memo, contents)
	r.Seq = tx.nextSeq()
	tx.store.log.Append(r)
}

// appendPreface opens this run's part of the tail. It shows History where a
// power cut may have lost writes, and lets a repair name the keys that follow
// without the manifest or any earlier segment.
func (tx *Tx) appendPreface() {
	s, memo := tx.store, segment.SegmentPreface
	if s.prefaced == 0 {
		memo = segment.RunPreface
	}
	s.prefaced = s.log.TailID()
	c, room := s.catalog.Load(), s.log.SlackBytes()/4
	for _, sp := range c.spaces {
		room -= int64(len(sp.name)) + manifest.SpaceOverheadBytes
	}
	var contents []byte
	if room >= 0 {
		contents = manifest.AppendSpaces(nil, c.snapshot().Spaces)
	}
	tx.appendMemo(memo, contents)
}
