package log

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/internal/segment"
)

const (
	// syncDelay leaves a tenth of the promised second for the sync itself.
	syncDelay = 900 * time.Millisecond
	// attestDelay after the last sync, a mark records that it happened. Each
	// dirties a block once more, so a steady trickle of writes goes without.
	attestDelay = 5 * time.Second
	// stallDelay into one sync, writers are held: whatever they wrote meanwhile
	// would be at risk for longer than promised.
	stallDelay = 2 * time.Second
	// Each writeBehindBytes of a segment go to the device as soon as they are full,
	// so that it works while the log is written and a sync finds little left.
	writeBehindBytes = 8 * BlockBytes
)

// dueForWriteBehind reports whether a write has filled a stretch, and where that ends.
func dueForWriteBehind(start, end uint32) (upTo uint32, due bool) {
	upTo = end / writeBehindBytes * writeBehindBytes
	return upTo, upTo > start
}

// syncer makes what was written durable, and seals segments.
type syncer struct {
	syncNow, syncSoon, writeBehind bell.Bell
	dirty                          atomic.Bool              // Something was written since the last sync began.
	behind                         atomic.Pointer[progress] // What writeBehind was rung for.
	dirDirty                       atomic.Bool

	syncMu  sync.Mutex
	durable segment.Position

	stalled bool // Belongs to mu.
}

func (l *Log) runSyncer() {
	timer, attest := time.NewTimer(time.Hour), false
	timer.Stop()
	for {
		select {
		case <-l.stop:
			return
		case <-l.syncSoon:
			timer.Reset(syncDelay)
			attest = false
			continue
		case <-l.writeBehind:
			behind := l.behind.Load()
			behind.io().StartWriteback(int64(behind.upTo))
			continue
		case <-l.syncNow:
			attest = false
		case <-timer.C:
		}
		// Failures are announced where they happen, and tried again from here.
		if attest {
			_ = l.Settle()
		} else {
			_ = l.sync()
		}
		switch {
		case l.failure.Load() != nil:
			timer.Reset(syncDelay)
			attest = false
		case !attest:
			timer.Reset(attestDelay)
			attest = true
		}
	}
}

// Sync makes every commit durable.
func (l *Log) Sync() error {
	// An overrunning transaction sends Flush away, so wait it out.
	for target := l.Committed(); l.Written() < target && l.failure.Load() == nil; l.Flush() {
		l.order.Lock()
		l.order.Unlock() //nolint:staticcheck // Only the wait is wanted.
		if l.firstWriteWaits.Load() {
			_ = l.finishFirstWrite() // A failure ends the loop.
		}
	}
	return l.sync()
}

// SyncWritten is Sync without the wait for an overrunning transaction.
func (l *Log) SyncWritten() error {
	l.Flush()
	return l.sync()
}

// Settle is Sync, and then leaves proof of it in the log, so that the next start
// can tell damage in the last records from a torn write.
func (l *Log) Settle() error {
	if err := l.Sync(); err != nil {
		return err
	}
	l.flushMu.Lock()
	var err error
	if l.unattested && l.failure.Load() == nil {
		err = l.flushLocked(true)
	}
	l.flushMu.Unlock()
	if err != nil {
		l.troubled(err)
		return err
	}
	l.release()
	return l.sync()
}

// progress is how far a part had been written when a sync began.
type progress struct {
	*part
	upTo  uint32
	whole bool
}

func (l *Log) sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.failure.Load() != nil {
		return l.repair()
	}
	if err := l.syncWritten(); err != nil {
		return l.syncFailed(err)
	}
	return nil
}

func (l *Log) syncFailed(err error) error {
	l.SyncFailures.Add(1)
	l.SyncFailuresInRow.Add(1)
	failure := fmt.Errorf("%w: %w", ErrUnavailable, err)
	l.setFailure(failure)
	l.troubled(err)
	return failure
}

func (l *Log) snapshot() (parts []progress, written uint64) {
	l.flushMu.Lock()
	defer l.flushMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dirty.Store(false)
	if l.prepared.Load() {
		for _, p := range l.unsealed {
			parts = append(parts, progress{p, p.written, p.complete})
		}
	}
	return parts, l.written.Load()
}

func (l *Log) syncWritten() error {
	parts, written := l.snapshot()
	if !slices.ContainsFunc(parts, func(p progress) bool { return p.whole || p.upTo > p.synced.Load() }) {
		l.synced.Store(written)
		l.release()
		return nil
	}
	defer l.watchForStall()()
	began := time.Now()
	if err := l.syncParts(parts); err != nil {
		return err
	}
	l.synced.Store(written)
	l.release()
	l.Syncs.Add(1)
	l.LastSyncUnixNano.Store(time.Now().UnixNano())
	l.cfg.Synced(time.Since(began))
	for _, p := range parts {
		if p.whole {
			if err := l.seal(p.part); err != nil {
				return err
			}
		}
	}
	l.cfg.Changed()
	return nil
}

func (l *Log) watchForStall() (done func()) {
	if l.cfg.Manual {
		return func() {}
	}
	finished := false
	timer := time.AfterFunc(stallDelay, func() { l.update(func() { l.stalled = !finished }) })
	return func() {
		if !timer.Stop() {
			l.update(func() { finished, l.stalled = true, false })
		}
	}
}

// syncParts goes in the order of dependence: blobs, names, then segments from
// the oldest. A mark that attests an offset thereby attests all of those.
func (l *Log) syncParts(parts []progress) error {
	created, err := l.cfg.Blobs.Sync()
	if created {
		l.dirDirty.Store(true)
	}
	if err != nil {
		return err
	}
	if l.dirDirty.Swap(false) {
		if err := l.cfg.Dir.Sync(); err != nil {
			l.dirDirty.Store(true)
			return err
		}
	}
	for _, p := range parts {
		from := p.synced.Load()
		if p.upTo <= from {
			continue
		}
		if err := p.io().Sync(); err != nil {
			p.doubtful = true
			return err
		}
		p.synced.Store(p.upTo)
		l.durable = segment.PositionOf(p.id, p.upTo)
		l.DirtiedBlocks.Add(Blocks(int64(from), int64(p.upTo)))
	}
	return nil
}

// seal gives a durable segment its footer, and frees the space it did not use.
func (l *Log) seal(p *part) error {
	ending, start := p.builder.Ending(), int64(p.builder.Offset())
	end := start + int64(len(ending))
	if err := p.io().WriteAt(ending, start); err != nil {
		return err
	}
	l.FooterBytes.Add(int64(len(ending)))
	if err := p.io().Truncate(end); err != nil {
		return err
	}
	if err := p.io().Sync(); err != nil {
		p.doubtful = true
		return err
	}
	l.DirtiedBlocks.Add(Blocks(start, end))
	l.update(func() {
		p.markSealed(p.builder, end)
		l.unsealed = slices.DeleteFunc(l.unsealed, func(other *part) bool { return other == p })
	})
	l.provisionNow.Ring()
	return nil
}

func (f *file) markSealed(b *segment.Builder, bytes int64) {
	f.sealed, f.bytes, f.allocatedBytes = true, bytes, WholePages(bytes)
	f.valueBytes, f.newest, f.reach = b.ValueBytes, b.Newest, b.Reach
}
