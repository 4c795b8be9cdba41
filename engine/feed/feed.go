// Package feed streams the changes of string keys to watchers.
//
// A Watcher delivers a catch-up, one Ready, and then live events, in ascending
// order of revision. Writers add live events to its bounded backlog and never
// wait for it. Meanwhile a goroutine of its own prepares the catch-up, from the
// log or from the present state, no faster than the client takes it.
//
// A Feed is safe for concurrent use. A Watcher is read by one goroutine at a time.
package feed

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"kvsidecar/engine"
)

var (
	// ErrLagged ends a stream that can no longer be complete. The client should
	// resume from the last revision it saw.
	ErrLagged = errors.New("the watcher fell too far behind")
	// ErrTooManyWatches refuses a watch beyond Options.MaxWatches.
	ErrTooManyWatches = errors.New("watch limit reached")
)

// Options bound a Feed. Zero fields get the defaults.
type Options struct {
	// MaxWatches bounds the keys and prefixes being watched, over all watchers.
	// One counts once more for each KiB of its length.
	MaxWatches int
	// BacklogBytes bounds one watcher's undelivered events, besides the largest.
	BacklogBytes int64
	// WindowBytes is the memory in which an initial state is put in order. It is
	// raised for namespaces of many millions of keys.
	WindowBytes int
}

// Feed matches one store's changes with its watchers.
type Feed struct {
	store    *engine.Store
	opts     Options
	filter   filter
	catchUps sync.WaitGroup

	// mu is taken under the store's locks, so nothing may wait for the store
	// while holding it.
	mu         sync.RWMutex
	namespaces map[engine.Namespace]*watches
	watchCount int
	closed     bool
	// stopObserving is called with the last watch, so an unused feed costs nothing.
	stopObserving func()
}

// New returns the feed of store.
func New(store *engine.Store, opts Options) *Feed {
	opts.MaxWatches = cmp.Or(opts.MaxWatches, 100_000)
	opts.BacklogBytes = cmp.Or(opts.BacklogBytes, 32<<20)
	opts.WindowBytes = cmp.Or(opts.WindowBytes, 8<<20)
	return &Feed{store: store, opts: opts, namespaces: map[engine.Namespace]*watches{}}
}

// Request says what to follow.
type Request struct {
	NS engine.Namespace
	// Keys are the keys to follow. If there are none, Prefix applies.
	Keys   []string
	Prefix string
	// Since resumes after that revision; 0 starts from the present state.
	Since engine.Seq
}

// Watch starts a stream. It does not block. wake is called, from any goroutine
// and perhaps under the store's locks, when Next may have more to give.
func (f *Feed) Watch(request Request, wake func()) (*Watcher, error) {
	ctx, cancel := context.WithCancel(context.Background())
	w := &Watcher{feed: f, selection: newSelection(request), wake: wake, cancel: cancel, taken: make(chan struct{}, 1)}

	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.addLocked(w); err != nil {
		cancel()
		return nil, err
	}
	f.catchUps.Go(func() {
		if err := (&catchUp{Watcher: w, ctx: ctx}).run(request.Since); err != nil {
			w.fail(err)
		}
	})
	return w, nil
}

func (f *Feed) addLocked(w *Watcher) error {
	if f.closed {
		return engine.ErrClosed
	}
	if f.watchCount+w.weight() > f.opts.MaxWatches {
		return ErrTooManyWatches
	}
	if f.watchCount == 0 {
		f.stopObserving = f.store.ObserveKeys(f.wants, f.observe)
	}
	f.watchCount += w.weight()
	if f.namespaces[w.ns] == nil {
		f.namespaces[w.ns] = newWatches()
	}
	f.namespaces[w.ns].add(w)
	f.filter.change(&w.selection, +1)
	return nil
}

func (f *Feed) remove(w *Watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if empty := f.namespaces[w.ns].remove(w); empty {
		delete(f.namespaces, w.ns)
	}
	f.filter.change(&w.selection, -1)
	if f.watchCount -= w.weight(); f.watchCount == 0 {
		f.stopObserving()
	}
}

// Watches counts the keys and prefixes being watched, as MaxWatches does.
func (f *Feed) Watches() int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.watchCount
}

// Close ends every stream with engine.ErrClosed. Close the store after it.
func (f *Feed) Close() {
	f.mu.Lock()
	f.closed = true
	for _, ws := range f.namespaces {
		ws.failAll(engine.ErrClosed)
	}
	f.mu.Unlock()
	f.catchUps.Wait()
}
