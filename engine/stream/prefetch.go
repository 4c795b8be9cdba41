package stream

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
)

// Prefetch implements collection.Value. It loads what an Add reads and writes.
func (s *Stream) Prefetch(*collection.Probe) bool {
	const entryBytes = 64
	if tail := s.tail(); tail != nil && len(tail.data) > 0 {
		if len(tail.names) > 0 {
			offheap.PrefetchFrom(&tail.names[0], 1)
		}
		offheap.PrefetchFrom(&tail.data[len(tail.data)-1], entryBytes)
	}
	return false
}
