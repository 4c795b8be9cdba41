package log

import (
	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/segment"
)

// Survivors is a segment that reclaim is writing. One may exist at a time.
type Survivors struct {
	log     *Log
	file    *file // nil until something is written.
	id      segment.ID
	builder *segment.Builder
	buffer  []byte
}

// NewSurvivors starts a segment. It takes no space until it has a record.
func (l *Log) NewSurvivors() *Survivors {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := l.lastSurvivors + 1
	return &Survivors{log: l, id: id, builder: segment.NewBuilder(id, 0)}
}

// Append adds a record.
func (s *Survivors) Append(r *segment.Record) (place segment.Place, err error) {
	s.buffer, place = s.builder.Append(s.buffer, r)
	if len(s.buffer) >= flushBytes {
		err = s.flush()
	}
	return place, err
}

func (s *Survivors) flush() (err error) {
	l := s.log
	if s.file == nil {
		l.provisionMu.Lock()
		s.file, err = l.newSegment(s.id, true)
		l.provisionMu.Unlock()
		if err != nil {
			return err
		}
	}
	end := s.builder.Offset()
	start := end - uint32(len(s.buffer))
	err = s.write(s.buffer, int64(start))
	if upTo, due := dueForWriteBehind(start, end); due {
		s.file.io().StartWriteback(int64(upTo))
	}
	s.buffer = s.buffer[:0]
	return err
}

func (s *Survivors) write(data []byte, offset int64) error {
	if err := s.file.io().WriteAt(data, offset); err != nil {
		if disk.IsFull(err) {
			return ErrVolumeFull
		}
		return err
	}
	s.log.CompactionBytes.Add(int64(len(data)))
	return nil
}

// Finish makes the segment durable and readable, and returns its footer and size.
// It becomes part of the store on disk with the next Checkpoint.
func (s *Survivors) Finish() (footer segment.Footer, bytes int64, err error) {
	if s.builder.Offset() == 0 {
		return s.builder.Footer(), 0, nil
	}
	s.buffer = s.builder.AppendSeal(s.buffer, 0)
	if err := s.flush(); err != nil {
		return footer, 0, err
	}
	// One sync will do: the manifest, not the footer, vouches for this segment.
	ending := s.builder.Ending()
	bytes = int64(s.builder.Offset()) + int64(len(ending))
	if err := s.write(ending, int64(s.builder.Offset())); err != nil {
		return footer, 0, err
	}
	if err := s.file.io().Truncate(bytes); err != nil {
		return footer, 0, err
	}
	if err := s.file.io().Sync(); err != nil {
		return footer, 0, err
	}
	l, f := s.log, s.file
	l.DirtiedBlocks.Add(Blocks(0, bytes))
	l.update(func() {
		f.markSealed(s.builder, bytes)
		l.lastSurvivors = s.id
		l.editFilesLocked(func(files map[segment.ID]*file) { files[f.id] = f })
	})
	s.file = nil
	return s.builder.Footer(), bytes, nil
}

// Abandon removes the segment, unless Finish has succeeded.
func (s *Survivors) Abandon() {
	if s.file != nil {
		Discard(s.log.cfg.Dir, s.file.io(), s.id.FileName())
	}
}
