package log

import (
	"errors"
	"math"
	"slices"
	"sync"

	"kvsidecar/engine/internal/segment"
)

// waveBytes of footers are read side by side, while the wave before is replayed.
const waveBytes = 16 << 20

// A Visitor is shown a segment's records, and then told to Flush. A record has no
// Meta or Body and is good only for the call.
type Visitor interface {
	Visit(*segment.Record, segment.Place)
	Flush()
}

// Replay shows each visitor, side by side, every record that the manifest does not
// list as dead. Records of one key may come in any order, but a Bind comes before
// the uses of its space. After each segment, passed is told how far they have come.
func (r *Recovery) Replay(visitors []Visitor, passed func(doneBytes, totalBytes int64)) error {
	var done, total int64
	for _, s := range r.segments {
		total += s.bytes
	}
	var dead []uint64
	wave, rest := r.readWave(r.segments)
	for len(wave.segments) > 0 {
		current := wave
		if err := <-current.done; err != nil {
			return err
		}
		wave, rest = r.readWave(rest)
		for _, s := range current.segments {
			dead = r.deadSet(s, dead)
			if err := r.replaySegment(s, dead, visitors); err != nil {
				return errors.Join(err, <-wave.done)
			}
			done += s.bytes
			passed(done, total)
		}
	}
	return nil
}

type wave struct {
	segments []*sealedRead
	done     chan error
}

func (r *Recovery) readWave(segments []*sealedRead) (w wave, rest []*sealedRead) {
	n := 0
	for bytes := uint32(0); n < len(segments) && bytes < waveBytes; n++ {
		bytes += segments[n].trailer.Footer.Bytes
	}
	w = wave{segments[:n], make(chan error, 1)}
	if r.Log.cfg.Manual || n == 0 {
		w.done <- r.Log.readFooters(w.segments)
	} else {
		go func() { w.done <- r.Log.readFooters(w.segments) }()
	}
	return w, segments[n:]
}

// deadUnit is no longer than any record, so each has its own bit in a dead set.
const deadUnit = 8

func (r *Recovery) deadSet(s *sealedRead, reused []uint64) []uint64 {
	words := int(min(s.bytes, math.MaxUint32)/deadUnit/64 + 1)
	dead := slices.Grow(reused[:0], words)[:words]
	clear(dead)
	for _, run := range r.contents.Deaths[s.id] {
		run.Each(func(offset uint32) {
			if bit := offset / deadUnit; int(bit/64) < words {
				dead[bit/64] |= 1 << (bit % 64)
			}
		})
	}
	return dead
}

func (r *Recovery) replaySegment(s *sealedRead, dead []uint64, visitors []Visitor) error {
	if !s.intact && r.scanned[s.id] == nil {
		scanned, err := r.Log.scanWhole(s.file, s.bytes)
		if err != nil {
			return err
		}
		// Its footer is written again with the first sync, ahead of the tail's.
		r.keepScanned(s, scanned)
		last := len(r.Log.unsealed) - 1
		r.Log.unsealed = append(r.Log.unsealed[last:], r.Log.unsealed[:last]...)
	}
	footer := s.footer
	if s.footer = (segment.Footer{}); !s.intact {
		footer = r.scanned[s.id].Footer()
	}
	var others sync.WaitGroup
	for _, v := range visitors[1:] {
		others.Go(func() { _, _ = replayFooter(footer, dead, v) }) // All get the same result.
	}
	sums, err := replayFooter(footer, dead, visitors[0])
	others.Wait()
	f := s.file
	f.sealed, f.bytes, f.newest, f.reach = s.intact, s.bytes, sums.newest, sums.reach
	f.valueBytes, f.deadBytes = sums.valueBytes, f.deadBytes+sums.deadBytes
	r.Log.seq = max(r.Log.seq, f.newest)
	return err
}

type footerSums struct {
	newest                segment.Seq
	reach                 segment.Reach
	valueBytes, deadBytes int64
}

func replayFooter(footer segment.Footer, dead []uint64, v Visitor) (sums footerSums, err error) {
	defer v.Flush()
	err = footer.Walk(func(record *segment.Record, place segment.Place) bool {
		sums.newest, sums.reach = max(sums.newest, record.Seq), sums.reach|record.Reach()
		if record.Kind.OfValue() {
			sums.valueBytes += int64(place.Bytes)
		}
		if bit := place.Offset / deadUnit; int(bit/64) < len(dead) && dead[bit/64]&(1<<(bit%64)) != 0 {
			sums.deadBytes += int64(place.Bytes)
		} else {
			v.Visit(record, place)
		}
		return true
	})
	return sums, err
}
