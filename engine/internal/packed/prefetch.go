package packed

import (
	"unsafe"

	"kvsidecar/engine/internal/offheap"
)

// A search reads a few scattered cache lines, each chosen by the one before.
// Asking for all the candidates at once costs about as much as one of those waits.

// maxPrefetchBytes is as much as is worth loading for the sake of a part.
const maxPrefetchBytes = 4 << 10

func prefetch[T any](s []T) {
	if len(s) > 0 {
		size := uintptr(len(s)) * unsafe.Sizeof(s[0])
		offheap.Prefetch(unsafe.Pointer(unsafe.SliceData(s)), min(size, maxPrefetchBytes))
	}
}

// prefetch loads the slots, and the entries if they take at most limit bytes.
func (c *Chunk) prefetch(limit int) {
	prefetch(c.buf[c.slotsStart():])
	if int(c.end-c.start) <= limit {
		prefetch(c.buf[c.start:c.end])
	}
}

func (n *node) prefetch() {
	prefetch(n.kids)
	n.leaf.prefetch(maxPrefetchBytes)
}

// A whole batch of small containers has to fit the processor's first cache.
const maxBatchPrefetchBytes = 1 << 10

// Prefetch starts loading a Flat table into the processor's cache.
func (t *Table) Prefetch() { t.only.prefetch(maxBatchPrefetchBytes) }

// Prefetch starts loading a Flat rope into the processor's cache.
func (r *Rope) Prefetch() { r.root.leaf.prefetch(maxBatchPrefetchBytes) }

// PrefetchKey starts loading the chunk that would hold a key.
func (t *Table) PrefetchKey(key []byte) {
	if t.large != nil {
		t.large.bucketFor(prefixOf(hashOf(key))).prefetch(maxPrefetchBytes)
	}
}
