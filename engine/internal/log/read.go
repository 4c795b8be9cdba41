package log

import (
	"cmp"
	"fmt"
	"slices"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/segment"
)

const (
	// NearBytes apart or less, two records are fetched by one read.
	NearBytes = 4 << 10
	// maxReadBytes bounds a merged read, so that a long run is read in parallel.
	maxReadBytes = 1 << 20
)

// TryRead reads a record into buf, which has its size, if that needs no wait.
func (l *Log) TryRead(place segment.Place, buf []byte, r *segment.Record) bool {
	f := l.file(place.Segment)
	return f != nil && f.io().TryReadAt(buf, int64(place.Offset)) && segment.Decode(buf, place, r) == nil
}

// Batch is the outcome of Read. It may be used again, which reuses its memory.
type Batch struct {
	// Warm says that the records are likely to be in the page cache, from where
	// the caller's own thread reads them soonest.
	Warm bool

	places []segment.Place
	readOf []int32 // For each place, the read that covers it.
	order  []int32
	reads  []disk.Read
	buffer []byte
}

// Read fetches written records side by side.
func (l *Log) Read(places []segment.Place, b *Batch) {
	b.places, b.order, b.reads = places, b.order[:0], b.reads[:0]
	b.readOf = slices.Grow(b.readOf[:0], len(places))[:len(places)]
	for i := range places {
		b.order = append(b.order, int32(i))
	}
	slices.SortFunc(b.order, func(i, j int32) int {
		return cmp.Compare(segment.PositionOf(places[i].Segment, places[i].Offset), segment.PositionOf(places[j].Segment, places[j].Offset))
	})

	var spans []segment.Place
	total := 0
	for _, i := range b.order {
		p := places[i]
		if l.file(p.Segment) == nil {
			b.readOf[i] = -1
			continue
		}
		if n := len(spans) - 1; n >= 0 && spans[n].Segment == p.Segment && p.Offset <= spans[n].End()+NearBytes && p.End()-spans[n].Offset <= maxReadBytes {
			total -= int(spans[n].Bytes)
			spans[n].Bytes = max(spans[n].End(), p.End()) - spans[n].Offset
		} else {
			spans = append(spans, p)
		}
		total += int(spans[len(spans)-1].Bytes)
		b.readOf[i] = int32(len(spans) - 1)
	}

	b.buffer = slices.Grow(b.buffer[:0], total)
	rest := b.buffer[:total]
	for _, span := range spans {
		f := l.file(span.Segment)
		if f == nil { // Reclaimed a moment ago.
			l.Read(places, b)
			return
		}
		b.reads = append(b.reads, disk.Read{File: f.io(), Offset: int64(span.Offset), Buf: rest[:span.Bytes]})
		rest = rest[span.Bytes:]
	}
	cold := b.reads
	for b.Warm && len(cold) > 0 && cold[0].File.TryReadAt(cold[0].Buf, cold[0].Offset) {
		cold = cold[1:]
	}
	if len(cold) > 0 {
		l.cfg.Dir.ReadBatch(cold)
	}
}

// Record checks and decodes the record at the i'th place. It fails if reclaim
// removed the segment before the read.
func (b *Batch) Record(i int, r *segment.Record) error {
	place := b.places[i]
	if b.readOf[i] < 0 {
		return fmt.Errorf("read %s: the segment has been reclaimed", place.Segment.FileName())
	}
	read := &b.reads[b.readOf[i]]
	if read.Err != nil {
		return read.Err
	}
	return segment.Decode(read.Buf[int64(place.Offset)-read.Offset:][:place.Bytes], place, r)
}

