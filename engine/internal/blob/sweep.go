package blob

import (
	"errors"
	"slices"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/log"
)

// Corpse is a blob that had no references at one moment.
type Corpse struct {
	blob   *Blob
	deaths int
}

// Dead lists the blobs without references.
func (s *Store) Dead() (corpses []Corpse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, hash := range sortedHashes(s.dead) {
		corpses = append(corpses, Corpse{s.dead[hash], s.dead[hash].deaths})
	}
	return corpses
}

// Usage is the size of some of the files.
type Usage struct {
	// SpareBytes are a part of DeadBytes.
	DeadBytes, SpareBytes int64
	// InheritedBytes were there at the start.
	InheritedBytes int64
}

// Usage takes time in proportion to the dead blobs.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := Usage{InheritedBytes: s.inheritedBytes}
	for _, b := range s.dead {
		if u.DeadBytes += log.WholePages(b.onDisk); b.sparedAt == b.deaths {
			u.SpareBytes += log.WholePages(b.onDisk)
		}
	}
	return u
}

// Swept counts the files that a Sweep has removed or offered for use again.
type Swept struct {
	Bytes int64
	Files int
}

// Sweep removes the files of the corpses that have not been used since. The
// deaths of the records that pointed to them must be durable.
//
// Up to spareBytes of them stay as spares, for new blobs to overwrite:
// an inode, its blocks and its cached pages cost more to make than to fill.
func (s *Store) Sweep(corpses []Corpse, spareBytes int64) (swept Swept, err error) {
	for _, c := range corpses {
		b := c.blob
		s.mu.Lock()
		dead, bytes, counted := s.stillDeadLocked(c), b.onDisk, b.sparedAt == c.deaths
		spare := dead && b.intact && bytes <= spareBytes
		if spare {
			if spareBytes -= bytes; !counted {
				b.sparedAt, s.spares = c.deaths, append(s.spares, c)
			}
		} else if dead {
			s.claimLocked(b)
		}
		s.mu.Unlock()
		if dead && !spare {
			if err := s.remove(b); err != nil {
				return swept, err
			}
		}
		if dead && !counted && bytes > 0 {
			swept.Bytes, swept.Files = swept.Bytes+bytes, swept.Files+1
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spares = slices.DeleteFunc(s.spares, func(c Corpse) bool { return !s.stillDeadLocked(c) })
	return swept, nil
}

func (s *Store) stillDeadLocked(c Corpse) bool {
	return s.dead[c.blob.Hash] == c.blob && c.blob.deaths == c.deaths
}

// claimLocked gives the caller a dead blob's file, until it calls forget.
func (s *Store) claimLocked(b *Blob) {
	b.busy = make(chan struct{})
	delete(s.dead, b.Hash)
}

// forget ends a claim. A file that is still there is left to a later Sweep.
func (s *Store) forget(b *Blob, gone bool) {
	s.finish(b, func() {
		if b.intact = false; gone {
			s.resizeLocked(b, 0)
			delete(s.blobs, b.Hash)
		} else {
			s.dead[b.Hash], b.sparedAt = b, 0
		}
	})
}

func (s *Store) remove(b *Blob) error {
	err := log.RemoveIfPresent(s.dir, fileName(b.Hash))
	s.forget(b, err == nil)
	return err
}

// takeSpare claims a file that Sweep has kept, or returns nil.
func (s *Store) takeSpare() *Blob {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.spares) > 0 {
		c := s.spares[0]
		if s.spares = s.spares[1:]; s.stillDeadLocked(c) {
			s.claimLocked(c.blob)
			return c.blob
		}
	}
	return nil
}

// recycle makes a spare's file into another blob. A crash may leave either name
// with any contents: nothing points to the old one, and the new one is checked
// against its hash unless a sync has covered it.
func (s *Store) recycle(spare *Blob, name string, value []byte) (f disk.File, err error) {
	defer func() { s.forget(spare, err == nil) }()
	if f, err = s.dir.Open(fileName(spare.Hash)); err != nil {
		return nil, err
	}
	if err = f.WriteAt(value, 0); err == nil && int64(len(value)) < spare.Bytes {
		err = f.Truncate(int64(len(value)))
	}
	if err == nil {
		err = s.dir.Rename(fileName(spare.Hash), name)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
