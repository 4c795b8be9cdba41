package log

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// Rebuild makes a log of what is left when the manifest is damaged, or a segment
// is missing or cannot be read to its end.
type Rebuild struct {
	// Losses says what is gone.
	Losses []error
	Remains

	dir     disk.Dir
	present map[segment.ID]disk.Entry
	old     manifest.Contents
	// trusted says that old is the last commit, with all its deaths.
	trusted bool
	state   manifest.State
	// mended files have lost nothing, and cut ones their end.
	mended, cut map[string][]byte
}

// PlanRebuild reads the directory and changes nothing. The rebuilt log's history
// starts at nowMicros.
func PlanRebuild(dir disk.Dir, nowMicros int64) (*Rebuild, error) {
	b := &Rebuild{dir: dir, present: map[segment.ID]disk.Entry{}, mended: map[string][]byte{}, cut: map[string][]byte{}}
	if err := b.list(); err != nil {
		return nil, err
	}
	b.Remains = newRemains(b.old.Catalog, b.trusted)
	b.state = manifest.State{Tail: b.lastWritten() + 1, LastSurvivors: b.old.LastSurvivors}
	for _, id := range b.members() {
		if err := b.take(id); err != nil {
			return nil, err
		}
	}
	b.finish()
	b.Catalog.Seq = max(b.newest+1, segment.Seq(nowMicros))
	b.state.HistoryFrom = b.Catalog.Seq
	b.mended[b.state.Tail.FileName()] = nil
	return b, nil
}

func (b *Rebuild) list() error {
	entries, err := b.dir.List()
	if err != nil {
		return err
	}
	var data []byte
	for _, entry := range entries {
		if id, isSegment := segment.ParseFileName(entry.Name); isSegment {
			b.present[id] = entry
		} else if entry.Name == manifest.FileName {
			if data, err = ReadFile(b.dir, entry.Name, entry.Bytes); err != nil {
				return err
			}
		}
	}
	if b.old, b.trusted, err = manifest.Salvage(data); err != nil {
		return err
	}
	// Survivors that it does not know may be those of entries that were cut off.
	later := false
	for id := range b.present {
		later = later || id > b.old.LastSurvivors
	}
	if b.trusted = b.trusted && b.old.WholeBytes > 0 && !later; !b.trusted {
		b.Losses = append(b.Losses, errors.New("no whole manifest says which segments and records are current"))
	}
	return nil
}

// lastWritten is the newest of the clients' segments that may have had records.
func (b *Rebuild) lastWritten() segment.ID {
	last := b.old.Tail - 1
	for id, entry := range b.present {
		if !id.Survivors() && entry.Bytes > 0 {
			last = max(last, id)
		}
	}
	if _, ok := b.present[last+1]; ok && b.old.Durable <= segment.PositionOf(last+1, 0) {
		return last
	}
	// Files are made ahead of need, so an empty one shows where the log had come to.
	for _, id := range slices.Sorted(maps.Keys(b.present)) {
		if id > last+1 && !id.Survivors() {
			return id - 1
		}
	}
	if _, ok := b.present[last]; ok && !b.hasFooter(last) {
		return last
	}
	return last + 1
}

func (b *Rebuild) hasFooter(id segment.ID) bool {
	data, err := ReadFile(b.dir, id.FileName(), b.present[id].Bytes)
	_, intact := footerOf(data, id)
	return err != nil || intact
}

// members are the segments that should be there, or might be, in order.
func (b *Rebuild) members() (ids []segment.ID) {
	from := segment.ID(1)
	if b.trusted {
		ids, from = slices.Clone(b.old.Segments), b.old.Tail
	}
	for id := from; id < b.state.Tail; id++ {
		ids = append(ids, id)
	}
	for id := range b.present {
		if id.Survivors() && !b.trusted {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func footerOf(data []byte, id segment.ID) (footer segment.Footer, intact bool) {
	if len(data) < segment.TrailerBytes {
		return footer, false
	}
	trailer, intact, _ := segment.ReadTrailer(data[len(data)-segment.TrailerBytes:], id, int64(len(data)))
	if !intact {
		return footer, false
	}
	return trailer.Check(data[trailer.Footer.Offset:trailer.Footer.End()])
}

// take adds what is left of a segment to the log.
func (b *Rebuild) take(id segment.ID) error {
	reach := segment.ReachesAll
	if i, listed := slices.BinarySearch(b.old.Segments, id); listed && b.trusted {
		reach = b.old.Reaches[i]
	}
	name, entry := id.FileName(), b.present[id]
	if entry.Bytes == 0 {
		if b.noteLoss(id, reach); b.trusted {
			b.Losses = append(b.Losses, fmt.Errorf("%s is gone, and with it the names of the keys that it held", name))
		}
		return nil
	}
	data, err := ReadFile(b.dir, name, entry.Bytes)
	if err != nil {
		return err
	}
	footer, whole := footerOf(data, id)
	if !whole {
		s, err := segment.Salvage(data, id)
		if err != nil {
			return err
		}
		end := s.Builder.Offset()
		isTail := id == b.state.Tail-1 && id >= b.old.Tail
		if whole = s.Sealed || isTail && s.Synced <= end && b.old.Durable <= segment.PositionOf(id, end); whole {
			b.mended[name] = sealedFile(data, &s)
		} else {
			b.cut[name] = sealedFile(data, &s)
			b.Losses = append(b.Losses, fmt.Errorf("%s is unreadable from offset %d on, and so are the names of the keys there", name, end))
		}
		footer = s.Builder.Footer()
	}
	if err := b.walk(footer); err != nil {
		return err
	}
	if !whole {
		b.noteLoss(id, reach)
	}
	b.state.Segments, b.state.Reaches = append(b.state.Segments, id), append(b.state.Reaches, reach)
	b.state.LastSurvivors = max(b.state.LastSurvivors, id)
	return nil
}

func (b *Rebuild) encode(more manifest.Deaths) []byte {
	b.state.Catalog = b.Catalog
	deaths := manifest.Deaths{}
	for _, id := range b.state.Segments {
		deaths[id] = slices.Concat(b.old.Deaths[id], more[id])
	}
	return manifest.Encode(&b.state, deaths)
}

// Preview is the directory as Apply would leave it, for a log that is only read.
func (b *Rebuild) Preview() disk.Dir {
	files := map[string][]byte{manifest.FileName: b.encode(nil)}
	maps.Copy(files, b.mended)
	maps.Copy(files, b.cut)
	return overlay{b.dir, files}
}

// Apply rebuilds the log, with the deaths that were buried in a preview of it.
// Until its last step the log does not open, so an interrupted repair hides no loss.
func (b *Rebuild) Apply(buried manifest.Deaths) error {
	for _, files := range []map[string][]byte{b.mended, {manifest.FileName: b.encode(buried)}, b.cut} {
		// From the last, since a footer promises a later segment.
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
			if err := replaceDurably(b.dir, name, files[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Buried returns the deaths that the manifest lacks.
func (l *Log) Buried() manifest.Deaths {
	l.mu.Lock()
	defer l.mu.Unlock()
	deaths := manifest.Deaths{}
	for id, f := range *l.files.Load() {
		if len(f.unsaved) > 0 {
			deaths[id] = []manifest.Run{manifest.NewRun(f.unsaved)}
		}
	}
	return deaths
}
