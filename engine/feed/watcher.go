package feed

import (
	"context"
	"sync"

	"kvsidecar/engine"
)

// Watcher is one stream.
type Watcher struct {
	feed *Feed
	selection
	wake   func()
	cancel context.CancelFunc
	// taken tells the catch-up that staged is empty.
	taken     chan struct{}
	closeOnce sync.Once

	mu sync.Mutex
	// staged is the next part of the catch-up.
	staged queue
	// backlog is the live events. It is held back until caughtUp.
	backlog  queue
	caughtUp bool
	// largestBytes is the largest event since the backlog was last empty.
	largestBytes int64
	// covered is the revision up to which the catch-up accounts for changes.
	covered engine.Seq
	// asleep says that Next has found nothing and is owed a wake.
	asleep bool
	// lent is the event that Next last returned.
	lent *Event
	err  error
}

// Next returns the next event, which is valid until the next call. It never
// blocks: with nothing to give yet it returns nil, and wake will be called.
// An error is the end of the stream.
func (w *Watcher) Next() (*Event, error) {
	released, logErr := w.feed.store.Released()
	e, awaited, err := w.take(released)
	if awaited == 0 {
		return e, err
	}
	if logErr != nil {
		w.fail(logErr)
		return nil, logErr
	}
	w.feed.store.OnRelease(awaited, w.wake)
	return nil, nil
}

// take returns the next event, or the point in the log that it waits for.
func (w *Watcher) take(released engine.Seq) (e *Event, awaited engine.Seq, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.feed.release(w.lent)
	w.lent = nil
	switch {
	case w.err != nil:
		return nil, 0, w.err
	case len(w.staged.events) > 0:
		if w.lent = w.staged.pop(); len(w.staged.events) == 0 {
			w.taken <- struct{}{}
		}
	case !w.caughtUp || len(w.backlog.events) == 0:
		w.asleep = true
	case w.backlog.events[0].Revision > released:
		return nil, w.backlog.events[0].Revision, nil
	default:
		w.lent = w.backlog.pop()
	}
	return w.lent, 0, nil
}

// Ended reports whether Next has only an error left to give.
func (w *Watcher) Ended() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err != nil
}

// Close ends the stream and frees its place. Every watcher must be closed, by
// the goroutine that reads it.
func (w *Watcher) Close() {
	w.closeOnce.Do(func() {
		w.feed.remove(w)
		w.fail(engine.ErrClosed)
		_, _, _ = w.take(0) // Gives back the lent event.
	})
}

// push adds a live event, which is nil if there was no memory for it.
func (w *Watcher) push(e *Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil || e != nil && e.Revision <= w.covered {
		return
	}
	if e == nil || !w.affordsLocked(e) {
		w.failLocked(ErrLagged)
		return
	}
	w.backlog.push(e)
	if w.caughtUp {
		w.rouseLocked()
	}
}

// affordsLocked leaves the largest event out of the count, so that a value
// larger than the backlog can still be followed.
func (w *Watcher) affordsLocked(e *Event) bool {
	if len(w.backlog.events) == 0 {
		w.largestBytes = 0
	}
	w.largestBytes = max(w.largestBytes, e.sizeBytes())
	total := w.backlog.sizeBytes + e.sizeBytes()
	return total-w.largestBytes <= w.feed.opts.BacklogBytes && (e.charged || total <= spareBytes)
}

func (w *Watcher) rouseLocked() {
	if w.asleep {
		w.asleep = false
		w.wake()
	}
}

func (w *Watcher) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failLocked(err)
}

func (w *Watcher) failLocked(err error) {
	if w.err != nil {
		return
	}
	w.err = err
	w.cancel()
	w.staged.discard(w.feed)
	w.backlog.discard(w.feed)
	w.wake()
}

// cover drops the live events that the catch-up will account for.
func (w *Watcher) cover(revision engine.Seq) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.covered = revision
	for len(w.backlog.events) > 0 && w.backlog.events[0].Revision <= revision {
		w.feed.release(w.backlog.pop())
	}
}

// stage hands over part of the catch-up and waits until it has been taken.
func (w *Watcher) stage(ctx context.Context, part *queue) error {
	if len(part.events) == 0 {
		return ctx.Err()
	}
	w.mu.Lock()
	if w.err == nil {
		w.staged, *part = *part, queue{}
		w.rouseLocked()
	}
	w.mu.Unlock()
	select {
	case <-w.taken:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finishCatchUp puts Ready behind the events that came during the catch-up.
// The initial state leaves out keys that changed meanwhile, so only after those
// events does the client know every key.
func (w *Watcher) finishCatchUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return
	}
	reached := w.covered
	if n := len(w.backlog.events); n > 0 {
		reached = w.backlog.events[n-1].Revision
	}
	w.backlog.push(&Event{Kind: Ready, Item: at(reached)})
	w.caughtUp = true
	w.rouseLocked()
}
