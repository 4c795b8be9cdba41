package log

import "kvsidecar/engine/internal/segment"

// Segment describes a sealed segment.
type Segment struct {
	ID segment.ID
	// Bytes is the file's size, and LiveBytes the share of it that is not dead.
	Bytes, LiveBytes int64
	// Survivors reports that reclaim wrote it.
	Survivors bool
	Newest    segment.Seq
}

// Survey is the log's use of the disk, counting the deaths buried so far.
type Survey struct {
	Segments []Segment
	// TailBytes and TailLiveBytes cover all that is not sealed yet.
	TailBytes, TailLiveBytes int64
	// ReserveBytes are allocated but not written.
	ReserveBytes  int64
	UnsavedDeaths int
	// HasReserve reports that a segment is set aside for reclaim.
	HasReserve bool
}

// Survey must not be called while holding the order latch.
func (l *Log) Survey() (s Survey) {
	l.order.Lock()
	defer l.order.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.sortedFiles() {
		s.UnsavedDeaths += len(f.unsaved)
		if !f.sealed || f.retired {
			continue
		}
		var live int64
		if f.valueBytes > f.deadBytes {
			live = max(1, int64(float64(f.bytes)*float64(f.valueBytes-f.deadBytes)/float64(f.valueBytes)))
		}
		s.Segments = append(s.Segments, Segment{f.id, f.bytes, live, f.id.Survivors(), f.newest})
	}
	s.ReserveBytes, s.HasReserve = l.reserveBytes, l.reserveBytes != 0
	if l.next != nil {
		s.ReserveBytes += l.next.allocatedBytes
	}
	for _, p := range l.unsealed {
		bytes := int64(p.builder.Offset())
		s.TailBytes += bytes
		s.TailLiveBytes += p.builder.ValueBytes - p.deadBytes
		s.ReserveBytes += max(0, p.allocatedBytes-bytes)
	}
	return s
}

// Sealed reports whether a segment is sealed and part of the store.
func (l *Log) Sealed(id segment.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.file(id)
	return f != nil && f.sealed && !f.retired
}

// Files counts the sealed segments, and the bytes that were there at the start.
func (l *Log) Files() (sealed, inheritedBytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range *l.files.Load() {
		inheritedBytes += f.inheritedBytes
		if f.sealed {
			sealed++
		}
	}
	return sealed, inheritedBytes + l.manifestInherited
}

// History lists, oldest first, the segments that hold what clients wrote from
// since on. Reclaim has left in place all that comes after wholeFrom.
func (l *Log) History(since segment.Seq) (ids []segment.ID, wholeFrom segment.Seq) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.sortedFiles() {
		if !f.id.Survivors() && !f.retired && (!f.sealed || f.newest >= since) {
			ids = append(ids, f.id)
		}
	}
	return ids, l.historyFrom
}

// TailID needs the order latch.
func (l *Log) TailID() segment.ID { return l.tailID }

// BeforeBurial announces that every death so far is about to be buried.
func (l *Log) BeforeBurial() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.buriedBelow = l.tailID
}

// reachLocked is what the manifest says of a segment, in case it is lost.
func (l *Log) reachLocked(f *file) segment.Reach {
	if f.sealed && (f.id.Survivors() || f.id < l.buriedBelow) {
		return f.reach
	}
	return segment.ReachesAll
}
