package engine

import (
	"bytes"
	"slices"
	"sync"

	"kvsidecar/engine/internal/blob"
)

// staging writes a transaction's large strings to their blobs before it begins,
// so that hashing and writing them hold up neither a loop nor a lock, and a full
// volume refuses the transaction before it has done anything.
type staging struct {
	// sources are the caller's slices, by which Set knows them again.
	sources [][]byte

	mu              sync.Mutex
	done, abandoned bool
	results         []staged
	err             error
}

type staged struct {
	copy []byte
	blob *blob.Blob
}

func (st *staging) bytes() (total int) {
	for i := 0; st != nil && i < len(st.sources); i++ {
		total += len(st.sources[i])
	}
	return total
}

func sameSlice(a, b []byte) bool { return len(a) == len(b) && &a[0] == &b[0] }

// stage returns ErrWait until the blobs for values are written.
func (s *Session) stage(values [][]byte) error {
	store := s.store
	large := slices.DeleteFunc(slices.Clone(values), func(v []byte) bool { return !store.isBlob(v) })
	if st := s.staging; st != nil && slices.EqualFunc(st.sources, large, sameSlice) {
		st.mu.Lock()
		done, err := st.done, st.err
		st.mu.Unlock()
		if !done {
			return ErrWait
		}
		if err != nil {
			s.unstage()
		}
		return err
	}
	s.unstage()
	st, wake := &staging{sources: large}, s.wake
	s.staging = st
	bytes := int64(st.bytes())
	store.stagingBytes.Add(bytes)
	s.start(func() {
		st.write(store)
		store.stagingBytes.Add(-bytes)
		wake()
	})
	return ErrWait
}

func (s *Store) isBlob(value []byte) bool {
	return len(value) >= s.opts.BlobBytes && int64(len(value)) <= s.limits.Load().MaxValueBytes
}

func (st *staging) write(store *Store) {
	results, totalBytes := make([]staged, len(st.sources)), int64(st.bytes())
	err := store.awaitRoom(totalBytes, totalBytes)
	if err == nil {
		// The copy is for the cache. Hashing it, not the source, also means that
		// a client who hangs up cannot change the bytes under their name.
		for i := range results {
			results[i].copy = bytes.Clone(st.sources[i])
		}
		store.promisedBytes.Add(-totalBytes)
	}
	for i := 0; i < len(results) && err == nil; i++ {
		results[i].blob, err = store.putBlob(results[i].copy)
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.results, st.done, st.err = results, true, err
	if st.abandoned {
		st.release(store)
	}
}

func (st *staging) release(store *Store) {
	for _, v := range st.results {
		if v.blob != nil {
			store.blobs.Release(v.blob)
		}
	}
}

func (s *Session) unstage() {
	st := s.staging
	if st == nil {
		return
	}
	s.staging = nil
	st.mu.Lock()
	defer st.mu.Unlock()
	st.abandoned = true
	st.release(s.store)
}

// holdStaging runs an End that is not that of the staged transaction.
func (s *Session) holdStaging(end func()) {
	st := s.staging
	s.staging = nil
	end()
	s.staging = st
}

// blobFor returns a reference to a blob of value, and a copy of value if there is
// one to spare. A value that was not staged is written now.
func (tx *Tx) blobFor(value []byte) (b *blob.Blob, spare []byte, err error) {
	if st := tx.session.staging; st != nil {
		st.mu.Lock()
		defer st.mu.Unlock()
		for i := range st.results {
			if v := &st.results[i]; v.blob != nil && sameSlice(st.sources[i], value) {
				b, spare, *v = v.blob, v.copy, staged{}
				return b, spare, nil
			}
		}
	}
	spare = bytes.Clone(value)
	b, err = tx.store.putBlob(spare)
	return b, spare, err
}
