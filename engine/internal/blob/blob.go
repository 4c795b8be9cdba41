// Package blob keeps large strings in write-once files named by their BLAKE3
// hash. Keys with equal values share a file, and reclaim never copies one.
//
// A blob is written before the record that points to it and synced before that
// record is. Reference counts are not stored: replay rebuilds them.
package blob

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"lukechampine.com/blake3"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

const suffix = ".blob"

// Blob is one file. Its unexported fields belong to the store's mutex.
type Blob struct {
	segment.BlobRef
	refs int
	// deaths counts how often refs has fallen to zero, and sparedAt is its
	// value when Sweep last kept the file.
	deaths, sparedAt int
	// onDisk is the size of the file, if there is one.
	onDisk    int64
	intact    bool
	inherited bool
	// busy is open while the file is being written or removed.
	busy chan struct{}
	// doubtful is set by a failed sync; it belongs to the syncing goroutine.
	doubtful bool
}

func fileName(hash [32]byte) string { return hex.EncodeToString(hash[:]) + suffix }

// Store is the blobs of one directory. It is safe for concurrent use.
type Store struct {
	dir      disk.Dir
	parallel int

	// Counted since the start.
	WrittenBytes, DedupBytes, DirtiedBlocks atomic.Int64
	// DiskBytes is the space that the files take.
	DiskBytes atomic.Int64

	mu             sync.Mutex
	blobs          map[[32]byte]*Blob
	dead           map[[32]byte]*Blob
	spares         []Corpse
	unsynced       []unsyncedBlob
	orphans        map[[32]byte]int64
	inheritedBytes int64
}

// Open notes the blob files among entries. Each is an orphan until it is adopted.
// Up to parallel files are synced at a time.
func Open(dir disk.Dir, entries []disk.Entry, parallel int) *Store {
	s := &Store{dir: dir, parallel: parallel, blobs: map[[32]byte]*Blob{}, dead: map[[32]byte]*Blob{}, orphans: map[[32]byte]int64{}}
	for _, entry := range entries {
		hash, err := hex.DecodeString(strings.TrimSuffix(entry.Name, suffix))
		if err == nil && len(hash) == 32 && fileName([32]byte(hash)) == entry.Name {
			s.orphans[[32]byte(hash)] = entry.Bytes
			s.inheritedBytes += entry.Bytes
			s.DiskBytes.Add(log.WholePages(entry.Bytes))
		}
	}
	return s
}

// Adopt takes a reference for a recovered record.
func (s *Store) Adopt(ref segment.BlobRef) *Blob {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blobs[ref.Hash]
	if b == nil {
		size := s.orphans[ref.Hash]
		delete(s.orphans, ref.Hash)
		b = &Blob{BlobRef: ref, onDisk: size, intact: size == ref.Bytes, inherited: true}
		s.blobs[ref.Hash] = b
	}
	s.retainLocked(b)
	return b
}

// Has reports whether a blob is there to be read, even if nothing refers to it.
func (s *Store) Has(ref segment.BlobRef) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blobs[ref.Hash]
	return b != nil && b.intact
}

// Retain takes another reference.
func (s *Store) Retain(b *Blob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retainLocked(b)
}

func (s *Store) retainLocked(b *Blob) {
	b.refs++
	delete(s.dead, b.Hash)
}

// Release drops a reference. The file stays until Sweep.
func (s *Store) Release(b *Blob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.refs--; b.refs == 0 {
		b.deaths++
		s.dead[b.Hash] = b
	}
}

