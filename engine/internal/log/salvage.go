package log

import (
	"errors"
	"slices"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// Salvage is what can be saved of a segment that keeps the log from opening.
type Salvage struct {
	segment.Salvaged
	// Certain reports that it is known whose record every damaged byte was in.
	// If not, any key may have a later write that is now unreadable.
	Certain bool
	// Recent reports that no commit of reclaim lists the segment, so the log can
	// still be cut there.
	Recent bool

	id         segment.ID
	data       []byte
	successors []string
}

// ReadFile reads a whole file of a directory that no open log is changing.
func ReadFile(dir disk.Dir, name string, bytes int64) ([]byte, error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := ReadAll(dir, f, bytes)
	return data, errors.Join(err, f.Close())
}

// Examine works out a salvage. It changes nothing.
func Examine(dir disk.Dir, id segment.ID) (*Salvage, error) {
	entries, err := dir.List()
	if err != nil {
		return nil, err
	}
	s := &Salvage{id: id}
	var manifestData []byte
	for _, entry := range entries {
		switch other, isSegment := segment.ParseFileName(entry.Name); {
		case entry.Name == manifest.FileName:
			manifestData, err = ReadFile(dir, entry.Name, entry.Bytes)
		case isSegment && other == id:
			s.data, err = ReadFile(dir, entry.Name, entry.Bytes)
		case isSegment && other > id && !other.Survivors() && entry.Bytes > 0:
			s.successors = append(s.successors, entry.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	contents, err := manifest.Decode(manifestData)
	if err != nil {
		return nil, err
	}
	if s.Salvaged, err = segment.Salvage(s.data, id); err != nil {
		return nil, err
	}
	end := s.Builder.Offset()
	s.Recent = !id.Survivors() && id >= contents.Tail && contents.Durable <= segment.PositionOf(id, end)
	s.Certain = s.Sealed || s.Recent && s.Synced <= end && len(s.successors) == 0
	return s, nil
}

// Apply replaces the segment by a sealed one with what was saved. Its damaged
// records are then like those of any sealed segment: errors for their keys alone.
// A salvage that is not Certain takes the log back to just before the damage.
func (s *Salvage) Apply(dir disk.Dir) error {
	if !s.Sealed {
		// From the last, so that a crash in between leaves no gap.
		for _, name := range slices.Backward(s.successors) {
			if err := errors.Join(dir.Remove(name), dir.Sync()); err != nil {
				return err
			}
		}
		// A footer promises a later segment.
		if err := replaceDurably(dir, (s.id + 1).FileName(), nil); err != nil {
			return err
		}
	}
	return replaceDurably(dir, s.id.FileName(), sealedFile(s.data, &s.Salvaged))
}

// sealedFile ends a segment after the records that were salvaged.
func sealedFile(data []byte, s *segment.Salvaged) []byte {
	if data = data[:s.Builder.Offset()]; !s.Sealed {
		data = s.Builder.AppendSeal(data, 0)
	}
	return append(data, s.Builder.Ending()...)
}

func replaceDurably(dir disk.Dir, name string, data []byte) error {
	f, err := Replace(dir, name, data, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), dir.Sync())
}

// tailIsDue reports whether a file was made for the tail, and its name synced,
// before a footer, a commit or a copy that is on disk.
func (r *Recovery) tailIsDue() bool {
	if n := len(r.segments); r.Log.tailID > r.contents.Tail {
		return r.segments[n-1].intact
	}
	for name := range r.entries {
		if id, isSegment := segment.ParseFileName(name); isSegment && id.Survivors() {
			return true
		}
	}
	return r.contents.WholeBytes > 0
}
