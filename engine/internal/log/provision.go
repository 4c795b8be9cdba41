package log

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/segment"
)

const (
	// reserveName is an empty file with a segment's worth of space set aside. On
	// a full volume it becomes the room for deletes or for reclaim.
	reserveName = "reserve"
	// maxUnsealed segments may await their sync before writers have to.
	maxUnsealed = 16
	// retryDelay spaces out attempts that fail although there seems to be room.
	retryDelay = time.Second
)

// provisioner keeps space allocated ahead of the writers, so that a full volume
// is found out before a transaction starts and never halfway through one.
type provisioner struct {
	provisionNow bell.Bell
	provisionMu  sync.Mutex
	// leftovers is what recovery found for the first write to put right.
	leftovers leftovers
	// prepared is set once that has been done. Until then commits stay in the
	// buffer, and firstWriteWaits says that there are some.
	prepared, firstWriteWaits atomic.Bool

	// The rest belongs to mu.
	wanted       bool // Something has been, or has to be, written.
	tailID       segment.ID
	next         *file
	exhausted    bool // The tail is at its size and next is not ready.
	stranded     bool // Exhausted, and not even a short segment was to be had.
	reserveBytes int64
	strayBytes   int64
	// shortage is why the last attempt to provision failed.
	shortage error
	retryAt  time.Time
	// retrying holds writers while an attempt that may end a shortage runs.
	retrying bool
}

var errNoSpace = fmt.Errorf("set space aside: %w", syscall.ENOSPC)

type leftovers struct {
	// strays are files of no use, such as the segments beyond a torn one.
	strays []string
	// tail is the segment to go on with, which may have no file yet, and torn
	// says that its file is longer than its records.
	tail    *part
	torn    bool
	settled bool
}

// allocationBytes leaves slack for the transactions that end a segment.
func (l *Log) allocationBytes() int64 { return WholePages(l.cfg.SegmentBytes + l.SlackBytes()) }

// SlackBytes is the size up to which a transaction is sure to have room.
func (l *Log) SlackBytes() int64 { return l.cfg.SegmentBytes / 32 }

// Maintain does, in a Manual log, the work that is due apart from timed syncs.
func (l *Log) Maintain() {
	l.mu.Lock()
	wanted, backlog := l.wanted, len(l.unsealed) >= maxUnsealed
	l.mu.Unlock()
	// Failures show in Admit.
	if backlog || l.failure.Load() != nil {
		_ = l.Sync()
	}
	if wanted {
		_ = l.provision(false)
	}
}

func (l *Log) runProvisioner() {
	for {
		select {
		case <-l.stop:
			return
		case <-l.provisionNow:
			_ = l.provision(false) // The failure shows in Admit.
			if l.firstWriteWaits.Load() {
				_ = l.finishFirstWrite() // The failure shows in Released.
			}
		}
	}
}

// Prepare readies the directory for changes, as the first write does.
func (l *Log) Prepare() error { return l.provision(false) }

// EnsurePrepared is Prepare, unless that has been done. It may be called inside
// a transaction.
func (l *Log) EnsurePrepared() error {
	if l.prepared.Load() {
		return nil
	}
	return l.Prepare()
}

// finishFirstWrite flushes what was committed before the directory was ready.
func (l *Log) finishFirstWrite() error {
	l.firstWriteWaits.Store(false)
	err := l.EnsurePrepared()
	if err != nil {
		l.fail(err)
		l.syncSoon.Ring()
	}
	l.Flush()
	return err
}

