package log

import (
	"errors"
	"fmt"
	"io/fs"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/segment"
)

// ErrLost reports that the kernel dropped bytes which were written but not yet synced.
// Memory is then ahead of the disk for good, and only a restart mends that.
var ErrLost = errors.New("a failed sync lost the writes since the last good one (--fsync always acknowledges none of those)")

// repair tries to end a failure. Writes are refused until it succeeds, so what it
// has to make durable does not grow.
func (l *Log) repair() error {
	failure := *l.failure.Load()
	if errors.Is(failure, ErrClosed) || errors.Is(failure, ErrLost) {
		return failure
	}
	err := l.EnsurePrepared()
	if err == nil {
		err = l.rewriteDoubtful()
	}
	if err == nil {
		l.flushMu.Lock()
		err = l.flushLocked(false)
		l.flushMu.Unlock()
	}
	if err == nil {
		err = l.syncWritten()
	}
	if err != nil {
		if disk.IsFull(err) {
			l.dropReserve()
		}
		failure = l.syncFailed(err)
		if errors.Is(err, ErrLost) {
			l.cfg.Fatal(err)
		}
		return failure
	}
	l.SyncFailuresInRow.Store(0)
	l.update(func() { l.failure.Store(nil) })
	l.provisionNow.Ring()
	l.Flush() // For transactions that were admitted before the failure.
	return nil
}

// rewriteDoubtful verifies each segment whose sync failed and puts it in a fresh
// file: syncing the old one again would succeed without writing anything.
func (l *Log) rewriteDoubtful() error {
	parts, _ := l.snapshot()
	for _, p := range parts {
		if !p.doubtful {
			continue
		}
		data := make([]byte, p.upTo)
		if err := p.io().ReadAt(data, 0); err != nil {
			return err
		}
		if found, _ := segment.Scan(data, p.id); found.Builder.Offset() != p.upTo {
			return fmt.Errorf("%w: %w", ErrLost, segment.Damage(p.id, found.Stop, "not what was written"))
		}
		fresh, err := Replace(l.cfg.Dir, p.id.FileName(), data, l.allocationBytes())
		if err != nil {
			return err
		}
		l.CompactionBytes.Add(int64(len(data)))
		l.DirtiedBlocks.Add(Blocks(0, int64(len(data))))
		l.dirDirty.Store(true)
		_ = (*p.handle.Swap(&fresh)).Close() // Its contents no longer matter.
		p.doubtful = false
	}
	return nil
}

// tempSuffix ends the names of files that are never part of the store.
const tempSuffix = ".tmp"

// Replace puts a durable file of data under a name. The name itself is durable
// after the directory's next sync; until then a crash leaves the old file.
func Replace(dir disk.Dir, name string, data []byte, allocateBytes int64) (disk.File, error) {
	temp := name + tempSuffix
	if err := RemoveIfPresent(dir, temp); err != nil {
		return nil, err
	}
	f, err := dir.Create(temp)
	if err != nil {
		return nil, err
	}
	if err = f.Allocate(max(allocateBytes, int64(len(data)), 1)); err == nil {
		err = f.WriteAt(data, 0)
	}
	if err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		Discard(dir, f, temp)
		return nil, err
	}
	return f, nil
}

// RemoveIfPresent removes a file that may not exist.
func RemoveIfPresent(dir disk.Dir, name string) error {
	if err := dir.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Discard closes and removes a file that nothing refers to. If that fails, the
// file is in nobody's way and goes at the first write after the next start.
func Discard(dir disk.Dir, f disk.File, name string) {
	_ = f.Close()
	_ = dir.Remove(name)
}