// Put returns a reference to a blob of value, writing the file if there is none.
func (s *Store) Put(value []byte) (*Blob, error) {
	hash := blake3.Sum256(value)
	s.mu.Lock()
	b := s.blobs[hash]
	for ; b != nil && b.busy != nil; b = s.blobs[hash] {
		busy := b.busy
		s.mu.Unlock()
		<-busy
		s.mu.Lock()
	}
	if b == nil {
		b = &Blob{Hash: hash, Bytes: int64(len(value))}
		s.blobs[hash] = b
	}
	s.retainLocked(b)
	if b.intact {
		s.mu.Unlock()
		s.DedupBytes.Add(b.Bytes)
		return b, nil
	}
	b.busy = make(chan struct{})
	replacing := b.onDisk > 0
	s.mu.Unlock()

	f, err := s.write(b, value, replacing)
	s.finish(b, func() {
		if err == nil {
			s.resizeLocked(b, b.Bytes)
			b.intact = true
			s.unsynced = append(s.unsynced, unsyncedBlob{b, f})
		}
	})
	if err != nil {
		s.Release(b)
		if disk.IsFull(err) {
			return nil, log.ErrVolumeFull
		}
		return nil, fmt.Errorf("%w: %w", log.ErrUnavailable, err)
	}
	return b, nil
}

func (s *Store) finish(b *Blob, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(b.busy)
	b.busy = nil
}

func (s *Store) resizeLocked(b *Blob, size int64) {
	if b.inherited {
		s.inheritedBytes -= b.onDisk
	}
	s.DiskBytes.Add(log.WholePages(size) - log.WholePages(b.onDisk))
	b.onDisk, b.inherited = size, false
}

func (s *Store) write(b *Blob, value []byte, replacing bool) (f disk.File, err error) {
	name := fileName(b.Hash)
	if !replacing {
		f, err = s.create(name, value)
	}
	if replacing || errors.Is(err, fs.ErrExist) {
		// Durable records may point to this name, so it must never be half written.
		f, err = log.Replace(s.dir, name, value, 0)
	}
	if err != nil {
		return nil, err
	}
	f.StartWriteback(b.Bytes) // It is whole, and the next sync then waits less.
	s.WrittenBytes.Add(b.Bytes)
	s.DirtiedBlocks.Add(log.Blocks(0, b.Bytes))
	return f, nil
}

func (s *Store) create(name string, value []byte) (disk.File, error) {
	if spare := s.takeSpare(); spare != nil {
		return s.recycle(spare, name, value)
	}
	f, err := s.dir.Create(name)
	if err != nil {
		return nil, err
	}
	if err = f.WriteAt(value, 0); err != nil {
		log.Discard(s.dir, f, name)
	}
	return f, err
}

func (s *Store) read(ref segment.BlobRef) ([]byte, error) {
	name := fileName(ref.Hash)
	f, err := s.dir.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", segment.ErrDamaged, name)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	value, err := log.ReadAll(s.dir, f, ref.Bytes)
	if errors.Is(err, io.ErrUnexpectedEOF) || err == nil && blake3.Sum256(value) != ref.Hash {
		return nil, fmt.Errorf("%w in %s: its contents do not match its name", segment.ErrDamaged, name)
	}
	return value, err
}

// Read returns a blob's verified contents. Putting them again heals a damaged one.
func (s *Store) Read(ref segment.BlobRef) ([]byte, error) {
	value, err := s.read(ref)
	if errors.Is(err, segment.ErrDamaged) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if b := s.blobs[ref.Hash]; b != nil {
			b.intact = false
		}
	}
	return value, err
}

// RemoveOrphans implements log.Blobs.
func (s *Store) RemoveOrphans() error {
	for _, hash := range sortedHashes(s.orphans) {
		if err := log.RemoveIfPresent(s.dir, fileName(hash)); err != nil {
			return err
		}
		s.mu.Lock()
		s.inheritedBytes -= s.orphans[hash]
		s.DiskBytes.Add(-log.WholePages(s.orphans[hash]))
		delete(s.orphans, hash)
		s.mu.Unlock()
	}
	return nil
}

func sortedHashes[V any](m map[[32]byte]V) [][32]byte {
	return slices.SortedFunc(maps.Keys(m), func(a, b [32]byte) int { return bytes.Compare(a[:], b[:]) })
}
