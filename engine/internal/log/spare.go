package log

import (
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// spareBytes are set aside beyond the manifest's end, for when deletes have
// filled the reserve on a full volume. A quarter then becomes a short segment,
// so that the one before can be sealed, and the rest lets reclaim commit. That
// one holds only deletes, so removing it makes room without any copying.
func (l *Log) spareBytes() int64 { return l.cfg.SegmentBytes / 2 }

func (l *Log) missingSpareLocked() int64 {
	return max(0, WholePages(l.manifestBytes+l.spareBytes())-l.manifestAllocated)
}

func (l *Log) keepSpare() error {
	if !l.manifestMu.TryLock() {
		return nil // Reclaim provisions again after its commit.
	}
	defer l.manifestMu.Unlock()
	if l.manifest == nil {
		f, err := l.allocate(manifest.FileName, l.SlackBytes())
		if err != nil {
			return err
		}
		l.update(func() { l.manifest, l.manifestAllocated = f, WholePages(l.SlackBytes()) })
	}
	l.mu.Lock()
	missing, allocated := l.missingSpareLocked(), l.manifestAllocated
	l.mu.Unlock()
	if missing == 0 {
		return nil
	}
	if _, free, err := l.cfg.Dir.Space(); err == nil && free < missing {
		return errNoSpace
	}
	if err := l.manifest.Allocate(allocated + missing); err != nil {
		return err
	}
	l.update(func() { l.manifestAllocated = allocated + missing })
	return nil
}

func (l *Log) shortBytes() int64 { return WholePages(l.spareBytes() / 4) }

// newShortSegment makes a segment out of the spare space.
func (l *Log) newShortSegment(id segment.ID) (*file, error) {
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	keep := l.manifestAllocated - l.shortBytes()
	if _, free, err := l.cfg.Dir.Space(); err == nil && free < l.shortBytes() && keep >= l.manifestBytes+l.spareBytes()/2+l.SlackBytes() {
		if err := l.manifest.Truncate(l.manifestBytes); err != nil {
			return nil, err
		}
		l.update(func() { l.manifestAllocated = WholePages(l.manifestBytes) })
		if err := l.manifest.Allocate(keep); err != nil {
			return nil, err
		}
		l.update(func() { l.manifestAllocated = keep })
	}
	handle, err := l.allocate(id.FileName(), l.shortBytes())
	if err != nil {
		return nil, err
	}
	f := newFile(id, handle)
	f.allocatedBytes = l.shortBytes()
	return f, nil
}

// shortfall is how much sooner than a full segment one in f must end.
func (l *Log) shortfall(f *file) int64 { return max(0, l.allocationBytes()-f.allocatedBytes) }
