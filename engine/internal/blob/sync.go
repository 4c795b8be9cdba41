package blob

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

// unsyncedBlob keeps the file that this run wrote open until its sync. The kernel
// may forget a failed writeback of a file that nobody has open.
type unsyncedBlob struct {
	*Blob
	file disk.File // nil for one that has to be opened.
}

// Recover implements log.Blobs.
func (s *Store) Recover(ref segment.BlobRef) (bool, error) {
	if slices.ContainsFunc(s.unsynced, func(b unsyncedBlob) bool { return b.BlobRef == ref }) {
		return true, nil
	}
	if _, err := s.read(ref); errors.Is(err, segment.ErrDamaged) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	s.unsynced = append(s.unsynced, unsyncedBlob{Blob: &Blob{BlobRef: ref}})
	return true, nil
}

// Sync implements log.Blobs.
func (s *Store) Sync() (created bool, err error) {
	s.mu.Lock()
	blobs := s.unsynced
	s.unsynced = nil
	s.mu.Unlock()

	// Syncs that overlap share the file system's journal commits.
	errs := make([]error, len(blobs))
	var (
		workers sync.WaitGroup
		next    atomic.Int64
	)
	for range min(s.parallel, len(blobs)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; int(i) < len(blobs); i = next.Add(1) - 1 {
				errs[i] = s.sync(blobs[i])
			}
		})
	}
	workers.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, b := range blobs {
		// One that was removed meanwhile needs no sync.
		if current := s.blobs[b.Hash]; errs[i] != nil && (b.deaths == 0 || current == b.Blob && b.busy == nil) {
			s.unsynced = append(s.unsynced, unsyncedBlob{Blob: b.Blob})
			if err == nil || errors.Is(errs[i], log.ErrLost) {
				err = errs[i]
			}
		}
	}
	return len(blobs) > 0, err
}

func (s *Store) sync(b unsyncedBlob) (err error) {
	f := b.file
	switch {
	case f != nil:
	case b.doubtful:
		return s.writeAgain(b.Blob)
	default:
		if f, err = s.dir.Open(fileName(b.Hash)); err != nil {
			return err
		}
	}
	err = f.Sync()
	b.doubtful = err != nil
	return errors.Join(err, f.Close())
}

// writeAgain follows a failed sync, after which the pages may pass for clean.
func (s *Store) writeAgain(b *Blob) error {
	value, err := s.read(b.BlobRef)
	if errors.Is(err, segment.ErrDamaged) {
		return fmt.Errorf("%w: %w", log.ErrLost, err)
	} else if err != nil {
		return err
	}
	f, err := s.write(b, value, true)
	if b.doubtful = err != nil; err != nil {
		return err
	}
	return f.Close()
}