// provision allocates what is missing. It fails only if there is no tail at all.
// With urgent, the next segment may take the reserve.
func (l *Log) provision(urgent bool) error {
	l.provisionMu.Lock()
	defer l.provisionMu.Unlock()
	l.mu.Lock()
	prepared, known := l.prepared.Load(), l.shortage != nil
	l.wanted = true
	l.mu.Unlock()

	var err error
	if !prepared {
		err = l.prepare()
		prepared = err == nil
	}
	if prepared {
		err = l.replenish(urgent)
	}
	shortage := err
	if disk.IsFull(err) {
		shortage = ErrVolumeFull
	} else if err != nil {
		shortage = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	l.update(func() {
		l.prepared.Store(prepared)
		l.shortage, l.retrying = shortage, false
		if l.retryAt = (time.Time{}); err != nil && (!disk.IsFull(err) || l.hasRoomLocked()) {
			l.retryAt = time.Now().Add(retryDelay)
		}
	})
	if err != nil && !known {
		l.cfg.Trouble(err)
	}
	if !prepared {
		return shortage
	}
	return nil
}

// prepare makes the first changes to the directory since it was opened.
func (l *Log) prepare() error {
	if !l.leftovers.settled {
		if err := l.settleLeftovers(); err != nil {
			return err
		}
		l.leftovers.settled = true
	}
	tail := l.leftovers.tail
	if tail.handle.Load() == nil {
		f, err := l.newSegment(tail.id, true)
		if err != nil {
			return err
		}
		l.update(func() { tail.allocatedBytes = f.allocatedBytes })
		tail.handle.Store(f.handle.Load())
		l.Weigh(l.shortfall(f))
		return nil
	}
	bytes := l.allocationBytes()
	allocate := func() error { return tail.io().Allocate(bytes) }
	err := l.withReserve(allocate)
	if disk.IsFull(err) { // It may be a short segment.
		bytes = max(tail.allocatedBytes, WholePages(int64(tail.written)+l.SlackBytes()))
		err = allocate()
	}
	if err != nil {
		return err
	}
	l.update(func() { tail.allocatedBytes = max(tail.allocatedBytes, bytes) })
	l.Weigh(l.shortfall(tail.file))
	return nil
}

func (l *Log) settleLeftovers() error {
	dir := l.cfg.Dir
	// The last process may have been killed with its final commit unsynced, and
	// files are strays only if that commit holds.
	if l.manifest != nil {
		if err := l.manifest.Sync(); err != nil {
			return err
		}
		if err := dir.Sync(); err != nil {
			return err
		}
	}
	for _, name := range l.leftovers.strays {
		if err := RemoveIfPresent(dir, name); err != nil {
			return err
		}
	}
	if err := l.cfg.Blobs.RemoveOrphans(); err != nil {
		return err
	}
	l.update(func() { l.strayBytes = 0 })
	// Nothing that was cut off may be able to come back behind new records.
	if len(l.leftovers.strays) > 0 {
		if err := dir.Sync(); err != nil {
			return err
		}
	}
	if tail := l.leftovers.tail; l.leftovers.torn {
		if err := tail.io().Truncate(int64(tail.written)); err != nil {
			return err
		}
		if err := tail.io().Sync(); err != nil {
			return err
		}
	}
	l.dirDirty.Store(true)
	return nil
}

// replenish allocates the next segment, room for a commit, and the reserve.
// Unless the tail is at its end the reserve comes first: reclaim cannot make more
// room without it.
func (l *Log) replenish(urgent bool) error {
	l.mu.Lock()
	needNext := l.next == nil && (urgent || len(l.unsealed) < maxUnsealed)
	id, mayTakeReserve := l.tailID+1, urgent || l.exhausted
	l.mu.Unlock()
	if !mayTakeReserve {
		if err := l.setAside(); err != nil {
			return err
		}
	}
	if needNext {
		f, err := l.newSegment(id, mayTakeReserve)
		if err != nil {
			l.update(func() { l.stranded = l.exhausted && mayTakeReserve })
			return err
		}
		l.update(func() { l.next, l.exhausted, l.stranded = f, false, false })
	}
	return l.setAside()
}

func (l *Log) setAside() error {
	l.mu.Lock()
	needReserve := l.reserveBytes == 0
	l.mu.Unlock()
	if err := l.keepSpare(); err != nil {
		return err
	}
	if needReserve {
		f, err := l.allocate(reserveName, l.allocationBytes())
		if err != nil {
			return err
		}
		l.update(func() { l.reserveBytes = l.allocationBytes() })
		return f.Close()
	}
	return nil
}

func (l *Log) allocate(name string, bytes int64) (disk.File, error) {
	dir := l.cfg.Dir
	// Looking first spares a full volume from files that come and go.
	if _, free, err := dir.Space(); err == nil && free < bytes {
		return nil, errNoSpace
	}
	if err := RemoveIfPresent(dir, name); err != nil {
		return nil, err
	}
	f, err := dir.Create(name)
	if err != nil {
		return nil, err
	}
	if err := f.Allocate(bytes); err != nil {
		Discard(dir, f, name)
		return nil, err
	}
	l.dirDirty.Store(true)
	return f, nil
}

// newSegment makes an empty segment file with its space set aside.
func (l *Log) newSegment(id segment.ID, mayTakeReserve bool) (*file, error) {
	handle, err := l.allocate(id.FileName(), l.allocationBytes())
	if disk.IsFull(err) && mayTakeReserve && l.takeReserve() {
		// A rename, since space that is freed could go to another program.
		if err = l.cfg.Dir.Rename(reserveName, id.FileName()); err == nil {
			l.dirDirty.Store(true)
			handle, err = l.cfg.Dir.Open(id.FileName())
		}
	} else if disk.IsFull(err) && mayTakeReserve {
		return l.newShortSegment(id)
	}
	if err != nil {
		return nil, err
	}
	f := newFile(id, handle)
	f.allocatedBytes = l.allocationBytes()
	return f, nil
}

func (l *Log) takeReserve() (had bool) {
	l.update(func() { had, l.reserveBytes = l.reserveBytes != 0, 0 })
	return had
}

func (l *Log) dropReserve() bool {
	return l.takeReserve() && l.cfg.Dir.Remove(reserveName) == nil
}

// withReserve gives an attempt that ran out of space the reserve's, and a second try.
func (l *Log) withReserve(attempt func() error) error {
	err := attempt()
	if disk.IsFull(err) && l.dropReserve() {
		return attempt()
	}
	return err
}
