package stream

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
)

// Prefetch implements collection.Value. It loads what an Add reads and writes.
func (s *Stream) Prefetch(p *collection.Probe) bool {
	const entryBytes = 64
	if p.Step == 0 {
		offheap.PrefetchFrom(s, offheap.SizeOf[Stream]())
		return p.Repeat == 0
	}
	if tail := s.tail(); tail != nil && len(tail.data) > 0 {
		if len(tail.names) > 0 {
			offheap.PrefetchFrom(&tail.names[0], 1)
		}
		offheap.PrefetchFrom(&tail.data[len(tail.data)-1], entryBytes)
	}
	return false
}