// Footer lists the records of a segment, sealed or not.
func (l *Log) Footer(id segment.ID) (segment.Footer, error) {
	l.order.Lock()
	l.mu.Lock()
	f := l.file(id)
	var (
		footer segment.Footer
		bytes  int64
	)
	if i := slices.IndexFunc(l.unsealed, func(p *part) bool { return p.id == id }); i >= 0 {
		footer = l.unsealed[i].builder.Footer()
	} else if f != nil {
		bytes = f.bytes
	}
	l.mu.Unlock()
	l.order.Unlock()
	switch {
	case f == nil:
		return footer, fmt.Errorf("read %s: the segment has been reclaimed", id.FileName())
	case bytes == 0:
		return footer, nil
	}

	found := []*sealedRead{{file: f, bytes: bytes}}
	if err := l.readTrailers(found); err != nil {
		return footer, err
	}
	if err := l.readFooters(found); err != nil || found[0].intact {
		return found[0].footer, err
	}
	scanned, err := l.scanWhole(f, bytes)
	if err != nil {
		return footer, err
	}
	return scanned.Builder.Footer(), nil
}

// sealedRead follows a segment through the two reads that fetch its footer.
type sealedRead struct {
	*file
	bytes   int64
	trailer segment.Trailer
	footer  segment.Footer
	intact  bool // So far.
}

func (l *Log) readTrailers(segments []*sealedRead) error {
	return l.readEach(segments, func(s *sealedRead) (int64, int) {
		return s.bytes - int64(segment.TrailerBytes), segment.TrailerBytes
	}, func(s *sealedRead, raw []byte) (err error) {
		s.trailer, s.intact, err = segment.ReadTrailer(raw, s.id, s.bytes)
		return err
	})
}

func (l *Log) readFooters(segments []*sealedRead) error {
	return l.readEach(segments, func(s *sealedRead) (int64, int) {
		if !s.intact {
			return -1, 0
		}
		return int64(s.trailer.Footer.Offset), int(s.trailer.Footer.Bytes)
	}, func(s *sealedRead, raw []byte) error {
		s.footer, s.intact = s.trailer.Check(raw)
		return nil
	})
}

// readEach reads a range of each segment that has one, side by side.
func (l *Log) readEach(segments []*sealedRead, where func(*sealedRead) (offset int64, bytes int), use func(*sealedRead, []byte) error) error {
	var (
		reads []disk.Read
		asked []*sealedRead
	)
	for _, s := range segments {
		if offset, bytes := where(s); offset >= 0 {
			reads, asked = append(reads, disk.Read{File: s.io(), Offset: offset, Buf: make([]byte, bytes)}), append(asked, s)
		}
	}
	l.cfg.Dir.ReadBatch(reads)
	for i, read := range reads {
		if read.Err != nil {
			return read.Err
		}
		if err := use(asked[i], read.Buf); err != nil {
			return err
		}
	}
	return nil
}

// ReadAll reads the first bytes of a file, in large reads side by side.
func ReadAll(dir disk.Dir, f disk.File, bytes int64) ([]byte, error) {
	data := make([]byte, bytes)
	var reads []disk.Read
	for offset := int64(0); offset < bytes; offset += maxReadBytes {
		reads = append(reads, disk.Read{File: f, Offset: offset, Buf: data[offset:min(bytes, offset+maxReadBytes)]})
	}
	dir.ReadBatch(reads)
	for _, read := range reads {
		if read.Err != nil {
			return nil, read.Err
		}
	}
	return data, nil
}

func (l *Log) scan(f *file, bytes int64) (segment.Scanned, error) {
	data, err := ReadAll(l.cfg.Dir, f.io(), bytes)
	if err != nil {
		return segment.Scanned{}, err
	}
	return segment.Scan(data, f.id)
}

// scanWhole stands in for a lost footer, of a segment that is known to be durable.
func (l *Log) scanWhole(f *file, bytes int64) (segment.Scanned, error) {
	scanned, err := l.scan(f, bytes)
	if err == nil && !scanned.Sealed {
		err = segment.Damage(f.id, scanned.Stop, "a record is unreadable, and so is the footer")
	}
	return scanned, err
}
