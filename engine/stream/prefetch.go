package stream

import (
	"unsafe"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
)

// Prefetch implements collection.Value. It loads what an Add reads and writes.
func (s *Stream) Prefetch(*collection.Probe) bool {
	const entryBytes = 64
	if tail := s.tail(); tail != nil && len(tail.data) > 0 {
		offheap.Prefetch(unsafe.Pointer(unsafe.SliceData(tail.names)), 1)
		offheap.Prefetch(unsafe.Pointer(&tail.data[len(tail.data)-1]), entryBytes)
	}
	return false
}
