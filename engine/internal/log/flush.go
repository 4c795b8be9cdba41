package log

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/internal/segment"
)

// keptBufferBytes is the largest buffer that is used again.
const keptBufferBytes = 4 * flushBytes

// flusher moves commits to the kernel, and holds replies back until it has.
type flusher struct {
	written, synced atomic.Uint64
	_               [64]byte

	flushMu sync.Mutex
	// unwritten outlives a Flush only after a failure.
	unwritten []chunk
	recycled  []byte
	// unattested is set while no mark says that the last records were synced.
	unattested bool

	waitMu  sync.Mutex
	waiters []waiter
	waiting atomic.Int32
}

type waiter struct {
	seq  segment.Seq
	wake func()
}

// Written is the Seq up to which records can be read back.
func (l *Log) Written() segment.Seq { return segment.Seq(l.written.Load()) }

// Flush hands every commit to the kernel. A failure shows in Released.
func (l *Log) Flush() {
	if l.committed.Load() == l.written.Load() {
		return
	}
	l.flushMu.Lock()
	var err error
	if l.failure.Load() == nil {
		err = l.flushLocked(false)
	}
	l.flushMu.Unlock()
	// The failures of the last two show in Released.
	switch {
	case err != nil:
		l.troubled(err)
	case l.cfg.Manual && l.firstWriteWaits.Load():
		_ = l.finishFirstWrite()
	case l.cfg.Manual && l.always.Load():
		_ = l.sync()
	}
	l.release()
}

// flushLocked writes what is committed, and with attest a mark in any case.
func (l *Log) flushLocked(attest bool) error {
	if !l.order.LockUnless(l.cfg.Alarm) {
		return nil
	}
	if !l.prepared.Load() && len(l.buffer)+len(l.cut) > 0 {
		l.order.Unlock()
		l.firstWriteWaits.Store(true)
		l.provisionNow.Ring()
		return nil
	}
	if len(l.buffer) > 0 || attest {
		l.unattested = len(l.buffer) > 0
		if l.spare == nil {
			l.spare, l.recycled = l.recycled, nil
		}
		l.cutBuffer(false)
	}
	seq := l.seq
	l.unwritten = append(l.unwritten, l.cut...)
	clear(l.cut)
	l.cut = l.cut[:0]
	l.order.Unlock()

	for i, c := range l.unwritten {
		if err := c.part.io().WriteAt(c.bytes, int64(c.offset)); err != nil {
			l.unwritten = slices.Delete(l.unwritten, 0, i)
			l.setFailure(fmt.Errorf("%w: %w", ErrUnavailable, err))
			return err
		}
		l.wrote(c)
	}
	clear(l.unwritten)
	l.unwritten = l.unwritten[:0]
	// Expiry takes Seqs without writing, so this may be past the last chunk.
	l.written.Store(uint64(seq))
	if l.always.Load() {
		l.syncNow.Ring()
	}
	return nil
}

func (l *Log) wrote(c chunk) {
	c.part.written, c.part.complete = c.offset+uint32(len(c.bytes)), c.seals
	l.LogBytes.Add(int64(len(c.bytes)))
	l.written.Store(uint64(c.seq))
	if cap(c.bytes) <= keptBufferBytes {
		l.recycled = c.bytes[:0]
	}
	if c.seals {
		l.syncNow.Ring()
		return
	}
	if !l.dirty.Swap(true) {
		l.syncSoon.Ring()
	}
	if upTo, due := dueForWriteBehind(c.offset, c.part.written); due {
		l.behind.Store(&progress{part: c.part, upTo: upTo})
		l.writeBehind.Ring()
	}
}

// Released is the Seq up to which replies may leave. With an error, it will not
// advance until the log has been repaired.
func (l *Log) Released() (segment.Seq, error) {
	released := &l.written
	if l.always.Load() {
		released = &l.synced
	}
	if failure := l.failure.Load(); failure != nil {
		return segment.Seq(released.Load()), *failure
	}
	return segment.Seq(released.Load()), nil
}

// OnRelease calls wake once, when Released reaches seq or has an error.
func (l *Log) OnRelease(seq segment.Seq, wake func()) {
	l.waitMu.Lock()
	l.waiters = append(l.waiters, waiter{seq, wake})
	l.waiting.Store(int32(len(l.waiters)))
	l.waitMu.Unlock()
	l.release()
}

func (l *Log) release() {
	if l.waiting.Load() == 0 {
		return
	}
	var few [8]func()
	due := few[:0]
	l.waitMu.Lock()
	released, err := l.Released()
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool {
		if err == nil && w.seq > released {
			return false
		}
		due = append(due, w.wake)
		return true
	})
	l.waiting.Store(int32(len(l.waiters)))
	l.waitMu.Unlock()
	for _, wake := range due {
		wake()
	}
}

func (l *Log) setFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure.Store(&err)
	l.deriveLocked()
}

// fail refuses further writes, and sends away the replies that wait.
func (l *Log) fail(err error) {
	l.setFailure(err)
	l.release()
	l.cfg.Changed()
}

// troubled announces a failure that setFailure has recorded.
func (l *Log) troubled(err error) {
	l.cfg.Trouble(err)
	l.release()
	l.cfg.Changed()
	l.syncSoon.Ring()
}
